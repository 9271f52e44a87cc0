#include <ggscope/ggscope.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>

#include "cli/options.h"
#include "ggml/rpc.h"
#include "worker/self.h"

/* Every worker inherits --rpc, whichever part of the command starts it. */
static enum ggscope_status pass_servers_on(const struct ggscope_call *call, struct ggscope_error *err)
{
    const char *servers = ggscope_call_value(call, "--rpc");
    unsetenv(GGSCOPE_RPC_VARIABLE);
    if (!servers)
        return GGSCOPE_OK;
    if (call->program)
        return ggscope_fail(err, GGSCOPE_ERR_INPUT, "a program uses its own devices, so give --rpc to the program");
    if (ggscope_rpc_check_list(servers, err) != GGSCOPE_OK)
        return err->status;
    return setenv(GGSCOPE_RPC_VARIABLE, servers, 1) == 0 ? GGSCOPE_OK : ggscope_fail_memory(err);
}

static enum ggscope_status run(struct ggscope_call *call, enum ggscope_format format, struct ggscope_error *err)
{
    const struct ggscope_command *command = call->command;
    if (ggscope_call_has(call, "--help")) {
        ggscope_help_write(command, stdout);
        return GGSCOPE_OK;
    }
    if (ggscope_call_has(call, "--version")) {
        printf("ggscope %s\n", ggscope_version());
        return GGSCOPE_OK;
    }
    if (pass_servers_on(call, err) != GGSCOPE_OK)
        return err->status;
    bool is_beside_program = command->runs_program || (call->program && command->reports_beside_program);
    call->printer = ggscope_printer_open(format, command->name, is_beside_program ? stderr : stdout);
    if (!call->printer)
        return ggscope_fail_memory(err);
    if (is_beside_program && format != GGSCOPE_FORMAT_CONSOLE)
        ggscope_messages_hold();
    enum ggscope_status status = command->run(call, err);
    ggscope_progress("");
    enum ggscope_status closed = ggscope_printer_close(call->printer, status == GGSCOPE_OK ? err : NULL);
    ggscope_messages_release();
    /* A program's own status stands even if standard error would not take the report. */
    return status == GGSCOPE_OK && !is_beside_program ? closed : status;
}

static void on_size_limit(int number)
{
    (void)number;
}

int main(int argc, char **argv)
{
    if (argc < 1)
        return GGSCOPE_EXIT_BAD_CALL;
    ggscope_self_init(argc, argv);
    ggscope_serve_if_worker(argc, argv);
    /* If it is inherited as ignored, children leave no status to wait for. */
    signal(SIGCHLD, SIG_DFL);
    /* A write past `ulimit -f` is to fail, not to kill. Unlike SIG_IGN, a handler does not pass to a program. */
    struct sigaction on_size;
    if (sigaction(SIGXFSZ, NULL, &on_size) == 0 && on_size.sa_handler == SIG_DFL)
        sigaction(SIGXFSZ, &(struct sigaction){ .sa_handler = on_size_limit, .sa_flags = SA_RESTART }, NULL);

    struct ggscope_call call;
    struct ggscope_error err = { 0 };
    enum ggscope_format format;
    enum ggscope_status status = ggscope_call_parse(argv + 1, (size_t)argc - 1, &call, &format, &err);
    if (status == GGSCOPE_OK)
        status = run(&call, format, &err);
    if (status != GGSCOPE_OK)
        ggscope_inform("%s", err.message);
    ggscope_call_free(&call);
    return status == GGSCOPE_OK ? call.exit_status : GGSCOPE_EXIT_BAD_CALL;
}
