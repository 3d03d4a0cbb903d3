/* Which method the engine picks, that limits hold on each, and what waits and what is captured. */
#include "hal/base/arithmetic.h"
#include "hal/base/thread.h"
#include "hal/core/stream.h"
#include "tests/copy/discrete.h"
#include "tests/copy/world.h"
#include "tests/support/minimal.h"

#include <stdlib.h>

enum {
    DRIVER = WEIR_COPY_BY_DRIVER,
    BATCH = WEIR_COPY_BY_DRIVER_BATCH,
    KERNEL = WEIR_COPY_BY_KERNEL,
    STAGING = WEIR_COPY_BY_STAGING,
    HOST = WEIR_COPY_BY_HOST
};

/* Rows with a gap after each on both sides, or in the source only. */
static void copy_rows(world *place, memory_kind to, memory_kind from, int64_t rows, int64_t size,
                      bool dense_dst, const weir_copy_options *options)
{
    weir_view dst = {NULL, 0, (uint32_t)size, 1, {rows}, {size + (dense_dst ? 0 : 16)}};
    weir_view src = {NULL, 0, (uint32_t)size, 1, {rows}, {size + 32}};
    dst.buffer = world_add(place, to, (size_t)(rows * dst.strides[0]))->buffer;
    src.buffer = world_add(place, from, (size_t)(rows * src.strides[0]))->buffer;
    CHECK_OK(weir_stream_copy_view(place->stream, &dst, &src, options));
    model_view_copy(place, &dst, &src);
}

static void methods_follow_the_thresholds(void)
{
    static const struct {
        memory_kind to;
        memory_kind from;
        int64_t rows;
        int64_t size;
        bool dense_dst;
        uint64_t flags;
        uint64_t methods;
    } cases[] = {
        {ON_DEVICE, ON_DEVICE, 1, 4096, false, 0, DRIVER},
        {ON_DEVICE, ON_DEVICE, 100, 4096, false, 0, KERNEL},
        {ON_DEVICE, PINNED, 100, 4096, false, 0, KERNEL},
        {ON_DEVICE, PINNED, 4, DISCRETE_BATCH_EXTENT, false, 0, BATCH},
        {PINNED, ON_DEVICE, DISCRETE_PACKED_COPY / 4096, 4096, true, 0, STAGING | KERNEL | DRIVER},
        {PINNED, ON_DEVICE, 100, DISCRETE_SHORT_EXTENT, false, WEIR_COPY_NO_KERNELS, BATCH},
        {ON_DEVICE, PINNED, 100, 8, true, WEIR_COPY_NO_KERNELS, STAGING | HOST | DRIVER},
        {ON_DEVICE, PAGEABLE, 1, 4096, false, 0, STAGING | HOST | DRIVER},
        {ON_DEVICE, PAGEABLE, 100, 8, false, 0, STAGING | HOST | KERNEL},
        {PINNED, PINNED, 100, 8, false, 0, KERNEL},
        {PINNED, PINNED, 1, DISCRETE_HOST_COPY, false, 0, HOST},
        {PINNED, PAGEABLE, 100, 8, false, 0, HOST},
        {ON_DEVICE, ON_SIBLING, 4, 4096, false, 0, DRIVER},
        {ON_DEVICE, ON_SIBLING, 100, 8, false, 0, STAGING | KERNEL},
    };
    weir_device *device = open_discrete("discrete:1");
    for (size_t i = 0; i < WR_COUNT(cases); i++) {
        world place;
        world_begin(&place, device, i);
        weir_copy_options options = plain_options(&place);
        options.flags = cases[i].flags;
        copy_rows(&place, cases[i].to, cases[i].from, cases[i].rows, cases[i].size,
                  cases[i].dense_dst, &options);
        CHECK_EQUAL(place.report.methods, cases[i].methods);
        world_end(&place);
    }
    weir_device_release(device);
}

