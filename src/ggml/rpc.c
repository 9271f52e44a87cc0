#include "ggml/rpc.h"

#include <stdio.h>
#include <string.h>

#include "ggml/traits.h"

bool ggscope_rpc_list_next(const char **list, char endpoint[GGSCOPE_RPC_ENDPOINT_SIZE])
{
    *list += strspn(*list, ", ");
    size_t length = strcspn(*list, ", ");
    snprintf(endpoint, GGSCOPE_RPC_ENDPOINT_SIZE, "%.*s", (int)length, *list);
    *list += length;
    return length > 0;
}

/* ggml cuts at the first colon, so it takes no IPv6 address. */
static bool is_endpoint(const char *text)
{
    const char *colon = strchr(text, ':');
    int64_t port = 0;
    return colon && colon != text && strlen(text) < GGSCOPE_RPC_ENDPOINT_SIZE - 1 &&
           ggscope_parse_integer(colon + 1, strlen(colon + 1), &port) && port >= 1 && port <= UINT16_MAX;
}

enum ggscope_status ggscope_rpc_check_list(const char *list, struct ggscope_error *err)
{
    char endpoint[GGSCOPE_RPC_ENDPOINT_SIZE];
    ggscope_rpc_list_next(&list, endpoint);
    do {
        if (!is_endpoint(endpoint))
            return ggscope_fail(err, GGSCOPE_ERR_INPUT,
                                "--rpc takes HOST:PORT,... with names or IPv4 addresses, and ports from 1 to 65535, "
                                "not '%s'",
                                endpoint);
    } while (ggscope_rpc_list_next(&list, endpoint));
    return GGSCOPE_OK;
}

enum ggscope_status ggscope_rpc_connect(struct ggscope_build *build, const char *endpoint, struct ggscope_error *err)
{
    const struct ggscope_ggml *ggml = &build->ggml;
    if (!build->rpc)
        return ggscope_fail(err, GGSCOPE_ERR_MISSING,
                            "--rpc needs ggml's RPC backend, and the build at %.400s has none that loads; "
                            "cmake -DGGML_RPC=ON builds it, and some systems have it as a package of its own",
                            build->identity.path);
    void *add_server = ggml->backend_reg_get_proc_address(build->rpc, "ggml_backend_rpc_add_server");
    if (!add_server)
        return ggscope_fail(err, GGSCOPE_ERR_MISSING,
                            "--rpc needs ggml_backend_rpc_add_server, and this build's RPC backend is older than that");

    struct ggml_backend_reg *server = ((struct ggml_backend_reg * (*)(const char *)) add_server)(endpoint);
    if (!server)
        return ggscope_fail(err, GGSCOPE_ERR_GGML, "it offers no device");
    for (size_t i = 0; i < ggml->backend_reg_dev_count(server); i++) {
        struct ggml_backend_device *device = ggml->backend_reg_dev_get(server, i);
        size_t index = 0;
        while (index < build->device_count && build->devices[index] != device) /* a server may be named twice */
            index++;
        if (index == GGSCOPE_MAX_DEVICES)
            return ggscope_fail(err, GGSCOPE_ERR_MISSING, "with %s there are more than %d devices", endpoint,
                                GGSCOPE_MAX_DEVICES);
        build->devices[index] = device;
        build->device_count += index == build->device_count;
    }
    return GGSCOPE_OK;
}

bool ggscope_rpc_accepts_anything(const struct ggscope_ggml *ggml, struct ggml_backend_device *device)
{
    if (!ggscope_traits_of_device(ggml, device)->is_remote)
        return false;
    bool can_ask =
        ggscope_ggml_has(ggml, GGSCOPE_FEATURE_GRAPH_BUILDING | GGSCOPE_FEATURE_CONTEXTS | GGSCOPE_FEATURE_BUILDERS);
    struct ggml_context *context =
        can_ask ? ggml->init((struct ggml_init_params){ 2 * ggml->tensor_overhead(), NULL, true }) : NULL;
    if (!context)
        return true; /* as it does in every release so far */
    struct ggml_tensor *integers = ggml->new_tensor_2d(context, GGSCOPE_TYPE_I32, 32, 32);
    bool is_accepted = ggml->backend_dev_supports_op(device, ggml->mul_mat(context, integers, integers));
    ggml->free(context);
    return is_accepted;
}

void ggscope_rpc_wait(const struct ggscope_ggml *ggml, struct ggml_backend *backend)
{
    ggscope_rpc_wait_for_device(ggml, ggml->backend_get_device(backend));
}

void ggscope_rpc_wait_for_device(const struct ggscope_ggml *ggml, struct ggml_backend_device *device)
{
    size_t free_bytes, total_bytes;
    /* A server takes requests in order, and this is the cheapest that it replies to. */
    if (device && ggml->backend_dev_memory && ggscope_traits_of_device(ggml, device)->is_remote)
        ggml->backend_dev_memory(device, &free_bytes, &total_bytes);
}
