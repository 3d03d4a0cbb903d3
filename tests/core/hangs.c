/* No call waits for a stream that its own thread has still to let go, on any mix of devices. */
#include "hal/base/arithmetic.h"
#include "hal/core/buffer.h"
#include "tests/core/common.h"
#include "tests/support/graphs.h"
#include "tests/support/minimal.h"
#include "tests/support/random.h"

#include <pthread.h>
#include <unistd.h>

enum {
    MOST_DEVICES = 4,
    SIZE = 256,
    /* Few enough that no driver's queue fills behind a gate. */
    CALLS_IN_A_ROUND = 12,
    WATCHDOG_SECONDS = 240
};

static void a_free_does_not_wait_behind_another_device(weir_device *device)
{
    weir_device *second = sibling_of(device, 1);
    if (!second)
        tap_skip("there is only one device");
    weir_stream *held = new_stream(second);
    weir_stream *waiting = new_stream(device);
    weir_buffer *buffer = new_buffer(device, WEIR_MEMORY_DEVICE, SIZE);
    atomic_int calls = 0;
    gate *closed = close_gate(held);
    CHECK_OK(weir_stream_wait_stream(waiting, held));
    weir_buffer_release(buffer);
    sleep_for(20);
    CHECK_OK(weir_stream_add_callback(waiting, count_call, &calls, NULL));
    open_gate(closed);
    CHECK_OK(weir_stream_synchronize(waiting));
    CHECK_EQUAL(calls, 1);
    weir_stream_release(waiting);
    weir_stream_release(held);
    weir_device_release(second);
}

static void a_held_stream_keeps_no_other_device_from_closing(weir_device *device)
{
    weir_stream *held = new_stream(device);
    weir_device *other = open_device("minimal:1");
    gate *closed = close_gate(held);
    weir_buffer_release(new_buffer(other, WEIR_MEMORY_DEVICE, SIZE));
    CHECK_OK(weir_device_drain(other));
    weir_device_release(other);
    open_gate(closed);
    CHECK_OK(weir_stream_synchronize(held));
    weir_stream_release(held);
}

static void a_pending_unpinning_keeps_no_device_from_closing(weir_device *device)
{
    static _Alignas(4096) char bytes[SIZE];
    NEED(device, WEIR_DEVICE_HAS_REGISTRATION);
    weir_device *second = sibling_of(device, 1);
    if (!second)
        tap_skip("there is only one device");
    atomic_int deletions = 0;
    const weir_wrap_options options = {sizeof options, 0, count_release, &deletions};
    weir_stream *held = new_stream(device);
    weir_buffer *buffer;
    CHECK_OK(weir_buffer_register(second, bytes, SIZE, &options, &buffer));
    gate *closed = close_gate(held);
    weir_buffer_release(buffer);
    weir_device_release(second);
    open_gate(closed);
    CHECK_OK(weir_stream_synchronize(held));
    await_count(&deletions, 1);
    weir_stream_release(held);
}

static weir_status wait_for_word(void *word)
{
    *(atomic_int *)word = 1;
    for (int waited = 0; *(atomic_int *)word != 2 && waited < 20000; waited++)
        sleep_for(1);
    return *(atomic_int *)word == 2 ? WEIR_OK : WEIR_TIMED_OUT;
}

typedef struct replay {
    atomic_int word;
    weir_buffer *buffer;
    size_t deferred_frees;
} replay;

static void *release_during_replay(void *argument)
{
    replay *running = argument;
    const weir_device *device = weir_buffer_device(running->buffer);
    await_count(&running->word, 1);
    weir_buffer_release(running->buffer);
    for (int waited = 0; running->deferred_frees == 0 && waited < 5000; waited++) {
        sleep_for(1);
        wr_lock();
        running->deferred_frees = device->deferred_frees;
        wr_unlock();
    }
    running->word = 2;
    return NULL;
}

