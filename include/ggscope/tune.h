/* Choosing between two ways to compute the same thing, at the real shape, on the application's own backend.
 *
 *   family        off (ggml's usual path)   on
 *   "conv2d"      "im2col"                  "direct"
 *   "conv3d"      "im2col"                  "direct"
 *   "flash-attn"  "plain"                   "flash"
 *
 * "attention" is another name for the last. Its lengths q and kv go by buckets, about one for each power of two: the
 * first shape that is measured in a bucket answers for the others, so decoding does not probe at each token.
 *
 * Later versions add fields only at the end of these structs, and values only at the end of these enums. */
#ifndef GGSCOPE_TUNE_H
#define GGSCOPE_TUNE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include <ggscope/ggscope.h>

#ifdef __cplusplus
extern "C" {
#endif

enum ggscope_mode {
    GGSCOPE_MODE_AUTO = 0,     /* validate and time both candidates, and remember the answer */
    GGSCOPE_MODE_ON = 1,       /* on wherever the device supports it */
    GGSCOPE_MODE_OFF = 2,      /* always off */
    GGSCOPE_MODE_SUPPORTED = 3 /* on where it is supported and this backend's kernel is the fast kind; runs nothing */
};

enum ggscope_log_level {
    GGSCOPE_LOG_INFO = 0,    /* a candidate's figures, or a choice */
    GGSCOPE_LOG_WARNING = 1, /* a wrong or crashed candidate, a failed probe, or trouble with the cache */
    GGSCOPE_LOG_ERROR = 2    /* no candidate is right */
};

/* Gets one line, without its newline, on the thread that asked for the choice. It must not call this library. */
typedef void (*ggscope_logger)(enum ggscope_log_level level, const char *line, void *user);

/* Start from GGSCOPE_TUNER_DEFAULTS. */
struct ggscope_tuner_options {
    size_t size; /* of this struct, as the caller was compiled */
    enum ggscope_mode mode;
    int threads;             /* what the application set on a CPU or BLAS backend; 0 if it left ggml's default */
    double min_gain;         /* switch only for a gain above this share of the time */
    double time_limit_s;     /* for timing one shape; first runs, which may compile, are not counted */
    uint64_t memory_limit;   /* rules out a candidate whose memory_bytes is above it; 0 for none */
    const char *cache_path;  /* NULL for the user's cache; "" for none */
    const char *preset_path; /* a cache file tuned ahead of time, which is only read; may be NULL */
    ggscope_logger log;      /* may be NULL */
    void *log_user;
};

#define GGSCOPE_TUNER_DEFAULTS                                                                            \
    {                                                                                                     \
        sizeof(struct ggscope_tuner_options), GGSCOPE_MODE_AUTO, 0, 0.05, 30.0, 0, NULL, NULL, NULL, NULL \
    }

enum ggscope_candidate_outcome {
    GGSCOPE_OUTCOME_NOT_RUN = 0,
    GGSCOPE_OUTCOME_VALID = 1,       /* it matched the reference */
    GGSCOPE_OUTCOME_WRONG = 2,       /* wrong values, NaN, or outputs left unwritten */
    GGSCOPE_OUTCOME_UNSUPPORTED = 3, /* the device refuses one of its ops */
    GGSCOPE_OUTCOME_MISSING = 4,     /* this ggml cannot build it */
    GGSCOPE_OUTCOME_OVER_LIMIT = 5,  /* it needs more than memory_limit */
    GGSCOPE_OUTCOME_NO_MEMORY = 6,   /* its probe could not be allocated */
    GGSCOPE_OUTCOME_FAILED = 7,      /* ggml reported a failure, or the result could not be judged */
    GGSCOPE_OUTCOME_CRASHED = 8,     /* it killed two processes that tried it */
    GGSCOPE_OUTCOME_HUNG = 9         /* `ggscope tune` gave up waiting for it, twice */
};

struct ggscope_candidate {
    const char *name;
    enum ggscope_candidate_outcome outcome;
    int samples;           /* 0 if it was not timed */
    const char *detail;    /* what is the matter with it, or "" */
    double median_us;      /* of one run */
    double spread_us;      /* the samples' median absolute deviation, scaled to a standard deviation */
    double error;          /* of the worst sampled output, if it is valid or wrong */
    double tolerance;      /* the error that was allowed there */
    uint64_t memory_bytes; /* its graph's peak in a compute buffer: the result and temporaries, without the inputs */
};

enum ggscope_basis {
    GGSCOPE_BASIS_REQUESTED = 0,  /* the mode is on or off */
    GGSCOPE_BASIS_RULE = 1,       /* the mode is supported */
    GGSCOPE_BASIS_FASTER = 2,     /* on is faster by more than min_gain and the noise */
    GGSCOPE_BASIS_NO_GAIN = 3,    /* it is not */
    GGSCOPE_BASIS_RULED_OUT = 4,  /* the other candidate is: see its outcome */
    GGSCOPE_BASIS_INCOMPLETE = 5, /* off, since the two could not be compared */
    GGSCOPE_BASIS_NONE_RIGHT = 6  /* off, although that is wrong or crashed too: compute this elsewhere */
};

/* It belongs to the tuner, and stays as it is until the tuner is closed. */
struct ggscope_choice {
    const char *family;
    const char *shape; /* in its shortest form; "" for ggscope_choose_overall */
    const char *name;  /* of the chosen candidate */
    const char *why;   /* one sentence */
    bool is_on;
    bool cached; /* it was known before this call */
    enum ggscope_basis basis;
    const struct ggscope_candidate *off;
    const struct ggscope_candidate *on;
    double probe_ms;   /* what deciding took, apart from... */
    double compile_ms; /* ...what first runs took beyond later ones. Both are 0 if cached. */
};

/* The choices for one backend. */
struct ggscope_tuner;

/* Probes run on backends of their own on `backend`'s device, so `backend` keeps its state and memory. `options` may be
 * NULL. A cache that cannot be read is a warning, not a failure. */
GGSCOPE_API enum ggscope_status ggscope_tuner_open(const struct ggscope *scope, struct ggml_backend *backend,
                                                   const struct ggscope_tuner_options *options,
                                                   struct ggscope_tuner **out, struct ggscope_error *err);
/* No other call on the tuner may be under way. Accepts NULL. */
GGSCOPE_API void ggscope_tuner_close(struct ggscope_tuner *tuner);

/* Changes the mode of one family, or of all for NULL. */
GGSCOPE_API enum ggscope_status ggscope_tuner_set_mode(struct ggscope_tuner *tuner, const char *family,
                                                       enum ggscope_mode mode, struct ggscope_error *err);
/* Reads "auto", "on", "off" or "supported", for an application's own command line. */
GGSCOPE_API enum ggscope_status ggscope_mode_parse(const char *text, enum ggscope_mode *out, struct ggscope_error *err);

/* Chooses for a shape such as "w=64,h=64,ic=320,oc=320,k=3" or "head=128,heads=8,q=512,kv=512". A probe that fails is
 * a choice of off, so this fails only for a bad argument or when the host has no memory left. */
GGSCOPE_API enum ggscope_status ggscope_choose(struct ggscope_tuner *tuner, const char *family, const char *shape,
                                               const struct ggscope_choice **out, struct ggscope_error *err);

/* One choice for all of these shapes, for an application that has a single switch. `runs` weighs each shape, and may
 * be NULL. With no shapes it takes the family's stated set for this kind of device. Times are sums, and memory is the
 * largest. */
GGSCOPE_API enum ggscope_status ggscope_choose_overall(struct ggscope_tuner *tuner, const char *family,
                                                       const char *const *shapes, const uint64_t *runs, size_t count,
                                                       const struct ggscope_choice **out, struct ggscope_error *err);

/* Drop-in builders. Each takes the arguments of the ggml function that it names, chooses, and returns the chosen
 * graph's result, having added at most 16 tensors to `context`. They never read the tensors' data. A type that cannot
 * be tuned gets the off path. Arguments that ggml would abort on give NULL and `err`. */

/* As ggml_conv_2d: kernel [KW, KH, IC, OC], f32 input [W, H, IC, N]. */
GGSCOPE_API struct ggml_tensor *ggscope_conv_2d(struct ggscope_tuner *tuner, struct ggml_context *context,
                                                struct ggml_tensor *kernel, struct ggml_tensor *input, int s0, int s1,
                                                int p0, int p1, int d0, int d1, struct ggscope_error *err);

/* As ggml_conv_3d: kernel [KW, KH, KD, IC * OC], f32 input [W, H, D, IC * N]. */
GGSCOPE_API struct ggml_tensor *ggscope_conv_3d(struct ggscope_tuner *tuner, struct ggml_context *context,
                                                struct ggml_tensor *kernel, struct ggml_tensor *input,
                                                int64_t input_channels, int s0, int s1, int s2, int p0, int p1, int p2,
                                                int d0, int d1, int d2, struct ggscope_error *err);

/* As ggml_flash_attn_ext at f32 precision, with no bias or cap: f32 q [head, Q, heads, N], k [head, KV, kv_heads, N],
 * v [v_head, KV, kv_heads, N], and a contiguous mask [KV, at least Q] or NULL. The result is [v_head, heads, Q, N]. */
GGSCOPE_API struct ggml_tensor *ggscope_attention(struct ggscope_tuner *tuner, struct ggml_context *context,
                                                  struct ggml_tensor *q, struct ggml_tensor *k, struct ggml_tensor *v,
                                                  struct ggml_tensor *mask, float scale, struct ggscope_error *err);

#ifdef __cplusplus
}
#endif

#endif
