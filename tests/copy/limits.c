/* Copies at the edges: on a full device, with little staging, with a bad entry, and in a capture.
 */
#include "tests/copy/discrete.h"
#include "tests/copy/world.h"

#include <stdlib.h>

enum {
    PAGES = 2100,
    PAGE_SIZE = 2048,
    SIZE = PAGES * PAGE_SIZE
};

static int32_t entries[PAGES];

static weir_pages *pages_of(const area *layers, size_t count, uint32_t page_size)
{
    weir_view views[MAX_AREAS];
    weir_pages *pages;
    for (size_t i = 0; i < count; i++)
        views[i] =
            (weir_view){layers[i].buffer, 0, page_size, 1, {(int64_t)(layers[i].size / page_size)},
                        {page_size}};
    CHECK_OK(weir_pages_create(views, count, 0, WEIR_NO_AXIS, &pages));
    return pages;
}

/* Page i of each source goes to page entries[i]. The table is in host memory unless it is given. */
static weir_status scatter(world *place, const area *dsts, const area *srcs, size_t layers,
                           uint32_t page_size, weir_buffer *table, const weir_copy_options *options)
{
    const size_t count = dsts->size / page_size;
    weir_page_copy copy = {
        sizeof copy, pages_of(dsts, layers, page_size), pages_of(srcs, layers, page_size),
        .dst_table = {table ? NULL : entries, table, .type = WEIR_S32}, .count = count};
    const weir_status status = weir_stream_copy_pages(place->stream, &copy, options);
    weir_pages_release(copy.dst);
    weir_pages_release(copy.src);
    unsigned char *before = must_allocate(srcs->size);
    for (size_t layer = 0; status == WEIR_OK && layer < layers; layer++) {
        memcpy(before, srcs[layer].model, srcs->size);
        for (size_t i = 0; i < count; i++)
            if ((size_t)entries[i] < count)
                memcpy(dsts[layer].model + (size_t)entries[i] * page_size, before + i * page_size,
                       page_size);
    }
    free(before);
    return status;
}

static void copy_view(world *place, weir_view dst, weir_view src, const weir_copy_options *options)
{
    CHECK_OK(weir_stream_copy_view(place->stream, &dst, &src, options));
    model_view_copy(place, &dst, &src);
}

static void a_full_device_can_be_emptied(void)
{
    weir_device *device = open_discrete("discrete:1");
    world place;
    world_begin(&place, device, 1);
    for (int32_t i = 0; i < PAGES; i++)
        entries[i] = 11 * i % (PAGES - 100);
    weir_buffer *table = world_add_bytes(&place, ON_DEVICE, entries, sizeof entries)->buffer;
    const area *cache = world_add(&place, ON_DEVICE, SIZE);
    const area *pinned = world_add(&place, PINNED, SIZE);
    const area *pageable = world_add(&place, PAGEABLE, SIZE);
    const weir_copy_options chunks = {sizeof chunks, .staging_bytes = SIZE / 4};
    const weir_view rows = {cache->buffer, 0, 4, 2, {1000, 1000}, {4000, 4}};
    const weir_view columns = {cache->buffer, 0, 4, 2, {1000, 1000}, {4, 4000}};
    const weir_view outside = {pageable->buffer, 0, 4, 2, {1000, 1000}, {4000, 4}};
    discrete_set_full(true);
    const weir_status outcomes[] = {
        scatter(&place, pinned, cache, 1, PAGE_SIZE, NULL, NULL),
        scatter(&place, cache, pinned, 1, PAGE_SIZE, table, NULL),
        scatter(&place, cache, cache, 1, PAGE_SIZE, table, NULL),
        weir_stream_copy_view(place.stream, &rows, &columns, NULL),
        weir_stream_copy_view(place.stream, &outside, &columns, &chunks)};
    discrete_set_full(false);
    for (size_t i = 0; i < COUNT_OF(outcomes); i++)
        CHECK_OK(outcomes[i]);
    model_view_copy(&place, &rows, &columns);
    model_view_copy(&place, &outside, &columns);
    world_end(&place);
    weir_device_release(device);
}

static void copies_in_place_need_little_staging(weir_device *device)
{
    const weir_copy_options options = {sizeof options, .staging_bytes = 1 << 20};
    world place;
    world_begin(&place, device, 1);
    const area *layers = world_add(&place, ON_DEVICE, SIZE);
    world_add(&place, ON_DEVICE, SIZE);
    const size_t before = discrete_allocated(WEIR_MEMORY_DEVICE);
    const weir_view upper = {layers->buffer, 0, 4, 2, {PAGES - 1, 500}, {PAGE_SIZE, 4}};
    const weir_view lower = {layers->buffer, PAGE_SIZE, 4, 2, {PAGES - 1, 500}, {PAGE_SIZE, 4}};
    const weir_view mirrored = {layers->buffer, 1996, 4, 2, {PAGES - 1, 500}, {PAGE_SIZE, -4}};
    const weir_view matrices = {layers->buffer, 0, 4, 3, {16, 256, 256}, {1 << 18, 1024, 4}};
    const weir_view turned = {layers->buffer, 0, 4, 3, {16, 256, 256}, {1 << 18, 4, 1024}};
    copy_view(&place, lower, upper, &options);
    copy_view(&place, upper, lower, &options);
    copy_view(&place, upper, mirrored, &options);
    copy_view(&place, matrices, turned, &options);
    for (int32_t i = 0; i < PAGES; i++)
        entries[i] = 11 * i % (PAGES / 2);
    CHECK_OK(scatter(&place, layers, layers, 2, 2 * PAGE_SIZE, NULL, &options));
    CHECK(discrete_allocated(WEIR_MEMORY_DEVICE) - before < SIZE / 2 + SIZE / 4);
    world_end(&place);
}

