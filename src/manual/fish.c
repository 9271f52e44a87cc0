/* Completion for fish. */
#include "cli/options.h"
#include "manual/manual.h"

static void write_start(FILE *stream, const struct ggscope_command *command)
{
    if (command != &ggscope_command_overview) {
        fprintf(stream, "complete -c ggscope -n '__fish_seen_subcommand_from %s'", command->name);
        return;
    }
    fputs("complete -c ggscope -n 'not __fish_seen_subcommand_from", stream);
    for (const struct ggscope_command *const *listed = ggscope_commands; *listed; listed++)
        fprintf(stream, " %s", (*listed)->name);
    fputc('\'', stream);
}

static void write_candidates(FILE *stream, const struct ggscope_completion *completion)
{
    if (completion->kind == GGSCOPE_COMPLETE_WORDS)
        fprintf(stream, " -f -a '%s'", completion->words);
    else if (completion->kind == GGSCOPE_COMPLETE_PROGRAM)
        fputs(" -F -a '(__fish_complete_command)'", stream);
    else
        fputs(completion->kind == GGSCOPE_COMPLETE_FILES ? " -F" : " -f", stream);
}

static void write_description(FILE *stream, const char *text)
{
    fputs(" -d '", stream);
    for (; *text; text++)
        fprintf(stream, "%s%c", *text == '\'' || *text == '\\' ? "\\" : "", *text);
    fputs("'\n", stream);
}

static void write_command(FILE *stream, const struct ggscope_command *command)
{
    struct ggscope_completion completion = ggscope_completion_of(command, NULL);
    write_start(stream, command);
    write_candidates(stream, &completion);
    fputc('\n', stream);

    const struct ggscope_option *option = NULL;
    for (size_t i = 0; (option = ggscope_option_at(command, i)); i++) {
        bool is_long = option->name[1] == '-';
        write_start(stream, command);
        fprintf(stream, " -%c %s%s", is_long ? 'l' : 's', option->name + 1 + is_long, option->value ? " -r" : "");
        completion = ggscope_completion_of(command, option);
        if (option->value)
            write_candidates(stream, &completion);
        write_description(stream, option->help);
    }
}

void ggscope_manual_write_fish(FILE *stream)
{
    write_command(stream, &ggscope_command_overview);
    for (const struct ggscope_command *const *command = ggscope_commands; *command; command++) {
        write_start(stream, &ggscope_command_overview);
        fprintf(stream, " -a %s", (*command)->name);
        write_description(stream, (*command)->summary);
        write_command(stream, *command);
    }
}
