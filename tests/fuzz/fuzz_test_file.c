/* Feeds text to the reader of --test-file, which needs the ggml of $GGSCOPE_GGML or the system. */
#include <stdlib.h>

#include "case_property.h"
#include "real_ggml.h"
#include "selection/test_file.h"

int LLVMFuzzerInitialize(int *argc, char ***argv)
{
    (void)argc;
    (void)argv;
    load_real_ggml();
    return 0;
}

/* Now and then starts afresh from a sound line with any op's number. */
size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t capacity, unsigned seed)
{
    if (seed % 8 == 0) {
        int length =
            snprintf((char *)data, capacity, "%u 0 8 2 1 1 1 %u 2 0 8 2 1 1 4 64 128 128 0 8 2 1 1 4 32 64 64 name\n",
                     seed / 8 % 104, seed / 1024 % 24);
        size = (size_t)length < capacity ? (size_t)length : capacity;
    }
    return LLVMFuzzerMutate(data, size, capacity);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct ggscope_text text = { 0 }, warnings = { 0 };
    struct ggscope_case_list list = { 0 };
    ggscope_text_add_bytes(&text, data, size);
    if (context)
        (void)ggscope_test_file_read(&build.ggml, "file", ggscope_text_string(&text), &list, &warnings, NULL);
    for (size_t i = 0; i < list.count; i++) {
        build.ggml.reset(context);
        const char *flaw = case_flaw(&build.ggml, context, list.items[i].op, list.items[i].params);
        if (flaw) {
            (void)fprintf(stderr, "%s\n", flaw);
            abort();
        }
    }
    ggscope_case_list_free(&list);
    ggscope_text_free(&text);
    ggscope_text_free(&warnings);
    return 0;
}
