/* The file that llama.cpp's test-export-graph-ops writes and test-backend-ops reads with --test-file. A line is one
 * node:
 *
 *   OP TYPE NE0 NE1 NE2 NE3  COUNT PARAMETER...  COUNT (TYPE NE0 NE1 NE2 NE3 NB0 NB1 NB2 NB3)...  NAME
 *
 * Its numbers for ops are those of one build, so it is read where that build is loaded. */
#ifndef GGSCOPE_SELECTION_TEST_FILE_H
#define GGSCOPE_SELECTION_TEST_FILE_H

#include "ggml/binding.h"
#include "node/case.h"

#define GGSCOPE_TEST_FILE_MAX_BYTES (16 << 20)

/* Appends the file's text as UTF-8. */
enum ggscope_status ggscope_test_file_load(const char *path, struct ggscope_text *out, struct ggscope_error *err);

/* Appends each node as the tester prints it, and takes lines in that form too. A line that cannot be read adds a line
 * to `warnings`, and a file with no node is an error. Needs ggml/guard.h installed. */
enum ggscope_status ggscope_test_file_read(const struct ggscope_ggml *ggml, const char *path, const char *text,
                                           struct ggscope_case_list *out, struct ggscope_text *warnings,
                                           struct ggscope_error *err);

#endif
