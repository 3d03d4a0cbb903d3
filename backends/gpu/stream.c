/* Streams and events. */
#include "backends/gpu/gpu.h"
#include <math.h>

weir_status wr_gpu_stream_create(void *device, int32_t priority, void **out_stream)
{
    const wr_gpu *gpu = device;
    return wr_gpu_check(
        gpu, gpu->driver->stream_create(out_stream, WR_GPU_STREAM_NON_BLOCKING, priority),
        "create a stream");
}

void wr_gpu_stream_destroy(void *device, void *stream)
{
    const wr_gpu *gpu = device;
    wr_gpu_ignore(gpu, gpu->driver->stream_destroy(stream));
}

weir_status wr_gpu_stream_describe(void *device, void *stream, weir_backend_stream_info *out_info)
{
    const wr_gpu *gpu = device;
    const wr_gpu_driver *driver = gpu->driver;
    int priority = 0;
    /* The special handles belong to whichever device is current. */
    if ((uintptr_t)stream > WR_GPU_PER_THREAD_STREAM) {
        int ordinal;
        WR_TRY(wr_gpu_check(gpu, driver->stream_ordinal(stream, &ordinal), "use the stream %p",
                            stream));
        if (ordinal != gpu->ordinal)
            return wr_fail(WEIR_INVALID_ARGUMENT, "the stream %p belongs to %s:%d, not to %s:%d",
                           stream, driver->name, ordinal, driver->name, gpu->ordinal);
        WR_TRY(wr_gpu_check(gpu, driver->stream_priority(stream, &priority),
                            "give the priority of the stream %p", stream));
    }
    *out_info = (weir_backend_stream_info){
        .priority = priority,
        .per_thread = (uintptr_t)stream == WR_GPU_PER_THREAD_STREAM,
    };
    return WEIR_OK;
}

weir_status wr_gpu_stream_query(void *device, void *stream)
{
    const wr_gpu *gpu = device;
    return wr_gpu_check(gpu, gpu->driver->stream_query(wr_gpu_stream_handle(stream)),
                        "poll a stream");
}

weir_status wr_gpu_stream_synchronize(void *device, void *stream)
{
    const wr_gpu *gpu = device;
    return wr_gpu_check(gpu, gpu->driver->stream_synchronize(wr_gpu_stream_handle(stream)),
                        "wait for a stream");
}

weir_status wr_gpu_stream_wait_event(void *device, void *stream, void *event)
{
    const wr_gpu *gpu = device;
    return wr_gpu_check(gpu, gpu->driver->stream_wait_event(wr_gpu_stream_handle(stream), event, 0),
                        "make a stream wait for an event");
}

weir_status wr_gpu_stream_hold(void *device, void *stream, weir_backend_memory flag)
{
    const wr_gpu *gpu = device;
    return wr_gpu_check(
        gpu, gpu->driver->await_word(wr_gpu_stream_handle(stream), flag.device_address, 1),
        "make a stream wait for a word");
}

weir_status wr_gpu_stream_signal(void *device, void *stream, weir_backend_memory flag)
{
    const wr_gpu *gpu = device;
    if (gpu->launches_block)
        return wr_fail(WEIR_UNSUPPORTED, "a stream cannot wait for the host while %s is set",
                       gpu->driver->blocking_variable);
    return wr_gpu_check(
        gpu, gpu->driver->write_word(wr_gpu_stream_handle(stream), flag.device_address, 1, 0),
        "make a stream write a word");
}

weir_status wr_gpu_callback(void *device, void *stream, void (*function)(void *), void *argument)
{
    const wr_gpu *gpu = device;
    return wr_gpu_check(
        gpu, gpu->driver->host_function(wr_gpu_stream_handle(stream), function, argument),
        "enqueue a callback");
}

weir_status wr_gpu_event_create(void *device, bool timing, void **out_event)
{
    const wr_gpu *gpu = device;
    return wr_gpu_check(gpu,
                        gpu->driver->event_create(out_event, timing ? 0 : WR_GPU_EVENT_NO_TIMING),
                        "create an event");
}

void wr_gpu_event_destroy(void *device, void *event)
{
    const wr_gpu *gpu = device;
    wr_gpu_ignore(gpu, gpu->driver->event_destroy(event));
}

weir_status wr_gpu_event_record(void *device, void *stream, void *event)
{
    const wr_gpu *gpu = device;
    return wr_gpu_check(gpu, gpu->driver->event_record(event, wr_gpu_stream_handle(stream)),
                        "record an event");
}

weir_status wr_gpu_event_query(void *device, void *event)
{
    const wr_gpu *gpu = device;
    return wr_gpu_check(gpu, gpu->driver->event_query(event), "poll an event");
}

weir_status wr_gpu_event_synchronize(void *device, void *event)
{
    const wr_gpu *gpu = device;
    return wr_gpu_check(gpu, gpu->driver->event_synchronize(event), "wait for an event");
}

weir_status wr_gpu_event_elapsed(void *device, void *start, void *stop, int64_t *out_ns)
{
    const wr_gpu *gpu = device;
    const double nanoseconds_per_millisecond = 1e6;
    float milliseconds;
    WR_TRY(wr_gpu_check(gpu, gpu->driver->event_elapsed(&milliseconds, start, stop),
                        "give the time between two events"));
    *out_ns = llround(milliseconds * nanoseconds_per_millisecond);
    return WEIR_OK;
}
