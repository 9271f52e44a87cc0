/* Holding ggml/abi.h against the loaded build before any pointer read from a tensor is followed. */
#ifndef GGSCOPE_GGML_SELF_CHECK_H
#define GGSCOPE_GGML_SELF_CHECK_H

#include "ggml/binding.h"

/* Also fills in name_size and has_compute_flag. */
enum ggscope_status ggscope_ggml_self_check(struct ggscope_ggml *ggml, struct ggscope_error *err);

#endif
