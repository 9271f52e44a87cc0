#include "selection/test_file.h"

#include <ctype.h>
#include <inttypes.h>

#include "base/array.h"
#include "catalog/catalog.h"
#include "node/layout.h"
#include "node/pairs.h"
#include "results/csv_source.h"

#define MAX_OPS 256
#define MAX_WARNINGS 20

/* An op's numbers in the build at hand. */
struct numbered_op {
    const char *name;
    int op;
    int32_t member; /* of UNARY or GLU, which is the first parameter; otherwise -1 */
};

struct reading {
    const struct ggscope_ggml *ggml;
    struct ggml_context *context;
    struct numbered_op ops[MAX_OPS];
    size_t op_count;
    struct ggscope_span rest; /* of the line */
    const char *fault;        /* the first in the line */
    struct ggscope_text printed;
};

enum ggscope_status ggscope_test_file_load(const char *path, struct ggscope_text *out, struct ggscope_error *err)
{
    struct ggscope_source *source = NULL;
    char part[GGSCOPE_SOURCE_LEAST_READ];
    size_t size = 0, total = 0;
    enum ggscope_status status = ggscope_source_open(path, false, &source, err);
    while (status == GGSCOPE_OK &&
           (status = ggscope_source_read(source, part, sizeof part, &size, err)) == GGSCOPE_OK && size > 0) {
        ggscope_text_add_bytes(out, part, size);
        if ((total += size) > GGSCOPE_TEST_FILE_MAX_BYTES)
            status = ggscope_fail(err, GGSCOPE_ERR_INPUT, "%s is larger than %d MiB, the limit for a test file", path,
                                  GGSCOPE_TEST_FILE_MAX_BYTES >> 20);
        else if (memchr(part, '\0', size))
            status = ggscope_fail(err, GGSCOPE_ERR_INPUT, "%s is not text, so it is no test file", path);
    }
    ggscope_source_free(source);
    return status == GGSCOPE_OK && out->failed ? ggscope_fail_memory(err) : status;
}

static struct ggml_tensor *build(struct reading *reading, const char *op, const char *params)
{
    struct ggml_tensor *node = NULL;
    reading->ggml->reset(reading->context);
    (void)ggscope_catalog_build(reading->ggml, reading->context, op, params, &node, NULL);
    return node;
}

/* ggml's tables of names check no bounds, so the numbers are taken from nodes that the build has made. */
static void number_ops(struct reading *reading)
{
    const char *name;
    for (size_t i = 0; (name = ggscope_catalog_op_at(i)) && reading->op_count < MAX_OPS; i++) {
        const struct ggml_tensor *node = ggscope_catalog_is_fused(name, "") ? NULL : build(reading, name, "");
        if (node)
            reading->ops[reading->op_count++] =
                (struct numbered_op){ name, node->op,
                                      strcmp(reading->ggml->op_name(node->op), name) != 0 ? node->op_params[0] : -1 };
    }
}

static const char *name_op(const struct reading *reading, int64_t op, int64_t first_parameter)
{
    for (const struct numbered_op *known = reading->ops; known < reading->ops + reading->op_count; known++)
        if (known->op == op && (known->member < 0 || known->member == first_parameter))
            return known->name;
    return NULL;
}

static void note_fault(struct reading *reading, const char *fault)
{
    reading->fault = reading->fault ? reading->fault : fault;
}

static int64_t read_number(struct reading *reading, int64_t least, int64_t most)
{
    const char *end = reading->rest.start + reading->rest.size;
    struct ggscope_span word = { reading->rest.start, 0 };
    while (word.size < reading->rest.size && !isspace((unsigned char)word.start[word.size]))
        word.size++;
    reading->rest = ggscope_span_trim(word.start + word.size, end);
    int64_t number = 0;
    if (ggscope_span_integer(word, least, most, &number))
        return number;
    note_fault(reading, word.size ? "it has a word that is no number, or is out of range" : "it ends too early");
    return 0;
}

static void read_tensor(struct reading *reading, struct ggscope_layout *out)
{
    const char *type = reading->ggml->type_names[read_number(reading, 0, GGSCOPE_MAX_TYPES - 1)];
    if (!type)
        note_fault(reading, "this ggml has no type of that number");
    *out = (struct ggscope_layout){ 0 };
    ggscope_copy_string(out->type, sizeof out->type, type);
    for (int i = 0; i < 4; i++)
        out->ne[i] = read_number(reading, 0, INT64_MAX);
}

static void print_list(struct ggscope_text *out, const int64_t *numbers)
{
    ggscope_text_printf(out, "[%" PRId64 ",%" PRId64 ",%" PRId64 ",%" PRId64 "]", numbers[0], numbers[1], numbers[2],
                        numbers[3]);
}

static void print_sources(struct reading *reading, struct ggscope_text *out)
{
    int64_t count = read_number(reading, 0, GGSCOPE_MAX_SRC);
    for (int64_t i = 0; i < count; i++) {
        struct ggscope_layout source;
        read_tensor(reading, &source);
        for (int axis = 0; axis < 4; axis++)
            source.nb[axis] = (uint64_t)read_number(reading, 0, INT64_MAX);
        ggscope_text_printf(out, "%s%s", i ? "," : "", source.type);
        print_list(out, source.ne);
        /* Strides of 0 stand for those of a new tensor. */
        if (source.nb[0] && !ggscope_layout_is_packed(&source)) {
            ggscope_text_add(out, "nb");
            print_list(out, (const int64_t *)source.nb);
        }
    }
}

