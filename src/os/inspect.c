#include "os/inspect.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/file.h"

#define LONGEST_FILE (16U << 20)

static bool read_entry(pid_t pid, const char *name, struct ggscope_text *out)
{
    char path[64];
    snprintf(path, sizeof path, "/proc/%d/%s", (int)pid, name);
    return ggscope_file_read(path, LONGEST_FILE, out, NULL) == GGSCOPE_OK;
}

/* A terminal can be a service too, and the programs that it starts are then in its cgroup. */
static void find_service(pid_t pid, struct ggscope_os_process *out)
{
    struct ggscope_text groups = { 0 }, parent_name = { 0 };
    if (read_entry(out->parent, "comm", &parent_name) && strcmp(ggscope_text_string(&parent_name), "systemd\n") == 0 &&
        read_entry(pid, "cgroup", &groups) && ggscope_ends_with(ggscope_text_string(&groups), ".service\n") &&
        strchr(groups.data, '/')) {
        groups.data[groups.size - 1] = '\0';
        ggscope_copy_string(out->service, sizeof out->service, strrchr(groups.data, '/') + 1);
        out->is_user_service = strstr(groups.data, "/user@") != NULL;
    }
    ggscope_text_free(&groups);
    ggscope_text_free(&parent_name);
}

bool ggscope_os_inspect(pid_t pid, struct ggscope_os_process *out)
{
    struct ggscope_text status = { 0 };
    char link[64];
    *out = (struct ggscope_os_process){ 0 };
    const char *parent = read_entry(pid, "status", &status) ? strstr(ggscope_text_string(&status), "\nPPid:") : NULL;
    out->parent = parent ? (pid_t)strtol(parent + strlen("\nPPid:"), NULL, 10) : 0;
    ggscope_text_free(&status);
    if (!read_entry(pid, "cmdline", &out->arguments) || !out->arguments.size)
        return false;
    out->shows_variables = read_entry(pid, "environ", &out->variables);
    snprintf(link, sizeof link, "/proc/%d/cwd", (int)pid);
    if (readlink(link, out->folder, sizeof out->folder - 1) < 0)
        out->folder[0] = '\0';
    find_service(pid, out);
    return true;
}

void ggscope_os_process_free(struct ggscope_os_process *process)
{
    ggscope_text_free(&process->arguments);
    ggscope_text_free(&process->variables);
}
