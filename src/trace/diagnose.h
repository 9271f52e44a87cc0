/* Why a program's trace is empty. */
#ifndef GGSCOPE_TRACE_DIAGNOSE_H
#define GGSCOPE_TRACE_DIAGNOSE_H

#include "base/text.h"

struct ggscope_diagnosis {
    const char *why;    /* to follow the program's name */
    const char *advice; /* a sentence or two */
};

/* Looks at the executable that `program` names. */
struct ggscope_diagnosis ggscope_trace_diagnose(const char *program);

#endif
