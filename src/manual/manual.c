/* ggscope-manual FOLDER: writes the man page and the completions there. */
#include "manual/manual.h"

#include <limits.h>
#include <string.h>

#include "base/array.h"
#include "catalog/catalog.h"
#include "cli/options.h"

static void list_words(const struct ggscope_command *command, const struct ggscope_option *option,
                       struct ggscope_text *words)
{
    if (option && option->value && strcmp(option->value, "OPS") == 0) {
        for (size_t i = 0; ggscope_catalog_op_at(i); i++)
            ggscope_text_printf(words, "%s%s", i ? "|" : "", ggscope_catalog_op_at(i));
    } else if (option) {
        ggscope_option_choices(command, option, words);
    } else if (command->operands && strchr(command->operands, '|')) {
        const char *first = command->operands + strspn(command->operands, "[");
        ggscope_text_add_bytes(words, first, strcspn(first, "] "));
    }
    for (size_t i = 0; i < words->size; i++)
        if (words->data[i] == '|')
            words->data[i] = ' ';
}

static bool names_a_file(const char *value)
{
    static const char *const names[] = { "FILE", "PATH", "PAGE", "CSV", "TRACE" };
    for (size_t i = 0; value && i < GGSCOPE_COUNT(names); i++)
        if (strcmp(value, names[i]) == 0)
            return true;
    return false;
}

struct ggscope_completion ggscope_completion_of(const struct ggscope_command *command,
                                                const struct ggscope_option *option)
{
    struct ggscope_completion completion = { GGSCOPE_COMPLETE_NOTHING, "" };
    struct ggscope_text words = { 0 };
    list_words(command, option, &words);
    ggscope_copy_string(completion.words, sizeof completion.words, words.data);
    if (words.size)
        completion.kind = GGSCOPE_COMPLETE_WORDS;
    else if (!option && command->runs_program)
        completion.kind = GGSCOPE_COMPLETE_PROGRAM;
    else if (option ? names_a_file(option->value) : command->operands != NULL)
        completion.kind = GGSCOPE_COMPLETE_FILES;
    ggscope_text_free(&words);
    return completion;
}

int main(int argc, char **argv)
{
    static const struct {
        const char *name;
        void (*write)(FILE *stream);
    } files[] = {
        { "ggscope.1", ggscope_manual_write_man },
        { "ggscope.bash", ggscope_manual_write_bash },
        { "_ggscope", ggscope_manual_write_zsh },
        { "ggscope.fish", ggscope_manual_write_fish },
    };
    if (argc != 2) {
        fputs("usage: ggscope-manual FOLDER\n", stderr);
        return 2;
    }
    for (size_t i = 0; i < GGSCOPE_COUNT(files); i++) {
        char path[PATH_MAX];
        snprintf(path, sizeof path, "%s/%s", argv[1], files[i].name);
        FILE *stream = fopen(path, "w");
        if (stream)
            files[i].write(stream);
        if (!stream || fclose(stream) != 0) {
            perror(path);
            return 1;
        }
    }
    return 0;
}
