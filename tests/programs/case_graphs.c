/* case-graphs GGML: prints the graph of the case on each line of standard input, or why it has none. */
#include <stdlib.h>

#include "catalog/catalog.h"
#include "ggml/build.h"
#include "ggml/guard.h"
#include "graph_print.h"
#include "node/graph.h"

static enum ggscope_status print_case(const struct ggscope_ggml *ggml, struct ggml_context *context, const char *text,
                                      struct ggscope_error *err)
{
    struct ggscope_case_list list = { 0 };
    struct ggml_tensor *result = NULL;
    ggml->reset(context);
    enum ggscope_status status = ggscope_case_list_add_text(&list, text, err);
    if (status == GGSCOPE_OK)
        status = ggscope_catalog_build(ggml, context, list.items[0].op, list.items[0].params, &result, err);
    if (status == GGSCOPE_OK) {
        struct ggml_cgraph *graph = ggml->new_graph_custom(context, GGSCOPE_CASE_MAX_TENSORS, false);
        ggscope_graph_expand(ggml, context, graph, result);
        print_graph(ggml->op_desc, ggml->graph_nodes(graph), ggml->graph_n_nodes(graph));
    }
    ggscope_case_list_free(&list);
    return status;
}

int main(int argc, char **argv)
{
    static struct ggscope_build build;
    static char line[1 << 16];
    struct ggscope_error err;
    if (argc != 2 || ggscope_build_load(argv[1], &build, &err) != GGSCOPE_OK)
        return EXIT_FAILURE;
    ggscope_guard_install(&build.ggml);
    struct ggml_context *context = build.ggml.init((struct ggml_init_params){ 1 << 20, NULL, true });
    while (fgets(line, sizeof line, stdin))
        if (print_case(&build.ggml, context, line, &err) != GGSCOPE_OK)
            printf("error: %s\n", err.message);
    build.ggml.free(context);
    return EXIT_SUCCESS;
}
