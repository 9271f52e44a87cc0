#include "advice/placement.h"

#include <stdlib.h>
#include <string.h>

#include "base/array.h"
#include "report/names.h"

#define NO_CAUSE GGSCOPE_FINDING_COUNT

struct weight {
    double bytes;
    bool is_on_host;
};

struct builder {
    const struct ggscope_trace *trace;
    struct ggscope_placement *placement;
    struct ggscope_intern names;
    struct weight *weights; /* by the number of the name */
    size_t weight_capacity;
    struct ggscope_text scratch;
    bool failed;
};

bool ggscope_layer_is_on_cpu(const struct ggscope_layer *layer)
{
    return layer->host_bytes > 0 && !layer->has_gpu_weights && !layer->has_gpu_cache;
}

static bool is_op(const struct ggscope_trace_site *site, const char *op)
{
    return strcmp(site->op, op) == 0;
}

static uint64_t working_runs(const struct ggscope_trace_site *site)
{
    uint64_t runs = 0;
    for (size_t i = 0; i < GGSCOPE_EVIDENCE_COUNT; i++)
        runs += i == GGSCOPE_EVIDENCE_NO_WORK ? 0 : site->stored->seen[i].runs;
    return runs;
}

/* BLAS computes on the host too. */
static bool is_on_host(const struct ggscope_trace_site *site)
{
    return ggscope_trace_device_is_host(site->split->device);
}

static double layout_bytes(const struct ggscope_layout *layout)
{
    return (double)layout->ne[3] * (double)layout->nb[3];
}

static struct ggscope_layer *layer_at(struct builder *builder, int number)
{
    struct ggscope_placement *placement = builder->placement;
    if (number == GGSCOPE_NO_LAYER)
        return &placement->others;
    if (!GGSCOPE_RESERVE(placement->layers, placement->layer_capacity, (size_t)number + 1)) {
        builder->failed = true;
        return &placement->others;
    }
    if ((size_t)number >= placement->layer_count)
        placement->layer_count = (size_t)number + 1;
    return &placement->layers[number];
}

static struct ggscope_layer *layer_of_weight(struct builder *builder, const char *name)
{
    if (strcmp(name, "output.weight") == 0 || strcmp(name, "token_embd.weight") == 0)
        return &builder->placement->output;
    return layer_at(builder, ggscope_starts_with(name, "blk.") ? ggscope_name_layer(name) : GGSCOPE_NO_LAYER);
}

static const char *plain_name(struct builder *builder, const char *name)
{
    ggscope_text_truncate(&builder->scratch, 0);
    ggscope_name_plain(name, &builder->scratch);
    return ggscope_text_string(&builder->scratch);
}

static bool multiplies_weight(const struct ggscope_trace_site *site)
{
    bool is_product = ggscope_starts_with(site->op, "MUL_MAT") || ggscope_starts_with(site->op, "CONV_") ||
                      ggscope_starts_with(site->op, "IM2COL");
    return is_product && site->shape && site->shape->head.size >= offsetof(struct ggscope_record_shape, tensors[2]) &&
           site->stored->cause != GGSCOPE_CAUSE_UNSUPPORTED &&
           (strstr(site->source_name, ".weight") || strstr(site->reason, "weights are in host memory"));
}

static void note_weight(struct builder *builder, const struct ggscope_trace_site *site)
{
    uint32_t id = ggscope_intern_add_string(&builder->names, plain_name(builder, site->source_name), NULL);
    if (id == GGSCOPE_NO_ID || !GGSCOPE_RESERVE(builder->weights, builder->weight_capacity, (size_t)id + 1)) {
        builder->failed = true;
        return;
    }
    /* For a large batch the scheduler uploads the host's weights, and calls its copies "CUDA0#NAME#0". A weight that
     * it copies the other way belongs to the GPU. */
    bool is_copy = ggscope_name_is_copy(site->source_name);
    builder->weights[id].is_on_host |= is_on_host(site) != is_copy;
    builder->weights[id].bytes = layout_bytes(&site->shape->tensors[1]);
}

static void note_cache(struct builder *builder, const struct ggscope_trace_site *site)
{
    struct ggscope_layer *layer = layer_at(builder, ggscope_name_layer(site->name));
    *(is_on_host(site) ? &layer->has_host_cache : &layer->has_gpu_cache) = true;
    char side = site->name[strlen("cache_")];
    if (is_op(site, "SET_ROWS") && site->shape && (side == 'k' || side == 'v'))
        layer->cache_bytes[side == 'k' ? GGSCOPE_K : GGSCOPE_V] = layout_bytes(&site->shape->tensors[0]);
}

