/* The lines about a build and its devices that `devices` and the overview share. */
#include "cli/command.h"

#include <string.h>

#include "ggml/traits.h"
#include "output/escape.h"

void ggscope_print_build(struct ggscope_printer *printer, const struct ggscope_machine *machine)
{
    const struct ggscope_identity *ggml = &machine->ggml;
    ggscope_printer_value(printer, "ggml", ggscope_identity_json(ggml));
    ggscope_printer_heading(printer, "ggml %s (%s)", ggml->version, ggml->commit);
    ggscope_printer_note(printer, GGSCOPE_TONE_DIM, "%s", ggml->path);
}

/* Frees the text. */
static void add_warning(struct ggscope_printer *printer, json_t *list, struct ggscope_text *text, bool is_on_stderr)
{
    json_array_append_new(list, ggscope_json_text(ggscope_text_string(text)));
    if (!is_on_stderr || ggscope_printer_format(printer) == GGSCOPE_FORMAT_MD)
        ggscope_printer_note(printer, GGSCOPE_TONE_WARN, "%s", ggscope_text_string(text));
    ggscope_text_free(text);
}

void ggscope_print_machine_warnings(struct ggscope_printer *printer, const struct ggscope_machine *machine)
{
    json_t *list = json_array();
    struct ggscope_text text = { 0 };
    for (size_t i = 0; i < machine->device_count; i++) {
        if (!machine->devices[i].warning[0])
            continue;
        ggscope_text_printf(&text, "%s: %s", machine->devices[i].name, machine->devices[i].warning);
        add_warning(printer, list, &text, false);
    }
    for (const char *line = machine->idle_backends; *line; line += strspn(line, "\n")) {
        size_t length = strcspn(line, "\n");
        ggscope_text_add_bytes(&text, line, length);
        const char *hint = ggscope_traits_of_backend(ggscope_text_string(&text))->no_device_hint;
        ggscope_text_add(&text, ": this backend is loaded, but found no device");
        if (hint)
            ggscope_text_printf(&text, " (%s)", hint);
        add_warning(printer, list, &text, false);
        line += length;
    }
    /* Starting the worker has put these on standard error. */
    for (const char *line = machine->warnings; *line; line += strspn(line, "\n")) {
        size_t length = strcspn(line, "\n");
        ggscope_text_add_bytes(&text, line, length);
        add_warning(printer, list, &text, true);
        line += length;
    }
    ggscope_printer_value(printer, "warnings", list);
}
