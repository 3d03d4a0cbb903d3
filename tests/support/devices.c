#include "tests/support/devices.h"

#include <dirent.h>
#include <errno.h>
#include <pthread.h>
#include <semaphore.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

enum {
    GATE_PATIENCE_SECONDS = 60,
    MOST_DEVICES = 16
};

typedef struct candidate {
    char name[64];
    weir_device *device;
    bool absent;      /* One skipped test has said so, for all of the program's. */
    bool synchronous; /* It does its work within the call that enqueues it. */
    void (*test)(weir_device *device);
} candidate;

struct gate {
    sem_t opened;
    bool gives_way;
    atomic_int references; /* The test's and the stream's. */
};

static const char usual_devices[] = "host,minimal,cuda,hip";
static const candidate *running;

static const char *next_entry(const char *list)
{
    list += strcspn(list, ",");
    return list + (*list == ',');
}

/* Whether a list such as "host,cuda:1" has a device of the same backend as `name`. */
static bool lists_backend(const char *list, const char *name)
{
    const size_t length = strcspn(name, ":,");
    for (const char *at = list; at && *at; at = next_entry(at))
        if (strcspn(at, ":,") == length && strncmp(at, name, length) == 0)
            return true;
    return false;
}

static weir_status note_thread(void *thread)
{
    *(pthread_t *)thread = pthread_self();
    return WEIR_OK;
}

static bool is_synchronous(weir_device *device)
{
    pthread_t thread;
    weir_stream *stream = new_stream(device);
    CHECK_OK(weir_stream_add_callback(stream, note_thread, &thread, NULL));
    CHECK_OK(weir_stream_synchronize(stream));
    weir_stream_release(stream);
    return pthread_equal(thread, pthread_self());
}

static void run_candidate(void *argument)
{
    candidate *chosen = argument;
    if (!chosen->device) {
        const weir_status status = try_to_open_device(chosen->name, &chosen->device);
        chosen->absent =
            status == WEIR_UNAVAILABLE && !lists_backend(getenv("WEIR_TEST_REQUIRE"), chosen->name);
        if (chosen->absent)
            tap_skip("there is no %s: %s", chosen->name, weir_error_message());
        if (status != WEIR_OK)
            FAIL("cannot open %s: %s", chosen->name, weir_error_message());
        chosen->synchronous =
            !lists_backend(usual_devices, chosen->name) && is_synchronous(chosen->device);
    }
    chosen->test(chosen->device);
}

void run_on_devices(const char *name, void (*test)(weir_device *device))
{
    static candidate candidates[MOST_DEVICES];
    const char *list = getenv("WEIR_TEST_DEVICES");
    list = list && *list ? list : usual_devices;
    for (size_t i = 0; i < MOST_DEVICES && *list; i++, list = next_entry(list)) {
        candidate *chosen = &candidates[i];
        if (chosen->absent || lists_backend("discrete", list)) /* Only tests/copy has that. */
            continue;
        char title[256];
        (void)snprintf(chosen->name, sizeof chosen->name, "%.*s", (int)strcspn(list, ","), list);
        (void)snprintf(title, sizeof title, "%.180s on %.63s", name, chosen->name);
        chosen->test = test;
        running = chosen;
        tap_run_with(title, run_candidate, chosen);
        running = NULL;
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
    CHECK_OK(try_to_open_device(name, &device));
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

size_t count_files(const char *path)
{
    size_t count = 0;
    DIR *folder = opendir(path);
    CHECK(folder);
    while (readdir(folder))
        count++;
    closedir(folder);
    return count;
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
    if (--closed->references == 0)
        free(closed);
}

static gate *add_gate(weir_stream *stream, bool gives_way)
{
    if (running && running->synchronous)
        tap_skip("%s does its work at once, so none can be held", running->name);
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
