/* Driver calls that fail, devices that die, fork and exit: a clear status, no leak and no hang. */
#include "backends/gpu/huge_pages.h"
#include "tests/drivers/isolated.h"
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
    WORDS = 64,
    SIZE = WORDS * sizeof(uint32_t)
};

/* All that the tour makes. Whatever is not NULL is released at its end. */
typedef struct tour {
    weir_device *device;
    weir_stream *stream, *side;
    weir_buffer *on_device, *pinned, *registered, *pooled;
    weir_event *event;
    weir_pool *pool;
    weir_module *module;
    weir_kernel *kernel;
    weir_timer *timer;
    uint32_t words[WORDS], pinnable[WORDS];
    atomic_int calls; /* Of deleters and completions. */
    int calls_due;
} tour;

static weir_status do_nothing(void *user)
{
    (void)user;
    return WEIR_OK;
}

static void count_completion(void *counter, weir_status status)
{
    (void)status;
    count_call(counter);
}

static weir_status create_all(tour *t)
{
    const weir_wrap_options counted = {sizeof counted, .deleter = count_call, .user = &t->calls};
    WR_TRY(weir_device_open(backend_name, NULL, &t->device));
    WR_TRY(weir_stream_create(t->device, NULL, &t->stream));
    WR_TRY(weir_stream_substream(t->stream, &t->side));
    WR_TRY(weir_buffer_allocate(t->device, WEIR_MEMORY_DEVICE, SIZE, &t->on_device));
    WR_TRY(weir_buffer_allocate(t->device, WEIR_MEMORY_PINNED, SIZE, &t->pinned));
    WR_TRY(weir_buffer_register(t->device, t->pinnable, SIZE, &counted, &t->registered));
    t->calls_due++;
    WR_TRY(weir_event_create(t->device, 0, &t->event));
    WR_TRY(weir_pool_create(t->device, NULL, &t->pool));
    WR_TRY(weir_pool_allocate(t->pool, t->stream, SIZE, &t->pooled));
    WR_TRY(load_test_kernels(t->device, &t->module));
    return weir_module_find_kernel(t->module, "add_to_words", &t->kernel);
}

/* Passes words through every kind of memory, with each kind of work on the way. */
static weir_status use_all(tour *t)
{
    WR_TRY(weir_timer_start(t->stream, WEIR_TIMER_DELAY, &t->timer));
    WR_TRY(weir_stream_fill32(t->stream, t->pooled, 0, SIZE, 40));
    WR_TRY(weir_stream_copy(t->stream, t->pinned, 0, t->pooled, 0, SIZE));
    WR_TRY(weir_timer_stop(t->timer, &(int64_t){0}));
    WR_TRY(weir_stream_add_callback(t->stream, do_nothing, &t->calls, count_call));
    t->calls_due++;
    WR_TRY(weir_stream_copy(t->stream, t->on_device, 0, t->pinned, 0, SIZE));
    WR_TRY(weir_stream_record_event(t->stream, t->event));
    WR_TRY(weir_stream_wait_event(t->side, t->event));
    WR_TRY(add_to_words(t->side, t->kernel, t->on_device, 2));
    WR_TRY(weir_stream_copy(t->side, t->registered, 0, t->on_device, 0, SIZE));
    WR_TRY(weir_stream_on_completion(t->side, count_completion, &t->calls));
    t->calls_due++;
    WR_TRY(weir_stream_wait_stream(t->stream, t->side));
    WR_TRY(weir_stream_download(t->stream, t->words, t->on_device, 0, SIZE));
    WR_TRY(weir_event_synchronize(t->event));
    WR_TRY(weir_stream_synchronize(t->stream));
    CHECK(t->words[WORDS - 1] == 42 && t->pinnable[WORDS - 1] == 42);
    return WEIR_OK;
}

