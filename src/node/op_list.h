/* A list of ops as users type it: names in any letter case, with commas or spaces between them. */
#ifndef GGSCOPE_NODE_OP_LIST_H
#define GGSCOPE_NODE_OP_LIST_H

#include <stdbool.h>

/* Longer than any op's name, so that a name that was cut to fit matches none. */
#define GGSCOPE_LISTED_OP_SIZE 64

/* Copies the next name and moves past it. False at the end. */
bool ggscope_op_list_next(const char **list, char name[GGSCOPE_LISTED_OP_SIZE]);
bool ggscope_op_list_has(const char *list, const char *op);

#endif
