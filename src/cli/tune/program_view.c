/* The result of `tune -- PROGRAM`, for people and for scripts. */
#include <math.h>
#include <string.h>

#include "base/array.h"
#include "cli/tune/tune.h"
#include "output/escape.h"
#include "search/search.h"

/* ---- What both views say ---- */

static bool is_kept(const struct ggscope_search *search, const struct ggscope_search_trial *trial)
{
    return ggscope_trial_leads_to(trial, search->best);
}

static double speedup_of(const struct ggscope_search *search, const struct ggscope_search_trial *trial, size_t phase)
{
    if (!trial->parent)
        return 1;
    return ggscope_trial_is_dropped(trial) ? NAN : ggscope_trial_speedup(trial, search->trials[0], phase);
}

/* As a share of the time; NaN with one run. */
static double spread_of(const struct ggscope_search_trial *trial, size_t phase)
{
    struct ggscope_times_summary time = ggscope_trial_time(trial, phase);
    return trial->sample_count > 1 ? time.spread_us / time.median_us : NAN;
}

static double speedup_spread(const struct ggscope_search *search, size_t phase)
{
    const struct ggscope_search_trial *best = search->best;
    return best->parent
               ? speedup_of(search, best, phase) * hypot(spread_of(best, phase), spread_of(search->trials[0], phase))
               : NAN;
}

static void add_verdict(const struct ggscope_search *search, struct ggscope_text *out)
{
    const struct ggscope_search_trial *own = search->trials[0], *best = search->best;
    double speedup = speedup_of(search, best, GGSCOPE_SEARCH_TOTAL);
    if (best != own && search->is_confirmed)
        ggscope_text_printf(out, "This command computes %.2f times as fast as yours:", speedup);
    else if (best != own)
        ggscope_text_printf(out, "The best so far ran %.2f times as fast as yours, which may be noise:", speedup);
    else if (ggscope_trial_is_dropped(own))
        ggscope_text_add(out, "Nothing is offered, since your own command is at fault:");
    else if (search->trial_count == 1 && (*search->request.stop || search->ran_out_of_time))
        ggscope_text_add(out, "Nothing was compared with your command:");
    else if (search->unconfirmed && search->ran_out_of_time)
        ggscope_text_add(out, "No gain was confirmed within the budget, so your command stays:");
    else
        ggscope_text_add(out, "Your command is already the best that was found:");
}

#define NOTE(notes, ...) ggscope_strings_insert(notes, (notes)->count, __VA_ARGS__)

static void note_check(const struct ggscope_search_trial *best, struct ggscope_strings *notes)
{
    struct ggscope_quantity nodes = ggscope_quantity_count(best->checked_nodes, "node", "nodes");
    if (best->check == GGSCOPE_TRIAL_CHECKED)
        NOTE(notes, "Checked as by ggscope verify, on one graph of each kind: %s passed, and none went wrong.",
             nodes.text);
    else if (best->check == GGSCOPE_TRIAL_PARTLY_CHECKED)
        NOTE(notes, "NOT FULLY CHECKED: %s passed before the check was cut short. Run it under ggscope verify.",
             nodes.text);
    else
        NOTE(notes, "NOT CHECKED: no node of it was judged. Run it under ggscope verify before you rely on it.");
    if (best->check && best->unverified_nodes)
        NOTE(notes, "%s could not be judged.", ggscope_quantity_count(best->unverified_nodes, "node", "nodes").text);
}

static void note_cache_types(const struct ggscope_search *search, struct ggscope_strings *notes)
{
    for (enum ggscope_program_setting side = GGSCOPE_SETTING_CACHE_TYPE_K; side <= GGSCOPE_SETTING_CACHE_TYPE_V;
         side++) {
        const struct ggscope_search_trial *trial = search->best;
        struct ggscope_setting_value now = ggscope_invocation_get(&trial->invocation, side);
        while (trial && strcmp(ggscope_invocation_get(&trial->invocation, side).text, now.text) == 0)
            trial = trial->parent;
        if (trial)
            NOTE(notes, "The %s cache's type changes from %s to %s%s.",
                 side == GGSCOPE_SETTING_CACHE_TYPE_K ? "K" : "V",
                 ggscope_invocation_get(&search->trials[0]->invocation, side).text, now.text,
                 ggscope_search_profile_has(&trial->profile, GGSCOPE_FINDING_CACHE_TYPE)
                     ? ", because the GPU refuses yours; that changes its precision"
                 : search->request.may_lower_precision ? ", as --lower-precision allows"
                                                       : ", which is what ollama used without flash attention");
    }
}

