#include "tracer/clients/support/messages.h"

#include <fcntl.h>
#include <limits.h>
#include <signal.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/file.h"

static char path[PATH_MAX];

bool ggscope_answers_are_wanted(void)
{
    return ggscope_copy_string(path, sizeof path, getenv(GGSCOPE_ENV_ANSWERS)) && path[0];
}

void ggscope_answers_format(enum ggscope_answer_kind kind, const char *const fields[GGSCOPE_ANSWER_FIELDS],
                            struct ggscope_text *out)
{
    ggscope_text_add_bytes(out, (char[]){ (char)kind, '\0' }, 2);
    for (size_t i = 0; i < GGSCOPE_ANSWER_FIELDS; i++) {
        ggscope_text_add(out, fields[i] ? fields[i] : "");
        ggscope_text_add_char(out, '\0');
    }
}

/* The file is opened each time, since the program may close descriptors that it does not know. */
void ggscope_answers_write(const struct ggscope_text *message)
{
    int file = message->failed ? -1 : open(path, O_WRONLY | O_APPEND | O_CLOEXEC);

    signal(SIGXFSZ, SIG_IGN); /* a limit on the size of files is to fail the write, and not to kill unannounced */
    if (file < 0 || !ggscope_write_all(file, message->data, message->size)) {
        /* Going on would give an answer with holes in it, or leave the program to compute. */
        static const char complaint[] = "ggscope: cannot write the devices' answers, so the program is ended\n";
        unlink(path);
        ggscope_write_all(STDERR_FILENO, complaint, sizeof complaint - 1);
        _exit(2);
    }
    close(file);
}

void ggscope_answers_send(enum ggscope_answer_kind kind, const char *const fields[GGSCOPE_ANSWER_FIELDS])
{
    struct ggscope_text message = { 0 };

    ggscope_answers_format(kind, fields, &message);
    ggscope_answers_write(&message);
    ggscope_text_free(&message);
}