static void a_callback_in_a_replay_holds_frees_off(weir_device *device)
{
    NEED(device, WEIR_DEVICE_HAS_CAPTURE);
    CHECK_OK(weir_device_drain(device)); /* A free that has begun would come first. */
    replay running = {.buffer = new_buffer(device, WEIR_MEMORY_DEVICE, SIZE)};
    weir_stream *stream = new_stream(device);
    void *native = weir_stream_native(stream);
    begin_capture(device, native);
    CHECK_OK(weir_stream_add_callback(stream, wait_for_word, &running.word, NULL));
    void *graph = end_capture(device, native);
    pthread_t thread;
    CHECK(pthread_create(&thread, NULL, release_during_replay, &running) == 0);
    replay_graph(device, graph, native);
    pthread_join(thread, NULL);
    destroy_graph(device, graph);
    weir_stream_release(stream);
    CHECK(running.deferred_frees > 0);
}

/* Callbacks that come and go elsewhere must not be taken for a sign that the gate will open. */
static void a_flow_of_callbacks_lets_no_free_past_a_gate(weir_device *device)
{
    weir_stream *held = new_stream(device);
    weir_device *other = open_device("minimal:1");
    weir_stream *flowing = new_stream(other);
    atomic_int calls = 0;
    gate *closed = close_gate(held);
    weir_buffer_release(new_buffer(device, WEIR_MEMORY_DEVICE, SIZE));
    for (int i = 0; i < 200; i++) {
        CHECK_OK(weir_stream_add_callback(flowing, count_call, &calls, NULL));
        CHECK_OK(weir_stream_synchronize(flowing));
    }
    CHECK_OK(weir_stream_add_callback(held, count_call, &calls, NULL));
    open_gate(closed);
    CHECK_OK(weir_stream_synchronize(held));
    CHECK_EQUAL(calls, 201);
    weir_stream_release(held);
    weir_stream_release(flowing);
    weir_device_release(other);
}

static weir_status synchronize_stream(void *stream)
{
    return weir_stream_synchronize(stream);
}

static weir_status drain_device(void *stream)
{
    return weir_device_drain(weir_stream_device(stream));
}

static weir_status clear_stream(void *stream)
{
    return weir_stream_clear_failure(stream);
}

static void waiting_inside_a_callback_is_refused(weir_device *device)
{
    const weir_callback_fn waits[] = {synchronize_stream, drain_device, clear_stream};
    weir_stream *stream = new_stream(device);
    for (size_t i = 0; i < sizeof waits / sizeof *waits; i++) {
        CHECK_OK(weir_stream_add_callback(stream, waits[i], stream, NULL));
        CHECK_FAILS(weir_stream_synchronize(stream), WEIR_FAILED_PRECONDITION,
                    "inside a stream's callback");
        CHECK_OK(weir_stream_clear_failure(stream));
    }
    weir_stream_release(stream);
}

static int count_threads(void)
{
    if (access("/proc/self/task", R_OK) != 0)
        tap_skip("there is no /proc");
    return (int)count_files("/proc/self/task");
}

static void released_streams_keep_few_threads(void)
{
    weir_device *host = open_device("host");
    const int before = count_threads();
    int most = 0;
    for (int i = 0; i < 600; i++) {
        weir_stream *stream = new_stream(host);
        if (i % 2)
            CHECK_OK(weir_stream_add_callback(stream, take_a_moment, NULL, NULL));
        weir_stream_release(stream);
        most = WR_MAX(most, i % 20 == 19 ? count_threads() : 0);
    }
    weir_device_release(host);
    CHECK(most < before + 32);
}

static void released_streams_that_are_held_stop_no_creation(void)
{
    weir_device *host = open_device("host");
    gate *gates[12];
    for (size_t i = 0; i < WR_COUNT(gates); i++) {
        weir_stream *stream = new_stream(host);
        gates[i] = close_gate(stream);
        weir_stream_release(stream);
    }
    weir_stream *last = new_stream(host);
    CHECK_OK(weir_stream_synchronize(last));
    for (size_t i = 0; i < WR_COUNT(gates); i++)
        open_gate(gates[i]);
    weir_stream_release(last);
    CHECK_OK(weir_device_drain(host));
    weir_device_release(host);
}

/* Two streams on each device. The first is the test's, and the second another thread's. */
typedef struct machine {
    weir_device *devices[MOST_DEVICES];
    size_t device_count;
    weir_stream *streams[MOST_DEVICES][2];
    atomic_int promised, kept; /* Deleters and callbacks. */
    atomic_bool over;
} machine;