static void add_notes(const struct ggscope_search *search, struct ggscope_strings *notes)
{
    const struct ggscope_search_trial *own = search->trials[0], *best = search->best, *lead = search->unconfirmed;
    if (best != own) {
        note_check(best, notes);
        note_cache_types(search, notes);
    }
    if (ggscope_trial_is_dropped(own))
        NOTE(notes, "Your own command is at fault (%s): %s", ggscope_trial_outcome_name(own->outcome),
             ggscope_text_string(&own->detail));
    if (search->has_stopped_own && best != own)
        NOTE(notes, "Your command ran in full only once, so it has no spread. Its second run was stopped, after it had "
                    "computed for over four times as long as the new one.");
    if (lead)
        NOTE(notes, "One trial ran %.2f times as fast, but %s could not tell that from noise.",
             speedup_of(search, lead, GGSCOPE_SEARCH_TOTAL),
             ggscope_quantity_count(lead->sample_count < own->sample_count ? lead->sample_count : own->sample_count,
                                    "pair of runs", "pairs of runs")
                 .text);
    if (*search->request.stop)
        NOTE(notes, "The search was interrupted.");
    else if (search->ran_out_of_time)
        NOTE(notes, "The budget of %g s ended the search early; a larger --budget or a shorter job may find more.",
             search->request.budget_s);
    if (search->driver->fixed_work)
        NOTE(notes, "A stand-in was measured: %s, with %s.", search->driver->title, search->driver->fixed_work);
    else if (search->driver->title && own->sample_count)
        NOTE(notes, "A stand-in was measured: %s, with %llu prompt and %llu generated tokens; --tokens changes that.",
             search->driver->title, (unsigned long long)own->samples[0].phases[GGSCOPE_SEARCH_PROMPT].count,
             (unsigned long long)own->samples[0].phases[GGSCOPE_SEARCH_GENERATION].count);
    if (!own->invocation.program && own->profile.traced.program)
        NOTE(notes, "It runs %s, whose settings are out of reach there. Give tune that program's own command.",
             own->profile.traced.program->title);
    else if (!own->invocation.program)
        NOTE(notes, "ggscope does not know this program's options, so it could try only variables and convolutions.");
    ggscope_strings_add_all(notes, GGSCOPE_STRINGS_ITEMS(&search->notes));
}

/* ---- For people, and as one table ---- */

static void print_trials(struct ggscope_printer *printer, const struct ggscope_search *search)
{
#define TRIAL_COLUMNS(X)                                                                   \
    X("change", "Change", TEXT, .text = ggscope_text_string(&trial->change))               \
    X("command", NULL, TEXT, .text = ggscope_text_string(&trial->command))                 \
    X("runs", "Runs", INTEGER, .integer = (int64_t)trial->sample_count)                    \
    X("speedup", "Speedup", REAL, .real = speedup_of(search, trial, GGSCOPE_SEARCH_TOTAL)) \
    X("kept", "Kept", BOOLEAN, .integer = is_kept(search, trial))                          \
    X("outcome", "Outcome", TEXT, .text = ggscope_trial_outcome_name(trial->outcome),      \
      .tone = ggscope_trial_is_dropped(trial) ? GGSCOPE_TONE_BAD : GGSCOPE_TONE_PLAIN)     \
    X("detail", "Detail", TEXT, .text = ggscope_text_string(&trial->detail))
    GGSCOPE_PRINT_TABLE(printer, "trials", TRIAL_COLUMNS);
    for (size_t i = 1; i < search->trial_count; i++) {
        const struct ggscope_search_trial *trial = search->trials[i];
        GGSCOPE_PRINT_ROW(printer, TRIAL_COLUMNS);
    }
}

static struct ggscope_quantity with_spread(const char *value, double share)
{
    struct ggscope_quantity result;
    if (isnan(share))
        snprintf(result.text, sizeof result.text, "%.40s", value);
    else
        snprintf(result.text, sizeof result.text, "%.40s ±%.1f%%", value, 100 * share);
    return result;
}

