/* weir inside a program that uses the driver too: its streams, events, memory and contexts. */
#include "hal/core/device.h"
#include "tests/drivers/caller.h"
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

enum {
    WORDS = 4096,
    SIZE = WORDS * sizeof(uint32_t)
};

static weir_stream *wrap_stream(weir_device *device, void *native)
{
    weir_stream *stream;
    CHECK_OK(weir_stream_wrap(device, native, &stream));
    return stream;
}

/* Our work follows the program's on the stream, and the program's wait covers ours. */
static void check_shares_stream(weir_device *device, void *native)
{
    weir_stream *stream = wrap_stream(device, native);
    weir_buffer *src = new_counting_buffer(device, WORDS);
    weir_buffer *dst = new_counting_buffer(device, WORDS);
    void *handle = wr_gpu_stream_handle(native);
    NATIVE(device, fill32, weir_buffer_device_address(src), 7, WORDS, handle);
    const weir_piece halves[] = {{dst, 0, src, SIZE / 2, SIZE / 2},
                                 {dst, SIZE / 2, src, 0, SIZE / 2}};
    CHECK_OK(weir_stream_copy_batch(stream, halves, 2, NULL));
    weir_buffer_release(src);
    weir_stream_release(stream);
    NATIVE(device, stream_synchronize, handle);
    check_words(dst, 7, 0);
    weir_buffer_release(dst);
    CHECK_OK(weir_device_drain(device));
}

static void wraps_the_programs_stream(weir_device *device)
{
    const int priority = gpu_of(device)->highest_priority;
    void *native;
    NATIVE(device, stream_create, &native, WR_GPU_STREAM_NON_BLOCKING, priority);
    weir_stream *stream = wrap_stream(device, native);
    CHECK_EQUAL(weir_stream_priority(stream), priority);
    CHECK(weir_stream_native(stream) == native);
    CHECK_OK(weir_stream_set_name(stream, "the program's"));
    weir_stream_release(stream);
    check_shares_stream(device, native);
    NATIVE(device, stream_destroy, native);
}

static void wraps_the_default_streams(weir_device *device)
{
    gpu_of(device);
    check_shares_stream(device, NULL);
    check_shares_stream(device, (void *)WR_GPU_LEGACY_STREAM);
    check_shares_stream(device, (void *)WR_GPU_PER_THREAD_STREAM);
}

static void on_another_thread(void *(*function)(void *), void *argument)
{
    pthread_t thread;
    CHECK(pthread_create(&thread, NULL, function, argument) == 0);
    CHECK(pthread_join(thread, NULL) == 0);
}

static void *release_buffer(void *buffer)
{
    weir_buffer_release(buffer);
    return NULL;
}

/* On the releasing thread, the same handle is another stream, and an idle one. */
static void a_per_thread_stream_keeps_buffers_alive(weir_device *device)
{
    gpu_of(device);
    atomic_int deleted = 0;
    weir_buffer *memory = new_counting_buffer(device, WORDS);
    weir_buffer *buffer;
    const weir_wrap_options options = {sizeof options, .deleter = count_call, .user = &deleted};
    CHECK_OK(weir_buffer_wrap(device, weir_buffer_device_address(memory), SIZE, &options, &buffer));
    weir_stream *stream = wrap_stream(device, (void *)WR_GPU_PER_THREAD_STREAM);

    gate *closed = close_gate(stream);
    CHECK_OK(weir_stream_fill32(stream, buffer, 0, SIZE, 9));
    on_another_thread(release_buffer, buffer);
    for (unsigned naps = 0; naps < 100;)
        nap(&naps);
    const int early = deleted;
    open_gate(closed);
    await_count(device, &deleted, 1);
    CHECK_EQUAL(early, 0);
    check_words(memory, 9, 0);
    weir_stream_release(stream);
    weir_buffer_release(memory);
}

