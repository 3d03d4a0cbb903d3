/* A prefetcher's refusals, its failures, and what it promises of blocking and lifetimes. */
#include "tests/prefetch/rig.h"
#include "tests/support/faults.h"
#include "tests/support/graphs.h"

#include <string.h>

#define SIZE ((size_t)1024)

static prefetch_rig start(weir_device *device)
{
    prefetch_rig r = rig_start(device, 2 * SIZE);
    while (r.item_count < 4)
        rig_add(&r, SIZE);
    return r;
}

static void wrong_calls_are_refused_and_change_nothing(weir_device *device)
{
    const prefetch_rig r = start(device);
    weir_prefetcher *p = r.prefetcher;
    weir_buffer *large = new_buffer(device, WEIR_MEMORY_PINNED, 2 * SIZE + 1);
    weir_buffer *small = new_buffer(device, WEIR_MEMORY_DEVICE, SIZE - 1);
    weir_view view;
    size_t item;
    CHECK_FAILS(weir_prefetcher_add_item(p, &large, 1, &item), WEIR_OUT_OF_RANGE, "2049 bytes");
    CHECK_FAILS(weir_prefetcher_add_item(p, (weir_buffer *[]){small, NULL}, 2, &item),
                WEIR_INVALID_ARGUMENT, "buffer 1");
    CHECK_FAILS(weir_prefetcher_extend_item(p, 0, large), WEIR_OUT_OF_RANGE, "does not fit");
    CHECK_FAILS(weir_prefetcher_set_memory(p, small), WEIR_OUT_OF_RANGE, "1024 bytes");
    CHECK_FAILS(weir_prefetcher_expect(p, (size_t[]){0, 4}, 2), WEIR_OUT_OF_RANGE, "no item 4");
    CHECK_FAILS(weir_prefetcher_acquire_item(p, 4, r.stream, &view), WEIR_OUT_OF_RANGE, "no item");
    CHECK_FAILS(weir_prefetcher_release_item(p, 0, r.stream), WEIR_FAILED_PRECONDITION, "not acq");
    CHECK_FAILS(weir_prefetcher_write_back(p, 0, r.stream, 0, 1), WEIR_FAILED_PRECONDITION, "not");
    CHECK_FAILS(weir_prefetcher_release_item(NULL, 0, r.stream), WEIR_INVALID_ARGUMENT, "NULL");

    CHECK_OK(weir_prefetcher_acquire_item(p, 0, r.stream, &view));
    CHECK_OK(weir_prefetcher_acquire_item(p, 1, r.stream, &view));
    CHECK_FAILS(weir_prefetcher_acquire_item(p, 2, r.stream, &view), WEIR_OUT_OF_MEMORY, "no such");
    CHECK_FAILS(weir_prefetcher_write_back(p, 0, r.stream, 1, SIZE), WEIR_OUT_OF_RANGE, "room");
    CHECK_FAILS(weir_prefetcher_extend_item(p, 0, small), WEIR_FAILED_PRECONDITION, "still");
    CHECK_FAILS(weir_prefetcher_invalidate_item(p, 0), WEIR_FAILED_PRECONDITION, "still");
    CHECK_FAILS(weir_prefetcher_set_memory(p, r.memory), WEIR_FAILED_PRECONDITION, "still");
    CHECK_OK(weir_prefetcher_release_item(p, 0, r.stream));
    CHECK_OK(weir_prefetcher_release_item(p, 1, r.stream));
    for (item = 0; item < r.item_count; item++)
        rig_check(&r, item);

    CHECK_OK(weir_prefetcher_truncate_item(p, 3, 10));
    CHECK_OK(weir_prefetcher_acquire_item(p, 3, r.stream, &view));
    CHECK_FAILS(weir_prefetcher_write_back(p, 3, r.stream, 11, 1), WEIR_OUT_OF_RANGE, "10 bytes");
    weir_buffer_release(large);
    weir_buffer_release(small);
    rig_finish(&r);
}

static void another_device_is_refused(void)
{
    weir_device *host = open_device("host");
    weir_device *other = open_device("minimal");
    const prefetch_rig r = start(host);
    weir_stream *stream = new_stream(other);
    weir_buffer *memory = new_buffer(other, WEIR_MEMORY_DEVICE, SIZE);
    weir_view view;
    CHECK_FAILS(weir_prefetcher_acquire_item(r.prefetcher, 0, stream, &view), WEIR_INVALID_ARGUMENT,
                "the stream is of minimal");
    CHECK_FAILS(weir_prefetcher_set_memory(r.prefetcher, memory), WEIR_INVALID_ARGUMENT,
                "the memory is of minimal");
    weir_buffer_release(memory);
    weir_stream_release(stream);
    rig_finish(&r);
    weir_device_release(other);
    weir_device_release(host);
}

static void a_capture_is_refused_and_stays_valid(weir_device *device)
{
    NEED(device, WEIR_DEVICE_HAS_CAPTURE);
    const prefetch_rig r = start(device);
    weir_view view;
    rig_check(&r, 0);
    begin_capture(device, weir_stream_native(r.stream));
    CHECK_FAILS(weir_prefetcher_acquire_item(r.prefetcher, 0, r.stream, &view),
                WEIR_FAILED_PRECONDITION, "a graph captures");
    discard_capture(device, weir_stream_native(r.stream));
    rig_check(&r, 1);
    rig_finish(&r);
}

