/* What the groups of `weir bench` share: the device, and the running of named cases. */
#ifndef WEIR_BENCH_BENCH_H
#define WEIR_BENCH_BENCH_H

#include "tools/bench/driver.h"
#include "tools/bench/report.h"
#include "tools/command.h"

#define KIB ((size_t)1 << 10)
#define MIB ((size_t)1 << 20)
#define GIB ((size_t)1 << 30)

typedef struct bench {
    const char *filter; /* Beginnings of names, separated by commas. NULL is everything. */
    size_t divisor;     /* Shrinks all work. */
    weir_device *device;
    weir_stream *stream;
    weir_stream *peer_stream; /* The driver is called on its native handle. */
    weir_buffer *window;      /* Pinned memory through which device memory is filled and read. */
    bool on_host;
    driver driver;
    report report;
    struct possession *possessions; /* Of the running case, the latest first. */
} bench;

/* A case adds its figures to the report. What it acquires through this header is released after
 * it, so it may return early. */
typedef weir_status (*case_fn)(bench *b, void *given);

/* Runs and reports a case, if the filter selects its name. */
void bench_case(bench *b, case_fn run, void *given, const char *name_format, ...)
    __attribute__((format(printf, 4, 5)));

/* Marks the running case as skipped. It should return what this does. */
weir_status bench_skip(bench *b, const char *reason);

/* How much work suits the device. At least 1. */
size_t bench_scale(const bench *b, size_t on_gpu, size_t on_host);

/* Has `release` called when the case is over, or at once on failure. */
weir_status bench_own(bench *b, void *object, weir_release_fn release);

/* Defines release_NOUN(), which is weir_NOUN_release() as a weir_release_fn. */
#define DEFINE_RELEASE(noun)                                                                       \
    static void release_##noun(void *object)                                                       \
    {                                                                                              \
        weir_##noun##_release(object);                                                             \
    }

/* Each result belongs to the running case. */
void *bench_array(bench *b, size_t count, size_t size); /* Zeroed. NULL is WEIR_OUT_OF_MEMORY. */
weir_status bench_buffer(bench *b, weir_memory memory, size_t size, weir_buffer **out_buffer);
weir_status bench_stream(bench *b, weir_stream **out_stream);
weir_status bench_event(bench *b, uint32_t flags, weir_event **out_event);

/* Waits for the device, and releases what the running case owns. */
void bench_release_all(bench *b);

/* The groups. */
void bench_loop(bench *b);
void bench_enqueue(bench *b);
void bench_batch(bench *b);
void bench_swap(bench *b);
void bench_decode(bench *b);
void bench_gemm(bench *b);
void bench_layout(bench *b);
void bench_small(bench *b);
void bench_permute(bench *b);
void bench_convert(bench *b);
void bench_pageable(bench *b);
void bench_prepare(bench *b);
void bench_read(bench *b);

#endif
