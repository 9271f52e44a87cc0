#include "cli/selection.h"

#include <string.h>

#include "base/array.h"

enum ggscope_status ggscope_call_selection(const struct ggscope_call *call, struct ggscope_selection *selection,
                                           struct ggscope_error *err)
{
    static const struct {
        const char *option;
        enum ggscope_status (*add)(struct ggscope_selection *, const char *, struct ggscope_error *);
    } sources[] = {
        { "--case", ggscope_selection_add_case },
        { "--cases", ggscope_selection_add_results },
        { "--test-file", ggscope_selection_add_test_file },
        { "--workload", ggscope_selection_add_workload },
    };
    const char *ops = ggscope_call_value(call, "-o");
    selection->pattern = ggscope_call_value(call, "-p");

    enum ggscope_status status = ops ? ggscope_selection_set_ops(selection, ops, err) : GGSCOPE_OK;
    for (size_t i = 0; i < call->given_count; i++)
        for (size_t source = 0; source < GGSCOPE_COUNT(sources) && status == GGSCOPE_OK; source++)
            if (strcmp(call->given[i].option->name, sources[source].option) == 0)
                status = sources[source].add(selection, call->given[i].value, err);
    ggscope_warn_lines(ggscope_text_string(&selection->warnings));
    ggscope_text_truncate(&selection->warnings, 0);
    return status;
}

bool ggscope_call_has_typed_cases(const struct ggscope_call *call, const struct ggscope_selection *selection)
{
    return selection->has_source && (selection->ops || selection->op_names.size == 0) &&
           !ggscope_call_has(call, "--cases") && !ggscope_call_has(call, "--test-file") &&
           !ggscope_call_has(call, "--workload");
}