static void runs_that_cannot_be_batched_stay_with_a_kernel(void)
{
    weir_device *device = open_discrete("discrete:1");
    world place;
    world_begin(&place, device, 1);
    const area *dst = world_add(&place, ON_DEVICE, 8 * DISCRETE_BATCH_EXTENT);
    const area *src = world_add(&place, PINNED, 8 * DISCRETE_BATCH_EXTENT);
    const weir_copy_options options = plain_options(&place);
    weir_piece pieces[8];
    for (size_t i = 0; i < WR_COUNT(pieces); i++) {
        const size_t to = i * DISCRETE_BATCH_EXTENT, from = (7 - i) * DISCRETE_BATCH_EXTENT;
        pieces[i] = (weir_piece){dst->buffer, to, src->buffer, from, DISCRETE_BATCH_EXTENT};
        memcpy(dst->model + to, src->model + from, DISCRETE_BATCH_EXTENT);
    }
    CHECK_OK(weir_stream_copy_batch(place.stream, pieces, WR_COUNT(pieces), &options));
    CHECK_EQUAL(place.report.methods, BATCH);
    world_check(&place);
    discrete_begin_capture(place.stream);
    CHECK_OK(weir_stream_copy_batch(place.stream, pieces, WR_COUNT(pieces), &options));
    discrete_run_graph();
    discrete_destroy_graph();
    CHECK_EQUAL(place.report.methods, KERNEL);
    CHECK_EQUAL(place.report.operations, 1);
    world_end(&place);
    weir_device_release(device);
}

/* Two views of the device go to pages on the host that hold both, and back. */
static void swap_long_pages(world *place, const weir_copy_options *options, bool device_is_full)
{
    enum {
        SIZE = DISCRETE_BATCH_EXTENT / 2,
        COUNT = DISCRETE_PACKED_COPY / (2 * SIZE) + 4
    };
    int32_t entries[COUNT];
    weir_view near[2];
    weir_view far[2];
    weir_pages *pages[2];
    const area *host = world_add(place, PINNED, 2 * COUNT * SIZE);
    for (size_t view = 0; view < 2; view++) {
        near[view] = (weir_view){
            world_add(place, ON_DEVICE, COUNT * SIZE)->buffer, 0, SIZE, 1, {COUNT}, {SIZE}};
        far[view] = (weir_view){host->buffer, view * SIZE, SIZE, 1, {COUNT}, {2 * SIZE}};
        for (size_t i = 0; i < COUNT; i++) {
            entries[i] = i == 5 ? -1 : (int32_t)(7 * i % COUNT);
            if (entries[i] >= 0)
                memcpy(host->model + (2 * (size_t)entries[i] + view) * SIZE,
                       world_model(place, near[view].buffer) + i * SIZE, SIZE);
        }
    }
    CHECK_OK(weir_pages_create(near, 2, 0, WEIR_NO_AXIS, &pages[0]));
    CHECK_OK(weir_pages_create(far, 2, 0, WEIR_NO_AXIS, &pages[1]));
    const weir_page_table table = {entries, .type = WEIR_S32};
    const weir_page_copy down = {sizeof down, pages[1], pages[0], .dst_table = table,
                                 .count = COUNT};
    const weir_page_copy up = {sizeof up, pages[0], pages[1], .src_table = table, .count = COUNT};
    discrete_set_full(device_is_full);
    CHECK_OK(weir_stream_copy_pages(place->stream, &down, options));
    CHECK_OK(weir_stream_zero(place->stream, near[1].buffer, 0, 5 * SIZE));
    CHECK_OK(weir_stream_copy_pages(place->stream, &up, options));
    discrete_set_full(false);
    weir_pages_release(pages[0]);
    weir_pages_release(pages[1]);
}

static void block_major_pages_are_gathered(weir_device *device)
{
    const bool discrete = strncmp(weir_device_name(device), "discrete", strlen("discrete")) == 0;
    for (unsigned round = 0; round < (discrete ? 3 : 2); round++) {
        world place;
        const bool full = discrete && round == 0;
        world_begin(&place, device, round);
        weir_copy_options options = plain_options(&place);
        options.staging_bytes = round == 1 ? DISCRETE_PACKED_COPY : 0;
        swap_long_pages(&place, &options, full);
        if (discrete)
            CHECK_EQUAL(place.report.methods & (KERNEL | BATCH), full ? KERNEL : KERNEL | BATCH);
        world_end(&place);
    }
}

