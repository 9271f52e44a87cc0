/* Completion for bash. It does without the bash-completion package. */
#include "cli/options.h"
#include "manual/manual.h"

static void write_reply(FILE *stream, const struct ggscope_completion *completion)
{
    if (completion->kind == GGSCOPE_COMPLETE_WORDS)
        fprintf(stream, "request=(-W '%s')", completion->words);
    else if (completion->kind == GGSCOPE_COMPLETE_FILES)
        fputs("request=(-f)", stream);
    else if (completion->kind == GGSCOPE_COMPLETE_PROGRAM)
        fputs("if [[ $operand ]]; then request=(-f); else request=(-c); fi", stream);
    fputs(" ;;\n", stream);
}

static void write_command(FILE *stream, const struct ggscope_command *command, const char *name)
{
    const struct ggscope_option *option = NULL;
    for (size_t i = 0; (option = ggscope_option_at(command, i)); i++) {
        if (!option->value)
            continue;
        struct ggscope_completion completion = ggscope_completion_of(command, option);
        fprintf(stream, "    %s,%s,*) ", name, option->name);
        write_reply(stream, &completion);
    }
    fprintf(stream, "    %s,*,-*) request=(-W '", name);
    for (size_t i = 0; (option = ggscope_option_at(command, i)); i++)
        fprintf(stream, "%s%s", i ? " " : "", option->name);
    fprintf(stream, "') ;;\n    %s,*) ", name);
    if (name[0]) {
        struct ggscope_completion completion = ggscope_completion_of(command, NULL);
        write_reply(stream, &completion);
        return;
    }
    fputs("request=(-W '", stream);
    for (const struct ggscope_command *const *listed = ggscope_commands; *listed; listed++)
        fprintf(stream, "%s ", (*listed)->name);
    fputs("') ;;\n", stream);
}

void ggscope_manual_write_bash(FILE *stream)
{
    fputs("_ggscope() {\n"
          "    local command= operand= ended= word words=(\"${COMP_WORDS[@]:1:COMP_CWORD-1}\")\n"
          "    local current=${COMP_WORDS[COMP_CWORD]} previous=${COMP_WORDS[COMP_CWORD-1]} request=()\n"
          "    for word in \"${words[@]}\"; do\n"
          "        if [[ $ended ]]; then operand=$word\n"
          "        elif [[ $word == -- ]]; then ended=1\n"
          "        elif [[ ! $command ]]; then case $word in ",
          stream);
    for (const struct ggscope_command *const *command = ggscope_commands; *command; command++)
        fprintf(stream, "%s%s", command == ggscope_commands ? "" : "|", (*command)->name);
    fputs(") command=$word ;; esac\n"
          "        fi\n"
          "    done\n"
          "    [[ $ended ]] && word=, || word=$previous,$current\n"
          "    case $command,$word in\n",
          stream);
    write_command(stream, &ggscope_command_overview, "");
    for (const struct ggscope_command *const *command = ggscope_commands; *command; command++)
        write_command(stream, *command, (*command)->name);
    fputs("    esac\n"
          "    COMPREPLY=()\n"
          "    [[ ${request[0]} == -W ]] || compopt -o filenames 2>/dev/null\n"
          "    [[ ${request[0]} ]] && mapfile -t COMPREPLY < <(compgen \"${request[@]}\" -- \"$current\")\n"
          "    return 0\n"
          "}\n"
          "complete -F _ggscope ggscope\n",
          stream);
}
