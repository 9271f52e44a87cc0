/* The key=value,... part of a case's text, read against the keys that its op declares. Needs no ggml. */
#ifndef GGSCOPE_CATALOG_PARAMS_H
#define GGSCOPE_CATALOG_PARAMS_H

#include "base/text.h"

#define GGSCOPE_MAX_KEYS 40
/* No number in a case is larger, so twice one fits an int and the product of two fits an int64_t. */
#define GGSCOPE_MAX_NUMBER 1000000000

enum ggscope_key_kind {
    GGSCOPE_KEY_TYPE,    /* a ggml type's name */
    GGSCOPE_KEY_SIZE,    /* 1 or more */
    GGSCOPE_KEY_COUNT,   /* 0 or more */
    GGSCOPE_KEY_INTEGER, /* of either sign */
    GGSCOPE_KEY_FLAG,    /* 0 or 1 */
    GGSCOPE_KEY_WORD,    /* a flag that upstream prints as its bare name */
    GGSCOPE_KEY_REAL,    /* fits a float */
    GGSCOPE_KEY_PAIR,    /* up to two sizes; those left out are 1 */
    GGSCOPE_KEY_SHAPE,   /* up to four sizes */
    GGSCOPE_KEY_EXTENT,  /* a shape that may be empty */
    GGSCOPE_KEY_AXES,    /* ggml_permute's arguments; 0 or [0,0,0,0] for none, 1 for those in `choices` */
    GGSCOPE_KEY_CHOICE,  /* one of `choices`: "name" is read as its position, and "name=N" or N itself as N */
    GGSCOPE_KEY_IGNORED  /* upstream's, with no bearing on the node */
};

struct ggscope_key {
    const char *name;
    enum ggscope_key_kind kind;
    bool quiet;           /* printed only where it differs from its fallback */
    const char *fallback; /* the value when left out: text, "=other_key", or NULL for all zeros */
    const char *choices;  /* separated by slashes */
    bool is_shorthand;    /* it only gives other keys their values, and no builder reads it */
};

struct ggscope_value {
    int64_t numbers[4];
    float real;
    bool given;
    const char *text; /* points into the parsed text or a fallback, and is not NUL-terminated */
    size_t size;
};

struct ggscope_case_params {
    const struct ggscope_key *keys; /* ends with a key that has no name */
    size_t count;
    struct ggscope_value values[GGSCOPE_MAX_KEYS];
    struct ggscope_value overwrite;
};

/* The key that every op takes: each node that ggml's allocator may run in place takes this source's memory. Its value
 * is one more than the source's number. */
extern const struct ggscope_key ggscope_overwrite_key;

/* Every key gets a value. `op` is for messages. */
enum ggscope_status ggscope_params_parse(const char *op, const struct ggscope_key *keys, const char *text,
                                         struct ggscope_case_params *out, struct ggscope_error *err);

/* Appends all that a builder can read of them, to be compared and not to be shown. */
void ggscope_params_add_values(const struct ggscope_case_params *params, struct ggscope_text *out);

/* The position of the key with this name or another spelling of it, or -1. */
int ggscope_keys_find(const struct ggscope_key *keys, const char *name, size_t size);

#endif
