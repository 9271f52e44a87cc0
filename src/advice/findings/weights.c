/* layers-on-cpu and weights-on-cpu. */
#include "advice/adviser.h"

#include <stdlib.h>

#include "base/array.h"

#define RANGES_SHOWN 4
#define PATTERNS_SHOWN 3

static bool has_some_host_weights(const struct ggscope_layer *layer)
{
    return layer->host_bytes > 0 && !ggscope_layer_is_on_cpu(layer);
}

static size_t count_layers(const struct ggscope_placement *placement, bool (*is_wanted)(const struct ggscope_layer *))
{
    size_t count = 0;
    for (size_t i = 0; i < placement->layer_count; i++)
        count += is_wanted(&placement->layers[i]);
    return count;
}

/* Says "layers 0 to 14, 20". */
static void say_layers(struct ggscope_advice_finding *finding, const struct ggscope_placement *placement,
                       bool (*is_wanted)(const struct ggscope_layer *))
{
    size_t shown = 0;
    ggscope_finding_say(finding, "layer%s ", ggscope_plural(count_layers(placement, is_wanted)));
    for (size_t first = 0, end; first < placement->layer_count && shown <= RANGES_SHOWN; first = end + 1) {
        for (end = first; end < placement->layer_count && is_wanted(&placement->layers[end]);)
            end++;
        if (end > first && shown++ == RANGES_SHOWN)
            ggscope_finding_say(finding, " and more");
        else if (end > first)
            ggscope_finding_say(finding, "%s%zu", shown > 1 ? ", " : "", first);
        if (end > first + 1 && shown <= RANGES_SHOWN)
            ggscope_finding_say(finding, " to %zu", end - 1);
    }
}

/* The count of GPU layers takes in the output layer. New builds move that one first and old ones last, and all move
 * the others from the last one down. So the output layer is counted first here: it is sure to fit if it does move. */
void ggscope_adviser_offload_layers(struct ggscope_adviser *adviser, struct ggscope_advice_finding *finding)
{
    const struct ggscope_placement *placement = &adviser->placement;
    size_t on_cpu = count_layers(placement, ggscope_layer_is_on_cpu) + ggscope_layer_is_on_cpu(&placement->output);
    size_t moved = 0;
    double moved_bytes = 0, next_bytes = 0;
    for (size_t i = placement->layer_count + 1; i-- > 0 && next_bytes == 0;) {
        const struct ggscope_layer *layer = i == placement->layer_count ? &placement->output : &placement->layers[i];
        double bytes = layer->host_bytes + layer->cache_bytes[GGSCOPE_K] + layer->cache_bytes[GGSCOPE_V];
        if (!ggscope_layer_is_on_cpu(layer))
            continue;
        if (ggscope_adviser_claim(adviser, bytes)) {
            moved++;
            moved_bytes += bytes;
        } else {
            next_bytes = bytes;
        }
    }
    if (!on_cpu)
        return;
    if (!moved) {
        ggscope_finding_say(finding, "One more layer needs");
        ggscope_adviser_say_memory(adviser, finding, next_bytes, false);
        ggscope_finding_say(finding, "A smaller quantization or a shorter context would make room.");
        return;
    }
    if (moved < on_cpu)
        ggscope_finding_say(finding, "Not all fit. Moving %zu of them needs", moved);
    else
        ggscope_finding_say(finding, "Moving %s needs", on_cpu == 1 ? "it" : "them all");
    ggscope_adviser_say_memory(adviser, finding, moved_bytes, true);

    /* If the program was asked for as many already, something else keeps them off the GPU. */
    size_t wanted = placement->layer_count + 1 - (on_cpu - moved);
    struct ggscope_setting_value asked = ggscope_invocation_get(&adviser->invocation, GGSCOPE_SETTING_GPU_LAYERS);
    if (strtol(asked.text, NULL, 10) < (long)wanted)
        ggscope_adviser_fix_number(adviser, finding, GGSCOPE_SETTING_GPU_LAYERS, wanted);
    else if (moved == on_cpu)
        ggscope_adviser_fix(adviser, finding, GGSCOPE_SETTING_TENSOR_OVERRIDE, NULL);
}

