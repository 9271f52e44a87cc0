#include "results/page.h"

#include <inttypes.h>
#include <string.h>

#include "output/escape.h"

#define UPSTREAM_OP_WIDTH 32
#define FALSE_CLAIM "⚠️"

static const char *const symbols[] = { [GGSCOPE_SUPPORT_UNPROBED] = "❔",
                                       [GGSCOPE_SUPPORT_NONE] = "❌",
                                       [GGSCOPE_SUPPORT_PARTIAL] = "🟡",
                                       [GGSCOPE_SUPPORT_FULL] = "✅" };

static const char introduction[] = "# ggml operations by backend\n"
                                   "\n"
                                   "What each backend says it can run. `ggscope table` makes this page from result "
                                   "files: change those, not the page.\n"
                                   "\n"
                                   "## How to add a device\n"
                                   "\n"
                                   "1. Run `ggscope support -b DEVICE --output csv > docs/ops/NAME.csv` on the machine "
                                   "that has it. `ggscope devices`\n"
                                   "   lists the devices, and any file name will do.\n";

enum ggscope_matrix_support ggscope_page_support(const struct ggscope_matrix_tally *tally, bool upstream)
{
    enum ggscope_matrix_support support = ggscope_tally_support(tally);
    return upstream && support == GGSCOPE_SUPPORT_UNPROBED ? GGSCOPE_SUPPORT_NONE : support;
}

static bool has_false_claims(const struct ggscope_matrix *matrix)
{
    for (size_t i = 0; i < matrix->backend_count; i++) {
        for (size_t op = 0; op < matrix->op_count; op++) {
            if (matrix->backends[i].cells[op].failed_params)
                return true;
        }
    }
    return false;
}

void ggscope_matrix_describe_verified(const struct ggscope_matrix *matrix, struct ggscope_text *out)
{
    size_t verified_count = 0;
    for (size_t i = 0; i < matrix->backend_count; i++) {
        uint64_t passed = 0, failed = 0;
        for (size_t op = 0; op < matrix->op_count; op++) {
            passed += matrix->backends[i].cells[op].tally.passed;
            failed += ggscope_tally_failed(&matrix->backends[i].cells[op].tally);
        }
        if (passed + failed > 0)
            ggscope_text_printf(out, "%s%s (%" PRIu64 " of %" PRIu64 " passed)",
                                verified_count++ ? ", " : "Verified: ", matrix->backends[i].name, passed,
                                passed + failed);
    }
    if (verified_count > 0)
        ggscope_text_add(out, verified_count < matrix->backend_count ? ". The other backends' claims were not checked."
                                                                     : ".");
}

static void write_legend(const struct ggscope_matrix *matrix, bool upstream, struct ggscope_text *out)
{
    ggscope_text_printf(out, "%s2. Run `ggscope table docs/ops%s --write docs/ops.md`, and commit both files.\n\n",
                        introduction, upstream ? " --upstream" : "");
    ggscope_text_add(out, "## Legend\n\n- ✅ Full: every probed case is accepted\n");
    if (upstream)
        ggscope_text_add(out, "- 🟡 Partial: some cases are accepted\n- ❌ None is accepted, or none was probed\n");
    else
        ggscope_text_add(
            out, "- 🟡 Partial: this share of the probed cases is accepted, over all of the backend's devices\n"
                 "- ❌ None: every probed case is refused\n"
                 "- ❔ Not probed: the files have no answer for this op\n");
    if (has_false_claims(matrix)) {
        struct ggscope_text verified = { 0 };
        ggscope_matrix_describe_verified(matrix, &verified);
        ggscope_text_add(out, "- " FALSE_CLAIM " False claims: this many accepted cases were wrong, crashed or hung in "
                              "`ggscope verify`. ");
        ggscope_escape_markdown(out, ggscope_text_string(&verified));
        ggscope_text_add_char(out, '\n');
        ggscope_text_free(&verified);
    }
    ggscope_text_add_char(out, '\n');
}

