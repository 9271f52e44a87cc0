#include "support/probe_matrix.h"

#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

#include "os/executable.h"
#include "os/file.h"
#include "support/probe.h"

static enum ggscope_status add_answers(struct ggscope_matrix *matrix, const struct ggscope_probe *probe,
                                       const struct ggscope_case_list *cases, size_t index, struct ggscope_error *err)
{
    const struct ggscope_machine_device *device = &probe->machine->devices[index];
    struct ggscope_result_row row = { .path = probe->machine->ggml.path,
                                      .device = device->name,
                                      .backend = device->backend,
                                      .description = device->description,
                                      .commit = probe->machine->ggml.commit,
                                      .version = probe->machine->ggml.version,
                                      .time = "",
                                      .target = "",
                                      .unprobed_ops = "" };
    enum ggscope_status status = GGSCOPE_OK;
    for (size_t i = 0; i < cases->count && status == GGSCOPE_OK; i++) {
        const struct ggscope_answer *answer = &probe->answers[index][i];
        row.op = cases->items[i].op;
        row.params = cases->items[i].params;
        row.params_size = strlen(row.params);
        row.reason = answer->reason;
        row.crashed_when_asked = answer->verdict == GGSCOPE_VERDICT_CRASHED;
        row.claim = answer->verdict == GGSCOPE_VERDICT_ACCEPTED  ? GGSCOPE_CLAIM_YES
                    : answer->verdict == GGSCOPE_VERDICT_REFUSED ? GGSCOPE_CLAIM_NO
                                                                 : GGSCOPE_CLAIM_UNKNOWN;
        status = ggscope_matrix_add(matrix, &row, err);
    }
    return status;
}

static void pass_on_warnings(char *lines, const struct ggscope_matrix_options *options)
{
    char *rest = NULL;
    for (char *line = strtok_r(lines, "\n", &rest); line && options->warn; line = strtok_r(NULL, "\n", &rest))
        options->warn(options->context, line);
}

static bool is_build(const char *path)
{
    struct stat info;
    struct ggscope_os_executable file = { 0 };
    char library[PATH_MAX];
    if (stat(path, &info) != 0)
        return false;
    if (S_ISDIR(info.st_mode))
        return ggscope_build_locate(path, library, sizeof library, NULL) != GGSCOPE_ERR_LOAD;
    if (S_ISREG(info.st_mode) && ggscope_os_executable_map(path, &file))
        ggscope_os_unmap((void *)file.bytes, file.size);
    return file.is_binary;
}

enum ggscope_status ggscope_matrix_load_or_probe(const char *path, const struct ggscope_matrix_options *options,
                                                 struct ggscope_matrix **out, struct ggscope_error *err)
{
    if (!is_build(path))
        return ggscope_matrix_load(&path, 1, options, out, err);
    struct ggscope_matrix *matrix = ggscope_matrix_new(options);
    if (!matrix)
        return ggscope_fail_memory(err);
    const struct ggscope_probe_options probing = { .ggml_path = path, .reasons = true };
    struct ggscope_selection selection = { 0 };
    struct ggscope_probe probe = { 0 };
    enum ggscope_status status = ggscope_probe_run(&probing, &selection, &probe, err);
    if (probe.machine)
        pass_on_warnings(probe.machine->warnings, options);
    for (size_t i = 0; status == GGSCOPE_OK && probe.machine && i < probe.machine->device_count; i++) {
        if (probe.answers[i])
            status = add_answers(matrix, &probe, &selection.cases, i, err);
    }
    if (status == GGSCOPE_OK)
        status = ggscope_matrix_finish(matrix, err);
    if (status == GGSCOPE_OK)
        *out = matrix;
    else
        ggscope_matrix_free(matrix);
    ggscope_probe_free(&probe);
    ggscope_selection_free(&selection);
    return status;
}
