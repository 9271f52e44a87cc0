/* Opening and closing a tuner, and finding a choice in memory, in the cache or by a probe. */
#include "tune/tuner.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "tune/cache.h"
#include "tune/marker.h"

/* One probe at a time in a process, since two would disturb each other's timings. */
static pthread_mutex_t probe_lock = PTHREAD_MUTEX_INITIALIZER;

enum ggscope_status ggscope_tuner_create(const struct ggscope_ggml *ggml, struct ggml_backend_device *device,
                                         const struct ggscope_tuner_options *options, struct ggscope_tuner **out,
                                         struct ggscope_error *err)
{
    if (ggscope_ggml_require(ggml, GGSCOPE_FEATURES_TUNING, "tuning", err) != GGSCOPE_OK)
        return GGSCOPE_ERR_LOAD;
    struct ggscope_tuner *tuner = malloc(sizeof *tuner);
    struct ggscope_error trouble;

    if (!tuner)
        return ggscope_fail_memory(err);
    *tuner = (struct ggscope_tuner){
        .setup = { .ggml = ggml, .device = device, .options = *options },
        .answers.lock = PTHREAD_MUTEX_INITIALIZER,
    };
    for (size_t i = 0; i < GGSCOPE_MAX_FAMILIES; i++)
        atomic_init(&tuner->modes[i], options->mode);
    if (!ggscope_copy_string(tuner->cache_path, sizeof tuner->cache_path, options->cache_path) ||
        !ggscope_copy_string(tuner->preset_path, sizeof tuner->preset_path, options->preset_path)) {
        ggscope_tuner_close(tuner);
        return ggscope_fail(err, GGSCOPE_ERR_INPUT, "the path of the cache or of the preset is too long");
    }
    if (!options->cache_path &&
        ggscope_cache_default_path(tuner->cache_path, sizeof tuner->cache_path, &trouble) != GGSCOPE_OK) {
        tuner->cache_path[0] = '\0';
        ggscope_tuner_log(tuner, GGSCOPE_LOG_WARNING, "choices will not be remembered: %s", trouble.message);
    }
    tuner->setup.options.cache_path = tuner->cache_path;
    tuner->setup.options.preset_path = tuner->preset_path;
    *out = tuner;
    return GGSCOPE_OK;
}

void ggscope_tuner_close(struct ggscope_tuner *tuner)
{
    if (tuner)
        ggscope_answers_free(&tuner->answers);
    free(tuner);
}

static void read_setting(struct ggscope_tuner *tuner)
{
    const struct ggscope_probe_setup *setup = &tuner->setup;

    if (!tuner->has_setting)
        ggscope_setting_read(setup->ggml, setup->device, setup->options.threads, setup->options.min_gain,
                             &tuner->setting, &tuner->is_software);
    tuner->has_setting = true;
}

static void warn_once(const struct ggscope_tuner *tuner, bool *has_warned, const char *consequence,
                      const struct ggscope_error *trouble)
{
    if (!*has_warned)
        ggscope_tuner_log(tuner, GGSCOPE_LOG_WARNING, "%s; %s", trouble->message, consequence);
    *has_warned = true;
}

/* Whether a cached decision holds under these limits on memory and time. */
static bool suits_limits(const struct ggscope_decision *decision, const struct ggscope_tuner_options *options)
{
    for (int side = 0; side < 2; side++) {
        const struct ggscope_finding *finding = &decision->findings[side];
        bool could_run = finding->outcome != GGSCOPE_OUTCOME_UNSUPPORTED && finding->outcome != GGSCOPE_OUTCOME_MISSING;
        bool is_over = options->memory_limit && finding->memory_bytes > options->memory_limit;
        if (could_run && is_over != (finding->outcome == GGSCOPE_OUTCOME_OVER_LIMIT))
            return false;
    }
    return decision->ran_out_at_s == 0 || options->time_limit_s <= decision->ran_out_at_s * 1.001;
}

struct loading {
    struct ggscope_tuner *tuner;
    struct ggscope_decision *wanted; /* gets the findings of a pending entry for its shape; may be NULL */
    bool has_met_setting;
};

static void learn(const struct ggscope_entry *entry, void *user)
{
    struct loading *loading = user;
    const struct ggscope_decision *decision = &entry->decision;
    struct ggscope_question question = { .shape = decision->shape, .mode = GGSCOPE_MODE_AUTO };

    if (!ggscope_setting_equals(&entry->setting, &loading->tuner->setting))
        return;
    loading->has_met_setting = true;
    if (!suits_limits(decision, &loading->tuner->setup.options))
        return;
    if (!decision->is_pending) {
        ggscope_answers_add(&loading->tuner->answers, &question, decision);
        ggscope_tuner_add_to_bucket(loading->tuner, decision);
    } else if (loading->wanted && memcmp(&loading->wanted->shape, &decision->shape, sizeof decision->shape) == 0) {
        *loading->wanted = *decision;
    }
}

