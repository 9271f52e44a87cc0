#include "catalog/catalog.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>

#include "base/array.h"
#include "base/suggest.h"
#include "catalog/rows.h"
#include "ggml/guard.h"
#include "node/graph.h"
#include "node/group.h"
#include "node/pairs.h"

#define MAX_OPS 256

static const struct ggscope_case_op *const families[] = {
#define FAMILY(name) ggscope_##name##_family,
#include "catalog/families.def"
#undef FAMILY
};

/* Upstream prints some fused cases under the name of another case, which only keys tell apart, and it has
 * renamed others. */
static const struct {
    const char *printed, *keys[2], *name;
} other_names[] = {
    { "ADD", { "n", "m" }, "REUSED_WEIGHTS" },
    { "ARGSORT", { "k_dim" }, "MOE_ROUTER" },
    { "DSV4_HC_POST", { "wtype" }, "DSV4_HC_LAYERS" },
    { "MOE_EXPERT_REDUCE", { NULL }, "MOE_REDUCE" },
    { "MUL_MAT_FUSION", { "wtype" }, "FEED_FORWARD_LAYER" },
    { "RWKV_WKV", { NULL }, "RWKV_WKV6" },
};

/* Both sorted by name. `listed` leaves out the variants. */
static struct {
    const struct ggscope_case_op *all[MAX_OPS];
    size_t count;
    const struct ggscope_case_op *listed[MAX_OPS];
    size_t listed_count;
} ops;

static int compare_ops(const void *a, const void *b)
{
    return strcmp((*(const struct ggscope_case_op *const *)a)->name, (*(const struct ggscope_case_op *const *)b)->name);
}

static void sort_ops(void)
{
    for (size_t i = 0; i < GGSCOPE_COUNT(families); i++)
        for (const struct ggscope_case_op *op = families[i]; op->name && ops.count < MAX_OPS; op++)
            ops.all[ops.count++] = op;
    qsort((void *)ops.all, ops.count, sizeof ops.all[0], compare_ops);
    for (size_t i = 0; i < ops.count; i++)
        if (!ops.all[i]->variant_of)
            ops.listed[ops.listed_count++] = ops.all[i];
}

static void index_ops(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, sort_ops);
}

static const struct ggscope_case_op *find_op(const char *name)
{
    index_ops();
    const struct ggscope_case_op wanted = { .name = name };
    const struct ggscope_case_op *key = &wanted;
    const struct ggscope_case_op *const *found = (const struct ggscope_case_op *const *)bsearch(
        (void *)&key, (void *)ops.all, ops.count, sizeof key, compare_ops);
    return found ? *found : NULL;
}

/* It starts at NULL if there is no such key. */
static struct ggscope_span find_value(const char *params, const char *key)
{
    while (params) {
        struct ggscope_pair pair = ggscope_pair_read(&params);
        if (ggscope_span_like(pair.key, key))
            return pair.value;
    }
    return (struct ggscope_span){ 0 };
}

/* NULL asks for none. */
static bool has_key(const char *params, const char *key)
{
    return !key || find_value(params, key).start;
}

static const struct ggscope_case_op *find_case(const char *name, const char *params)
{
    for (size_t i = 0; i < GGSCOPE_COUNT(other_names); i++)
        if (name[0] == other_names[i].printed[0] && strcmp(name, other_names[i].printed) == 0 &&
            has_key(params, other_names[i].keys[0]) && has_key(params, other_names[i].keys[1]))
            return find_op(other_names[i].name);
    return find_op(name);
}

static bool is_group(const char *op)
{
    return strcmp(op, GGSCOPE_GROUP_OP) == 0;
}

bool ggscope_catalog_is_fused(const char *op, const char *params)
{
    const struct ggscope_case_op *found = find_case(op, params);
    if (!found || found->is_fused)
        return found || is_group(op);
    /* A product with o=2 or more is a sum of several. */
    struct ggscope_span count =
        ggscope_starts_with(op, "MUL_MAT") ? find_value(params, "o") : (struct ggscope_span){ 0 };
    return count.start && !ggscope_span_is(count, "1");
}

