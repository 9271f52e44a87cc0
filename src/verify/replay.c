#include "verify/replay.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/file.h"
#include "os/file.h"
#include "record/kept/kept.h"

/* An axis as long as one of the focus's tensor is taken to run along it. */
static int64_t part_start(const struct ggscope_kept_description *kept, int axis, int64_t whole, int64_t part)
{
    for (int i = 0; i < 5 && part > 0; i++) {
        int along = i == 0 ? axis : i - 1;
        int64_t start = kept->focus[along] / part * part;
        if (kept->shape[along] == whole)
            return start < whole - part ? start : whole - part;
    }
    return 0;
}

static enum ggscope_status fill_source(struct ggscope_run_memory *memory, const struct ggscope_kept *kept,
                                       const struct ggscope_kept_input *input, const struct ggml_tensor *tensor,
                                       struct ggscope_error *err)
{
    const struct ggscope_ggml *ggml = memory->ggml;
    int64_t block_size = ggml->blck_size(tensor->type);
    struct ggml_tensor stored = *tensor;
    size_t size = ggml->type_size(tensor->type), offset = 0;
    bool fits = input->type == (uint32_t)tensor->type && input->ne[0] % block_size == 0;

    for (int axis = 0; axis < 4; axis++) {
        int64_t unit = axis == 0 ? block_size : 1;
        fits &= tensor->ne[axis] <= input->ne[axis];
        stored.nb[axis] = size;
        offset +=
            fits ? (size_t)(part_start(&kept->description, axis, input->ne[axis], tensor->ne[axis]) / unit) * size : 0;
        size *= (size_t)(input->ne[axis] / unit);
    }
    if (!fits)
        return ggscope_fail(err, GGSCOPE_ERR_INPUT, "the file's tensor %s has another type, or is too small",
                            input->name);
    if (size > input->room)
        return ggscope_fail(err, GGSCOPE_ERR_INPUT, "the file is cut short in its tensor %s", input->name);
    ggscope_run_copy_elements(ggml, &stored, input->bytes + offset,
                              memory->before + ggscope_run_offset_of(memory, tensor), tensor->nb);
    return GGSCOPE_OK;
}

static enum ggscope_status write_again(const struct ggscope_ggml *ggml, struct ggscope_kept_description *description,
                                       const struct ggscope_case *item, const struct ggscope_kept_source *sources,
                                       size_t count, const char *path, struct ggscope_error *err)
{
    int descriptor = open(path, O_WRONLY | O_CLOEXEC);
    if (descriptor < 0)
        return ggscope_fail(err, GGSCOPE_ERR_IO, "cannot keep the inputs: %s", strerror(errno));
    ggscope_copy_string(description->params, sizeof description->params, item->params);
    memset(description->shape, 0, sizeof description->shape);
    memset(description->focus, 0, sizeof description->focus);
    description->detail[strcspn(description->detail, ":")] = '\0'; /* the figures were those of the larger case */

    enum ggscope_status status = ggscope_kept_write(descriptor, ggml, description, sources, count, err);
    close(descriptor);
    return status;
}

enum ggscope_status ggscope_replay_fill(struct ggscope_run_check *check, const struct ggscope_case *item,
                                        const char *replay_path, const char *keep_path, struct ggscope_error *err)
{
    struct ggscope_kept *kept = NULL;
    struct ggscope_kept_source *sources = calloc(check->step_count * GGSCOPE_MAX_SRC + 1, sizeof *sources);
    enum ggscope_status status = sources ? ggscope_kept_open(replay_path, &kept, err) : ggscope_fail_memory(err);
    size_t count = 0, found_count = 0;

    for (size_t i = 0; i < check->step_count * GGSCOPE_MAX_SRC && status == GGSCOPE_OK; i++) {
        const struct ggscope_run_step *step = &check->steps[i / GGSCOPE_MAX_SRC];
        int source = (int)(i % GGSCOPE_MAX_SRC);
        const struct ggml_tensor *tensor = step->tensor->src[source];
        const struct ggscope_kept_input *input = ggscope_kept_find(kept, i / GGSCOPE_MAX_SRC, source);
        const struct ggscope_layout *layout = &step->node.src[source];
        found_count += input != NULL;
        if (!input || !tensor) /* builds differ in the sources that they keep */
            continue;
        status = fill_source(&check->memory, kept, input, tensor, err);
        sources[count++] = (struct ggscope_kept_source){ i / GGSCOPE_MAX_SRC, source, *layout,
                                                         ggscope_run_operands(check, step).storage[layout->storage] };
    }
    if (status == GGSCOPE_OK && found_count < kept->input_count)
        status = ggscope_fail(err, GGSCOPE_ERR_INPUT, "the file has a tensor that is no input of this case");
    if (status == GGSCOPE_OK && *keep_path)
        status = write_again(check->memory.ggml, &kept->description, item, sources, count, keep_path, err);
    ggscope_kept_free(kept);
    free(sources);
    return status;
}

enum ggscope_status ggscope_replay_check_path(const char *path, struct ggscope_error *err)
{
    struct ggscope_kept *kept = NULL;
    struct stat file;
    bool has_content = stat(path, &file) == 0 && file.st_size > 0 && S_ISREG(file.st_mode);
    if (has_content && ggscope_kept_open(path, &kept, NULL) != GGSCOPE_OK)
        return ggscope_fail(err, GGSCOPE_ERR_INPUT, "%s exists, and is not a file that --keep wrote; name another",
                            path);
    ggscope_kept_free(kept);
    return ggscope_file_check_replace(path, err);
}

enum ggscope_status ggscope_replay_copy(const char *from, const char *path, struct ggscope_error *err)
{
    struct ggscope_kept *kept = NULL;
    enum ggscope_status status = ggscope_kept_open(from, &kept, err);
    if (status == GGSCOPE_OK) /* again, since the program may have made a file there */
        status = ggscope_replay_check_path(path, err);
    if (status == GGSCOPE_OK)
        status = ggscope_file_replace(path, kept->mapping, kept->size, err);
    ggscope_kept_free(kept);
    return status;
}

enum ggscope_status ggscope_replay_keep(const struct ggscope_verify_setup *setup, const char *op, const char *params,
                                        const char *path, struct ggscope_error *err)
{
    struct ggscope_verify_setup keeping = *setup;
    struct ggscope_verify_runner runner = { .setup = &keeping };
    char memory_path[48];
    int descriptor = ggscope_os_memory_file(NULL);
    if (descriptor < 0)
        return ggscope_fail(err, GGSCOPE_ERR_IO, "cannot keep the inputs: %s", strerror(errno));
    ggscope_os_descriptor_path(descriptor, memory_path);
    keeping.keep_path = memory_path;

    struct ggscope_verify_outcome outcome = ggscope_verify_runner_run(&runner, &(struct ggscope_case){ op, params, 1 });
    ggscope_verify_runner_close(&runner);
    enum ggscope_status status =
        ggscope_outcome_is_failure(&outcome)
            ? ggscope_replay_copy(memory_path, path, err)
            : ggscope_fail(err, GGSCOPE_ERR_GGML, "%s was not written, since the case did not fail again", path);
    close(descriptor);
    return status;
}
