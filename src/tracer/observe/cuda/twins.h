/* To time a replay, CUPTI rewrites the executable graph, and never undoes that. The graph stays slower, and once CUPTI
 * is detached it writes to freed memory. So while launches are recorded, the device gets a twin in its place: a second
 * executable of the same captured graph, which is destroyed before CUPTI is detached. */
#ifndef GGSCOPE_TRACER_OBSERVE_CUDA_TWINS_H
#define GGSCOPE_TRACER_OBSERVE_CUDA_TWINS_H

/* The program has made this executable from the graph, or updated it. */
void ggscope_twins_set_graph(const void *executable, void *graph);
/* It is about to change or destroy this executable or graph. */
void ggscope_twins_forget(const void *handle);

/* NULL if its graph is not known, or cannot be instantiated twice. */
void *ggscope_twins_get(const void *executable);
void ggscope_twins_destroy_all(void);

#endif
