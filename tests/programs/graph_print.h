/* A graph as one line of text, so that two programs' graphs can be compared: each node in order with its layout and
 * parameters, and each source as the number of a node or as the layout of a leaf. */
#ifndef GGSCOPE_TESTS_GRAPH_PRINT_H
#define GGSCOPE_TESTS_GRAPH_PRINT_H

#include <inttypes.h>
#include <stdio.h>

#include "ggml/abi.h"

#define GRAPH_PRINT_MAX_TENSORS 512

static inline void print_layout(const struct ggml_tensor *tensor)
{
    printf("type %d", tensor->type);
    for (int i = 0; i < 4; i++)
        printf(" %" PRId64 "*%zu", tensor->ne[i], tensor->nb[i]);
    if (tensor->view_src)
        printf(" view %zu", tensor->view_offs);
}

static inline void print_graph(const char *(*op_desc)(const struct ggml_tensor *), struct ggml_tensor **nodes,
                               int count)
{
    const struct ggml_tensor *seen[GRAPH_PRINT_MAX_TENSORS];
    int seen_count = 0;
    for (int i = 0; i < count; i++)
        seen[seen_count++] = nodes[i];
    for (int i = 0; i < count; i++) {
        printf("%s ", op_desc(nodes[i]));
        print_layout(nodes[i]);
        for (int word = 0; word < GGSCOPE_MAX_OP_PARAMS; word++)
            if (nodes[i]->op_params[word])
                printf(" p%d=%d", word, nodes[i]->op_params[word]);
        for (int source = 0; source < GGSCOPE_MAX_SRC && nodes[i]->src[source]; source++) {
            int place = 0;
            while (place < seen_count && seen[place] != nodes[i]->src[source])
                place++;
            printf(" <%d ", place);
            if (place == seen_count && seen_count < GRAPH_PRINT_MAX_TENSORS)
                print_layout(seen[seen_count++] = nodes[i]->src[source]);
        }
        printf("; ");
    }
    printf("\n");
}

#endif
