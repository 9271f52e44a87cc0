/* Writing the file of record/answers.h. */
#ifndef GGSCOPE_TRACER_CLIENTS_SUPPORT_MESSAGES_H
#define GGSCOPE_TRACER_CLIENTS_SUPPORT_MESSAGES_H

#include "base/text.h"
#include "record/answers.h"

/* Whether the environment names a file. */
bool ggscope_answers_are_wanted(void);
/* Fields that are NULL count as empty. */
void ggscope_answers_format(enum ggscope_answer_kind kind, const char *const fields[GGSCOPE_ANSWER_FIELDS],
                            struct ggscope_text *out);
/* Safe in a signal handler. */
void ggscope_answers_write(const struct ggscope_text *message);
void ggscope_answers_send(enum ggscope_answer_kind kind, const char *const fields[GGSCOPE_ANSWER_FIELDS]);

#define GGSCOPE_ANSWER(kind, ...) \
    ggscope_answers_send(GGSCOPE_ANSWER_##kind, (const char *[GGSCOPE_ANSWER_FIELDS]){ __VA_ARGS__ })

#endif
