/* The group "gemm": what a swap and a cuBLAS GEMM on another stream cost each other. GEMMs are fed
 * from before the swaps begin until after they end, and the device's own clock says how much of
 * them got done in between. */
#include "tools/bench/swap.h"

#include <math.h>
#include <string.h>

enum {
    ROUNDS = 5,
    TRANSFERS = 4,    /* In one window. */
    GEMMS_AHEAD = 32, /* Queued, so that the device does not run dry while the host enqueues. */
    MAX_GEMMS = 2048  /* Around one window. */
};

typedef struct cublas {
    void *handle;
    int (*create)(void **handle);
    int (*destroy)(void *handle);
    int (*set_stream)(void *handle, void *stream);
    int (*set_multiprocessors)(void *handle, int count);
    /* cublasGemmEx, whose parameters are not ours to shorten. */
    int (*gemm)(void *handle, int transpose_a, int transpose_b, int m, int n, int k,
                const void *alpha, const void *a, int a_type, int lda, const void *b, int b_type,
                int ldb, const void *beta, void *c, int c_type, int ldc, int compute_type,
                int algorithm);
} cublas;

/* Weights of m x k, applied to n tokens, in half precision. */
typedef struct gemm_shape {
    size_t m, n, k;
    int spared; /* Multiprocessors that cuBLAS is told to leave alone, beside a transfer. */
} gemm_shape;

typedef struct gemm {
    cublas blas;
    gemm_shape shape;
    weir_stream *stream;
    weir_buffer *weights, *input, *output;
    weir_event *marks[MAX_GEMMS + 1]; /* GEMM i runs from mark i to mark i + 1. */
    size_t count;                     /* Of the GEMMs in this round. */
    weir_event *start, *stop;         /* Of the window. */
    contender transfer;               /* What runs in the window. */
} gemm;

/* Seconds for one of each, within a window. */
typedef struct pace {
    double gemm, transfer;
} pace;

static bool find_cublas(cublas *blas)
{
    static const char *const names[] = {"libcublas.so.13", "libcublas.so.12", "libcublas.so.11",
                                        NULL};
    void *library = open_library(names);
    return library && find_function(library, "cublasCreate_v2", &blas->create) &&
           find_function(library, "cublasDestroy_v2", &blas->destroy) &&
           find_function(library, "cublasSetStream_v2", &blas->set_stream) &&
           find_function(library, "cublasSetSmCountTarget", &blas->set_multiprocessors) &&
           find_function(library, "cublasGemmEx", &blas->gemm);
}

static void release_cublas(void *object)
{
    const cublas *blas = object;
    blas->destroy(blas->handle);
}

/* Random halves below 2 in size: none is infinite or NaN, and they draw power as real ones do. */
static void generate_halves(const void *unused, size_t offset, size_t size, uint8_t *out)
{
    generate_random(unused, offset, size, out);
    for (size_t i = 1; i < size; i += 2)
        out[i] &= 0xbf;
}

static weir_status create_matrix(bench *b, size_t elements, weir_buffer **out_buffer)
{
    TRY(bench_buffer(b, WEIR_MEMORY_DEVICE, 2 * elements, out_buffer));
    return write_content(b, &(content){out_buffer, 1, generate_halves, NULL});
}

static weir_status set_up(bench *b, gemm *g)
{
    TRY(create_matrix(b, g->shape.m * g->shape.k, &g->weights));
    TRY(create_matrix(b, g->shape.k * g->shape.n, &g->input));
    TRY(create_matrix(b, g->shape.m * g->shape.n, &g->output));
    TRY(bench_stream(b, &g->stream));
    TRY(bench_event(b, WEIR_EVENT_TIMING, &g->start));
    TRY(bench_event(b, WEIR_EVENT_TIMING, &g->stop));
    for (size_t i = 0; i < COUNT(g->marks); i++)
        TRY(bench_event(b, WEIR_EVENT_TIMING, &g->marks[i]));
    TRY(driver_status(g->blas.create(&g->blas.handle), "start cuBLAS"));
    TRY(bench_own(b, &g->blas, release_cublas));
    return driver_status(g->blas.set_stream(g->blas.handle, weir_stream_native(g->stream)),
                         "give cuBLAS a stream");
}