static void load_cache(struct ggscope_tuner *tuner, struct ggscope_decision *wanted)
{
    struct loading loading = { .tuner = tuner, .wanted = wanted };
    struct ggscope_error trouble;

    ggscope_marker_collect(tuner->cache_path);
    enum ggscope_status status = ggscope_cache_read(tuner->cache_path, learn, &loading, &trouble);
    if (status == GGSCOPE_ERR_INPUT && ggscope_cache_prepare(tuner->cache_path, NULL) == GGSCOPE_OK)
        warn_once(tuner, &tuner->has_warned_of_reading,
                  "what cannot be read is measured again, and the file is copied to *.damaged before it is rewritten",
                  &trouble);
    else if (status != GGSCOPE_OK)
        warn_once(tuner, &tuner->has_warned_of_reading, "what cannot be read is measured again", &trouble);
}

static void load_preset(struct ggscope_tuner *tuner, struct ggscope_decision *wanted)
{
    const struct ggscope_setting *setting = &tuner->setting;
    struct loading loading = { .tuner = tuner, .wanted = wanted };
    struct ggscope_error trouble;

    if (access(tuner->preset_path, F_OK) != 0)
        ggscope_tuner_log(tuner, GGSCOPE_LOG_WARNING, "the preset %s does not exist", tuner->preset_path);
    else if (ggscope_cache_read(tuner->preset_path, learn, &loading, &trouble) != GGSCOPE_OK)
        ggscope_tuner_log(tuner, GGSCOPE_LOG_WARNING, "%s", trouble.message);
    else if (!loading.has_met_setting)
        ggscope_tuner_log(tuner, GGSCOPE_LOG_INFO,
                          "the preset %s has no choice for device=\"%s\" driver=\"%s\" ggml=\"%s\" threads=%d "
                          "environment=\"%s\" min_gain=%g",
                          tuner->preset_path, setting->device, setting->driver, setting->ggml, setting->threads,
                          setting->environment, setting->min_gain);
}

static void load_locked(struct ggscope_tuner *tuner, struct ggscope_decision *wanted)
{
    read_setting(tuner);
    if (tuner->measures_again)
        return;
    if (tuner->cache_path[0])
        load_cache(tuner, wanted);
    if (tuner->preset_path[0] && !tuner->has_read_preset)
        load_preset(tuner, wanted);
    tuner->has_read_preset = true;
}

void ggscope_tuner_load(struct ggscope_tuner *tuner)
{
    pthread_mutex_lock(&probe_lock);
    load_locked(tuner, NULL);
    pthread_mutex_unlock(&probe_lock);
}

static void make_entry(const struct ggscope_tuner *tuner, const struct ggscope_decision *decision,
                       struct ggscope_entry *entry)
{
    entry->setting = tuner->setting;
    entry->decision = *decision;
    ggscope_date_now(entry->date);
}

struct crash_guard {
    struct ggscope_tuner *tuner;
    struct ggscope_marker marker;
    bool has_tried;
};

static void keep_marker(void *user, const struct ggscope_decision *so_far, enum ggscope_side side)
{
    struct crash_guard *guard = user;
    struct ggscope_tuner *tuner = guard->tuner;

    if (!guard->has_tried) {
        struct ggscope_entry entry;
        struct ggscope_error trouble;
        make_entry(tuner, so_far, &entry);
        if (ggscope_marker_place(&guard->marker, tuner->cache_path, &entry, side, &trouble) != GGSCOPE_OK)
            warn_once(tuner, &tuner->has_warned_of_writing, "new choices will not be remembered", &trouble);
        guard->has_tried = true;
    }
    if (side == GGSCOPE_ON)
        ggscope_marker_blame_on(&guard->marker);
}

static void remember(struct ggscope_tuner *tuner, struct ggscope_decision *decision)
{
    struct ggscope_entry entry;
    struct ggscope_error trouble;

    if (!tuner->cache_path[0] || !ggscope_decision_is_lasting(decision))
        return;
    make_entry(tuner, decision, &entry);
    if (ggscope_cache_store(tuner->cache_path, &entry, tuner->measures_again, &trouble) == GGSCOPE_OK)
        *decision = entry.decision;
    else
        warn_once(tuner, &tuner->has_warned_of_writing, "new choices will not be remembered", &trouble);
}

