/* Writing and reading a cache entry, both from the same tables of fields. */
#include "tune/entry.h"

#include <limits.h>
#include <math.h>
#include <stddef.h>
#include <string.h>

#include "base/array.h"

#define MAX_WORD 1100

enum kind {
    TEXT,
    WORD, /* an enum, by name */
    INTEGER,
    BYTES,
    REAL
};

struct field {
    const char *name;
    enum kind kind;
    size_t offset;
    size_t size;
    bool is_required; /* the others are left out when they are 0 or empty */
    const char *const *words;
};

#define FIELD(type, name, kind, member, is_required, words)                                             \
    {                                                                                                   \
        name, kind, offsetof(struct type, member), sizeof((struct type *)0)->member, is_required, words \
    }

static const struct field entry_fields[] = {
    FIELD(ggscope_entry, "basis", WORD, decision.basis, true, ggscope_basis_names),
    FIELD(ggscope_entry, "device", TEXT, setting.device, true, NULL),
    FIELD(ggscope_entry, "driver", TEXT, setting.driver, true, NULL),
    FIELD(ggscope_entry, "ggml", TEXT, setting.ggml, true, NULL),
    FIELD(ggscope_entry, "threads", INTEGER, setting.threads, true, NULL),
    FIELD(ggscope_entry, "environment", TEXT, setting.environment, true, NULL),
    FIELD(ggscope_entry, "min_gain", REAL, setting.min_gain, true, NULL),
    FIELD(ggscope_entry, "ran_out_at_s", REAL, decision.ran_out_at_s, false, NULL),
    FIELD(ggscope_entry, "date", TEXT, date, false, NULL),
    { 0 },
};

/* Each is written after the candidate's name and a dot. */
static const struct field finding_fields[] = {
    FIELD(ggscope_finding, "outcome", WORD, outcome, true, ggscope_outcome_names),
    FIELD(ggscope_finding, "median_us", REAL, median_us, false, NULL),
    FIELD(ggscope_finding, "spread_us", REAL, spread_us, false, NULL),
    FIELD(ggscope_finding, "samples", INTEGER, samples, false, NULL),
    FIELD(ggscope_finding, "error", REAL, error, false, NULL),
    FIELD(ggscope_finding, "tolerance", REAL, tolerance, false, NULL),
    FIELD(ggscope_finding, "memory_bytes", BYTES, memory_bytes, true, NULL),
    FIELD(ggscope_finding, "deaths", INTEGER, deaths, false, NULL),
    FIELD(ggscope_finding, "detail", TEXT, detail, false, NULL),
    { 0 },
};

/* It is required, quoted and last, so a line that was cut short never reads as whole. */
static const struct field last_fields[] = {
    FIELD(ggscope_entry, "why", TEXT, decision.why, true, NULL),
    { 0 },
};

_Static_assert(sizeof(enum ggscope_basis) == sizeof(int) && sizeof(enum ggscope_candidate_outcome) == sizeof(int),
               "words are stored through int");

bool ggscope_entry_is_about(const struct ggscope_entry *a, const struct ggscope_entry *b)
{
    return memcmp(&a->decision.shape, &b->decision.shape, sizeof a->decision.shape) == 0 &&
           ggscope_setting_equals(&a->setting, &b->setting);
}

static void add_quoted(struct ggscope_text *out, const char *text)
{
    ggscope_text_add_char(out, '"');
    for (const unsigned char *c = (const unsigned char *)text; *c; c++) {
        if (*c < ' ' || *c == '"' || *c == '\\' || *c == 0x7f)
            ggscope_text_printf(out, "\\x%02x", *c);
        else
            ggscope_text_add_char(out, (char)*c);
    }
    ggscope_text_add_char(out, '"');
}

static void add_value(struct ggscope_text *out, const struct field *field, const void *value)
{
    if (field->kind == TEXT)
        add_quoted(out, value);
    else if (field->kind == WORD)
        ggscope_text_add(out, field->words[*(const int *)value]);
    else if (field->kind == INTEGER)
        ggscope_text_add_integer(out, *(const int *)value);
    else if (field->kind == BYTES)
        ggscope_text_add_integer(out, *(const int64_t *)value);
    else if (isfinite(*(const double *)value))
        ggscope_text_printf(out, "%.6g", *(const double *)value);
    else
        ggscope_text_add(out, "inf");
}

static void add_fields(struct ggscope_text *out, const char *prefix, const struct field *fields, const void *base)
{
    static const char zeros[sizeof(double)];

    for (const struct field *field = fields; field->name; field++) {
        const char *value = (const char *)base + field->offset;
        if (!field->is_required && memcmp(value, zeros, field->kind == TEXT ? 1 : field->size) == 0)
            continue;
        ggscope_text_printf(out, " %s%s%s=", prefix, prefix[0] ? "." : "", field->name);
        add_value(out, field, value);
    }
}

void ggscope_entry_format(const struct ggscope_entry *entry, struct ggscope_text *out)
{
    const struct ggscope_decision *decision = &entry->decision;
    const struct ggscope_family *family = ggscope_shape_family(&decision->shape);
    char shape[GGSCOPE_SHAPE_TEXT_SIZE];

    ggscope_shape_format(&decision->shape, shape);
    ggscope_text_printf(out, "%s %s choice=%s", family->name, shape,
                        decision->is_pending ? "pending" : family->candidates[decision->choice]);
    add_fields(out, "", entry_fields, entry);
    for (int side = 0; side < 2; side++)
        add_fields(out, family->candidates[side], finding_fields, &decision->findings[side]);
    add_fields(out, "", last_fields, entry);
    ggscope_text_add_char(out, '\n');
}

struct reader {
    const char *at;
    const char *end;
};

