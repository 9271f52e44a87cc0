/* One line of verify's results, its columns, and the command that repeats it. */
#ifndef GGSCOPE_VERIFY_RECORD_H
#define GGSCOPE_VERIFY_RECORD_H

#include "output/printer.h"
#include "verify/runner.h"

enum ggscope_baseline_state {
    GGSCOPE_BASELINE_NONE,   /* there is no baseline, or nothing to say */
    GGSCOPE_BASELINE_NEW,    /* a finding that it lacks */
    GGSCOPE_BASELINE_OLD,    /* one that it has */
    GGSCOPE_BASELINE_MENDED, /* it failed there, and passes now */
    GGSCOPE_BASELINE_LOST    /* it passed there, and is now refused or unverified */
};

/* The strings are borrowed, and only `known` may be NULL. */
struct ggscope_verify_record {
    const struct ggscope_machine_device *device;
    const char *op;
    const char *params;
    struct ggscope_verify_outcome outcome;
    /* Not 0 if the case failed after so many others but not alone; `command` then runs the series. After a crash,
     * `outcome` is the one that it had alone, but for its detail. */
    uint64_t series;
    const char *command; /* "" unless it is a finding */
    const char *shrunk;  /* the parameters of a smaller case that fails alike, or "" */
    const char *time;
    const char *known; /* the id of the known fault that it matches */
    enum ggscope_baseline_state baseline;
};

bool ggscope_verify_record_is_finding(const struct ggscope_verify_record *record);
/* "new", "old", "mended", "lost", or NULL. */
const char *ggscope_baseline_state_name(enum ggscope_baseline_state state);

/* Starts the table that ggscope_verify_record_print fills. */
void ggscope_verify_record_table(struct ggscope_printer *printer);
void ggscope_verify_record_print(struct ggscope_printer *printer, const struct ggscope_verify_record *record,
                                 const struct ggscope_identity *ggml, uint64_t seed);

/* Where in a program's run a record's node was. */
struct ggscope_verify_place {
    const char *tensor;
    int layer; /* -1 if it is not known, as is `position` */
    uint64_t graph;
    int32_t position;     /* of a token */
    uint64_t runs;        /* that ended alike; the rest is about the first */
    const char *partners; /* the other ops of its group, or "" */
};

/* The same table with those columns too. */
void ggscope_verify_place_table(struct ggscope_printer *printer);
void ggscope_verify_place_print(struct ggscope_printer *printer, const struct ggscope_verify_record *record,
                                const struct ggscope_verify_place *place, const struct ggscope_identity *ggml,
                                uint64_t seed);

/* All but `device`. The strings last as long as the row's. */
struct ggscope_verify_record ggscope_verify_record_read(const struct ggscope_result_row *row);

/* Appends "ggscope verify" and the options that decide an outcome. */
void ggscope_verify_command(struct ggscope_text *out, const struct ggscope_verify_setup *setup);
/* Appends " --case 'OP(...)'". */
void ggscope_verify_command_add_case(struct ggscope_text *out, const char *op, const char *params);

#endif
