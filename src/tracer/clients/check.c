/* The tracer's end of `verify -- PROGRAM`. Judging needs more than libc, so it is in a library beside this one. */
#include <errno.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "os/loader.h"
#include "record/check_log.h"
#include "tracer/clients/check/client.h"
#include "tracer/core/session.h"

static const struct ggscope_client *checker;
static struct ggscope_error failure;

static void open_library(void)
{
    struct ggscope_os_object tracer = { 0 };
    char path[PATH_MAX + sizeof GGSCOPE_CHECK_LIBRARY];
    int saved_errno = errno;

    ggscope_os_object_at(&checker, &tracer);
    (void)snprintf(path, sizeof path, "%.*s" GGSCOPE_CHECK_LIBRARY, (int)(basename(tracer.path) - tracer.path),
                   tracer.path);

    void *library = ggscope_os_library_open(path, GGSCOPE_OS_LOCAL);
    void *open = library ? ggscope_os_symbol("ggscope_check_open", library) : NULL;
    if (open)
        checker = ((__typeof__(ggscope_check_open) *)ggscope_os_function_at(open))(&ggscope_session.ggml, &failure);
    else
        ggscope_error_set(&failure, GGSCOPE_ERR_LOAD, "%s", ggscope_os_loader_error());
    errno = saved_errno;
}

static bool is_open(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;

    pthread_once(&once, open_library);
    return checker;
}

static bool is_wanted(void)
{
    return getenv(GGSCOPE_CHECK_VARIABLE);
}

static enum ggscope_status start(struct ggscope_error *err)
{
    return is_open() ? checker->start(err) : ggscope_fail(err, failure.status, "%s", failure.message);
}

#define FORWARD(event, parameters, arguments) \
    static void event parameters              \
    {                                         \
        if (is_open())                        \
            checker->event arguments;         \
    }
FORWARD(process_began, (void), ())
FORWARD(note, (const char *text, bool is_footnote), (text, is_footnote))
FORWARD(graph_began, (void), ())
FORWARD(node_reached, (const struct ggscope_split *split, int32_t position), (split, position))
FORWARD(uploading, (const struct ggml_tensor *tensor, const void *bytes, size_t offset, size_t size),
        (tensor, bytes, offset, size))

static int compute(const struct ggscope_split_call *call)
{
    return checker->compute(call);
}

const struct ggscope_client ggscope_client_check = { .is_wanted = is_wanted,
                                                     .needs_nodes = true,
                                                     .start = start,
                                                     .process_began = process_began,
                                                     .note = note,
                                                     .graph_began = graph_began,
                                                     .node_reached = node_reached,
                                                     .uploading = uploading,
                                                     .compute = compute };
