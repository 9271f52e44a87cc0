#include "tune/command/apply.h"

#include <errno.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/array.h"
#include "base/intern.h"
#include "os/file.h"
#include "tune/cache.h"
#include "worker/self.h"

struct reading {
    int threads;
    struct ggscope_setting *settings;
    struct ggscope_applied_choice *choices;
    size_t setting_count, setting_capacity, choice_capacity;
    struct ggscope_intern choice_keys, entry_keys;
    bool failed;
};

/* Has no padding. The first two fields are a choice's key. */
struct entry_key {
    struct ggscope_tune_shape shape;
    int64_t setting, threads, min_gain;
};

/* One that a memory limit or a time limit decided says nothing of this run. */
static bool applies(const struct ggscope_entry *entry, int threads)
{
    const struct ggscope_decision *decision = &entry->decision;
    const struct ggscope_family *family = ggscope_shape_family(&decision->shape);

    return (family == &ggscope_family_conv2d || family == &ggscope_family_conv3d) && !decision->is_pending &&
           decision->findings[GGSCOPE_OFF].outcome != GGSCOPE_OUTCOME_OVER_LIMIT &&
           decision->findings[GGSCOPE_ON].outcome != GGSCOPE_OUTCOME_OVER_LIMIT &&
           (decision->ran_out_at_s == 0 || decision->choice == GGSCOPE_ON) &&
           (!threads || !entry->setting.threads || entry->setting.threads == threads);
}

/* Its place, or -1 if memory ran out. */
static int64_t add_setting(struct reading *reading, struct ggscope_setting setting)
{
    size_t at = reading->setting_count;

    ggscope_applied_generalize(&setting);
    while (at > 0 && !ggscope_setting_equals(&reading->settings[at - 1], &setting))
        at--;
    if (at > 0)
        return (int64_t)at - 1;
    if (!GGSCOPE_RESERVE(reading->settings, reading->setting_capacity, reading->setting_count + 1))
        return -1;
    reading->settings[reading->setting_count] = setting;
    return (int64_t)reading->setting_count++;
}

static void add_entry(const struct ggscope_entry *entry, void *user)
{
    struct reading *reading = user;
    const struct ggscope_decision *decision = &entry->decision;
    bool is_first = false, is_new = false;

    if (reading->failed || !applies(entry, reading->threads))
        return;
    struct entry_key key = { decision->shape, add_setting(reading, entry->setting), entry->setting.threads, 0 };
    memcpy(&key.min_gain, &entry->setting.min_gain, sizeof key.min_gain);
    uint32_t id = ggscope_intern_add(&reading->choice_keys, &key, offsetof(struct entry_key, threads), &is_new);
    reading->failed = key.setting < 0 || id == GGSCOPE_NO_ID ||
                      ggscope_intern_add(&reading->entry_keys, &key, sizeof key, &is_first) == GGSCOPE_NO_ID ||
                      !GGSCOPE_RESERVE(reading->choices, reading->choice_capacity, (size_t)id + 1);
    if (reading->failed || !is_first)
        return;

    bool is_direct = decision->choice == GGSCOPE_ON && decision->findings[GGSCOPE_ON].outcome == GGSCOPE_OUTCOME_VALID;
    enum ggscope_swap swap = is_direct ? GGSCOPE_SWAP_MADE : GGSCOPE_SWAP_NOT_CHOSEN;
    struct ggscope_applied_choice *choice = &reading->choices[id];
    choice->shape = key.shape;
    choice->setting = (uint32_t)key.setting;
    choice->swap = is_new || choice->swap == swap ? swap : GGSCOPE_SWAP_DISPUTED;
}

static enum ggscope_status share(struct ggscope_apply *apply, const struct reading *reading, struct ggscope_error *err)
{
    apply->choice_count = reading->choice_keys.count;
    apply->size = ggscope_applied_size(apply->choice_count, reading->setting_count);
    apply->descriptor = ggscope_os_memory_file(NULL);
    if (apply->descriptor < 0 || (errno = ggscope_os_file_allocate(apply->descriptor, apply->size)) != 0 ||
        !(apply->shared = ggscope_os_map_shared(apply->descriptor, apply->size)))
        return ggscope_fail(err, GGSCOPE_ERR_IO, "cannot share memory with the program: %s", strerror(errno));

    struct ggscope_applied *shared = apply->shared;
    shared->magic = GGSCOPE_APPLIED_MAGIC;
    shared->choice_count = (uint32_t)apply->choice_count;
    shared->setting_count = (uint32_t)reading->setting_count;
    if (apply->choice_count) {
        memcpy(shared->choices, reading->choices, apply->choice_count * sizeof *shared->choices);
        memcpy(ggscope_applied_settings(shared), reading->settings, reading->setting_count * sizeof *reading->settings);
        qsort(shared->choices, apply->choice_count, sizeof *shared->choices, ggscope_applied_compare);
    }
    return GGSCOPE_OK;
}

static enum ggscope_status make_settings(struct ggscope_apply *apply, struct ggscope_error *err)
{
    char path[48];

    ggscope_os_descriptor_path(apply->descriptor, path);
    ggscope_text_printf(&apply->texts[0], GGSCOPE_ENV_APPLY "=%s", path);
    if (ggscope_self_preload_library(GGSCOPE_APPLY_LIBRARY, false, &apply->texts[1], &apply->texts[2], err) !=
        GGSCOPE_OK)
        return err->status;
    for (size_t i = 0; i < GGSCOPE_APPLY_SETTING_COUNT; i++) {
        if (apply->texts[i].failed)
            return ggscope_fail_memory(err);
        apply->settings[i] = apply->texts[i].data;
    }
    return GGSCOPE_OK;
}

enum ggscope_status ggscope_apply_start(struct ggscope_apply *apply, const char *cache_path, int threads,
                                        struct ggscope_error *err)
{
    struct reading reading = { .threads = threads };

    if (cache_path[0])
        ggscope_cache_read(cache_path, add_entry, &reading, &apply->cache_trouble);
    enum ggscope_status status = reading.failed ? ggscope_fail_memory(err) : share(apply, &reading, err);
    free(reading.settings);
    free(reading.choices);
    ggscope_intern_free(&reading.choice_keys);
    ggscope_intern_free(&reading.entry_keys);
    return status == GGSCOPE_OK ? make_settings(apply, err) : status;
}

size_t ggscope_apply_shape_count(const struct ggscope_apply *apply)
{
    size_t count = 0;

    for (size_t i = 0; i < apply->choice_count; i++)
        count += apply->shared->choices[i].was_swapped;
    return count;
}

void ggscope_apply_free(struct ggscope_apply *apply)
{
    ggscope_os_unmap(apply->shared, apply->size);
    if (apply->descriptor > 0)
        close(apply->descriptor);
    for (size_t i = 0; i < GGSCOPE_APPLY_SETTING_COUNT; i++)
        ggscope_text_free(&apply->texts[i]);
}
