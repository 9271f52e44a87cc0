/* ggscope gaps: what a backend could implement next. */
#include "results/gaps.h"

#include "base/array.h"
#include "cli/command.h"
#include "output/escape.h"

static void add_name(struct ggscope_text *list, const char *name)
{
    ggscope_text_printf(list, "%s%s", list->size > 0 ? ", " : "", name);
}

static json_t *gap_json(const struct ggscope_matrix *matrix, const struct ggscope_matrix_backend *backend,
                        const struct ggscope_gap *gap)
{
    json_t *others = json_array();
    for (size_t i = 0; i < gap->other_count; i++)
        json_array_append_new(others, ggscope_json_text(gap->others[i]));
    return json_pack("{so so so ss sI sI so sf}", "op", ggscope_json_text(matrix->ops[gap->op]), "missing",
                     ggscope_json_text(ggscope_text_string(&gap->missing)), "others", others, "status",
                     ggscope_support_name(ggscope_tally_support(&backend->cells[gap->op].tally)), "cases",
                     (json_int_t)gap->missing_cases, "probed", (json_int_t)gap->probed_cases, "example",
                     ggscope_json_text(gap->example), "score", gap->score);
}

static void print_json(struct ggscope_printer *printer, const struct ggscope_matrix *matrix,
                       const struct ggscope_matrix_backend *backend, const struct ggscope_gaps *gaps)
{
    json_t *list = json_array();
    for (size_t i = 0; i < gaps->count; i++)
        json_array_append_new(list, gap_json(matrix, backend, &gaps->items[i]));
    ggscope_printer_value(printer, "backend", ggscope_json_text(backend->name));
    ggscope_printer_value(printer, "gaps", list);
}

static void print_rows(struct ggscope_printer *printer, const struct ggscope_matrix *matrix,
                       const struct ggscope_gaps *gaps)
{
    static const struct ggscope_column columns[] = {
        { .key = "op", .title = "Op" },
        { .key = "score", .title = "Score", .kind = GGSCOPE_KIND_REAL, .decimals = 1 },
        { .key = "cases", .title = "Cases", .kind = GGSCOPE_KIND_INTEGER },
        { .key = "probed", .title = "Of", .kind = GGSCOPE_KIND_INTEGER },
        { .key = "others", .title = "Who has it" },
        { .key = "missing", .title = "Missing" },
        { .key = "example" },
    };
    ggscope_printer_table(printer, "gaps", columns, GGSCOPE_COUNT(columns));
    for (const struct ggscope_gap *gap = gaps->items; gap < gaps->items + gaps->count; gap++) {
        struct ggscope_text others = { 0 };
        for (size_t i = 0; i < gap->other_count; i++)
            add_name(&others, gap->others[i]);
        const struct ggscope_cell cells[] = {
            { .text = matrix->ops[gap->op] },
            { .real = gap->score },
            { .integer = (int64_t)gap->missing_cases },
            { .integer = (int64_t)gap->probed_cases },
            { .text = others.data },
            { .text = ggscope_text_string(&gap->missing) },
            { .text = gap->example },
        };
        ggscope_printer_row(printer, cells);
        ggscope_text_free(&others);
    }
}

/* Names the ops that are not gaps although the backend may lack them. */
static void print_left_out(struct ggscope_printer *printer, const struct ggscope_matrix *matrix,
                           const struct ggscope_matrix_backend *backend, const struct ggscope_gaps *gaps, bool unprobed)
{
    struct ggscope_text names = { 0 };
    json_t *list = json_array();
    for (size_t i = 0; i < (unprobed ? matrix->op_count : gaps->refused_by_all_count); i++) {
        size_t op = unprobed ? i : gaps->refused_by_all[i];
        if (unprobed && backend->cells[op].tally.probed > 0)
            continue;
        add_name(&names, matrix->ops[op]);
        json_array_append_new(list, ggscope_json_text(matrix->ops[op]));
    }
    ggscope_printer_value(printer, unprobed ? "unprobed" : "refused_by_all", list);
    if (names.size > 0)
        ggscope_printer_note(printer, GGSCOPE_TONE_DIM, "%s: %s",
                             unprobed ? "Not probed, so unknown" : "Refused only where the others refuse too",
                             names.data);
    ggscope_text_free(&names);
}

static enum ggscope_status print_gaps(struct ggscope_printer *printer, const struct ggscope_matrix *matrix,
                                      const struct ggscope_matrix_backend *backend, struct ggscope_error *err)
{
    struct ggscope_gaps gaps = { 0 };
    bool fine = ggscope_gaps_find(matrix, backend, &gaps);
    if (fine) {
        ggscope_printer_heading(printer, "What %s could implement next", backend->name);
        if (ggscope_printer_is_document(printer))
            print_json(printer, matrix, backend, &gaps);
        else if (gaps.count > 0 || !ggscope_printer_is_for_people(printer))
            print_rows(printer, matrix, &gaps);
        ggscope_printer_note(
            printer, GGSCOPE_TONE_DIM, "%s",
            gaps.count > 0 ? "Score: the share of the op that is missing here, added up over the backends that have it."
                           : "Nothing: it accepts every probed case that another backend accepts.");
        print_left_out(printer, matrix, backend, &gaps, false);
        print_left_out(printer, matrix, backend, &gaps, true);
    }
    ggscope_gaps_free(&gaps);
    return fine ? GGSCOPE_OK : ggscope_fail_memory(err);
}

static enum ggscope_status run(struct ggscope_call *call, struct ggscope_error *err)
{
    const char *name = ggscope_call_value(call, "-b");
    if (!name)
        return ggscope_fail(err, GGSCOPE_ERR_INPUT, "gaps needs the backend to look at: -b NAME");
    struct ggscope_matrix *matrix = NULL;
    enum ggscope_status status =
        ggscope_call_matrix(call, (struct ggscope_matrix_options){ .keep_cases = true }, &matrix, err);
    const struct ggscope_matrix_backend *backend = NULL;
    if (status == GGSCOPE_OK)
        status = ggscope_matrix_choose_backend(NULL, matrix, name, &backend, err);
    if (status == GGSCOPE_OK)
        status = print_gaps(call->printer, matrix, backend, err);
    ggscope_matrix_free(matrix);
    return status;
}

static const struct ggscope_option options[] = {
    { .name = "-b", .value = "NAME", .help = "the backend, by its own name or a device's" },
    { 0 },
};

static const struct ggscope_example examples[] = {
    { "Find work on the Vulkan backend", "ggscope gaps docs/ops -b vulkan" },
    { "Make a list to paste into a tracker", "ggscope gaps docs/ops -b vulkan --output md" },
    { 0 },
};

const struct ggscope_command ggscope_command_gaps = {
    .name = "gaps",
    .operands = "PATH...",
    .summary = "rank what a backend lacks and others have",
    .description = "Reads result files as `table` does, and lists the ops in which one backend refuses cases that "
                   "others accept. A whole op that many backends have comes first: it has the most code to learn from. "
                   "An op that was not probed is not a gap.",
    .options = options,
    .examples = examples,
    .run = run,
};
