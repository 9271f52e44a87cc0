#include "advice/invocation.h"

#include <limits.h>
#include <stdio.h>
#include <string.h>

#include "base/array.h"
#include "base/file.h"
#include "base/secrets.h"
#include "os/executable.h"
#include "os/file.h"
#include "os/loader.h"
#include "record/write/facts.h"

#define PROGRAM_ADDRESS(name) &ggscope_program_##name,

static const struct ggscope_program *const programs[] = { GGSCOPE_PROGRAMS(PROGRAM_ADDRESS) };

static void recognise(struct ggscope_invocation *invocation)
{
    for (size_t at = 0; at < invocation->arguments.count; at++) {
        const char *word = invocation->arguments.items[at];
        for (size_t i = 0; i < GGSCOPE_COUNT(programs); i++) {
            if (ggscope_program_lists(programs[i]->names, basename(word)) && word[strcspn(word, "=/")] != '=') {
                invocation->program = programs[i];
                invocation->program_at = at;
                return;
            }
        }
    }
}

void ggscope_invocation_init(struct ggscope_invocation *out, const char *const *arguments, const char *const *variables)
{
    *out = (struct ggscope_invocation){ 0 };
    ggscope_strings_add_all(&out->arguments, arguments);
    for (; variables && *variables; variables++)
        if (strchr(*variables, '=') && ggscope_variable_is_recorded(*variables))
            ggscope_strings_insert(&out->variables, out->variables.count, "%s", *variables);
    recognise(out);
}

static void note_marker(struct ggscope_invocation *invocation, const struct ggscope_os_executable *file,
                        const char *marker)
{
    struct ggscope_strings *markers = &invocation->markers;
    if (marker && ggscope_strings_find(markers, marker, '\0') == markers->count &&
        ggscope_os_executable_contains(file, marker))
        ggscope_strings_insert(markers, markers->count, "%s", marker);
}

static void read_markers(struct ggscope_invocation *invocation, const char *path)
{
    struct ggscope_os_executable file;
    if (!ggscope_os_executable_map(path, &file))
        return;
    invocation->knows_build = file.is_binary && ggscope_os_executable_contains(&file, invocation->program->signature);
    for (const struct ggscope_program_option *row = invocation->program->options;
         invocation->knows_build && row->setting; row++) {
        note_marker(invocation, &file, row->needs);
        note_marker(invocation, &file, row->unless);
    }
    ggscope_os_unmap((void *)file.bytes, file.size);
}

void ggscope_invocation_read_build(struct ggscope_invocation *invocation)
{
    const struct ggscope_program *program = invocation->program;
    char path[PATH_MAX], library[PATH_MAX];
    if (!program || !program->signature ||
        !ggscope_program_find(invocation->arguments.items[invocation->program_at], path, sizeof path))
        return;
    read_markers(invocation, path);
    if (!invocation->knows_build && program->library &&
        ggscope_os_library_find_linked(path, program->library, library, sizeof library) == 0)
        read_markers(invocation, library);
}

void ggscope_invocation_record_build(struct ggscope_trace_header *file, const char *const *arguments)
{
    static const char *const none[] = { NULL };
    struct ggscope_invocation invocation;
    ggscope_invocation_init(&invocation, arguments, NULL);
    ggscope_invocation_read_build(&invocation);
    if (invocation.knows_build && !ggscope_invocation_failed(&invocation))
        ggscope_record_words(file, GGSCOPE_WORDS_BUILD_MARKERS,
                             invocation.markers.count ? GGSCOPE_STRINGS_ITEMS(&invocation.markers) : none);
    ggscope_invocation_free(&invocation);
}

/* Whether the program that was recognised is the process that computed, and not an argument of some script. */
static bool is_process(const struct ggscope_invocation *command, const struct ggscope_invocation *process)
{
    if (!command->program || command->program != process->program)
        return false;
    size_t count = command->arguments.count - command->program_at;
    bool is_same = count == process->arguments.count - process->program_at;
    for (size_t i = 1; is_same && i < count; i++)
        is_same = strcmp(command->arguments.items[command->program_at + i],
                         process->arguments.items[process->program_at + i]) == 0;
    return is_same || command->program->computes_in_workers;
}

/* The released format has only the header's text, which may be cut short, and no variables. */
static void read_header(struct ggscope_invocation *out, const struct ggscope_trace_header *header)
{
    struct ggscope_strings words = { 0 };
    ggscope_strings_add_command(&words, header->command);
    ggscope_invocation_init(out, GGSCOPE_STRINGS_ITEMS(&words), NULL);
    out->arguments.failed |= words.failed;
    out->is_partial = words.count < 2 || strlen(header->command) == sizeof header->command - 1;
    ggscope_strings_free(&words);
}