static void shares_events_both_ways(weir_device *device)
{
    void *native;
    NATIVE(device, event_create, &native, WR_GPU_EVENT_NO_TIMING);
    weir_stream *first = new_stream(device);
    weir_stream *second = new_stream(device);
    weir_buffer *src = new_counting_buffer(device, WORDS);
    weir_buffer *dst = new_counting_buffer(device, WORDS);
    weir_event *theirs;
    weir_event *ours;
    CHECK_OK(weir_event_wrap(device, native, &theirs));
    CHECK_OK(weir_event_create(device, 0, &ours));

    gate *closed = close_gate(first);
    CHECK_OK(weir_stream_fill32(first, src, 0, SIZE, 5));
    NATIVE(device, event_record, native, weir_stream_native(first));
    CHECK_OK(weir_stream_wait_event(second, theirs));
    CHECK_OK(weir_stream_copy(second, dst, 0, src, 0, SIZE));
    CHECK_OK(weir_stream_record_event(second, ours));
    const weir_status states[] = {weir_event_query(theirs), weir_event_query(ours)};
    open_gate(closed);
    NATIVE(device, event_synchronize, weir_event_native(ours));
    CHECK(states[0] == WEIR_NOT_READY && states[1] == WEIR_NOT_READY);
    CHECK_OK(weir_event_query(theirs));
    check_words(dst, 5, 0);

    weir_event_release(ours);
    weir_event_release(theirs);
    weir_buffer_release(dst);
    weir_buffer_release(src);
    weir_stream_release(second);
    weir_stream_release(first);
    CHECK_OK(weir_device_drain(device));
    NATIVE(device, event_destroy, native);
}

static weir_status do_nothing(void *user)
{
    (void)user;
    return WEIR_OK;
}

/* Drivers run all callbacks on one thread, so one that waited for the host would block the other.
 */
static void waits_for_a_host_stream_that_waits_for_a_callback(weir_device *device)
{
    if (gpu_of(device)->no_capture)
        tap_skip("this release may not hold a stream on a word");
    weir_device *host = open_device("host");
    weir_stream *first = new_stream(device);
    weir_stream *between = new_stream(host);
    weir_stream *last = new_stream(device);
    weir_buffer *flag = new_buffer(device, WEIR_MEMORY_PINNED, sizeof(atomic_uint));
    atomic_uint *word = weir_buffer_host_address(flag);
    *word = 0;
    NATIVE(device, await_word, weir_stream_native(first), weir_buffer_device_address(flag), 1);
    CHECK_OK(weir_stream_add_callback(first, do_nothing, NULL, NULL));
    CHECK_OK(weir_stream_wait_stream(between, first));
    CHECK_OK(weir_stream_wait_stream(last, between));
    CHECK_EQUAL(weir_stream_synchronize_for(last, 20000000), WEIR_TIMED_OUT);
    *word = 1;
    CHECK_OK(weir_stream_synchronize_for(last, 10000000000));
    weir_buffer_release(flag);
    weir_stream_release(last);
    weir_stream_release(between);
    weir_stream_release(first);
    weir_device_release(host);
}

static weir_status add_one(void *word)
{
    ++*(uint32_t *)word;
    return WEIR_OK;
}

/* More streams than HIP has hardware queues, each waiting for the host, which waits for another. */
static void a_chain_through_the_host_crosses_shared_queues(weir_device *device)
{
    enum {
        STREAMS = 9,
        LINKS = 40
    };
    if (gpu_of(device)->no_capture)
        tap_skip("this release may not hold a stream on a word");
    weir_device *host = open_device("host");
    weir_stream *between = new_stream(host);
    weir_stream *streams[STREAMS];
    for (size_t i = 0; i < STREAMS; i++)
        streams[i] = new_stream(device);
    static uint32_t count;
    count = 0;
    gate *closed = close_gate(between);
    for (size_t i = 0; i < LINKS; i++) {
        weir_stream *stream = streams[i * 4 % STREAMS];
        CHECK_OK(weir_stream_wait_stream(stream, between));
        CHECK_OK(weir_stream_add_callback(stream, add_one, &count, NULL));
        CHECK_OK(weir_stream_wait_stream(between, stream));
    }
    open_gate(closed);
    CHECK_OK(weir_stream_synchronize_for(between, 60000000000));
    CHECK_EQUAL(count, LINKS);
    for (size_t i = 0; i < STREAMS; i++)
        weir_stream_release(streams[i]);
    weir_stream_release(between);
    weir_device_release(host);
}

