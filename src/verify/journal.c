#include "verify/journal.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>
#include <zlib.h>

#include "base/file.h"

struct ggscope_journal {
    struct ggscope_journal_options options;
    struct ggscope_printer *printer;
    FILE *stream; /* in memory; what the printer wrote and the file has not yet got */
    char *pending;
    size_t pending_size;
    gzFile file;
};

/* Drivers pad their names with blanks, which a file may have lost. */
static bool is_same_text(const char *a, const char *b)
{
    for (;; a++, b++) {
        a += strspn(a, " \t\r\n");
        b += strspn(b, " \t\r\n");
        if (*a != *b || *a == '\0')
            return *a == *b;
    }
}

static const struct ggscope_machine_device *find_device(const struct ggscope_machine *machine,
                                                        const struct ggscope_result_row *row)
{
    const char *driver = ggscope_result_field(row, "driver");
    for (const struct ggscope_machine_device *device = machine->devices;
         device < machine->devices + machine->device_count; device++)
        if (strcasecmp(device->name, row->device) == 0 && is_same_text(device->description, row->description) &&
            (!driver || is_same_text(device->driver.version, driver)))
            return device;
    return NULL;
}

static bool read_seed(const struct ggscope_result_row *row, int64_t *out)
{
    const char *text = ggscope_result_field(row, "seed");
    if (!text)
        return false;
    size_t size = strlen(text) - (ggscope_ends_with(text, ".0") ? 2 : 0); /* as data frames write whole numbers */
    return ggscope_parse_integer(text, size, out) && *out >= 0;
}

static enum ggscope_status check_row(void *context, const struct ggscope_result_row *row, struct ggscope_error *err)
{
    struct ggscope_journal_options *options = &((struct ggscope_journal *)context)->options;
    int64_t seed;
    if (row->verdict == GGSCOPE_ROW_NOT_RUN || !read_seed(row, &seed))
        return ggscope_fail(err, GGSCOPE_ERR_INPUT, "line %zu is not a result of ggscope verify", row->line);
    if (strcmp(row->commit, options->machine->ggml.commit) != 0)
        return ggscope_fail(err, GGSCOPE_ERR_INPUT, "line %zu is from ggml commit %s, and this is %s", row->line,
                            row->commit, options->machine->ggml.commit);
    if (!find_device(options->machine, row))
        return ggscope_fail(err, GGSCOPE_ERR_INPUT, "line %zu is from %s (%s), which is not here with the same driver",
                            row->line, row->device, row->description);
    if (options->seed_is_given && (uint64_t)seed != *options->seed)
        return ggscope_fail(err, GGSCOPE_ERR_INPUT, "line %zu has seed %" PRId64 ", not %" PRIu64, row->line, seed,
                            *options->seed);
    *options->seed = (uint64_t)seed;
    options->seed_is_given = true;
    return GGSCOPE_OK;
}

static enum ggscope_status fail_to_write(const struct ggscope_journal *journal, struct ggscope_error *err)
{
    return ggscope_fail(err, GGSCOPE_ERR_IO, "cannot write %s: %s", journal->options.path, strerror(errno));
}

static enum ggscope_status drain(struct ggscope_journal *journal, bool flush, struct ggscope_error *err)
{
    ggscope_printer_flush(journal->printer);
    if (ferror(journal->stream))
        return ggscope_fail_memory(err);
    if (gzwrite(journal->file, journal->pending, (unsigned)journal->pending_size) != (int)journal->pending_size ||
        (flush && gzflush(journal->file, Z_SYNC_FLUSH) != Z_OK))
        return fail_to_write(journal, err);
    rewind(journal->stream);
    return GGSCOPE_OK;
}

static enum ggscope_status copy_row(void *context, const struct ggscope_result_row *row, struct ggscope_error *err)
{
    struct ggscope_journal *journal = context;
    const struct ggscope_journal_options *options = &journal->options;
    struct ggscope_verify_record record = ggscope_verify_record_read(row);
    if (!(record.device = find_device(options->machine, row)))
        return ggscope_fail(err, GGSCOPE_ERR_INPUT, "%s changed while it was read", options->path);
    ggscope_verify_record_print(journal->printer, &record, &options->machine->ggml, *options->seed);
    enum ggscope_status status = drain(journal, false, err);
    return status != GGSCOPE_OK ? status : options->record(options->context, &record, err);
}

