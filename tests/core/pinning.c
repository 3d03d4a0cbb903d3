/* Registrations are counted: memory stays pinned for as long as any buffer is within it. */
#include "hal/core/buffer.h"
#include "hal/core/registry.h"
#include "tests/core/common.h"

#include <pthread.h>

enum {
    SIZE = 1 << 16,
    HALF = SIZE / 2
};

static _Alignas(4096) uint8_t bytes[SIZE];

static void need_a_driver(weir_device *device)
{
    NEED(device, WEIR_DEVICE_HAS_REGISTRATION);
    NEED(device, WEIR_DEVICE_HAS_CAPTURE); /* On the host, pinning does nothing. */
}

static weir_buffer *registered(weir_device *device, size_t offset, size_t size,
                               atomic_int *deletions)
{
    const weir_wrap_options options = {sizeof options, 0, deletions ? count_release : NULL,
                                       deletions};
    weir_buffer *buffer;
    CHECK_OK(weir_buffer_register(device, bytes + offset, size, &options, &buffer));
    CHECK_EQUAL(weir_buffer_memory(buffer), WEIR_MEMORY_PINNED);
    return buffer;
}

static bool driver_says_pinned(weir_device *device)
{
    weir_pointer_info info = {sizeof info};
    CHECK_OK(weir_device_drain(device));
    CHECK_OK(weir_device_describe_pointer(device, bytes + HALF, &info));
    return info.memory == WEIR_MEMORY_PINNED;
}

/* A strided copy has a kernel touch the memory, which loses the device if that is not pinned. */
static void check_usable(weir_buffer *buffer, uint8_t value)
{
    weir_device *device = weir_buffer_device(buffer);
    const int64_t count = (int64_t)weir_buffer_size(buffer) / 2;
    weir_stream *stream = new_stream(device);
    weir_buffer *dense = new_buffer(device, WEIR_MEMORY_DEVICE, (size_t)count);
    CHECK_OK(weir_stream_fill8(stream, buffer, 0, weir_buffer_size(buffer), value));
    CHECK_OK(weir_stream_copy_view(stream, &(weir_view){dense, 0, 1, 1, {count}, {1}},
                                   &(weir_view){buffer, 0, 1, 1, {count}, {2}}, NULL));
    CHECK_OK(weir_stream_synchronize(stream));
    check_filled(dense, 0, (size_t)count, value);
    weir_buffer_release(dense);
    weir_stream_release(stream);
}

static void sharers_keep_the_registration(weir_device *device)
{
    need_a_driver(device);
    for (int wraps = 0; wraps < 2; wraps++) {
        atomic_int first_deletions = 0, second_deletions = 0;
        weir_buffer *first = registered(device, 0, SIZE, &first_deletions);
        weir_buffer *second = wraps ? counted_buffer(device, bytes + HALF, HALF, &second_deletions)
                                    : registered(device, HALF, HALF, &second_deletions);
        CHECK_EQUAL(weir_buffer_memory(second), WEIR_MEMORY_PINNED);
        weir_buffer_release(first);
        CHECK(driver_says_pinned(device) && first_deletions == 0);
        check_usable(second, (uint8_t)(1 + wraps));
        weir_buffer_release(second);
        CHECK(!driver_says_pinned(device));
        CHECK(first_deletions == 1 && second_deletions == 1);
    }
}

static void a_sharer_that_ends_first_unpins_nothing(weir_device *device)
{
    need_a_driver(device);
    atomic_int deletions = 0;
    weir_buffer *first = registered(device, 0, SIZE, NULL);
    weir_buffer_release(registered(device, 0, SIZE, &deletions));
    CHECK(driver_says_pinned(device) && deletions == 1);
    check_usable(first, 3);
    weir_buffer_release(first);
    CHECK(!driver_says_pinned(device));
}

/* The held stream puts the unregistering off. */
static void memory_is_pinned_again_while_its_release_is_pending(weir_device *device)
{
    need_a_driver(device);
    atomic_int deletions = 0;
    weir_stream *stream = new_stream(device);
    weir_buffer *buffer = registered(device, 0, SIZE, &deletions);
    gate *closed = close_gate(stream);
    weir_buffer_release(buffer);
    sleep_for(5);
    buffer = registered(device, 0, SIZE, &deletions);
    open_gate(closed);
    CHECK(driver_says_pinned(device));
    check_usable(buffer, 4);
    weir_buffer_release(buffer);
    CHECK(!driver_says_pinned(device) && deletions == 2);
    weir_stream_release(stream);
}

/* Without a deleter, nothing says that the address still has the same pages. */
static void a_pending_release_without_a_deleter_is_not_shared(weir_device *device)
{
    need_a_driver(device);
    weir_stream *stream = new_stream(device);
    weir_buffer *buffer = registered(device, 0, SIZE, NULL);
    gate *closed = close_gate(stream);
    weir_buffer_release(buffer);
    CHECK_OK(weir_buffer_wrap(device, bytes, SIZE, NULL, &buffer));
    open_gate(closed);
    CHECK_EQUAL(weir_buffer_memory(buffer), WEIR_MEMORY_PAGEABLE);
    weir_buffer *again = registered(device, 0, SIZE, NULL);
    CHECK(driver_says_pinned(device));
    check_usable(buffer, 5);
    check_usable(again, 6);
    weir_buffer_release(buffer);
    weir_buffer_release(again);
    CHECK(!driver_says_pinned(device));
    weir_stream_release(stream);
}

