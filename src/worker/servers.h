/* A worker's connections to RPC servers. ggml aborts or waits for ever when one misbehaves, so the worker keeps the
 * server's name in the shared memory while it talks to it, and the command explains what then happens. */
#ifndef GGSCOPE_WORKER_SERVERS_H
#define GGSCOPE_WORKER_SERVERS_H

#include "ggml/rpc.h"

#define GGSCOPE_SERVER_TIMEOUT_S 5

/* In the worker: adds the devices of each server of --rpc. It exits if a server is at fault. `shared` is left naming
 * them all, for the caller to clear when it has described their devices. */
enum ggscope_status ggscope_servers_connect(struct ggscope_build *build, char *shared, struct ggscope_error *err);

/* In the command: the error for a worker that did not get past `endpoint`. `log` is what it printed, and `ending` how
 * it ended, or NULL if it still waits. */
enum ggscope_status ggscope_servers_explain(const char *endpoint, const char *log, const char *ending,
                                            struct ggscope_error *err);

#endif
