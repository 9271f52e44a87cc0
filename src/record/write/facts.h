/* Recording facts and commands. What writer.h says of handles holds here too. */
#ifndef GGSCOPE_RECORD_WRITE_FACTS_H
#define GGSCOPE_RECORD_WRITE_FACTS_H

#include "record/format.h"

/* Its number starts as 0. `name` is one of record/facts.h. */
struct ggscope_record_fact *ggscope_record_fact(const char *subject, const char *name, const char *text);
/* Gives the number as it was before. */
uint64_t ggscope_record_fact_add(struct ggscope_record_fact *fact, uint64_t amount);
/* Keeps the largest number that it was given. */
void ggscope_record_fact_raise(struct ggscope_record_fact *fact, uint64_t number);
/* Keeps the first. */
void ggscope_record_fact_set(struct ggscope_record_fact *fact, uint64_t number);

/* These take any live file, since the launcher uses them too. Lists end in NULL, and credentials are hidden. A list of
 * more than GGSCOPE_TRACE_WORDS_LIMIT bytes is left out. */
void ggscope_record_words(struct ggscope_trace_header *file, enum ggscope_word_list list, const char *const *words);
/* Stores those of this process's variables that ggscope_variable_is_recorded accepts. `settings` come first. */
void ggscope_record_variables(struct ggscope_trace_header *file, enum ggscope_word_list list,
                              const char *const *settings);

/* Whether the variable, as NAME or NAME=VALUE, is one that steers ggml, a GPU's driver or a known program. */
bool ggscope_variable_is_recorded(const char *variable);

#endif
