#include "tracer/attach/tables_slots.h"

#include <string.h>

#include "base/array.h"

#define EIGHT(X, high) X(high##0) X(high##1) X(high##2) X(high##3) X(high##4) X(high##5) X(high##6) X(high##7)
#define WORDS(X) EIGHT(X, 00) EIGHT(X, 01) EIGHT(X, 02) EIGHT(X, 03) EIGHT(X, 04) /* in octal */
#define WORD_COUNT 40

typedef intptr_t (*stub)(void);

/* The words that were called since the last look. */
static int called[WORD_COUNT];
static size_t called_count;
static intptr_t stub_result;

static intptr_t note_call(int word)
{
    if (called_count < WORD_COUNT)
        called[called_count++] = word;
    return stub_result;
}

#define DEFINE_STUB(word)             \
    static intptr_t stub_##word(void) \
    {                                 \
        return note_call(word);       \
    }
WORDS(DEFINE_STUB)

#define NAME_STUB(word) stub_##word,
static const stub stubs[WORD_COUNT] = { WORDS(NAME_STUB) };

struct stand_in {
    stub words[WORD_COUNT];
};

static void *fill(struct stand_in *stand_in)
{
    memcpy(stand_in->words, stubs, sizeof stubs);
    called_count = 0;
    stub_result = 0;
    return stand_in;
}

/* `field` is what a getter read from the stand-in: the first thing after the table. Clears all from there on, so that
 * no flag is set, and gives its number. */
static int cut_at(struct stand_in *stand_in, const void *field)
{
    for (int word = 0; word < WORD_COUNT; word++) {
        if (memcmp((const void *)&stubs[word], (const void *)&field, sizeof field) == 0) {
            memset((void *)&stand_in->words[word], 0, (size_t)(WORD_COUNT - word) * sizeof field);
            return word;
        }
    }
    return GGSCOPE_NO_SLOT;
}

/* The word that was called first, if there were `expected` calls. */
static int take(size_t expected)
{
    int word = called_count == expected ? called[0] : GGSCOPE_NO_SLOT;

    called_count = 0;
    return word;
}

/* Evaluates the call unless ggml lacks the function, and gives the slot that it went through. */
#define SLOT_OF(function, ...) ((function) ? ((void)(function)(__VA_ARGS__), take(1)) : GGSCOPE_NO_SLOT)

/* A tensor of one float. ggml reads no further than `data` here. */
static struct ggml_tensor one_float(void *buffer, float *value)
{
    return (struct ggml_tensor){
        .type = GGSCOPE_TYPE_F32, .buffer = buffer, .ne = { 1, 1, 1, 1 }, .nb = { 4, 4, 4, 4 }, .data = value
    };
}

static void find_in_backend(const struct ggscope_ggml *ggml, const struct ggscope_table_wrappers *wrappers,
                            struct ggscope_table_slots *slots)
{
    struct stand_in stand_in;
    struct ggml_backend *backend = fill(&stand_in);
    float value = 0;
    struct ggml_tensor source = one_float(NULL, &value);
    struct ggml_tensor destination = source;

    if (cut_at(&stand_in, ggml->backend_get_device(backend)) == GGSCOPE_NO_SLOT || !ggml->backend_graph_compute)
        return;
    slots->synchronize = SLOT_OF(ggml->backend_synchronize, backend);
    slots->free = SLOT_OF(ggml->backend_free, backend);
    ggml->backend_graph_compute(backend, NULL);
    slots->graph_compute = take(2); /* and then it waits */
    slots->set_tensor_async = SLOT_OF(wrappers->set_async, backend, &destination, &value, 0, sizeof value);
    slots->get_tensor_async = SLOT_OF(wrappers->get_async, backend, &source, &value, 0, sizeof value);
    stub_result = true; /* the copy was made */
    slots->copy_tensor_async = SLOT_OF(wrappers->copy_async, backend, backend, &source, &destination);
}

static void find_in_buffer(const struct ggscope_ggml *ggml, const struct ggscope_table_wrappers *wrappers,
                           struct ggscope_table_slots *slots)
{
    struct stand_in stand_in;
    struct stand_in empty_type = { 0 }; /* without is_host, its memory is a device's */
    struct ggml_backend_buffer_type *type = fill(&stand_in);

    if (cut_at(&stand_in, ggml->backend_buft_get_device(type)) != GGSCOPE_NO_SLOT)
        slots->alloc_buffer = SLOT_OF(ggml->backend_buft_alloc_buffer, type, 64);

    struct ggml_backend_buffer *buffer = fill(&stand_in);
    int type_word = cut_at(&stand_in, ggml->backend_buffer_get_type(buffer));
    float value = 0;
    struct ggml_tensor source = one_float(buffer, &value);
    struct ggml_tensor destination = source;

    if (type_word == GGSCOPE_NO_SLOT)
        return;
    type = (struct ggml_backend_buffer_type *)&empty_type;
    memcpy((void *)&stand_in.words[type_word], (const void *)&type, sizeof stand_in.words[0]);
    slots->set_tensor = SLOT_OF(ggml->backend_tensor_set, &destination, &value, 0, sizeof value);
    slots->get_tensor = SLOT_OF(ggml->backend_tensor_get, &source, &value, 0, sizeof value);
    stub_result = true;
    slots->copy_tensor = SLOT_OF(wrappers->copy, &source, &destination);
}

static bool all_differ(const int *words, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        for (size_t j = 0; j < i; j++) {
            if (words[i] != GGSCOPE_NO_SLOT && words[i] == words[j])
                return false;
        }
    }
    return true;
}

enum ggscope_status ggscope_table_slots_find(const struct ggscope_ggml *ggml,
                                             const struct ggscope_table_wrappers *wrappers,
                                             struct ggscope_table_slots *out, struct ggscope_error *err)
{
    struct ggscope_table_slots slots;
    struct stand_in stand_in;

    memset(&slots, GGSCOPE_NO_SLOT, sizeof slots);
    slots.get_device = SLOT_OF(ggml->backend_reg_dev_get, fill(&stand_in), 0);
    slots.init_backend = SLOT_OF(ggml->backend_dev_init, fill(&stand_in), NULL);
    find_in_backend(ggml, wrappers, &slots);
    if (ggscope_ggml_has(ggml, GGSCOPE_FEATURE_BUFFERS))
        find_in_buffer(ggml, wrappers, &slots);

    const int of_backend[] = { slots.graph_compute,    slots.synchronize,      slots.free,
                               slots.set_tensor_async, slots.get_tensor_async, slots.copy_tensor_async };
    const int of_buffer[] = { slots.set_tensor, slots.get_tensor, slots.copy_tensor };
    if (slots.graph_compute == GGSCOPE_NO_SLOT || slots.synchronize == GGSCOPE_NO_SLOT || slots.free == GGSCOPE_NO_SLOT)
        return ggscope_fail(err, GGSCOPE_ERR_LOAD, "this ggml does not call its backends through a table as expected");
    if (!all_differ(of_backend, GGSCOPE_COUNT(of_backend)) || !all_differ(of_buffer, GGSCOPE_COUNT(of_buffer)))
        return ggscope_fail(err, GGSCOPE_ERR_LOAD, "this ggml calls one slot of its backends' tables for two things");
    *out = slots;
    return GGSCOPE_OK;
}
