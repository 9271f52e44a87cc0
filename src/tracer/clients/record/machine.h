/* Records what findings need to know of the process and its machine, so that a report works on another one. */
#ifndef GGSCOPE_TRACER_CLIENTS_RECORD_MACHINE_H
#define GGSCOPE_TRACER_CLIENTS_RECORD_MACHINE_H

#include "tracer/core/device.h"

/* Call it before the program starts, since some cut up their arguments in place. */
void ggscope_machine_keep_command(void);
/* After that, once: for GGSCOPE_FACT_UNSEEN_RUNNERS. */
void ggscope_machine_count_unseen_runner(void);
/* Its command line, its libraries, and the GPU backends and devices that it could have used. */
void ggscope_machine_record_process(void);
/* The CPU backend's features, or a GPU's driver and memory. */
void ggscope_machine_record_device(const struct ggscope_tracer_device *device);
/* After a graph on the CPU, when the threads exist. The count is 0 if it was not seen. Quick unless it is the
 * largest so far. */
void ggscope_machine_record_threads(int thread_count);

#endif
