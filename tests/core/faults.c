/* Allocations and driver calls that fail, a device that dies, fork(), exit() and dlclose(). */
#include "tests/support/faults.h"

#include "hal/base/error.h"
#include "hal/core/submit.h"
#include "hal/core/word.h"
#include "tests/core/common.h"
#include "tests/support/minimal.h"

#include <dlfcn.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#if defined(__SANITIZE_THREAD__)
#define HAS_THREAD_SANITIZER 1
#elif defined(__has_feature)
#define HAS_THREAD_SANITIZER __has_feature(thread_sanitizer)
#else
#define HAS_THREAD_SANITIZER 0
#endif

typedef struct scene {
    weir_device *devices[2];
    weir_stream *streams[4];
    weir_buffer *buffers[4];
    weir_event *event;
    weir_pool *pool;
    uint8_t bytes[64];
    int promised; /* Releases and completions that must come. */
    atomic_int kept;
} scene;

static weir_status succeed(void *unused)
{
    (void)unused;
    return WEIR_OK;
}

static void count_completion(void *counter, weir_status status)
{
    (void)status;
    count_release(counter);
}

static weir_status set_up(scene *s, const char *name)
{
    WR_TRY(weir_device_open(name, NULL, &s->devices[0]));
    WR_TRY(weir_device_open("minimal:1", NULL, &s->devices[1]));
    weir_device *device = s->devices[0];
    WR_TRY(weir_stream_create(device, NULL, &s->streams[0]));
    WR_TRY(weir_stream_substream(s->streams[0], &s->streams[1]));
    WR_TRY(weir_stream_substream(s->streams[1], &s->streams[2]));
    WR_TRY(weir_stream_create(s->devices[1], NULL, &s->streams[3]));
    WR_TRY(weir_event_create(device, 0, &s->event));
    WR_TRY(weir_pool_create(device, NULL, &s->pool));
    WR_TRY(weir_pool_allocate(s->pool, s->streams[0], 64, &s->buffers[0]));
    WR_TRY(weir_buffer_allocate(device, WEIR_MEMORY_PINNED, 64, &s->buffers[1]));
    WR_TRY(weir_buffer_slice(s->buffers[1], 8, 8, &s->buffers[2]));
    const weir_wrap_options options = {sizeof options, 0, count_release, &s->kept};
    WR_TRY(weir_buffer_wrap(device, s->bytes, 64, &options, &s->buffers[3]));
    s->promised++;
    return weir_buffer_set_name(s->buffers[3], "bytes");
}

static weir_status play(scene *s)
{
    for (size_t i = 0; i < 3; i++) {
        for (size_t j = 0; j < 4; j++)
            WR_TRY(weir_stream_fill8(s->streams[i], s->buffers[j], 0, 8, 1));
        WR_TRY(weir_stream_add_callback(s->streams[i], succeed, &s->kept, count_release));
        s->promised++;
        WR_TRY(weir_stream_record_event(s->streams[i], s->event));
        WR_TRY(weir_stream_wait_event(s->streams[i + 1], s->event));
        WR_TRY(weir_stream_on_completion(s->streams[i], count_completion, &s->kept));
        s->promised++;
    }
    WR_TRY(weir_stream_wait_stream(s->streams[0], s->streams[3]));
    return weir_stream_synchronize(s->streams[0]);
}

static weir_status attempt(void *name)
{
    scene s = {0};
    weir_status status = set_up(&s, name);
    wr_error first;
    wr_error_save(&first, status == WEIR_OK ? play(&s) : status);
    for (size_t i = 0; i < 4; i++) {
        weir_buffer_release(s.buffers[i]);
        weir_stream_release(s.streams[i]);
    }
    weir_event_release(s.event);
    weir_pool_release(s.pool);
    weir_device_release(s.devices[1]);
    weir_device_release(s.devices[0]);
    await_count(&s.kept, s.promised);
    while (minimal_live_objects() > 0)
        sleep_for(1);
    return wr_error_raise(&first);
}

