/* The host backend: one device, whose memory is the process's and whose streams are threads. */
#include "backends/host/event.h"
#include "backends/host/launch.h"
#include "backends/host/memory.h"
#include "backends/host/stream.h"
#include "hal/base/arithmetic.h"
#include "hal/base/cpu/execute.h"
#include "hal/base/error.h"
#include "hal/base/memory.h"
#include "hal/base/thread.h"

#include <string.h>
#include <sys/utsname.h>
#include <time.h>
#include <unistd.h>

enum {
    MAX_BLOCK_THREADS = 1024,
    MAX_SHARED_MEMORY = 1 << 20,
    DELAY_POLL_NS = 20000,
    FILL_PATTERN_BYTES = 4096,
    SHORT_OPERATION_BYTES = 32 << 10, /* Moving this much takes less than waking a thread. */
    DL_CPU = 1
};

typedef struct copy_payload {
    void *dst;
    const void *src;
    size_t size;
} copy_payload;

typedef struct fill_payload {
    char *dst;
    size_t size;
    uint32_t word;
} fill_payload;

typedef struct callback_payload {
    void (*function)(void *);
    void *argument;
} callback_payload;

typedef struct delay_payload {
    const uint32_t *flag;
    uint64_t timeout_ns;
} delay_payload;

static weir_status count_devices(int *out_count)
{
    *out_count = 1;
    return WEIR_OK;
}

static weir_status device_open(int ordinal, void **out_device)
{
    (void)ordinal;
    struct utsname *system = wr_allocate(1, sizeof *system);
    if (!system)
        return WEIR_OUT_OF_MEMORY;
    (void)uname(system);
    *out_device = system;
    return WEIR_OK;
}

static weir_status device_query(void *device, weir_device_key key, int64_t *out_value)
{
    (void)device;
    switch (key) {
    case WEIR_DEVICE_TOTAL_MEMORY:
        *out_value = wr_host_memory_in_pages(_SC_PHYS_PAGES);
        return WEIR_OK;
    case WEIR_DEVICE_FREE_MEMORY:
        *out_value = wr_host_memory_in_pages(_SC_AVPHYS_PAGES);
        return WEIR_OK;
    case WEIR_DEVICE_MULTIPROCESSORS:
        *out_value = wr_processor_count();
        return WEIR_OK;
    case WEIR_DEVICE_MAX_BLOCK_THREADS:
        *out_value = MAX_BLOCK_THREADS;
        return WEIR_OK;
    case WEIR_DEVICE_MAX_SHARED_MEMORY:
        *out_value = MAX_SHARED_MEMORY;
        return WEIR_OK;
    case WEIR_DEVICE_LOWEST_PRIORITY:
    case WEIR_DEVICE_HIGHEST_PRIORITY:
        *out_value = 0;
        return WEIR_OK;
    case WEIR_DEVICE_WARP_SIZE:
    case WEIR_DEVICE_HAS_HOST_MEMORY:
    case WEIR_DEVICE_HAS_HOST_KERNELS:
    case WEIR_DEVICE_HAS_TIMING:
    case WEIR_DEVICE_HAS_REGISTRATION:
    case WEIR_DEVICE_HAS_COPY_KERNELS:
        *out_value = 1;
        return WEIR_OK;
    default:
        return wr_fail(WEIR_UNSUPPORTED, "the host has no number for key %d", (int)key);
    }
}

static weir_status device_query_text(void *device, weir_device_text_key key, const char **out_text)
{
    switch (key) {
    case WEIR_DEVICE_PRODUCT:
        *out_text = "CPU";
        return WEIR_OK;
    case WEIR_DEVICE_ARCHITECTURE:
        *out_text = ((const struct utsname *)device)->machine;
        return WEIR_OK;
    case WEIR_DEVICE_COPY_KERNELS:
        *out_text = "C functions";
        return WEIR_OK;
    default:
        return wr_fail(WEIR_UNSUPPORTED, "the host has no text for key %d", (int)key);
    }
}

static weir_status stream_create(void *device, int32_t priority, void **out_stream)
{
    (void)device;
    (void)priority;
    wr_host_stream *stream;
    WR_TRY(wr_host_stream_create(&stream));
    *out_stream = stream;
    return WEIR_OK;
}

static void stream_destroy(void *device, void *stream)
{
    (void)device;
    wr_host_stream_destroy(stream);
}

static weir_status stream_synchronize(void *device, void *stream)
{
    (void)device;
    const wr_host_point tail = wr_host_stream_tail(stream);
    wr_host_point_await(tail);
    wr_host_point_release(tail);
    return WEIR_OK;
}

static weir_status stream_query(void *device, void *stream)
{
    (void)device;
    const wr_host_point tail = wr_host_stream_tail(stream);
    const bool reached = wr_host_point_reached(tail);
    wr_host_point_release(tail);
    return reached ? WEIR_OK : WEIR_NOT_READY;
}

static weir_status stream_describe(void *device, void *stream, weir_backend_stream_info *out_info)
{
    (void)device;
    if (!stream)
        return wr_fail(WEIR_INVALID_ARGUMENT, "the host has no default stream for NULL to mean");
    *out_info = (weir_backend_stream_info){0};
    return WEIR_OK;
}

