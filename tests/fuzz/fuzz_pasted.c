/* Feeds text to the readers of pasted cases, of a log's lines and of -o, and what they find to the builders. */
#include <stdlib.h>
#include <string.h>

#include "case_property.h"
#include "node/graph.h"
#include "node/group.h"
#include "real_ggml.h"
#include "selection/op_filter.h"

int LLVMFuzzerInitialize(int *argc, char ***argv)
{
    (void)argc;
    (void)argv;
    load_real_ggml();
    return 0;
}

static struct ggml_cgraph *expand(struct ggml_tensor *result)
{
    struct ggml_cgraph *graph = build.ggml.new_graph_custom(context, GGSCOPE_CASE_MAX_TENSORS, false);
    ggscope_graph_expand(&build.ggml, context, graph, result);
    return graph;
}

static void write_as_group(const struct ggscope_case *item, struct ggscope_text *out)
{
    static struct ggscope_group group;
    struct ggml_tensor *result = NULL;
    build.ggml.reset(context);
    if (ggscope_catalog_build(&build.ggml, context, item->op, item->params, &result, NULL) != GGSCOPE_OK)
        return;
    struct ggml_cgraph *graph = expand(result);
    if (ggscope_group_capture(&build.ggml, build.ggml.graph_nodes(graph), (size_t)build.ggml.graph_n_nodes(graph),
                              &group))
        ggscope_group_format(&group, out);
}

/* Now and then starts afresh from a line of the tester, or from a case's nodes as a group. */
size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t capacity, unsigned seed)
{
    if (catalogue.count == 0 || seed % 16 > 2)
        return LLVMFuzzerMutate(data, size, capacity);
    const struct ggscope_case *item = &catalogue.items[seed / 16 % catalogue.count];
    struct ggscope_text text = { 0 };
    if (seed % 16 == 0) {
        ggscope_text_printf(&text, "[%s] NMSE = 0.1 > 0.0   %s(%s): \x1b[1;31mFAIL\x1b[0m", item->op, item->op,
                            item->params);
    } else if (seed % 16 == 1) {
        ggscope_text_add(&text, "FUSED(");
        write_as_group(item, &text);
        ggscope_text_add(&text, ")");
    } else {
        ggscope_text_printf(&text,
                            "%s(name=a,type=f32,ne=[8,2,1,1],op_params=[0:1],sources=f32[8,2,1,1]nb[4,64,128,128],"
                            "f32[8,2,1,1])",
                            item->op);
    }
    size = text.size < capacity ? text.size : capacity;
    memcpy(data, ggscope_text_string(&text), size);
    ggscope_text_free(&text);
    return LLVMFuzzerMutate(data, size, capacity);
}

static void try_case(const struct ggscope_case *item)
{
    struct ggml_tensor *result = NULL;
    (void)ggscope_catalog_is_fused(item->op, item->params);
    if (!context) {
        (void)ggscope_catalog_check(item->op, item->params, NULL);
        return;
    }
    build.ggml.reset(context);
    const char *flaw = case_flaw(&build.ggml, context, item->op, item->params);
    if (flaw) {
        (void)fprintf(stderr, "%s\n", flaw);
        abort();
    }
    build.ggml.reset(context);
    if (ggscope_catalog_build(&build.ggml, context, item->op, item->params, &result, NULL) == GGSCOPE_OK)
        expand(result);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct ggscope_text text = { 0 }, names = { 0 }, cases = { 0 };
    struct ggscope_case_list list = { 0 };
    ggscope_text_add_bytes(&text, data, size);
    (void)ggscope_case_list_add_text(&list, ggscope_text_string(&text), NULL);
    (void)ggscope_case_list_add_line(&list, (const char *)data, size, NULL);
    if (size < 64) /* the C library is slow on long expressions */
        ggscope_op_filter_split(ggscope_text_string(&text), &names, &cases);
    for (size_t i = 0; i < list.count; i++)
        try_case(&list.items[i]);
    ggscope_case_list_free(&list);
    ggscope_text_free(&text);
    ggscope_text_free(&names);
    ggscope_text_free(&cases);
    return 0;
}
