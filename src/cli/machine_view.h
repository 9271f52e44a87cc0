/* The lines about a build and its devices that `devices` and the overview share. */
#ifndef GGSCOPE_CLI_MACHINE_VIEW_H
#define GGSCOPE_CLI_MACHINE_VIEW_H

#include "cli/command.h"

void ggscope_print_build(struct ggscope_printer *printer, const struct ggscope_machine *machine);
/* Warnings about devices, backends and modules. The machine must have been described with details. */
void ggscope_print_machine_warnings(struct ggscope_printer *printer, const struct ggscope_machine *machine);

#endif