/* Returns the op's name, and leaves the parameters in `printed`. */
static const char *read_node(struct reading *reading)
{
    struct ggscope_text body = { 0 };
    struct ggscope_layout result;
    int64_t op = read_number(reading, 0, INT32_MAX);
    read_tensor(reading, &result);
    ggscope_text_printf(&body, "type=%s,ne=", result.type);
    print_list(&body, result.ne);
    ggscope_text_add(&body, ",op_params=[");
    int64_t count = read_number(reading, 0, GGSCOPE_MAX_OP_PARAMS), first_word = 0;
    for (int64_t i = 0, printed = 0; i < count; i++) {
        int64_t word = read_number(reading, INT32_MIN, INT32_MAX);
        first_word = i == 0 ? word : first_word;
        if (word)
            ggscope_text_printf(&body, "%s%" PRId64 ":%" PRId64, printed++ ? "," : "", i, word);
    }
    ggscope_text_add(&body, "],sources=");
    print_sources(reading, &body);

    /* The tester keeps a name's first word. One that would upset the text around it is left out. */
    size_t name_size = 0;
    while (name_size < reading->rest.size && !isspace((unsigned char)reading->rest.start[name_size]))
        name_size++;
    ggscope_text_truncate(&reading->printed, 0);
    if (name_size > 0 && !ggscope_span_is((struct ggscope_span){ reading->rest.start, name_size }, "-") &&
        strcspn(reading->rest.start, ",()[]{}") >= name_size)
        ggscope_text_printf(&reading->printed, "name=%.*s,", (int)name_size, reading->rest.start);
    ggscope_text_add(&reading->printed, ggscope_text_string(&body));
    reading->printed.failed |= body.failed;
    ggscope_text_free(&body);

    const char *name = name_op(reading, op, first_word);
    if (!name)
        note_fault(reading, "no op of this ggml that computes has that number");
    return name;
}

/* False if memory ran out. */
static bool read_line(struct reading *reading, struct ggscope_span line, struct ggscope_case_list *out)
{
    reading->fault = NULL;
    reading->rest = line;
    if (line.size == 0 || line.start[0] == '#')
        return true;
    size_t earlier_count = out->count;
    if (!isdigit((unsigned char)line.start[0]) ||
        (memchr(line.start, '=', line.size) && memchr(line.start, '(', line.size))) {
        if (ggscope_case_list_add_line(out, line.start, line.size, NULL) == GGSCOPE_ERR_MEMORY)
            return false;
        if (out->count == earlier_count)
            note_fault(reading, "it is neither a row of numbers nor a case");
        return true;
    }
    const char *op = read_node(reading);
    return reading->fault ||
           (!reading->printed.failed && ggscope_case_list_add(out, op, ggscope_text_string(&reading->printed), 1));
}

/* With another build's numbers, most nodes become ops that their tensors do not suit. */
static void check_numbering(struct reading *reading, const char *path, const struct ggscope_case *items, size_t count,
                            struct ggscope_text *warnings)
{
    size_t unbuilt = 0;
    for (size_t i = 0; i < count; i++)
        unbuilt += !build(reading, items[i].op, items[i].params);
    if (unbuilt > count / 4)
        ggscope_text_printf(warnings,
                            "%s: %zu of %zu nodes cannot be built. Its numbers for ops hold only for the ggml that "
                            "exported it: was that another one?\n",
                            path, unbuilt, count);
}

static enum ggscope_status read_lines(struct reading *reading, const char *path, const char *text,
                                      struct ggscope_case_list *out, struct ggscope_text *warnings,
                                      struct ggscope_error *err)
{
    const char *first_fault = NULL;
    size_t earlier_count = out->count, fault_count = 0;
    for (size_t number = 1; *text; number++) {
        text += ggscope_starts_with(text, "\xef\xbb\xbf") ? 3 : 0;
        const char *end = text + strcspn(text, "\r\n");
        if (!read_line(reading, ggscope_span_trim(text, end), out))
            return ggscope_fail_memory(err);
        if (reading->fault && fault_count++ < MAX_WARNINGS)
            ggscope_text_printf(warnings, "%s:%zu: line skipped: %s\n", path, number, reading->fault);
        first_fault = first_fault ? first_fault : reading->fault;
        text = end + (ggscope_starts_with(end, "\r\n") ? 2 : *end != '\0');
    }
    if (fault_count > MAX_WARNINGS)
        ggscope_text_printf(warnings, "%s: %zu further lines skipped\n", path, fault_count - MAX_WARNINGS);
    if (out->count == earlier_count)
        return ggscope_fail(err, GGSCOPE_ERR_INPUT, "%s holds no node%s%s; test-export-graph-ops writes test files",
                            path, first_fault ? ": its first line is skipped because " : "",
                            first_fault ? first_fault : "");
    check_numbering(reading, path, out->items + earlier_count, out->count - earlier_count, warnings);
    return GGSCOPE_OK;
}

enum ggscope_status ggscope_test_file_read(const struct ggscope_ggml *ggml, const char *path, const char *text,
                                           struct ggscope_case_list *out, struct ggscope_text *warnings,
                                           struct ggscope_error *err)
{
    struct reading reading = { .ggml = ggml };
    reading.context =
        ggml->init((struct ggml_init_params){ GGSCOPE_CASE_MAX_TENSORS * ggml->tensor_overhead(), NULL, true });
    if (!reading.context)
        return ggscope_fail_memory(err);
    number_ops(&reading);
    enum ggscope_status status = read_lines(&reading, path, text, out, warnings, err);
    ggscope_text_free(&reading.printed);
    ggml->free(reading.context);
    return status;
}