static void find_memory(struct builder *builder)
{
    const struct ggscope_trace *trace = builder->trace;
    for (const struct ggscope_trace_site *site = trace->sites; site < trace->sites + trace->site_count; site++) {
        if (multiplies_weight(site) && working_runs(site))
            note_weight(builder, site);
        if ((is_op(site, "SET_ROWS") || is_op(site, "CPY")) && ggscope_starts_with(site->name, "cache_") &&
            working_runs(site))
            note_cache(builder, site);
    }
    for (uint32_t id = 0; !builder->failed && id < builder->names.count; id++) {
        const char *name = ggscope_intern_key(&builder->names, id);
        struct ggscope_layer *layer = layer_of_weight(builder, name);
        double host_bytes = builder->weights[id].is_on_host ? builder->weights[id].bytes : 0;
        layer->has_gpu_weights |= !builder->weights[id].is_on_host;
        layer->host_bytes += host_bytes;
        layer->expert_bytes += strstr(name, "_exps") ? host_bytes : 0;
    }
}

static enum ggscope_finding_id cause_of_weight(struct builder *builder, const char *tensor_name)
{
    const char *name = plain_name(builder, tensor_name);
    uint32_t id = ggscope_intern_find(&builder->names, name, strlen(name));
    if (id == GGSCOPE_NO_ID || !builder->weights[id].is_on_host)
        return NO_CAUSE;
    const struct ggscope_layer *layer = layer_of_weight(builder, name);
    return layer != &builder->placement->others && ggscope_layer_is_on_cpu(layer) ? GGSCOPE_FINDING_LAYERS_ON_CPU
                                                                                  : GGSCOPE_FINDING_WEIGHTS_ON_CPU;
}

static void list_host_patterns(struct builder *builder)
{
    for (uint32_t id = 0; id < builder->names.count; id++) {
        const char *name = ggscope_intern_key(&builder->names, id);
        if (cause_of_weight(builder, name) != GGSCOPE_FINDING_WEIGHTS_ON_CPU || !strstr(name, ".weight"))
            continue;
        ggscope_text_truncate(&builder->scratch, 0);
        ggscope_name_pattern(name, &builder->scratch);
        ggscope_intern_add_string(&builder->placement->host_patterns, ggscope_text_string(&builder->scratch), NULL);
    }
}

static void want(struct ggscope_cache_types *types, int side, const char *refused, const char *wanted)
{
    if (strcmp(refused, wanted) == 0)
        return;
    ggscope_copy_string(types->refused[side], sizeof types->refused[side], refused);
    ggscope_copy_string(types->wanted[side], sizeof types->wanted[side], wanted);
}

bool ggscope_site_cache_refusal(const struct ggscope_trace_site *site, struct ggscope_cache_types *out)
{
    struct ggscope_node node, nearest;
    *out = (struct ggscope_cache_types){ .was_asked = is_op(site, "FLASH_ATTN_EXT") };
    const char *cache = strstr(site->source_name, "cache_");
    if (site->stored->cause != GGSCOPE_CAUSE_UNSUPPORTED || !(out->was_asked || (cache && is_op(site, "MUL_MAT"))) ||
        !ggscope_trace_node(site, &node))
        return false;
    /* Without flash attention, the cache is multiplied through a strided view, which few types allow. */
    if (!out->was_asked && strcmp(node.src[0].type, "f32") != 0)
        want(out, cache[strlen("cache_")] == 'v' ? GGSCOPE_V : GGSCOPE_K, node.src[0].type, "f16");
    bool has_nearest = out->was_asked && ggscope_trace_parse_nearest(site->nearest, &nearest) &&
                       memcmp(node.dst.ne, nearest.dst.ne, sizeof node.dst.ne) == 0 &&
                       memcmp(node.src[1].ne, nearest.src[1].ne, sizeof node.dst.ne) == 0;
    for (int side = GGSCOPE_K; has_nearest && side <= GGSCOPE_V; side++)
        want(out, side, node.src[1 + side].type, nearest.src[1 + side].type);
    return out->wanted[GGSCOPE_K][0] || out->wanted[GGSCOPE_V][0];
}

/* A node with no weight of its own follows those around it, since the scheduler keeps neighbours together. */
static enum ggscope_finding_id cause_of_site(struct builder *builder, const struct ggscope_trace_site *site, int number)
{
    const struct ggscope_placement *placement = builder->placement;
    struct ggscope_cache_types types;
    if (site->stored->cause == GGSCOPE_CAUSE_UNSUPPORTED)
        return ggscope_site_cache_refusal(site, &types) ? GGSCOPE_FINDING_CACHE_TYPE : GGSCOPE_FINDING_OP_REFUSED;
    if (multiplies_weight(site))
        return cause_of_weight(builder, site->source_name);
    if (number == GGSCOPE_NO_LAYER && is_op(site, "GET_ROWS"))
        return NO_CAUSE;
    if (number == GGSCOPE_NO_LAYER || (size_t)number >= placement->layer_count)
        return placement->output.host_bytes > 0   ? GGSCOPE_FINDING_LAYERS_ON_CPU
               : placement->others.host_bytes > 0 ? GGSCOPE_FINDING_WEIGHTS_ON_CPU
                                                  : NO_CAUSE;
    const struct ggscope_layer *layer = &placement->layers[number];
    return ggscope_layer_is_on_cpu(layer) ? GGSCOPE_FINDING_LAYERS_ON_CPU
           : layer->has_host_cache        ? GGSCOPE_FINDING_CACHE_ON_HOST
           : layer->host_bytes > 0        ? GGSCOPE_FINDING_WEIGHTS_ON_CPU
                                          : NO_CAUSE;
}