static void release_handles(tour *t)
{
    weir_timer_release(t->timer);
    weir_kernel_release(t->kernel);
    weir_module_release(t->module);
    weir_buffer_release(t->pooled);
    weir_pool_release(t->pool);
    weir_event_release(t->event);
    weir_buffer_release(t->registered);
    weir_buffer_release(t->pinned);
    weir_buffer_release(t->on_device);
    weir_stream_release(t->side);
    weir_stream_release(t->stream);
    weir_device_release(t->device);
}

static void release_all(tour *t)
{
    release_handles(t);
    check_nothing_is_left();
    for (unsigned naps = 0; t->calls < t->calls_due && nap(&naps);)
        continue;
    CHECK_EQUAL(t->calls, t->calls_due);
}

/* A failure may also strike where weir can do without the call, or on a thread of its own. */
static bool tour_with_failure(long skip, unsigned result, weir_status expected)
{
    tour t = {0};
    tap_context("call %ld answers %u", skip, result);
    controls->fail(skip, result);
    weir_status status = create_all(&t);
    if (status == WEIR_OK)
        status = use_all(&t);
    if (status != WEIR_OK && (status != expected || weir_error_native_code() != result))
        if (status != WEIR_UNAVAILABLE || t.device)
            FAIL("%s: %s", weir_status_name(status), weir_error_message());
    release_all(&t);
    return controls->stop_failing() != NULL;
}

static void fail_each_call(unsigned result, weir_status expected)
{
    controls->finds_any_kernel = true;
    long skip = 0;
    while (tour_with_failure(skip, result, expected))
        skip++;
    CHECK(skip > 40);
}

static void each_call_fails_in_turn(void)
{
    fail_each_call(RESULT_UNKNOWN, WEIR_DRIVER_ERROR);
}

static void each_call_runs_out_of_memory_in_turn(void)
{
    fail_each_call(RESULT_OUT_OF_MEMORY, WEIR_OUT_OF_MEMORY);
}

static bool fill_under_capture(long skip)
{
    tour t = {0};
    tap_context("call %ld", skip);
    CHECK_OK(create_all(&t));
    begin_capture(t.device, weir_stream_native(t.stream));
    controls->fail(skip, RESULT_UNKNOWN);
    const weir_status status = weir_stream_zero(t.stream, t.on_device, 0, SIZE);
    const bool failed = controls->stop_failing() != NULL;
    CHECK(status == WEIR_OK || (failed && status == WEIR_DRIVER_ERROR));
    discard_capture(t.device, weir_stream_native(t.stream));
    release_all(&t);
    return failed;
}

static void each_call_fails_in_turn_under_capture(void)
{
    long skip = 0;
    while (fill_under_capture(skip))
        skip++;
    CHECK(skip >= 4);
}

static void note_loss(void *seen, weir_status status)
{
    *(atomic_int *)seen += status == WEIR_DEVICE_LOST ? 1 : 100;
}

static void a_device_dies_with_work_queued(void)
{
    tour t = {0};
    CHECK_OK(create_all(&t));
    /* A kernel that is given the host's address of pinned memory faults. */
    void *wrong = weir_buffer_host_address(t.pinned);
    const weir_argument arguments[] = {{.value = &wrong, .size = sizeof wrong},
                                       {.value = t.words, .size = sizeof t.words[0]}};
    const weir_launch faulty = {sizeof faulty, .grid = {1}, .arguments = arguments,
                                .argument_count = 2};
    gate *closed = close_gate(t.stream);
    CHECK_OK(weir_stream_launch(t.stream, t.kernel, &faulty));
    CHECK_OK(weir_stream_copy(t.stream, t.registered, 0, t.on_device, 0, SIZE));
    CHECK_OK(weir_stream_add_callback(t.stream, do_nothing, &t.calls, count_call));
    CHECK_OK(weir_stream_on_completion(t.stream, note_loss, &t.calls));
    t.calls_due += 2;
    CHECK_OK(weir_stream_record_event(t.stream, t.event));
    CHECK_OK(weir_stream_wait_event(t.side, t.event));
    open_gate(closed);

    CHECK_FAILS(weir_stream_synchronize(t.side), WEIR_DEVICE_LOST, "lost");
    CHECK_EQUAL(weir_error_native_code(), RESULT_ILLEGAL_ADDRESS);
    CHECK_FAILS(weir_event_synchronize(t.event), WEIR_DEVICE_LOST, "lost");
    CHECK_FAILS(weir_stream_clear_failure(t.stream), WEIR_DEVICE_LOST, "lost");
    CHECK_FAILS(weir_stream_zero(t.stream, t.on_device, 0, SIZE), WEIR_DEVICE_LOST, "lost");
    CHECK_FAILS(weir_device_drain(t.device), WEIR_DEVICE_LOST, "lost");

    weir_device *other = open_device(is_cuda(t.device) ? "cuda:1" : "hip:1");
    weir_buffer *buffer = new_counting_buffer(other, WORDS);
    check_words(buffer, 0, 1);
    weir_buffer_release(buffer);
    weir_device_release(other);
    release_all(&t);
}

