/* Conformance: buffers, fills, lifetimes and pools. */
#include "tests/core/common.h"
#include "tests/support/random.h"

#include <sys/mman.h>

enum {
    KIB = 1 << 10,
    MIB = 1 << 20
};

static void fills_write_their_range_only(weir_device *device)
{
    enum {
        SIZE = 20000
    };
    static uint8_t expected[SIZE];
    static uint8_t actual[SIZE];
    rng random = {1};
    weir_stream *stream = new_stream(device);
    for (weir_memory memory = WEIR_MEMORY_DEVICE; memory <= WEIR_MEMORY_PAGEABLE; memory++) {
        weir_buffer *buffer = new_buffer(device, memory, SIZE);
        memset(expected, 0, SIZE);
        CHECK_OK(weir_stream_zero(stream, buffer, 0, SIZE));
        for (unsigned i = 0; i < tap_cases(60); i++) {
            const size_t unit = i % 2 ? 4 : 1;
            const size_t offset = rng_below(&random, SIZE / unit) * unit;
            const size_t size = rng_below(&random, (SIZE - offset) / unit + 1) * unit;
            const uint32_t value = (uint32_t)rng_next(&random);
            CHECK_OK(unit == 4 ? weir_stream_fill32(stream, buffer, offset, size, value)
                               : weir_stream_fill8(stream, buffer, offset, size, (uint8_t)value));
            for (size_t at = offset; at < offset + size; at += unit)
                memcpy(expected + at, &value, unit);
        }
        CHECK_OK(weir_stream_synchronize(stream));
        read_buffer(buffer, 0, actual, SIZE);
        CHECK_BYTES(actual, expected, SIZE);
        weir_buffer_release(buffer);
    }
    weir_stream_release(stream);
}

static void bad_ranges_are_refused(weir_device *device)
{
    weir_stream *stream = new_stream(device);
    weir_buffer *buffer = new_buffer(device, WEIR_MEMORY_DEVICE, 64);
    weir_buffer *other = NULL;
    CHECK_OK(weir_buffer_set_name(buffer, "cache"));
    CHECK_FAILS(weir_stream_zero(stream, buffer, 60, 5), WEIR_OUT_OF_RANGE, "\"cache\"");
    CHECK_FAILS(weir_stream_zero(stream, buffer, SIZE_MAX, 2), WEIR_OUT_OF_RANGE, "64 bytes");
    CHECK_FAILS(weir_stream_fill32(stream, buffer, 2, 4, 0), WEIR_INVALID_ARGUMENT, "of 4");
    CHECK_FAILS(weir_stream_fill32(stream, buffer, 0, 6, 0), WEIR_INVALID_ARGUMENT, "of 4");
    CHECK_FAILS(weir_stream_zero(stream, NULL, 0, 0), WEIR_INVALID_ARGUMENT, "NULL");
    CHECK_FAILS(weir_buffer_slice(buffer, 1, 64, &other), WEIR_OUT_OF_RANGE, "slice");
    const weir_use backwards = {{buffer, 4, 4, 1, {3}, {-4}}};
    CHECK_FAILS(weir_stream_record_use(stream, NULL, &backwards, 1), WEIR_OUT_OF_RANGE, "before");
    CHECK_FAILS(weir_buffer_allocate(device, WEIR_MEMORY_MANAGED, 1, &other), WEIR_INVALID_ARGUMENT,
                "cannot be allocated");
    CHECK_FAILS(weir_buffer_allocate(device, WEIR_MEMORY_DEVICE, SIZE_MAX, &other),
                WEIR_OUT_OF_MEMORY, "bytes");
    CHECK_FAILS(weir_buffer_wrap(device, NULL, 1, NULL, &other), WEIR_INVALID_ARGUMENT, "range");
    CHECK(other == NULL);
    static const char constant[8];
    const weir_wrap_options options = {sizeof options, WEIR_BUFFER_READ_ONLY};
    CHECK_OK(weir_buffer_wrap(device, (void *)constant, 8, &options, &other));
    CHECK_FAILS(weir_stream_zero(stream, other, 0, 8), WEIR_INVALID_ARGUMENT, "read-only");
    CHECK_OK(weir_stream_synchronize(stream));
    weir_buffer_release(other);
    weir_buffer_release(buffer);
    weir_stream_release(stream);
}