static void each_allocation_can_fail(void)
{
    minimal_register();
    CHECK(fail_each(fail_allocation, WEIR_OUT_OF_MEMORY, attempt, (void *)"host") > 40);
    CHECK(fail_each(fail_allocation, WEIR_OUT_OF_MEMORY, attempt, (void *)"minimal") > 40);
}

static void each_driver_call_can_fail(void)
{
    minimal_register();
    CHECK(fail_each(minimal_fail_call, WEIR_DRIVER_ERROR, attempt, (void *)"minimal") > 40);
}

static void nobody_waits_for_a_device_that_dies(void)
{
    uint8_t bytes[8];
    atomic_int releases = 0;
    outcome told[2] = {0};
    weir_device *devices[] = {open_device("minimal:0"), open_device("minimal:1"),
                              open_device("host")};
    weir_stream *streams[] = {new_stream(devices[0]), new_stream(devices[1]),
                              new_stream(devices[2])};
    weir_buffer *buffer = counted_buffer(devices[0], bytes, 8, &releases);
    gate *closed = close_gate(streams[0]);
    CHECK_OK(weir_stream_zero(streams[0], buffer, 0, 8));
    CHECK_OK(weir_stream_add_callback(streams[0], count_call, &releases, count_release));
    weir_event *event = recorded_event(streams[0]);
    CHECK_OK(weir_stream_wait_event(streams[1], event));
    CHECK_OK(weir_stream_wait_event(streams[2], event));
    CHECK_OK(weir_stream_on_completion(streams[0], note_outcome, &told[0]));
    weir_buffer_release(buffer);
    minimal_lose(devices[0]);
    open_gate(closed);
    await_count(&told[0].calls, 1);
    CHECK_FAILS(weir_stream_synchronize(streams[0]), WEIR_DEVICE_LOST, "minimal:0 is lost");
    CHECK_EQUAL(weir_error_native_code(), 700);
    CHECK_FAILS(weir_stream_synchronize(streams[1]), WEIR_DEVICE_LOST, "minimal:0 is lost");
    CHECK_FAILS(weir_stream_synchronize(streams[2]), WEIR_DEVICE_LOST, "minimal:0 is lost");
    CHECK_OK(weir_stream_clear_failure(streams[1]));
    CHECK_FAILS(weir_stream_clear_failure(streams[0]), WEIR_DEVICE_LOST, "died");
    CHECK_FAILS(weir_event_synchronize(event), WEIR_DEVICE_LOST, "died");
    CHECK_OK(weir_stream_on_completion(streams[0], note_outcome, &told[1]));
    CHECK_FAILS(weir_device_drain(devices[0]), WEIR_DEVICE_LOST, "died");
    CHECK_EQUAL(releases, 2);
    for (int i = 0; i < 2; i++)
        CHECK(told[i].calls == 1 && told[i].status == WEIR_DEVICE_LOST);
    weir_event_release(event);
    for (int i = 0; i < 3; i++) {
        weir_stream_release(streams[i]);
        weir_device_release(devices[i]);
    }
    CHECK_EQUAL(minimal_live_objects(), 0);
}

static weir_status run_until_told(void *stage)
{
    count_release(stage);
    await_count(stage, 2);
    return WEIR_OK;
}

static void a_running_callback_keeps_its_memory_when_the_device_dies(void)
{
    uint8_t bytes[8];
    atomic_int deletions = 0;
    atomic_int stage = 0;
    outcome told = {0};
    weir_device *devices[] = {open_device("minimal:0"), open_device("host")};
    weir_stream *stream = new_stream(devices[0]);
    const weir_use use = {{counted_buffer(devices[1], bytes, 8, &deletions), 0, 8}, WEIR_WRITE};
    CHECK_OK(weir_stream_add_callback(stream, run_until_told, &stage, NULL));
    CHECK_OK(weir_stream_record_use(stream, "the callback", &use, 1));
    CHECK_OK(weir_stream_on_completion(stream, note_outcome, &told));
    weir_buffer_release(use.view.buffer);
    await_count(&stage, 1);
    minimal_lose(devices[0]);
    const weir_status waited = weir_stream_synchronize_for(stream, 20 * MILLISECOND);
    const int too_early = deletions + told.calls;
    stage = 2;
    CHECK_FAILS(weir_stream_synchronize(stream), WEIR_DEVICE_LOST, "died");
    weir_stream_release(stream);
    weir_device_release(devices[0]);
    weir_device_release(devices[1]);
    CHECK_EQUAL(too_early, 0);
    CHECK_EQUAL(waited, WEIR_TIMED_OUT);
    CHECK(deletions == 1 && told.calls == 1);
}

