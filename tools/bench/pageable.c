/* The group "pageable": a gibibyte of ordinary memory, already touched, to and from the device. */
#include "tools/bench/measure.h"

typedef struct pageable {
    weir_buffer *device;
    weir_buffer *host;
    bool up;
    size_t size;
} pageable;

DEFINE_RELEASE(buffer)

static weir_status enqueue_upload(bench *b, void *work)
{
    const pageable *p = work;
    return weir_stream_upload(b->stream, p->device, 0, weir_buffer_host_address(p->host), p->size);
}

static weir_status enqueue_download(bench *b, void *work)
{
    const pageable *p = work;
    return weir_stream_download(b->stream, weir_buffer_host_address(p->host), p->device, 0,
                                p->size);
}

static weir_status enqueue_wrapped(bench *b, void *work)
{
    const pageable *p = work;
    return p->up ? weir_stream_copy(b->stream, p->device, 0, p->host, 0, p->size)
                 : weir_stream_copy(b->stream, p->host, 0, p->device, 0, p->size);
}

static weir_status run_pageable(bench *b, void *given)
{
    const bool up = *(const bool *)given;
    pageable p = {.up = up, .size = bench_scale(b, GIB, 256 * MIB)};
    void *memory = bench_array(b, p.size, 1);
    if (!memory)
        return WEIR_OUT_OF_MEMORY;
    weir_buffer *pinned = NULL;
    TRY(weir_buffer_wrap(b->device, memory, p.size, NULL, &p.host));
    TRY(bench_own(b, p.host, release_buffer));
    TRY(bench_buffer(b, WEIR_MEMORY_DEVICE, p.size, &p.device));
    TRY(random_buffer(b, WEIR_MEMORY_PINNED, p.size, &pinned));
    weir_buffer *dst = up ? p.device : p.host, *src = up ? p.host : p.device;
    TRY(write_content(b, &(content){&src, 1, generate_random, NULL}));

    raw_copy peer = raw_copy_between(&b->driver, dst, src, p.size);
    raw_copy limit = raw_copy_between(&b->driver, up ? dst : pinned, up ? pinned : src, p.size);
    contender ways[] = {
        {"weir", up ? enqueue_upload : enqueue_download, &p,
         .result = &(content){&dst, 1, generate_random, NULL}},
        plain_copy("driver", &peer),
        plain_copy("one pinned copy", &limit),
        {"weir, as a buffer", enqueue_wrapped, &p,
         .result = &(content){&dst, 1, generate_random, NULL}},
    };
    TRY(measure(b, &(timing){p.size}, ways, COUNT(ways)));
    report_ratio(&b->report, "speed over the driver", ways[1].seconds / ways[0].seconds);
    report_ratio(&b->report, "share of one pinned copy", ways[2].seconds / ways[0].seconds);
    report_ratio(&b->report, "the same, as a buffer", ways[2].seconds / ways[3].seconds);
    return WEIR_OK;
}

void bench_pageable(bench *b)
{
    bench_case(b, run_pageable, &(bool){true}, "pageable/up");
    bench_case(b, run_pageable, &(bool){false}, "pageable/down");
}