static void the_caller_runs_ahead_and_may_release_early(weir_device *device)
{
    prefetch_rig r = start(device);
    weir_buffer *log = new_buffer(device, WEIR_MEMORY_PINNED, 12);
    gate *closed = close_gate(r.stream);
    for (size_t i = 0; i < 12; i++) {
        weir_view view;
        CHECK_OK(weir_prefetcher_acquire_item(r.prefetcher, i % 4, r.stream, &view));
        CHECK_OK(weir_stream_copy(r.stream, log, i, view.buffer, view.offset + SIZE - 1, 1));
        CHECK_OK(weir_prefetcher_release_item(r.prefetcher, i % 4, r.stream));
    }
    weir_prefetcher_release(r.prefetcher);
    r.prefetcher = NULL;
    open_gate(closed);
    CHECK_OK(weir_stream_synchronize(r.stream));
    CHECK_BYTES(weir_buffer_host_address(log), "\1\2\3\4\1\2\3\4\1\2\3\4", 12);
    weir_buffer_release(log);
    rig_finish(&r);
}

static void a_failure_reaches_other_users_until_it_is_cleared(weir_device *device)
{
    const prefetch_rig r = start(device);
    weir_stream *failing = new_stream(device);
    weir_view view;
    CHECK_OK(weir_prefetcher_acquire_item(r.prefetcher, 0, failing, &view));
    gate *closed = close_gate(failing);
    CHECK_OK(weir_stream_add_callback(failing, fail_call, NULL, NULL));
    CHECK_OK(weir_prefetcher_write_back(r.prefetcher, 0, failing, 0, SIZE));
    open_gate(closed);
    CHECK_FAILS(weir_stream_synchronize(failing), WEIR_IO_ERROR, "the disk is full");
    CHECK_OK(weir_prefetcher_release_item(r.prefetcher, 0, failing));
    CHECK_FAILS(weir_prefetcher_synchronize(r.prefetcher), WEIR_IO_ERROR, "the disk is full");
    CHECK_FAILS(weir_prefetcher_acquire_item(r.prefetcher, 0, NULL, &view), WEIR_IO_ERROR, "disk");

    CHECK_OK(weir_stream_clear_failure(failing));
    CHECK_OK(weir_prefetcher_clear_failure(r.prefetcher));
    for (size_t i = 0; i < 8; i++)
        rig_check(&r, i % 4);
    CHECK_OK(weir_prefetcher_synchronize(r.prefetcher));
    weir_stream_release(failing);
    rig_finish(&r);
}

typedef struct fixture {
    weir_stream *stream;
    weir_buffer *memory;
    weir_buffer *items[4];
    weir_buffer *log;
} fixture;

/* Only one allocation fails, so a call that is repeated must work, and nothing may be lost. */
#define RETRY(first_failure, call)                                                                 \
    do {                                                                                           \
        const weir_status status = (call);                                                         \
        if (status != WEIR_OK) {                                                                   \
            (first_failure) = status;                                                              \
            CHECK_OK(call);                                                                        \
        }                                                                                          \
    } while (0)

static weir_status stream_items(void *argument)
{
    const fixture *f = argument;
    weir_status failure = WEIR_OK;
    weir_prefetcher *p;
    weir_view view;
    size_t item;
    memset(weir_buffer_host_address(f->log), 0, 8);
    RETRY(failure, weir_prefetcher_create(f->memory, &p));
    for (size_t i = 0; i < 4; i++) {
        RETRY(failure, weir_prefetcher_add_item(p, &f->items[i], 1, &item));
        CHECK_EQUAL(item, i);
    }
    RETRY(failure, weir_prefetcher_expect(p, (size_t[]){0, 1, 2, 3}, 4));
    for (size_t i = 0; i < 8; i++) {
        RETRY(failure, weir_prefetcher_acquire_item(p, i % 4, f->stream, &view));
        RETRY(failure, weir_stream_copy(f->stream, f->log, i, view.buffer, view.offset, 1));
        RETRY(failure, weir_prefetcher_write_back(p, i % 4, f->stream, 0, SIZE));
        RETRY(failure, weir_prefetcher_release_item(p, i % 4, f->stream));
    }
    RETRY(failure, weir_prefetcher_synchronize(p));
    RETRY(failure, weir_stream_synchronize(f->stream));
    weir_prefetcher_release(p);
    CHECK_BYTES(weir_buffer_host_address(f->log), "\1\2\3\4\1\2\3\4", 8);
    return failure;
}

static void any_allocation_may_fail(void)
{
    weir_device *device = open_device("host");
    fixture f = {new_stream(device), new_buffer(device, WEIR_MEMORY_DEVICE, 2 * SIZE),
                 .log = new_buffer(device, WEIR_MEMORY_PINNED, 8)};
    for (size_t i = 0; i < 4; i++) {
        f.items[i] = new_buffer(device, WEIR_MEMORY_PINNED, SIZE);
        memset(weir_buffer_host_address(f.items[i]), (int)i + 1, SIZE);
    }
    CHECK(fail_each(fail_allocation, WEIR_OUT_OF_MEMORY, stream_items, &f) > 10);
    for (size_t i = 0; i < 4; i++)
        weir_buffer_release(f.items[i]);
    weir_buffer_release(f.log);
    weir_buffer_release(f.memory);
    weir_stream_release(f.stream);
    weir_device_release(device);
}

int main(void)
{
    RUN(any_allocation_may_fail); /* While the host is not checked yet. */
    RUN(another_device_is_refused);
    RUN_ON_DEVICES(wrong_calls_are_refused_and_change_nothing);
    RUN_ON_DEVICES(a_capture_is_refused_and_stays_valid);
    RUN_ON_DEVICES(the_caller_runs_ahead_and_may_release_early);
    RUN_ON_DEVICES(a_failure_reaches_other_users_until_it_is_cleared);
    return tap_finish();
}
