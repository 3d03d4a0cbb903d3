/* Each allocation, and each call of a driver, fails in turn: a copy then says so, or is right. */
#include "tests/support/faults.h"
#include "hal/base/arithmetic.h"
#include "hal/base/error.h"
#include "hal/copy/move_list.h"
#include "hal/core/stream.h"
#include "tests/copy/discrete.h"
#include "tests/copy/world.h"
#include "tests/support/minimal.h"

#include <stdatomic.h>
#include <stdlib.h>
#include <time.h>

enum {
    ROWS = 72,
    ROW_SIZE = 100,
    SIZE = ROWS * ROW_SIZE
};

/* Four reversals of the rows, each by another call, bring them back to the host as they were. */
typedef struct relay {
    world place;
    weir_buffer *stops[5];
    weir_buffer *table;
    weir_copy_options options;
} relay;

static weir_view rows_of(weir_buffer *buffer)
{
    return (weir_view){buffer, 0, ROW_SIZE, 1, {ROWS}, {ROW_SIZE}};
}

static weir_status reverse_by_view(const relay *run)
{
    const weir_view dst = rows_of(run->stops[1]);
    weir_view src = rows_of(run->stops[0]);
    WR_TRY(weir_view_range(&src, 0, ROWS - 1, ROWS, -1));
    return weir_stream_copy_view(run->place.stream, &dst, &src, &run->options);
}

static weir_status reverse_by_pages(const relay *run)
{
    const weir_view views[] = {rows_of(run->stops[2]), rows_of(run->stops[1])};
    weir_page_copy copy = {sizeof copy, .dst_table = {.buffer = run->table, .type = WEIR_S64},
                           .count = ROWS};
    weir_status status = weir_pages_create(&views[0], 1, 0, WEIR_NO_AXIS, &copy.dst);
    if (status == WEIR_OK)
        status = weir_pages_create(&views[1], 1, 0, WEIR_NO_AXIS, &copy.src);
    if (status == WEIR_OK)
        status = weir_stream_copy_pages(run->place.stream, &copy, &run->options);
    weir_pages_release(copy.dst);
    weir_pages_release(copy.src);
    return status;
}

static weir_status reverse_by_move_list(const relay *run)
{
    int64_t offsets[2][ROWS];
    wr_move_list *list;
    for (int64_t i = 0; i < ROWS; i++) {
        offsets[0][i] = 5 * i % ROWS * ROW_SIZE;
        offsets[1][i] = SIZE - ROW_SIZE - offsets[0][i];
    }
    const wr_binding bindings[] = {{run->stops[3]}, {run->stops[2]}};
    wr_unbound_task move = {.task.move = {.count = ROWS, .view_count = 1, .extent = ROW_SIZE},
                            .src_binding = 1};
    wr_task_set_offsets(&move.task, offsets[0], offsets[1]);
    WR_TRY(wr_move_list_create(run->place.device, &move, 1, &list));
    const weir_status status = wr_move_list_enqueue(
        run->place.stream, list, &(wr_move_arguments){"test", bindings, .options = &run->options});
    wr_move_list_destroy(list);
    return status;
}

static weir_status reverse_by_batch(const relay *run)
{
    weir_piece pieces[ROWS];
    for (size_t i = 0; i < ROWS; i++)
        pieces[i] = (weir_piece){run->stops[4], i * ROW_SIZE, run->stops[3],
                                 SIZE - (i + 1) * ROW_SIZE, ROW_SIZE};
    return weir_stream_copy_batch(run->place.stream, pieces, ROWS, &run->options);
}

static weir_status relay_rows(relay *run)
{
    unsigned char *sent = weir_buffer_host_address(run->stops[0]);
    unsigned char received[SIZE];
    rng_fill(&run->place.random, sent, SIZE);
    WR_TRY(reverse_by_view(run));
    WR_TRY(reverse_by_pages(run));
    WR_TRY(reverse_by_move_list(run));
    WR_TRY(reverse_by_batch(run));
    WR_TRY(weir_stream_download(run->place.stream, received, run->stops[4], 0, SIZE));
    CHECK_BYTES(received, sent, SIZE);
    return WEIR_OK;
}

/* After a failure, what was enqueued may still read the source. */
static weir_status attempt(void *argument)
{
    relay *run = argument;
    wr_error outcome;
    wr_error_save(&outcome, relay_rows(run));
    while (weir_stream_clear_failure(run->place.stream) != WEIR_OK)
        continue;
    return wr_error_raise(&outcome);
}

static void fail_relay(weir_device *device, fault_switch arm, weir_status expected)
{
    static const memory_kind kinds[] = {PAGEABLE, ON_DEVICE, PINNED, ON_DEVICE, PAGEABLE};
    static relay run;
    int64_t entries[ROWS];
    world_begin(&run.place, device, 1);
    for (size_t i = 0; i < ROWS; i++)
        entries[i] = (int64_t)(ROWS - 1 - i);
    for (size_t i = 0; i < WR_COUNT(kinds); i++)
        run.stops[i] = world_add(&run.place, kinds[i], SIZE)->buffer;
    run.table = world_add_bytes(&run.place, ON_DEVICE, entries, sizeof entries)->buffer;
    run.options = (weir_copy_options){sizeof run.options, .staging_bytes = 2 * SIZE};
    CHECK(fail_each(arm, expected, attempt, &run) > 10);
    for (size_t i = 0; i < WR_COUNT(kinds); i++)
        read_buffer(run.stops[i], 0, run.place.areas[i].model, SIZE);
    world_end(&run.place);
    weir_device_release(device);
}

static void allocations_fail_with_kernels(void)
{
    fail_relay(open_discrete("discrete:0"), fail_allocation, WEIR_OUT_OF_MEMORY);
}