static bool runs_llama_in_python(const struct ggscope_trace *trace, const struct ggscope_invocation *process)
{
    const struct ggscope_trace_fact *library = ggscope_trace_fact(trace, "", GGSCOPE_FACT_LIBRARY);
    return library && strcmp(library->text, "libllama") == 0 && process->arguments.count &&
           ggscope_starts_with(basename(process->arguments.items[0]), "python");
}

void ggscope_invocation_from_trace(struct ggscope_invocation *out, const struct ggscope_trace *trace)
{
    const char **const *words = trace->words;
    struct ggscope_invocation process;
    ggscope_invocation_init(&process, words[GGSCOPE_WORDS_PROCESS_ARGUMENTS], words[GGSCOPE_WORDS_PROCESS_VARIABLES]);
    if (words[GGSCOPE_WORDS_ARGUMENTS])
        ggscope_invocation_init(out, words[GGSCOPE_WORDS_ARGUMENTS], words[GGSCOPE_WORDS_VARIABLES]);
    else
        read_header(out, trace->header);

    if (!process.arguments.count || (words[GGSCOPE_WORDS_ARGUMENTS] && is_process(out, &process))) {
        out->knows_build = words[GGSCOPE_WORDS_BUILD_MARKERS] != NULL;
        ggscope_strings_add_all(&out->markers, words[GGSCOPE_WORDS_BUILD_MARKERS]);
        ggscope_invocation_free(&process);
        return;
    }
    if (!process.program && runs_llama_in_python(trace, &process))
        process.program = &ggscope_program_python_script;
    /* Without `ggscope trace`, the process is all that the user is known to have run. */
    process.is_partial = words[GGSCOPE_WORDS_VARIABLES] || (process.program && process.program->computes_in_workers);
    ggscope_invocation_free(out);
    *out = process;
}

#define EACH_LIST(X) X(arguments) X(variables) X(changed) X(elsewhere) X(markers)

void ggscope_invocation_copy(struct ggscope_invocation *out, const struct ggscope_invocation *from)
{
    *out = *from;
#define COPY(list)                                                       \
    out->list = (struct ggscope_strings){ .failed = from->list.failed }; \
    ggscope_strings_add_all(&out->list, GGSCOPE_STRINGS_ITEMS(&from->list));
    EACH_LIST(COPY)
}

bool ggscope_invocation_failed(const struct ggscope_invocation *invocation)
{
#define FAILED(list) invocation->list.failed ||
    return EACH_LIST(FAILED) false;
}

void ggscope_invocation_free(struct ggscope_invocation *invocation)
{
#define FREE(list) ggscope_strings_free(&invocation->list);
    EACH_LIST(FREE)
}

/* A variable may have stood before the user's command, or may be exported; either way the new command needs it. */
static bool is_printed(const struct ggscope_invocation *invocation, const char *variable)
{
    char name[128];
    snprintf(name, sizeof name, "%.*s", (int)strcspn(variable, "="), variable);
    const struct ggscope_program *program = invocation->program;
    if (ggscope_strings_find(&invocation->arguments, name, '=') < invocation->program_at)
        return false;
    for (const struct ggscope_program_option *row = program ? program->options : NULL; row && row->setting; row++)
        if (row->form == GGSCOPE_FORM_VARIABLE && strcmp(row->names, name) == 0)
            return true;
    return ggscope_starts_with(name, "GGML_") || ggscope_ends_with(name, "_VISIBLE_DEVICES") ||
           (program && program->variable_prefix && ggscope_starts_with(name, program->variable_prefix)) ||
           ggscope_strings_find(&invocation->changed, name, '\0') < invocation->changed.count;
}

void ggscope_invocation_words(const struct ggscope_invocation *invocation, struct ggscope_strings *out)
{
    const char *const *arguments = GGSCOPE_STRINGS_ITEMS(&invocation->arguments);
    size_t start = out->count;
    for (size_t i = 0; i < invocation->changed.count; i++)
        if (!ggscope_invocation_variable(invocation, invocation->changed.items[i]))
            ggscope_strings_add_all(out, (const char *[]){ "-u", invocation->changed.items[i], NULL });
    for (size_t i = 0; i < invocation->variables.count; i++)
        if (is_printed(invocation, invocation->variables.items[i]))
            ggscope_strings_insert(out, out->count, "%s", invocation->variables.items[i]);
    if (out->count > start) {
        ggscope_strings_insert(out, start, "env");
        if (invocation->arguments.count > 1 && strcmp(arguments[0], "env") == 0 && arguments[1][0] != '-')
            arguments++;
    }
    ggscope_strings_add_all(out, arguments);
    out->failed |= ggscope_invocation_failed(invocation);
}

void ggscope_invocation_print(const struct ggscope_invocation *invocation, struct ggscope_text *out)
{
    struct ggscope_strings words = { 0 };
    ggscope_invocation_words(invocation, &words);
    if (words.count)
        ggscope_secrets_add_command(GGSCOPE_STRINGS_ITEMS(&words), out);
    out->failed |= words.failed;
    ggscope_strings_free(&words);
}
