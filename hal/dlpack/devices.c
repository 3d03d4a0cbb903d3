#include "hal/dlpack/devices.h"

#include "hal/base/arithmetic.h"
#include "hal/base/memory.h"
#include "hal/core/observer.h"
#include "hal/core/registry.h"
#include "hal/core/stream.h"
#include "hal/dlpack/abi.h"

#include <inttypes.h>
#include <stdio.h>

enum {
    EXTERNAL_STREAMS = 4
};

static bool find_memory(const weir_backend *backend, int32_t type, weir_memory *out_memory)
{
    static const weir_memory kinds[] = {WEIR_MEMORY_DEVICE, WEIR_MEMORY_PINNED,
                                        WEIR_MEMORY_MANAGED};
    for (size_t i = 0; type != 0 && backend->dlpack_device_type && i < WR_COUNT(kinds); i++) {
        *out_memory = kinds[i];
        if (backend->dlpack_device_type(kinds[i]) == type)
            return true;
    }
    return false;
}

static weir_status open_by_label(weir_dlpack_device label, wr_location *location)
{
    for (size_t i = 0; i < weir_backend_count(); i++) {
        const weir_backend *backend = wr_backend_at(i);
        char name[sizeof location->device->name];
        if (!find_memory(backend, label.type, &location->memory))
            continue;
        /* Some producers give host memory the number of a GPU, or none. */
        const bool numbered = location->memory == WEIR_MEMORY_DEVICE && label.type != WR_DL_CPU;
        if ((!numbered || label.id >= 0) &&
            (location->device = wr_device_find_open(backend, numbered ? label.id : -1)))
            return WEIR_OK;
        (void)snprintf(name, sizeof name, "%s:%" PRId32, backend->name, numbered ? label.id : 0);
        return weir_device_open(name, NULL, &location->device);
    }
    return wr_fail(WEIR_UNSUPPORTED, "no backend in this build has DLPack's device type %" PRId32,
                   label.type);
}

weir_status wr_location_open(weir_dlpack_device label, weir_device *nearby,
                             wr_location *out_location)
{
    wr_location location = {.label = label};
    if (nearby && find_memory(nearby->backend, label.type, &location.memory) &&
        (location.memory != WEIR_MEMORY_DEVICE || nearby->ordinal == label.id))
        location.device = weir_device_retain(nearby);
    else
        WR_TRY(open_by_label(label, &location));
    *out_location = location;
    return WEIR_OK;
}

static bool is_pinned_for(weir_device *device, const void *address)
{
    weir_pointer_info info = {sizeof info};
    return !wr_device_has(device, WEIR_DEVICE_HAS_HOST_MEMORY) &&
           weir_device_describe_pointer(device, address, &info) == WEIR_OK &&
           info.memory == WEIR_MEMORY_PINNED;
}

bool wr_location_find_pinned(const void *address, weir_device *nearby, wr_location *out_location)
{
    /* Two backends may share a driver, so the one that the caller works with is asked first. */
    weir_device *device = weir_device_retain(nearby);
    for (size_t i = 0; !device || !is_pinned_for(device, address); i++) {
        weir_device_release(device);
        if (i == weir_backend_count())
            return false;
        const weir_backend *backend = wr_backend_at(i);
        device = nearby && nearby->backend == backend ? NULL : wr_device_find_open(backend, -1);
    }
    *out_location = (wr_location){device, WEIR_MEMORY_PINNED, {WR_DL_CPU}};
    return true;
}

weir_status wr_location_of(weir_device *device, weir_memory memory, wr_location *out_location)
{
    int32_t type = memory == WEIR_MEMORY_PAGEABLE || memory == WEIR_MEMORY_FILE ? WR_DL_CPU : 0;
    if (!type && device->backend->dlpack_device_type)
        type = device->backend->dlpack_device_type(memory);
    if (!type)
        return wr_fail(WEIR_UNSUPPORTED, "DLPack has no device type for this memory of %s",
                       device->name);
    *out_location =
        (wr_location){device, memory, {type, memory == WEIR_MEMORY_DEVICE ? device->ordinal : 0}};
    return WEIR_OK;
}

weir_status weir_device_open_dlpack(weir_dlpack_device device, weir_device **out_device)
{
    wr_location location;
    WR_REQUIRE(out_device);
    WR_TRY(wr_location_open(device, NULL, &location));
    *out_device = location.device;
    return WEIR_OK;
}

