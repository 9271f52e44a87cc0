/* The id of a process in the place of a trace. The tracer cannot join a process that is already running. */
#include "cli/report/view.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "advice/strings.h"
#include "base/secrets.h"
#include "os/inspect.h"
#include "record/write/facts.h"
#include "worker/self.h"

#define EACH_WORD(word, words)                                                                                 \
    for (const char *(word) = ggscope_text_string(words); (word) < ggscope_text_string(words) + (words)->size; \
         (word) += strlen(word) + 1)

static const char *variable_of(const struct ggscope_os_process *process, const char *name)
{
    EACH_WORD(word, &process->variables)
    {
        if (ggscope_starts_with(word, name) && word[strlen(name)] == '=')
            return word + strlen(name) + 1;
    }
    return "";
}

static const char *name_of(const struct ggscope_os_process *process)
{
    const char *slash = strrchr(process->arguments.data, '/');
    return slash ? slash + 1 : process->arguments.data;
}

static void tell_command(const struct ggscope_os_process *process)
{
    struct ggscope_strings words = { 0 };
    struct ggscope_text line = { 0 };
    EACH_WORD(word, &process->variables)
    {
        if (ggscope_variable_is_recorded(word))
            ggscope_strings_insert(&words, words.count, "%s", word);
    }
    if (words.count)
        ggscope_strings_insert(&words, 0, "env");
    ggscope_strings_add_all(&words, (const char *const[]){ "ggscope", "top", "--save", "run.trace", "--", NULL });
    EACH_WORD(word, &process->arguments)
    {
        ggscope_strings_insert(&words, words.count, "%s", word);
    }
    if (process->folder[0]) {
        ggscope_text_add(&line, "cd ");
        ggscope_text_add_shell_word(&line, process->folder);
        ggscope_text_add(&line, " && ");
    }
    struct ggscope_text command = { 0 };
    if (!words.failed)
        ggscope_secrets_add_command(GGSCOPE_STRINGS_ITEMS(&words), &command);
    ggscope_text_add(&line, ggscope_text_string(&command));
    struct ggscope_printer *printer = ggscope_printer_open(GGSCOPE_FORMAT_CONSOLE, "top", stderr);
    if (printer) {
        ggscope_printer_note(printer, GGSCOPE_TONE_PLAIN, "Stop it, and start it again like this%s:",
                             strstr(ggscope_text_string(&command), GGSCOPE_HIDDEN)
                                 ? " (put your secrets back for " GGSCOPE_HIDDEN ")"
                                 : "");
        ggscope_printer_code(printer, ggscope_text_string(&line));
        ggscope_printer_close(printer, NULL);
    }
    ggscope_strings_free(&words);
    ggscope_text_free(&command);
    ggscope_text_free(&line);
}

/* systemd makes the runtime folder for the service's own user, and it stays writable in a hardened unit. */
static void tell_service(const struct ggscope_os_process *process)
{
    struct ggscope_text preload = { 0 }, sanitizer = { 0 }, unit = { 0 }, lines = { 0 };
    struct ggscope_printer *printer = ggscope_printer_open(GGSCOPE_FORMAT_CONSOLE, "top", stderr);
    if (printer && ggscope_self_preload_settings(&preload, &sanitizer, NULL) == GGSCOPE_OK) {
        const char *control = process->is_user_service ? "systemctl --user" : "sudo systemctl";
        ggscope_text_add_shell_word(&unit, process->service);
        ggscope_printer_note(printer, GGSCOPE_TONE_PLAIN, "It is a service, so add this with `%s edit %s`:", control,
                             ggscope_text_string(&unit));
        ggscope_text_printf(&lines,
                            "[Service]\nRuntimeDirectory=ggscope\nEnvironment=\"%s\" " GGSCOPE_ENV_TRACE
                            "=%%t/ggscope/run.trace",
                            ggscope_text_string(&preload));
        ggscope_printer_code(printer, ggscope_text_string(&lines));
        ggscope_printer_note(
            printer, GGSCOPE_TONE_PLAIN,
            "Then run `%s restart %s`, and after its first request `ggscope top %s/ggscope/run.trace`.", control,
            ggscope_text_string(&unit), process->is_user_service ? "$XDG_RUNTIME_DIR" : "/run");
    }
    if (printer)
        ggscope_printer_close(printer, NULL);
    ggscope_text_free(&preload);
    ggscope_text_free(&sanitizer);
    ggscope_text_free(&unit);
    ggscope_text_free(&lines);
}

/* ollama starts its runners itself, so it is the server that has to be restarted. */
static void tell_restart(const struct ggscope_os_process *process)
{
    struct ggscope_os_process parent = { 0 };
    const struct ggscope_text *words = &process->arguments;
    size_t second = strlen(words->data) + 1;
    if (second < words->size && strcmp(words->data + second, "runner") == 0 &&
        strcmp(name_of(process), "ollama") == 0 && ggscope_os_inspect(process->parent, &parent)) {
        ggscope_inform("it was started by process %d, which is the one to trace", (int)process->parent);
        process = &parent;
    }
    (process->service[0] ? tell_service : tell_command)(process);
    ggscope_os_process_free(&parent);
}

static enum ggscope_status find_trace(const char *id, const struct ggscope_os_process *process,
                                      char path[GGSCOPE_TRACE_PATH_SIZE], struct ggscope_error *err)
{
    const char *file = variable_of(process, GGSCOPE_ENV_TRACE), *run = variable_of(process, GGSCOPE_ENV_TRACE_RUN);
    char pending[GGSCOPE_TRACE_PATH_SIZE];
    if (strcmp(name_of(process), "ggscope") == 0)
        return ggscope_fail(err, GGSCOPE_ERR_INPUT, "process %s is ggscope; give the id of the program that it runs",
                            id);
    if (!*file) {
        ggscope_inform("process %s (%s) %s, and the tracer can only be loaded as a program starts", id,
                       name_of(process),
                       process->shows_variables ? "is not traced" : "is another user's and may not be traced");
        tell_restart(process);
        return ggscope_fail(err, GGSCOPE_ERR_INPUT, "no trace of process %s was found", id);
    }
    snprintf(path, GGSCOPE_TRACE_PATH_SIZE, "%s%s%s", *file == '/' ? "" : process->folder, *file == '/' ? "" : "/",
             file);
    ggscope_live_file_pending_path(path, strtoull(run, NULL, 16), pending);
    if (access(path, F_OK) != 0 || access(pending, F_OK) == 0)
        return ggscope_fail(err, GGSCOPE_ERR_INPUT, "process %s is set to record to %s, but has computed nothing yet",
                            id, path);
    return GGSCOPE_OK;
}

enum ggscope_status ggscope_trace_locate(const char *operand, char path[GGSCOPE_TRACE_PATH_SIZE],
                                         struct ggscope_error *err)
{
    int64_t pid = 0;
    if (!ggscope_copy_string(path, GGSCOPE_TRACE_PATH_SIZE, operand))
        return ggscope_fail(err, GGSCOPE_ERR_INPUT, "the trace's name is too long");
    if (!ggscope_parse_integer(operand, strlen(operand), &pid) || pid <= 0 || access(operand, F_OK) == 0)
        return GGSCOPE_OK;
    struct ggscope_os_process process = { 0 };
    enum ggscope_status status =
        pid <= INT32_MAX && ggscope_os_inspect((pid_t)pid, &process)
            ? find_trace(operand, &process, path, err)
            : ggscope_fail(err, GGSCOPE_ERR_INPUT, "%s is neither a file nor the id of a running program", operand);
    ggscope_os_process_free(&process);
    return status;
}
