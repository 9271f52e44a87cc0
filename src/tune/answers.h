/* The decisions that a tuner knows, each beside its public form. Any thread may call these at any time. */
#ifndef GGSCOPE_TUNE_ANSWERS_H
#define GGSCOPE_TUNE_ANSWERS_H

#include <pthread.h>
#include <stdatomic.h>

#include "base/intern.h"
#include "tune/decision.h"

/* Has no padding. */
struct ggscope_question {
    struct ggscope_tune_shape shape;
    int64_t mode;
    uint64_t set_hash; /* 0, or what stands for the shapes and weights of an overall choice */
    uint64_t bucket;   /* not 0 if `shape` is a bucket's; it then also tells what the memory limit rules out */
};

/* It never moves, and nothing but `was_given` changes. */
struct ggscope_tune_answer {
    struct ggscope_decision decision;
    struct ggscope_choice first; /* for the first caller who gets it */
    struct ggscope_choice again; /* for the others: the same, but cached */
    atomic_bool was_given;
    struct ggscope_candidate candidates[2];
    char shape[GGSCOPE_SHAPE_TEXT_SIZE];
};

/* Start from { .lock = PTHREAD_MUTEX_INITIALIZER }. */
struct ggscope_answers {
    pthread_mutex_t lock;
    struct ggscope_intern questions;
    struct ggscope_tune_answer **items; /* by the question's number */
    size_t capacity;
};

/* NULL if there is none. */
struct ggscope_tune_answer *ggscope_answers_find(struct ggscope_answers *answers,
                                                 const struct ggscope_question *question);
/* The first answer to a question stands, and is what this returns. NULL if memory ran out. */
struct ggscope_tune_answer *ggscope_answers_add(struct ggscope_answers *answers,
                                                const struct ggscope_question *question,
                                                const struct ggscope_decision *decision);
void ggscope_answers_free(struct ggscope_answers *answers);

#endif