/* Enqueues one more GEMM, once no more than GEMMS_AHEAD are queued. */
static weir_status feed(gemm *g)
{
    enum {
        PLAIN = 0,
        TRANSPOSED = 1,
        F16 = 2,
        COMPUTE_F32 = 68,
        DEFAULT_ALGORITHM = -1
    };
    const float one = 1, zero = 0;
    const int m = (int)g->shape.m, n = (int)g->shape.n, k = (int)g->shape.k;
    if (g->count == 0)
        TRY(weir_stream_record_event(g->stream, g->marks[0]));
    if (g->count >= GEMMS_AHEAD)
        TRY(weir_event_synchronize(g->marks[g->count - GEMMS_AHEAD + 1]));
    const int result = g->blas.gemm(
        g->blas.handle, TRANSPOSED, PLAIN, m, n, k, &one, weir_buffer_device_address(g->weights),
        F16, k, weir_buffer_device_address(g->input), F16, k, &zero,
        weir_buffer_device_address(g->output), F16, m, COMPUTE_F32, DEFAULT_ALGORITHM);
    TRY(driver_status(result, "multiply"));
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
    return driver_status(g->blas.set_multiprocessors(g->blas.handle, limit), "limit cuBLAS");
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

/* The limits that docs/copies.md advises for a kernel that runs beside a model. */
static void limit_swap(swap *s, double bus_rate)
{
    if (s->kind.up)
        s->options.max_multiprocessors = 3;
    else
        s->options.max_bytes_per_second = (uint64_t)(0.87 * bus_rate);
}

static weir_status compare(bench *b, gemm *g, swap *s)
{
    const contender ours = {"weir", swap_enqueue, s};
    contender limit = plain_copy("one copy, idle", &s->whole);
    g->transfer = ours;
    TRY(verify(b, &(contender){"weir", run_window, g, .result = &s->result}));

    report *r = &b->report;
    TRY(measure(b, &(timing){s->whole.size, .budget = 0.01}, &limit, 1));
    if (g->shape.spared && !s->kind.block_major)
        limit_swap(s, (double)s->whole.size / limit.seconds);

    double alone[ROUNDS], beside_swap[ROUNDS], beside_copy[ROUNDS], swapping[ROUNDS];
    for (size_t i = 0; i < ROUNDS; i++) {
        pace with_swap, with_copy;
        swap_refresh(s);
        TRY(spare_multiprocessors(b, g, 0));
        TRY(pace_alone(g, &alone[i]));
        TRY(spare_multiprocessors(b, g, g->shape.spared));
        TRY(pace_beside(b, g, ours, &with_swap));
        TRY(pace_beside(b, g, limit, &with_copy));
        beside_swap[i] = with_swap.gemm / alone[i];
        beside_copy[i] = with_copy.gemm / alone[i];
        swapping[i] = with_swap.transfer;
    }
    report_seconds(r, "weir", median(swapping, ROUNDS));
    report_seconds(r, "GEMM alone", median(alone, ROUNDS));
    report_ratio(r, "GEMM's slowdown", median(beside_swap, ROUNDS));
    report_ratio(r, "GEMM's slowdown beside one copy", median(beside_copy, ROUNDS));
    report_ratio(r, "share of one copy", limit.seconds / median(swapping, ROUNDS));
    return WEIR_OK;
}

static weir_status run_gemm(bench *b, const swap_kind *kind, gemm_shape shape)
{
    const char *backend = NULL;
    TRY(weir_device_query_text(b->device, WEIR_DEVICE_BACKEND, &backend));
    if (strcmp(backend, "cuda") != 0)
        return bench_skip(b, "cuBLAS needs a CUDA device");
    gemm *g = bench_array(b, 1, sizeof *g);
    if (!g)
        return WEIR_OUT_OF_MEMORY;
    if (!find_cublas(&g->blas))
        return bench_skip(b, "libcublas.so.13, .12 or .11 is not on the library path");
    g->shape = shape;
    swap *s = NULL;
    TRY(swap_create(b, kind, &s));
    TRY(set_up(b, g));
    return compare(b, g, s);
}

static weir_status run_compute_bound(bench *b, void *kind)
{
    return run_gemm(b, kind, (gemm_shape){4096, 4096, 4096});
}

/* A GEMM that counts on every multiprocessor waits for any that a copy kernel holds. */
static weir_status run_sparing(bench *b, void *kind)
{
    return run_gemm(b, kind, (gemm_shape){4096, 4096, 4096, .spared = 4});
}

static weir_status run_memory_bound(bench *b, void *kind)
{
    return run_gemm(b, kind, (gemm_shape){16384, 16, 16384});
}

void bench_gemm(bench *b)
{
    swap_cases(b, run_compute_bound, false, "gemm/compute-bound");
    swap_cases(b, run_sparing, false, "gemm/with-room");
    swap_cases(b, run_memory_bound, false, "gemm/memory-bound");
}
