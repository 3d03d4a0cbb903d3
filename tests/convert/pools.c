/* Host pools for a cache: those that weir allocates, and those that are wrapped layer by layer. */
#include "tests/copy/world.h"

enum {
    LAYERS = 8,
    PAGES = 24,
    PAGE_SIZE = 4096, /* Too short for the driver, unless the layers go together. */
    POOL_SIZE = LAYERS * PAGES * PAGE_SIZE
};

/* Each layer is a buffer of (K or V, page, slot, channel), with its channels outermost. */
static weir_pages *new_cache(world *place)
{
    weir_view views[LAYERS];
    weir_pages *cache;
    for (size_t layer = 0; layer < LAYERS; layer++)
        views[layer] = (weir_view){world_add(place, ON_DEVICE, POOL_SIZE / LAYERS)->buffer,
                                   0,
                                   2,
                                   4,
                                   {2, PAGES, 16, 64},
                                   {PAGES * 2048, 2048, 2, 32}};
    CHECK_OK(weir_pages_create(views, LAYERS, 1, 2, &cache));
    return cache;
}

static void a_pool_is_block_major_in_the_order_of_its_cache(weir_device *device)
{
    world place;
    world_begin(&place, device, 0);
    weir_pages *cache = new_cache(&place);
    for (uint32_t size = 0; size < 2; size++) {
        const int64_t unit = size != 0 ? size : 2;
        weir_pages *pool;
        weir_view view;
        CHECK_OK(weir_pages_allocate_host_pool(cache, 5, size, &pool));
        CHECK_OK(weir_pages_view(pool, 3, &view));
        CHECK_EQUAL(weir_buffer_memory(view.buffer), WEIR_MEMORY_PINNED);
        CHECK_EQUAL(weir_buffer_size(view.buffer), 5 * LAYERS * 2048 * unit);
        CHECK_EQUAL(view.offset, 3 * 2048 * unit);
        CHECK_EQUAL(view.element_size, unit);
        CHECK_EQUAL(view.rank, 4);
        const int64_t shape[] = {2, 5, 16, 64};
        const int64_t strides[] = {1024 * unit, LAYERS * 2048 * unit, unit, 16 * unit};
        CHECK_BYTES(view.shape, shape, sizeof shape);
        CHECK_BYTES(view.strides, strides, sizeof strides);
        CHECK_FAILS(weir_pages_view(pool, LAYERS, &view), WEIR_OUT_OF_RANGE, "no view 8");
        weir_pages_release(pool);
    }
    weir_pages *none;
    CHECK_FAILS(weir_pages_allocate_host_pool(cache, 0, 0, &none), WEIR_INVALID_ARGUMENT,
                "one page");
    CHECK_FAILS(weir_pages_allocate_host_pool(cache, SIZE_MAX / 4, 0, &none), WEIR_OUT_OF_MEMORY,
                "more bytes");
    weir_pages_release(cache);
    world_end(&place);
}

static void views_of_different_types_stay_aligned(weir_device *device)
{
    weir_buffer *buffer = new_buffer(device, WEIR_MEMORY_DEVICE, 64);
    const weir_view views[] = {{buffer, 0, 1, 2, {2, 3}, {3, 1}},
                               {buffer, 8, 4, 1, {2}, {4}},
                               {buffer, 16, 1, 1, {2}, {1}}};
    weir_pages *cache;
    weir_pages *pool;
    weir_view view;
    CHECK_OK(weir_pages_create(views, COUNT_OF(views), 0, WEIR_NO_AXIS, &cache));
    CHECK_OK(weir_pages_allocate_host_pool(cache, 7, 0, &pool));
    CHECK_OK(weir_pages_view(pool, 1, &view));
    CHECK_EQUAL(view.offset, 4);
    CHECK_EQUAL(view.strides[0], 12);
    weir_pages_release(pool);
    weir_pages_release(cache);
    weir_buffer_release(buffer);
}

/* Swaps all pages out in reverse, clears the cache, and swaps them in. Returns how the last went.
 */
static weir_copy_report swap_out_and_in(world *place, weir_pages *cache, weir_pages *pool)
{
    int32_t entries[PAGES];
    for (int32_t i = 0; i < PAGES; i++)
        entries[i] = PAGES - 1 - i;
    const weir_page_table table = {entries, .type = WEIR_S32};
    const weir_page_copy out = {sizeof out, pool, cache, .dst_table = table, .count = PAGES * 16};
    const weir_page_copy in = {sizeof in, cache, pool, .src_table = table, .count = PAGES * 16};
    const weir_copy_options options = plain_options(place);
    CHECK_OK(weir_stream_copy_pages(place->stream, &out, &options));
    for (size_t layer = 0; layer < LAYERS; layer++)
        CHECK_OK(
            weir_stream_zero(place->stream, place->areas[layer].buffer, 0, POOL_SIZE / LAYERS));
    CHECK_OK(weir_stream_copy_pages(place->stream, &in, &options));
    world_check(place);
    return place->report;
}

/* As a framework's tensors are imported: each view has a buffer of just the bytes that it spans. */
static weir_pages *wrap_one_by_one(weir_device *device, const weir_pages *pool)
{
    weir_view views[LAYERS];
    weir_pages *wrapped;
    for (size_t layer = 0; layer < LAYERS; layer++) {
        weir_view *view = &views[layer];
        CHECK_OK(weir_pages_view(pool, layer, view));
        CHECK_OK(weir_buffer_wrap(device,
                                  (char *)weir_buffer_host_address(view->buffer) + view->offset,
                                  POOL_SIZE - (LAYERS - 1) * PAGE_SIZE, NULL, &view->buffer));
        view->offset = 0;
    }
    CHECK_OK(weir_pages_create(views, LAYERS, 1, 2, &wrapped));
    for (size_t layer = 0; layer < LAYERS; layer++)
        weir_buffer_release(views[layer].buffer);
    return wrapped;
}

static void layers_that_are_wrapped_one_by_one_go_as_a_pool_does(weir_device *device)
{
    world place;
    weir_pages *pool;
    world_begin(&place, device, 0);
    weir_pages *cache = new_cache(&place);
    CHECK_OK(weir_pages_allocate_host_pool(cache, PAGES, 0, &pool));
    weir_pages *wrapped = wrap_one_by_one(device, pool);
    const weir_copy_report by_layer = swap_out_and_in(&place, cache, wrapped);
    const weir_copy_report whole = swap_out_and_in(&place, cache, pool);
    if (strncmp(weir_device_name(device), "discrete", strlen("discrete")) == 0) {
        CHECK(whole.methods & WEIR_COPY_BY_DRIVER_BATCH);
        CHECK_EQUAL(by_layer.methods, whole.methods);
        CHECK_EQUAL(by_layer.operations, whole.operations);
    }
    weir_pages_release(wrapped);
    weir_pages_release(pool);
    weir_pages_release(cache);
    world_end(&place);
}

int main(void)
{
    RUN_ON_DEVICES(a_pool_is_block_major_in_the_order_of_its_cache);
    RUN_ON_DEVICES(views_of_different_types_stay_aligned);
    RUN_EVERYWHERE(layers_that_are_wrapped_one_by_one_go_as_a_pool_does);
    return tap_finish();
}
