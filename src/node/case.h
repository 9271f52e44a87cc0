/* A case is a recipe in upstream's keys, written OP(key=value,...). Lists hold cases and nodes alike, as text. */
#ifndef GGSCOPE_NODE_CASE_H
#define GGSCOPE_NODE_CASE_H

#include "base/intern.h"
#include "base/text.h"

struct ggscope_case {
    const char *op;     /* a result file's op_name */
    const char *params; /* its op_params */
    uint64_t count;     /* how often a workload ran it; otherwise 1 */
};

/* Start from { 0 }. It owns its strings. */
struct ggscope_case_list {
    struct ggscope_case *items;
    size_t count;
    size_t capacity;
    struct ggscope_intern strings;
};

/* Copies the strings. False if memory ran out. */
bool ggscope_case_list_add(struct ggscope_case_list *list, const char *op, const char *params, uint64_t count);
/* Adds a bare "OP", or each "OP(key=value,...)" of a text that was typed or pasted. Having none is an error. */
enum ggscope_status ggscope_case_list_add_text(struct ggscope_case_list *list, const char *text,
                                               struct ggscope_error *err);
/* The same for a line of a log or a list, which may hold none. GGSCOPE_ERR_INPUT says that a case in it is cut off. */
enum ggscope_status ggscope_case_list_add_line(struct ggscope_case_list *list, const char *line, size_t size,
                                               struct ggscope_error *err);
void ggscope_case_list_free(struct ggscope_case_list *list);

/* A list as one message to or from a worker. Decoding appends. */
void ggscope_case_list_encode(const struct ggscope_case_list *list, struct ggscope_text *out);
bool ggscope_case_list_decode(struct ggscope_case_list *list, const char *bytes, size_t size);

#endif