weir_status weir_device_to_dlpack(weir_device *device, weir_memory memory,
                                  weir_dlpack_device *out_device)
{
    wr_location location;
    WR_REQUIRE(device);
    WR_REQUIRE(out_device);
    if ((unsigned)memory > WEIR_MEMORY_FILE)
        return wr_fail(WEIR_INVALID_ARGUMENT, "%d is not a weir_memory", (int)memory);
    WR_TRY(wr_location_of(device, memory, &location));
    *out_device = location.label;
    return WEIR_OK;
}

weir_status weir_stream_native_from_dlpack(weir_device *device, const int64_t *number,
                                           void **out_native)
{
    WR_REQUIRE(device);
    WR_REQUIRE(out_native);
    if (number && *number < 0)
        return wr_fail(WEIR_INVALID_ARGUMENT, "%" PRId64 " is not the number of a stream", *number);
    if (!device->backend->dlpack_stream)
        return wr_fail(WEIR_UNSUPPORTED, "DLPack has no numbers for the streams of %s",
                       device->name);
    return device->backend->dlpack_stream(number, out_native);
}

weir_status weir_stream_to_dlpack(weir_stream *stream, int64_t *out_number)
{
    WR_REQUIRE(stream);
    WR_REQUIRE(out_number);
    const weir_device *device = weir_stream_device(stream);
    if (wr_device_has(device, WEIR_DEVICE_HAS_HOST_MEMORY) ||
        !device->backend->dlpack_stream_number)
        return wr_fail(WEIR_UNSUPPORTED, "DLPack has no numbers for the streams of %s",
                       device->name);
    *out_number = device->backend->dlpack_stream_number(weir_stream_native(stream));
    return WEIR_OK;
}

/* The streams of weir_device_external_stream(). They are given out in turn, and created as needed.
 */
typedef struct external_streams {
    pthread_mutex_t lock;
    size_t turn;
    weir_stream *streams[EXTERNAL_STREAMS];
} external_streams;

static void destroy_external_streams(void *state)
{
    external_streams *external = state;
    for (size_t i = 0; i < EXTERNAL_STREAMS; i++)
        weir_stream_release(external->streams[i]);
    pthread_mutex_destroy(&external->lock);
    free(external);
}

static weir_status create_external_streams(weir_device *device, void **out_state)
{
    (void)device;
    external_streams *external = wr_allocate(1, sizeof *external);
    if (!external)
        return WEIR_OUT_OF_MEMORY;
    pthread_mutex_init(&external->lock, NULL);
    *out_state = external;
    return WEIR_OK;
}

/* The race checker would take the poll for a wait by the host. */
static bool is_idle(weir_stream *stream)
{
    return !wr_device_is_observed(weir_stream_device(stream)) &&
           weir_stream_query(stream) == WEIR_OK;
}

static bool takes_work(weir_stream *stream)
{
    uint64_t capture;
    return wr_stream_admit(stream) == WEIR_OK && wr_stream_capture(stream, &capture) == WEIR_OK &&
           capture == 0;
}

static weir_status choose_stream(weir_device *device, external_streams *external,
                                 weir_stream **out_stream)
{
    weir_stream **chosen = NULL;
    /* A busy stream is passed over. If all are busy, this comes round to the first again. */
    for (size_t tries = 0; tries <= EXTERNAL_STREAMS; tries++) {
        chosen = &external->streams[external->turn++ % EXTERNAL_STREAMS];
        if (!*chosen || is_idle(*chosen))
            break;
    }
    if (!*chosen || !takes_work(*chosen)) {
        const weir_stream_options options = {sizeof options, "external"};
        weir_stream *created;
        WR_TRY(weir_stream_create(device, &options, &created));
        wr_stream_give_to_device(created);
        created->serves_peer = true; /* Tensors report its failures, so a drain need not. */
        weir_stream_release(*chosen);
        *chosen = created;
    }
    *out_stream = weir_stream_retain(*chosen);
    return WEIR_OK;
}

weir_status weir_device_external_stream(weir_device *device, weir_stream **out_stream)
{
    static const wr_attachment_kind kind = {create_external_streams, destroy_external_streams};
    void *state;
    WR_REQUIRE(device);
    WR_REQUIRE(out_stream);
    WR_TRY(wr_device_check(device));
    WR_TRY(wr_device_attachment(device, &kind, &state));
    external_streams *external = state;
    pthread_mutex_lock(&external->lock);
    const weir_status status = choose_stream(device, external, out_stream);
    pthread_mutex_unlock(&external->lock);
    return status;
}
