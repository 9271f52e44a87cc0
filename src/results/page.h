/* The support table as a Markdown page, and checking a saved page against it. */
#ifndef GGSCOPE_RESULTS_PAGE_H
#define GGSCOPE_RESULTS_PAGE_H

#include "results/matrix.h"

/* Below the table, every line that states a result starts like this. */
#define GGSCOPE_PAGE_FACT "- **"
/* A row of the table once more, as ACCEPTED/PROBED. It only explains differences, so a page may lack it. */
#define GGSCOPE_PAGE_COUNTS "<!-- cases "
#define GGSCOPE_PAGE_CORNER "Operation"

/* With `upstream`, as llama.cpp's docs/ops.md has it: three states and the table alone. Check `out->failed`. */
void ggscope_page_write(const struct ggscope_matrix *matrix, bool upstream, struct ggscope_text *out);

/* Appends "Verified: CPU (90 of 95 passed). The other backends' claims were not checked.", or nothing if none was. */
void ggscope_matrix_describe_verified(const struct ggscope_matrix *matrix, struct ggscope_text *out);

/* What a cell shows: with `upstream`, not probed is folded into none. */
enum ggscope_matrix_support ggscope_page_support(const struct ggscope_matrix_tally *tally, bool upstream);

struct ggscope_page_difference {
    const char *op, *backend;  /* NULL for a line below the table */
    const char *saved, *fresh; /* NULL on the side that lacks it */
    const char *cases;         /* "28 of 36 accepted, now 28 of 55: more were probed"; NULL if the page has no counts */
    bool only_grew;            /* more cases were probed, and no fewer are accepted */
};

/* Start from { 0 }. */
struct ggscope_page_check {
    bool has_table;
    struct ggscope_page_difference *items; /* cells first */
    size_t count, cell_count, capacity;
    struct ggscope_intern strings;
};

/* Compares cells and facts. Prose, padding and line ends are free, so a formatter or a newer ggscope's wording does not
 * make a page stale. */
enum ggscope_status ggscope_page_check(const char *path, const struct ggscope_text *fresh,
                                       struct ggscope_page_check *out, struct ggscope_error *err);
void ggscope_page_check_free(struct ggscope_page_check *check);
/* Refuses to replace a file that holds no support table, so that `--write A.csv B.csv` cannot lose results. */
enum ggscope_status ggscope_page_save(const char *path, const struct ggscope_text *page, struct ggscope_error *err);

#endif
