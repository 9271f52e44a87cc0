/* One line of the cache: FAMILY SHAPE key=value ..., as docs/tuning.md describes it. */
#ifndef GGSCOPE_TUNE_ENTRY_H
#define GGSCOPE_TUNE_ENTRY_H

#include "base/clock.h"
#include "tune/decision.h"
#include "tune/setting.h"

struct ggscope_entry {
    struct ggscope_setting setting;
    struct ggscope_decision decision;
    char date[GGSCOPE_DATE_SIZE];
};

/* Whether both are of one shape and one setting. */
bool ggscope_entry_is_about(const struct ggscope_entry *a, const struct ggscope_entry *b);

/* Appends the line and its newline. */
void ggscope_entry_format(const struct ggscope_entry *entry, struct ggscope_text *out);

enum ggscope_line {
    GGSCOPE_LINE_ENTRY,
    GGSCOPE_LINE_FOREIGN, /* well formed, but of a family or shape that this version does not know */
    GGSCOPE_LINE_DAMAGED
};

enum ggscope_line ggscope_entry_parse(const char *line, size_t size, struct ggscope_entry *out);

#endif
