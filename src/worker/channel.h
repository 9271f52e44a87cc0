/* The worker's side of worker/worker.h. */
#ifndef GGSCOPE_WORKER_CHANNEL_H
#define GGSCOPE_WORKER_CHANNEL_H

#include "ggml/build.h"

struct ggscope_channel;

/* What a worker runs once ggml is loaded and ggml/guard.h is installed. The process ends when it returns. */
typedef void (*ggscope_job)(const struct ggscope_build *build, struct ggscope_channel *channel);

/* Waits for the next message and replaces the content of `message`. False once the command has closed the channel. */
bool ggscope_channel_receive(struct ggscope_channel *channel, struct ggscope_text *message);
bool ggscope_channel_send(struct ggscope_channel *channel, const void *bytes, size_t size);
/* See ggscope_worker_shared. */
void *ggscope_channel_shared(struct ggscope_channel *channel);

/* A worker is started as: ggscope --worker JOB plain|details [GGML_PATH] */
#define GGSCOPE_WORKER_OPTION "--worker"

/* A worker's main function: loads ggml, describes it to the command, and runs the job. `words` are those
 * above from --worker on, ending in NULL. */
_Noreturn void ggscope_channel_serve(ggscope_job job, const struct ggscope_build_use *use, char *const *words);

#endif
