/* The parts of the table's JSON document. Each function returns a new reference, or NULL if memory ran out. */
#ifndef GGSCOPE_RESULTS_MATRIX_JSON_H
#define GGSCOPE_RESULTS_MATRIX_JSON_H

#include <jansson.h>

#include "results/matrix.h"

json_t *ggscope_matrix_backends_json(const struct ggscope_matrix *matrix);
json_t *ggscope_matrix_devices_json(const struct ggscope_matrix *matrix);
json_t *ggscope_matrix_ops_json(const struct ggscope_matrix *matrix, bool upstream);

/* Every case, packed for the HTML page; the matrix needs `keep_cases`. For each op:
 *
 *   words     the distinct "key=value"s
 *   params    each case as the numbers of its words, with a space between cases
 *   answers   for each device a letter for each case: y, n, b (both), p (pass), w, c, t (timeout) or . (not asked)
 *   reasons   the distinct reasons, "" first
 *   why       for each device the number of each case's reason, or "" if it has none at all
 *
 * A number is written in base 32, lowest digit first, in the letters of base64url; 32 is added to all but its last. */
json_t *ggscope_matrix_cases_json(const struct ggscope_matrix *matrix);

#endif