static void find_layers(struct ggscope_adviser *adviser)
{
    const struct ggscope_placement *placement = &adviser->placement;
    size_t count = count_layers(placement, ggscope_layer_is_on_cpu);
    bool has_output = ggscope_layer_is_on_cpu(&placement->output);
    if (!count && !has_output)
        return;
    struct ggscope_advice_finding *finding = ggscope_adviser_add_placed(adviser, GGSCOPE_FINDING_LAYERS_ON_CPU);
    if (count) {
        ggscope_finding_say(finding, "%zu of %zu layers %s in host memory and not on %s: ", count,
                            placement->layer_count, count == 1 ? "is" : "are", adviser->gpu->name);
        say_layers(finding, placement, ggscope_layer_is_on_cpu);
        ggscope_finding_say(finding, has_output ? ", and also the output layer." : ".");
    } else {
        ggscope_finding_say(finding, "The output layer is in host memory and not on %s.", adviser->gpu->name);
    }
    ggscope_adviser_say_cost(adviser, finding, &placement->costs[GGSCOPE_FINDING_LAYERS_ON_CPU]);
    ggscope_adviser_offload_layers(adviser, finding);
}

/* Of experts that do not all fit, moves those of the last layers. False if that is not the case here. */
static bool offload_some_experts(struct ggscope_adviser *adviser, struct ggscope_advice_finding *finding)
{
    const struct ggscope_placement *placement = &adviser->placement;
    size_t kept = placement->layer_count;
    double bytes = 0;
    if (!ggscope_invocation_accepts(&adviser->invocation, GGSCOPE_SETTING_EXPERT_LAYERS_ON_CPU, NULL) ||
        ggscope_adviser_has(adviser, GGSCOPE_SETTING_TENSOR_OVERRIDE, NULL))
        return false;
    while (kept && ggscope_adviser_claim(adviser, placement->layers[kept - 1].expert_bytes))
        bytes += placement->layers[--kept].expert_bytes;
    if (bytes == 0)
        return false;
    ggscope_finding_say(finding, "Not all fit. Moving the experts from layer %zu on needs", kept);
    ggscope_adviser_say_memory(adviser, finding, bytes, true);
    ggscope_adviser_fix_number(adviser, finding, GGSCOPE_SETTING_EXPERT_LAYERS_ON_CPU, kept);
    ggscope_adviser_fix(adviser, finding, GGSCOPE_SETTING_EXPERTS_ON_CPU, NULL);
    return true;
}

static void find_weights(struct ggscope_adviser *adviser)
{
    static const enum ggscope_program_setting causes[] = {
        GGSCOPE_SETTING_TENSOR_OVERRIDE,     GGSCOPE_SETTING_EXPERTS_ON_CPU, GGSCOPE_SETTING_EXPERT_LAYERS_ON_CPU,
        GGSCOPE_SETTING_TEXT_ENCODER_ON_CPU, GGSCOPE_SETTING_VAE_ON_CPU,     GGSCOPE_SETTING_CONTROL_NET_ON_CPU,
    };
    const struct ggscope_placement *placement = &adviser->placement;
    double bytes = placement->others.host_bytes;
    for (size_t i = 0; i < placement->layer_count; i++)
        bytes += has_some_host_weights(&placement->layers[i]) ? placement->layers[i].host_bytes : 0;
    if (bytes == 0)
        return;
    struct ggscope_advice_finding *finding = ggscope_adviser_add_placed(adviser, GGSCOPE_FINDING_WEIGHTS_ON_CPU);
    ggscope_finding_say(finding, "Some weights ");
    if (count_layers(placement, has_some_host_weights)) {
        ggscope_finding_say(finding, "of ");
        say_layers(finding, placement, has_some_host_weights);
        ggscope_finding_say(finding, " ");
    }
    ggscope_finding_say(finding, "are in host memory and not on %s", adviser->gpu->name);
    for (uint32_t i = 0; i < placement->host_patterns.count && i <= PATTERNS_SHOWN; i++)
        ggscope_finding_say(finding, "%s%s",
                            !i                   ? ": "
                            : i < PATTERNS_SHOWN ? ", "
                                                 : " and ",
                            i < PATTERNS_SHOWN ? ggscope_intern_key(&placement->host_patterns, i) : "others");
    ggscope_finding_say(finding, ".");
    ggscope_adviser_say_cost(adviser, finding, &placement->costs[GGSCOPE_FINDING_WEIGHTS_ON_CPU]);
    bool fits = ggscope_adviser_claim(adviser, bytes);
    if (!fits && offload_some_experts(adviser, finding))
        return;
    ggscope_finding_say(finding, "Moving them needs");
    ggscope_adviser_say_memory(adviser, finding, bytes, fits);
    for (size_t i = 0; fits && i < GGSCOPE_COUNT(causes); i++)
        ggscope_adviser_fix(adviser, finding, causes[i], NULL);
}

void ggscope_find_weight_causes(struct ggscope_adviser *adviser)
{
    if (!adviser->gpu)
        return;
    find_layers(adviser);
    find_weights(adviser);
}
