/* The private tables through which ggml 0.12 calls a backend. They differ in other releases, so the test backend runs
 * on that one alone; or with TEST_FOR_OLLAMA on ollama 0.24's, or with TEST_FOR_DEBIAN on Debian's 0.27, beside its
 * tester. Slots that it leaves empty are plain pointers here. */
#ifndef GGSCOPE_TESTS_BACKENDS_TABLES_H
#define GGSCOPE_TESTS_BACKENDS_TABLES_H

#include "ggml/abi.h"

#ifdef TEST_FOR_OLLAMA
#define BY_HOST(usual, in_ollama) (in_ollama)
#else
#define BY_HOST(usual, in_ollama) (usual)
#endif

enum {
#ifdef TEST_FOR_DEBIAN
    BACKEND_API_VERSION = 3,
#else
    BACKEND_API_VERSION = 2,
#endif
    DEVICE_TYPE_GPU = 1,
    STATUS_FAILED = -1
};

struct ggml_backend_buffer_type {
    const char *(*name)(struct ggml_backend_buffer_type *);
    struct ggml_backend_buffer *(*allocate)(struct ggml_backend_buffer_type *, size_t);
#ifdef TEST_FOR_DEBIAN
    void *unused_allocation;
#endif
    size_t (*alignment)(struct ggml_backend_buffer_type *);
    void *unused[BY_HOST(3, 4)];
#ifdef TEST_FOR_DEBIAN
    void *unused_size;
#endif
    struct ggml_backend_device *device;
    void *context;
    bool only_measures; /* ollama's */
};

struct buffer_table {
    void (*release)(struct ggml_backend_buffer *);
    void *(*base)(struct ggml_backend_buffer *);
    void *unused_init;
    void (*fill)(struct ggml_backend_buffer *, struct ggml_tensor *, uint8_t, size_t, size_t);
    void (*write)(struct ggml_backend_buffer *, struct ggml_tensor *, const void *, size_t, size_t);
    void (*read)(struct ggml_backend_buffer *, const struct ggml_tensor *, void *, size_t, size_t);
    void *unused_copies[BY_HOST(3, 1)];
    void (*clear)(struct ggml_backend_buffer *, uint8_t);
    void *unused_reset;
};

/* Only ggml allocates one, so the fields after these are left out. */
struct ggml_backend_buffer {
    struct buffer_table table;
    struct ggml_backend_buffer_type *type;
    void *context;
    size_t size;
};

struct ggml_backend {
    const uint8_t *guid;
    const char *(*name)(struct ggml_backend *);
    void (*release)(struct ggml_backend *);
    void *unused_transfers_and_plans[BY_HOST(10, 8)];
    int (*compute)(struct ggml_backend *, struct ggml_cgraph *);
    void *unused_events[BY_HOST(3, 6)];
    struct ggml_backend_device *device;
    void *context;
};

struct device_properties {
    const char *name;
    const char *description;
    size_t free_bytes;
#ifdef TEST_FOR_OLLAMA
    const char *id;
#endif
    size_t total_bytes;
    int type;
    const char *bus_id;
    bool capabilities[4];
#ifdef TEST_FOR_OLLAMA
    int unused_versions[5];
    const char *library;
#endif
};

struct ggml_backend_device {
    const char *(*name)(struct ggml_backend_device *);
    const char *(*description)(struct ggml_backend_device *);
    void (*memory)(struct ggml_backend_device *, size_t *, size_t *);
    int (*type)(struct ggml_backend_device *);
    void (*properties)(struct ggml_backend_device *, struct device_properties *);
    struct ggml_backend *(*open)(struct ggml_backend_device *, const char *);
    struct ggml_backend_buffer_type *(*buffer_type)(struct ggml_backend_device *);
    void *unused_host_buffers[2];
    bool (*accepts_op)(struct ggml_backend_device *, const struct ggml_tensor *);
    bool (*accepts_buffers)(struct ggml_backend_device *, struct ggml_backend_buffer_type *);
    void *unused_offload_and_events[BY_HOST(4, 5)];
    struct ggml_backend_reg *registration;
    void *context;
};

struct ggml_backend_reg {
    int api_version;
    const char *(*name)(struct ggml_backend_reg *);
    size_t (*device_count)(struct ggml_backend_reg *);
    struct ggml_backend_device *(*device_at)(struct ggml_backend_reg *, size_t);
    void *(*function)(struct ggml_backend_reg *, const char *);
    void *context;
};

#endif
