/* Devices on other machines, through ggml's own RPC backend. */
#ifndef GGSCOPE_GGML_RPC_H
#define GGSCOPE_GGML_RPC_H

#include "ggml/build.h"

/* How --rpc reaches workers: a checked list. It is the command's own, and never taken from the user's environment. */
#define GGSCOPE_RPC_VARIABLE "GGSCOPE_WORKER_RPC"
#define GGSCOPE_RPC_ENDPOINT_SIZE 256

/* Whether `list` is HOST:PORT,... */
enum ggscope_status ggscope_rpc_check_list(const char *list, struct ggscope_error *err);
/* Copies the next HOST:PORT of a list and moves past it. False at the end. */
bool ggscope_rpc_list_next(const char **list, char endpoint[GGSCOPE_RPC_ENDPOINT_SIZE]);

/* Adds the server's devices to the build. GGSCOPE_ERR_MISSING if the build cannot use servers. ggml tells of other
 * failures on standard error, and may abort or wait for ever instead, so this is for workers. */
enum ggscope_status ggscope_rpc_connect(struct ggscope_build *build, const char *endpoint, struct ggscope_error *err);

/* Whether the device is remote and says yes to a node that no backend can run, so that its yes means nothing. */
bool ggscope_rpc_accepts_anything(const struct ggscope_ggml *ggml, struct ggml_backend_device *device);
/* To follow the name of such a device. */
#define GGSCOPE_RPC_ACCEPTS_ANYTHING "ggml's RPC backend says yes to every node, without asking the server"

/* Returns when a remote backend's server has finished all that it was sent, which ggml_backend_synchronize does not
 * wait for. It costs one round trip, and nothing on any other backend. */
void ggscope_rpc_wait(const struct ggscope_ggml *ggml, struct ggml_backend *backend);
void ggscope_rpc_wait_for_device(const struct ggscope_ggml *ggml, struct ggml_backend_device *device);

#endif