static void check_child(pid_t child)
{
    int status;
    CHECK(child > 0 && waitpid(child, &status, 0) == child);
    CHECK_EQUAL(status, 0);
}

static bool works_afresh(void)
{
    outcome told = {0};
    weir_device *host;
    weir_stream *stream;
    return weir_device_open("host", NULL, &host) == WEIR_OK &&
           weir_stream_create(host, NULL, &stream) == WEIR_OK &&
           weir_stream_on_completion(stream, note_outcome, &told) == WEIR_OK &&
           weir_stream_synchronize(stream) == WEIR_OK && told.calls == 1;
}

static void a_child_of_fork_is_told_and_can_use_the_host(weir_device *device)
{
    if (HAS_THREAD_SANITIZER)
        tap_skip("ThreadSanitizer lets no child of fork() start a thread");
    weir_stream *stream = new_stream(device);
    weir_device *host = open_device("host");
    gate *closed = close_gate(stream);
    sleep_for(20); /* A sanitizer's own locks must be free. */
    const pid_t child = fork();
    if (child == 0) {
        alarm(60);
        weir_device *again;
        const weir_status reopened = weir_device_open(weir_device_name(device), NULL, &again);
        const bool told = reopened == (device == host ? WEIR_OK : WEIR_UNAVAILABLE) &&
                          weir_stream_synchronize(stream) == WEIR_FAILED_PRECONDITION &&
                          weir_device_drain(device) == WEIR_FAILED_PRECONDITION;
        weir_stream_release(stream);
        _exit(!(told && works_afresh()));
    }
    check_child(child);
    open_gate(closed);
    CHECK_OK(weir_stream_synchronize(stream));
    weir_stream_release(stream);
    weir_device_release(host);
}

/* What the program does when it is started with a device's name. */
static weir_stream *left_running[2];
static outcome at_exit;
static weir_stream *held, *waiting; /* Of two backends. */
static gate *left_closed;

static void check_nothing_runs_unasked(void)
{
    static uint8_t bytes[8];
    static atomic_int deletions;
    weir_buffer_release(counted_buffer(weir_stream_device(held), bytes, 8, &deletions));
    sleep_for(10);
    CHECK_EQUAL(deletions, 0);
}

static void use_weir_late(void)
{
    check_nothing_runs_unasked();
    open_gate(left_closed);
    CHECK_OK(weir_stream_synchronize(waiting));
    const weir_status ordered = weir_stream_wait_stream(left_running[1], held);
    CHECK(ordered == WEIR_OK || ordered == WEIR_DEVICE_LOST);
    CHECK_OK(weir_stream_on_completion(left_running[1], note_outcome, &at_exit));
    /* A real driver has shut down by now. */
    const weir_status status = weir_stream_synchronize(left_running[1]);
    CHECK(status == WEIR_OK || (status == WEIR_DEVICE_LOST && weir_error_native_code() != 0));
    CHECK_EQUAL(at_exit.calls, 1);
}

static int exit_with_work_queued(const char *name)
{
    alarm(60);
    CHECK(atexit(use_weir_late) == 0); /* It runs after weir's own handler. */
    held = new_stream(open_device("minimal:1"));
    waiting = new_stream(open_device("host"));
    left_closed = close_gate(held);
    CHECK_OK(weir_stream_wait_stream(waiting, held));
    weir_device *device = open_device(name);
    weir_buffer *buffer = new_buffer(device, WEIR_MEMORY_DEVICE, 1 << 20);
    for (int i = 0; i < 2; i++) {
        left_running[i] = new_stream(device);
        for (int j = 0; j < 200; j++)
            CHECK_OK(weir_stream_zero(left_running[i], buffer, (size_t)i << 19, 1 << 19));
    }
    weir_buffer_release(buffer);
    return EXIT_SUCCESS;
}

