#include "verify/program/remedies.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/array.h"
#include "node/group.h"
#include "os/executable.h"
#include "os/file.h"
#include "verify/replay.h"
#include "verify/shrink.h"

#define BUDGET_NS 120000000000U /* no further change is tried after this long */

enum {
    MAX_SETTINGS = 1024,
    MAX_SWITCH_SIZE = 64
};

struct trying {
    struct ggscope_remedies *remedies;
    struct ggscope_verify_setup setup;
    struct ggscope_machine machine;
    struct ggscope_case item;
    const char *settings[MAX_SETTINGS + 3];
    size_t setting_count;
    struct ggscope_group group;
    uint64_t deadline_ns;
};

static void take_environment(struct trying *trying, const struct ggscope_check_process *process)
{
    const char *end = process->environment + sizeof process->environment;
    for (const char *setting = process->environment; setting < end && *setting && trying->setting_count < MAX_SETTINGS;
         setting += strlen(setting) + 1)
        if (strchr(setting, '=') && !strstr(setting, "libggscope-trace") &&
            !ggscope_starts_with(setting, GGSCOPE_CHECK_VARIABLE "=") &&
            !ggscope_starts_with(setting, "GGML_NO_BACKTRACE="))
            trying->settings[trying->setting_count++] = setting;
    trying->settings[trying->setting_count++] = "GGML_NO_BACKTRACE=1";
}

static enum ggscope_status find_device(struct trying *trying, const char *name, struct ggscope_error *err)
{
    struct ggscope_worker_options options = { "verify", trying->setup.ggml_path, trying->settings, true };
    struct ggscope_worker *worker = NULL;
    enum ggscope_status status = ggscope_worker_start(&options, &worker, err);
    if (status != GGSCOPE_OK)
        return status;
    trying->machine = *ggscope_worker_machine(worker);
    ggscope_worker_free(worker);
    for (size_t i = 0; i < trying->machine.device_count; i++)
        if (strcmp(trying->machine.devices[i].name, name) == 0)
            trying->setup.device = &trying->machine.devices[i];
    return trying->setup.device
               ? GGSCOPE_OK
               : ggscope_fail(err, GGSCOPE_ERR_MISSING, "outside the program, its ggml has no %s", name);
}

static struct ggscope_verify_outcome run_alone(const struct ggscope_verify_setup *setup,
                                               const struct ggscope_case *item, struct ggscope_error *err)
{
    struct ggscope_verify_runner runner = { .setup = setup };
    struct ggscope_verify_outcome outcome = ggscope_verify_runner_run(&runner, item);
    ggscope_verify_runner_close(&runner);
    if (err)
        *err = runner.err;
    return outcome;
}

GGSCOPE_PRINTF(5)
static void try_change(struct trying *trying, const struct ggscope_verify_setup *setup, const char *params,
                       const char *kind, const char *format, ...)
{
    struct ggscope_remedies *remedies = trying->remedies;
    if (remedies->tried_count == GGSCOPE_MAX_REMEDIES || ggscope_now_ns() > trying->deadline_ns)
        return;

    enum ggscope_row_verdict result =
        run_alone(setup, &(struct ggscope_case){ trying->item.op, params, 1 }, NULL).result;
    if (result == GGSCOPE_ROW_NOT_RUN || result == GGSCOPE_ROW_UNSUPPORTED)
        return;

    struct ggscope_remedy *remedy = &remedies->tried[remedies->tried_count++];
    va_list arguments;
    *remedy = (struct ggscope_remedy){ .kind = kind, .result = result };
    va_start(arguments, format);
    vsnprintf(remedy->change, sizeof remedy->change, format, arguments);
    va_end(arguments);
}

/* Each of these changes a node, and tells whether there was anything to change. */

static bool separate(struct ggscope_node *node)
{
    bool is_changed = false;
    for (size_t i = 0; i < GGSCOPE_MAX_SRC && !node->dst.is_view && strcmp(node->op, "CPY") != 0; i++)
        is_changed |= node->src[i].type[0] && node->src[i].storage == node->dst.storage;
    for (size_t i = 0; i < GGSCOPE_MAX_SRC && is_changed; i++)
        node->src[i].storage += node->src[i].type[0] != '\0';
    return is_changed;
}

static bool raise_precision(struct ggscope_node *node)
{
    int index = ggscope_node_param_index(node, "prec");
    if (index < 0 || node->params[index] == GGSCOPE_PREC_F32)
        return false;
    node->params[index] = GGSCOPE_PREC_F32;
    return true;
}

static bool leave_unpacked(struct ggscope_node *node)
{
    bool is_changed = node->src[0].is_repacked;
    node->src[0].is_repacked = false;
    return is_changed;
}

static bool is_group(const struct trying *trying)
{
    return strcmp(trying->item.op, GGSCOPE_GROUP_OP) == 0;
}