static void a_deleter_waits_for_every_stream(weir_device *device)
{
    enum {
        STREAMS = 5
    };
    uint8_t bytes[STREAMS] = {0};
    atomic_int deletions = 0;
    weir_device *host = open_device("host");
    weir_buffer *whole = counted_buffer(host, bytes, STREAMS, &deletions);
    weir_stream *streams[STREAMS];
    gate *gates[STREAMS];
    for (size_t i = 0; i < STREAMS; i++)
        streams[i] = new_stream(i % 2 ? host : device);
    for (size_t i = 0; i < STREAMS; i++) {
        weir_buffer *slice;
        CHECK_OK(weir_buffer_slice(whole, i, 1, &slice));
        gates[i] = close_gate(streams[i]);
        CHECK_OK(weir_stream_fill8(streams[i], slice, 0, 1, 7));
        weir_buffer_release(slice);
        weir_stream_release(streams[i]);
    }
    weir_buffer_release(whole);
    for (size_t i = 0; i < STREAMS; i++) {
        sleep_for(2);
        CHECK_EQUAL(deletions, 0);
        open_gate(gates[i]);
    }
    await_count(&deletions, 1);
    CHECK_BYTES(bytes, "\7\7\7\7\7", STREAMS);
    weir_device_release(host);
}

static void a_deleter_waits_for_no_later_work(weir_device *device)
{
    uint8_t bytes[4];
    atomic_int deletions = 0;
    weir_stream *stream = new_stream(device);
    weir_buffer *buffer = counted_buffer(device, bytes, 4, &deletions);
    CHECK_OK(weir_stream_zero(stream, buffer, 0, 4));
    weir_buffer_release(buffer);
    gate *closed = close_gate(stream);
    await_count(&deletions, 1);
    open_gate(closed);
    weir_stream_release(stream);
}

