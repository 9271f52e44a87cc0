/* A matrix straight from a ggml build, with no file between. */
#ifndef GGSCOPE_SUPPORT_PROBE_MATRIX_H
#define GGSCOPE_SUPPORT_PROBE_MATRIX_H

#include "results/matrix.h"

/* Like ggscope_matrix_load, but if `path` is a ggml build, on what its devices say of the catalogue. */
enum ggscope_status ggscope_matrix_load_or_probe(const char *path, const struct ggscope_matrix_options *options,
                                                 struct ggscope_matrix **out, struct ggscope_error *err);

#endif
