/* A node as text: exactly, or summed up for people. node/parse.c reads the exact form back. */
#include <stdio.h>
#include <string.h>

#include "node/ops.h"

/* snprintf writes the locale's decimal point, which may be several bytes. */
static void use_decimal_point(char *text)
{
    size_t start = strspn(text, "-0123456789");
    size_t length = strcspn(text + start, "0123456789e");
    if (length) {
        text[start] = '.';
        memmove(text + start + 1, text + start + length, strlen(text + start + length) + 1);
    }
}

/* The fewest digits that read back as the same bits, or else those bits. */
static void real_text(int32_t word, char out[GGSCOPE_PARAM_TEXT_SIZE])
{
    float real = ggscope_word_to_real(word);
    if (__builtin_isinf(real)) {
        ggscope_copy_string(out, GGSCOPE_PARAM_TEXT_SIZE, real < 0 ? "-inf" : "inf");
        return;
    }
    for (int digits = 6; digits <= 9 && !__builtin_isnan(real); digits++) {
        double read = 0;
        (void)snprintf(out, GGSCOPE_PARAM_TEXT_SIZE, "%.*g", digits, real);
        use_decimal_point(out);
        if (ggscope_parse_real(out, strlen(out), &read) && (float)read == real)
            return;
    }
    (void)snprintf(out, GGSCOPE_PARAM_TEXT_SIZE, "0x%08x", (unsigned)word);
}

void ggscope_param_text(const struct ggscope_param *param, int32_t word, char out[GGSCOPE_PARAM_TEXT_SIZE])
{
    for (const struct ggscope_named_value *named = param->names; named && named->name; named++) {
        if (named->value == word) {
            ggscope_copy_string(out, GGSCOPE_PARAM_TEXT_SIZE, named->name);
            return;
        }
    }
    if (param->is_real)
        real_text(word, out);
    else
        (void)snprintf(out, GGSCOPE_PARAM_TEXT_SIZE, "%d", word);
}

static void add_numbers(struct ggscope_text *out, const int64_t *numbers, int count)
{
    for (int i = 0; i < count; i++) {
        ggscope_text_add_char(out, i ? ',' : '[');
        ggscope_text_add_integer(out, numbers[i]);
    }
    ggscope_text_add_char(out, ']');
}

static void add_type_and_shape(struct ggscope_text *out, const struct ggscope_layout *layout)
{
    int dimensions = 4;
    while (dimensions > 1 && layout->ne[dimensions - 1] == 1)
        dimensions--;
    ggscope_text_add(out, layout->type);
    add_numbers(out, layout->ne, dimensions);
}

static void add_key(struct ggscope_text *out, int position, const char *suffix)
{
    ggscope_text_add(out, position ? ggscope_op_role(NULL, position - 1) : "dst");
    ggscope_text_add(out, suffix);
}

static void add_tensor(struct ggscope_text *out, const struct ggscope_node *node, int position)
{
    const struct ggscope_layout *layout = GGSCOPE_NODE_TENSOR(node, position);
    add_key(out, position, "=");
    add_type_and_shape(out, layout);
    if (!ggscope_layout_is_packed(layout)) {
        ggscope_text_add_char(out, ',');
        add_key(out, position, ".nb=");
        add_numbers(out, (const int64_t *)layout->nb, 4);
    }
    if (layout->is_view) {
        ggscope_text_add_char(out, ',');
        add_key(out, position, ".view=");
        ggscope_text_add_integer(out, (int64_t)layout->offset);
    }
    if (layout->is_repacked) {
        ggscope_text_add_char(out, ',');
        add_key(out, position, ".repacked=1");
    }
    for (int earlier = 0; earlier < position; earlier++) {
        if (GGSCOPE_NODE_TENSOR(node, earlier)->type[0] &&
            GGSCOPE_NODE_TENSOR(node, earlier)->storage == layout->storage) {
            ggscope_text_add_char(out, ',');
            add_key(out, position, ".shares=");
            add_key(out, earlier, "");
            break;
        }
    }
}

void ggscope_node_format(const struct ggscope_node *node, struct ggscope_text *out)
{
    add_tensor(out, node, 0);
    for (int i = 0; i < GGSCOPE_MAX_SRC; i++) {
        if (node->src[i].type[0]) {
            ggscope_text_add_char(out, ',');
            add_tensor(out, node, 1 + i);
        }
    }

    const struct ggscope_op *op = ggscope_op_find(node->op);
    for (int i = 0; i < GGSCOPE_MAX_OP_PARAMS; i++) {
        if (!node->params[i])
            continue;
        const struct ggscope_param *param = ggscope_op_param(op, i);
        char value[GGSCOPE_PARAM_TEXT_SIZE];
        ggscope_param_text(param, node->params[i], value);
        ggscope_text_add_char(out, ',');
        ggscope_text_add(out, param->name ? param->name : "param");
        if (!param->name)
            ggscope_text_add_integer(out, i);
        ggscope_text_add_char(out, '=');
        ggscope_text_add(out, value);
    }
}

void ggscope_node_summarize(const struct ggscope_node *node, struct ggscope_text *out)
{
    bool has_source = false;
    for (int i = 0; i < GGSCOPE_MAX_SRC; i++) {
        if (!node->src[i].type[0])
            continue;
        ggscope_text_add(out, has_source ? ", " : "");
        add_type_and_shape(out, &node->src[i]);
        has_source = true;
    }
    ggscope_text_add(out, has_source ? " -> " : "");
    add_type_and_shape(out, &node->dst);
}

void ggscope_node_format_whole(const struct ggscope_node *node, struct ggscope_text *out)
{
    ggscope_text_printf(out, "%s(", node->op);
    ggscope_node_format(node, out);
    ggscope_text_add_char(out, ')');
}