static int hex_digit(char c)
{
    return c >= '0' && c <= '9' ? c - '0' : c >= 'a' && c <= 'f' ? c - 'a' + 10 : -1;
}

static bool read_escape(struct reader *reader, char *c)
{
    if (reader->end - reader->at < 3 || reader->at[0] != 'x')
        return false;
    int high = hex_digit(reader->at[1]);
    int low = hex_digit(reader->at[2]);
    *c = (char)(16 * high + low);
    reader->at += 3;
    return high >= 0 && low >= 0;
}

/* Reads up to a blank outside quotes, and undoes the quoting. The word is empty at the end of the line. */
static bool read_word(struct reader *reader, char word[MAX_WORD])
{
    bool is_quoted = false;
    size_t size = 0;

    while (reader->at < reader->end && (*reader->at == ' ' || *reader->at == '\t'))
        reader->at++;
    while (reader->at < reader->end && (is_quoted || (*reader->at != ' ' && *reader->at != '\t'))) {
        char c = *reader->at++;
        if (c == '"') {
            is_quoted = !is_quoted;
            continue;
        }
        if ((c == '\\' && !read_escape(reader, &c)) || c == '\0' || size + 1 == MAX_WORD)
            return false;
        word[size++] = c;
    }
    word[size] = '\0';
    return !is_quoted;
}

static bool set_value(const struct field *field, const char *text, void *value)
{
    size_t size = strlen(text);
    int64_t integer = -1;

    if (field->kind == TEXT)
        return ggscope_copy_string(value, field->size, text);
    if (field->kind == REAL) {
        *(double *)value = INFINITY;
        return strcmp(text, "inf") == 0 || (ggscope_parse_real(text, size, value) && *(double *)value >= 0);
    }
    if (field->kind == WORD)
        integer = ggscope_word_index(field->words, text, size);
    else if (!ggscope_parse_integer(text, size, &integer))
        return false;
    if (integer < 0 || (field->kind != BYTES && integer > INT_MAX))
        return false;
    if (field->kind == BYTES)
        *(uint64_t *)value = (uint64_t)integer;
    else
        *(int *)value = (int)integer;
    return true;
}

/* A table of fields, where they go, and which of them have come. */
struct group {
    const char *prefix;
    const struct field *fields;
    void *base;
    unsigned given;
};

/* A name that no table has is passed over, so that later versions can add some. */
static bool set_field(struct group *group, const char *name, const char *value)
{
    size_t prefix_size = strlen(group->prefix);

    if (prefix_size && (strncmp(name, group->prefix, prefix_size) != 0 || name[prefix_size] != '.'))
        return true;
    name += prefix_size ? prefix_size + 1 : 0;
    for (unsigned i = 0; group->fields[i].name; i++) {
        if (strcmp(group->fields[i].name, name) == 0) {
            group->given |= 1U << i;
            return set_value(&group->fields[i], value, (char *)group->base + group->fields[i].offset);
        }
    }
    return true;
}

static bool is_complete(const struct group *group)
{
    for (unsigned i = 0; group->fields[i].name; i++) {
        if (group->fields[i].is_required && !(group->given & (1U << i)))
            return false;
    }
    return true;
}

static bool set_choice(struct ggscope_decision *decision, const char *name)
{
    const char *const *candidates = ggscope_shape_family(&decision->shape)->candidates;
    int index =
        ggscope_word_index((const char *const[]){ candidates[0], candidates[1], "pending", NULL }, name, strlen(name));

    decision->choice = index == GGSCOPE_ON ? GGSCOPE_ON : GGSCOPE_OFF;
    decision->is_pending = index == 2;
    return index >= 0;
}

static bool read_fields(struct reader *reader, struct ggscope_entry *entry)
{
    const struct ggscope_family *family = ggscope_shape_family(&entry->decision.shape);
    struct group groups[] = {
        { "", entry_fields, entry, 0 },
        { family->candidates[0], finding_fields, &entry->decision.findings[0], 0 },
        { family->candidates[1], finding_fields, &entry->decision.findings[1], 0 },
        { "", last_fields, entry, 0 },
    };
    char word[MAX_WORD];
    bool has_choice = false;
    bool is_sound;

    while ((is_sound = read_word(reader, word)) && word[0]) {
        char *value = strchr(word, '=');
        if (!value)
            return false;
        *value++ = '\0';
        if (strcmp(word, "choice") == 0)
            has_choice = set_choice(&entry->decision, value);
        for (size_t i = 0; i < GGSCOPE_COUNT(groups); i++) {
            if (!set_field(&groups[i], word, value))
                return false;
        }
    }
    for (size_t i = 0; i < GGSCOPE_COUNT(groups); i++)
        is_sound = is_sound && is_complete(&groups[i]);
    return is_sound && has_choice;
}

enum ggscope_line ggscope_entry_parse(const char *line, size_t size, struct ggscope_entry *out)
{
    struct reader reader = { line, line + size };
    const struct ggscope_family *family = NULL;
    char name[MAX_WORD];
    char shape[MAX_WORD];

    *out = (struct ggscope_entry){ .decision.cached = true };
    if (size == 0 || line[size - 1] != '"' || !read_word(&reader, name) || !read_word(&reader, shape))
        return GGSCOPE_LINE_DAMAGED;
    if (ggscope_family_find(name, &family, NULL) != GGSCOPE_OK ||
        ggscope_shape_parse(family, shape, &out->decision.shape, NULL) != GGSCOPE_OK)
        return read_word(&reader, name) && ggscope_starts_with(name, "choice=") ? GGSCOPE_LINE_FOREIGN
                                                                                : GGSCOPE_LINE_DAMAGED;
    return read_fields(&reader, out) ? GGSCOPE_LINE_ENTRY : GGSCOPE_LINE_DAMAGED;
}
