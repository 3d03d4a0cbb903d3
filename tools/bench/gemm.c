/* The group "gemm": what a swap and a cuBLAS GEMM on another stream cost each other. GEMMs are fed
 * from before the swaps begin until after they end, and the device's own clock says how much of
 * them got done in between. */
#include "tools/bench/blas.h"
#include "tools/bench/swap.h"

#include <math.h>

enum {
    ROUNDS = 5,
    TRANSFERS = 16,   /* In one window. */
    GEMMS_AHEAD = 32, /* Queued, so that the device does not run dry while the host enqueues. */
    MAX_GEMMS = 2048  /* Around one window. */
};

typedef struct gemm {
    blas *library;
    product shape;
    int spared; /* Multiprocessors that cuBLAS is told to leave alone, beside a transfer. */
    weir_stream *stream;
    weir_event *marks[MAX_GEMMS + 1]; /* GEMM i runs from mark i to mark i + 1. */
    size_t count;                     /* Of the GEMMs in this round. */
    weir_event *start, *stop;         /* Of the window. */
    contender transfer;               /* What runs in the window. */
} gemm;

/* Seconds for one of each, within a window. */
typedef struct pace {
    double gemm, transfer;
} pace;

static weir_status create_events(bench *b, gemm *g)
{
    TRY(bench_event(b, WEIR_EVENT_TIMING, &g->start));
    TRY(bench_event(b, WEIR_EVENT_TIMING, &g->stop));
    for (size_t i = 0; i < COUNT(g->marks); i++)
        TRY(bench_event(b, WEIR_EVENT_TIMING, &g->marks[i]));
    return WEIR_OK;
}

/* Enqueues one more GEMM, once no more than GEMMS_AHEAD are queued. */
static weir_status feed(gemm *g)
{
    if (g->count == 0)
        TRY(weir_stream_record_event(g->stream, g->marks[0]));
    if (g->count >= GEMMS_AHEAD)
        TRY(weir_event_synchronize(g->marks[g->count - GEMMS_AHEAD + 1]));
    TRY(blas_multiply(g->library, &g->shape, 1));
    return weir_stream_record_event(g->stream, g->marks[++g->count]);
}

/* Begins a round with `count` GEMMs. Beyond GEMMS_AHEAD, they are known to be running. */
static weir_status feed_first(gemm *g, size_t count)
{
    for (g->count = 0; g->count < count;)
        TRY(feed(g));
    return WEIR_OK;
}

/* Runs the transfers of one window, amid GEMMs. A transfer that they starve outlasts them. */
static weir_status run_window(bench *b, void *work)
{
    gemm *g = work;
    weir_stream *stream = g->transfer.is_raw ? b->peer_stream : b->stream;
    TRY(feed_first(g, GEMMS_AHEAD + 1));
    TRY(weir_stream_record_event(stream, g->start));
    for (size_t i = 0; i < TRANSFERS; i++) {
        TRY(g->transfer.enqueue(b, g->transfer.work));
        TRY(feed(g));
    }
    TRY(weir_stream_record_event(stream, g->stop));
    while (g->count < MAX_GEMMS && weir_event_query(g->stop) == WEIR_NOT_READY)
        TRY(feed(g));
    TRY(weir_stream_synchronize(stream));
    return weir_stream_synchronize(g->stream);
}

static weir_status seconds_until(const gemm *g, weir_event *event, double *out_seconds)
{
    int64_t ns = 0;
    TRY(weir_event_elapsed(g->marks[0], event, &ns));
    *out_seconds = (double)ns * 1e-9;
    return WEIR_OK;
}

/* A GEMM that lies partly in the window counts by that part. */
static weir_status pace_beside(bench *b, gemm *g, contender transfer, pace *out_pace)
{
    double start = 0, stop = 0, to = 0, done = 0;
    g->transfer = transfer;
    TRY(run_window(b, g));
    TRY(seconds_until(g, g->start, &start));
    TRY(seconds_until(g, g->stop, &stop));
    for (size_t i = 1; i <= g->count; i++) {
        const double from = to;
        TRY(seconds_until(g, g->marks[i], &to));
        if (to > start && from < stop && to > from)
            done += (fmin(to, stop) - fmax(from, start)) / (to - from);
    }
    *out_pace = (pace){(fmin(to, stop) - start) / done, (stop - start) / TRANSFERS};
    return WEIR_OK;
}