/* If a call blocks, the gate gives way and the memory is seen filled. */
static void a_fill_of_pinned_memory_does_not_block(weir_device *device)
{
    gpu_of(device);
    weir_stream *stream = new_stream(device);
    weir_buffer *pinned = new_buffer(device, WEIR_MEMORY_PINNED, SIZE);
    weir_buffer *other = new_buffer(device, WEIR_MEMORY_PINNED, SIZE);
    atomic_uint *first = weir_buffer_host_address(pinned);
    *first = 1;
    gate *closed = close_yielding_gate(stream);
    CHECK_OK(weir_stream_zero(stream, pinned, 0, SIZE));
    CHECK_OK(weir_stream_fill32(stream, pinned, 0, SIZE, 12));
    CHECK_OK(weir_stream_copy(stream, other, 0, pinned, 0, SIZE));
    const unsigned early = *first;
    open_gate(closed);
    CHECK_EQUAL(early, 1);
    CHECK_OK(weir_stream_synchronize(stream));
    check_words(other, 12, 0);
    weir_buffer_release(other);
    weir_buffer_release(pinned);
    weir_stream_release(stream);
}

static void add_a_callback(void *stream)
{
    CHECK_OK(weir_stream_add_callback(stream, do_nothing, NULL, NULL));
}

/* A new callback waits for a free that is in the driver. The deleter is no part of that. */
static void the_deleter_of_registered_memory_may_enqueue(weir_device *device)
{
    gpu_of(device);
    static uint32_t words[WORDS];
    weir_stream *stream = new_stream(device);
    const weir_wrap_options options = {sizeof options, .deleter = add_a_callback, .user = stream};
    weir_buffer *buffer;
    CHECK_OK(weir_buffer_register(device, words, SIZE, &options, &buffer));
    weir_buffer_release(buffer);
    CHECK_OK(weir_device_drain(device));
    weir_stream_release(stream);
}

static weir_pointer_info describe(weir_device *device, const void *address)
{
    weir_pointer_info info = {.struct_size = sizeof info};
    CHECK_OK(weir_device_describe_pointer(device, address, &info));
    return info;
}

static void tells_what_the_programs_pointers_are(weir_device *device)
{
    void *on_device;
    void *pinned;
    void *alias;
    NATIVE(device, device_allocate, &on_device, SIZE);
    NATIVE(device, host_allocate, &pinned, SIZE, WR_GPU_HOST_PORTABLE_MAPPED);
    NATIVE(device, host_device_address, &alias, pinned, 0);

    weir_pointer_info info = describe(device, (char *)on_device + 8);
    CHECK(info.memory == WEIR_MEMORY_DEVICE && info.ordinal == device->ordinal);
    CHECK(!info.host_address && info.device_address == (char *)on_device + 8);
    CHECK(info.base == on_device && info.size == SIZE);
    info = describe(device, (char *)pinned + 8);
    CHECK(info.memory == WEIR_MEMORY_PINNED && info.ordinal == -1);
    CHECK(info.host_address == (char *)pinned + 8 && info.device_address == (char *)alias + 8);
    info = describe(device, &alias);
    CHECK(info.memory == WEIR_MEMORY_PAGEABLE && info.ordinal == -1);
    CHECK(info.host_address == &alias && !info.device_address && !info.base);

    NATIVE(device, host_free, pinned);
    NATIVE(device, device_free, on_device);
}

