/* The json document inside a page that draws it. */
#include "output/html.h"

#include <stdlib.h>
#include <string.h>

#include "base/array.h"
#include "output/format.h"

#define SHA256_BITS 256

/* Every page has these, and then the script named after its command, if there is one. */
static const char *const shared_scripts[] = {
    "dom.js", "format.js", "widgets.js", "heatmap.js", "plain.js", "start.js"
};

static const struct ggscope_page_file *find_file(const char *name, const char *extension)
{
    for (const struct ggscope_page_file *file = ggscope_page_files; file->name; file++) {
        if (ggscope_starts_with(file->name, name) && strcmp(file->name + strlen(name), extension) == 0)
            return file;
    }
    return NULL;
}

/* A content security policy takes hashes in base64, and CMake gives them in hexadecimal. */
static void add_hash(struct ggscope_text *out, const struct ggscope_page_file *file)
{
    static const char letters[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
    ggscope_text_add(out, " 'sha256-");
    for (size_t bit = 0; bit < SHA256_BITS; bit += 6) {
        const char digits[] = { file->sha256[bit / 4], bit + 4 < SHA256_BITS ? file->sha256[bit / 4 + 1] : '0', '\0' };
        ggscope_text_add_char(out, letters[(strtoul(digits, NULL, 16) >> (2 - bit % 4)) & 63]);
    }
    ggscope_text_add(out, "='");
}

static void add_script(struct ggscope_text *out, const struct ggscope_page_file *file)
{
    ggscope_text_printf(out, "<script>%s</script>\n", file->text);
}

static void for_each_script(struct ggscope_printer *printer,
                            void (*add)(struct ggscope_text *, const struct ggscope_page_file *))
{
    for (size_t i = 0; i < GGSCOPE_COUNT(shared_scripts); i++)
        add(&printer->out, find_file(shared_scripts[i], ""));
    /* `trace` prints what `report` does. */
    const struct ggscope_page_file *own =
        find_file(strcmp(printer->page, "trace") == 0 ? "report" : printer->page, ".js");
    if (own)
        add(&printer->out, own);
    /* These two also read perf's files. */
    if (strcmp(printer->page, "diff") == 0 || strcmp(printer->page, "table") == 0)
        add(&printer->out, find_file("perf", ".js"));
}

/* The policy lets the browser run these very scripts and styles, and forbids it every request. */
static void fill_slot(struct ggscope_printer *printer, const char *slot)
{
    if (ggscope_starts_with(slot, "{{script-hashes}}"))
        for_each_script(printer, add_hash);
    else if (ggscope_starts_with(slot, "{{style-hash}}"))
        add_hash(&printer->out, find_file("page", ".css"));
    else if (ggscope_starts_with(slot, "{{style}}"))
        ggscope_text_add(&printer->out, find_file("page", ".css")->text);
    else if (ggscope_starts_with(slot, "{{scripts}}"))
        for_each_script(printer, add_script);
    else if (ggscope_starts_with(slot, "{{command}}"))
        ggscope_text_add(&printer->out, printer->page);
}

static void add_template(struct ggscope_printer *printer, const char *from, const char *to)
{
    for (const char *slot; (slot = strstr(from, "{{")) && slot < to; from = strstr(slot, "}}") + 2) {
        ggscope_text_add_bytes(&printer->out, from, (size_t)(slot - from));
        fill_slot(printer, slot);
    }
    ggscope_text_add_bytes(&printer->out, from, (size_t)(to - from));
}

static void begin(struct ggscope_printer *printer)
{
    const char *page = find_file("page", ".html")->text;
    add_template(printer, page, strstr(page, "{{data}}"));
    ggscope_json_begin(printer);
}

static void end(struct ggscope_printer *printer)
{
    const char *rest = strstr(find_file("page", ".html")->text, "{{data}}");
    ggscope_json_end(printer);
    add_template(printer, rest, rest + strlen(rest));
}

const struct ggscope_writer ggscope_html_writer = {
    .begin = begin,
    .end = end,
    .table_begin = ggscope_json_table_begin,
    .row = ggscope_json_row,
    .table_end = ggscope_json_table_end,
    .value = ggscope_json_value,
};
