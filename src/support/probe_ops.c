/* Finding ops that a build has and we do not. ggml exports no count of its ops, and its name functions check no
 * bounds, so a table ends where its entries stop being upper-case names inside the library. */
#include <string.h>

#include "base/array.h"
#include "catalog/catalog.h"
#include "node/node.h"
#include "os/loader.h"
#include "support/probe_protocol.h"

static bool is_name(const struct ggscope_os_object *library, const char *text)
{
    if ((uintptr_t)text < library->segment_start || (uintptr_t)text >= library->segment_end)
        return false;
    size_t room = library->segment_end - (uintptr_t)text;
    size_t length = strnlen(text, room);
    return length < room && length < GGSCOPE_OP_NAME_SIZE && text[0] >= 'A' &&
           strspn(text, "ABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_") == length;
}

/* Views, the two ops that stand for families, and a program's own functions are nothing that a backend implements. */
static bool needs_no_cases(const char *op)
{
    return ggscope_op_is_view(op) || strcmp(op, "UNARY") == 0 || strcmp(op, "GLU") == 0 || strcmp(op, "CUSTOM") == 0 ||
           ggscope_starts_with(op, "MAP_CUSTOM");
}

static bool is_in_catalog(const char *op)
{
    const char *known;
    for (size_t i = 0; (known = ggscope_catalog_op_at(i)); i++) {
        if (strcmp(known, op) == 0)
            return true;
    }
    return false;
}

bool ggscope_probe_find_unknown_ops(const struct ggscope_ggml *ggml, struct ggscope_case_list *out)
{
    const char *(*const tables[])(int) = { ggml->op_name, ggml->unary_op_name, ggml->glu_op_name };
    struct ggscope_os_object library = { 0 };
    (void)ggscope_os_object_at(ggml->op_name(0), &library);
    for (size_t table = 0; table < GGSCOPE_COUNT(tables); table++) {
        for (int number = 0; tables[table] && is_name(&library, tables[table](number)); number++) {
            const char *op = tables[table](number);
            /* One table can run on into the next, so a name may come twice. */
            if (needs_no_cases(op) || ggscope_catalog_has_op(ggml, op) ||
                ggscope_intern_find(&out->strings, op, strlen(op)) != GGSCOPE_NO_ID)
                continue;
            if (!ggscope_case_list_add(
                    out, op, is_in_catalog(op) ? "this build lacks its builder" : "the catalogue has no case of it", 1))
                return false;
        }
    }
    return true;
}