static void try_on_nodes(struct trying *trying, bool (*change)(struct ggscope_node *), const char *kind,
                         const char *words)
{
    struct ggscope_group *group = &trying->group;
    struct ggscope_text params = { 0 };
    bool is_changed = false;
    group->count = 1;
    if ((is_group(trying)
             ? ggscope_group_parse(trying->item.params, group, NULL)
             : ggscope_node_parse(trying->item.op, trying->item.params, &group->members[0].node, NULL)) != GGSCOPE_OK)
        return;
    for (size_t i = 0; i < group->count; i++)
        is_changed |= change(&group->members[i].node);
    if (is_group(trying))
        ggscope_group_format(group, &params);
    else
        ggscope_node_format(&group->members[0].node, &params);
    if (is_changed && !params.failed)
        try_change(trying, &trying->setup, params.data, kind, "%s", words);
    ggscope_text_free(&params);
}

static void try_devices(struct trying *trying)
{
    struct ggscope_verify_setup setup = trying->setup;
    for (size_t i = 0; i < trying->machine.device_count; i++) {
        setup.device = &trying->machine.devices[i];
        if (setup.device != trying->setup.device)
            try_change(trying, &setup, trying->item.params, "device", "on %s", setup.device->name);
    }
}

/* A backend's switches are the variables that its file names, so a new backend or a fork needs no table here. */
static void try_switches(struct trying *trying, const char *library)
{
    struct ggscope_os_executable file;
    struct ggscope_intern seen = { 0 };
    if (!ggscope_os_executable_map(library, &file))
        return;

    const char *end = file.bytes + file.size;
    for (const char *at = file.bytes; (at = memmem(at, (size_t)(end - at), "GGML_", strlen("GGML_"))); at++) {
        char setting[MAX_SWITCH_SIZE + sizeof "=1"];
        size_t size = strnlen(at, end - at < MAX_SWITCH_SIZE ? (size_t)(end - at) : MAX_SWITCH_SIZE);
        bool is_new = false;
        snprintf(setting, sizeof setting, "%.*s=1", (int)size, at);
        if (size == MAX_SWITCH_SIZE || strspn(setting, "ABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_") != size ||
            (!strstr(setting, "_DISABLE") && !strstr(setting, "_32F")) ||
            ggscope_intern_add_string(&seen, setting, &is_new) == GGSCOPE_NO_ID || !is_new)
            continue;
        trying->settings[trying->setting_count] = setting;
        try_change(trying, &trying->setup, trying->item.params, "switch", "with %s", setting);
        trying->settings[trying->setting_count] = NULL;
    }
    ggscope_intern_free(&seen);
    ggscope_os_unmap((void *)file.bytes, file.size);
}

static void shrink(struct trying *trying)
{
    struct ggscope_remedies *remedies = trying->remedies;
    struct ggscope_verify_runner runner = { .setup = &trying->setup };
    ggscope_shrink(&runner, &trying->item, &remedies->alone, &remedies->shrunk);
    ggscope_verify_runner_close(&runner);
    if (remedies->shrunk.size && remedies->setup.keep_path &&
        ggscope_replay_keep(&trying->setup, trying->item.op, remedies->shrunk.data, remedies->setup.keep_path, NULL) !=
            GGSCOPE_OK)
        ggscope_text_truncate(&remedies->shrunk, 0);
}

static void try_all(struct trying *trying, const struct ggscope_program_result *failure)
{
    struct ggscope_verify_setup unfused = trying->setup;
    unfused.settings.steps_nodes = true;
    try_on_nodes(trying, separate, "separate-memory", "with memory of its own for the result");
    if (is_group(trying))
        try_change(trying, &unfused, trying->item.params, "unfused", "with fusion off, each node in a call of its own");
    try_on_nodes(trying, raise_precision, "f32-precision", "with f32 precision (GGML_PREC_F32)");
    try_on_nodes(trying, leave_unpacked, "not-repacked", "with weights that are not repacked");
    try_devices(trying);
    try_switches(trying, failure->device->library);
    if (trying->remedies->shrinks)
        shrink(trying);
}

void ggscope_remedies_try(struct ggscope_remedies *remedies, const struct ggscope_program_result *failure)
{
    struct trying *trying = calloc(1, sizeof *trying);
    remedies->alone = ggscope_outcome_empty();
    if (!trying) {
        (void)ggscope_fail_memory(&remedies->obstacle);
        return;
    }
    trying->remedies = remedies;
    trying->item = (struct ggscope_case){ remedies->kept->op, remedies->kept->params, 1 };
    trying->setup = remedies->setup;
    trying->setup.ggml_path = failure->process->ggml.path;
    trying->setup.environment = trying->settings;
    trying->setup.keep_path = NULL;
    trying->deadline_ns = ggscope_now_ns() + BUDGET_NS;
    take_environment(trying, failure->process);
    if (find_device(trying, failure->device->name, &remedies->obstacle) == GGSCOPE_OK) {
        remedies->driver = trying->setup.device->driver;
        remedies->alone = run_alone(&trying->setup, &trying->item, &remedies->obstacle);
    }
    if (ggscope_outcome_is_failure(&remedies->alone))
        try_all(trying, failure);
    free(trying);
}

bool ggscope_remedies_help(const struct ggscope_remedies *remedies, const char *kind)
{
    for (size_t i = 0; i < remedies->tried_count; i++)
        if (remedies->tried[i].result == GGSCOPE_ROW_PASS && strcmp(remedies->tried[i].kind, kind) == 0)
            return true;
    return false;
}
