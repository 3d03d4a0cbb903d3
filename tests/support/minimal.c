/* It checks the rules, translates addresses, and leaves the queueing to the host backend.
 */
#include "tests/support/minimal.h"

#include "hal/core/device.h"
#include "hal/core/registry.h"
#include "tests/support/tap.h"

#include <stdlib.h>

/* Set in a device address, which the processor then refuses. */
#define DEVICE_BIT ((uintptr_t)1 << 55)

typedef struct minimal_device {
    atomic_bool lost;
} minimal_device;

typedef struct skippable {
    minimal_device *device;
    void (*function)(void *);
    void *argument;
} skippable;

/* A leak checker cannot follow a device address, so the real ones are listed. */
typedef struct listed {
    struct listed *next;
    void *address;
} listed;

static pthread_mutex_t list_lock = PTHREAD_MUTEX_INITIALIZER;
static listed *allocations;
static const weir_backend *const host = &wr_host_backend;
static atomic_size_t live_objects;
static atomic_uint calls_until_failure;
static atomic_bool has_failed;

static weir_status may_fail(void *device)
{
    if (device && ((minimal_device *)device)->lost)
        return weir_error_set(WEIR_DEVICE_LOST, 700, "the minimal device has died");
    unsigned left = calls_until_failure;
    while (left > 0 && !atomic_compare_exchange_weak(&calls_until_failure, &left, left - 1)) {
    }
    if (left != 1)
        return WEIR_OK;
    has_failed = true;
    return weir_error_set(WEIR_DRIVER_ERROR, 999, "the minimal driver was told to fail");
}

static weir_status count(weir_status status)
{
    live_objects += status == WEIR_OK;
    return status;
}

static void *on_host(const void *address, bool is_device_address)
{
    if ((((uintptr_t)address & DEVICE_BIT) != 0) != is_device_address)
        FAIL("minimal: %p is not a %s address", address, is_device_address ? "device" : "host");
    return (void *)((uintptr_t)address & ~DEVICE_BIT); // NOLINT(performance-no-int-to-ptr)
}

static weir_status count_devices(int *out_count)
{
    *out_count = 2;
    return may_fail(NULL);
}

static weir_status device_open(int ordinal, void **out_device)
{
    CHECK(ordinal == 0 || ordinal == 1);
    WR_TRY(may_fail(NULL));
    minimal_device *device = malloc(sizeof *device);
    CHECK(device);
    atomic_init(&device->lost, false);
    *out_device = device;
    return count(WEIR_OK);
}

static void device_close(void *device)
{
    free(device);
    live_objects--;
}

static weir_status device_query(void *device, weir_device_key key, int64_t *out_value)
{
    WR_TRY(may_fail(device));
    if (key != WEIR_DEVICE_TOTAL_MEMORY)
        return weir_error_set(WEIR_UNSUPPORTED, 0, "the minimal device knows next to nothing");
    return host->device_query(NULL, key, out_value);
}

static void list_allocation(void *address)
{
    listed *added = malloc(sizeof *added);
    CHECK(added);
    pthread_mutex_lock(&list_lock);
    *added = (listed){allocations, address};
    allocations = added;
    pthread_mutex_unlock(&list_lock);
}

static void unlist_allocation(const void *address)
{
    pthread_mutex_lock(&list_lock);
    listed **link = &allocations;
    while (*link && (*link)->address != address)
        link = &(*link)->next;
    listed *found = *link;
    CHECK(found);
    *link = found->next;
    pthread_mutex_unlock(&list_lock);
    free(found);
}

static weir_status memory_allocate(void *device, weir_memory memory, size_t size,
                                   weir_backend_memory *out_memory)
{
    CHECK(size > 0 && (memory == WEIR_MEMORY_DEVICE || memory == WEIR_MEMORY_PINNED));
    WR_TRY(may_fail(device));
    WR_TRY(count(host->memory_allocate(NULL, memory, size, out_memory)));
    list_allocation(out_memory->host_address);
    // NOLINTNEXTLINE(performance-no-int-to-ptr)
    out_memory->device_address = (void *)((uintptr_t)out_memory->host_address | DEVICE_BIT);
    if (memory == WEIR_MEMORY_DEVICE)
        out_memory->host_address = NULL;
    return WEIR_OK;
}

static void memory_free(void *device, weir_memory memory, weir_backend_memory allocation)
{
    (void)device;
    allocation.host_address = on_host(allocation.device_address, true);
    unlist_allocation(allocation.host_address);
    host->memory_free(NULL, memory, allocation);
    live_objects--;
}

