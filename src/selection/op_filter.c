#include "selection/op_filter.h"

#include <regex.h>

#include "catalog/catalog.h"
#include "node/pairs.h"

#define OPERATORS ".*+?|^$["

/* False if it is no expression, or matches nothing. */
static bool add_matches(const char *expression, struct ggscope_text *names)
{
    struct ggscope_text whole = { 0 };
    regex_t pattern;
    size_t earlier_size = names->size;
    ggscope_text_printf(&whole, "^(%s)$", expression);
    if (strpbrk(expression, OPERATORS) && !strpbrk(expression, "={") &&
        regcomp(&pattern, ggscope_text_string(&whole), REG_EXTENDED | REG_ICASE | REG_NOSUB) == 0) {
        const char *op;
        for (size_t i = 0; (op = ggscope_catalog_op_at(i)); i++)
            if (regexec(&pattern, op, 0, NULL, 0) == 0)
                ggscope_text_printf(names, "%s%s", names->size ? "," : "", op);
        regfree(&pattern);
    }
    ggscope_text_free(&whole);
    return names->size > earlier_size;
}

void ggscope_op_filter_split(const char *value, struct ggscope_text *names, struct ggscope_text *cases)
{
    struct ggscope_text item = { 0 };
    while (value) {
        struct ggscope_span whole = ggscope_pair_read(&value).whole;
        whole = ggscope_span_trim(whole.start, whole.start + whole.size);
        ggscope_text_truncate(&item, 0);
        ggscope_text_add_bytes(&item, whole.start, whole.size);
        const char *text = ggscope_text_string(&item);
        if (!*text || add_matches(text, names))
            continue;
        if (strchr(text, '('))
            ggscope_text_printf(cases, "%s\n", text);
        else
            ggscope_text_printf(names, "%s%s", names->size ? "," : "", text);
    }
    names->failed |= item.failed;
    ggscope_text_free(&item);
}
