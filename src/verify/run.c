#include "verify/run.h"

#include <errno.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#include "base/array.h"
#include "base/clock.h"
#include "verify/series.h"
#include "verify/shrink.h"

enum {
    MAX_INLINE_SERIES = 16, /* a longer series goes into a file instead of the command line */
    TICK_NS = 200 * 1000 * 1000
};

struct pool {
    const struct ggscope_verify_run *run;
    pthread_mutex_t lock;
    pthread_cond_t job_ended;
    struct job *jobs;
    size_t running_count;
    const char *_Atomic current_op;
    struct ggscope_intern shrunk_groups;
    enum ggscope_status status; /* the first error */
    struct ggscope_error *err;
};

struct job {
    struct pool *pool;
    pthread_t thread;
    size_t next; /* its range of the cases, under the pool's lock */
    size_t end;
    struct ggscope_verify_runner runner;
    struct ggscope_series series; /* what the runner's process has computed */
    struct ggscope_text command;
    struct ggscope_text shrunk;
};

/* Adds the series to the command as a file. False if that cannot be written. */
static bool save_series(struct job *job)
{
    static const struct ggscope_column columns[] = { { .key = "op_name" }, { .key = "op_params" } };
    const char *folder = getenv("TMPDIR");
    char path[4096];
    snprintf(path, sizeof path, "%s/ggscope-series-XXXXXX.csv", folder && folder[0] ? folder : "/tmp");
    int descriptor = mkstemps(path, (int)strlen(".csv"));
    FILE *stream = descriptor < 0 ? NULL : fdopen(descriptor, "w");
    if (!stream && descriptor >= 0)
        close(descriptor);
    if (!stream)
        return false;

    struct ggscope_printer *printer = ggscope_printer_open(GGSCOPE_FORMAT_CSV, "verify", stream);
    if (printer) {
        ggscope_printer_table(printer, "series", columns, GGSCOPE_COUNT(columns));
        for (size_t i = 0; i < job->series.count; i++)
            ggscope_printer_row(printer, (struct ggscope_cell[]){ { .text = job->series.items[i]->op },
                                                                  { .text = job->series.items[i]->params } });
    }
    bool is_saved = printer && ggscope_printer_close(printer, NULL) == GGSCOPE_OK;
    fclose(stream);
    if (is_saved) {
        ggscope_text_add(&job->command, " --cases ");
        ggscope_text_add_shell_word(&job->command, path);
    }
    return is_saved;
}

/* `record` comes with the outcome that the case had alone. A crash is not held against the case that ran into the
 * damage, but wrong values were seen in its own output, so they stand. */
static void describe_series(struct job *job, const struct ggscope_verify_outcome *failure, bool died,
                            struct ggscope_verify_record *record)
{
    bool repeats = ggscope_series_reduce(&job->runner, &job->series, died);
    const struct ggscope_series *series = &job->series;
    record->series = series->count - 1;
    if (!died)
        record->outcome = *failure;

    struct ggscope_text earlier = { 0 };
    if (record->series == 1)
        ggscope_text_printf(&earlier, "%s(%s)", series->items[0]->op, series->items[0]->params);
    else
        ggscope_text_printf(&earlier, "a series of %zu other cases", series->count - 1);
    ggscope_outcome_set(&record->outcome, record->outcome.result, "%safter other cases, but not alone: %s; after %s%s",
                        died ? "crashed " : "", failure->detail, ggscope_text_string(&earlier),
                        repeats ? "" : "; a replay did not repeat it");
    ggscope_text_free(&earlier);

    ggscope_verify_command(&job->command, job->runner.setup);
    if (series->count <= MAX_INLINE_SERIES || !save_series(job))
        for (size_t i = 0; i < series->count; i++)
            ggscope_verify_command_add_case(&job->command, series->items[i]->op, series->items[i]->params);
}

/* What an earlier case left behind can crash a sound one or make it wrong, so both are confirmed in a fresh process. */
static void run_confirmed(struct job *job, const struct ggscope_case *item, struct ggscope_verify_record *record)
{
    struct ggscope_verify_runner *runner = &job->runner;
    if (!runner->supervisor.is_used)
        job->series.count = 0;
    if (GGSCOPE_RESERVE(job->series.items, job->series.capacity, job->series.count + 1))
        job->series.items[job->series.count++] = item;
    else
        (void)ggscope_fail_memory(&runner->err);
    const struct ggscope_verify_outcome first = record->outcome = ggscope_verify_runner_run(runner, item);
    bool died = runner->has_died;
    if (first.result == GGSCOPE_ROW_UNSUPPORTED)
        job->series.count--;
    /* A remote device crashes with its server, so there is none left to confirm it. */
    if (!(died ? !runner->setup->device->is_remote : first.result == GGSCOPE_ROW_WRONG) || job->series.count == 1)
        return;

    ggscope_verify_runner_renew(runner);
    record->outcome = ggscope_verify_runner_run(runner, item);
    if (runner->has_died || ggscope_outcome_is_failure(&record->outcome)) {
        job->series.items[0] = item;
        job->series.count = 1;
    } else if (record->outcome.result != GGSCOPE_ROW_NOT_RUN) {
        describe_series(job, &first, died, record);
    }
}

static bool claim_shrinking(struct pool *pool, const struct ggscope_verify_record *record)
{
    if (pool->run->shrink != GGSCOPE_SHRINK_FIRST)
        return pool->run->shrink == GGSCOPE_SHRINK_EACH;
    char group[sizeof record->outcome.detail + 64];
    snprintf(group, sizeof group, "%.40s %.*s", record->op, (int)ggscope_outcome_symptom_size(&record->outcome),
             record->outcome.detail);
    bool is_first = false;
    pthread_mutex_lock(&pool->lock);
    ggscope_intern_add_string(&pool->shrunk_groups, group, &is_first);
    pthread_mutex_unlock(&pool->lock);
    return is_first;
}