bool ggscope_catalog_is_placed(const char *params)
{
    return strstr(params, "overwrite=") || strstr(params, "repack=");
}

static bool exists(const struct ggscope_ggml *ggml, const struct ggscope_case_op *op)
{
    return op->exists ? op->exists(ggml) : ggscope_op_builder_at(ggml, op->function) != NULL;
}

static enum ggscope_status fail_unknown_op(const char *name, struct ggscope_error *err)
{
    if (strcmp(name, "FLASH_ATTN_BACK") == 0)
        return ggscope_fail(err, GGSCOPE_ERR_INPUT, "%s has no cases, because ggml's builder for it always aborts",
                            name);
    struct ggscope_suggestion suggestion = { .typed = name };
    for (size_t i = 0; i < ops.listed_count; i++)
        ggscope_suggestion_offer(&suggestion, ops.listed[i]->name);
    return ggscope_fail(err, GGSCOPE_ERR_INPUT, "the catalogue has no op \"%.60s\"%s", name, suggestion.phrase);
}

const char *ggscope_catalog_op_at(size_t index)
{
    index_ops();
    return index < ops.listed_count ? ops.listed[index]->name : NULL;
}

bool ggscope_catalog_has_op(const struct ggscope_ggml *ggml, const char *op)
{
    const struct ggscope_case_op *found = find_op(op);
    return found && exists(ggml, found);
}

enum ggscope_status ggscope_catalog_list(const struct ggscope_ggml *ggml, const char *op, struct ggscope_case_list *out,
                                         struct ggscope_error *err)
{
    index_ops();
    const struct ggscope_case_op *wanted = op ? find_op(op) : NULL;
    if (op && !wanted)
        return fail_unknown_op(op, err);
    enum ggscope_status status = GGSCOPE_OK;
    for (size_t i = 0; i < ops.listed_count && status == GGSCOPE_OK; i++)
        if ((!wanted || ops.listed[i] == wanted) && exists(ggml, ops.listed[i]))
            status = ggscope_rows_expand(ggml, ops.listed[i], out, err);
    return status;
}

/* With no `ggml` it only reads the text. */
static enum ggscope_status build_group(const struct ggscope_ggml *ggml, struct ggml_context *context,
                                       const char *params, struct ggml_tensor **out, struct ggscope_error *err)
{
    struct ggml_tensor *tensors[GGSCOPE_GROUP_MAX_NODES];
    struct ggscope_group *group = malloc(sizeof *group);
    enum ggscope_status status = group ? ggscope_group_parse(params, group, err) : ggscope_fail_memory(err);
    if (status == GGSCOPE_OK && ggml)
        status = ggscope_group_build(ggml, context, group, tensors, err);
    if (status == GGSCOPE_OK && ggml)
        *out = tensors[group->count - 1];
    free(group);
    return status;
}

enum ggscope_status ggscope_catalog_check(const char *op, const char *params, struct ggscope_error *err)
{
    if (is_group(op))
        return build_group(NULL, NULL, params, NULL, err);
    if (ggscope_is_node_text(params)) {
        struct ggscope_node node;
        return ggscope_node_parse(op, params, &node, err);
    }
    const struct ggscope_case_op *found = find_case(op, params);
    struct ggscope_case_params parsed;
    return found ? ggscope_params_parse(op, found->keys, params, &parsed, err) : fail_unknown_op(op, err);
}

void ggscope_catalog_add_key(const char *op, const char *params, struct ggscope_text *out)
{
    struct ggscope_error err;
    struct ggscope_node node;
    struct ggscope_case_params parsed;
    bool is_node = !is_group(op) && ggscope_is_node_text(params);
    const struct ggscope_case_op *found = is_group(op) || is_node ? NULL : find_case(op, params);
    if (is_node && ggscope_node_parse(op, params, &node, &err) == GGSCOPE_OK) {
        ggscope_node_format_whole(&node, out);
    } else if (found && ggscope_params_parse(op, found->keys, params, &parsed, &err) == GGSCOPE_OK) {
        ggscope_text_printf(out, "%s:", found->name);
        ggscope_params_add_values(&parsed, out);
    } else {
        ggscope_text_printf(out, "%s(%s)", op, params);
    }
}