static void a_device_dies_unnoticed(void)
{
    tour t = {0};
    CHECK_OK(create_all(&t));
    CHECK_OK(use_all(&t));
    controls->lose(0);
    release_all(&t);
}

static void take_the_tour(void)
{
    CHECK(!tour_with_failure(0, RESULT_OK, WEIR_OK));
}

/* The stand-in ends a child that calls it. */
static void a_child_cannot_use_its_parents_driver(void)
{
    tour t = {0};
    CHECK_OK(create_all(&t));
    CHECK_OK(use_all(&t));
    const pid_t child = fork();
    if (child == 0) {
        weir_device *device;
        CHECK_FAILS(weir_stream_zero(t.stream, t.on_device, 0, SIZE), WEIR_FAILED_PRECONDITION,
                    "fork");
        CHECK_FAILS(weir_stream_synchronize(t.stream), WEIR_FAILED_PRECONDITION, "fork");
        CHECK(weir_device_open(backend_name, NULL, &device) != WEIR_OK);
        CHECK(strstr(weir_error_message(), "fork"));
        weir_buffer_release(t.on_device);
        weir_stream_release(t.stream);
        weir_device_release(t.device);
        _exit(EXIT_SUCCESS);
    }
    int status;
    CHECK(waitpid(child, &status, 0) == child);
    CHECK_EQUAL(status, 0);
    release_all(&t);
}

static void exits_with_work_queued(void)
{
    static tour t;
    CHECK_OK(create_all(&t));
    static gate *never_opened;
    never_opened = close_gate(t.stream);
    CHECK(never_opened);
    CHECK_OK(weir_stream_copy(t.stream, t.pinned, 0, t.on_device, 0, SIZE));
    CHECK_OK(weir_stream_on_completion(t.stream, count_completion, &t.calls));
    weir_buffer_release(t.pinned);
}

static tour left_open;

static void use_the_device_late(void)
{
    tour *t = &left_open;
    weir_buffer *buffer;
    weir_device *device;
    CHECK_FAILS(weir_stream_synchronize(t->stream), WEIR_DEVICE_LOST, "hipErrorDeinitialized");
    CHECK_FAILS(weir_stream_zero(t->stream, t->on_device, 0, SIZE), WEIR_DEVICE_LOST, "lost");
    CHECK_FAILS(weir_buffer_allocate(t->device, WEIR_MEMORY_DEVICE, SIZE, &buffer),
                WEIR_DEVICE_LOST, "lost");
    CHECK_FAILS(weir_device_open("hip:1", NULL, &device), WEIR_UNAVAILABLE, "Deinitialized");
    release_handles(t);
    _exit(0); /* Only the runtime could have taken the rest back, so this is no leak to report. */
}

/* The handler is added first, so it runs after the runtime's destructors. */
static void an_exit_handler_outlives_the_runtime(void)
{
    CHECK(atexit(use_the_device_late) == 0);
    CHECK_OK(create_all(&left_open));
    CHECK_OK(use_all(&left_open));
}

