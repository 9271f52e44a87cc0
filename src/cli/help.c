/* The texts that are made from the commands' descriptions. */
#include "cli/options.h"

#include <string.h>

#define WIDTH 80
#define OPTION_COLUMN 24

/* The cursor is at column `indent` already. */
static void write_wrapped(const char *text, int indent, FILE *stream)
{
    for (int column = indent; *text;) {
        int length = (int)strcspn(text, " \n");
        if (column > indent && column + 1 + length > WIDTH)
            column = fprintf(stream, "\n%*s", indent, "") - 1;
        column += fprintf(stream, "%s%.*s", column > indent ? " " : "", length, text);
        text += length;
        size_t blanks = strspn(text, " \n");
        if (memchr(text, '\n', blanks) && text[blanks])
            column = fprintf(stream, "\n\n%*s", indent, "") - 2;
        text += blanks;
    }
    fputc('\n', stream);
}

void ggscope_option_choices(const struct ggscope_command *command, const struct ggscope_option *option,
                            struct ggscope_text *out)
{
    if (option->choices)
        ggscope_text_add(out, option->choices);
    if (command->own_formats && strcmp(option->name, "--output") == 0)
        ggscope_text_printf(out, "|%s", command->own_formats);
}

static void write_options(const struct ggscope_command *command, const struct ggscope_option *option, FILE *stream)
{
    for (; option && option->name; option++) {
        int column =
            fprintf(stream, "  %s%s%s", option->name, option->value ? " " : "", option->value ? option->value : "");
        if (column >= OPTION_COLUMN - 1)
            column = fprintf(stream, "\n") - 1;
        fprintf(stream, "%*s", OPTION_COLUMN - column, "");
        struct ggscope_text help = { 0 };
        ggscope_text_printf(&help, "%s%s", option->help, option->choices ? ": " : "");
        ggscope_option_choices(command, option, &help);
        write_wrapped(ggscope_text_string(&help), OPTION_COLUMN, stream);
        ggscope_text_free(&help);
    }
}

void ggscope_help_write(const struct ggscope_command *command, FILE *stream)
{
    bool is_program = command == &ggscope_command_overview;
    if (is_program)
        fputs("Usage: ggscope [--ggml PATH] [COMMAND] [OPTIONS]\n\n", stream);
    else
        fprintf(stream, "Usage: ggscope %s [OPTIONS]%s%s%s\n\n", command->name, command->operands ? " " : "",
                command->operands ? command->operands : "", command->may_run_program ? GGSCOPE_PROGRAM_USAGE : "");
    write_wrapped(command->description, 0, stream);

    if (is_program) {
        fputs("\nCommands:\n", stream);
        for (const struct ggscope_command *const *listed = ggscope_commands; *listed; listed++)
            fprintf(stream, "  %-10s%s\n", (*listed)->name, (*listed)->summary);
    }
    fputs("\nOptions:\n", stream);
    write_options(command, command->options, stream);
    write_options(command, ggscope_common_options, stream);

    fputs("\nExamples:\n", stream);
    for (const struct ggscope_example *example = command->examples; example && example->what; example++)
        fprintf(stream, "  # %s\n  %s\n", example->what, example->command);
    if (is_program)
        fputs("\n'ggscope COMMAND --help' tells more of each.\n", stream);
}
