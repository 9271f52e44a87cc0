/* Completion for zsh. */
#include "cli/options.h"
#include "manual/manual.h"

/* Each line is one word for _arguments or _describe, quoted for the shell. */
static void write_word(FILE *stream, struct ggscope_text *word)
{
    struct ggscope_text quoted = { 0 };
    ggscope_text_add_shell_word(&quoted, ggscope_text_string(word));
    fprintf(stream, "        %s\n", ggscope_text_string(&quoted));
    ggscope_text_free(&quoted);
    ggscope_text_free(word);
}

static void add_action(struct ggscope_text *word, const char *label, const struct ggscope_completion *completion)
{
    ggscope_text_add(word, completion->kind == GGSCOPE_COMPLETE_PROGRAM ? ":::" : ":");
    for (; *label; label++)
        ggscope_text_printf(word, "%s%c", *label == ':' ? "\\" : "", *label);
    if (completion->kind == GGSCOPE_COMPLETE_WORDS)
        ggscope_text_printf(word, ":(%s)", completion->words);
    else if (completion->kind == GGSCOPE_COMPLETE_PROGRAM)
        ggscope_text_add(word, ":_normal");
    else
        ggscope_text_add(word, completion->kind == GGSCOPE_COMPLETE_FILES ? ":_files" : ": ");
}

static void write_arguments(FILE *stream, const struct ggscope_command *command)
{
    struct ggscope_text word = { 0 };
    const struct ggscope_option *option = NULL;
    for (size_t i = 0; (option = ggscope_option_at(command, i)); i++) {
        ggscope_text_printf(&word, "%s%s[", option->repeats ? "*" : "", option->name);
        for (const char *c = option->help; *c; c++)
            ggscope_text_printf(&word, "%s%c", *c == '[' || *c == ']' || *c == '\\' ? "\\" : "", *c);
        ggscope_text_add_char(&word, ']');
        struct ggscope_completion completion = ggscope_completion_of(command, option);
        if (option->value)
            add_action(&word, option->value, &completion);
        write_word(stream, &word);
    }
    if (command->operands) {
        struct ggscope_completion completion = ggscope_completion_of(command, NULL);
        ggscope_text_add_char(&word, '*');
        add_action(&word, "operand", &completion);
        write_word(stream, &word);
    }
}

void ggscope_manual_write_zsh(FILE *stream)
{
    fputs("#compdef ggscope\n"
          "local context state state_descr line\n"
          "local -A opt_args\n"
          "local -a specs names=(\n",
          stream);
    for (const struct ggscope_command *const *command = ggscope_commands; *command; command++) {
        struct ggscope_text word = { 0 };
        ggscope_text_printf(&word, "%s:%s", (*command)->name, (*command)->summary);
        write_word(stream, &word);
    }
    fputs(")\nspecs=(\n", stream);
    write_arguments(stream, &ggscope_command_overview);
    fputs(")\n"
          "_arguments -A '-*' $specs '1: :->command' '*:: :->rest' && return\n"
          "if [[ $state == command ]]; then\n"
          "    _describe command names\n"
          "    return\n"
          "fi\n"
          "case $words[1] in\n",
          stream);
    for (const struct ggscope_command *const *command = ggscope_commands; *command; command++) {
        fprintf(stream, "%s)\n    specs=(\n", (*command)->name);
        write_arguments(stream, *command);
        fputs("    ) ;;\n", stream);
    }
    fputs("esac\n_arguments -S $specs\n", stream);
}
