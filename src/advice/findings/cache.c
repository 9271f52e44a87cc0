/* cache-type and cache-on-host. */
#include "advice/adviser.h"

#include <string.h>

#include "base/array.h"

/* With its blocks' scales; 0 for a type that no program offers for a cache. */
static double bits_per_value(const char *type)
{
    static const struct {
        const char *name;
        double bits;
    } types[] = { { "f32", 32 },   { "f16", 16 }, { "bf16", 16 },  { "q8_0", 8.5 },  { "q5_1", 6 },
                  { "q5_0", 5.5 }, { "q4_1", 5 }, { "q4_0", 4.5 }, { "iq4_nl", 4.5 } };
    for (size_t i = 0; i < GGSCOPE_COUNT(types); i++)
        if (strcmp(types[i].name, type) == 0)
            return types[i].bits;
    return 0;
}

/* Says "K and V of type q8_0", "K of type q8_0" or "K of type f16 and V of type q8_0". */
static void say_types(struct ggscope_advice_finding *finding, const char *k, const char *v)
{
    if (strcmp(k, v) == 0)
        ggscope_finding_say(finding, "K and V of type %s", k);
    else
        ggscope_finding_say(finding, "%s%s%s%s%s", *k ? "K of type " : "", k, *k && *v ? " and " : "",
                            *v ? "V of type " : "", v);
}

static void say_price(struct ggscope_adviser *adviser, struct ggscope_advice_finding *finding,
                      const struct ggscope_cache_types *types)
{
    double old_bits = 0, new_bits = 0, growth_bytes = 0, sides = 0;
    for (int side = GGSCOPE_K; side <= GGSCOPE_V; side++) {
        double before = bits_per_value(types->refused[side]), after = bits_per_value(types->wanted[side]);
        if (before == 0 || after == 0)
            continue;
        sides++;
        old_bits += before;
        new_bits += after;
        for (size_t i = 0; i < adviser->placement.layer_count; i++)
            growth_bytes += adviser->placement.layers[i].cache_bytes[side] * (after / before - 1);
    }
    if (old_bits == new_bits)
        return;
    ggscope_finding_say(finding, "That is %s precise, at %.3g bits a value instead of %.3g",
                        new_bits > old_bits ? "more" : "less", new_bits / sides, old_bits / sides);
    if (growth_bytes > 0) {
        ggscope_finding_say(finding, "; it needs");
        bool fits = ggscope_adviser_claim(adviser, growth_bytes);
        ggscope_adviser_say_memory(adviser, finding, growth_bytes, fits);
        if (!fits)
            ggscope_finding_say(finding, "Shorten the context too.");
    } else {
        ggscope_finding_say(finding, ", and takes %.2g times the memory.", new_bits / old_bits);
    }
}

static void find_refused_type(struct ggscope_adviser *adviser)
{
    static const enum ggscope_program_setting settings[] = { GGSCOPE_SETTING_CACHE_TYPE_K,
                                                             GGSCOPE_SETTING_CACHE_TYPE_V };
    const struct ggscope_placement_cost *cost = &adviser->placement.costs[GGSCOPE_FINDING_CACHE_TYPE];
    struct ggscope_cache_types types;
    if (!cost->example || !ggscope_site_cache_refusal(cost->example, &types))
        return;
    struct ggscope_advice_finding *finding = ggscope_adviser_add_placed(adviser, GGSCOPE_FINDING_CACHE_TYPE);
    ggscope_finding_say(finding, "Attention ran on the CPU, because %s refuses a cache with ",
                        adviser->gpu ? adviser->gpu->name : "the GPU");
    say_types(finding, types.refused[GGSCOPE_K], types.refused[GGSCOPE_V]);
    ggscope_finding_say(finding, types.was_asked ? "." : ", and flash attention was not in use.");
    ggscope_adviser_say_cost(adviser, finding, cost);

    /* Half of the change would not help. */
    bool is_possible = true;
    for (int side = GGSCOPE_K; side <= GGSCOPE_V; side++)
        is_possible &= !types.wanted[side][0] ||
                       ggscope_invocation_accepts(&adviser->invocation, settings[side], types.wanted[side]);
    for (int side = GGSCOPE_K; is_possible && side <= GGSCOPE_V; side++)
        if (types.wanted[side][0])
            ggscope_adviser_fix(adviser, finding, settings[side], types.wanted[side]);
    ggscope_finding_say(finding, types.was_asked ? "The GPU accepts " : "The usual choice is ");
    say_types(finding, types.wanted[GGSCOPE_K], types.wanted[GGSCOPE_V]);
    ggscope_finding_say(finding, ".");
    say_price(adviser, finding, &types);
}

static void find_cache_on_host(struct ggscope_adviser *adviser)
{
    const struct ggscope_placement *placement = &adviser->placement;
    const struct ggscope_placement_cost *cost = &placement->costs[GGSCOPE_FINDING_CACHE_ON_HOST];
    size_t count = 0;
    double bytes = 0;
    for (size_t i = 0; i < placement->layer_count; i++) {
        const struct ggscope_layer *layer = &placement->layers[i];
        if (layer->has_host_cache && layer->has_gpu_weights) {
            count++;
            bytes += layer->cache_bytes[GGSCOPE_K] + layer->cache_bytes[GGSCOPE_V];
        }
    }
    if (!count)
        return;
    struct ggscope_advice_finding *finding = ggscope_adviser_add_placed(adviser, GGSCOPE_FINDING_CACHE_ON_HOST);
    ggscope_finding_say(finding, "The KV cache is in host memory for %s on %s, so attention leaves the GPU in each.",
                        ggscope_quantity_count(count, "layer", "layers").text, adviser->gpu->name);
    ggscope_adviser_say_cost(adviser, finding, cost);
    bool fits = ggscope_adviser_claim(adviser, bytes);
    if (bytes > 0) {
        ggscope_finding_say(finding, "The cache needs");
        ggscope_adviser_say_memory(adviser, finding, bytes, fits);
    } else {
        ggscope_finding_say(finding, "The cache needs GPU memory; this build's graphs do not show how much.");
    }
    if (fits)
        ggscope_adviser_fix(adviser, finding, GGSCOPE_SETTING_CACHE_ON_GPU, "on");
    else
        ggscope_finding_say(finding, "A shorter context or a smaller cache type would make room.");
}

void ggscope_find_cache_causes(struct ggscope_adviser *adviser)
{
    if (!adviser->gpu)
        return;
    find_cache_on_host(adviser);
    find_refused_type(adviser);
}
