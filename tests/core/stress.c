/* Many threads at random, and many operations in flat memory. */
#include "config.h"
#include "hal/copy/tuning.h"
#include "hal/core/stream.h"
#include "tests/core/common.h"
#include "tests/support/random.h"

#include <malloc.h>
#include <pthread.h>

enum {
    THREADS = 16,
    SLOTS = 6,
    SIZE = 256,
    UPLOAD_SIZE = 2 * WR_SHORT_UPLOAD,
    UPLOADS = WR_UPLOAD_BACKLOG / UPLOAD_SIZE + 1
};

/* Handles that any thread may use, or replace while others do. */
typedef struct commons {
    weir_device *device;
    weir_pool *pool;
    weir_pool *full_pool; /* Its streams wait for each other, also as they end. */
    pthread_mutex_t lock;
    weir_stream *streams[SLOTS];
    weir_event *events[SLOTS];
    weir_buffer *buffers[SLOTS];
    atomic_int promised; /* Deleters, releases and completions that must come. */
    atomic_int kept;
    atomic_uint seeds;
} commons;

typedef struct hand {
    weir_stream *stream;
    weir_stream *other;
    weir_event *event;
    weir_buffer *buffer;
} hand;

/* Some callbacks fail on purpose, and that failure may turn up anywhere. */
static bool went_well(weir_status status)
{
    if (status != WEIR_IO_ERROR && status != WEIR_NOT_READY && status != WEIR_TIMED_OUT)
        CHECK_OK(status);
    return status == WEIR_OK;
}

static void complete(void *counter, weir_status status)
{
    (void)went_well(status);
    count_release(counter);
}

static weir_buffer *shared_buffer(commons *all)
{
    static char bytes[SIZE];
    all->promised++;
    return counted_buffer(all->device, bytes, SIZE, &all->kept);
}

/* The pool must not hand these bytes to another stream until the copy has read them. */
static void pass_through_pool(commons *all, weir_stream *stream, weir_buffer *own, rng *random)
{
    const uint8_t value = (uint8_t)rng_next(random);
    weir_buffer *pooled;
    CHECK_OK(weir_pool_allocate(all->pool, stream, SIZE + rng_below(random, 4096), &pooled));
    CHECK_OK(weir_stream_fill8(stream, pooled, 0, SIZE, value));
    CHECK_OK(weir_stream_copy(stream, own, 0, pooled, 0, SIZE));
    weir_buffer_release(pooled);
    if (rng_chance(random, 30)) {
        CHECK_OK(weir_stream_synchronize(stream));
        check_filled(own, 0, SIZE, value);
    }
}

static void pass_through_full_pool(commons *all, weir_stream *stream)
{
    weir_buffer *pooled;
    const weir_status status = weir_pool_allocate(all->full_pool, stream, SIZE, &pooled);
    if (status == WEIR_OUT_OF_MEMORY)
        return;
    CHECK_OK(status);
    CHECK_OK(weir_stream_record_use(stream, "writing", &(weir_use){{pooled, 0, SIZE}}, 1));
    weir_buffer_release(pooled);
}

static void renew(commons *all, hand *mine, rng *random)
{
    hand fresh = {.event = new_event(all->device, 0), .buffer = shared_buffer(all)};
    if (rng_chance(random, 70))
        CHECK_OK(weir_stream_substream(mine->stream, &fresh.stream));
    else
        fresh.stream = new_stream(all->device);
    const uint32_t slot = rng_below(random, SLOTS);
    pthread_mutex_lock(&all->lock);
    const hand old = {all->streams[slot], NULL, all->events[slot], all->buffers[slot]};
    all->streams[slot] = fresh.stream;
    all->events[slot] = fresh.event;
    all->buffers[slot] = fresh.buffer;
    pthread_mutex_unlock(&all->lock);
    weir_stream_release(old.stream);
    weir_event_release(old.event);
    weir_buffer_release(old.buffer);
}

