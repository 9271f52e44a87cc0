#include "verify/record.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "ggml/rpc.h"

bool ggscope_verify_record_is_finding(const struct ggscope_verify_record *record)
{
    return record->series > 0 || ggscope_outcome_is_failure(&record->outcome);
}

const char *ggscope_baseline_state_name(enum ggscope_baseline_state state)
{
    static const char *const names[] = { NULL, "new", "old", "mended", "lost" };
    return names[state];
}

#define COLUMNS(X)                                                                                          \
    X("backend_name", NULL, TEXT, .text = record->device->name)                                             \
    X("op_name", NULL, TEXT, .text = record->op)                                                            \
    X("op_params", NULL, TEXT, .text = record->params)                                                      \
    X("test_mode", NULL, TEXT, .text = "verify")                                                            \
    X("supported", NULL, BOOLEAN, .integer = outcome->claim == GGSCOPE_CLAIM_YES,                           \
      .is_null = outcome->claim == GGSCOPE_CLAIM_UNKNOWN)                                                   \
    X("result", NULL, TEXT, .text = ggscope_row_verdict_name(outcome->result))                              \
    X("target", NULL, TEXT, .text = outcome->target, .is_null = !*outcome->target)                          \
    X("host", NULL, BOOLEAN, .integer = outcome->is_host)                                                   \
    X("error", NULL, REAL, .real = outcome->error)                                                          \
    X("tolerance", NULL, REAL, .real = outcome->tolerance)                                                  \
    X("reference", NULL, TEXT, .text = outcome->reference, .is_null = !*outcome->reference)                 \
    X("detail", NULL, TEXT, .text = outcome->detail, .is_null = !*outcome->detail)                          \
    X("series", NULL, INTEGER, .integer = (int64_t)record->series, .is_null = !record->series)              \
    X("seed", NULL, INTEGER, .integer = (int64_t)seed)                                                      \
    X("command", NULL, TEXT, .text = record->command, .is_null = !*record->command)                         \
    X("shrunk_params", NULL, TEXT, .text = record->shrunk, .is_null = !*record->shrunk)                     \
    X("bytes", NULL, INTEGER, .integer = (int64_t)outcome->bytes, .is_null = !outcome->bytes)               \
    X("time_us", NULL, INTEGER, .integer = (int64_t)((outcome->device_ns + 999) / 1000),                    \
      .is_null = !outcome->device_ns)                                                                       \
    X("backend_reg_name", NULL, TEXT, .text = record->device->backend)                                      \
    X("device_description", NULL, TEXT, .text = record->device->description)                                \
    X("driver", NULL, TEXT, .text = record->device->driver.version)                                         \
    X("build_commit", NULL, TEXT, .text = ggml->commit)                                                     \
    X("ggml_version", NULL, TEXT, .text = ggml->version)                                                    \
    X("test_time", NULL, TEXT, .text = record->time)                                                        \
    X("compared", NULL, INTEGER, .integer = (int64_t)outcome->compared, .is_null = outcome->outputs == 0)   \
    X("outputs", NULL, INTEGER, .integer = (int64_t)outcome->outputs, .is_null = !outcome->outputs)         \
    X("checksummed", NULL, INTEGER, .integer = (int64_t)outcome->checksummed, .is_null = !outcome->outputs) \
    X("known", NULL, TEXT, .text = record->known)                                                           \
    X("baseline", NULL, TEXT, .text = ggscope_baseline_state_name(record->baseline))                        \
    X("format_version", NULL, INTEGER, .integer = GGSCOPE_RESULTS_VERSION)

void ggscope_verify_record_table(struct ggscope_printer *printer)
{
    GGSCOPE_PRINT_TABLE(printer, "results", COLUMNS);
}

void ggscope_verify_record_print(struct ggscope_printer *printer, const struct ggscope_verify_record *record,
                                 const struct ggscope_identity *ggml, uint64_t seed)
{
    const struct ggscope_verify_outcome *outcome = &record->outcome;
    GGSCOPE_PRINT_ROW(printer, COLUMNS);
}

#define PLACE_COLUMNS(X)                                                                  \
    COLUMNS(X)                                                                            \
    X("tensor", NULL, TEXT, .text = place->tensor, .is_null = !*place->tensor)            \
    X("layer", NULL, INTEGER, .integer = place->layer, .is_null = place->layer < 0)       \
    X("graph", NULL, INTEGER, .integer = (int64_t)place->graph)                           \
    X("token", NULL, INTEGER, .integer = place->position, .is_null = place->position < 0) \
    X("runs", NULL, INTEGER, .integer = (int64_t)place->runs)                             \
    X("fused_with", NULL, TEXT, .text = place->partners, .is_null = !*place->partners)

