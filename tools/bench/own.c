/* What a case acquires, released together when it is over. */
#include "tools/bench/bench.h"

#include <stdlib.h>

struct possession {
    struct possession *next;
    void *object;
    weir_release_fn release;
};

weir_status bench_own(bench *b, void *object, weir_release_fn release)
{
    struct possession *possession = malloc(sizeof *possession);
    if (!possession) {
        release(object);
        return fail(WEIR_OUT_OF_MEMORY, "out of memory");
    }
    *possession = (struct possession){b->possessions, object, release};
    b->possessions = possession;
    return WEIR_OK;
}

void bench_release_all(bench *b)
{
    /* A case that failed may have left work queued. Its failure is reported already. */
    driver_synchronize(&b->driver);
    (void)weir_device_drain(b->device);
    (void)weir_stream_clear_failure(b->stream);
    while (b->possessions) {
        const struct possession possession = *b->possessions;
        free(b->possessions);
        b->possessions = possession.next;
        possession.release(possession.object);
    }
    /* Memory is freed on another thread, which must not run into the next case's timing. */
    (void)weir_device_drain(b->device);
}

DEFINE_RELEASE(buffer)
DEFINE_RELEASE(stream)
DEFINE_RELEASE(event)

void *bench_array(bench *b, size_t count, size_t size)
{
    void *array = calloc(count, size);
    if (!array) {
        set_error("out of memory for %zu entries of %zu bytes", count, size);
        return NULL;
    }
    return bench_own(b, array, free) == WEIR_OK ? array : NULL;
}

weir_status bench_buffer(bench *b, weir_memory memory, size_t size, weir_buffer **out_buffer)
{
    TRY(weir_buffer_allocate(b->device, memory, size, out_buffer));
    return bench_own(b, *out_buffer, release_buffer);
}

weir_status bench_stream(bench *b, weir_stream **out_stream)
{
    TRY(weir_stream_create(b->device, NULL, out_stream));
    return bench_own(b, *out_stream, release_stream);
}

weir_status bench_event(bench *b, uint32_t flags, weir_event **out_event)
{
    TRY(weir_event_create(b->device, flags, out_event));
    return bench_own(b, *out_event, release_event);
}
