/* HTTP with a server that this process has started, on 127.0.0.1 and nowhere else. */
#ifndef GGSCOPE_SEARCH_LOOPBACK_H
#define GGSCOPE_SEARCH_LOOPBACK_H

#include <jansson.h>

#include "search/process.h"

#define GGSCOPE_LOOPBACK "127.0.0.1"

/* A port that nothing uses now. */
enum ggscope_status ggscope_loopback_port(int *out, struct ggscope_error *err);
/* Asks for `path` until the server answers with 200. False if it stopped running first. */
bool ggscope_loopback_await(struct ggscope_quiet_process *server, int port, const char *path);
/* GET, or POST if there is a `body`, whose reference it takes. NULL if no JSON came back. */
json_t *ggscope_loopback_request(struct ggscope_quiet_process *server, int port, const char *path, json_t *body);
/* The same for a body of any media type. */
json_t *ggscope_loopback_post(struct ggscope_quiet_process *server, int port, const char *path, const char *type,
                              const struct ggscope_text *body);

#endif