static bool is_suspicion_of(const struct ggscope_entry *entry, void *user)
{
    const struct ggscope_entry *probed = user;
    const struct ggscope_finding *findings = entry->decision.findings;

    return entry->decision.is_pending && !ggscope_finding_is_broken(&findings[GGSCOPE_OFF]) &&
           !ggscope_finding_is_broken(&findings[GGSCOPE_ON]) && ggscope_entry_is_about(entry, probed);
}

/* A probe that ended shows that an earlier death did not repeat, even if it has no choice to store. */
static void clear_suspicion(struct ggscope_tuner *tuner, const struct ggscope_decision *decision)
{
    struct ggscope_entry entry;
    size_t removed;

    make_entry(tuner, decision, &entry);
    ggscope_cache_remove(tuner->cache_path, is_suspicion_of, &entry, &removed, NULL);
}

static enum ggscope_status measure(struct ggscope_tuner *tuner, struct ggscope_decision *decision,
                                   struct ggscope_error *err)
{
    struct ggscope_probe_setup setup = tuner->setup;
    struct crash_guard guard = { .tuner = tuner };
    bool was_pending = decision->is_pending;

    if (tuner->warms_up && !tuner->is_software && ggscope_starts_with(tuner->setting.device, "Vulkan"))
        setup.warmed_ns = &tuner->warmed_ns;
    if (!setup.watch && tuner->cache_path[0]) {
        setup.watch = keep_marker;
        setup.watch_user = &guard;
    }
    enum ggscope_status status = ggscope_decide_shape(&setup, GGSCOPE_MODE_AUTO, decision, err);
    ggscope_marker_remove(&guard.marker);
    if (status == GGSCOPE_OK)
        remember(tuner, decision);
    if (status == GGSCOPE_OK && was_pending && !ggscope_decision_is_lasting(decision))
        clear_suspicion(tuner, decision);
    return status;
}

static enum ggscope_status answer_anew(struct ggscope_tuner *tuner, const struct ggscope_question *question,
                                       const struct ggscope_finding deaths[2], struct ggscope_tune_answer **out,
                                       struct ggscope_error *err)
{
    struct ggscope_decision decision = { .shape = question->shape };
    enum ggscope_status status;

    if (question->mode == GGSCOPE_MODE_AUTO) {
        /* Another thread or process may have answered since. */
        load_locked(tuner, &decision);
        if ((*out = ggscope_answers_find(&tuner->answers, question)))
            return GGSCOPE_OK;
        for (int side = 0; deaths && side < 2; side++) {
            if (ggscope_finding_is_fatal(&deaths[side]))
                decision.findings[side] = deaths[side];
        }
        status = measure(tuner, &decision, err);
    } else {
        status = ggscope_decide_shape(&tuner->setup, (enum ggscope_mode)question->mode, &decision, err);
    }
    if (status != GGSCOPE_OK)
        return status;
    *out = ggscope_answers_add(&tuner->answers, question, &decision);
    return *out ? GGSCOPE_OK : ggscope_fail_memory(err);
}

enum ggscope_status ggscope_tuner_answer(struct ggscope_tuner *tuner, const struct ggscope_tune_shape *shape,
                                         enum ggscope_mode mode, const struct ggscope_finding deaths[2],
                                         struct ggscope_tune_answer **out, struct ggscope_error *err)
{
    const struct ggscope_question question = { .shape = *shape, .mode = mode };

    if ((*out = ggscope_answers_find(&tuner->answers, &question)))
        return GGSCOPE_OK;
    if (mode != GGSCOPE_MODE_AUTO)
        return answer_anew(tuner, &question, NULL, out, err);

    pthread_mutex_lock(&probe_lock);
    enum ggscope_status status = answer_anew(tuner, &question, deaths, out, err);
    pthread_mutex_unlock(&probe_lock);
    return status;
}

bool ggscope_wants_small_set(enum ggscope_device_type type, bool is_software)
{
    return is_software || (type != GGSCOPE_DEVICE_GPU && type != GGSCOPE_DEVICE_IGPU);
}

const char *const *ggscope_tuner_shapes(struct ggscope_tuner *tuner, const struct ggscope_family *family)
{
    pthread_mutex_lock(&probe_lock);
    read_setting(tuner);
    pthread_mutex_unlock(&probe_lock);

    enum ggscope_device_type type = ggscope_ggml_device_type(tuner->setup.ggml, tuner->setup.device);
    return ggscope_wants_small_set(type, tuner->is_software) ? family->small_set : family->real_set;
}
