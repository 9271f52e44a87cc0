/* Any bytes as a result file: through the reader, the matrix, the page and its check, diff and gaps. */
#include <string.h>

#include "as_file.h"
#include "results/diff.h"
#include "results/gaps.h"
#include "results/matrix_json.h"
#include "results/page.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static enum ggscope_status check_row(void *context, const struct ggscope_result_row *row, struct ggscope_error *err)
{
    (void)err;
    size_t *previous_line = context;
    require(*row->op && strlen(row->params) == row->params_size);
    require(!row->fields || (row->line > *previous_line && ggscope_result_field(row, "op_name") == row->op));
    *previous_line = row->line;
    return GGSCOPE_OK;
}

static void check_matrix(const struct ggscope_matrix *matrix)
{
    struct ggscope_diff diff = { 0 };
    require(ggscope_diff_matrices(matrix, matrix, NULL, &diff));
    for (size_t kind = 0; kind < GGSCOPE_CHANGE_KINDS; kind++)
        require(diff.lists[kind].count == 0);
    ggscope_diff_free(&diff);

    struct ggscope_gaps gaps = { 0 };
    require(ggscope_gaps_find(matrix, &matrix->backends[0], &gaps));
    ggscope_gaps_free(&gaps);
    json_decref(ggscope_matrix_ops_json(matrix, false));
    json_decref(ggscope_matrix_cases_json(matrix));

    struct ggscope_text page = { 0 };
    struct ggscope_page_check check = { 0 };
    ggscope_page_write(matrix, false, &page);
    require(ggscope_page_check(as_file(page.data, page.size), &page, &check, NULL) == GGSCOPE_OK && check.has_table);
    ggscope_page_check_free(&check);
    ggscope_text_free(&page);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    const char *path = as_file(data, size);
    size_t previous_line = 0;
    const struct ggscope_result_reader reader = {
        .row = check_row, .context = &previous_line, .cases_only = size & 1, .unfinished = size & 2
    };
    ggscope_results_read_file(path, &reader, NULL);

    const struct ggscope_matrix_options options = { .keep_cases = true };
    struct ggscope_matrix *matrix = NULL;
    if (ggscope_matrix_load(&path, 1, &options, &matrix, NULL) == GGSCOPE_OK)
        check_matrix(matrix);
    ggscope_matrix_free(matrix);
    return 0;
}