static void stream_set_name(void *device, void *stream, const char *name)
{
    (void)device;
    wr_host_stream_set_name(stream, name);
}

static void run_delay(void *payload)
{
    const delay_payload *work = payload;
    const uint64_t deadline = wr_deadline(work->timeout_ns);
    while (__atomic_load_n(work->flag, __ATOMIC_ACQUIRE) == 0 && wr_now() < deadline)
        nanosleep(&(struct timespec){0, DELAY_POLL_NS}, NULL);
    wr_happens_after(work->flag);
}

static weir_status stream_delay(void *device, void *stream, weir_backend_memory flag,
                                uint64_t timeout_ns)
{
    (void)device;
    WR_HOST_ENQUEUE(stream, run_delay, ((delay_payload){flag.host_address, timeout_ns}));
    return WEIR_OK;
}

static void run_copy(void *payload)
{
    const copy_payload *work = payload;
    wr_cpu_copy(work->dst, work->src, work->size, 0);
}

static weir_status copy(void *device, void *stream, weir_direction direction, void *dst,
                        const void *src, size_t size)
{
    (void)device;
    (void)direction;
    copy_payload work = {dst, src, size};
    if (size > SHORT_OPERATION_BYTES || !wr_host_run_if_idle(stream, run_copy, &work))
        WR_HOST_ENQUEUE(stream, run_copy, work);
    return WEIR_OK;
}

static void run_descriptor(void *payload)
{
    wr_cpu_execute(payload);
}

static weir_status copy_descriptor(void *device, void *stream, const weir_descriptor *descriptor)
{
    (void)device;
    weir_descriptor *kept;
    WR_TRY(wr_descriptor_clone(descriptor, &kept));
    wr_host_enqueue_owned(stream, run_descriptor, kept);
    return WEIR_OK;
}

static void run_fill(void *payload)
{
    const fill_payload *work = payload;
    if (work->word == (work->word & UINT8_MAX) * UINT32_C(0x01010101)) {
        memset(work->dst, (uint8_t)work->word, work->size);
        return;
    }
    /* What is filled serves as the pattern for as much again, while that stays in the cache. */
    size_t done = WR_MIN(sizeof work->word, work->size);
    memcpy(work->dst, &work->word, done);
    for (size_t step; done < work->size; done += step) {
        step = WR_MIN(WR_MIN(done, (size_t)FILL_PATTERN_BYTES), work->size - done);
        memcpy(work->dst + done, work->dst, step);
    }
}

static weir_status fill(void *device, void *stream, void *dst, size_t size, uint32_t value,
                        uint32_t width)
{
    (void)device;
    const uint32_t mask = UINT32_MAX >> (32 - 8 * width);
    fill_payload work = {dst, size, (value & mask) * (UINT32_MAX / mask)};
    if (size > SHORT_OPERATION_BYTES || !wr_host_run_if_idle(stream, run_fill, &work))
        WR_HOST_ENQUEUE(stream, run_fill, work);
    return WEIR_OK;
}

static void run_callback(void *payload)
{
    const callback_payload *work = payload;
    work->function(work->argument);
}

static weir_status callback(void *device, void *stream, void (*function)(void *), void *argument)
{
    (void)device;
    WR_HOST_ENQUEUE(stream, run_callback, ((callback_payload){function, argument}));
    return WEIR_OK;
}

static int32_t dlpack_device_type(weir_memory memory)
{
    return memory == WEIR_MEMORY_MANAGED ? 0 : DL_CPU;
}

static weir_status dlpack_stream(const int64_t *number, void **out_stream)
{
    if (number)
        return wr_fail(WEIR_INVALID_ARGUMENT, "a consumer on the CPU has no stream to name");
    *out_stream = NULL;
    return WEIR_OK;
}

const weir_backend wr_host_backend = {
    .struct_size = sizeof(weir_backend),
    .name = "host",
    .flags = WEIR_BACKEND_DRIVERLESS,
    .count_devices = count_devices,
    .device_open = device_open,
    .device_close = free,
    .device_query = device_query,
    .memory_allocate = wr_host_memory_allocate,
    .memory_free = wr_host_memory_free,
    .stream_create = stream_create,
    .stream_destroy = stream_destroy,
    .stream_synchronize = stream_synchronize,
    .stream_wait_event = wr_host_stream_wait_event,
    .event_create = wr_host_event_create,
    .event_destroy = wr_host_event_destroy,
    .event_record = wr_host_event_record,
    .event_query = wr_host_event_query,
    .event_synchronize = wr_host_event_synchronize,
    .copy = copy,
    .fill = fill,
    .callback = callback,
    .device_query_text = device_query_text,
    .memory_register = wr_host_memory_register,
    .memory_unregister = wr_host_memory_unregister,
    .memory_query = wr_host_memory_query,
    .stream_describe = stream_describe,
    .stream_query = stream_query,
    .stream_set_name = stream_set_name,
    .stream_delay = stream_delay,
    .event_elapsed = wr_host_event_elapsed,
    .launch = wr_host_launch,
    .copy_descriptor = copy_descriptor,
    .dlpack_device_type = dlpack_device_type,
    .dlpack_stream = dlpack_stream,
};
