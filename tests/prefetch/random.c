/* Random programs on a prefetcher, against plain arrays, under the race checker. Each read is
 * copied to a log, so that the host never waits for a stream before the end. */
#include "tests/support/random.h"
#include "tests/prefetch/rig.h"

#include <pthread.h>

enum {
    ITEMS = 10,
    PARTS = 4,
    PART = 700,
    CAPACITY = PARTS * PART,
    STREAMS = 3,
    HOLDS = 3,
    STEPS = 250
};

typedef struct model_item {
    uint8_t bytes[CAPACITY];
    size_t size;
    size_t capacity;
    weir_buffer *parts[PARTS];
    size_t part_count;
} model_item;

typedef struct hold {
    size_t item;
    weir_stream *stream; /* NULL for the host. */
    weir_view view;
} hold;

typedef struct trial {
    prefetch_rig r;
    rng random;
    weir_stream *streams[STREAMS];
    model_item items[ITEMS];
    hold holds[HOLDS];
    size_t hold_count;
    size_t latest; /* The item that was acquired last. */
    weir_buffer *log;
    uint8_t expected[STEPS * CAPACITY];
    size_t logged;
    uint64_t written;
} trial;

static weir_buffer *add_part(trial *t, model_item *item)
{
    const size_t size = rng_chance(&t->random, 10) ? 0 : 1 + rng_below(&t->random, PART);
    const weir_memory memory =
        rng_chance(&t->random, 85) ? WEIR_MEMORY_PINNED : WEIR_MEMORY_PAGEABLE;
    weir_buffer *part = new_buffer(t->r.device, memory, size);
    rng_fill(&t->random, item->bytes + item->capacity, size);
    write_buffer(part, 0, item->bytes + item->capacity, size);
    item->capacity += size;
    return item->parts[item->part_count++] = part;
}

static size_t count_holds(const trial *t, size_t item)
{
    size_t count = 0;
    for (size_t i = 0; i < t->hold_count; i++)
        count += t->holds[i].item == item;
    return count;
}

static uint8_t *host_address(weir_view view)
{
    return (uint8_t *)weir_buffer_host_address(view.buffer) + view.offset;
}

static void read_held(trial *t, const hold *held)
{
    const model_item *item = &t->items[held->item];
    if (held->stream)
        CHECK_OK(weir_stream_copy(held->stream, t->log, t->logged, held->view.buffer,
                                  held->view.offset, item->size));
    else
        write_buffer(t->log, t->logged, host_address(held->view), item->size);
    memcpy(t->expected + t->logged, item->bytes, item->size);
    t->logged += item->size;
}

static void write_held(trial *t, const hold *held)
{
    model_item *item = &t->items[held->item];
    const size_t offset =
        rng_chance(&t->random, 50) ? item->size : rng_below(&t->random, item->size + 1);
    const size_t size = rng_below(&t->random, item->capacity - offset + 1);
    const uint8_t value = (uint8_t)rng_next(&t->random);
    if (held->stream)
        CHECK_OK(weir_stream_fill8(held->stream, held->view.buffer, held->view.offset + offset,
                                   size, value));
    else
        memset(host_address(held->view) + offset, value, size);
    CHECK_OK(weir_prefetcher_write_back(t->r.prefetcher, held->item, held->stream, offset, size));
    memset(item->bytes + offset, value, size);
    item->size = WR_MAX(item->size, offset + size);
    t->written += size;
}

static void acquire(trial *t)
{
    const unsigned way = rng_below(&t->random, 10);
    t->latest = way < 6   ? (t->latest + 1) % ITEMS
                : way < 8 ? t->latest
                          : rng_below(&t->random, ITEMS);
    const bool by_host = weir_buffer_host_address(t->r.memory) && rng_chance(&t->random, 15);
    hold held = {t->latest, by_host ? NULL : t->streams[rng_below(&t->random, STREAMS)]};
    const weir_status status =
        weir_prefetcher_acquire_item(t->r.prefetcher, held.item, held.stream, &held.view);
    if (status == WEIR_OUT_OF_MEMORY && t->hold_count > 0)
        return;
    CHECK_OK(status);
    CHECK_EQUAL(held.view.offset % 256, 0);
    CHECK_EQUAL(held.view.shape[0], t->items[held.item].capacity);
    if (count_holds(t, held.item) == 0 && rng_chance(&t->random, 30))
        write_held(t, &held);
    t->holds[t->hold_count++] = held;
}

static void release(trial *t)
{
    hold *held = &t->holds[rng_below(&t->random, t->hold_count)];
    read_held(t, held);
    CHECK_OK(weir_prefetcher_release_item(t->r.prefetcher, held->item, held->stream));
    *held = t->holds[--t->hold_count];
}

/* Tells the checker that the host is about to touch an item's buffers. */
static void declare_parts(const trial *t, const model_item *item, weir_access access)
{
    for (size_t i = 0; i < item->part_count; i++) {
        const int64_t size = (int64_t)weir_buffer_size(item->parts[i]);
        const weir_use use = {{item->parts[i], 0, 1, 1, {size}, {1}}, access};
        CHECK_OK(weir_device_record_host_use(t->r.device, "the test", &use, 1));
    }
}

static void change_on_host(trial *t, size_t number)
{
    model_item *item = &t->items[number];
    CHECK_OK(weir_prefetcher_synchronize(t->r.prefetcher));
    declare_parts(t, item, WEIR_WRITE);
    rng_fill(&t->random, item->bytes, item->capacity);
    for (size_t i = 0, at = 0; i < item->part_count; at += weir_buffer_size(item->parts[i++]))
        write_buffer(item->parts[i], 0, item->bytes + at, weir_buffer_size(item->parts[i]));
    CHECK_OK(weir_prefetcher_invalidate_item(t->r.prefetcher, number));
}