static weir_status act(commons *all, hand *mine, rng *random)
{
    weir_status status;
    switch (rng_below(random, 14)) {
    case 0:
    case 1:
        return weir_stream_record_event(mine->stream, mine->event);
    case 2:
        return weir_stream_wait_event(mine->stream, mine->event);
    case 3:
        return weir_stream_wait_stream(mine->stream, mine->other);
    case 4:
        return rng_chance(random, 50) ? weir_event_query(mine->event)
                                      : weir_event_synchronize(mine->event);
    case 5:
        return rng_chance(random, 50) ? weir_stream_query(mine->stream)
                                      : weir_stream_synchronize_for(mine->stream, 20000);
    case 6:
        return rng_chance(random, 5) ? weir_device_drain(all->device)
                                     : weir_stream_clear_failure(mine->stream);
    case 7:
        all->promised++;
        return weir_stream_on_completion(mine->stream, complete, &all->kept);
    case 8: {
        const bool fails = rng_chance(random, 5);
        status = weir_stream_add_callback(mine->stream, fails ? fail_call : count_call, &all->kept,
                                          count_release);
        all->promised += status != WEIR_OK ? 0 : fails ? 1 : 2;
        return status;
    }
    case 9:
        if (rng_chance(random, 25))
            renew(all, mine, random);
        return weir_pool_trim(all->pool, 0);
    default:
        return weir_stream_record_use(mine->stream, "reading",
                                      &(weir_use){{mine->buffer, 0, SIZE}, WEIR_READ}, 1);
    }
}

static void *work_at_random(void *argument)
{
    commons *all = argument;
    rng random = {all->seeds++};
    weir_stream *stream = new_stream(all->device);
    weir_buffer *own = new_buffer(all->device, WEIR_MEMORY_PINNED, SIZE);
    for (unsigned i = 0; i < tap_cases(1000); i++) {
        pthread_mutex_lock(&all->lock);
        hand mine = {.stream = weir_stream_retain(all->streams[rng_below(&random, SLOTS)])};
        mine.other = weir_stream_retain(all->streams[rng_below(&random, SLOTS)]);
        mine.event = weir_event_retain(all->events[rng_below(&random, SLOTS)]);
        mine.buffer = weir_buffer_retain(all->buffers[rng_below(&random, SLOTS)]);
        pthread_mutex_unlock(&all->lock);
        (void)went_well(act(all, &mine, &random));
        if (rng_chance(&random, 20))
            pass_through_pool(all, stream, own, &random);
        else if (rng_chance(&random, 20))
            pass_through_full_pool(all, mine.stream);
        weir_buffer_release(mine.buffer);
        weir_event_release(mine.event);
        weir_stream_release(mine.other);
        weir_stream_release(mine.stream);
    }
    weir_buffer_release(own);
    weir_stream_release(stream);
    return NULL;
}

static void sixteen_threads_share_everything(weir_device *device)
{
    commons all = {.device = device, .lock = PTHREAD_MUTEX_INITIALIZER};
    const weir_pool_options two_blocks = {sizeof two_blocks, 2 * SIZE};
    CHECK_OK(weir_pool_create(device, NULL, &all.pool));
    CHECK_OK(weir_pool_create(device, &two_blocks, &all.full_pool));
    for (size_t i = 0; i < SLOTS; i++) {
        all.streams[i] = new_stream(device);
        all.events[i] = new_event(device, 0);
        all.buffers[i] = shared_buffer(&all);
    }
    pthread_t threads[THREADS];
    for (size_t i = 0; i < THREADS; i++)
        CHECK(pthread_create(&threads[i], NULL, work_at_random, &all) == 0);
    for (size_t i = 0; i < THREADS; i++)
        pthread_join(threads[i], NULL);
    for (size_t i = 0; i < SLOTS; i++) {
        weir_stream_release(all.streams[i]);
        weir_event_release(all.events[i]);
        weir_buffer_release(all.buffers[i]);
    }
    weir_pool_release(all.pool);
    weir_pool_release(all.full_pool);
    CHECK_OK(weir_device_drain(device));
    CHECK_EQUAL(all.kept, all.promised);
}