static void exit_does_not_hang(weir_device *device)
{
    const pid_t child = fork();
    if (child == 0) {
        execl("/proc/self/exe", "faults", weir_device_name(device), (char *)NULL);
        _exit(EXIT_FAILURE);
    }
    check_child(child);
}

/* Calls a function of a library that was opened with dlopen(). */
#define CALL(library, function, ...)                                                               \
    ((__typeof__(function) *)find_function(library, #function))(__VA_ARGS__)

typedef void any_function(void);

static any_function *find_function(void *library, const char *name)
{
    void *address = dlsym(library, name);
    any_function *function;
    CHECK(address);
    memcpy((void *)&function, (void *)&address, sizeof function);
    return function;
}

static void work_outlasts_dlclose(void)
{
    atomic_int stage = 0;
    outcome told = {0};
    weir_device *device;
    weir_stream *stream;
    if (access(tap_build_path(".libs/libweir.so"), F_OK) != 0)
        tap_skip("there is no shared library");
    void *library = dlopen(tap_build_path(".libs/libweir.so"), RTLD_NOW | RTLD_LOCAL);
    CHECK(library);
    CHECK_OK(CALL(library, weir_device_open, "host", NULL, &device));
    CHECK_OK(CALL(library, weir_stream_create, device, NULL, &stream));
    CHECK_OK(CALL(library, weir_stream_add_callback, stream, run_until_told, &stage, NULL));
    CHECK_OK(CALL(library, weir_stream_on_completion, stream, note_outcome, &told));
    CALL(library, weir_device_release, device);
    CALL(library, weir_stream_release, stream);
    await_count(&stage, 1);
    CHECK(dlclose(library) == 0);
    stage = 2;
    await_count(&told.calls, 1);
}

static void enqueue_fault_word(weir_stream *stream, uint32_t value)
{
    wr_submission submission;
    weir_buffer *word;
    CHECK_OK(wr_word_create(weir_stream_device(stream), &word));
    wr_word_write(word, value);
    CHECK_OK(wr_submit_begin(&submission, stream, WR_WORK_COPY, "gather"));
    CHECK_OK(wr_submit_watch_fault(&submission, word));
    weir_buffer_release(word);
    CHECK_OK(wr_submit_end(&submission, WEIR_OK));
}

static void a_fault_word_fails_its_own_work(weir_device *device)
{
    weir_stream *stream = new_stream(device);
    weir_stream *follower = new_stream(device);
    gate *closed = close_gate(stream);
    enqueue_fault_word(stream, 0);
    weir_event *before = recorded_event(stream);
    enqueue_fault_word(stream, 1);
    CHECK_OK(weir_stream_wait_stream(follower, stream));
    open_gate(closed);
    CHECK_FAILS(weir_stream_synchronize(follower), WEIR_OUT_OF_RANGE, "index");
    CHECK_FAILS(weir_stream_synchronize(stream), WEIR_OUT_OF_RANGE, "index");
    CHECK_OK(weir_event_query(before));
    weir_event_release(before);
    weir_stream_release(stream);
    weir_stream_release(follower);
}

int main(int argc, char **argv)
{
    if (argc > 1)
        return exit_with_work_queued(argv[1]);
    RUN(each_allocation_can_fail);
    RUN(each_driver_call_can_fail);
    RUN(nobody_waits_for_a_device_that_dies);
    RUN(a_running_callback_keeps_its_memory_when_the_device_dies);
    RUN_ON_DEVICES(a_child_of_fork_is_told_and_can_use_the_host);
    RUN_ON_DEVICES(exit_does_not_hang);
    RUN(work_outlasts_dlclose);
    RUN_ON_DEVICES(a_fault_word_fails_its_own_work);
    return tap_finish();
}
