/* CSV among other lines. The caller looks at how a line splits before accepting it as a record, so that a log line
 * with a stray quote costs that line alone, while a real quoted field may still hold line breaks. */
#ifndef GGSCOPE_RESULTS_CSV_H
#define GGSCOPE_RESULTS_CSV_H

#include "results/csv_source.h"

#define GGSCOPE_CSV_MAX_FIELDS 256
#define GGSCOPE_CSV_MAX_LINE (1 << 20)

/* Without its quotes and the spaces around it. */
struct ggscope_csv_field {
    char *text; /* NUL-terminated only once the record is accepted */
    size_t size;
    bool quoted;
    bool has_doubled_quotes;
};

struct ggscope_csv {
    bool may_be_unfinished; /* set before opening; see ggscope_source_open */
    /* From ggscope_csv_next: */
    size_t line_number;
    char *line; /* NULL at the end of the file */
    size_t line_size;

    /* From ggscope_csv_split: */
    struct ggscope_csv_field fields[GGSCOPE_CSV_MAX_FIELDS];
    size_t field_count; /* of a malformed line, the fields before the fault */
    size_t extra_lines; /* line breaks inside quotes */
    bool terminated;    /* a line break follows the record */

    /* The reader's own: */
    const char *path;
    struct ggscope_source *source;
    char *buffer, *next, *end, *record_end;
    char newline;
    bool exhausted;
    bool plain_ascii; /* the buffer has no NUL and nothing to recode */
    struct ggscope_text recoded;
};

/* `csv` starts from { 0 }, and is closed whether or not this succeeds. */
enum ggscope_status ggscope_csv_open(struct ggscope_csv *csv, const char *path, struct ggscope_error *err);
void ggscope_csv_close(struct ggscope_csv *csv);

/* Moves to the next line. */
enum ggscope_status ggscope_csv_next(struct ggscope_csv *csv, struct ggscope_error *err);
/* Splits the record that starts on this line, and changes no text. False if its quotes are malformed,
 * or it holds a NUL. */
bool ggscope_csv_split(struct ggscope_csv *csv, char separator);
/* Turns the fields into strings, and moves past the record's further lines. False if memory ran out. */
bool ggscope_csv_accept(struct ggscope_csv *csv);

#endif