static void kernels_reach_a_peer_that_is_enabled(void)
{
    weir_device *device = open_discrete("discrete:0");
    weir_device *peer = open_discrete("discrete:1");
    world place;
    world_begin(&place, device, 1);
    const weir_copy_options options = plain_options(&place);
    CHECK_OK(weir_device_enable_peer(device, peer));
    copy_rows(&place, ON_SIBLING, ON_DEVICE, 100, 8, false, &options);
    CHECK_EQUAL(place.report.methods, KERNEL);
    CHECK_EQUAL(discrete_last_descriptor().flags, WEIR_DESCRIPTOR_REMOTE_DST);
    world_end(&place);
    weir_device_release(peer);
    weir_device_release(device);
}

static void managed_memory_needs_no_staging(void)
{
    weir_device *device = open_discrete("discrete:1");
    world place;
    world_begin(&place, device, 1);
    const weir_copy_options options = plain_options(&place);
    const area *backing = world_add(&place, ON_DEVICE, 800);
    const area *pinned = world_add(&place, PINNED, 800);
    weir_view dst = {NULL, 0, 8, 2, {10, 10}, {8, 80}};
    const weir_view src = {pinned->buffer, 0, 8, 2, {10, 10}, {80, 8}};
    discrete_set_managed(true);
    CHECK_OK(weir_buffer_wrap(device, weir_buffer_device_address(backing->buffer), 800, NULL,
                              &dst.buffer));
    discrete_set_managed(false);
    CHECK_EQUAL(weir_buffer_memory(dst.buffer), WEIR_MEMORY_MANAGED);
    CHECK_OK(weir_stream_copy_view(place.stream, &dst, &src, &options));
    CHECK_EQUAL(place.report.methods, KERNEL);
    CHECK_OK(weir_stream_copy(place.stream, pinned->buffer, 0, dst.buffer, 0, 800));
    weir_buffer_release(dst.buffer);
    walk_view(&dst, backing->model, pinned->model, true);
    memcpy(pinned->model, backing->model, 800);
    world_end(&place);
    weir_device_release(device);
}

static void the_backend_chooses_its_blocks(void)
{
    weir_device *device = open_discrete("discrete:1");
    world place;
    world_begin(&place, device, 1);
    weir_copy_options options = plain_options(&place);
    copy_rows(&place, ON_DEVICE, PINNED, 100, 64, false, &options);
    CHECK_EQUAL(discrete_last_descriptor().flags, WEIR_DESCRIPTOR_REMOTE_SRC);
    CHECK_EQUAL(discrete_last_descriptor().max_multiprocessors, 0);
    options.max_multiprocessors = 7;
    copy_rows(&place, ON_DEVICE, ON_DEVICE, 1, 6400, false, &options);
    CHECK_EQUAL(discrete_last_descriptor().max_multiprocessors, 7);
    world_end(&place);
    weir_device_release(device);
}

static void a_stream_without_batches_gets_a_kernel(void)
{
    weir_device *device = open_discrete("discrete:1");
    world place;
    world_begin(&place, device, 1);
    const weir_copy_options options = plain_options(&place);
    discrete_set_batches(false);
    copy_rows(&place, ON_DEVICE, PINNED, 8, DISCRETE_BATCH_EXTENT, false, &options);
    discrete_set_batches(true);
    CHECK_EQUAL(place.report.methods, KERNEL);
    world_end(&place);
    weir_device_release(device);
}

