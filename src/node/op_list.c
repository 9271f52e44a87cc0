#include "node/op_list.h"

#include <string.h>
#include <strings.h>

#include "base/text.h"

#define SEPARATORS ", "

bool ggscope_op_list_next(const char **list, char name[GGSCOPE_LISTED_OP_SIZE])
{
    *list += strspn(*list, SEPARATORS);
    size_t length = strcspn(*list, SEPARATORS);
    ggscope_copy_string(name, length < GGSCOPE_LISTED_OP_SIZE ? length + 1 : GGSCOPE_LISTED_OP_SIZE, *list);
    *list += length;
    return length > 0;
}

bool ggscope_op_list_has(const char *list, const char *op)
{
    char name[GGSCOPE_LISTED_OP_SIZE];
    while (ggscope_op_list_next(&list, name))
        if (strcasecmp(name, op) == 0)
            return true;
    return false;
}
