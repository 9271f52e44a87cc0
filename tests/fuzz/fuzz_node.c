/* Any text as a node: it must read back the same and, if there is a ggml, survive rebuilding and the search for a
 * reason. The same text also goes through the summing-up of stored reasons. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "real_ggml.h"
#include "reason/rules.h"

static unsigned refusals_left;

static bool accept_late(struct ggml_backend_device *device, const struct ggml_tensor *node)
{
    (void)device;
    (void)node;
    return refusals_left-- == 0;
}

int LLVMFuzzerInitialize(int *argc, char ***argv)
{
    (void)argc;
    (void)argv;
    load_real_ggml();
    build.ggml.backend_dev_supports_op = accept_late;
    return 0;
}

/* Now and then starts afresh from the node of a case, so that no corpus is needed to reach every op. */
size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t capacity, unsigned seed)
{
    struct ggml_tensor *tensor = NULL;
    if (context && seed % 8 == 0) {
        const struct ggscope_case *item = &catalogue.items[seed / 8 % catalogue.count];
        build.ggml.reset(context);
        (void)ggscope_catalog_build(&build.ggml, context, item->op, item->params, &tensor, NULL);
    }
    if (tensor) {
        struct ggscope_node node;
        struct ggscope_text text = { 0 };
        ggscope_node_capture(&build.ggml, tensor, &node);
        ggscope_node_decode(&node);
        ggscope_node_format(&node, &text);
        int length = snprintf((char *)data, capacity, "%s(%s)", node.op, ggscope_text_string(&text));
        size = (size_t)length < capacity ? (size_t)length : capacity;
        ggscope_text_free(&text);
    }
    return LLVMFuzzerMutate(data, size, capacity);
}

static void try_node(const struct ggscope_node *node)
{
    struct ggscope_text text = { 0 };
    struct ggscope_node other;
    ggscope_node_format(node, &text);
    if (ggscope_node_parse(node->op, text.data, &other, NULL) != GGSCOPE_OK || memcmp(&other, node, sizeof other) != 0)
        abort();
    ggscope_node_decode(&other);
    ggscope_text_add_integer(&text, (int64_t)(ggscope_node_flops(node) + ggscope_node_bytes(node)));
    ggscope_text_free(&text);

    struct ggml_tensor *tensor = NULL;
    struct ggscope_reason reason;
    if (!context)
        return;
    build.ggml.reset(context);
    if (ggscope_node_build(&build.ggml, context, node, &tensor, NULL) == GGSCOPE_OK)
        ggscope_reason_find(&build.ggml, NULL, tensor, &reason, &other);
}

static void try_reasons(char *lines)
{
    struct ggscope_rules rules = { 0 };
    struct ggscope_rule summed[3];
    size_t count = 0;
    uint64_t total = 0;
    for (char *rest = NULL, *line = strtok_r(lines, "\n", &rest); line; line = strtok_r(NULL, "\n", &rest))
        total += ggscope_rules_add(&rules, line, 1);
    (void)ggscope_rules_sum(&rules, summed, 3, &count);
    for (size_t i = 0; i < count; i++)
        total -= summed[i].count;
    if (total != 0)
        abort();
    ggscope_rules_free(&rules);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct ggscope_text text = { 0 };
    struct ggscope_case_list list = { 0 };
    struct ggscope_node node;
    ggscope_text_add_bytes(&text, data, size);
    refusals_left = size % 48;
    if (ggscope_case_list_add_text(&list, ggscope_text_string(&text), NULL) == GGSCOPE_OK &&
        ggscope_node_parse(list.items[0].op, list.items[0].params, &node, NULL) == GGSCOPE_OK)
        try_node(&node);
    if (text.data)
        try_reasons(text.data);
    ggscope_case_list_free(&list);
    ggscope_text_free(&text);
    return 0;
}