static void run_case(struct job *job, const struct ggscope_case *item)
{
    struct pool *pool = job->pool;
    struct ggscope_verify_record record = { .device = pool->run->setup.device, .op = item->op, .params = item->params };
    ggscope_text_truncate(&job->command, 0);
    ggscope_text_truncate(&job->shrunk, 0);
    pool->current_op = item->op;

    run_confirmed(job, item, &record);
    if (job->runner.err.status != GGSCOPE_OK || record.outcome.result == GGSCOPE_ROW_NOT_RUN)
        return;
    if (ggscope_outcome_is_failure(&record.outcome) && !record.series) {
        ggscope_verify_command(&job->command, job->runner.setup);
        ggscope_verify_command_add_case(&job->command, item->op, item->params);
        if (claim_shrinking(pool, &record))
            ggscope_shrink(&job->runner, item, &record.outcome, &job->shrunk);
    }

    char time[GGSCOPE_DATE_SIZE];
    ggscope_date_now(time);
    record.time = time;
    record.command = ggscope_text_string(&job->command);
    record.shrunk = ggscope_text_string(&job->shrunk);
    pthread_mutex_lock(&pool->lock);
    if (job->command.failed || job->shrunk.failed)
        (void)ggscope_fail_memory(&job->runner.err);
    else if (pool->status == GGSCOPE_OK)
        pool->status = pool->run->record(pool->run->context, &record, pool->err);
    pthread_mutex_unlock(&pool->lock);
}

/* Neighbouring cases share shaders, which each worker must compile for itself. So a job works through a range of its
 * own, and then takes over the second half of the longest range left. NULL when the run is over. */
static const struct ggscope_case *take_case(struct job *job)
{
    struct pool *pool = job->pool;
    const struct ggscope_verify_run *run = pool->run;
    pthread_mutex_lock(&pool->lock);
    if (job->next == job->end) {
        struct job *busiest = job;
        for (struct job *other = pool->jobs; other < pool->jobs + run->job_count; other++)
            if (other->end - other->next > busiest->end - busiest->next)
                busiest = other;
        job->end = busiest->end;
        job->next = busiest->end = busiest->next + (busiest->end - busiest->next) / 2;
    }
    bool is_over = pool->status != GGSCOPE_OK || job->next == job->end;
    const struct ggscope_case *item = is_over ? NULL : run->cases[job->next++];
    pthread_mutex_unlock(&pool->lock);
    return item;
}

static void *work(void *argument)
{
    struct job *job = argument;
    struct pool *pool = job->pool;
    for (const struct ggscope_case *item; ggscope_verify_runner_can_run(&job->runner) && (item = take_case(job));)
        run_case(job, item);

    ggscope_verify_runner_close(&job->runner);
    free(job->series.items);
    ggscope_text_free(&job->command);
    ggscope_text_free(&job->shrunk);

    pthread_mutex_lock(&pool->lock);
    if (job->runner.err.status != GGSCOPE_OK && pool->status == GGSCOPE_OK)
        pool->status = ggscope_fail(pool->err, job->runner.err.status, "%s", job->runner.err.message);
    pool->running_count--;
    pthread_cond_signal(&pool->job_ended);
    pthread_mutex_unlock(&pool->lock);
    return NULL;
}

static void await_jobs(struct pool *pool)
{
    while (pool->running_count > 0) {
        struct timespec until;
        clock_gettime(CLOCK_REALTIME, &until);
        until.tv_sec += (until.tv_nsec + TICK_NS) / 1000000000;
        until.tv_nsec = (until.tv_nsec + TICK_NS) % 1000000000;
        if (pthread_cond_timedwait(&pool->job_ended, &pool->lock, &until) == ETIMEDOUT)
            pool->run->tick(pool->run->context, pool->current_op);
    }
}

enum ggscope_status ggscope_verify_run(const struct ggscope_verify_run *run, struct ggscope_error *err)
{
    struct pool pool = { .run = run,
                         .lock = PTHREAD_MUTEX_INITIALIZER,
                         .job_ended = PTHREAD_COND_INITIALIZER,
                         .current_op = "",
                         .err = err };
    struct job *jobs = calloc(run->job_count, sizeof *jobs);
    if (!jobs)
        return ggscope_fail_memory(err);

    pool.jobs = jobs;
    for (size_t i = 0; i < run->job_count; i++)
        jobs[i] = (struct job){ .pool = &pool,
                                .runner.setup = &run->setup,
                                .next = run->case_count * i / run->job_count,
                                .end = run->case_count * (i + 1) / run->job_count };

    pthread_mutex_lock(&pool.lock);
    size_t started = 0;
    int problem = 0;
    while (started < run->job_count && !problem) {
        problem = pthread_create(&jobs[started].thread, NULL, work, &jobs[started]);
        started += !problem;
    }
    if (started == 0)
        pool.status = ggscope_fail(err, GGSCOPE_ERR_IO, "cannot start a thread: %s", strerror(problem));
    pool.running_count = started;
    await_jobs(&pool);
    pthread_mutex_unlock(&pool.lock);

    for (size_t i = 0; i < started; i++)
        pthread_join(jobs[i].thread, NULL);
    free(jobs);
    ggscope_intern_free(&pool.shrunk_groups);
    return pool.status;
}