/* Without kernels, each task waits to read the table, by when those before it have met the entry.
 */
static void a_bad_entry_stops_no_other_page(weir_device *device)
{
    enum {
        LAYERS = 70,
        COUNT = 6
    };
    static const memory_kind kinds[] = {PINNED, PAGEABLE, ON_STRANGER};
    for (unsigned seed = 0; seed < 2 * COUNT_OF(kinds); seed++) {
        const weir_copy_options options = {sizeof options, seed % 2 ? WEIR_COPY_NO_KERNELS : 0,
                                           .staging_bytes = 4096};
        world place;
        world_begin(&place, device, seed);
        for (size_t i = 0; i < 2 * LAYERS; i++)
            world_add(&place,
                      i < LAYERS       ? ON_DEVICE
                      : i < LAYERS + 3 ? PAGEABLE
                                       : kinds[seed / 2],
                      COUNT * 64);
        for (int32_t i = 0; i < COUNT; i++)
            entries[i] = i == 0 ? COUNT : COUNT - i;
        weir_buffer *table = world_add_bytes(&place, ON_DEVICE, entries, sizeof entries)->buffer;
        CHECK_OK(scatter(&place, place.areas, place.areas + LAYERS, LAYERS, 64, table, &options));
        CHECK_EQUAL(weir_stream_synchronize(place.stream), WEIR_OUT_OF_RANGE);
        CHECK_OK(weir_stream_clear_failure(place.stream));
        world_end(&place);
    }
}

static void a_refused_batch_adds_nothing_to_a_graph(void)
{
    weir_device *device = open_discrete("discrete:1");
    world place;
    world_begin(&place, device, 1);
    weir_buffer *ours = world_add(&place, ON_DEVICE, 64)->buffer;
    weir_buffer *theirs = world_add(&place, ON_STRANGER, 64)->buffer;
    const weir_piece pieces[] = {{ours, 0, ours, 8, 8}, {theirs, 0, ours, 16, 8}};
    discrete_begin_capture(place.stream);
    const weir_status status = weir_stream_copy_batch(place.stream, pieces, 2, NULL);
    const size_t captured = discrete_graph_size();
    discrete_run_graph();
    discrete_destroy_graph();
    CHECK_FAILS(status, WEIR_FAILED_PRECONDITION, "cannot be captured");
    CHECK_EQUAL(captured, 0);
    world_end(&place);
    weir_device_release(device);
}

/* Comparing all pairs of these layers would take many minutes. */
static void pages_can_have_very_many_layers(weir_device *device)
{
    enum {
        LAYERS = 100000
    };
    NEED(device, WEIR_DEVICE_HAS_COPY_KERNELS);
    weir_view *views = must_allocate(2 * LAYERS * sizeof *views);
    weir_page_copy copy = {sizeof copy, .count = 2};
    world place;
    world_begin(&place, device, 1);
    const area *pool = world_add(&place, ON_DEVICE, 4 * LAYERS);
    for (size_t i = 0; i < 2 * LAYERS; i++)
        views[i] = (weir_view){pool->buffer, i, 1, 1, {2}, {2 * LAYERS}};
    CHECK_OK(weir_pages_create(views, LAYERS, 0, WEIR_NO_AXIS, &copy.dst));
    CHECK_OK(weir_pages_create(views + LAYERS, LAYERS, 0, WEIR_NO_AXIS, &copy.src));
    CHECK_OK(weir_stream_copy_pages(place.stream, &copy, NULL));
    memcpy(pool->model, pool->model + LAYERS, LAYERS);
    memcpy(pool->model + 2 * LAYERS, pool->model + 3 * LAYERS, LAYERS);
    weir_pages_release(copy.dst);
    weir_pages_release(copy.src);
    free(views);
    world_end(&place);
}

int main(void)
{
    RUN(a_full_device_can_be_emptied);
    RUN_EVERYWHERE(copies_in_place_need_little_staging);
    RUN_EVERYWHERE(a_bad_entry_stops_no_other_page);
    RUN(a_refused_batch_adds_nothing_to_a_graph);
    RUN_ON_DEVICES(pages_can_have_very_many_layers);
    return tap_finish();
}