static void leaves_the_programs_registration_alone(weir_device *device)
{
    static _Alignas(SIZE) uint32_t words[2 * WORDS];
    weir_buffer *buffer;
    NATIVE(device, host_register, words, SIZE, WR_GPU_HOST_PORTABLE_MAPPED);
    if (weir_buffer_register(device, words, SIZE, NULL, &buffer) == WEIR_OK)
        weir_buffer_release(buffer);
    CHECK_OK(weir_device_drain(device));
    const weir_pointer_info info = describe(device, words + 1);
    CHECK(info.memory == WEIR_MEMORY_PINNED && info.base == words && info.size == SIZE);

    /* A kernel would fault on the second half. */
    CHECK_OK(weir_buffer_wrap(device, words, sizeof words, NULL, &buffer));
    CHECK_EQUAL(weir_buffer_memory(buffer), WEIR_MEMORY_PAGEABLE);
    weir_buffer_release(buffer);
    NATIVE(device, host_unregister, words);
}

/* The callback puts off the first buffer's unregistering until the second is registered. */
static void registers_again_what_is_just_released(weir_device *device)
{
    gpu_of(device);
    static uint32_t words[WORDS];
    weir_stream *stream = new_stream(device);
    weir_buffer *src = new_counting_buffer(device, WORDS);
    weir_buffer *buffer;
    CHECK_OK(weir_buffer_register(device, words, SIZE, NULL, &buffer));
    gate *closed = close_yielding_gate(stream);
    weir_buffer_release(buffer);
    CHECK_OK(weir_buffer_register(device, words, SIZE, NULL, &buffer));
    open_gate(closed);
    CHECK_OK(weir_device_drain(device));
    CHECK_EQUAL(describe(device, words).memory, WEIR_MEMORY_PINNED);
    CHECK_OK(weir_stream_copy(stream, buffer, 0, src, 0, SIZE));
    CHECK_OK(weir_stream_synchronize(stream));
    check_words(buffer, 0, 1);
    weir_buffer_release(buffer);
    weir_buffer_release(src);
    weir_stream_release(stream);
    CHECK_OK(weir_device_drain(device));
}

static void *map_counting_file(void)
{
    FILE *file = tmpfile();
    CHECK(file);
    for (uint32_t word = 0; word < WORDS; word++)
        CHECK(fwrite(&word, sizeof word, 1, file) == 1);
    CHECK(fflush(file) == 0);
    void *mapped = mmap(NULL, SIZE, PROT_READ, MAP_PRIVATE, fileno(file), 0);
    CHECK(mapped != MAP_FAILED);
    fclose(file);
    return mapped;
}

static void registers_a_read_only_file(weir_device *device)
{
    gpu_of(device);
    void *mapped = map_counting_file();
    atomic_int unpinned = 0;
    weir_wrap_options options = {sizeof options, .deleter = count_call, .user = &unpinned};
    weir_buffer *src;
    options.flags = WEIR_BUFFER_READ_ONLY;
    const weir_status status = weir_buffer_register(device, mapped, SIZE, &options, &src);
    if (status == WEIR_UNSUPPORTED)
        tap_skip("%s", weir_error_message());
    CHECK_OK(status);
    CHECK_EQUAL(describe(device, mapped).memory, WEIR_MEMORY_PINNED);

    weir_stream *stream = new_stream(device);
    weir_buffer *dst = new_buffer(device, WEIR_MEMORY_DEVICE, SIZE);
    CHECK_OK(weir_stream_copy(stream, dst, 0, src, 0, SIZE));
    weir_buffer_release(src);
    await_count(device, &unpinned, 1);
    CHECK_EQUAL(describe(device, mapped).memory, WEIR_MEMORY_PAGEABLE);
    CHECK(munmap(mapped, SIZE) == 0);
    check_words(dst, 0, 1);
    weir_buffer_release(dst);
    weir_stream_release(stream);
}

typedef struct relay {
    weir_device *device;
    weir_device *other; /* Whose context the threads have, or NULL for a new thread's own. */
    int leg;
    weir_stream *stream;
    weir_buffer *buffer;
} relay;