static void charge_node(struct ggscope_placement_cost *cost, const struct ggscope_trace_site *site)
{
    cost->runs += working_runs(site);
    cost->node_ns += site->stored->seen[GGSCOPE_EVIDENCE_RAN].elapsed_ns;
}

/* A split belongs to the cause of its first node that has one, and so do those of its nodes that have none. */
static void charge_nodes(struct builder *builder, const int *layers)
{
    const struct ggscope_trace *trace = builder->trace;
    struct ggscope_placement_cost **of_split = calloc(trace->split_count + 1, sizeof(void *));
    bool *lacks_cause = calloc(trace->site_count + 1, sizeof *lacks_cause);
    builder->failed |= !of_split || !lacks_cause;
    for (size_t i = 0; !builder->failed && i < trace->site_count; i++) {
        const struct ggscope_trace_site *site = &trace->sites[i];
        if (!is_on_host(site) || !working_runs(site))
            continue;
        enum ggscope_finding_id cause = cause_of_site(builder, site, layers[i]);
        if (cause == NO_CAUSE) {
            lacks_cause[i] = !is_op(site, "GET_ROWS");
            continue;
        }
        struct ggscope_placement_cost *cost = &builder->placement->costs[cause];
        charge_node(cost, site);
        if (!of_split[site->split - trace->splits]) {
            of_split[site->split - trace->splits] = cost;
            cost->split_runs += site->split->stored->runs;
        }
        if (!cost->example || site->stored->seen[GGSCOPE_EVIDENCE_RAN].elapsed_ns >
                                  cost->example->stored->seen[GGSCOPE_EVIDENCE_RAN].elapsed_ns)
            cost->example = site;
    }
    for (size_t i = 0; !builder->failed && i < trace->site_count; i++)
        if (lacks_cause[i] && of_split[trace->sites[i].split - trace->splits])
            charge_node(of_split[trace->sites[i].split - trace->splits], &trace->sites[i]);
    free((void *)of_split);
    free(lacks_cause);
}

/* A weight's upload goes to the cause that keeps it on the host. The other copies to and from the CPU go to the cause
 * that splits the graph most often. A copy's call can also wait for the GPU, so their times are scaled down to what
 * the account of the wall time has for copying. */
static void charge_copies(struct builder *builder, const struct ggscope_wall *wall)
{
    const struct ggscope_trace *trace = builder->trace;
    struct ggscope_placement_cost *costs = builder->placement->costs;
    enum ggscope_finding_id splitter = GGSCOPE_FINDING_COPIES;
    for (enum ggscope_finding_id id = 0; id < GGSCOPE_FINDING_COUNT; id++)
        splitter = costs[id].split_runs > costs[splitter].split_runs ? id : splitter;
    uint64_t all_ns = 0, copying_ns = wall->kind_ns[GGSCOPE_WALL_COPYING];
    for (const struct ggscope_trace_copy *copy = trace->copies; copy < trace->copies + trace->copy_count; copy++) {
        enum ggscope_finding_id cause = cause_of_weight(builder, copy->name);
        if (cause == NO_CAUSE)
            cause = strcmp(copy->from, "CPU") == 0 || strcmp(copy->to, "CPU") == 0 ? splitter : GGSCOPE_FINDING_COPIES;
        costs[cause].copy_count += copy->stored->count;
        costs[cause].copy_bytes += copy->stored->bytes;
        costs[cause].copy_ns += copy->stored->elapsed_ns;
        all_ns += copy->stored->elapsed_ns;
    }
    for (size_t i = 0; all_ns > copying_ns && i < GGSCOPE_FINDING_COUNT; i++)
        costs[i].copy_ns = (uint64_t)((double)costs[i].copy_ns * (double)copying_ns / (double)all_ns);
}

bool ggscope_placement_make(const struct ggscope_report *report, struct ggscope_placement *out)
{
    *out = (struct ggscope_placement){ 0 };
    struct builder builder = { .trace = report->trace, .placement = out };
    int *layers = calloc(report->trace->site_count + 1, sizeof *layers);
    builder.failed = !layers;
    find_memory(&builder);
    if (!builder.failed) {
        ggscope_trace_layers(report->trace, layers);
        list_host_patterns(&builder);
        charge_nodes(&builder, layers);
        charge_copies(&builder, &report->wall);
    }
    bool failed = builder.failed || builder.scratch.failed;
    free(layers);
    free(builder.weights);
    ggscope_intern_free(&builder.names);
    ggscope_text_free(&builder.scratch);
    return !failed;
}

void ggscope_placement_free(struct ggscope_placement *placement)
{
    free(placement->layers);
    ggscope_intern_free(&placement->host_patterns);
}
