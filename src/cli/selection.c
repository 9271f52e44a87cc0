#include "cli/selection.h"

#include <string.h>

#include "base/array.h"

/* test-backend-ops takes whole cases after -o, and bug reports quote it that way. */
static enum ggscope_status add_listed_cases(struct ggscope_selection *selection, const char *list,
                                            struct ggscope_error *err)
{
    struct ggscope_text text = { 0 };
    enum ggscope_status status = GGSCOPE_OK;
    for (const char *at = list; status == GGSCOPE_OK && *(at += strspn(at, ", ")); at += text.size) {
        size_t length = strcspn(at, ",(");
        if (at[length] != '(') {
            status = ggscope_fail(err, GGSCOPE_ERR_INPUT, "-o takes either names of ops or whole cases, not both");
            break;
        }
        length += strcspn(at + length, ")");
        ggscope_text_truncate(&text, 0);
        ggscope_text_add_bytes(&text, at, length + (at[length] == ')'));
        status = text.failed ? ggscope_fail_memory(err) : ggscope_selection_add_case(selection, text.data, err);
    }
    ggscope_text_free(&text);
    return status;
}

enum ggscope_status ggscope_call_selection(const struct ggscope_call *call, struct ggscope_selection *selection,
                                           struct ggscope_error *err)
{
    static const struct {
        const char *option;
        enum ggscope_status (*add)(struct ggscope_selection *, const char *, struct ggscope_error *);
    } sources[] = {
        { "--case", ggscope_selection_add_case },
        { "--cases", ggscope_selection_add_results },
        { "--workload", ggscope_selection_add_workload },
    };
    const char *ops = ggscope_call_value(call, "-o");
    bool lists_cases = ops && strchr(ops, '(');
    selection->ops = lists_cases ? NULL : ops;
    selection->pattern = ggscope_call_value(call, "-p");

    enum ggscope_status status = lists_cases ? add_listed_cases(selection, ops, err) : GGSCOPE_OK;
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
    return selection->has_source && !ggscope_call_has(call, "--cases") && !ggscope_call_has(call, "--workload");
}
