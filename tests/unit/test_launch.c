/* What `ggscope trace` does not ask of a traced run. It is built beside the tracer, which is looked for there. */
#include "harness.h"

#include <fcntl.h>
#include <signal.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/file.h"
#include "launch/traced.h"
#include "worker/self.h"

static void count_start(void *count, const struct ggscope_recording *recording)
{
    *(int *)count += recording->file.header != NULL;
}

static void each_run_gets_its_settings_its_output_and_a_trace(void **state)
{
    (void)state;
    int start_count = 0;
    const char *path = harness_scratch("output");
    char script[] = "\"$SAMPLE\" after; echo \"$WORD\"; kill -PIPE $$";
    char sample[] = "SAMPLE=" BUILD_DIR "/tests/trace-sample";
    const struct ggscope_launch_request request = {
        .arguments = (char *[]){ (char[]){ "sh" }, (char[]){ "-c" }, script, NULL },
        .settings = (char *[]){ sample, (char[]){ "WORD=hello" }, NULL },
        .output = open(path, O_WRONLY | O_CREAT | O_CLOEXEC, 0600),
        .starting = count_start,
        .context = &start_count,
    };
    struct ggscope_error err;
    signal(SIGPIPE, SIG_DFL);
    for (int run = 0; run < 2; run++) {
        struct ggscope_launch_result result;
        assert_ok(ggscope_launch_traced(&request, &result, &err), &err);
        assert_int_equal(result.trace->header->graph_count, 10);
        assert_true(WIFSIGNALED(result.wait_status)); /* the launcher ignores SIGPIPE; no program may inherit that */
        ggscope_trace_free(result.trace);
    }
    close(request.output);
    struct ggscope_text output = { 0 };
    assert_ok(ggscope_file_read(path, 100, &output, &err), &err);
    assert_string_equal(output.data, "hello\nhello\n");
    assert_int_equal(start_count, 2);
    ggscope_text_free(&output);
}

int main(int argc, char **argv)
{
    ggscope_self_init(argc, argv);
    const struct CMUnitTest tests[] = { cmocka_unit_test(each_run_gets_its_settings_its_output_and_a_trace) };
    return HARNESS_RUN(tests);
}