static void registered_memory_is_pinned_until_its_deleter(weir_device *device)
{
    NEED(device, WEIR_DEVICE_HAS_REGISTRATION);
    atomic_int deletions = 0;
    uint8_t *pages = mmap(NULL, MIB, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    const weir_wrap_options options = {sizeof options, 0, count_release, &deletions};
    weir_stream *stream = new_stream(device);
    for (uint8_t round = 1; round <= 3; round++) {
        weir_buffer *buffer;
        CHECK_OK(weir_buffer_register(device, pages, MIB, &options, &buffer));
        CHECK_EQUAL(weir_buffer_memory(buffer), WEIR_MEMORY_PINNED);
        weir_pointer_info info = {sizeof info};
        CHECK_OK(weir_device_describe_pointer(device, pages, &info));
        CHECK(info.host_address == pages);
        CHECK(info.device_address == weir_buffer_device_address(buffer));
        CHECK_OK(weir_stream_fill8(stream, buffer, 0, MIB, round));
        weir_buffer_release(buffer);
    }
    CHECK_OK(weir_device_drain(device));
    CHECK(deletions == 3 && pages[0] == 3 && pages[MIB - 1] == 3);
    munmap(pages, MIB);
    weir_stream_release(stream);
}

static weir_pool *new_pool(weir_device *device, size_t max_bytes)
{
    weir_pool *pool;
    CHECK_OK(weir_pool_create(device, &(weir_pool_options){sizeof(weir_pool_options), max_bytes},
                              &pool));
    return pool;
}

static weir_buffer *filled_from(weir_pool *pool, weir_stream *stream, size_t size, uint8_t value)
{
    weir_buffer *buffer;
    CHECK_OK(weir_pool_allocate(pool, stream, size, &buffer));
    CHECK_EQUAL((uintptr_t)weir_buffer_device_address(buffer) % 256, 0);
    CHECK_OK(weir_stream_fill8(stream, buffer, 0, size, value));
    return buffer;
}

static weir_pool_info statistics_of(weir_pool *pool)
{
    weir_pool_info statistics = {sizeof statistics};
    CHECK_OK(weir_pool_describe(pool, &statistics));
    return statistics;
}

static void a_pool_reuses_memory_in_stream_order(weir_device *device)
{
    weir_pool *pool = new_pool(device, 0);
    weir_stream *held = new_stream(device);
    weir_stream *other = new_independent_stream(device);
    gate *closed = close_gate(held);
    for (int i = 0; i < 50; i++)
        weir_buffer_release(filled_from(pool, held, 2 * MIB, 1));
    CHECK_EQUAL(statistics_of(pool).reserved, 2 * MIB);
    weir_buffer *apart = filled_from(pool, other, 2 * MIB, 2);
    CHECK_OK(weir_stream_synchronize(other));
    CHECK_OK(weir_pool_trim(pool, 0));
    CHECK_EQUAL(statistics_of(pool).reserved, 4 * MIB);
    open_gate(closed);
    CHECK_OK(weir_stream_synchronize(held));
    check_filled(apart, 0, 2 * MIB, 2);
    CHECK_OK(weir_pool_trim(pool, 0));
    const weir_pool_info statistics = statistics_of(pool);
    CHECK(statistics.used == 2 * MIB && statistics.peak_used == 2 * MIB);
    CHECK(statistics.reserved == 2 * MIB && statistics.peak_reserved == 4 * MIB);
    weir_pool_release(pool);
    weir_buffer_release(apart);
    weir_stream_release(held);
    weir_stream_release(other);
}

/* Or each allocation would take time in proportion to the work that is queued. */
static void a_pool_looks_past_many_busy_blocks_only_before_it_grows(weir_device *device)
{
    enum {
        SIZE = 16 * KIB,
        BLOCKS = 2 * MIB / SIZE,
        USED = 3 * BLOCKS / 4
    };
    weir_stream *stream = new_stream(device);
    weir_stream *other = new_stream(device);
    weir_buffer *blocks[BLOCKS + 1];
    weir_pool_info info = {sizeof info};
    weir_pool *pool;
    CHECK_OK(weir_pool_create(device, NULL, &pool));
    for (size_t i = 0; i < USED; i++)
        CHECK_OK(weir_pool_allocate(pool, other, SIZE, &blocks[i]));
    const void *idle = weir_buffer_device_address(blocks[0]);
    gate *closed = close_gate(other);
    for (size_t i = 0; i < USED; i += 2) {
        if (i > 0)
            CHECK_OK(weir_stream_zero(other, blocks[i], 0, SIZE));
        weir_buffer_release(blocks[i]);
        blocks[i] = NULL;
    }
    for (size_t i = USED; i <= BLOCKS; i++)
        CHECK_OK(weir_pool_allocate(pool, stream, SIZE, &blocks[i]));
    open_gate(closed);
    CHECK(weir_buffer_device_address(blocks[USED]) != idle);
    CHECK_OK(weir_pool_describe(pool, &info));
    CHECK_EQUAL(info.reserved, 2 * MIB);
    for (size_t i = 0; i <= BLOCKS; i++)
        weir_buffer_release(blocks[i]);
    weir_pool_release(pool);
    weir_stream_release(other);
    weir_stream_release(stream);
}

static void a_full_pool_makes_the_stream_wait(weir_device *device)
{
    weir_pool *pool = new_pool(device, 64 * KIB);
    weir_stream *held = new_stream(device);
    weir_stream *other = new_stream(device);
    gate *closed = close_gate(held);
    weir_buffer_release(filled_from(pool, held, 40 * KIB, 1));
    weir_buffer *whole = filled_from(pool, other, 64 * KIB, 2);
    weir_buffer *none;
    CHECK_FAILS(weir_pool_allocate(pool, other, 1, &none), WEIR_OUT_OF_MEMORY, "65536");
    CHECK_FAILS(weir_stream_synchronize_for(other, MILLISECOND), WEIR_TIMED_OUT, "");
    open_gate(closed);
    CHECK_OK(weir_device_drain(device));
    check_filled(whole, 0, 64 * KIB, 2);
    weir_buffer_release(whole);
    weir_pool_release(pool);
    weir_stream_release(held);
    weir_stream_release(other);
}

static void pooled_buffers_never_overlap(weir_device *device)
{
    enum {
        SLOTS = 24
    };
    rng random = {2};
    weir_pool *pool = new_pool(device, 4 * MIB);
    weir_stream *streams[] = {new_stream(device), new_stream(device), new_stream(device)};
    weir_buffer *live[SLOTS] = {0};
    for (unsigned i = 1; i <= tap_cases(1500); i++) {
        const uint32_t slot = rng_below(&random, SLOTS);
        weir_buffer_release(live[slot]);
        const size_t size = rng_below(&random, UINT64_C(1) << rng_below(&random, 17));
        live[slot] = filled_from(pool, streams[rng_below(&random, 3)], size, (uint8_t)slot);
        if (i % 250 != 0)
            continue;
        CHECK_OK(weir_device_drain(device));
        for (size_t at = 0; at < SLOTS; at++)
            if (live[at])
                check_filled(live[at], 0, weir_buffer_size(live[at]), (uint8_t)at);
    }
    for (size_t at = 0; at < SLOTS; at++)
        weir_buffer_release(live[at]);
    for (size_t at = 0; at < 3; at++)
        weir_stream_release(streams[at]);
    CHECK_OK(weir_device_drain(device));
    CHECK_OK(weir_pool_trim(pool, 0));
    CHECK(statistics_of(pool).used == 0 && statistics_of(pool).reserved == 0);
    weir_pool_release(pool);
}

int main(void)
{
    RUN_ON_DEVICES(fills_write_their_range_only);
    RUN_ON_DEVICES(bad_ranges_are_refused);
    RUN_ON_DEVICES(a_deleter_waits_for_every_stream);
    RUN_ON_DEVICES(a_deleter_waits_for_no_later_work);
    RUN_ON_DEVICES(registered_memory_is_pinned_until_its_deleter);
    RUN_ON_DEVICES(a_pool_reuses_memory_in_stream_order);
    RUN_ON_DEVICES(a_pool_looks_past_many_busy_blocks_only_before_it_grows);
    RUN_ON_DEVICES(a_full_pool_makes_the_stream_wait);
    RUN_ON_DEVICES(pooled_buffers_never_overlap);
    return tap_finish();
}
