/* Buffers that two processes share. */
#include "hal/core/device.h"
#include "tests/ipc/peer.h"
#include "tests/support/random.h"

#include <stdatomic.h>
#include <stdlib.h>
#include <unistd.h>
#include <weir/weir.h>

enum {
    SIZE = 3 << 20,
    PART = 4096 + 12,
    NAPS = 2000
};

#define BRIEFLY_NS UINT64_C(50000000)

/* Both processes call it first, so that a skip leaves nothing behind. */
static void need_sharing(const pairing *pair, weir_memory memory)
{
    const weir_device *device = pair->device;
    const bool can = memory == WEIR_MEMORY_PINNED
                         ? wr_device_has(device, WEIR_DEVICE_HAS_REGISTRATION)
                         : memory == WEIR_MEMORY_PAGEABLE || device->backend->memory_export ||
                               wr_device_has(device, WEIR_DEVICE_HAS_HOST_MEMORY);
    if (!can && pair->rank == 1)
        _exit(EXIT_SUCCESS);
    if (!can)
        tap_skip("%s cannot share such memory", device->name);
}

static weir_buffer *new_shared(weir_device *device, weir_memory memory)
{
    weir_buffer *buffer;
    CHECK_OK(weir_buffer_allocate_shared(device, memory, SIZE, &buffer));
    return buffer;
}

static weir_export export_buffer(weir_buffer *buffer)
{
    weir_export exported;
    CHECK_OK(weir_buffer_export(buffer, &exported));
    return exported;
}

static void give_range(const pairing *pair, weir_buffer *buffer, size_t offset, size_t size)
{
    weir_buffer *slice;
    CHECK_OK(weir_buffer_slice(buffer, offset, size, &slice));
    const weir_export exported = export_buffer(slice);
    weir_buffer_release(slice);
    tell_peer(pair, &exported, sizeof exported);
}

static weir_buffer *take_buffer(const pairing *pair)
{
    weir_export exported;
    weir_buffer *buffer;
    hear_peer(pair, &exported, sizeof exported);
    CHECK_OK(weir_buffer_import(pair->device, &exported, &buffer));
    return buffer;
}

static void fill(weir_stream *stream, weir_buffer *buffer, uint8_t value)
{
    CHECK_OK(weir_stream_fill8(stream, buffer, 0, weir_buffer_size(buffer), value));
}

static void check_filled(weir_stream *stream, weir_buffer *buffer, size_t offset, size_t size,
                         uint8_t value)
{
    static uint8_t bytes[SIZE];
    CHECK_OK(weir_stream_download(stream, bytes, buffer, offset, size));
    for (size_t i = 0; i < size; i++)
        CHECK_EQUAL(bytes[i], value);
}

/* Two slices of one allocation, so that the importer maps it once for both. */
static void both_see_the_same_bytes(pairing *pair)
{
    need_sharing(pair, (weir_memory)pair->variant);
    weir_stream *stream = new_stream(pair->device);
    if (pair->rank == 0) {
        weir_buffer *buffer = new_shared(pair->device, (weir_memory)pair->variant);
        fill(stream, buffer, 1);
        CHECK_OK(weir_stream_synchronize(stream));
        give_range(pair, buffer, PART, PART);
        give_range(pair, buffer, 2 * PART, SIZE - 2 * PART);
        meet_peer(pair);
        check_filled(stream, buffer, 0, PART, 1);
        check_filled(stream, buffer, PART, PART, 2);
        check_filled(stream, buffer, 2 * PART, SIZE - 2 * PART, 3);
        meet_peer(pair);
        weir_buffer_release(buffer);
    } else {
        weir_buffer *first = take_buffer(pair);
        weir_buffer *second = take_buffer(pair);
        CHECK_EQUAL(weir_buffer_size(first), PART);
        CHECK_EQUAL(weir_buffer_memory(first) == WEIR_MEMORY_PINNED,
                    pair->variant == WEIR_MEMORY_PINNED);
        check_filled(stream, first, 0, PART, 1);
        fill(stream, first, 2);
        weir_buffer_release(first);
        CHECK_OK(weir_device_drain(pair->device));
        fill(stream, second, 3);
        weir_buffer_release(second);
        CHECK_OK(weir_device_drain(pair->device));
        meet_peer(pair);
        meet_peer(pair);
    }
    weir_stream_release(stream);
}

static void note_end(void *ended)
{
    *(atomic_bool *)ended = true;
}

/* A read-only wrapper of new memory, whose end sets a flag. */
static weir_buffer *new_watched(weir_buffer *memory, atomic_bool *ended)
{
    const weir_wrap_options options = {sizeof options, WEIR_BUFFER_READ_ONLY, note_end, ended};
    void *address = weir_buffer_host_address(memory);
    weir_buffer *wrapper;
    *ended = false;
    CHECK_OK(weir_buffer_wrap(weir_buffer_device(memory),
                              address ? address : weir_buffer_device_address(memory), SIZE,
                              &options, &wrapper));
    return wrapper;
}

static void await_flag(const atomic_bool *flag)
{
    for (int i = 0; i < NAPS && !*flag; i++)
        usleep(10000);
    CHECK(*flag);
}

static void the_exporter_keeps_memory_until_the_importer_dies(pairing *pair)
{
    need_sharing(pair, WEIR_MEMORY_DEVICE);
    static atomic_bool ended;
    if (pair->rank == 1) {
        CHECK(weir_buffer_is_read_only(take_buffer(pair)));
        meet_peer(pair);
        await_kill(pair);
    }
    weir_buffer *memory = new_shared(pair->device, WEIR_MEMORY_DEVICE);
    weir_buffer *wrapper = new_watched(memory, &ended);
    give_range(pair, wrapper, 0, SIZE);
    weir_buffer_release(wrapper);
    meet_peer(pair);
    usleep(BRIEFLY_NS / 1000 * 2);
    CHECK(!ended);
    kill_peer(pair);
    await_flag(&ended);
    weir_buffer_release(memory);
}

