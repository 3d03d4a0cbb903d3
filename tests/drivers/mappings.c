/* The program's memory from virtual mappings and from the driver's pools, as PyTorch can give. */
#include "hal/core/buffer.h"
#include "tests/drivers/caller.h"

enum {
    MAPPING_SIZE = 2 << 20,
    MAPPINGS = 3,
    WORDS = 1024,
    SIZE = WORDS * sizeof(uint32_t),
    ON_A_DEVICE = 1,
    RESIDENT = 1,
    READ_WRITE = 3
};

/* These have one layout in CUDA and in HIP 6. */
typedef struct location {
    int type, ordinal;
} location;

typedef struct properties {
    int type, handle_types;
    location where;
    uint64_t rest[2];
} properties;

typedef struct grant {
    location where;
    unsigned flags;
} grant;

typedef unsigned reserver(char **out, size_t size, size_t alignment, void *hint, uint64_t flags);
typedef unsigned creator(uint64_t *out, size_t size, const properties *, uint64_t flags);
typedef unsigned mapper(void *address, size_t size, size_t offset, uint64_t handle, uint64_t flags);
typedef unsigned releaser(uint64_t handle);
typedef unsigned granter(void *address, size_t size, const grant *, size_t count);
typedef unsigned unmapper(void *address, size_t size);
typedef unsigned allocator(void **out, size_t size, void *stream);
typedef unsigned freer(void *address, void *stream);

static void grant_access(weir_device *device, char *mapping)
{
    const grant full = {{ON_A_DEVICE, device->ordinal}, READ_WRITE};
    CALL_DRIVER(device, granter, "MemSetAccess", mapping, MAPPING_SIZE, &full, 1);
}

static void need_mappings(weir_device *device)
{
    if (gpu_of(device)->no_capture)
        tap_skip("this release has other layouts");
}

/* Adjoining mappings, to which only their own device has access. */
static char *map_memory(weir_device *device)
{
    const properties wanted = {RESIDENT, 0, {ON_A_DEVICE, device->ordinal}};
    char *base;
    need_mappings(device);
    CALL_DRIVER(device, reserver, "MemAddressReserve", &base, MAPPINGS * MAPPING_SIZE, 0, NULL, 0);
    for (char *at = base; at < base + MAPPINGS * MAPPING_SIZE; at += MAPPING_SIZE) {
        uint64_t handle;
        CALL_DRIVER(device, creator, "MemCreate", &handle, MAPPING_SIZE, &wanted, 0);
        CALL_DRIVER(device, mapper, "MemMap", at, MAPPING_SIZE, 0, handle, 0);
        CALL_DRIVER(device, releaser, "MemRelease", handle);
        grant_access(device, at);
    }
    return base;
}

static void unmap_memory(weir_device *device, char *base)
{
    for (size_t i = 0; i < MAPPINGS; i++)
        CALL_DRIVER(device, unmapper, "MemUnmap", base + i * MAPPING_SIZE, MAPPING_SIZE);
    CALL_DRIVER(device, unmapper, "MemAddressFree", base, MAPPINGS * MAPPING_SIZE);
}

static void *allocate_from_pool(weir_stream *stream)
{
    weir_device *device = weir_stream_device(stream);
    void *address;
    CALL_DRIVER(device, allocator, is_cuda(device) ? "MemAllocAsync" : "MallocAsync", &address,
                SIZE, weir_stream_native(stream));
    return address;
}

static void free_to_pool(weir_stream *stream, void *address)
{
    weir_device *device = weir_stream_device(stream);
    CALL_DRIVER(device, freer, is_cuda(device) ? "MemFreeAsync" : "FreeAsync", address,
                weir_stream_native(stream));
    CHECK_OK(weir_stream_synchronize(stream));
}

static weir_buffer *wrap(weir_device *device, void *address, size_t size)
{
    weir_buffer *buffer;
    CHECK_OK(weir_buffer_wrap(device, address, size, NULL, &buffer));
    CHECK_EQUAL(weir_buffer_memory(buffer), WEIR_MEMORY_DEVICE);
    return buffer;
}

static weir_status reverse(weir_stream *stream, weir_buffer *dst, weir_buffer *src)
{
    const weir_view forwards = {dst, 0, 4, 1, {WORDS}, {4}};
    const weir_view backwards = {src, SIZE - 4, 4, 1, {WORDS}, {-4}};
    return weir_stream_copy_view(stream, &forwards, &backwards, NULL);
}

