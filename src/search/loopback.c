#include "search/loopback.h"

#include <arpa/inet.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#define ANSWER_LIMIT_BYTES (16 << 20)

static struct sockaddr_in address_of(int port)
{
    return (struct sockaddr_in){ .sin_family = AF_INET,
                                 .sin_port = htons((uint16_t)port),
                                 .sin_addr.s_addr = htonl(INADDR_LOOPBACK) };
}

enum ggscope_status ggscope_loopback_port(int *out, struct ggscope_error *err)
{
    struct sockaddr_in address = address_of(0);
    socklen_t size = sizeof address;
    int probe = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
    bool is_bound = probe >= 0 && bind(probe, (struct sockaddr *)&address, size) == 0 &&
                    getsockname(probe, (struct sockaddr *)&address, &size) == 0;
    int failure = errno;
    if (probe >= 0)
        close(probe);
    *out = ntohs(address.sin_port);
    return is_bound ? GGSCOPE_OK
                    : ggscope_fail(err, GGSCOPE_ERR_IO, "found no port on " GGSCOPE_LOOPBACK ": %s", strerror(failure));
}

/* A server that does not read must not keep this process from its time limits. */
static bool send_all(struct ggscope_quiet_process *server, int connection, const struct ggscope_text *request)
{
    for (size_t sent = 0; sent < request->size;) {
        ssize_t count = send(connection, request->data + sent, request->size - sent, MSG_NOSIGNAL | MSG_DONTWAIT);
        if (count < 0 && ((errno != EAGAIN && errno != EINTR) || !ggscope_quiet_process_poll(server, -1)))
            return false;
        sent += count > 0 ? (size_t)count : 0;
    }
    return true;
}

/* With HTTP/1.0 an answer is not chunked, and ends where the connection does. */
static void exchange(struct ggscope_quiet_process *server, int port, const char *path, const char *type,
                     const struct ggscope_text *body, struct ggscope_text *answer)
{
    struct sockaddr_in address = address_of(port);
    struct ggscope_text request = { 0 };
    ggscope_text_printf(&request, "%s %s HTTP/1.0\r\nHost: " GGSCOPE_LOOPBACK ":%d\r\n", body ? "POST" : "GET", path,
                        port);
    if (body)
        ggscope_text_printf(&request, "Content-Type: %s\r\nContent-Length: %zu\r\n", type, body->size);
    ggscope_text_add(&request, "\r\n");
    if (body)
        ggscope_text_add_bytes(&request, ggscope_text_string(body), body->size);
    int connection = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
    bool is_open = connection >= 0 && !request.failed &&
                   connect(connection, (struct sockaddr *)&address, sizeof address) == 0 &&
                   send_all(server, connection, &request);
    while (is_open && answer->size < ANSWER_LIMIT_BYTES && ggscope_quiet_process_poll(server, connection)) {
        char bytes[65536];
        ssize_t count = recv(connection, bytes, sizeof bytes, MSG_DONTWAIT);
        if (count > 0)
            ggscope_text_add_bytes(answer, bytes, (size_t)count);
        is_open = count > 0 || (count < 0 && (errno == EAGAIN || errno == EINTR));
    }
    if (connection >= 0)
        close(connection);
    ggscope_text_free(&request);
}

bool ggscope_loopback_await(struct ggscope_quiet_process *server, int port, const char *path)
{
    bool is_ready = false;
    while (!is_ready && ggscope_quiet_process_poll(server, -1)) {
        struct ggscope_text answer = { 0 };
        exchange(server, port, path, NULL, NULL, &answer);
        const char *status = strchr(ggscope_text_string(&answer), ' ');
        is_ready = status && ggscope_starts_with(status, " 200");
        ggscope_text_free(&answer);
    }
    return is_ready;
}

json_t *ggscope_loopback_post(struct ggscope_quiet_process *server, int port, const char *path, const char *type,
                              const struct ggscope_text *body)
{
    struct ggscope_text answer = { 0 };
    exchange(server, port, path, type, body, &answer);
    const char *start = strstr(ggscope_text_string(&answer), "\r\n\r\n");
    json_t *result = start ? json_loads(start, JSON_ALLOW_NUL, NULL) : NULL;
    ggscope_text_free(&answer);
    return result;
}

json_t *ggscope_loopback_request(struct ggscope_quiet_process *server, int port, const char *path, json_t *body)
{
    struct ggscope_text bytes = { 0 };
    char *text = body ? json_dumps(body, JSON_COMPACT) : NULL;
    ggscope_text_add(&bytes, text ? text : "");
    json_t *result = ggscope_loopback_post(server, port, path, "application/json", body ? &bytes : NULL);
    ggscope_text_free(&bytes);
    free(text);
    json_decref(body);
    return result;
}