/* Only that a copy takes long enough is checked, which no load on the machine can upset. */
static void a_cap_on_the_rate_holds_on_every_path(weir_device *device)
{
    static const memory_kind kinds[][2] = {{ON_DEVICE, ON_DEVICE}, {ON_DEVICE, PINNED},
                                           {PAGEABLE, ON_DEVICE},  {ON_DEVICE, PAGEABLE},
                                           {PINNED, PAGEABLE},     {ON_DEVICE, ON_STRANGER}};
    const uint64_t size = 1 << 20;
    const uint64_t least_ns = 10000000;
    for (unsigned seed = 0; seed < 4 * WR_COUNT(kinds); seed++) {
        weir_piece pieces[64];
        world place;
        world_begin(&place, device, seed);
        weir_copy_options options = plain_options(&place);
        options.flags = seed % 2 ? WEIR_COPY_NO_KERNELS : 0;
        options.max_bytes_per_second = size * 1000000000 / least_ns;
        const area *dst = world_add(&place, kinds[seed / 4][0], size);
        const area *src = world_add(&place, kinds[seed / 4][1], size);
        const size_t count = seed & 2 ? WR_COUNT(pieces) : 1;
        for (size_t i = 0, each = size / count; i < count; i++) {
            pieces[i] =
                (weir_piece){dst->buffer, i * each, src->buffer, size - (i + 1) * each, each};
            memcpy(dst->model + i * each, src->model + pieces[i].src_offset, each);
        }
        const uint64_t start = wr_now();
        CHECK_OK(weir_stream_copy_batch(place.stream, pieces, count, &options));
        CHECK_OK(weir_stream_synchronize(place.stream));
        CHECK(wr_now() - start >= least_ns * 3 / 4);
        CHECK(!(options.flags && (place.report.methods & KERNEL)));
        world_end(&place);
    }
}

static void staging_is_bounded(void)
{
    weir_device *device = open_discrete("discrete:1");
    world place;
    world_begin(&place, device, 1);
    weir_copy_options options = plain_options(&place);
    options.staging_bytes = 3 << 18;
    const size_t size = 24 << 20;
    const area *dst = world_add(&place, ON_DEVICE, size);
    const area *src = world_add(&place, PAGEABLE, size);
    const weir_piece piece = {dst->buffer, 0, src->buffer, 0, size};
    const size_t before = discrete_allocated(WEIR_MEMORY_PINNED);
    gate *closed = close_gate(place.stream);
    CHECK_OK(weir_stream_copy_batch(place.stream, &piece, 1, &options));
    const size_t taken = discrete_allocated(WEIR_MEMORY_PINNED) - before;
    open_gate(closed);
    memcpy(dst->model, src->model, size);
    world_end(&place);
    CHECK(taken <= size / 4);
    weir_device_release(device);
}

/* The other device fills the staging on a stream of its own, which the call has joined. */
static void queued_copies_between_devices_share_their_staging(void)
{
    weir_device *device = open_discrete("discrete:1");
    world place;
    world_begin(&place, device, 1);
    const size_t size = 1 << 20;
    const area *dst = world_add(&place, ON_DEVICE, size);
    const area *src = world_add(&place, ON_STRANGER, size);
    const size_t before = discrete_allocated(WEIR_MEMORY_PINNED);
    gate *closed = close_gate(place.stream);
    weir_status status = WEIR_OK;
    for (int copy = 0; status == WEIR_OK && copy < 20; copy++)
        status = weir_stream_copy(place.stream, dst->buffer, 0, src->buffer, 0, size);
    const size_t taken = discrete_allocated(WEIR_MEMORY_PINNED) - before;
    open_gate(closed);
    CHECK_OK(status);
    memcpy(dst->model, src->model, size);
    world_end(&place);
    CHECK(taken <= 4 * size);
    weir_device_release(device);
}

/* The stream on which the other device works is kept from one copy to the next. */
static void a_helper_passes_on_neither_a_wait_nor_a_failure(void)
{
    weir_device *device = open_discrete("discrete:1");
    world place;
    world_begin(&place, device, 1);
    const area *dst = world_add(&place, ON_STRANGER, 8);
    const area *src = world_add(&place, ON_STRANGER, 8);
    weir_stream *held = new_stream(device);
    gate *closed = close_gate(held);
    CHECK_OK(weir_stream_add_callback(held, fail_call, NULL, NULL));
    CHECK_OK(weir_stream_copy(held, dst->buffer, 0, src->buffer, 0, 4));
    CHECK_OK(weir_stream_copy(place.stream, dst->buffer, 4, src->buffer, 4, 4));
    const weir_status beside = weir_stream_synchronize_for(place.stream, UINT64_C(20000000000));
    open_gate(closed);
    CHECK_OK(beside);
    CHECK_FAILS(weir_stream_synchronize(held), WEIR_IO_ERROR, "the disk is full");
    CHECK_OK(weir_stream_clear_failure(held));
    CHECK_OK(weir_device_drain(weir_buffer_device(dst->buffer)));
    CHECK_OK(weir_stream_copy(held, dst->buffer, 0, src->buffer, 0, 4));
    CHECK_OK(weir_stream_synchronize(held));
    weir_stream_release(held);
    memcpy(dst->model, src->model, 8);
    world_end(&place);
    weir_device_release(device);
}