/* Copies to and from `buffer`, plainly and with strides, by the stream's device. */
static void check_copies(weir_stream *stream, weir_buffer *buffer)
{
    weir_buffer *own = new_counting_buffer(weir_stream_device(stream), WORDS);
    CHECK_OK(weir_stream_copy(stream, buffer, 0, own, 0, SIZE));
    CHECK_OK(reverse(stream, own, buffer));
    CHECK_OK(weir_stream_synchronize(stream));
    check_words(own, WORDS - 1, -1);
    CHECK_OK(reverse(stream, buffer, own));
    CHECK_OK(weir_stream_copy(stream, own, 0, buffer, 0, SIZE));
    CHECK_OK(weir_stream_synchronize(stream));
    check_words(own, 0, 1);
    weir_buffer_release(own);
}

static void a_buffer_spans_mappings(weir_device *device)
{
    char *base = map_memory(device);
    weir_stream *stream = new_stream(device);
    weir_buffer *wide = wrap(device, base + MAPPING_SIZE - SIZE, MAPPING_SIZE + 2 * SIZE);
    CHECK_OK(weir_stream_fill32(stream, wide, 0, weir_buffer_size(wide), 8));
    CHECK_OK(weir_stream_synchronize(stream));
    check_words(wide, 8, 0);
    weir_buffer *narrow = wrap(device, base + MAPPING_SIZE - SIZE / 2, SIZE);
    check_copies(stream, narrow);
    weir_buffer_release(narrow);
    weir_buffer_release(wide);
    weir_stream_release(stream);
    unmap_memory(device, base);
}

typedef enum peer_access {
    DENIED,
    GRANTED,
    EITHER
} peer_access;

static void check_from_peer(weir_stream *stream, weir_device *owner, void *address,
                            peer_access wanted)
{
    weir_buffer *buffer = wrap(owner, address, SIZE);
    if (wanted != EITHER)
        CHECK_EQUAL(wr_buffer_address_for(buffer, weir_stream_device(stream)) != NULL,
                    wanted == GRANTED);
    check_copies(stream, buffer);
    weir_buffer_release(buffer);
}

static void a_peer_addresses_only_what_it_may(weir_device *device)
{
    need_mappings(device);
    weir_device *peer = open_second(device);
    if (weir_device_enable_peer(peer, device) != WEIR_OK)
        tap_skip("%s", weir_error_message());
    weir_stream *stream = new_stream(peer);
    weir_stream *owners = new_stream(device);

    weir_buffer *plain = new_buffer(device, WEIR_MEMORY_DEVICE, SIZE);
    check_from_peer(stream, device, weir_buffer_device_address(plain), GRANTED);
    weir_buffer_release(plain);

    void *pooled = allocate_from_pool(owners);
    CHECK_OK(weir_stream_synchronize(owners));
    /* In ROCm 6.3 the default pool has ordinary allocations, and only a graph's has mappings. */
    check_from_peer(stream, device, pooled, is_cuda(device) ? DENIED : EITHER);
    free_to_pool(owners, pooled);

    char *base = map_memory(device);
    for (size_t granted = 0; granted < MAPPINGS; granted++) {
        tap_context("with access to %zu mappings", granted);
        check_from_peer(stream, device, base + MAPPING_SIZE - SIZE / 2,
                        granted >= 2 ? GRANTED : DENIED);
        grant_access(peer, base + granted * MAPPING_SIZE);
    }
    unmap_memory(device, base);
    weir_stream_release(owners);
    weir_stream_release(stream);
    weir_device_release(peer);
}

static void memory_of_a_capture_is_device_memory(weir_device *device)
{
    NEED(device, WEIR_DEVICE_HAS_CAPTURE);
    weir_stream *stream = new_stream(device);
    weir_buffer *result = new_counting_buffer(device, WORDS);
    void *native = weir_stream_native(stream);
    weir_buffer *buffer;

    begin_capture(device, native);
    void *address = allocate_from_pool(stream);
    CHECK_OK(weir_buffer_wrap(device, address, SIZE, NULL, &buffer));
    CHECK_OK(weir_stream_copy(stream, buffer, 0, result, 0, SIZE));
    CHECK_OK(reverse(stream, result, buffer));
    void *graph = end_capture(device, native);
    CHECK_EQUAL(weir_buffer_memory(buffer), WEIR_MEMORY_DEVICE);
    weir_buffer_release(buffer);

    replay_graph(device, graph, native);
    check_words(result, WORDS - 1, -1);
    free_to_pool(stream, address);
    destroy_graph(device, graph);
    weir_buffer_release(result);
    weir_stream_release(stream);
}

int main(void)
{
    RUN_ON_DEVICES(a_buffer_spans_mappings);
    RUN_ON_DEVICES(a_peer_addresses_only_what_it_may);
    RUN_ON_DEVICES(memory_of_a_capture_is_device_memory);
    return tap_finish();
}
