/* The man page. */
#include <ggscope/ggscope.h>

#include "base/array.h"
#include "cli/options.h"
#include "manual/manual.h"

static const char *const environment[][2] = {
    { "GGSCOPE_GGML", "The ggml to use when --ggml is not given." },
    { "GGSCOPE_CUPTI", "The file of NVIDIA's libcupti through which to see CUDA, in place of a search for one." },
    { "GGML_BACKEND_PATH", "One more backend module to load, as in ggml's own programs." },
    { "GGSCOPE_VERBOSE", "Set to 1 to see what ggml and the drivers print in ggscope's workers." },
    { "NO_COLOR", "Turns colour off." },
    { "SOURCE_DATE_EPOCH", "The time to write into result files, in seconds since 1970." },
};

static const char *const statuses[][2] = {
    { "0", "Fine. Warnings and unverified cases alone leave it so." },
    { "1", "A finding: a stale table, a failed case, a forbidden fallback." },
    { "2", "A bad call or unusable input." },
};

/* A line of text, which no leading dot or backslash can turn into a request. */
static void write_line(FILE *stream, const char *text)
{
    fputs("\\&", stream);
    for (; *text; text++) {
        if (*text == '\n')
            fputs("\n.PP\n\\&", stream);
        else if (*text == '\\' || *text == '-' || *text == '\'')
            fputs(*text == '\\' ? "\\e" : *text == '-' ? "\\-" : "\\(aq", stream);
        else
            fputc(*text, stream);
    }
    fputc('\n', stream);
}

static void write_item(FILE *stream, const char *term, const char *meaning)
{
    fputs(".TP\n.B\n", stream);
    write_line(stream, term);
    write_line(stream, meaning);
}

static void write_options(FILE *stream, const struct ggscope_command *command, const struct ggscope_option *option)
{
    for (; option && option->name; option++) {
        struct ggscope_text term = { 0 };
        struct ggscope_text meaning = { 0 };
        ggscope_text_printf(&term, "%s %s", option->name, option->value ? option->value : "");
        ggscope_text_printf(&meaning, "%s%s", option->help, option->choices ? ": " : "");
        ggscope_option_choices(command, option, &meaning);
        write_item(stream, ggscope_text_string(&term), ggscope_text_string(&meaning));
        ggscope_text_free(&term);
        ggscope_text_free(&meaning);
    }
}

static void write_examples(FILE *stream, const struct ggscope_command *command)
{
    for (const struct ggscope_example *example = command->examples; example && example->what; example++) {
        fputs(".PP\n", stream);
        write_line(stream, example->what);
        fputs(".RS\n.EX\n", stream);
        write_line(stream, example->command);
        fputs(".EE\n.RE\n", stream);
    }
}

void ggscope_manual_write_man(FILE *stream)
{
    const struct ggscope_command *program = &ggscope_command_overview;
    fprintf(stream, ".TH GGSCOPE 1 \"\" \"ggscope %s\"\n.nh\n.ad l\n.SH NAME\nggscope \\- %s\n", ggscope_version(),
            program->summary);
    fputs(".SH SYNOPSIS\n.B ggscope\n", stream);
    write_line(stream, "[--ggml PATH] [COMMAND] [OPTIONS]");
    fputs(".SH DESCRIPTION\n", stream);
    write_line(stream, program->description);
    write_examples(stream, program);
    fputs(".SH OPTIONS\nEvery command takes these.\n", stream);
    write_options(stream, program, ggscope_common_options);

    fputs(".SH COMMANDS\n", stream);
    for (const struct ggscope_command *const *command = ggscope_commands; *command; command++) {
        fprintf(stream, ".SS\nggscope %s ", (*command)->name);
        char usage[256];
        snprintf(usage, sizeof usage, "%s%s", (*command)->operands ? (*command)->operands : "",
                 (*command)->may_run_program ? GGSCOPE_PROGRAM_USAGE : "");
        write_line(stream, usage);
        write_line(stream, (*command)->description);
        write_options(stream, *command, (*command)->options);
        write_examples(stream, *command);
    }

    fputs(".SH ENVIRONMENT\n", stream);
    for (size_t i = 0; i < GGSCOPE_COUNT(environment); i++)
        write_item(stream, environment[i][0], environment[i][1]);
    fputs(".SH EXIT STATUS\n", stream);
    for (size_t i = 0; i < GGSCOPE_COUNT(statuses); i++)
        write_item(stream, statuses[i][0], statuses[i][1]);
    fputs(".PP\nA command that runs a program to its end returns that program's status, unless that is 0.\n", stream);
    fputs(".SH SEE ALSO\nThe manual in\n.IR share/doc/ggscope .\n", stream);
}