static void allocations_fail_without_kernels(void)
{
    fail_relay(open_device("minimal"), fail_allocation, WEIR_OUT_OF_MEMORY);
}

static void calls_of_the_driver_fail(void)
{
    fail_relay(open_device("minimal"), minimal_fail_call, WEIR_DRIVER_ERROR);
}

enum {
    LONG_LOAN = 17 << 20 /* Worker threads share its chunks. */
};

typedef struct round_trip {
    weir_stream *stream;
    weir_buffer *remote;
    unsigned char *sent;
    unsigned char *received;
} round_trip;

static weir_status go_up_and_down(void *argument)
{
    const round_trip *trip = argument;
    memset(trip->received, 0, LONG_LOAN);
    WR_TRY(weir_stream_upload(trip->stream, trip->remote, 0, trip->sent, LONG_LOAN));
    WR_TRY(weir_stream_download(trip->stream, trip->received, trip->remote, 0, LONG_LOAN));
    CHECK_BYTES(trip->received, trip->sent, LONG_LOAN);
    return WEIR_OK;
}

static void calls_of_the_driver_fail_on_worker_threads(void)
{
    weir_device *device = open_device("minimal");
    round_trip trip = {new_stream(device), new_buffer(device, WEIR_MEMORY_DEVICE, LONG_LOAN),
                       must_allocate(LONG_LOAN), must_allocate(LONG_LOAN)};
    rng_fill(&(rng){1}, trip.sent, LONG_LOAN);
    CHECK(fail_each(minimal_fail_call, WEIR_DRIVER_ERROR, go_up_and_down, &trip) > 10);
    free(trip.sent);
    free(trip.received);
    weir_buffer_release(trip.remote);
    weir_stream_release(trip.stream);
    weir_device_release(device);
}

static weir_status take_a_while(void *done)
{
    nanosleep(&(struct timespec){0, 5000000}, NULL);
    *(atomic_bool *)done = true;
    return WEIR_OK;
}

/* The first stream that the copy borrows is slow. It has the second half of the bytes to move. */
static void borrowed_streams_are_joined_whatever_fails(void)
{
    weir_device *device = open_device("minimal");
    weir_buffer *dst = new_buffer(device, WEIR_MEMORY_PAGEABLE, SIZE);
    weir_buffer *src = new_buffer(device, WEIR_MEMORY_DEVICE, SIZE);
    const weir_copy_options options = {sizeof options, .staging_bytes = 3 * SIZE / 2};
    const unsigned char *last = (unsigned char *)weir_buffer_host_address(dst) + SIZE - 1;
    write_buffer(src, SIZE - 1, "x", 1);
    for (unsigned nth = 1, failed = true; failed; nth++) {
        weir_stream *stream = new_stream(device);
        weir_stream *borrowed;
        atomic_bool done = false;
        write_buffer(dst, SIZE - 1, "", 1);
        CHECK_OK(weir_stream_substream(stream, &borrowed));
        CHECK_OK(weir_stream_add_callback(borrowed, take_a_while, &done, NULL));
        weir_stream_release(borrowed);
        minimal_fail_call(nth);
        const weir_status status =
            weir_stream_copy_batch(stream, &(weir_piece){dst, 0, src, 0, SIZE}, 1, &options);
        failed = minimal_fail_call(0);
        CHECK_OK(weir_stream_synchronize(stream));
        const bool was_done = done;
        weir_stream_release(stream);
        CHECK_OK(weir_device_drain(device));
        CHECK(*last == 'x' ? was_done : status != WEIR_OK);
    }
    weir_buffer_release(dst);
    weir_buffer_release(src);
    weir_device_release(device);
}

/* The stream of a lost device counts as done at once. Its helper on a sound device is not. */
static void a_loss_frees_no_memory_that_a_helper_still_uses(void)
{
    weir_device *doomed = open_device("minimal:1");
    weir_device *sound = open_discrete("discrete:0");
    weir_stream *stream = new_stream(doomed);
    weir_stream *own = new_stream(sound);
    weir_stream *helper;
    weir_pool *pool;
    weir_buffer *first, *second;
    CHECK_OK(weir_pool_create(sound, NULL, &pool));
    CHECK_OK(weir_pool_allocate(pool, own, SIZE, &first));
    const void *in_use = weir_buffer_device_address(first);
    CHECK_OK(wr_stream_borrow(stream, sound, &helper));
    gate *before_helper = close_gate(helper);
    weir_stream_release(helper);
    gate *before_stream = close_gate(stream);
    CHECK_OK(weir_stream_copy(stream, first, 0, first, ROW_SIZE, ROW_SIZE));
    weir_buffer_release(first);
    minimal_lose(doomed);
    open_gate(before_stream);
    CHECK_FAILS(weir_stream_synchronize(stream), WEIR_DEVICE_LOST, "lost");
    const weir_status allocated = weir_pool_allocate(pool, own, SIZE, &second);
    open_gate(before_helper);
    CHECK_OK(allocated);
    CHECK(weir_buffer_device_address(second) != in_use);
    weir_buffer_release(second);
    weir_pool_release(pool);
    weir_stream_release(own);
    weir_stream_release(stream);
    weir_device_release(doomed);
    weir_device_release(sound);
}

int main(void)
{
    RUN(allocations_fail_with_kernels);
    RUN(allocations_fail_without_kernels);
    RUN(calls_of_the_driver_fail);
    RUN(calls_of_the_driver_fail_on_worker_threads);
    RUN(borrowed_streams_are_joined_whatever_fails);
    RUN(a_loss_frees_no_memory_that_a_helper_still_uses);
    return tap_finish();
}