void ggscope_verify_place_table(struct ggscope_printer *printer)
{
    GGSCOPE_PRINT_TABLE(printer, "results", PLACE_COLUMNS);
}

void ggscope_verify_place_print(struct ggscope_printer *printer, const struct ggscope_verify_record *record,
                                const struct ggscope_verify_place *place, const struct ggscope_identity *ggml,
                                uint64_t seed)
{
    const struct ggscope_verify_outcome *outcome = &record->outcome;
    GGSCOPE_PRINT_ROW(printer, PLACE_COLUMNS);
}

static uint64_t count_field(const struct ggscope_result_row *row, const char *column)
{
    double value = ggscope_result_real(row, column);
    return value > 0 && value < 1e16 ? (uint64_t)value : 0;
}

struct ggscope_verify_record ggscope_verify_record_read(const struct ggscope_result_row *row)
{
    struct ggscope_verify_record record = { .op = row->op,
                                            .params = row->params,
                                            .outcome = { .result = row->verdict,
                                                         .claim = row->claim,
                                                         .is_host = count_field(row, "host") > 0,
                                                         .error = ggscope_result_real(row, "error"),
                                                         .tolerance = ggscope_result_real(row, "tolerance"),
                                                         .outputs = count_field(row, "outputs"),
                                                         .compared = count_field(row, "compared"),
                                                         .checksummed = count_field(row, "checksummed"),
                                                         .device_ns = count_field(row, "time_us") * 1000,
                                                         .bytes = count_field(row, "bytes") },
                                            .series = count_field(row, "series"),
                                            .command = ggscope_result_text(row, "command"),
                                            .shrunk = ggscope_result_text(row, "shrunk_params"),
                                            .time = row->time,
                                            .known = ggscope_known_find(ggscope_result_text(row, "known")) };
    struct ggscope_verify_outcome *outcome = &record.outcome;
    ggscope_copy_string(outcome->target, sizeof outcome->target, row->target);
    ggscope_copy_string(outcome->reference, sizeof outcome->reference, ggscope_result_text(row, "reference"));
    ggscope_copy_string(outcome->detail, sizeof outcome->detail, ggscope_result_text(row, "detail"));
    return record;
}

void ggscope_verify_command(struct ggscope_text *out, const struct ggscope_verify_setup *setup)
{
    const struct ggscope_verify_settings usual = GGSCOPE_VERIFY_DEFAULTS;
    const struct ggscope_verify_settings *settings = &setup->settings;
    ggscope_text_add(out, "ggscope");
    if (setup->ggml_path) {
        ggscope_text_add(out, " --ggml ");
        ggscope_text_add_shell_word(out, setup->ggml_path);
    }
    ggscope_text_add(out, " verify -b ");
    ggscope_text_add_shell_word(out, setup->device->name);
    if (setup->device->is_remote) {
        ggscope_text_add(out, " --rpc ");
        ggscope_text_add_shell_word(out, getenv(GGSCOPE_RPC_VARIABLE));
    }
    if (setup->replay_path) {
        ggscope_text_add(out, " --replay ");
        ggscope_text_add_shell_word(out, setup->replay_path);
    }
    ggscope_text_printf(out, " --seed %" PRIu64, settings->seed);
    if (settings->timeout_s != usual.timeout_s)
        ggscope_text_printf(out, " --timeout %g", settings->timeout_s);
    if (settings->thread_count != usual.thread_count)
        ggscope_text_printf(out, " --threads %d", settings->thread_count);
    if (settings->compares_all)
        ggscope_text_add(out, " --full");
    if (settings->prefers_cpu)
        ggscope_text_add(out, " --reference cpu");
    if (settings->memory_limit_bytes > usual.memory_limit_bytes)
        ggscope_text_printf(out, " --memory-limit %" PRIu64 "M", ((settings->memory_limit_bytes - 1) >> 20) + 1);
}

void ggscope_verify_command_add_case(struct ggscope_text *out, const char *op, const char *params)
{
    struct ggscope_text text = { 0 };
    ggscope_text_printf(&text, "%s(%s)", op, params);
    ggscope_text_add(out, " --case ");
    ggscope_text_add_shell_word(out, ggscope_text_string(&text));
    out->failed |= text.failed;
    ggscope_text_free(&text);
}
