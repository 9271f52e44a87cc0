#include "verify/record.h"

#include <inttypes.h>
#include <string.h>

#include "base/array.h"

static const struct ggscope_column columns[] = {
    { .key = "backend_name" },
    { .key = "op_name" },
    { .key = "op_params" },
    { .key = "test_mode" },
    { .key = "supported", .kind = GGSCOPE_KIND_BOOLEAN },
    { .key = "result" },
    { .key = "target" },
    { .key = "host", .kind = GGSCOPE_KIND_BOOLEAN },
    { .key = "error", .kind = GGSCOPE_KIND_REAL },
    { .key = "tolerance", .kind = GGSCOPE_KIND_REAL },
    { .key = "reference" },
    { .key = "detail" },
    { .key = "series", .kind = GGSCOPE_KIND_INTEGER },
    { .key = "seed", .kind = GGSCOPE_KIND_INTEGER },
    { .key = "command" },
    { .key = "shrunk_params" },
    { .key = "bytes", .kind = GGSCOPE_KIND_INTEGER },
    { .key = "time_us", .kind = GGSCOPE_KIND_INTEGER },
    { .key = "backend_reg_name" },
    { .key = "device_description" },
    { .key = "driver" },
    { .key = "build_commit" },
    { .key = "ggml_version" },
    { .key = "test_time" },
    { .key = "compared", .kind = GGSCOPE_KIND_INTEGER },
    { .key = "outputs", .kind = GGSCOPE_KIND_INTEGER },
    { .key = "format_version", .kind = GGSCOPE_KIND_INTEGER },
};

bool ggscope_verify_record_is_finding(const struct ggscope_verify_record *record)
{
    return record->series > 0 || ggscope_outcome_is_failure(&record->outcome);
}

void ggscope_verify_record_table(struct ggscope_printer *printer)
{
    ggscope_printer_table(printer, "results", columns, GGSCOPE_COUNT(columns));
}

static struct ggscope_cell count_or_null(uint64_t count)
{
    return (struct ggscope_cell){ .integer = (int64_t)count, .is_null = count == 0 };
}

void ggscope_verify_record_print(struct ggscope_printer *printer, const struct ggscope_verify_record *record,
                                 const struct ggscope_identity *ggml, uint64_t seed)
{
    const struct ggscope_verify_outcome *outcome = &record->outcome;
    const struct ggscope_cell cells[GGSCOPE_COUNT(columns)] = {
        { .text = record->device->name },
        { .text = record->op },
        { .text = record->params },
        { .text = "verify" },
        { .integer = outcome->claim == GGSCOPE_CLAIM_YES, .is_null = outcome->claim == GGSCOPE_CLAIM_UNKNOWN },
        { .text = ggscope_row_verdict_name(outcome->result) },
        ggscope_optional_cell(outcome->target),
        { .integer = outcome->is_host },
        { .real = outcome->error },
        { .real = outcome->tolerance },
        ggscope_optional_cell(outcome->reference),
        ggscope_optional_cell(outcome->detail),
        count_or_null(record->series),
        { .integer = (int64_t)seed },
        ggscope_optional_cell(record->command),
        ggscope_optional_cell(record->shrunk),
        count_or_null(outcome->bytes),
        count_or_null((outcome->device_ns + 999) / 1000),
        { .text = record->device->backend },
        { .text = record->device->description },
        { .text = record->device->driver.version },
        { .text = ggml->commit },
        { .text = ggml->version },
        { .text = record->time },
        { .integer = (int64_t)outcome->compared, .is_null = outcome->outputs == 0 },
        count_or_null(outcome->outputs),
        { .integer = GGSCOPE_RESULTS_VERSION },
    };
    ggscope_printer_row(printer, cells);
}

static const char *text_field(const struct ggscope_result_row *row, const char *column)
{
    const char *text = ggscope_result_field(row, column);
    return text ? text : "";
}

static double real_field(const struct ggscope_result_row *row, const char *column)
{
    char text[64];
    ggscope_copy_string(text, sizeof text, text_field(row, column));
    char *comma = strchr(text, ','); /* a decimal comma from a spreadsheet; we never group digits */
    if (comma)
        *comma = '.';
    double value;
    return ggscope_parse_real(text, strlen(text), &value) ? value : NAN;
}

static uint64_t count_field(const struct ggscope_result_row *row, const char *column)
{
    double value = real_field(row, column);
    return value > 0 && value < 1e16 ? (uint64_t)value : 0;
}

struct ggscope_verify_record ggscope_verify_record_read(const struct ggscope_result_row *row)
{
    struct ggscope_verify_record record = { .op = row->op,
                                            .params = row->params,
                                            .outcome = { .result = row->verdict,
                                                         .claim = row->claim,
                                                         .is_host = count_field(row, "host") > 0,
                                                         .error = real_field(row, "error"),
                                                         .tolerance = real_field(row, "tolerance"),
                                                         .outputs = count_field(row, "outputs"),
                                                         .compared = count_field(row, "compared"),
                                                         .device_ns = count_field(row, "time_us") * 1000,
                                                         .bytes = count_field(row, "bytes") },
                                            .series = count_field(row, "series"),
                                            .command = text_field(row, "command"),
                                            .shrunk = text_field(row, "shrunk_params"),
                                            .time = row->time };
    struct ggscope_verify_outcome *outcome = &record.outcome;
    ggscope_copy_string(outcome->target, sizeof outcome->target, row->target);
    ggscope_copy_string(outcome->reference, sizeof outcome->reference, text_field(row, "reference"));
    ggscope_copy_string(outcome->detail, sizeof outcome->detail, text_field(row, "detail"));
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
    ggscope_text_printf(out, " --seed %" PRIu64, settings->seed);
    if (settings->timeout_s != usual.timeout_s)
        ggscope_text_printf(out, " --timeout %g", settings->timeout_s);
    if (settings->thread_count != usual.thread_count)
        ggscope_text_printf(out, " --threads %d", settings->thread_count);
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
