/* What every ggscope call shares: the status it returns and the message that explains a failure. */
#ifndef GGSCOPE_ERROR_H
#define GGSCOPE_ERROR_H

#define GGSCOPE_API __attribute__((visibility("default")))

enum ggscope_status {
    GGSCOPE_OK = 0,
    GGSCOPE_ERR_INPUT = 1,   /* an argument or a file's content is unusable */
    GGSCOPE_ERR_IO = 2,      /* the system refused a file or process operation */
    GGSCOPE_ERR_MEMORY = 3,  /* host or device memory ran out */
    GGSCOPE_ERR_LOAD = 4,    /* no usable ggml was found */
    GGSCOPE_ERR_MISSING = 5, /* the ggml in use lacks the op, type or function */
    GGSCOPE_ERR_GGML = 6     /* ggml failed, aborted or crashed */
};

/* Filled in by a call that fails. Wherever one is asked for, NULL is accepted. */
struct ggscope_error {
    enum ggscope_status status;
    char message[1024];
};

#endif