/* Callbacks fail on purpose, and that failure may turn up on any stream. */
static bool went_well(weir_status status)
{
    if (status != WEIR_IO_ERROR)
        CHECK_OK(status);
    return status == WEIR_OK;
}

static weir_status succeed(void *unused)
{
    (void)unused;
    return WEIR_OK;
}

typedef struct pinned_bytes {
    _Alignas(4096) uint8_t bytes[SIZE];
    atomic_int *kept;
} pinned_bytes;

static void free_pinned(void *argument)
{
    pinned_bytes *pinned = argument;
    count_release(pinned->kept);
    free(pinned);
}

static weir_buffer *any_buffer(machine *all, weir_device *device, rng *random)
{
    weir_buffer *buffer;
    int64_t can_pin;
    CHECK_OK(weir_device_query(device, WEIR_DEVICE_HAS_REGISTRATION, &can_pin));
    const uint32_t kind = rng_below(random, can_pin ? 5 : 4);
    if (kind <= WEIR_MEMORY_PAGEABLE)
        return new_buffer(device, (weir_memory)kind, SIZE);
    if (kind == 3) {
        CHECK_OK(weir_buffer_allocate_cached(device, WEIR_MEMORY_DEVICE, NULL, SIZE, &buffer));
        wr_buffer_note_export(buffer);
        return buffer;
    }
    pinned_bytes *pinned = aligned_alloc(_Alignof(pinned_bytes), sizeof *pinned);
    CHECK(pinned);
    pinned->kept = &all->kept;
    const weir_wrap_options options = {sizeof options, 0, free_pinned, pinned};
    CHECK_OK(weir_buffer_register(device, pinned->bytes, SIZE, &options, &buffer));
    all->promised++;
    return buffer;
}

static void copy_and_free(machine *all, weir_stream *stream, weir_device *other, rng *random)
{
    weir_buffer *here = any_buffer(all, weir_stream_device(stream), random);
    weir_buffer *there = any_buffer(all, other, random);
    const bool outwards = rng_chance(random, 50);
    (void)went_well(
        weir_stream_copy(stream, outwards ? there : here, 0, outwards ? here : there, 0, SIZE));
    weir_buffer_release(here);
    weir_buffer_release(there);
}

static void start_timer(weir_stream *stream)
{
    weir_timer *timer = NULL;
    const weir_status status = weir_timer_start(stream, WEIR_TIMER_DELAY, &timer);
    if (status != WEIR_UNSUPPORTED)
        CHECK_OK(status);
    weir_timer_release(timer);
}

/* One call that must return, whatever is held. */
static void call_at_random(machine *all, size_t thread, rng *random)
{
    weir_stream *stream = all->streams[rng_below(random, all->device_count)][thread];
    weir_stream *other = all->streams[rng_below(random, all->device_count)][rng_below(random, 2)];
    switch (rng_below(random, 8)) {
    case 0:
    case 1:
        CHECK_OK(weir_stream_wait_stream(stream, other));
        break;
    case 2:
    case 3:
        if (went_well(weir_stream_add_callback(stream, rng_chance(random, 10) ? fail_call : succeed,
                                               &all->kept, count_release)))
            all->promised++;
        break;
    case 4:
        start_timer(stream);
        break;
    case 5:
        weir_buffer_release(any_buffer(all, weir_stream_device(stream), random));
        break;
    default:
        copy_and_free(all, stream, weir_stream_device(other), random);
    }
}

static void finish_round(machine *all, size_t thread)
{
    for (size_t i = 0; i < all->device_count; i++) {
        (void)went_well(weir_stream_synchronize(all->streams[i][thread]));
        CHECK_OK(weir_stream_clear_failure(all->streams[i][thread]));
    }
}

static void *call_beside(void *argument)
{
    machine *all = argument;
    rng random = {1};
    while (!all->over) {
        for (int i = 0; i < CALLS_IN_A_ROUND / 4; i++)
            call_at_random(all, 1, &random);
        finish_round(all, 1);
    }
    return NULL;
}

/* A gate that is not opened in time fails its stream with a status that went_well() refuses. */
static void play_round(machine *all, rng *random)
{
    gate *closed = close_gate(all->streams[rng_below(random, all->device_count)][0]);
    for (int i = 0; i < CALLS_IN_A_ROUND; i++) {
        call_at_random(all, 0, random);
        if (rng_chance(random, 10))
            sleep_for(1); /* Time for a free to begin, if anything lets it. */
    }
    open_gate(closed);
    finish_round(all, 0);
}

