/* Reading result files row by row: what `support` and `verify` write, and both layouts of test-backend-ops in
 * its support and test modes.
 * Columns are found by name. Gzip, UTF-16, other separators and stray lines are dealt with here. */
#ifndef GGSCOPE_RESULTS_READER_H
#define GGSCOPE_RESULTS_READER_H

#include "node/case.h"

/* The newest `format_version` that can be read. A file without that column is of version 1. */
#define GGSCOPE_RESULTS_VERSION 1

/* What the device said of a case. */
enum ggscope_claim {
    GGSCOPE_CLAIM_UNKNOWN = 0, /* it was not asked: `supported` is empty, and `error_message` is neither yes nor no */
    GGSCOPE_CLAIM_YES = 1,
    GGSCOPE_CLAIM_NO = 2,
    GGSCOPE_CLAIM_BOTH = 3 /* the row contradicts itself, and a warning has said so */
};

/* verify's `result` column. */
enum ggscope_row_verdict {
    GGSCOPE_ROW_NOT_RUN, /* not one of verify's rows */
    GGSCOPE_ROW_PASS,
    GGSCOPE_ROW_WRONG,
    GGSCOPE_ROW_CRASH,
    GGSCOPE_ROW_TIMEOUT,
    GGSCOPE_ROW_UNSUPPORTED,
    GGSCOPE_ROW_UNVERIFIED
};

/* Strings are never NULL: a column that the file lacks reads as "". They last until the callback returns. */
struct ggscope_result_row {
    const char *path;
    size_t line;
    const char *device;      /* backend_name */
    const char *backend;     /* backend_reg_name, or else the device's name without its number */
    const char *description; /* device_description */
    const char *op;          /* op_name */
    const char *params;      /* op_params */
    size_t params_size;
    const char *commit;  /* build_commit */
    const char *version; /* ggml_version */
    const char *time;    /* test_time */
    const char *reason;  /* why it was refused, or what went wrong in verify */
    const char *target;
    const char *unprobed_ops; /* ops of the build that have no row, with spaces between */
    enum ggscope_claim claim;
    bool is_upstream_support; /* a row of test-backend-ops' support mode */
    bool crashed_when_asked;  /* which is why the claim is unknown */
    enum ggscope_row_verdict verdict;
    const struct ggscope_result_fields *fields; /* for ggscope_result_field; a log's case has none, and no `line` */
};

/* Any column by its lower-case name; NULL if the file has none such. */
const char *ggscope_result_field(const struct ggscope_result_row *row, const char *column);
/* The same, but "" if there is none such; and as a number, which is NaN if it is none. */
const char *ggscope_result_text(const struct ggscope_result_row *row, const char *column);
double ggscope_result_real(const struct ggscope_result_row *row, const char *column);
/* "pass", "wrong" and so on; "" for GGSCOPE_ROW_NOT_RUN. */
const char *ggscope_row_verdict_name(enum ggscope_row_verdict verdict);

struct ggscope_result_reader {
    /* A status other than GGSCOPE_OK ends the reading with that status. */
    enum ggscope_status (*row)(void *context, const struct ggscope_result_row *row, struct ggscope_error *err);
    void (*warn)(void *context, const char *message); /* "FILE:LINE: ..."; may be NULL */
    void *context, *warn_context;
    bool cases_only; /* only op_name and op_params are needed; any test_mode will do, and so will a log or a list */
    bool unfinished; /* a stopped run's file: a last row that is cut off is dropped, and having no row is fine */
};

/* Reads one file, whatever it is called; "-" is standard input. */
enum ggscope_status ggscope_results_read_file(const char *path, const struct ggscope_result_reader *reader,
                                              struct ggscope_error *err);
/* Reads files, and the .csv, .tsv and .txt files (gzipped or not) under folders, in bytewise order. A file that is
 * reached twice is read once. */
enum ggscope_status ggscope_results_read(const char *const *paths, size_t path_count,
                                         const struct ggscope_result_reader *reader, struct ggscope_error *err);

/* For --cases: appends the cases of a file or folder in their order, with their text unchanged. A case that several
 * devices answered is listed once; one that a device's rows repeat is repeated. `warn` may be NULL. */
enum ggscope_status ggscope_results_read_cases(const char *path, void (*warn)(void *context, const char *message),
                                               void *context, struct ggscope_case_list *out, struct ggscope_error *err);

#endif
