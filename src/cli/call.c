/* What a command asks of its call. */
#include <math.h>
#include <string.h>

#include "cli/command.h"
#include "output/escape.h"
#include "tune/shape.h"

static const struct ggscope_given_option *find_given(const struct ggscope_call *call, const char *option, size_t index)
{
    for (size_t i = 0; i < call->given_count; i++)
        if (strcmp(call->given[i].option->name, option) == 0 && index-- == 0)
            return &call->given[i];
    return NULL;
}

bool ggscope_call_has(const struct ggscope_call *call, const char *option)
{
    return find_given(call, option, 0) != NULL;
}

const char *ggscope_call_value_at(const struct ggscope_call *call, const char *option, size_t index)
{
    const struct ggscope_given_option *given = find_given(call, option, index);
    return given ? given->value : NULL;
}

const char *ggscope_call_value(const struct ggscope_call *call, const char *option)
{
    return ggscope_call_value_at(call, option, 0);
}

enum ggscope_status ggscope_call_integer(const struct ggscope_call *call, const char *option, int64_t least,
                                         int64_t most, int64_t *out, struct ggscope_error *err)
{
    const char *text = ggscope_call_value(call, option);
    int64_t value = 0;
    if (!text)
        return GGSCOPE_OK;
    if (!ggscope_parse_integer(text, strlen(text), &value) || value < least || value > most)
        return ggscope_fail(err, GGSCOPE_ERR_INPUT, "%s takes a whole number from %lld to %lld, not '%s'", option,
                            (long long)least, (long long)most, text);
    *out = value;
    return GGSCOPE_OK;
}

enum ggscope_status ggscope_call_real(const struct ggscope_call *call, const char *option, double least, double most,
                                      double *out, struct ggscope_error *err)
{
    const char *text = ggscope_call_value(call, option);
    double value = 0;
    if (!text)
        return GGSCOPE_OK;
    if (!ggscope_parse_real(text, strlen(text), &value) || !(value >= least && value <= most))
        return ggscope_fail(err, GGSCOPE_ERR_INPUT, "%s takes a number from %g to %g, not '%s'", option, least, most,
                            text);
    *out = value;
    return GGSCOPE_OK;
}

enum ggscope_status ggscope_call_size(const struct ggscope_call *call, const char *option, uint64_t *out,
                                      struct ggscope_error *err)
{
    static const char *const units[] = { "", "B", "B", "K", "KB", "KiB", "M", "MB", "MiB", "G", "GB", "GiB", NULL };
    const char *text = ggscope_call_value(call, option);
    if (!text)
        return GGSCOPE_OK;
    size_t digits = strspn(text, "0123456789.");
    const char *unit = text + digits + strspn(text + digits, " ");
    int index = ggscope_word_index(units, unit, strlen(unit));
    double count = 0;

    if (index >= 0 && ggscope_parse_real(text, digits, &count)) {
        double bytes = ldexp(count, 10 * (index / 3));
        if (bytes >= 1 && bytes < 1e18) {
            *out = (uint64_t)bytes;
            return GGSCOPE_OK;
        }
    }
    return ggscope_fail(err, GGSCOPE_ERR_INPUT, "%s takes a size such as 512M or 1.5G, not '%s'", option, text);
}

enum ggscope_status ggscope_call_matrix(const struct ggscope_call *call, struct ggscope_matrix_options options,
                                        struct ggscope_matrix **out, struct ggscope_error *err)
{
    if (call->operand_count == 0)
        return ggscope_fail(err, GGSCOPE_ERR_INPUT,
                            "%s needs result files or a folder of them; `ggscope support --output csv` writes one",
                            call->command->name);
    options.warn = ggscope_warn_callback;
    options.by_build = ggscope_call_has(call, "--by-build");
    options.ops_only = true;
    options.rows_only = ggscope_call_has(call, "--upstream");
    return ggscope_matrix_load((const char *const *)call->operands, call->operand_count, &options, out, err);
}

enum ggscope_status ggscope_call_start_worker(const struct ggscope_call *call, const char *const *environment,
                                              bool details, struct ggscope_worker **out, struct ggscope_error *err)
{
    struct ggscope_worker_options options = { call->command->name, call->ggml_path, environment, details };
    enum ggscope_status status = ggscope_worker_start(&options, out, err);
    if (status == GGSCOPE_OK)
        ggscope_warn_lines(ggscope_worker_machine(*out)->warnings);
    return status;
}

json_t *ggscope_identity_json(const struct ggscope_identity *identity)
{
    return json_pack("{s:o, s:o, s:o}", "version", ggscope_json_text(identity->version), "commit",
                     ggscope_json_text(identity->commit), "path", ggscope_json_text(identity->path));
}
