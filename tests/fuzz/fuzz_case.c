/* Feeds text to the case parser and, if $GGSCOPE_GGML or the system has a ggml, to the builders. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "case_property.h"
#include "real_ggml.h"

int LLVMFuzzerInitialize(int *argc, char ***argv)
{
    (void)argc;
    (void)argv;
    load_real_ggml();
    return 0;
}

/* Now and then starts afresh from a case of the catalogue, so that no corpus is needed to reach every builder. */
size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t capacity, unsigned seed)
{
    if (catalogue.count > 0 && seed % 8 == 0) {
        const struct ggscope_case *item = &catalogue.items[seed / 8 % catalogue.count];
        int length = snprintf((char *)data, capacity, "%s(%s)", item->op, item->params);
        size = (size_t)length < capacity ? (size_t)length : capacity;
    }
    return LLVMFuzzerMutate(data, size, capacity);
}

static void require(bool condition, const char *flaw)
{
    if (condition)
        return;
    (void)fprintf(stderr, "%s\n", flaw);
    abort();
}

static void try_case(const struct ggscope_case_list *list)
{
    const struct ggscope_case *item = &list->items[0];
    struct ggscope_text message = { 0 };
    struct ggscope_case_list copy = { 0 };
    ggscope_case_list_encode(list, &message);
    require(ggscope_case_list_decode(&copy, message.data, message.size) && copy.count == 1 &&
                strcmp(copy.items[0].op, item->op) == 0 && strcmp(copy.items[0].params, item->params) == 0,
            "the case changed on its way to a worker");
    ggscope_case_list_free(&copy);
    ggscope_text_free(&message);

    if (!context) {
        (void)ggscope_catalog_check(item->op, item->params, NULL);
        return;
    }
    build.ggml.reset(context);
    const char *flaw = case_flaw(&build.ggml, context, item->op, item->params);
    require(!flaw, flaw);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct ggscope_text text = { 0 };
    struct ggscope_case_list list = { 0 };
    ggscope_text_add_bytes(&text, data, size);
    if (ggscope_case_list_add_text(&list, ggscope_text_string(&text), NULL) == GGSCOPE_OK)
        try_case(&list);
    (void)ggscope_case_list_decode(&list, (const char *)data, size);
    ggscope_case_list_free(&list);
    ggscope_text_free(&text);
    return 0;
}