static void add_device(machine *all, weir_device *device)
{
    if (!device)
        return;
    all->streams[all->device_count][0] = new_stream(device);
    all->streams[all->device_count][1] = new_stream(device);
    all->devices[all->device_count++] = device;
}

static void random_calls_return_while_a_stream_is_held(weir_device *device)
{
    machine all = {0};
    add_device(&all, weir_device_retain(device));
    add_device(&all, sibling_of(device, 1));
    add_device(&all, sibling_of(device, 2));
    add_device(&all, open_device("host"));
    pthread_t beside;
    CHECK(pthread_create(&beside, NULL, call_beside, &all) == 0);
    for (unsigned seed = 0; seed < tap_cases(400); seed++) {
        tap_context("seed %u", seed);
        play_round(&all, &(rng){seed});
    }
    all.over = true;
    pthread_join(beside, NULL);
    for (size_t i = 0; i < all.device_count; i++) {
        weir_stream_release(all.streams[i][0]);
        weir_stream_release(all.streams[i][1]);
    }
    for (size_t i = 0; i < all.device_count; i++)
        CHECK_OK(weir_device_drain(all.devices[i]));
    CHECK_EQUAL(all.kept, all.promised);
    for (size_t i = 0; i < all.device_count; i++)
        weir_device_release(all.devices[i]);
}

static void frees_keep_out_of_the_way_of_a_held_stream(void)
{
    weir_device *device = open_device("minimal:0");
    weir_stream *stream = new_stream(device);
    weir_buffer *buffer = new_buffer(device, WEIR_MEMORY_DEVICE, 1);
    gate *closed = close_gate(stream);
    const size_t live = minimal_live_objects();
    weir_buffer_release(buffer);
    sleep_for(5);
    CHECK_EQUAL(minimal_live_objects(), live);
    open_gate(closed);
    CHECK_OK(weir_device_drain(device));
    CHECK_EQUAL(minimal_live_objects(), live - 1);
    weir_stream_release(stream);
    weir_device_release(device);
}

static atomic_int frees;

static void count_free(void *device, weir_memory memory, weir_backend_memory allocation)
{
    frees++;
    minimal_backend.memory_free(device, memory, allocation);
}

/* Some callback is queued all the time, unless the enqueuing thread stands back. */
static void frees_keep_up_with_a_flow_of_callbacks(void)
{
    weir_backend table = minimal_backend;
    table.name = "flowing";
    table.memory_free = count_free;
    CHECK_OK(weir_backend_register(&table));
    weir_device *device = open_device("flowing");
    weir_stream *stream = new_stream(device);
    atomic_int ended = 0;
    for (int i = 0; i < 400; i++) {
        CHECK_OK(weir_stream_add_callback(stream, take_a_moment, &ended, count_release));
        weir_buffer_release(new_buffer(device, WEIR_MEMORY_DEVICE, 1));
        while (ended < i - 20)
            sleep_for(1);
    }
    const int freed = frees;
    weir_stream_release(stream);
    weir_device_release(device);
    CHECK(freed >= 200);
}

int main(void)
{
    alarm(WATCHDOG_SECONDS + tap_cases(60));
    RUN(released_streams_keep_few_threads);
    RUN(released_streams_that_are_held_stop_no_creation);
    RUN_ON_DEVICES(a_free_does_not_wait_behind_another_device);
    RUN_ON_DEVICES(a_held_stream_keeps_no_other_device_from_closing);
    RUN_ON_DEVICES(a_pending_unpinning_keeps_no_device_from_closing);
    RUN_ON_DEVICES(a_callback_in_a_replay_holds_frees_off);
    RUN_ON_DEVICES(a_flow_of_callbacks_lets_no_free_past_a_gate);
    RUN_ON_DEVICES(waiting_inside_a_callback_is_refused);
    RUN_ON_DEVICES(random_calls_return_while_a_stream_is_held);
    RUN(frees_keep_out_of_the_way_of_a_held_stream);
    RUN(frees_keep_up_with_a_flow_of_callbacks);
    return tap_finish();
}