static void write_cell(const struct ggscope_matrix_tally *tally, bool upstream, struct ggscope_text *out)
{
    enum ggscope_matrix_support support = ggscope_page_support(tally, upstream);
    ggscope_text_add_char(out, ' ');
    ggscope_text_add(out, symbols[support]);
    if (support == GGSCOPE_SUPPORT_PARTIAL && !upstream)
        ggscope_text_printf(out, " %u%%", ggscope_tally_percent(tally));
    if (ggscope_tally_failed(tally) > 0)
        ggscope_text_printf(out, " " FALSE_CLAIM " %" PRIu64, ggscope_tally_failed(tally));
    ggscope_text_add(out, " |");
}

static void write_table(const struct ggscope_matrix *matrix, bool upstream, struct ggscope_text *out)
{
    ggscope_text_add(out, "| " GGSCOPE_PAGE_CORNER " |");
    for (size_t i = 0; i < matrix->backend_count; i++) {
        ggscope_text_add_char(out, ' ');
        ggscope_escape_markdown(out, matrix->backends[i].name);
        ggscope_text_add(out, " |");
    }
    ggscope_text_add(out, "\n|-----------|");
    for (size_t i = 0; i < matrix->backend_count; i++)
        ggscope_text_add(out, "------|");
    for (size_t op = 0; op < matrix->op_count; op++) {
        size_t width = strlen(matrix->ops[op]);
        ggscope_text_printf(out, "\n| %*s",
                            upstream && width < UPSTREAM_OP_WIDTH ? (int)(UPSTREAM_OP_WIDTH - width) : 0, "");
        ggscope_escape_markdown(out, matrix->ops[op]);
        ggscope_text_add(out, " |");
        for (size_t i = 0; i < matrix->backend_count; i++)
            write_cell(&matrix->backends[i].cells[op].tally, upstream, out);
    }
    ggscope_text_add_char(out, '\n');
}

/* "Vulkan0, NVIDIA H100; ggml 0.12.0 (0ce7ad3); 2026-01-31", as plain text. */
static void describe_device(const struct ggscope_matrix_device *device, struct ggscope_text *out)
{
    ggscope_text_printf(out, "%s%s%s; ", device->name, *device->description ? ", " : "", device->description);
    ggscope_text_printf(out, "ggml %s; ", *device->build ? device->build : "version not recorded");
    if (strcmp(device->first_date, device->last_date) != 0)
        ggscope_text_printf(out, "%s to ", device->first_date);
    ggscope_text_add(out, *device->last_date ? device->last_date : "date not recorded");
}

/* Starts a fact about an op, or with NULL about the whole backend, under a heading that is written only once. */
static void start_fact(const char **heading, const char *op, const char *backend, struct ggscope_text *out)
{
    if (*heading)
        ggscope_text_printf(out, "\n## %s\n\n", *heading);
    *heading = NULL;
    ggscope_text_add(out, GGSCOPE_PAGE_FACT);
    if (op) {
        ggscope_escape_markdown(out, op);
        ggscope_text_add(out, " on ");
    }
    ggscope_escape_markdown(out, backend);
    ggscope_text_add(out, "**: ");
}

static void end_fact(struct ggscope_text *plain, struct ggscope_text *out)
{
    ggscope_escape_markdown(out, ggscope_text_string(plain));
    ggscope_text_add_char(out, '\n');
    out->failed |= plain->failed;
    ggscope_text_free(plain);
}

static void write_devices(const struct ggscope_matrix *matrix, struct ggscope_text *out)
{
    const char *heading = "Devices";
    for (size_t i = 0; i < matrix->backend_count; i++) {
        const struct ggscope_matrix_backend *backend = &matrix->backends[i];
        for (size_t k = 0; k < backend->device_count; k++) {
            struct ggscope_text plain = { 0 };
            describe_device(&backend->devices[k], &plain);
            start_fact(&heading, NULL, backend->name, out);
            end_fact(&plain, out);
        }
    }
}

