#include "tests/support/devices.h"

#include "hal/base/arithmetic.h"
#include "hal/core/buffer.h"
#include "tests/support/minimal.h"

#include <errno.h>
#include <semaphore.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

enum {
    GATE_PATIENCE_SECONDS = 60
};

typedef struct candidate {
    const char *backend;
    char name[64];
    weir_device *device;
    void (*test)(weir_device *device);
} candidate;

struct gate {
    sem_t opened;
    bool gives_way;
    wr_references references; /* The test's and the stream's. */
};

static candidate candidates[] = {
    {.backend = "host"}, {.backend = "minimal"}, {.backend = "cuda"}, {.backend = "hip"}};

/* The entry of a list such as "host,cuda:1" that names `backend`, or NULL. */
static const char *find_listed(const char *list, const char *backend)
{
    for (const char *at = list; at && *at; at += strcspn(at, ","), at += *at == ',')
        if (strcspn(at, ":,") == strlen(backend) && strncmp(at, backend, strlen(backend)) == 0)
            return at;
    return NULL;
}

static void run_candidate(void *argument)
{
    candidate *chosen = argument;
    if (!chosen->device) {
        const weir_status status = weir_device_open(chosen->name, NULL, &chosen->device);
        if (status == WEIR_UNAVAILABLE &&
            !find_listed(getenv("WEIR_TEST_REQUIRE"), chosen->backend))
            tap_skip("%s", weir_error_message());
        if (status != WEIR_OK)
            FAIL("cannot open %s: %s", chosen->name, weir_error_message());
    }
    chosen->test(chosen->device);
    /* Under the HIP shim two devices are one card, whose driver would hold a late free of the one
     * behind a gate of the other. */
    wr_resources_reclaim(chosen->device);
}

void run_on_devices(const char *name, void (*test)(weir_device *device))
{
    const char *only = getenv("WEIR_TEST_DEVICES");
    minimal_register();
    for (size_t i = 0; i < WR_COUNT(candidates); i++) {
        candidate *chosen = &candidates[i];
        const char *listed = only && *only ? find_listed(only, chosen->backend) : chosen->backend;
        if (!listed)
            continue;
        char title[256];
        (void)snprintf(chosen->name, sizeof chosen->name, "%.*s", (int)strcspn(listed, ","),
                       listed);
        (void)snprintf(title, sizeof title, "%s on %s", name, chosen->name);
        chosen->test = test;
        tap_run_with(title, run_candidate, chosen);
    }
}

void need_capability(weir_device *device, weir_device_key key, const char *key_name)
{
    int64_t has;
    CHECK_OK(weir_device_query(device, key, &has));
    if (!has)
        tap_skip("%s lacks %s", weir_device_name(device), key_name);
}

weir_device *open_device(const char *name)
{
    weir_device *device;
    minimal_register();
    CHECK_OK(weir_device_open(name, NULL, &device));
    return device;
}

weir_stream *new_stream(weir_device *device)
{
    weir_stream *stream;
    CHECK_OK(weir_stream_create(device, NULL, &stream));
    return stream;
}

weir_buffer *new_buffer(weir_device *device, weir_memory memory, size_t size)
{
    weir_buffer *buffer;
    CHECK_OK(weir_buffer_allocate(device, memory, size, &buffer));
    return buffer;
}

static void copy_directly(weir_device *device, weir_direction direction, void *dst, const void *src,
                          size_t size)
{
    const weir_backend *backend = device->backend;
    wr_device_scope scope;
    void *stream;
    CHECK_OK(wr_device_enter(device, &scope));
    CHECK_OK(backend->stream_create(device->native, 0, &stream));
    CHECK_OK(backend->copy(device->native, stream, direction, dst, src, size));
    CHECK_OK(backend->stream_synchronize(device->native, stream));
    backend->stream_destroy(device->native, stream);
    CHECK_OK(wr_device_leave(&scope, WEIR_OK));
}

void write_buffer(weir_buffer *buffer, size_t offset, const void *bytes, size_t size)
{
    CHECK(wr_range_fits(offset, size, buffer->size));
    if (size > 0 && buffer->host_address)
        memcpy(buffer->host_address + offset, bytes, size);
    else if (size > 0)
        copy_directly(buffer->device, WEIR_HOST_TO_DEVICE, buffer->device_address + offset, bytes,
                      size);
}

void read_buffer(weir_buffer *buffer, size_t offset, void *bytes, size_t size)
{
    CHECK(wr_range_fits(offset, size, buffer->size));
    if (size > 0 && buffer->host_address)
        memcpy(bytes, buffer->host_address + offset, size);
    else if (size > 0)
        copy_directly(buffer->device, WEIR_DEVICE_TO_HOST, bytes, buffer->device_address + offset,
                      size);
}

weir_status fail_call(void *unused)
{
    (void)unused;
    return weir_error_set(WEIR_IO_ERROR, 28, "the disk is full");
}

/* A test that blocks behind its own gate is to fail, and not to hang. */
static weir_status wait_at_gate(void *argument)
{
    gate *closed = argument;
    struct timespec deadline;
    clock_gettime(CLOCK_REALTIME, &deadline);
    deadline.tv_sec += closed->gives_way ? 1 : GATE_PATIENCE_SECONDS;
    int result;
    while ((result = sem_timedwait(&closed->opened, &deadline)) != 0 && errno == EINTR) {
    }
    if (result == 0 || closed->gives_way)
        return WEIR_OK;
    return weir_error_set(WEIR_TIMED_OUT, 0, "the test did not open its gate");
}

static void release_gate(void *argument)
{
    gate *closed = argument;
    if (wr_reference_drop(&closed->references))
        free(closed);
}

static gate *add_gate(weir_stream *stream, bool gives_way)
{
    gate *closed = malloc(sizeof *closed);
    CHECK(closed && sem_init(&closed->opened, 0, 0) == 0);
    closed->gives_way = gives_way;
    atomic_init(&closed->references, 2);
    CHECK_OK(weir_stream_add_callback(stream, wait_at_gate, closed, release_gate));
    return closed;
}

gate *close_gate(weir_stream *stream)
{
    return add_gate(stream, false);
}

gate *close_yielding_gate(weir_stream *stream)
{
    return add_gate(stream, true);
}

void open_gate(gate *closed)
{
    CHECK(sem_post(&closed->opened) == 0);
    release_gate(closed);
}
