#include "record/write/facts.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/array.h"
#include "base/secrets.h"
#include "record/write/history.h"
#include "record/write/store.h"

#define MOST_VARIABLES 256

struct ggscope_record_fact *ggscope_record_fact(const char *subject, const char *name, const char *text)
{
    struct ggscope_record_fact fact = {
        .head = { sizeof fact, GGSCOPE_RECORD_FACT, offsetof(struct ggscope_record_fact, number) - sizeof fact.head },
    };
    bool has_texts = ggscope_store && ggscope_store_text(subject, GGSCOPE_ROOM_REASONS, &fact.subject) &&
                     ggscope_store_text(name, GGSCOPE_ROOM_REASONS, &fact.name) &&
                     ggscope_store_text(text, GGSCOPE_ROOM_REASONS, &fact.text);
    return has_texts ? ggscope_store_record(&fact.head, GGSCOPE_ROOM_REASONS) : NULL;
}

uint64_t ggscope_record_fact_add(struct ggscope_record_fact *fact, uint64_t amount)
{
    if (!fact)
        return 0;
    GGSCOPE_HISTORY_TOUCH(fact);
    return __atomic_fetch_add(&fact->number, amount, __ATOMIC_RELAXED);
}

void ggscope_record_fact_raise(struct ggscope_record_fact *fact, uint64_t number)
{
    uint64_t known = fact ? __atomic_load_n(&fact->number, __ATOMIC_RELAXED) : number;
    while (known < number &&
           !__atomic_compare_exchange_n(&fact->number, &known, number, true, __ATOMIC_RELAXED, __ATOMIC_RELAXED)) {
    }
}

void ggscope_record_fact_set(struct ggscope_record_fact *fact, uint64_t number)
{
    uint64_t none = 0;
    if (fact)
        __atomic_compare_exchange_n(&fact->number, &none, number, false, __ATOMIC_RELAXED, __ATOMIC_RELAXED);
}

void ggscope_record_words(struct ggscope_trace_header *file, enum ggscope_word_list list, const char *const *words)
{
    static const char padding[8];
    struct ggscope_record_words record = { .head.kind = GGSCOPE_RECORD_WORDS, .list = list };
    struct ggscope_text bytes = { 0 };
    ggscope_text_add_bytes(&bytes, &record, sizeof record);
    for (; words[record.count] && bytes.size <= GGSCOPE_TRACE_WORDS_LIMIT; record.count++) {
        ggscope_secrets_hide(record.count ? words[record.count - 1] : NULL, words[record.count], &bytes);
        ggscope_text_add_char(&bytes, '\0');
    }
    ggscope_text_add_bytes(&bytes, padding, -bytes.size % sizeof padding);
    record.head.size = (uint32_t)bytes.size;
    if (file == ggscope_store && !ggscope_store_is_open())
        file = NULL;
    /* A small file needs its room for the nodes. */
    if (file && !bytes.failed && bytes.size <= GGSCOPE_TRACE_WORDS_LIMIT && bytes.size <= file->index_start / 16)
        ggscope_store_append(file, memcpy(bytes.data, &record, sizeof record), GGSCOPE_ROOM_NAMES);
    ggscope_text_free(&bytes);
}

static size_t name_size(const char *variable)
{
    return strcspn(variable, "=");
}

bool ggscope_variable_is_recorded(const char *variable)
{
    static const char *const prefixes[] = { "GGML_", "LLAMA_ARG_", "OLLAMA_" };
    static const char *const names[] = { "CUDA_VISIBLE_DEVICES", "HIP_VISIBLE_DEVICES", "ROCR_VISIBLE_DEVICES",
                                         /* the drivers' caches of compiled code */
                                         "CUDA_CACHE_DISABLE", "MESA_SHADER_CACHE_DISABLE", "__GL_SHADER_DISK_CACHE",
                                         /* llama-cpp-python's server */
                                         "N_GPU_LAYERS", "N_THREADS", "N_THREADS_BATCH", "N_BATCH", "N_UBATCH",
                                         "FLASH_ATTN", "OFFLOAD_KQV", "TYPE_K", "TYPE_V" };
    for (size_t i = 0; i < GGSCOPE_COUNT(prefixes); i++)
        if (ggscope_starts_with(variable, prefixes[i]))
            return true;
    for (size_t i = 0; i < GGSCOPE_COUNT(names); i++)
        if (name_size(variable) == strlen(names[i]) && ggscope_starts_with(variable, names[i]))
            return true;
    return false;
}

void ggscope_record_variables(struct ggscope_trace_header *file, enum ggscope_word_list list,
                              const char *const *settings)
{
    const char *const *sources[] = { settings, (const char *const *)environ };
    const char *kept[MOST_VARIABLES + 1];
    size_t count = 0;
    for (size_t i = 0; i < GGSCOPE_COUNT(sources); i++) {
        for (const char *const *variable = sources[i]; variable && *variable && count < MOST_VARIABLES; variable++) {
            bool is_wanted = strchr(*variable, '=') && ggscope_variable_is_recorded(*variable);
            for (size_t j = 0; is_wanted && j < count; j++)
                is_wanted = strncmp(kept[j], *variable, name_size(*variable) + 1) != 0;
            if (is_wanted)
                kept[count++] = *variable;
        }
    }
    kept[count] = NULL;
    ggscope_record_words(file, list, kept);
}
