/* After the header, each line is a key's five fields and the three rates, with tabs between. */
#include "results/peaks.h"

#include <fcntl.h>
#include <limits.h>
#include <math.h>
#include <string.h>
#include <unistd.h>

#include "base/file.h"
#include "os/file.h"

#define FILE_NAME "peaks.txt"
#define HEADER "ggscope-peaks "
#define COLUMNS "# backend, device, driver, threads, ggml, FLOP/s, bytes/s from memory, bytes/s in the caches"

enum {
    VERSION = 1,
    KEY_FIELDS = 5,
    FIELDS = KEY_FIELDS + 3,
    MOST_BYTES = 1 << 20
};

struct entry {
    const char *fields[FIELDS + 1]; /* where each starts; the last is one past the line's end */
    struct ggscope_peaks peaks;
};

static size_t field_size(const struct entry *entry, int index)
{
    return (size_t)(entry->fields[index + 1] - entry->fields[index]) - 1;
}

static bool split(const char *line, struct entry *entry)
{
    entry->fields[0] = line;
    for (int i = 0; i < FIELDS; i++) {
        line += strcspn(line, "\t\r\n");
        if (i + 1 < FIELDS ? *line != '\t' : *line == '\t' || !*line)
            return false;
        entry->fields[i + 1] = ++line;
    }
    return true;
}

/* Moves to the next entry. Comments and damaged lines are passed over. */
static bool next_entry(const char **at, struct entry *entry)
{
    double *rates[] = { &entry->peaks.flop_per_s, &entry->peaks.memory_bytes_per_s, &entry->peaks.cache_bytes_per_s };
    while (**at) {
        bool is_whole = split(*at, entry);
        *at += strcspn(*at, "\r\n");
        *at += strspn(*at, "\r\n");
        for (int i = KEY_FIELDS; i < FIELDS && is_whole; i++) {
            double *rate = rates[i - KEY_FIELDS];
            is_whole = ggscope_parse_real(entry->fields[i], field_size(entry, i), rate) && *rate >= 0 && *rate < 1e24;
        }
        if (is_whole)
            return true;
    }
    return false;
}

static void add_field(struct ggscope_text *line, const char *text)
{
    for (; text && *text; text++)
        ggscope_text_add_char(line, strchr("\t\r\n", *text) ? ' ' : *text);
    ggscope_text_add_char(line, '\t');
}

static void add_line(struct ggscope_text *line, const struct ggscope_peaks_key *key, const struct ggscope_peaks *peaks)
{
    add_field(line, key->backend);
    add_field(line, key->description);
    add_field(line, key->driver);
    ggscope_text_printf(line, "%d\t", key->thread_count);
    add_field(line, key->build);
    ggscope_text_printf(line, "%.0f\t%.0f\t%.0f\n", peaks->flop_per_s, peaks->memory_bytes_per_s,
                        peaks->cache_bytes_per_s);
}

/* `ignored` has a bit for each field that may differ. */
static bool have_one_key(const struct entry *a, const struct entry *b, unsigned ignored)
{
    for (int i = 0; i < KEY_FIELDS; i++)
        if (!(ignored >> i & 1) &&
            (field_size(a, i) != field_size(b, i) || memcmp(a->fields[i], b->fields[i], field_size(a, i)) != 0))
            return false;
    return true;
}

/* Gives the file's version, or 0 if there is no file of peaks. */
static int64_t load(const char *path, struct ggscope_text *text)
{
    int64_t version = 0;
    if (ggscope_file_read(path, MOST_BYTES, text, NULL) != GGSCOPE_OK)
        return 0;
    const char *header = strstr(ggscope_text_string(text), HEADER);
    const char *number = header ? header + strlen(HEADER) : "";
    return ggscope_parse_integer(number, strcspn(number, " \r\n"), &version) ? version : 0;
}

void ggscope_peaks_raise(struct ggscope_peaks *peaks, const struct ggscope_peaks *other)
{
    peaks->flop_per_s = fmax(peaks->flop_per_s, other->flop_per_s);
    peaks->memory_bytes_per_s = fmax(peaks->memory_bytes_per_s, other->memory_bytes_per_s);
    peaks->cache_bytes_per_s = fmax(peaks->cache_bytes_per_s, other->cache_bytes_per_s);
}

bool ggscope_peaks_read(const struct ggscope_peaks_key *key, struct ggscope_peaks *out)
{
    char path[PATH_MAX];
    struct ggscope_text text = { 0 }, line = { 0 };
    struct entry wanted, entry;
    unsigned ignored = (key->backend ? 0 : 1) | (key->description ? 0 : 2) | (key->driver ? 0 : 4) |
                       (key->thread_count ? 0 : 8) | (key->build ? 0 : 16);
    bool found = false;
    *out = (struct ggscope_peaks){ 0 };
    add_line(&line, key, out);
    if (ggscope_cache_folder_path(FILE_NAME, path, sizeof path, NULL) == GGSCOPE_OK && load(path, &text) == VERSION &&
        split(ggscope_text_string(&line), &wanted)) {
        for (const char *at = ggscope_text_string(&text); next_entry(&at, &entry);) {
            if (have_one_key(&entry, &wanted, ignored)) {
                ggscope_peaks_raise(out, &entry.peaks);
                found = true;
            }
        }
    }
    ggscope_text_free(&text);
    ggscope_text_free(&line);
    return found;
}

static enum ggscope_status merge(const char *path, const char *line, struct ggscope_error *err)
{
    struct ggscope_text old = { 0 }, text = { 0 };
    struct entry added, entry;
    if (!split(line, &added))
        return ggscope_fail_memory(err);
    int64_t version = load(path, &old);
    ggscope_text_printf(&text, HEADER "%d\n" COLUMNS "\n", VERSION);
    for (const char *at = ggscope_text_string(&old); version == VERSION && next_entry(&at, &entry);)
        if (!have_one_key(&entry, &added, 0))
            ggscope_text_printf(&text, "%.*s\n", (int)(entry.fields[FIELDS] - entry.fields[0]) - 1, entry.fields[0]);
    ggscope_text_add(&text, line);
    enum ggscope_status status = version > VERSION
                                     ? ggscope_fail(err, GGSCOPE_ERR_INPUT, "%s is from a newer ggscope", path)
                                 : text.failed ? ggscope_fail_memory(err)
                                               : ggscope_file_replace(path, text.data, text.size, err);
    ggscope_text_free(&old);
    ggscope_text_free(&text);
    return status;
}

enum ggscope_status ggscope_peaks_write(const struct ggscope_peaks_key *key, const struct ggscope_peaks *peaks,
                                        struct ggscope_error *err)
{
    char folder[PATH_MAX], path[PATH_MAX];
    enum ggscope_status status = ggscope_cache_folder_path(FILE_NAME, path, sizeof path, err);
    if (status == GGSCOPE_OK)
        status = ggscope_cache_folder_path("", folder, sizeof folder, err);
    if (status == GGSCOPE_OK)
        status = ggscope_folder_create(folder, err);
    if (status != GGSCOPE_OK)
        return status;

    /* Where the folder cannot be locked, two writers at once may cost an entry, which is then measured again. */
    int lock = open(folder, O_RDONLY | O_CLOEXEC);
    if (lock >= 0)
        (void)ggscope_os_file_lock(lock, true);
    struct ggscope_text line = { 0 };
    add_line(&line, key, peaks);
    status = merge(path, ggscope_text_string(&line), err);
    ggscope_text_free(&line);
    if (lock >= 0)
        close(lock);
    return status;
}