static weir_status stream_create(void *device, int32_t priority, void **out_stream)
{
    WR_TRY(may_fail(device));
    return count(host->stream_create(NULL, priority, out_stream));
}

static void stream_destroy(void *device, void *stream)
{
    if (!((minimal_device *)device)->lost && host->stream_query(NULL, stream) != WEIR_OK)
        FAIL("minimal: a stream is destroyed with work queued");
    host->stream_destroy(NULL, stream);
    live_objects--;
}

/* A wait that began before the device died ends with the news. */
static weir_status after_waiting(void *device, weir_status status)
{
    return ((minimal_device *)device)->lost ? may_fail(device) : status;
}

static weir_status stream_synchronize(void *device, void *stream)
{
    WR_TRY(may_fail(device));
    return after_waiting(device, host->stream_synchronize(NULL, stream));
}

static weir_status stream_wait_event(void *device, void *stream, void *event)
{
    WR_TRY(may_fail(device));
    return host->stream_wait_event(NULL, stream, event);
}

static weir_status event_create(void *device, bool timing, void **out_event)
{
    CHECK(!timing);
    WR_TRY(may_fail(device));
    return count(host->event_create(NULL, false, out_event));
}

static void event_destroy(void *device, void *event)
{
    (void)device;
    host->event_destroy(NULL, event);
    live_objects--;
}

static weir_status event_record(void *device, void *stream, void *event)
{
    WR_TRY(may_fail(device));
    if (host->event_query(NULL, event) != WEIR_OK)
        FAIL("minimal: an event is recorded while it is pending");
    return host->event_record(NULL, stream, event);
}

static weir_status event_query(void *device, void *event)
{
    WR_TRY(may_fail(device));
    return after_waiting(device, host->event_query(NULL, event));
}

static weir_status event_synchronize(void *device, void *event)
{
    WR_TRY(may_fail(device));
    return after_waiting(device, host->event_synchronize(NULL, event));
}

static weir_status copy(void *device, void *stream, weir_direction direction, void *dst,
                        const void *src, size_t size)
{
    WR_TRY(may_fail(device));
    char *to = on_host(dst, direction != WEIR_DEVICE_TO_HOST);
    const char *from = on_host(src, direction != WEIR_HOST_TO_DEVICE);
    if (to < from + size && from < to + size)
        FAIL("minimal: the two sides of a copy overlap");
    return host->copy(NULL, stream, direction, to, from, size);
}

static weir_status fill(void *device, void *stream, void *dst, size_t size, uint32_t value,
                        uint32_t width)
{
    CHECK((width == 1 || width == 2 || width == 4) && ((uintptr_t)dst | size) % width == 0);
    WR_TRY(may_fail(device));
    return host->fill(NULL, stream, on_host(dst, true), size, value, width);
}

static void call_unless_lost(void *argument)
{
    const skippable call = *(skippable *)argument;
    free(argument);
    if (!call.device->lost)
        call.function(call.argument);
}

static weir_status callback(void *device, void *stream, void (*function)(void *), void *argument)
{
    WR_TRY(may_fail(device));
    skippable *call = malloc(sizeof *call);
    CHECK(call);
    *call = (skippable){device, function, argument};
    return host->callback(NULL, stream, call_unless_lost, call);
}

const weir_backend minimal_backend = {
    .struct_size = sizeof(weir_backend),
    .name = "minimal",
    .flags = WEIR_BACKEND_FRESH_EVENTS,
    .count_devices = count_devices,
    .device_open = device_open,
    .device_close = device_close,
    .device_query = device_query,
    .memory_allocate = memory_allocate,
    .memory_free = memory_free,
    .stream_create = stream_create,
    .stream_destroy = stream_destroy,
    .stream_synchronize = stream_synchronize,
    .stream_wait_event = stream_wait_event,
    .event_create = event_create,
    .event_destroy = event_destroy,
    .event_record = event_record,
    .event_query = event_query,
    .event_synchronize = event_synchronize,
    .copy = copy,
    .fill = fill,
    .callback = callback,
};

static void register_backend(void)
{
    CHECK_OK(weir_backend_register(&minimal_backend));
}

void minimal_register(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, register_backend);
}

void minimal_lose(weir_device *device)
{
    ((minimal_device *)device->native)->lost = true;
}

bool minimal_fail_call(unsigned nth)
{
    calls_until_failure = nth;
    return atomic_exchange(&has_failed, false);
}

size_t minimal_live_objects(void)
{
    return live_objects;
}
