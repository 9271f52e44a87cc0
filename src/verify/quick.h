/* The sample of cases that --quick runs. */
#ifndef GGSCOPE_VERIFY_QUICK_H
#define GGSCOPE_VERIFY_QUICK_H

#include "node/case.h"

/* Keeps each op's first case and a few more, spread evenly over the rest. False if memory ran out. */
bool ggscope_quick_sample(struct ggscope_case_list *list);

#endif