/* Takes over the descriptor. */
static enum ggscope_status begin_file(struct ggscope_journal *journal, int descriptor, struct ggscope_error *err)
{
    if (descriptor < 0)
        return fail_to_write(journal, err);
    journal->file = gzdopen(descriptor, ggscope_ends_with(journal->options.path, ".gz") ? "w" : "wT");
    if (!journal->file) {
        close(descriptor);
        return ggscope_fail_memory(err);
    }
    ggscope_verify_record_table(journal->printer);
    return drain(journal, true, err);
}

static enum ggscope_status continue_file(struct ggscope_journal *journal, mode_t mode, struct ggscope_error *err)
{
    const char *path = journal->options.path;
    struct ggscope_result_reader reader = { check_row, journal->options.warn, journal, journal->options.context,
                                            .unfinished = true };
    enum ggscope_status status = ggscope_results_read_file(path, &reader, err);
    if (status != GGSCOPE_OK)
        return ggscope_fail(err, status, "cannot resume %s: %s", path, err->message);

    char real_path[PATH_MAX];
    char copy_path[PATH_MAX + 64];
    if (!realpath(path, real_path) || access(real_path, W_OK) != 0)
        return fail_to_write(journal, err);
    int descriptor = ggscope_file_open_temporary(real_path, copy_path);
    status = begin_file(journal, descriptor, err);

    reader = (struct ggscope_result_reader){ copy_row, NULL, journal, .unfinished = true };
    if (status == GGSCOPE_OK)
        status = ggscope_results_read_file(path, &reader, err);
    if (status == GGSCOPE_OK && (gzflush(journal->file, Z_SYNC_FLUSH) != Z_OK || fchmod(descriptor, mode) != 0 ||
                                 fsync(descriptor) != 0 || rename(copy_path, real_path) != 0))
        status = fail_to_write(journal, err);
    if (status != GGSCOPE_OK && descriptor >= 0)
        unlink(copy_path);
    return status;
}

static enum ggscope_status open_file(struct ggscope_journal *journal, struct ggscope_error *err)
{
    const char *path = journal->options.path;
    struct stat file;
    if (strcmp(path, "-") == 0)
        return ggscope_fail(err, GGSCOPE_ERR_INPUT, "the results need a file's name, not -");
    if (stat(path, &file) != 0 || !S_ISREG(file.st_mode) || file.st_size == 0) {
        int flags = O_WRONLY | O_CLOEXEC | (journal->options.resume ? 0 : O_CREAT);
        int descriptor = open(path, flags, 0666);
        if (descriptor < 0 && journal->options.resume)
            return ggscope_fail(err, GGSCOPE_ERR_INPUT, "cannot resume %s: %s", path, strerror(errno));
        return begin_file(journal, descriptor, err);
    }
    if (!journal->options.resume)
        return ggscope_fail(err, GGSCOPE_ERR_INPUT,
                            "%s exists; choose another name, or continue it with --resume if it is a run of verify",
                            path);
    return continue_file(journal, file.st_mode & 0777, err);
}

enum ggscope_status ggscope_journal_open(const struct ggscope_journal_options *options, struct ggscope_journal **out,
                                         struct ggscope_error *err)
{
    struct ggscope_journal *journal = calloc(1, sizeof *journal);
    if (!journal)
        return ggscope_fail_memory(err);
    journal->options = *options;
    journal->stream = open_memstream(&journal->pending, &journal->pending_size);
    journal->printer = journal->stream ? ggscope_printer_open(GGSCOPE_FORMAT_CSV, "verify", journal->stream) : NULL;
    enum ggscope_status status = journal->printer ? open_file(journal, err) : ggscope_fail_memory(err);
    if (status == GGSCOPE_OK)
        *out = journal;
    else
        ggscope_journal_close(journal);
    return status;
}

enum ggscope_status ggscope_journal_add(struct ggscope_journal *journal, const struct ggscope_verify_record *record,
                                        struct ggscope_error *err)
{
    ggscope_verify_record_print(journal->printer, record, &journal->options.machine->ggml, *journal->options.seed);
    return drain(journal, true, err);
}

void ggscope_journal_close(struct ggscope_journal *journal)
{
    if (!journal)
        return;
    if (journal->printer)
        ggscope_printer_close(journal->printer, NULL);
    if (journal->stream)
        fclose(journal->stream);
    if (journal->file)
        gzclose(journal->file);
    free(journal->pending);
    free(journal);
}