static void host_memory_outlasts_its_exporter(pairing *pair)
{
    weir_stream *stream = new_stream(pair->device);
    weir_export unused;
    if (pair->rank == 1) {
        weir_buffer *buffer = new_shared(pair->device, WEIR_MEMORY_PAGEABLE);
        memset(weir_buffer_host_address(buffer), 7, SIZE);
        give_range(pair, buffer, 0, SIZE);
        give_range(pair, buffer, 0, SIZE);
        weir_buffer_release(buffer);
        await_kill(pair);
    }
    CHECK_OK(weir_device_drain(pair->device));
    weir_buffer *buffer = take_buffer(pair);
    hear_peer(pair, &unused, sizeof unused);
    kill_peer(pair);
    check_filled(stream, buffer, 0, SIZE, 7);
    CHECK_FAILS(weir_buffer_import(pair->device, &unused, &(weir_buffer *){0}), WEIR_NOT_FOUND,
                "has ended");
    const size_t descriptors = count_files("/proc/self/fd");
    weir_buffer_release(buffer);
    CHECK_OK(weir_device_drain(pair->device));
    CHECK(count_files("/proc/self/fd") < descriptors);
    weir_stream_release(stream);
}

/* The first record is from before the export. After it the two take turns. */
static void an_event_orders_both_ways(pairing *pair)
{
    need_sharing(pair, WEIR_MEMORY_DEVICE);
    weir_stream *stream = new_stream(pair->device);
    weir_buffer *buffer = pair->rank == 0 ? new_shared(pair->device, WEIR_MEMORY_DEVICE) : NULL;
    weir_event *event = NULL;
    if (pair->rank == 0) {
        give_range(pair, buffer, 0, SIZE);
        CHECK_OK(weir_event_create(pair->device, 0, &event));
    } else {
        buffer = take_buffer(pair);
    }
    for (uint8_t round = 0; round < 4; round++) {
        if (round % 2 == pair->rank) {
            gate *closed = close_gate(stream);
            fill(stream, buffer, round + 1);
            CHECK_OK(weir_stream_record_event(stream, event));
            event = round == 0 ? give_event(pair, event) : event;
            meet_peer(pair);
            meet_peer(pair);
            open_gate(closed);
        } else {
            event = round == 0 ? take_event(pair) : event;
            meet_peer(pair);
            CHECK_OK(weir_stream_wait_event(stream, event));
            CHECK_EQUAL(weir_event_synchronize_for(event, BRIEFLY_NS), WEIR_TIMED_OUT);
            CHECK_EQUAL(weir_stream_query(stream), WEIR_NOT_READY);
            meet_peer(pair);
            check_filled(stream, buffer, 0, SIZE, round + 1);
            CHECK_OK(weir_event_query(event));
        }
        CHECK_OK(weir_stream_synchronize(stream));
        meet_peer(pair);
    }
    weir_buffer_release(buffer);
    weir_event_release(event);
    weir_stream_release(stream);
    CHECK_OK(weir_device_drain(pair->device));
    meet_peer(pair);
}

static void an_export_is_good_for_one_import(pairing *pair)
{
    need_sharing(pair, WEIR_MEMORY_DEVICE);
    static atomic_bool ended;
    if (pair->rank == 1)
        return;
    weir_device *device = pair->device;
    weir_buffer *memory = new_shared(device, WEIR_MEMORY_DEVICE);
    weir_buffer *wrapper = new_watched(memory, &ended);
    weir_buffer *imported;
    const weir_export first = export_buffer(wrapper);
    const weir_export second = export_buffer(wrapper);
    weir_buffer_release(wrapper);
    CHECK_FAILS(weir_event_import(device, &first, &(weir_event *){0}), WEIR_INVALID_ARGUMENT,
                "of a buffer");
    CHECK_OK(weir_buffer_import(device, &first, &imported));
    CHECK(weir_buffer_device_address(imported) == weir_buffer_device_address(memory));
    CHECK_FAILS(weir_buffer_import(device, &first, &imported), WEIR_NOT_FOUND, "one import");
    weir_buffer_release(imported);
    CHECK(!ended);
    CHECK_OK(weir_export_cancel(&second));
    CHECK_FAILS(weir_buffer_import(device, &second, &imported), WEIR_NOT_FOUND, "cancelled");
    await_flag(&ended);
    CHECK_FAILS(weir_buffer_import(device, &(weir_export){"no"}, &imported), WEIR_MALFORMED,
                "not an export");
    weir_buffer_release(memory);
    memory = new_buffer(device, WEIR_MEMORY_PINNED, PART);
    CHECK_FAILS(weir_buffer_export(memory, &(weir_export){0}), WEIR_UNSUPPORTED,
                "not allocated as shared");
    weir_buffer_release(memory);
}

int main(int argc, char **argv)
{
    prepare_pairs(argc, argv);
    run_paired("both_see_device_memory", both_see_the_same_bytes, WEIR_MEMORY_DEVICE);
    run_paired("both_see_pinned_memory", both_see_the_same_bytes, WEIR_MEMORY_PINNED);
    run_paired("both_see_pageable_memory", both_see_the_same_bytes, WEIR_MEMORY_PAGEABLE);
    RUN_PAIRED(the_exporter_keeps_memory_until_the_importer_dies);
    RUN_PAIRED(host_memory_outlasts_its_exporter);
    RUN_PAIRED(an_event_orders_both_ways);
    RUN_PAIRED(an_export_is_good_for_one_import);
    return tap_finish();
}
