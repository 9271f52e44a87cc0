/* Preloaded into test-backend-ops. It refuses every op, so the tester lists all its cases and computes none, and after
 * each case's line it prints that case's graph. */
#include <dlfcn.h>

#include "graph_print.h"

#define EXPORTED __attribute__((visibility("default")))
#define NEXT(name) ((__typeof__(&(name)))next(#name))

EXPORTED bool ggml_backend_supports_op(struct ggml_backend *backend, const struct ggml_tensor *node);
EXPORTED void ggml_free(struct ggml_context *context);
EXPORTED struct ggml_cgraph *ggml_new_graph(struct ggml_context *context);
void ggml_build_forward_expand(struct ggml_cgraph *graph, struct ggml_tensor *tensor);
struct ggml_tensor *ggml_get_first_tensor(const struct ggml_context *context);
struct ggml_tensor *ggml_get_next_tensor(const struct ggml_context *context, struct ggml_tensor *tensor);
struct ggml_tensor **ggml_graph_nodes(struct ggml_cgraph *graph);
int ggml_graph_n_nodes(struct ggml_cgraph *graph);
const char *ggml_op_desc(const struct ggml_tensor *tensor);

static struct ggml_context *case_context;
static struct ggml_cgraph *case_graph;

static void (*next(const char *name))(void)
{
    void (*function)(void);
    *(void **)&function = dlsym(RTLD_NEXT, name);
    return function;
}

bool ggml_backend_supports_op(struct ggml_backend *backend, const struct ggml_tensor *node)
{
    (void)backend;
    (void)node;
    return false;
}

struct ggml_cgraph *ggml_new_graph(struct ggml_context *context)
{
    case_context = context;
    return case_graph = NEXT(ggml_new_graph)(context);
}

/* A case's result is the last node that it made. */
void ggml_free(struct ggml_context *context)
{
    struct ggml_tensor *result = NULL;
    if (context && context == case_context)
        for (struct ggml_tensor *at = NEXT(ggml_get_first_tensor)(context); at;
             at = NEXT(ggml_get_next_tensor)(context, at)) {
            result = at->op ? at : result;
            at->flags &= ~GGSCOPE_FLAG_PARAM; /* for gradients; it would make a node of a leaf */
        }
    if (result) {
        NEXT(ggml_build_forward_expand)(case_graph, result);
        printf("graph: ");
        print_graph(NEXT(ggml_op_desc), NEXT(ggml_graph_nodes)(case_graph), NEXT(ggml_graph_n_nodes)(case_graph));
        case_context = NULL;
    }
    NEXT(ggml_free)(context);
}
