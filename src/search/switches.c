/* The backends' own variables: those that the user has set against speed, and a few that can add to it. */
#include <stdio.h>
#include <string.h>

#include "base/array.h"
#include "os/executable.h"
#include "search/search.h"

/* All of these are for generation, and are tried only where it has this share of the time. */
#define LEAST_GENERATION_SHARE 0.25

static const struct {
    const char *backend, *name;
    bool lowers_precision;
} switches[] = {
    { "CUDA", "GGML_CUDA_GRAPH_OPT", false },            /* Q, K and V on streams of their own */
    { "Vulkan", "GGML_VK_DISABLE_MMVQ", false },         /* products with a vector in floats */
    { "Vulkan", "GGML_VK_FORCE_MMVQ", true },            /* or with that vector quantized to 8 bits */
    { "Vulkan", "GGML_VK_ALLOW_GRAPHICS_QUEUE", false }, /* the faster queue on some drivers */
};

static bool holds_any(const char *name, const char *const *parts)
{
    while (*parts && !strstr(name, *parts))
        parts++;
    return *parts != NULL;
}

static bool may_unset(const struct ggscope_search *search, const char *name)
{
    static const char *const slowing[] = { "_DISABLE", "_LOGGER", "_NO_PINNED", "_PREFER_HOST", "_SERIALIZE", NULL };
    static const char *const precise[] = { "F16", "BFLOAT16", "_32F", "_MMVQ", "_DOT", "FP4", NULL };
    static const char *const backends[][2] = { { "GGML_VK_", "Vulkan" }, { "GGML_CUDA_", "CUDA ROCm MUSA" } };
    for (size_t i = 0; i < GGSCOPE_COUNT(backends); i++)
        if (ggscope_starts_with(name, backends[i][0]) &&
            !ggscope_program_lists(backends[i][1], search->best->profile.gpu_backend))
            return false;
    return ggscope_starts_with(name, "GGML_") &&
           (holds_any(name, precise) ? search->request.may_lower_precision : holds_any(name, slowing));
}

static void try_variable(struct ggscope_search *search, const char *name, const char *value)
{
    struct ggscope_search_trial *trial = ggscope_search_propose(search);
    if (!trial)
        return;
    trial->grounds = value ? GGSCOPE_TRIAL_LONG_SHOT : GGSCOPE_TRIAL_CAUSE;
    ggscope_invocation_set_variable(&trial->invocation, name, value, &trial->change);
    ggscope_search_try(search, trial);
}

static void try_unsetting(struct ggscope_search *search, const struct ggscope_strings *words, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        char name[128];
        snprintf(name, sizeof name, "%.*s", (int)strcspn(words->items[i], "="), words->items[i]);
        if (strchr(words->items[i], '=') && may_unset(search, name) &&
            ggscope_invocation_variable(&search->best->invocation, name))
            try_variable(search, name, NULL);
    }
}

void ggscope_search_try_unsetting(struct ggscope_search *search)
{
    const struct ggscope_invocation *own = &search->trials[0]->invocation;
    try_unsetting(search, &own->variables, own->variables.count);
    try_unsetting(search, &own->arguments, own->program_at);
}

void ggscope_search_try_switches(struct ggscope_search *search)
{
    const struct ggscope_search_trial *from = search->best;
    struct ggscope_os_executable library;
    if (ggscope_trial_time(from, GGSCOPE_SEARCH_GENERATION).median_us <
            LEAST_GENERATION_SHARE * ggscope_trial_time(from, GGSCOPE_SEARCH_TOTAL).median_us ||
        !ggscope_os_executable_map(from->profile.gpu_library, &library))
        return;
    for (size_t i = 0; i < GGSCOPE_COUNT(switches); i++)
        if (strcmp(switches[i].backend, from->profile.gpu_backend) == 0 &&
            (!switches[i].lowers_precision || search->request.may_lower_precision) &&
            !ggscope_invocation_variable(&from->invocation, switches[i].name) &&
            ggscope_os_executable_contains(&library, switches[i].name))
            try_variable(search, switches[i].name, "1");
    ggscope_os_executable_unmap(&library);
}