static void *run_leg(void *argument)
{
    relay *state = argument;
    const wr_gpu_driver *driver = gpu_of(state->device)->driver;
    void *before;
    void *after;
    if (state->other)
        CHECK_EQUAL(driver->set_context(gpu_of(state->other)->context), 0);
    CHECK_EQUAL(driver->get_context(&before), 0);
    if (state->leg == 0) {
        state->stream = new_stream(state->device);
        state->buffer = new_buffer(state->device, WEIR_MEMORY_DEVICE, SIZE);
    } else if (state->leg == 1) {
        CHECK_OK(weir_stream_fill32(state->stream, state->buffer, 0, SIZE, 3));
        CHECK_OK(weir_stream_synchronize(state->stream));
        check_words(state->buffer, 3, 0);
    } else {
        weir_buffer_release(state->buffer);
        weir_stream_release(state->stream);
    }
    CHECK_EQUAL(driver->get_context(&after), 0);
    CHECK(after == before);
    return NULL;
}

static void run_relay(relay state)
{
    for (state.leg = 0; state.leg < 3; state.leg++)
        on_another_thread(run_leg, &state);
}

static void leaves_each_thread_as_it_was(weir_device *device)
{
    gpu_of(device);
    run_relay((relay){device});
}

static void keeps_two_devices_apart(weir_device *device)
{
    weir_device *second = open_second(device);
    run_relay((relay){device, second});
    run_relay((relay){second, device});

    weir_stream *theirs = new_stream(second);
    weir_stream *wrapper;
    CHECK_FAILS(weir_stream_wrap(device, weir_stream_native(theirs), &wrapper),
                WEIR_INVALID_ARGUMENT, weir_device_name(second));
    weir_stream_release(theirs);
    weir_device_release(second);
}

static void copies_between_devices(weir_device *device)
{
    weir_device *second = open_second(device);
    weir_stream *stream = new_stream(device);
    weir_buffer *here = new_counting_buffer(device, WORDS);
    weir_buffer *there = new_buffer(second, WEIR_MEMORY_DEVICE, SIZE);
    for (uint32_t round = 0; round < 3; round++) {
        CHECK_OK(weir_stream_fill32(stream, here, 0, SIZE, round));
        CHECK_OK(weir_stream_copy(stream, there, 0, here, 0, SIZE));
        CHECK_OK(weir_stream_synchronize(stream));
        check_words(there, round, 0);
        const weir_status linked = weir_device_enable_peer(device, second);
        CHECK(linked == WEIR_OK || (linked == WEIR_UNSUPPORTED && !is_stand_in(device)));
    }
    weir_buffer_release(there);
    weir_buffer_release(here);
    weir_stream_release(stream);
    weir_device_release(second);
}

int main(void)
{
    RUN_ON_DEVICES(wraps_the_programs_stream);
    RUN_ON_DEVICES(wraps_the_default_streams);
    RUN_ON_DEVICES(a_per_thread_stream_keeps_buffers_alive);
    RUN_ON_DEVICES(shares_events_both_ways);
    RUN_ON_DEVICES(waits_for_a_host_stream_that_waits_for_a_callback);
    RUN_ON_DEVICES(a_chain_through_the_host_crosses_shared_queues);
    RUN_ON_DEVICES(a_fill_of_pinned_memory_does_not_block);
    RUN_ON_DEVICES(leaves_the_programs_registration_alone);
    RUN_ON_DEVICES(registers_again_what_is_just_released);
    RUN_ON_DEVICES(the_deleter_of_registered_memory_may_enqueue);
    RUN_ON_DEVICES(tells_what_the_programs_pointers_are);
    RUN_ON_DEVICES(registers_a_read_only_file);
    RUN_ON_DEVICES(leaves_each_thread_as_it_was);
    RUN_ON_DEVICES(keeps_two_devices_apart);
    RUN_ON_DEVICES(copies_between_devices);
    return tap_finish();
}