static void describe_false_claims(const char *op, const struct ggscope_matrix_cell *cell, struct ggscope_text *plain)
{
    const struct {
        uint64_t count;
        const char *what;
    } parts[] = { { cell->tally.wrong, "wrong" },
                  { cell->tally.crashed, "crashed" },
                  { cell->tally.timed_out, "timed out" },
                  { cell->tally.passed, "passed" } };
    for (size_t i = 0; i < sizeof parts / sizeof *parts; i++) {
        if (parts[i].count > 0)
            ggscope_text_printf(plain, "%s%" PRIu64 " %s", plain->size > 0 ? ", " : "", parts[i].count, parts[i].what);
    }
    ggscope_text_printf(plain, "; one that fails is %s(%s)", op, cell->failed_params);
}

static void write_false_claims(const struct ggscope_matrix *matrix, struct ggscope_text *out)
{
    const char *heading = "Claims that proved false";
    for (size_t op = 0; op < matrix->op_count; op++) {
        for (size_t i = 0; i < matrix->backend_count; i++) {
            if (!matrix->backends[i].cells[op].failed_params)
                continue;
            struct ggscope_text plain = { 0 };
            describe_false_claims(matrix->ops[op], &matrix->backends[i].cells[op], &plain);
            start_fact(&heading, matrix->ops[op], matrix->backends[i].name, out);
            end_fact(&plain, out);
        }
    }
}

static void write_reasons(const struct ggscope_matrix *matrix, struct ggscope_text *out)
{
    const char *heading = "Why an op is partial\n\n" GGSCOPE_RULES_NOTE;
    for (size_t op = 0; op < matrix->op_count; op++) {
        for (size_t i = 0; i < matrix->backend_count; i++) {
            const struct ggscope_matrix_cell *cell = &matrix->backends[i].cells[op];
            if (ggscope_tally_support(&cell->tally) != GGSCOPE_SUPPORT_PARTIAL || cell->reason_count == 0)
                continue;
            struct ggscope_rule rules[GGSCOPE_MATRIX_MAX_RULES];
            size_t count = 0;
            out->failed |= !ggscope_matrix_rules(cell, rules, &count);
            struct ggscope_text plain = { 0 };
            ggscope_text_printf(&plain, "%" PRIu64 " of %" PRIu64 " accepted.", cell->tally.supported,
                                cell->tally.probed);
            for (size_t k = 0; k < count; k++)
                ggscope_text_printf(&plain, " %" PRIu64 " %s.", rules[k].count, rules[k].text);
            start_fact(&heading, matrix->ops[op], matrix->backends[i].name, out);
            end_fact(&plain, out);
        }
    }
}

static void write_counts(const struct ggscope_matrix *matrix, struct ggscope_text *out)
{
    ggscope_text_add_char(out, '\n');
    for (size_t op = 0; op < matrix->op_count; op++) {
        ggscope_text_add(out, GGSCOPE_PAGE_COUNTS "| ");
        ggscope_escape_markdown(out, matrix->ops[op]);
        for (size_t i = 0; i < matrix->backend_count; i++) {
            const struct ggscope_matrix_tally *tally = &matrix->backends[i].cells[op].tally;
            ggscope_text_printf(out, " | %" PRIu64 "/%" PRIu64, tally->supported, tally->probed);
        }
        ggscope_text_add(out, " | -->\n");
    }
}

void ggscope_page_write(const struct ggscope_matrix *matrix, bool upstream, struct ggscope_text *out)
{
    write_legend(matrix, upstream, out);
    write_table(matrix, upstream, out);
    if (upstream)
        return;
    write_devices(matrix, out);
    write_false_claims(matrix, out);
    write_reasons(matrix, out);
    write_counts(matrix, out);
}
