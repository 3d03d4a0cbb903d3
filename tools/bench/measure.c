/* Checks and times the contenders of a case. */
#include "tools/bench/measure.h"

#include <math.h>
#include <stdlib.h>
#include <time.h>

enum {
    MIN_ROUNDS = 5,
    MAX_ROUNDS = 1001
};

/* A turn shorter than this is rehearsed, or it would pay for the caches that the last one left. */
static const double short_turn = 1e-3;

static double now(void)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec + (double)time.tv_nsec * 1e-9;
}

static int compare_values(const void *left, const void *right)
{
    const double a = *(const double *)left, b = *(const double *)right;
    return (a > b) - (a < b);
}

double median(double *values, size_t count)
{
    qsort(values, count, sizeof *values, compare_values);
    return (values[(count - 1) / 2] + values[count / 2]) / 2;
}

static weir_status wait_for(bench *b, const contender *c)
{
    return c->is_raw ? driver_synchronize(&b->driver) : weir_stream_synchronize(b->stream);
}

weir_status verify(bench *b, const contender *c)
{
    TRY(poison_content(b, c->result));
    weir_status status = c->enqueue(b, c->work);
    if (status == WEIR_OK)
        status = wait_for(b, c);
    if (status == WEIR_OK)
        status = check_content(b, c->result);
    return status == WEIR_OK ? status : fail(status, "%s: %s", c->name, weir_error_message());
}

static weir_status take_turn(bench *b, const timing *t, const contender *c, double *out_seconds)
{
    if (t->refresh)
        t->refresh(t->work);
    const double start = now();
    for (size_t i = 0; i < (t->in_graph ? 1 : t->calls); i++)
        TRY(c->enqueue(b, c->work));
    const double enqueued = t->enqueue_only ? now() : 0;
    TRY(wait_for(b, c));
    *out_seconds = (t->enqueue_only ? enqueued : now()) - start;
    return WEIR_OK;
}

/* Contender i's times are `samples[i * MAX_ROUNDS]` onwards. */
static weir_status take_round(bench *b, const timing *t, const contender *contenders, size_t count,
                              double *samples, size_t round)
{
    for (size_t i = 0; i < count; i++) {
        double *times = &samples[i * MAX_ROUNDS];
        if (!contenders[i].enqueue)
            continue;
        if (round == 0 || times[round - 1] < short_turn)
            TRY(take_turn(b, t, &contenders[i], &times[round]));
        TRY(take_turn(b, t, &contenders[i], &times[round]));
    }
    return WEIR_OK;
}

typedef struct repetition {
    const contender *once;
    size_t calls;
} repetition;

static weir_status enqueue_repeatedly(bench *b, void *work)
{
    const repetition *r = work;
    for (size_t i = 0; i < r->calls; i++)
        TRY(r->once->enqueue(b, r->once->work));
    return WEIR_OK;
}

static weir_status enqueue_replay(bench *b, void *graph)
{
    (void)b;
    return launch_graph(graph);
}

static weir_status turn_into_graph(bench *b, contender *c, size_t calls)
{
    raw_graph *graph = NULL;
    TRY(record_graph(b, b->driver.stream, enqueue_repeatedly, &(repetition){c, calls}, &graph));
    c->enqueue = enqueue_replay;
    c->work = graph;
    return WEIR_OK;
}

weir_status measure(bench *b, const timing *t, contender *contenders, size_t count)
{
    timing filled = *t;
    filled.calls = t->calls ? t->calls : 1;
    filled.budget = (t->budget > 0 ? t->budget : 0.25) / (double)b->divisor;
    double *samples = bench_array(b, count * MAX_ROUNDS, sizeof *samples);
    if (!samples)
        return WEIR_OUT_OF_MEMORY;
    for (contender *c = contenders; c < contenders + count; c++) {
        if (c->enqueue && c->result)
            TRY(verify(b, c));
        if (c->enqueue && t->in_graph)
            TRY(turn_into_graph(b, c, filled.calls));
    }

    const size_t min_rounds = bench_scale(b, MIN_ROUNDS, MIN_ROUNDS);
    const double deadline = now() + filled.budget;
    size_t rounds = 0;
    for (; rounds < min_rounds || (rounds < MAX_ROUNDS && now() < deadline); rounds++)
        TRY(take_round(b, &filled, contenders, count, samples, rounds));

    for (size_t i = 0; i < count; i++) {
        contender *c = &contenders[i];
        c->seconds =
            c->enqueue ? median(&samples[i * MAX_ROUNDS], rounds) / (double)filled.calls : NAN;
        report_seconds(&b->report, c->name, c->seconds);
    }
    b->report.current.bytes = t->bytes;
    b->report.current.calls = filled.calls;
    return WEIR_OK;
}

static weir_status enqueue_raw_copy(bench *b, void *work)
{
    const raw_copy *copy = work;
    return driver_status(copy->function(copy->dst, copy->src, copy->size, b->driver.stream),
                         "copy");
}

contender plain_copy(const char *name, raw_copy *copy)
{
    return (contender){name, enqueue_raw_copy, copy, .is_raw = true};
}

static weir_status enqueue_raw_batch(bench *b, void *batch)
{
    return driver_copy_batch(&b->driver, batch);
}

contender batched_copy(const bench *b, raw_batch *batch, const content *result)
{
    return (contender){"driver batch", b->driver.copy_batch ? enqueue_raw_batch : NULL, batch,
                       .is_raw = true, .result = result};
}

weir_status allocate_raw_batch(bench *b, size_t count, raw_batch *out_batch)
{
    *out_batch = (raw_batch){.dsts = bench_array(b, count, sizeof(void *)),
                             .srcs = bench_array(b, count, sizeof(void *)),
                             .sizes = bench_array(b, count, sizeof(size_t)),
                             .count = count};
    return out_batch->dsts && out_batch->srcs && out_batch->sizes ? WEIR_OK : WEIR_OUT_OF_MEMORY;
}

static void release_graph(void *object)
{
    const raw_graph *graph = object;
    graph->driver->executable_destroy(graph->executable);
}

weir_status record_graph(bench *b, void *stream, weir_status (*enqueue)(bench *b, void *work),
                         void *work, raw_graph **out_graph)
{
    enum {
        RELAXED_MODE = 2
    };
    const driver *d = &b->driver;
    void *captured = NULL;
    raw_graph *graph = *out_graph = bench_array(b, 1, sizeof *graph);
    if (!graph)
        return WEIR_OUT_OF_MEMORY;
    *graph = (raw_graph){d, stream};
    TRY(driver_status(d->begin_capture(stream, RELAXED_MODE), "begin a capture"));
    weir_status status = enqueue(b, work);
    TRY(driver_status(d->end_capture(stream, &captured), "end a capture"));
    if (status == WEIR_OK)
        status = driver_status(d->graph_instantiate(&graph->executable, captured, 0),
                               "instantiate a graph");
    d->graph_destroy(captured);
    return status == WEIR_OK ? bench_own(b, graph, release_graph) : status;
}

weir_status launch_graph(const raw_graph *graph)
{
    return driver_status(graph->driver->graph_launch(graph->executable, graph->stream),
                         "launch a graph");
}
