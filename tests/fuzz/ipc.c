/* Imports of damaged exports. The first byte picks the calls, and the rest flip an export's bits.
 */
#include "hal/ipc/memfd.h"
#include "tests/fuzz/seeds.h"
#include "tests/fuzz/target.h"

#include <sys/resource.h>
#include <weir/ipc.h>

enum {
    SIZE = 100,
    PROCESS_AT = sizeof(uint64_t) + offsetof(wr_memfd_name, process)
};

static weir_export offer(weir_device *device, bool as_event)
{
    weir_export exported;
    weir_buffer *buffer = NULL;
    weir_event *event = NULL;
    CHECK_OK(as_event ? weir_event_create(device, 0, &event)
                      : weir_buffer_allocate_shared(device, WEIR_MEMORY_DEVICE, SIZE, &buffer));
    CHECK_OK(as_event ? weir_event_export(event, &exported)
                      : weir_buffer_export(buffer, &exported));
    weir_buffer_release(buffer);
    weir_event_release(event);
    return exported;
}

/* The process stays this one, so that no other's descriptors are looked at. */
static weir_export damage(const weir_export *whole, const uint8_t *bytes, size_t size)
{
    weir_export damaged = *whole;
    for (size_t i = 0; i < size && i < sizeof damaged; i++)
        damaged.bytes[i] = (char)((uint8_t)damaged.bytes[i] ^ bytes[i]);
    memcpy(damaged.bytes + PROCESS_AT, whole->bytes + PROCESS_AT, sizeof(int32_t));
    return damaged;
}

/* An export keeps its descriptor for a moment after its end, and a fuzzer makes thousands. */
static void allow_many_descriptors(void)
{
    struct rlimit limit;
    CHECK(getrlimit(RLIMIT_NOFILE, &limit) == 0);
    limit.rlim_cur = limit.rlim_max;
    (void)setrlimit(RLIMIT_NOFILE, &limit);
}

static bool run(const uint8_t *bytes, size_t size)
{
    weir_device *device = weir_stream_device(host_stream());
    weir_buffer *buffer = NULL;
    weir_event *event = NULL;
    if (size == 0)
        return false;
    allow_many_descriptors();
    const weir_export whole = offer(device, bytes[0] & 1);
    const weir_export damaged = damage(&whole, bytes + 1, size - 1);
    const bool taken = accepted(bytes[0] & 2 ? weir_event_import(device, &damaged, &event)
                                             : weir_buffer_import(device, &damaged, &buffer));
    if (buffer) {
        CHECK(weir_buffer_size(buffer) == SIZE);
        memset(weir_buffer_host_address(buffer), 1, SIZE);
    }
    if (event)
        CHECK_OK(weir_event_query(event));
    CHECK(weir_export_cancel(&whole) == (taken ? WEIR_NOT_FOUND : WEIR_OK));
    weir_buffer_release(buffer);
    weir_event_release(event);
    return taken;
}

void ipc_seeds(seed_fn use)
{
    for (uint8_t kind = 0; kind < 4; kind++)
        use((uint8_t[1 + sizeof(weir_export)]){kind}, 1 + sizeof(weir_export));
}

const target ipc_target = {"ipc", run};
