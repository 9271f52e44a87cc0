/* Why a program's trace is empty. */
#ifndef GGSCOPE_LAUNCH_DIAGNOSE_H
#define GGSCOPE_LAUNCH_DIAGNOSE_H

#include "base/text.h"

struct ggscope_diagnosis {
    const char *why;      /* to follow the program's name */
    const char *advice;   /* a sentence or two */
    bool is_out_of_reach; /* whatever it had been asked to do */
    bool has_ggml;        /* of one that is out of reach: it does not merely start other programs */
};

/* Looks at the executable that `program` names. */
struct ggscope_diagnosis ggscope_trace_diagnose(const char *program);

#endif
