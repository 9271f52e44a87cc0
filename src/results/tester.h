/* What test-backend-ops leaves in files besides plain rows: its console log, and the oddities of its test mode's CSV.
 * For the reader's own files. */
#ifndef GGSCOPE_RESULTS_TESTER_H
#define GGSCOPE_RESULTS_TESTER_H

#include "results/layout.h"

/* The tester prints a failure's figures on the line of its row, in front. Moves them from the line into `figures`. */
void ggscope_tester_take_figures(struct ggscope_csv *csv, struct ggscope_text *figures);

/* Sets the claim and verdict of a row of the test mode, from its `supported` claim and its message. */
void ggscope_tester_read_verdict(const struct ggscope_csv_field *message, struct ggscope_result_row *row);

/* A refusal's backend_name lists those that refused, and the CPU, which is the reference, may be the only one. Makes it
 * the device under test; `tested` is that of the rows before, or empty. Returns NULL, or why the row is of no use. */
const char *ggscope_tester_find_device(struct ggscope_csv_field *device, const struct ggscope_text *tested,
                                       struct ggscope_result_row *row);

/* Hands the cases of a log to the reader, each once. */
enum ggscope_status ggscope_tester_deliver_log(const struct ggscope_case_list *cases, const char *path,
                                               const struct ggscope_result_reader *reader, struct ggscope_error *err);

#endif
