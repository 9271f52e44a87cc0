/* Running a split whole and in pieces, from the same starting state. */
#ifndef GGSCOPE_TRACER_CLIENTS_CHECK_RUN_H
#define GGSCOPE_TRACER_CLIENTS_CHECK_RUN_H

#include "tracer/clients/check/pieces.h"

/* Start from the first six fields. Returns the status of the program's own call, whose results stay in memory. */
int ggscope_check_split_run(struct ggscope_check_split *split);

/* Tells the command what is under way, for the case of a crash. */
void ggscope_check_mark(const struct ggscope_check_split *split, int32_t first, int32_t end,
                        enum ggscope_check_activity activity);
/* Computes the nodes from `first` up to `end` in one call, and waits. False if the backend failed. */
bool ggscope_check_compute(const struct ggscope_check_split *split, int32_t first, int32_t end);
/* The same with a call for each piece. */
bool ggscope_check_compute_pieces(const struct ggscope_check_split *split, int32_t first, int32_t end);
void ggscope_check_rewind(const struct ggscope_check_split *split);
/* Saves only the results that are needed after the nodes up to `end`, so most of the image is never touched. */
void ggscope_check_save_results(const struct ggscope_check_split *split, int32_t end, enum ggscope_check_image image);
/* From the starting state: computes and judges each piece, in place of any earlier verdicts, and saves the image. */
bool ggscope_check_judge_pieces(struct ggscope_check_split *split);

/* Compares the images of the two runs, and narrows down and records any disagreement. It may run the split again, and
 * then returns true. */
bool ggscope_check_reconcile(struct ggscope_check_split *split);

#endif