static void a_helper_outlasts_neither_its_device_nor_many_parents(void)
{
    weir_device *device = open_device("host");
    const size_t before = minimal_live_objects();
    weir_device *other = open_device("minimal:1");
    weir_buffer *buffer = new_buffer(other, WEIR_MEMORY_DEVICE, 8);
    weir_stream *stream = NULL;
    for (int i = 0; i < 5; i++) {
        weir_stream_release(stream);
        stream = new_stream(device);
        CHECK_OK(weir_stream_copy(stream, buffer, 0, buffer, 4, 4));
    }
    CHECK(other->peer_substreams && !other->peer_substreams->next_spare);
    CHECK_OK(weir_device_drain(device));
    weir_buffer_release(buffer);
    CHECK_OK(weir_device_drain(other));
    CHECK_OK(weir_device_drain(device));
    weir_device_release(other);
    CHECK(minimal_live_objects() <= before);
    weir_stream_release(stream);
    weir_device_release(device);
}

/* The source changes, and a buffer is released, while the copies wait behind a gate. */
static void copies_of_buffers_do_not_wait(weir_device *device)
{
    const size_t size = 300000;
    for (memory_kind kind = ON_DEVICE; kind < MEMORY_KINDS; kind++) {
        world place;
        world_begin(&place, device, kind);
        weir_copy_options options = plain_options(&place);
        options.staging_bytes = 90000;
        const area *src = world_add(&place, PAGEABLE, size);
        const area *dst = world_add(&place, PAGEABLE, size);
        area *middle = world_add(&place, kind, size);
        const weir_piece pieces[] = {{middle->buffer, 0, src->buffer, 0, size},
                                     {dst->buffer, 0, middle->buffer, 0, size}};
        gate *closed = close_gate(place.stream);
        const weir_status status = weir_stream_copy_batch(place.stream, pieces, 2, &options);
        weir_buffer_release(middle->buffer);
        free(middle->model);
        place.area_count--;
        rng_fill(&place.random, src->model, size);
        memcpy(weir_buffer_host_address(src->buffer), src->model, size);
        open_gate(closed);
        CHECK_OK(status);
        memcpy(dst->model, src->model, size);
        world_end(&place);
    }
}

enum {
    PAGES = 2000
};

typedef struct captured {
    world place;
    weir_page_copy copy;
    weir_piece pieces[PAGES];
    int32_t entries[PAGES];
} captured;

/* Pages of 8 bytes are reversed on their way up, and a batch reverses them on their way down. */
static void describe_round_trip(captured *trip, memory_kind kind)
{
    world *place = &trip->place;
    const weir_view from = {world_add(place, kind, 8 * PAGES)->buffer, 0, 8, 1, {PAGES}, {8}};
    const weir_view to = {world_add(place, ON_DEVICE, 8 * PAGES)->buffer, 0, 8, 1, {PAGES}, {8}};
    weir_buffer *back = world_add(place, kind, 8 * PAGES)->buffer;
    trip->copy = (weir_page_copy){sizeof trip->copy, .count = PAGES,
                                  .dst_table = {trip->entries, .type = WEIR_S32}};
    CHECK_OK(weir_pages_create(&to, 1, 0, WEIR_NO_AXIS, &trip->copy.dst));
    CHECK_OK(weir_pages_create(&from, 1, 0, WEIR_NO_AXIS, &trip->copy.src));
    for (size_t i = 0; i < PAGES; i++) {
        trip->entries[i] = (int32_t)(PAGES - 1 - i);
        trip->pieces[i] = (weir_piece){back, 8 * i, to.buffer, 8 * (PAGES - 1 - i), 8};
    }
}