static void what_a_registration_cannot_serve_is_refused_or_pageable(weir_device *device)
{
    need_a_driver(device);
    const weir_wrap_options read_only = {sizeof read_only, WEIR_BUFFER_READ_ONLY};
    weir_buffer *part, *other;
    CHECK_OK(weir_buffer_register(device, bytes + HALF, HALF, &read_only, &part));
    CHECK_FAILS(weir_buffer_register(device, bytes, SIZE, &read_only, &other),
                WEIR_FAILED_PRECONDITION, "a part of them is pinned already");
    CHECK_FAILS(weir_buffer_register(device, bytes + HALF, 8, NULL, &other),
                WEIR_FAILED_PRECONDITION, "for reading alone");
    CHECK_OK(weir_buffer_wrap(device, bytes + HALF, HALF, NULL, &other));
    CHECK_EQUAL(weir_buffer_memory(other), WEIR_MEMORY_PAGEABLE);
    check_usable(other, 7);
    weir_buffer_release(other);
    weir_buffer_release(part);
    other = registered(device, 0, SIZE, NULL);
    weir_buffer_release(other);
    CHECK(!driver_says_pinned(device));
}

static void another_device_shares_the_registration(weir_device *device)
{
    need_a_driver(device);
    weir_device *second = sibling_of(device, 1);
    if (!second)
        tap_skip("there is only one device");
    atomic_int deletions = 0;
    weir_buffer *first = registered(second, 0, SIZE, &deletions);
    weir_buffer *shared;
    CHECK_OK(weir_buffer_wrap(device, bytes, SIZE, NULL, &shared));
    weir_buffer_release(first);
    weir_device_release(second);
    CHECK(driver_says_pinned(device) && deletions == 0);
    check_usable(shared, 8);
    weir_buffer_release(shared);
    CHECK(!driver_says_pinned(device) && deletions == 1);
}

typedef struct pinner {
    weir_device *device;
    atomic_int promised, deletions;
} pinner;

static void *pin_and_wrap(void *argument)
{
    pinner *all = argument;
    for (unsigned i = 0; i < tap_cases(200); i++) {
        all->promised++;
        weir_buffer *buffer = i % 2 ? registered(all->device, 0, SIZE, &all->deletions)
                                    : counted_buffer(all->device, bytes, SIZE, &all->deletions);
        weir_pointer_info info = {sizeof info};
        CHECK_OK(weir_device_describe_pointer(all->device, bytes, &info));
        CHECK(weir_buffer_memory(buffer) != WEIR_MEMORY_PINNED ||
              info.memory == WEIR_MEMORY_PINNED);
        weir_buffer_release(buffer);
    }
    return NULL;
}

static void threads_pin_and_wrap_at_once(weir_device *device)
{
    need_a_driver(device);
    pinner all = {device};
    pthread_t threads[4];
    for (size_t i = 0; i < 4; i++)
        CHECK(pthread_create(&threads[i], NULL, pin_and_wrap, &all) == 0);
    for (size_t i = 0; i < 4; i++)
        pthread_join(threads[i], NULL);
    CHECK(!driver_says_pinned(device));
    CHECK_EQUAL(all.deletions, all.promised);
}

static atomic_int chunks;
static atomic_int fills;

static weir_status register_chunk(void *device, void *address, size_t size, bool read_only,
                                  weir_backend_memory *out_memory)
{
    CHECK(size <= WR_REGISTRATION_CHUNK);
    chunks++;
    return wr_host_backend.memory_register(device, address, size, read_only, out_memory);
}

static void unregister_chunk(void *device, void *address)
{
    wr_host_backend.memory_unregister(device, address);
    chunks--;
}

static weir_status count_fill(void *device, void *stream, void *dst, size_t size, uint32_t value,
                              uint32_t width)
{
    (void)device, (void)stream, (void)value, (void)width;
    CHECK((uintptr_t)dst % WR_REGISTRATION_CHUNK + size <= WR_REGISTRATION_CHUNK);
    return count_call(&fills);
}

/* This backend touches no byte, so the range need not exist. */
static void huge_ranges_are_registered_in_chunks(void)
{
    weir_backend table = wr_host_backend;
    table.name = "chunky";
    table.memory_register = register_chunk;
    table.memory_unregister = unregister_chunk;
    table.fill = count_fill;
    CHECK_OK(weir_backend_register(&table));
    weir_device *device = open_device("chunky");
    weir_stream *stream = new_stream(device);
    weir_buffer *buffer;
    // NOLINTNEXTLINE(performance-no-int-to-ptr)
    void *start = (void *)(uintptr_t)(WR_REGISTRATION_CHUNK - SIZE);
    CHECK_OK(weir_buffer_register(device, start, 2 * WR_REGISTRATION_CHUNK, NULL, &buffer));
    CHECK_EQUAL(chunks, 3);
    CHECK_OK(weir_stream_zero(stream, buffer, SIZE - 1, 2));
    CHECK_EQUAL(fills, 2);
    weir_buffer_release(buffer);
    weir_stream_release(stream);
    weir_device_release(device);
    CHECK_EQUAL(chunks, 0);
}

int main(void)
{
    RUN_ON_DEVICES(sharers_keep_the_registration);
    RUN_ON_DEVICES(a_sharer_that_ends_first_unpins_nothing);
    RUN_ON_DEVICES(memory_is_pinned_again_while_its_release_is_pending);
    RUN_ON_DEVICES(a_pending_release_without_a_deleter_is_not_shared);
    RUN_ON_DEVICES(what_a_registration_cannot_serve_is_refused_or_pageable);
    RUN_ON_DEVICES(another_device_shares_the_registration);
    RUN_ON_DEVICES(threads_pin_and_wrap_at_once);
    RUN(huge_ranges_are_registered_in_chunks);
    return tap_finish();
}