static weir_status spare_multiprocessors(bench *b, gemm *g, int spared)
{
    int64_t count = 0;
    TRY(weir_device_query(b->device, WEIR_DEVICE_MULTIPROCESSORS, &count));
    const int limit = spared > 0 && count > spared ? (int)count - spared : 0;
    return driver_status(g->library->set_multiprocessors(g->library->handle, limit),
                         "limit cuBLAS");
}

/* Over a stretch like a window's, so that the card is as warm. */
static weir_status pace_alone(gemm *g, double *out_seconds)
{
    double first = 0, last = 0;
    TRY(feed_first(g, 5 * GEMMS_AHEAD));
    TRY(weir_stream_synchronize(g->stream));
    TRY(seconds_until(g, g->marks[1], &first));
    TRY(seconds_until(g, g->marks[g->count], &last));
    *out_seconds = (last - first) / (double)(g->count - 1);
    return WEIR_OK;
}

static weir_status compare(bench *b, gemm *g, swap *s)
{
    const contender ours = {"weir", swap_enqueue, s};
    contender limit = plain_copy("one copy, idle", &s->whole);
    g->transfer = ours;
    TRY(verify(b, &(contender){"weir", run_window, g, .result = &s->result}));

    report *r = &b->report;
    TRY(measure(b, &(timing){s->whole.size, .budget = 0.01}, &limit, 1));

    double alone[ROUNDS], beside_swap[ROUNDS], beside_copy[ROUNDS], over_copy[ROUNDS],
        swapping[ROUNDS];
    for (size_t i = 0; i < ROUNDS; i++) {
        pace with_swap, with_copy;
        swap_refresh(s);
        TRY(spare_multiprocessors(b, g, 0));
        TRY(pace_alone(g, &alone[i]));
        TRY(spare_multiprocessors(b, g, g->spared));
        TRY(pace_beside(b, g, ours, &with_swap));
        TRY(pace_beside(b, g, limit, &with_copy));
        beside_swap[i] = with_swap.gemm / alone[i];
        beside_copy[i] = with_copy.gemm / alone[i];
        over_copy[i] = with_swap.gemm / with_copy.gemm;
        swapping[i] = with_swap.transfer;
    }
    report_seconds(r, "weir", median(swapping, ROUNDS));
    report_seconds(r, "GEMM alone", median(alone, ROUNDS));
    report_ratio(r, "GEMM's slowdown", median(beside_swap, ROUNDS));
    report_ratio(r, "GEMM's slowdown beside one copy", median(beside_copy, ROUNDS));
    report_ratio(r, "GEMM's time over that beside one copy", median(over_copy, ROUNDS));
    report_ratio(r, "share of one copy", limit.seconds / median(swapping, ROUNDS));
    return WEIR_OK;
}

static weir_status run_gemm(bench *b, const swap_kind *kind, product shape, int spared)
{
    blas *library = NULL;
    TRY(blas_start(b, &shape, 1, &library));
    if (!library)
        return WEIR_OK;
    gemm *g = bench_array(b, 1, sizeof *g);
    if (!g)
        return WEIR_OUT_OF_MEMORY;
    *g = (gemm){library, shape, spared, library->stream};
    swap *s = NULL;
    TRY(swap_create(b, kind, &s));
    TRY(create_events(b, g));
    return compare(b, g, s);
}

static weir_status run_compute_bound(bench *b, void *kind)
{
    return run_gemm(b, kind, (product){4096, 4096, 4096}, 0);
}

/* A GEMM that counts on every multiprocessor waits for any that a copy kernel holds. */
static weir_status run_sparing(bench *b, void *kind)
{
    return run_gemm(b, kind, (product){4096, 4096, 4096}, 4);
}

static weir_status run_memory_bound(bench *b, void *kind)
{
    return run_gemm(b, kind, (product){16384, 16, 16384}, 0);
}

void bench_gemm(bench *b)
{
    const swap_kind usual = {.page_size = 32 * KIB, .size = 64 * MIB};
    swap_cases_by_page(b, run_compute_bound, "gemm/compute-bound");
    swap_cases(b, run_sparing, usual, "gemm/with-room");
    swap_cases(b, run_memory_bound, usual, "gemm/memory-bound");
}
