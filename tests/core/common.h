/* Callbacks and checks that core's tests share. */
#ifndef WEIR_TESTS_CORE_COMMON_H
#define WEIR_TESTS_CORE_COMMON_H

#include "tests/support/devices.h"

#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <weir/weir.h>

enum {
    MILLISECOND = 1000000
};

/* What a completion callback was told. */
typedef struct outcome {
    atomic_int calls;
    _Atomic weir_status status;
} outcome;

static inline void note_outcome(void *user, weir_status status)
{
    outcome *noted = user;
    noted->status = status;
    noted->calls++;
}

/* Both take an atomic_int. */
static inline void count_release(void *counter)
{
    ++*(atomic_int *)counter;
}

static inline weir_status count_call(void *counter)
{
    count_release(counter);
    return WEIR_OK;
}

static inline void sleep_for(long milliseconds)
{
    nanosleep(&(struct timespec){0, milliseconds * MILLISECOND}, NULL);
}

static inline weir_status take_a_moment(void *unused)
{
    (void)unused;
    sleep_for(1);
    return WEIR_OK;
}

static inline weir_status take_a_while(void *unused)
{
    (void)unused;
    sleep_for(20);
    return WEIR_OK;
}

/* Waits for what another thread counts, without a call that could help it along. */
static inline void await_count(atomic_int *counter, int expected)
{
    for (int waited = 0; *counter < expected && waited < 60000; waited++)
        sleep_for(1);
    CHECK_EQUAL(*counter, expected);
}

/* Opens another device of the same backend, or gives NULL. */
static inline weir_device *sibling_of(weir_device *device, int ordinal)
{
    const char *backend;
    char name[64];
    weir_device *sibling = NULL;
    CHECK_OK(weir_device_query_text(device, WEIR_DEVICE_BACKEND, &backend));
    (void)snprintf(name, sizeof name, "%s:%d", backend, ordinal);
    (void)weir_device_open(name, NULL, &sibling);
    return sibling;
}

static inline weir_event *new_event(weir_device *device, uint32_t flags)
{
    weir_event *event;
    CHECK_OK(weir_event_create(device, flags, &event));
    return event;
}

static inline weir_event *recorded_event(weir_stream *stream)
{
    weir_event *event = new_event(weir_stream_device(stream), 0);
    CHECK_OK(weir_stream_record_event(stream, event));
    return event;
}

static inline weir_stream *new_wrapper(weir_stream *owner)
{
    weir_stream *wrapper;
    CHECK_OK(weir_stream_wrap(weir_stream_device(owner), weir_stream_native(owner), &wrapper));
    return wrapper;
}

/* One that goes on while others are held. HIP's streams share queues, but only within a priority.
 */
static inline weir_stream *new_independent_stream(weir_device *device)
{
    const weir_stream_options options = {sizeof options, .priority = WEIR_PRIORITY_HIGHEST};
    weir_stream *stream;
    CHECK_OK(weir_stream_create(device, &options, &stream));
    return stream;
}

/* Wraps memory with a deleter that counts. */
static inline weir_buffer *counted_buffer(weir_device *device, void *bytes, size_t size,
                                          atomic_int *deletions)
{
    const weir_wrap_options options = {sizeof options, 0, count_release, deletions};
    weir_buffer *buffer;
    CHECK_OK(weir_buffer_wrap(device, bytes, size, &options, &buffer));
    return buffer;
}

static inline void check_filled(weir_buffer *buffer, size_t offset, size_t size, uint8_t value)
{
    uint8_t *bytes = malloc(size + 1);
    CHECK(bytes);
    read_buffer(buffer, offset, bytes, size);
    size_t equal = 0;
    while (equal < size && bytes[equal] == value)
        equal++;
    free(bytes);
    CHECK_EQUAL(equal, size);
}

#endif
