#include "cli/table/load.h"

#include "base/suggest.h"

static void show_warning(void *context, const char *message)
{
    (void)context;
    ggscope_warn("%s", message);
}

struct ggscope_matrix_options ggscope_table_options(bool keep_cases)
{
    return (struct ggscope_matrix_options){ .keep_cases = keep_cases, .warn = show_warning };
}

enum ggscope_status ggscope_call_matrix(const struct ggscope_call *call, bool keep_cases, struct ggscope_matrix **out,
                                        struct ggscope_error *err)
{
    if (call->operand_count == 0)
        return ggscope_fail(err, GGSCOPE_ERR_INPUT,
                            "%s needs result files or a folder of them; `ggscope support --output csv` writes one",
                            call->command->name);
    struct ggscope_matrix_options options = ggscope_table_options(keep_cases);
    options.rows_only = ggscope_call_has(call, "--upstream");
    return ggscope_matrix_load((const char *const *)call->operands, call->operand_count, &options, out, err);
}

enum ggscope_status ggscope_fail_unknown_backend(const struct ggscope_matrix *first,
                                                 const struct ggscope_matrix *second, const char *name,
                                                 struct ggscope_error *err)
{
    struct ggscope_suggestion suggestion = { .typed = name };
    struct ggscope_text known = { 0 };
    for (const struct ggscope_matrix *matrix = first; matrix; matrix = matrix == first ? second : NULL) {
        for (size_t i = 0; i < matrix->backend_count; i++) {
            const char *backend = matrix->backends[i].name;
            ggscope_suggestion_offer(&suggestion, backend);
            if (matrix == first || !ggscope_matrix_find_backend(first, backend))
                ggscope_text_printf(&known, "%s%s", known.size > 0 ? ", " : "", backend);
        }
    }
    ggscope_error_set(err, GGSCOPE_ERR_INPUT, "the results have no backend or device '%s' (they have %s)%s", name,
                      ggscope_text_string(&known), suggestion.phrase);
    ggscope_text_free(&known);
    return GGSCOPE_ERR_INPUT;
}