static struct ggscope_quantity phase_text(const struct ggscope_search *search, const struct ggscope_search_trial *trial,
                                          size_t phase)
{
    double median_us = ggscope_trial_time(trial, phase).median_us;
    struct ggscope_quantity value = ggscope_quantity_duration((uint64_t)(1000 * median_us));
    if (phase == GGSCOPE_SEARCH_PROMPT || phase == GGSCOPE_SEARCH_GENERATION)
        snprintf(value.text, sizeof value.text, "%.1f tokens/s",
                 1e6 * (double)search->trials[0]->samples[0].phases[phase].count / median_us);
    return with_spread(value.text, spread_of(trial, phase));
}

static void print_measure(struct ggscope_printer *printer, const char *name, const char *own, const char *best,
                          const char *change)
{
    ggscope_printer_row(
        printer, (struct ggscope_cell[]){ { .text = name }, { .text = own }, { .text = best }, { .text = change } });
}

static void print_memory(struct ggscope_printer *printer, const char *name, double own_bytes, double best_bytes)
{
    char change[80];
    if (isnan(own_bytes) && isnan(best_bytes))
        return;
    snprintf(change, sizeof change, "%c%s", best_bytes < own_bytes ? '-' : '+',
             ggscope_quantity_size(fmax(fabs(best_bytes - own_bytes), 0)).text);
    print_measure(printer, name, isnan(own_bytes) ? NULL : ggscope_quantity_size(own_bytes).text,
                  isnan(best_bytes) ? NULL : ggscope_quantity_size(best_bytes).text,
                  isnan(best_bytes - own_bytes) ? NULL : change);
}

static void print_measures(struct ggscope_printer *printer, const struct ggscope_search *search)
{
    static const struct ggscope_column columns[] = {
        { .title = "Measure" }, { .title = "Yours" }, { .title = "Tuned" }, { .title = "Change" }
    };
    const struct ggscope_search_trial *own = search->trials[0], *best = search->best;
    struct ggscope_search_sample before = ggscope_trial_typical(own), after = ggscope_trial_typical(best);
    ggscope_printer_table(printer, "measures", columns, best == own ? 2 : GGSCOPE_COUNT(columns));
    for (size_t phase = 0; phase < GGSCOPE_SEARCH_PHASE_COUNT; phase++) {
        char gain[32];
        double speedup = speedup_of(search, best, phase);
        snprintf(gain, sizeof gain, "%.2fx", speedup);
        if (own->samples[0].phases[phase].count)
            print_measure(printer, ggscope_search_phase_name(phase), phase_text(search, own, phase).text,
                          phase_text(search, best, phase).text,
                          with_spread(gain, speedup_spread(search, phase) / speedup).text);
    }
    print_measure(printer, "a run, with loading", ggscope_quantity_duration(before.wall_ns).text,
                  ggscope_quantity_duration(after.wall_ns).text, "");
    print_memory(printer, "host memory", before.host_bytes, after.host_bytes);
    print_memory(printer, "GPU memory", before.gpu_bytes, after.gpu_bytes);
}

static void print_for_people(struct ggscope_printer *printer, const struct ggscope_search *search,
                             const struct ggscope_strings *notes, const char *verdict)
{
    const struct ggscope_strings *lines = &search->best->invocation.elsewhere;
    if (search->trial_count > 1) {
        ggscope_printer_heading(printer, "Trials, each on top of those kept before it");
        print_trials(printer, search);
    }
    ggscope_printer_heading(printer, "Result of %s in %s",
                            ggscope_quantity_count(search->run_count, "run", "runs").text,
                            ggscope_quantity_duration(search->elapsed_ns).text);
    if (search->trials[0]->sample_count)
        print_measures(printer, search);
    for (size_t i = 0; i < notes->count; i++)
        ggscope_printer_note(printer,
                             ggscope_starts_with(notes->items[i], "NOT ") ? GGSCOPE_TONE_WARN : GGSCOPE_TONE_PLAIN,
                             "%s", notes->items[i]);
    if (lines->count)
        ggscope_printer_note(printer, GGSCOPE_TONE_PLAIN, "Set in the Modelfile of %s, and create the model again:",
                             basename(search->stand_in.data));
    for (size_t i = 0; i < lines->count; i++)
        ggscope_printer_code(printer, lines->items[i]);
    ggscope_printer_note(printer, search->is_confirmed ? GGSCOPE_TONE_GOOD : GGSCOPE_TONE_PLAIN, "%s", verdict);
    ggscope_printer_code(printer, ggscope_text_string(&search->best->command));
}

