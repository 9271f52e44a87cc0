/* Keeping users' text as text. Each function appends valid UTF-8, with U+FFFD for a byte that is not. */
#ifndef GGSCOPE_OUTPUT_ESCAPE_H
#define GGSCOPE_OUTPUT_ESCAPE_H

#include <jansson.h>

#include "base/text.h"

/* A spreadsheet takes a field for a formula if one of these starts it, or follows any run of the others. */
#define GGSCOPE_CSV_FORMULA_STARTS "=+-@\t\r"
#define GGSCOPE_CSV_BEFORE_FORMULA "' \n"

/* Control characters become visible, so that they cannot drive the terminal. Only JSON has escapes of its own. */
void ggscope_escape_console(struct ggscope_text *out, const char *text);
/* The same, but tabs and line breaks stay. */
void ggscope_escape_lines(struct ggscope_text *out, const char *text);
/* Safe in a table cell or a paragraph. Names such as MUL_MAT stay as they are. */
void ggscope_escape_markdown(struct ggscope_text *out, const char *text);
/* A quoted field. One that a spreadsheet would take for a formula gets a leading apostrophe. */
void ggscope_escape_csv(struct ggscope_text *out, const char *text);
/* A quoted string that is also safe inside an HTML script element. */
void ggscope_escape_json(struct ggscope_text *out, const char *text);
/* Makes JSON on one line as safe. In it, '<' and control characters can stand only inside strings. */
void ggscope_escape_dumped_json(struct ggscope_text *out, const char *json);
/* A quoted literal. */
void ggscope_escape_sql(struct ggscope_text *out, const char *text);

/* Like json_string, which refuses invalid UTF-8. NULL gives JSON's null. */
json_t *ggscope_json_text(const char *text);
/* Takes over both references and gives the array back. NULL if either is NULL or memory ran out. */
json_t *ggscope_json_append(json_t *array, json_t *value);

/* The terminal columns that valid UTF-8 takes. */
size_t ggscope_display_width(const char *text);

#endif
