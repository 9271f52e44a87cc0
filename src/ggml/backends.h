/* Loading a build's backends: those linked to libggml, loadable modules, and either kind where libggml is absent. */
#ifndef GGSCOPE_GGML_BACKENDS_H
#define GGSCOPE_GGML_BACKENDS_H

#include "ggml/build.h"

/* Fills in the devices and warnings. `library` is the path of the libggml-base that is already bound. */
void ggscope_backends_load(struct ggscope_build *build, const char *library);

#endif