static size_t bytes_in_use(void)
{
#ifdef HAVE_MALLINFO2
    const struct mallinfo2 heap = mallinfo2();
    return heap.uordblks + heap.hblkhd;
#else
    return 0;
#endif
}

/* Keeps the driver's own queue short, which need not be bounded, without weir learning of it. */
static void wait_unseen(weir_stream *stream)
{
    weir_device *device = weir_stream_device(stream);
    wr_device_scope scope;
    CHECK_OK(wr_device_enter(device, &scope));
    CHECK_OK(wr_device_leave(&scope,
                             device->backend->stream_synchronize(device->native, stream->native)));
}

/* Six operations a round. WEIR_TEST_EFFORT=4200 makes it ten million. */
static void memory_stays_flat(weir_device *device)
{
    if (bytes_in_use() == 0)
        tap_skip("the allocator keeps no statistics");
    weir_stream *streams[] = {new_stream(device), new_stream(device)};
    weir_event *event = new_event(device, 0);
    weir_buffer *kept = new_buffer(device, WEIR_MEMORY_DEVICE, SIZE);
    weir_pool *pool;
    CHECK_OK(weir_pool_create(device, NULL, &pool));
    const unsigned rounds = tap_cases(40000);
    size_t early = 0;
    for (unsigned i = 0; i < rounds; i++) {
        weir_buffer *pooled;
        CHECK_OK(weir_pool_allocate(pool, streams[i % 2], SIZE, &pooled));
        CHECK_OK(weir_stream_zero(streams[i % 2], pooled, 0, SIZE));
        CHECK_OK(weir_stream_copy(streams[i % 2], kept, 0, pooled, 0, SIZE));
        CHECK_OK(weir_stream_record_event(streams[i % 2], event));
        CHECK_OK(weir_stream_wait_event(streams[1 - i % 2], event));
        weir_buffer_release(pooled);
        if (i % 250 == 0)
            wait_unseen(streams[0]);
        if (i == rounds / 10)
            early = bytes_in_use();
    }
    wait_unseen(streams[0]); /* HIP keeps memory for work that was not waited for. */
    CHECK(bytes_in_use() < early + (1 << 19));
    weir_pool_release(pool);
    weir_buffer_release(kept);
    weir_event_release(event);
    weir_stream_release(streams[0]);
    weir_stream_release(streams[1]);
    CHECK_OK(weir_device_drain(device));
}

typedef struct uploader {
    weir_stream *stream;
    weir_buffer *buffer;
    atomic_int done;
} uploader;

static void *upload_in_a_loop(void *argument)
{
    static char bytes[UPLOAD_SIZE];
    uploader *loop = argument;
    for (; loop->done < UPLOADS; loop->done++)
        CHECK_OK(weir_stream_upload(loop->stream, loop->buffer, 0, bytes, sizeof bytes));
    return NULL;
}

static void uploads_to_a_busy_stream_pin_a_bounded_amount(void)
{
    weir_device *device = open_device("minimal:1");
    uploader loop = {new_stream(device), new_buffer(device, WEIR_MEMORY_DEVICE, UPLOAD_SIZE)};
    gate *closed = close_gate(loop.stream);
    pthread_t thread;
    CHECK(pthread_create(&thread, NULL, upload_in_a_loop, &loop) == 0);
    while (loop.done < UPLOADS - 1)
        sleep_for(1);
    sleep_for(50);
    const int done = loop.done;
    open_gate(closed);
    pthread_join(thread, NULL);
    weir_buffer_release(loop.buffer);
    weir_stream_release(loop.stream);
    weir_device_release(device);
    CHECK_EQUAL(done, UPLOADS - 1);
}

int main(void)
{
    RUN_ON_DEVICES(memory_stays_flat);
    CHECK(setenv("WEIR_HOST_JITTER", "1", 0) == 0);
    RUN_ON_DEVICES(sixteen_threads_share_everything);
    RUN(uploads_to_a_busy_stream_pin_a_bounded_amount);
    return tap_finish();
}
