#include "verify/summary.h"

#include <stdlib.h>
#include <string.h>

#include "base/array.h"

static void count_record(struct ggscope_verify_tally *tally, const struct ggscope_verify_record *record)
{
    tally->results[record->outcome.result]++;
    tally->known += record->known != NULL;
    tally->baseline[record->baseline]++;
    tally->host += record->outcome.is_host;
    const struct ggscope_verify_outcome *outcome = &record->outcome;
    tally->checksummed += outcome->result == GGSCOPE_ROW_PASS && outcome->checksummed > 0;
    tally->sampled +=
        outcome->result == GGSCOPE_ROW_PASS && outcome->compared + outcome->checksummed < outcome->outputs;
    tally->unrepacked += outcome->result == GGSCOPE_ROW_PASS && strstr(outcome->detail, GGSCOPE_NOT_REPACKED);
    tally->series += record->series > 0 && !ggscope_outcome_is_failure(&record->outcome);
}

static bool keep_string(struct ggscope_verify_summary *summary, const char **string)
{
    const char *kept = ggscope_intern_keep(&summary->strings, *string, strlen(*string));
    *string = kept ? kept : "";
    return kept != NULL;
}

static bool is_better_example(const struct ggscope_verify_record *record, const struct ggscope_verify_record *example)
{
    return !example->shrunk[0] && (record->shrunk[0] || record->outcome.bytes < example->outcome.bytes);
}

static uint32_t find_group(struct ggscope_verify_summary *summary, const struct ggscope_verify_record *record)
{
    bool stands_alone =
        summary->lists_each && (ggscope_verify_record_is_finding(record) || record->baseline == GGSCOPE_BASELINE_LOST);
    struct ggscope_text key = { 0 };
    ggscope_text_printf(&key, "%s\n%d %d %s\n%.*s\n%s", record->op, record->outcome.result, record->baseline,
                        record->known ? record->known : "", (int)ggscope_outcome_symptom_size(&record->outcome),
                        record->outcome.detail, stands_alone ? record->params : "");
    uint32_t id = GGSCOPE_NO_ID;
    if (!key.failed && GGSCOPE_RESERVE(summary->groups, summary->group_capacity, summary->group_keys.count + 1))
        id = ggscope_intern_add(&summary->group_keys, key.data, key.size, NULL);
    ggscope_text_free(&key);
    return id;
}

static bool add_to_group(struct ggscope_verify_summary *summary, const struct ggscope_verify_record *record)
{
    uint32_t id = find_group(summary, record);
    if (id == GGSCOPE_NO_ID)
        return false;
    struct ggscope_verify_group *group = &summary->groups[id];
    struct ggscope_verify_record *example = &group->example;
    group->arrival = id;
    if (group->count++ > 0 && !is_better_example(record, example))
        return true;
    *example = *record;
    example->time = "";
    return keep_string(summary, &example->op) && keep_string(summary, &example->params) &&
           keep_string(summary, &example->command) && keep_string(summary, &example->shrunk);
}

bool ggscope_verify_summary_add(struct ggscope_verify_summary *summary, const struct ggscope_verify_record *record)
{
    if (!GGSCOPE_RESERVE(summary->ops, summary->op_capacity, summary->op_names.count + 1))
        return false;
    uint32_t id = ggscope_intern_add_string(&summary->op_names, record->op, NULL);
    if (id == GGSCOPE_NO_ID)
        return false;
    summary->ops[id].op = ggscope_intern_key(&summary->op_names, id);
    count_record(&summary->ops[id], record);
    count_record(&summary->total, record);
    if (ggscope_verify_record_is_finding(record) || record->outcome.result == GGSCOPE_ROW_UNVERIFIED ||
        record->baseline == GGSCOPE_BASELINE_LOST)
        return add_to_group(summary, record);
    return true;
}

static int compare_tallies(const void *a, const void *b)
{
    return strcmp(((const struct ggscope_verify_tally *)a)->op, ((const struct ggscope_verify_tally *)b)->op);
}

static int compare_groups(const void *first, const void *second)
{
    const struct ggscope_verify_group *a = first;
    const struct ggscope_verify_group *b = second;
    int order = strcmp(a->example.op, b->example.op);
    return order ? order : (a->arrival > b->arrival) - (a->arrival < b->arrival);
}

void ggscope_verify_summary_finish(struct ggscope_verify_summary *summary)
{
    if (summary->ops)
        qsort(summary->ops, summary->op_names.count, sizeof *summary->ops, compare_tallies);
    if (summary->groups)
        qsort(summary->groups, summary->group_keys.count, sizeof *summary->groups, compare_groups);
}

void ggscope_verify_summary_free(struct ggscope_verify_summary *summary)
{
    free(summary->ops);
    free(summary->groups);
    ggscope_intern_free(&summary->op_names);
    ggscope_intern_free(&summary->group_keys);
    ggscope_intern_free(&summary->strings);
}

uint64_t ggscope_verify_tally_cases(const struct ggscope_verify_tally *tally)
{
    uint64_t count = 0;
    for (size_t i = 0; i < GGSCOPE_RESULT_COUNT; i++)
        count += tally->results[i];
    return count;
}

uint64_t ggscope_verify_tally_findings(const struct ggscope_verify_tally *tally)
{
    return tally->results[GGSCOPE_ROW_WRONG] + tally->results[GGSCOPE_ROW_CRASH] + tally->results[GGSCOPE_ROW_TIMEOUT] +
           tally->series;
}