static void replay_round_trip(world *place)
{
    const area *areas = place->areas;
    rng_fill(&place->random, areas[0].model, areas[0].size);
    memcpy(weir_buffer_host_address(areas[0].buffer), areas[0].model, areas[0].size);
    discrete_run_graph();
    memcpy(areas[2].model, areas[0].model, areas[0].size);
    for (size_t i = 0; i < PAGES; i++)
        memcpy(areas[1].model + 8 * i, areas[0].model + 8 * (PAGES - 1 - i), 8);
    world_check(place);
}

static void a_graph_owns_its_tables_and_staging(void)
{
    static captured trip;
    weir_device *device = open_discrete("discrete:1");
    for (memory_kind kind = PINNED; kind <= PAGEABLE; kind++) {
        world *place = &trip.place;
        world_begin(place, device, kind);
        describe_round_trip(&trip, kind);
        weir_copy_options options = plain_options(place);
        options.staging_bytes = 9000;
        discrete_begin_capture(place->stream);
        CHECK_OK(weir_stream_copy_pages(place->stream, &trip.copy, &options));
        CHECK_OK(weir_stream_copy_batch(place->stream, trip.pieces, PAGES, &options));
        weir_pages_release(trip.copy.dst);
        weir_pages_release(trip.copy.src);
        memset(trip.entries, 0, sizeof trip.entries);
        replay_round_trip(place);
        /* Were the graph's scratch back in the cache, this would take it. */
        copy_rows(place, ON_DEVICE, PAGEABLE, PAGES, 8, false, &options);
        world_check(place);
        replay_round_trip(place);
        discrete_destroy_graph();
        world_end(place);
    }
    weir_device_release(device);
}

static void what_waits_cannot_be_captured(void)
{
    static captured trip;
    const weir_copy_options no_kernels = {sizeof no_kernels, WEIR_COPY_NO_KERNELS};
    weir_device *device = open_discrete("discrete:1");
    world *place = &trip.place;
    char byte = 0;
    world_begin(place, device, 1);
    describe_round_trip(&trip, PINNED);
    weir_buffer *buffer =
        world_add_bytes(place, ON_DEVICE, trip.entries, sizeof trip.entries)->buffer;
    weir_buffer *stranger = world_add(place, ON_STRANGER, 8)->buffer;
    trip.copy.dst_table = (weir_page_table){.buffer = buffer, .type = WEIR_S32};
    trip.copy.count = 4;
    discrete_begin_capture(place->stream);
    const weir_status outcomes[] = {weir_stream_upload(place->stream, buffer, 0, &byte, 1),
                                    weir_stream_download(place->stream, &byte, buffer, 0, 1),
                                    weir_stream_copy(place->stream, buffer, 0, stranger, 0, 8),
                                    weir_stream_copy_pages(place->stream, &trip.copy, &no_kernels)};
    discrete_run_graph();
    discrete_destroy_graph();
    for (size_t i = 0; i < WR_COUNT(outcomes); i++)
        CHECK_EQUAL(outcomes[i], WEIR_FAILED_PRECONDITION);
    weir_pages_release(trip.copy.dst);
    weir_pages_release(trip.copy.src);
    world_end(place);
    weir_device_release(device);
}

int main(void)
{
    RUN(methods_follow_the_thresholds);
    RUN(runs_that_cannot_be_batched_stay_with_a_kernel);
    RUN_EVERYWHERE(block_major_pages_are_gathered);
    RUN(kernels_reach_a_peer_that_is_enabled);
    RUN(managed_memory_needs_no_staging);
    RUN(the_backend_chooses_its_blocks);
    RUN(a_stream_without_batches_gets_a_kernel);
    RUN_EVERYWHERE(a_cap_on_the_rate_holds_on_every_path);
    RUN(staging_is_bounded);
    RUN(queued_copies_between_devices_share_their_staging);
    RUN(a_helper_passes_on_neither_a_wait_nor_a_failure);
    RUN(a_helper_outlasts_neither_its_device_nor_many_parents);
    RUN_EVERYWHERE(copies_of_buffers_do_not_wait);
    RUN(a_graph_owns_its_tables_and_staging);
    RUN(what_waits_cannot_be_captured);
    return tap_finish();
}
