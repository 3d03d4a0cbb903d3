/* Timing several ways of doing one job, by the wall clock, in turns, so that drift hits all alike.
 */
#ifndef WEIR_BENCH_MEASURE_H
#define WEIR_BENCH_MEASURE_H

#include "tools/bench/data.h"

/* One way of doing the job. */
typedef struct contender {
    const char *name;
    weir_status (*enqueue)(bench *b, void *work); /* NULL if the device has no such way. */
    void *work;
    bool is_raw;           /* It calls the driver, and is waited for through the driver. */
    const content *result; /* If given, what one call must leave. */
    double seconds;        /* Set to the median for one call; NaN if there is no such way. */
} contender;

typedef struct timing {
    size_t bytes;      /* Moved by one call. */
    size_t calls;      /* Enqueued before each wait. By default 1. */
    bool enqueue_only; /* The clock stops before the wait. */
    bool in_graph;     /* Raw calls are replayed as one graph, which leaves the device's time. */
    double budget;     /* Seconds to go on for. By default, a quarter. */
    void (*refresh)(void *work); /* Changes the job before each turn, off the clock. */
    void *work;
} timing;

/* Checks each contender's result, times them all, and reports the times. */
weir_status measure(bench *b, const timing *t, contender *contenders, size_t count);

/* Poisons the contender's destination, runs it once, and checks what it left. */
weir_status verify(bench *b, const contender *c);

/* The limit: the driver's own contiguous copy. */
contender plain_copy(const char *name, raw_copy *copy);

/* The driver's batched copy, if it has one. */
contender batched_copy(const bench *b, raw_batch *batch, const content *result);
weir_status allocate_raw_batch(bench *b, size_t count, raw_batch *out_batch);

/* A graph of the driver's, and the native stream that it is replayed on. */
typedef struct raw_graph {
    const driver *driver;
    void *stream;
    void *executable;
} raw_graph;

/* Makes a graph, for the running case, of what `enqueue` puts on a native stream. */
weir_status record_graph(bench *b, void *stream, weir_status (*enqueue)(bench *b, void *work),
                         void *work, raw_graph **out_graph);
weir_status launch_graph(const raw_graph *graph);

/* Sorts `values`. */
double median(double *values, size_t count);

#endif