/* So it can be joined when the driver has no more, which in a capture nothing else can mend. */
static void joining_a_substream_takes_no_new_event(void)
{
    weir_device *device = open_device(backend_name);
    weir_stream *stream = new_stream(device);
    weir_stream *side;
    CHECK_OK(weir_stream_substream(stream, &side));
    const long before = controls->calls("event_create");
    CHECK_OK(weir_stream_wait_stream(stream, side));
    CHECK_EQUAL(controls->calls("event_create"), before);
    weir_stream_release(side);
    weir_stream_release(stream);
    weir_device_release(device);
}

/* Two allocations each time, so that one is freed from behind the other. */
static void large_pinned_memory_survives_each_failure(void)
{
    const size_t size = (17 << 20) + 3;
    weir_device *device = open_device(backend_name);
    weir_stream *stream = new_stream(device);
    const char *failed = "";
    for (long skip = 0; failed; skip++) {
        weir_buffer *first = new_buffer(device, WEIR_MEMORY_PINNED, size);
        weir_buffer *second;
        controls->fail(skip, RESULT_UNKNOWN);
        const weir_status status = weir_buffer_allocate(device, WEIR_MEMORY_PINNED, size, &second);
        failed = controls->stop_failing();
        CHECK(status == WEIR_OK || (failed && strcmp(failed, "host_register") != 0));
        weir_buffer_release(first);
        if (status != WEIR_OK)
            continue;
        CHECK_OK(weir_stream_fill32(stream, second, size - 7, 4, 0x07070707));
        CHECK_OK(weir_stream_synchronize(stream));
        CHECK_EQUAL(((char *)weir_buffer_host_address(second))[size - 4], 7);
        weir_buffer_release(second);
    }
    if (access("/sys/kernel/mm/transparent_hugepage", F_OK) == 0)
        CHECK_EQUAL(controls->calls("host_register") > 0, is_cuda(device));
    weir_stream_release(stream);
    weir_device_release(device);
    check_nothing_is_left();
}

static wr_gpu_result refuse_to_unregister(void *address)
{
    (void)address;
    return RESULT_UNKNOWN;
}

static void memory_that_stays_pinned_stays_mapped(void)
{
    weir_device *device = open_device(backend_name);
    wr_gpu *gpu = gpu_of(device);
    wr_gpu_driver failing = *gpu->driver;
    wr_gpu copy = *gpu;
    failing.host_unregister = refuse_to_unregister;
    copy.driver = &failing;
    void *previous;
    CHECK_OK(wr_gpu_enter(gpu, &previous));
    void *address = wr_gpu_pin_huge_pages(&copy, 16 << 20);
    if (!address)
        tap_skip("the system has no huge pages");
    CHECK(wr_gpu_free_huge_pages(&copy, address));
    CHECK_EQUAL(msync(address, 1, MS_ASYNC), 0);
    wr_gpu_leave(gpu, previous);
    weir_device_release(device);
}

int main(void)
{
    RUN_ON_STAND_INS(take_the_tour);
    RUN_ON_STAND_INS(each_call_fails_in_turn);
    RUN_ON_STAND_INS(each_call_runs_out_of_memory_in_turn);
    RUN_ON_STAND_INS(each_call_fails_in_turn_under_capture);
    RUN_ON_STAND_INS(large_pinned_memory_survives_each_failure);
    RUN_ON_STAND_IN("cuda", memory_that_stays_pinned_stays_mapped);
    RUN_ON_STAND_INS(joining_a_substream_takes_no_new_event);
    RUN_ON_STAND_INS(a_device_dies_with_work_queued);
    RUN_ON_STAND_INS(a_device_dies_unnoticed);
    RUN_ON_STAND_INS(a_child_cannot_use_its_parents_driver);
    RUN_ON_STAND_INS(exits_with_work_queued);
    RUN_ON_STAND_IN("hip", an_exit_handler_outlives_the_runtime);
    return tap_finish();
}