static size_t random_memory(rng *random)
{
    return CAPACITY + rng_below(random, rng_chance(random, 50) ? CAPACITY : 4 * CAPACITY);
}

static void rearrange(trial *t)
{
    const size_t number = rng_below(&t->random, ITEMS);
    model_item *item = &t->items[number];
    const unsigned way = rng_below(&t->random, 5);
    if (way == 0 && item->part_count < PARTS) {
        CHECK_OK(weir_prefetcher_extend_item(t->r.prefetcher, number, add_part(t, item)));
    } else if (way == 1) {
        const size_t size = rng_below(&t->random, CAPACITY);
        CHECK_OK(weir_prefetcher_truncate_item(t->r.prefetcher, number, size));
        item->size = WR_MIN(item->size, size);
    } else if (way == 2) {
        change_on_host(t, number);
    } else if (way == 3) {
        weir_buffer_release(t->r.memory);
        t->r.memory = new_buffer(t->r.device, WEIR_MEMORY_DEVICE, random_memory(&t->random));
        CHECK_OK(weir_prefetcher_set_memory(t->r.prefetcher, t->r.memory));
    } else {
        size_t order[2 * ITEMS];
        for (size_t i = 0; i < WR_COUNT(order); i++)
            order[i] = rng_chance(&t->random, 80) ? i % ITEMS : rng_below(&t->random, ITEMS);
        CHECK_OK(
            weir_prefetcher_expect(t->r.prefetcher, order, rng_below(&t->random, WR_COUNT(order))));
    }
}

static void start(trial *t, weir_device *device)
{
    t->r = rig_start(device, random_memory(&t->random));
    t->log = new_buffer(device, WEIR_MEMORY_PINNED, sizeof t->expected);
    for (size_t i = 0; i < STREAMS; i++)
        t->streams[i] = new_stream(device);
    for (model_item *item = t->items; item < t->items + ITEMS; item++) {
        size_t number;
        for (size_t count = rng_below(&t->random, PARTS); count > 0; count--)
            add_part(t, item);
        item->size = item->capacity;
        CHECK_OK(weir_prefetcher_add_item(t->r.prefetcher, item->parts, item->part_count, &number));
    }
}

static void finish(trial *t)
{
    CHECK_OK(weir_prefetcher_synchronize(t->r.prefetcher));
    for (const model_item *item = t->items; item < t->items + ITEMS; item++) {
        uint8_t bytes[CAPACITY];
        declare_parts(t, item, WEIR_READ);
        for (size_t i = 0, at = 0; i < item->part_count; i++) {
            read_buffer(item->parts[i], 0, bytes + at, weir_buffer_size(item->parts[i]));
            at += weir_buffer_size(item->parts[i]);
            weir_buffer_release(item->parts[i]);
        }
        CHECK_BYTES(bytes, item->bytes, item->size);
    }
    for (size_t i = 0; i < STREAMS; i++) {
        CHECK_OK(weir_stream_synchronize(t->streams[i]));
        weir_stream_release(t->streams[i]);
    }
    CHECK_BYTES(weir_buffer_host_address(t->log), t->expected, t->logged);
    CHECK_EQUAL(rig_info(&t->r).bytes_written_back, t->written);
    CHECK(t->logged > 0);
    weir_buffer_release(t->log);
    rig_finish(&t->r);
}

static void any_order_reads_the_right_bytes(weir_device *device)
{
    static trial t;
    for (unsigned seed = 0; seed < tap_cases(60); seed++) {
        tap_context("seed %u", seed);
        t = (trial){.random = {seed}};
        start(&t, device);
        for (unsigned step = 0; step < STEPS; step++) {
            if (t.hold_count == 0 && rng_chance(&t.random, 10))
                rearrange(&t);
            else if (t.hold_count == 0 || (t.hold_count < HOLDS && rng_chance(&t.random, 30)))
                acquire(&t);
            else
                release(&t);
        }
        while (t.hold_count > 0)
            release(&t);
        finish(&t);
    }
}

typedef struct worker {
    prefetch_rig r; /* With a stream of its own. */
    rng random;
    pthread_t thread;
} worker;

static void *work(void *argument)
{
    worker *self = argument;
    for (unsigned step = 0; step < tap_cases(300); step++)
        rig_check(&self->r,
                  rng_chance(&self->random, 70) ? step % 20 : rng_below(&self->random, 20));
    return NULL;
}

static void threads_share_a_prefetcher(weir_device *device)
{
    worker workers[3];
    prefetch_rig r = rig_start(device, (size_t)8 * 512);
    while (r.item_count < 20)
        rig_add(&r, 512);
    for (size_t i = 0; i < WR_COUNT(workers); i++) {
        workers[i] = (worker){r, {i}};
        workers[i].r.stream = new_stream(device);
        CHECK_EQUAL(pthread_create(&workers[i].thread, NULL, work, &workers[i]), 0);
    }
    for (size_t i = 0; i < WR_COUNT(workers); i++) {
        pthread_join(workers[i].thread, NULL);
        weir_stream_release(workers[i].r.stream);
    }
    rig_finish(&r);
}

int main(void)
{
    RUN_ON_DEVICES(any_order_reads_the_right_bytes);
    RUN_ON_DEVICES(threads_share_a_prefetcher);
    return tap_finish();
}
