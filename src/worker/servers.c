#include "worker/servers.h"

#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum ggscope_status ggscope_servers_connect(struct ggscope_build *build, char *shared, struct ggscope_error *err)
{
    const char *servers = getenv(GGSCOPE_RPC_VARIABLE);
    if (!servers || !servers[0])
        return GGSCOPE_OK;
    signal(SIGPIPE, SIG_IGN); /* so that ggml gets to say that the server is gone */
    for (const char *list = servers; ggscope_rpc_list_next(&list, shared);) {
        enum ggscope_status status = ggscope_rpc_connect(build, shared, err);
        if (status == GGSCOPE_ERR_MISSING)
            return status;
        if (status != GGSCOPE_OK) {
            fprintf(stderr, "%s\n", err->message);
            _exit(1);
        }
    }
    ggscope_copy_string(shared, GGSCOPE_RPC_ENDPOINT_SIZE, servers);
    return GGSCOPE_OK;
}

enum ggscope_status ggscope_servers_explain(const char *endpoint, const char *log, const char *ending,
                                            struct ggscope_error *err)
{
    static const char mismatch[] = "version mismatch: ";
    const char *version = strstr(log, mismatch);
    struct ggscope_error why;
    if (version) {
        version += strlen(mismatch);
        ggscope_error_set(&why, GGSCOPE_ERR_GGML,
                          "it speaks version %.*s of the protocol, which this ggml does not; use the same release of "
                          "ggml on both sides",
                          (int)strspn(version, "0123456789."), version);
    } else if (!ending) {
        ggscope_error_set(&why, GGSCOPE_ERR_GGML,
                          "it did not answer within %d s; it is out of reach, has hung, or is busy with another "
                          "client, since a server takes one at a time",
                          GGSCOPE_SERVER_TIMEOUT_S);
    } else if (strstr(log, "Failed to connect")) {
        ggscope_error_set(&why, GGSCOPE_ERR_GGML, "nothing accepts a connection there, so it is down or has ended");
    } else if (strstr(log, "hello exchange") || strstr(log, "Remote RPC server crashed")) {
        ggscope_error_set(&why, GGSCOPE_ERR_GGML,
                          "it hung up or sent something unexpected; it has ended, speaks another version of the "
                          "protocol, or is not ggml's server");
    } else {
        ggscope_error_set(&why, GGSCOPE_ERR_GGML, "%s", ending);
    }
    return ggscope_fail(err, GGSCOPE_ERR_GGML, "cannot use the RPC server %s: %s", endpoint, why.message);
}
