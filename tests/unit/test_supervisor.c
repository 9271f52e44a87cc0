/* The supervisor, with this program as its workers. */
#include <signal.h>
#include <string.h>

#include "base/array.h"
#include "harness.h"
#include "worker/channel.h"
#include "worker/self.h"
#include "worker/supervisor.h"

/* Raises each signal that it is sent. For 0 it answers. */
static void job(const struct ggscope_build *build, struct ggscope_channel *channel)
{
    (void)build;
    struct ggscope_text message = { 0 };
    while (ggscope_channel_receive(channel, &message) && raise(message.data[0]) == 0)
        ggscope_channel_send(channel, "", 1);
    ggscope_text_free(&message);
}

static struct ggscope_supervisor_limit limit(const void *seconds)
{
    return (struct ggscope_supervisor_limit){ .seconds = *(const double *)seconds };
}

static enum ggscope_worker_event ask(struct ggscope_supervisor *supervisor, char signal_number, double limit_s)
{
    struct ggscope_error err;
    supervisor->options = (struct ggscope_worker_options){ .job = "test", .ggml_path = harness_build()->identity.path };
    assert_ok(ggscope_supervisor_start(supervisor, &err), &err);
    assert_true(ggscope_worker_send(supervisor->worker, &signal_number, 1));
    return ggscope_supervisor_receive(supervisor, limit, &limit_s);
}

static void a_signal_from_outside_is_told_from_a_crash(void **state)
{
    (void)state;
    static const char signals[] = { SIGKILL, SIGTERM, SIGABRT, SIGILL };
    struct ggscope_supervisor supervisor = { 0 };
    for (size_t i = 0; i < GGSCOPE_COUNT(signals); i++) {
        assert_int_equal(ask(&supervisor, signals[i], 60), GGSCOPE_WORKER_ENDED);
        assert_int_equal(ggscope_worker_end(supervisor.worker)->signal, signals[i]);
        assert_int_equal(ggscope_worker_end(supervisor.worker)->is_external, i < 2);
        ggscope_supervisor_stop(&supervisor);
    }
}

static void two_supervisors_are_independent(void **state)
{
    (void)state;
    struct ggscope_supervisor first = { 0 }, second = { 0 };
    assert_int_equal(ask(&first, 0, 60), GGSCOPE_WORKER_MESSAGE);
    assert_int_equal(ask(&second, 0, 60), GGSCOPE_WORKER_MESSAGE);
    assert_int_equal(ask(&first, SIGSTOP, 0.1), GGSCOPE_WORKER_TIMEOUT);
    ggscope_supervisor_stop(&first);
    assert_int_equal(ask(&first, 0, 60), GGSCOPE_WORKER_MESSAGE);
    assert_int_equal(ask(&second, 0, 60), GGSCOPE_WORKER_MESSAGE);
    ggscope_supervisor_stop(&first);
    ggscope_supervisor_stop(&second);
}

#define PLACE "/src/ggml/ops.cpp:65: "
#define TEXT "GGML_ASSERT(a / b) failed"

static void an_assertion_survives_other_threads_that_abort(void **state)
{
    (void)state;
    static const char *const logs[] = {
        "loaded\n" PLACE TEXT "\n",
        PLACE TEXT "\n" PLACE,
        PLACE TEXT "\n/src/other.c:1: ",
        PLACE TEXT "\n" PLACE TEXT,
        PLACE TEXT PLACE "\n",
        PLACE TEXT PLACE "\n" TEXT "\n",
        PLACE TEXT PLACE TEXT "\n\n",
        PLACE PLACE TEXT "\n",
        PLACE PLACE TEXT "\n" TEXT "\n",
        PLACE PLACE TEXT TEXT "\n",
        PLACE PLACE PLACE TEXT TEXT "\n" TEXT PLACE,
        "other.c:1: a warning\n" PLACE TEXT,
    };
    struct ggscope_worker_end end;
    for (size_t i = 0; i < GGSCOPE_COUNT(logs); i++) {
        ggscope_ending_describe(SIGABRT, logs[i], &end);
        assert_string_equal(end.text, "SIGABRT: ops.cpp:65: " TEXT);
    }
    ggscope_ending_describe(SIGABRT, PLACE TEXT "\nfree(): invalid pointer", &end);
    assert_string_equal(end.text, "SIGABRT: free(): invalid pointer");
    ggscope_ending_describe(SIGABRT, "loaded\n" PLACE, &end);
    assert_string_equal(end.text, "SIGABRT: ops.cpp:65: ");
}

int main(int argc, char **argv)
{
    ggscope_self_init(argc, argv);
    if (argc == 5 && strcmp(argv[1], GGSCOPE_WORKER_OPTION) == 0)
        ggscope_channel_serve(job, &(struct ggscope_build_use){ GGSCOPE_FEATURES_DEVICES, "the test" }, argv + 1);
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_signal_from_outside_is_told_from_a_crash),
        cmocka_unit_test(two_supervisors_are_independent),
        cmocka_unit_test(an_assertion_survives_other_threads_that_abort),
    };
    return HARNESS_RUN(tests);
}
