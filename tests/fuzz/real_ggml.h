/* The ggml and the catalogue that the fuzzers of cases and of nodes work on, and their libFuzzer entry points. */
#ifndef GGSCOPE_TESTS_REAL_GGML_H
#define GGSCOPE_TESTS_REAL_GGML_H

#include <stdio.h>

#include "catalog/catalog.h"
#include "ggml/build.h"
#include "ggml/guard.h"

size_t LLVMFuzzerMutate(uint8_t *data, size_t size, size_t capacity);
size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t capacity, unsigned seed);
int LLVMFuzzerInitialize(int *argc, char ***argv);
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static struct ggscope_build build;
static struct ggml_context *context; /* NULL if neither $GGSCOPE_GGML nor the system has a ggml */
static struct ggscope_case_list catalogue;

static inline void load_real_ggml(void)
{
    struct ggscope_error err;
    if (ggscope_build_load(NULL, &build, &err) != GGSCOPE_OK ||
        ggscope_catalog_list(&build.ggml, NULL, &catalogue, &err) != GGSCOPE_OK) {
        (void)fprintf(stderr, "fuzzing the text alone: %s\n", err.message);
        return;
    }
    ggscope_guard_install(&build.ggml);
    context = build.ggml.init((struct ggml_init_params){ .mem_size = 1 << 20, .no_alloc = true });
}

#endif
