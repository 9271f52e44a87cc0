/* What unit tests share: cmocka, the real ggml, and scratch folders. SOURCE_DIR and BUILD_DIR are defined. */
#ifndef GGSCOPE_TESTS_HARNESS_H
#define GGSCOPE_TESTS_HARNESS_H

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "ggml/build.h"

/* main returns this: `return HARNESS_RUN(tests);` */
#define HARNESS_RUN(tests) harness_finish(cmocka_run_group_tests(tests, NULL, NULL))

#define assert_ok(status, err)                                      \
    do {                                                            \
        if ((status) != GGSCOPE_OK)                                 \
            harness_fail(__FILE__, __LINE__, (err)->message, NULL); \
    } while (0)

#define assert_contains(text, part) harness_check_contains(__FILE__, __LINE__, (text), (part))

/* llama.cpp 9222's ggml, or the build of .deps that $GGSCOPE_TEST_BUILD names, with ggml/guard.h installed and without
 * Vulkan devices. Skips the test if it is not there. */
const struct ggscope_build *harness_build(void);
/* Its folder, without loading it. */
const char *harness_build_path(void);
/* Its CPU device. */
struct ggml_backend_device *harness_cpu(void);
/* A no_alloc context with room for 1024 tensors and a graph, emptied by each call. Not to be freed. */
struct ggml_context *harness_context(void);

/* A path in a folder that is removed at the end. It stays valid for seven more calls. */
const char *harness_scratch(const char *name);

/* Skips the test, which in CI makes the program fail. */
_Noreturn void harness_skip(const char *why);

int harness_finish(int failure_count);
_Noreturn void harness_fail(const char *file, int line, const char *text, const char *missing_part);
void harness_check_contains(const char *file, int line, const char *text, const char *part);

#endif