static int find_type(struct ggscope_recipe *recipe, const struct ggscope_value *value)
{
    char name[GGSCOPE_TYPE_NAME_SIZE] = { 0 };
    memcpy(name, value->text, value->size < sizeof name ? value->size : sizeof name - 1);
    int type = ggscope_ggml_find_type(recipe->ggml, name);
    if (type >= 0)
        return type;
    struct ggscope_suggestion suggestion = { .typed = name };
    for (int known = 0; known < GGSCOPE_MAX_TYPES; known++)
        if (recipe->ggml->type_names[known])
            ggscope_suggestion_offer(&suggestion, recipe->ggml->type_names[known]);
    ggscope_refuse(recipe, GGSCOPE_ERR_NO_TYPE, "this ggml has no type %s%s", name, suggestion.phrase);
}

static void follow_recipe(void *user)
{
    struct ggscope_recipe *recipe = user;
    if (setjmp(recipe->exit))
        return;
    struct ggscope_case_params *params = &recipe->params;
    for (size_t i = 0; i < params->count; i++)
        if (params->keys[i].kind == GGSCOPE_KEY_TYPE && params->values[i].size > 0)
            params->values[i].numbers[0] = find_type(recipe, &params->values[i]);

    struct ggml_tensor *result = recipe->op->build(recipe);
    if (!result)
        ggscope_refuse(recipe, GGSCOPE_ERR_MISSING, "this ggml has only an older form of the op");
    ggscope_check_shape(recipe, result->type, SHAPE_OF(result));
    const char *expected = recipe->op->variant_of ? recipe->op->variant_of : recipe->op->name;
    if (!recipe->is_fused && strcmp(recipe->ggml->op_desc(result), expected) != 0)
        ggscope_refuse(recipe, GGSCOPE_ERR_MISSING, "this ggml builds it as %s", recipe->ggml->op_desc(result));
    int overwritten = (int)params->overwrite.numbers[0] - 1;
    REQUIRE(recipe, overwritten < 0 || ggscope_graph_overwrite(recipe->ggml, recipe->context, overwritten) > 0,
            "ggml's allocator would let no node of this case overwrite its src%d", overwritten);
    recipe->result = result;
}

static enum ggscope_status build_node(const struct ggscope_ggml *ggml, struct ggml_context *context, const char *op,
                                      const char *params, struct ggml_tensor **out, struct ggscope_error *err)
{
    struct ggscope_node node;
    enum ggscope_status status = ggscope_node_parse(op, params, &node, err);
    return status == GGSCOPE_OK ? ggscope_node_build(ggml, context, &node, out, err) : status;
}

enum ggscope_status ggscope_catalog_build(const struct ggscope_ggml *ggml, struct ggml_context *context, const char *op,
                                          const char *params, struct ggml_tensor **out, struct ggscope_error *err)
{
    if (is_group(op))
        return build_group(ggml, context, params, out, err);
    if (ggscope_is_node_text(params))
        return build_node(ggml, context, op, params, out, err);

    /* Filled field by field: zeroing all of it would cost as much as building a small case. */
    struct ggscope_recipe recipe;
    recipe.ggml = ggml;
    recipe.context = context;
    recipe.op = find_case(op, params);
    recipe.err = err;
    recipe.status = GGSCOPE_OK;
    if (!recipe.op)
        return fail_unknown_op(op, err);
    recipe.is_fused = recipe.op->is_fused;
    enum ggscope_status status = ggscope_params_parse(op, recipe.op->keys, params, &recipe.params, err);
    if (status != GGSCOPE_OK)
        return status;
    if (!exists(ggml, recipe.op))
        return ggscope_fail(err, GGSCOPE_ERR_MISSING, "this ggml has no op %s", op);

    status = ggscope_guard_call(follow_recipe, &recipe, err);
    if (status == GGSCOPE_OK)
        status = recipe.status;
    if (status == GGSCOPE_OK)
        *out = recipe.result;
    return status;
}
