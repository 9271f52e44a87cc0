/* Asking the program's devices about the nodes of one of its graphs. */
#ifndef GGSCOPE_TRACER_CLIENTS_SUPPORT_QUESTIONS_H
#define GGSCOPE_TRACER_CLIENTS_SUPPORT_QUESTIONS_H

#include "tracer/core/offer.h"

/* Sends the devices, the distinct nodes with work, and each answer. Calls must not overlap. */
void ggscope_questions_ask(const struct ggscope_offer *offer);

#endif