/* ---- For scripts ---- */

static json_t *real_json(double value)
{
    return isfinite(value) ? json_real(value) : json_null();
}

static json_t *strings_json(const struct ggscope_strings *strings)
{
    json_t *array = json_array();
    for (size_t i = 0; i < strings->count; i++)
        json_array_append_new(array, ggscope_json_text(strings->items[i]));
    return array;
}

static json_t *trial_json(const struct ggscope_search *search, const struct ggscope_search_trial *trial)
{
    return json_pack("{so so sb so so sI ss so}", "command", ggscope_json_text(ggscope_text_string(&trial->command)),
                     "speedup", real_json(speedup_of(search, trial, GGSCOPE_SEARCH_TOTAL)), "kept",
                     is_kept(search, trial), "change", ggscope_json_text(ggscope_text_string(&trial->change)),
                     "modelfile", strings_json(&trial->invocation.elsewhere), "runs", (json_int_t)trial->sample_count,
                     "outcome", ggscope_trial_outcome_name(trial->outcome), "detail",
                     ggscope_json_text(ggscope_text_string(&trial->detail)));
}

static json_t *phases_json(const struct ggscope_search *search)
{
    const struct ggscope_search_trial *own = search->trials[0];
    json_t *phases = json_array();
    for (size_t phase = 0; own->sample_count && phase < GGSCOPE_SEARCH_PHASE_COUNT; phase++) {
        if (!own->samples[0].phases[phase].count)
            continue;
        json_array_append_new(phases, json_pack("{ss sI so so so so}", "name", ggscope_search_phase_name(phase),
                                                "count", (json_int_t)own->samples[0].phases[phase].count, "before_us",
                                                real_json(ggscope_trial_time(own, phase).median_us), "after_us",
                                                real_json(ggscope_trial_time(search->best, phase).median_us), "speedup",
                                                real_json(speedup_of(search, search->best, phase)), "spread",
                                                real_json(speedup_spread(search, phase))));
    }
    return phases;
}

static void print_document(struct ggscope_printer *printer, const struct ggscope_search *search,
                           const struct ggscope_strings *notes, const char *verdict)
{
    const struct ggscope_search_trial *own = search->trials[0], *best = search->best;
    struct ggscope_search_sample before = ggscope_trial_typical(own), after = ggscope_trial_typical(best);
    json_t *trials = json_array();
    for (size_t i = 1; i < search->trial_count; i++)
        json_array_append_new(trials, trial_json(search, search->trials[i]));
    json_t *memory = json_pack("{so so so so}", "host_bytes_before", real_json(before.host_bytes), "host_bytes_after",
                               real_json(after.host_bytes), "gpu_bytes_before", real_json(before.gpu_bytes),
                               "gpu_bytes_after", real_json(after.gpu_bytes));
    ggscope_printer_value(printer, "program",
                          json_pack("{so so sb so sb sb so so so so so so sI sf sb}", "command",
                                    ggscope_json_text(ggscope_text_string(&best->command)), "speedup",
                                    real_json(speedup_of(search, best, GGSCOPE_SEARCH_TOTAL)), "checked",
                                    best->check == GGSCOPE_TRIAL_CHECKED, "trials", trials, "changed", best != own,
                                    "confirmed", search->is_confirmed, "modelfile",
                                    strings_json(&best->invocation.elsewhere), "phases", phases_json(search), "memory",
                                    memory, "findings", ggscope_json_text(ggscope_text_string(&search->findings)),
                                    "verdict", ggscope_json_text(verdict), "notes", strings_json(notes), "runs",
                                    (json_int_t)search->run_count, "seconds", (double)search->elapsed_ns / 1e9,
                                    "complete", !search->ran_out_of_time && !*search->request.stop));
}

void ggscope_tune_print_search(struct ggscope_printer *printer, const struct ggscope_search *search)
{
    struct ggscope_strings notes = { 0 };
    struct ggscope_text verdict = { 0 };
    add_notes(search, &notes);
    add_verdict(search, &verdict);
    if (ggscope_printer_is_for_people(printer))
        print_for_people(printer, search, &notes, ggscope_text_string(&verdict));
    else if (ggscope_printer_is_document(printer))
        print_document(printer, search, &notes, ggscope_text_string(&verdict));
    else
        print_trials(printer, search);
    ggscope_strings_free(&notes);
    ggscope_text_free(&verdict);
}
