/* A long sum in f16 may correctly lose more than a dropped term would. So the factors of long products are drawn from a
 * few multiples of one step, which every order of summing adds exactly, and the tolerance need not grow. */
#ifndef GGSCOPE_REFERENCE_GRID_H
#define GGSCOPE_REFERENCE_GRID_H

#include "reference/op.h"

#define GGSCOPE_GRID_STEP 0.125

/* The most steps that a factor of this planned job may lie from zero; 0 if its factors are not drawn from the grid. */
int ggscope_grid_levels(const struct ggscope_job *job);
/* Whether a bound job's factors are on the grid. They are not when they come from another node. */
bool ggscope_grid_holds(struct ggscope_job *job);

#endif
