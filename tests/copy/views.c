/* Plain and strided copies, against a naive copy. */
#include "tests/copy/world.h"

#include <stdlib.h>

static bool has_kernels(weir_device *device)
{
    int64_t answer;
    return weir_device_query(device, WEIR_DEVICE_HAS_COPY_KERNELS, &answer) == WEIR_OK && answer;
}

static void copy_view(world *place, const weir_view *dst, const weir_view *src,
                      const weir_copy_options *options)
{
    CHECK_OK(weir_stream_copy_view(place->stream, dst, src, options));
    model_view_copy(place, dst, src);
}

static void plain_copies_between_all_kinds(weir_device *device)
{
    for (unsigned pair = 0; pair < MEMORY_KINDS * MEMORY_KINDS; pair++) {
        world place;
        world_begin(&place, device, pair);
        const area *dst = world_add(&place, (memory_kind)(pair / MEMORY_KINDS), 70000);
        const area *src = world_add(&place, (memory_kind)(pair % MEMORY_KINDS), 70000);
        for (unsigned i = 0; i < 6; i++) {
            const area *from = i % 2 ? dst : src;
            const size_t size = i == 0 ? 0 : rng_below(&place.random, i < 3 ? 100 : 60000);
            const size_t to_offset = rng_below(&place.random, dst->size - size + 1);
            const size_t from_offset = rng_below(&place.random, from->size - size + 1);
            CHECK_OK(weir_stream_copy(place.stream, dst->buffer, to_offset, from->buffer,
                                      from_offset, size));
            memmove(dst->model + to_offset, from->model + from_offset, size);
        }
        world_end(&place);
    }
}

static void overlap_is_found_through_slices(weir_device *device)
{
    world place;
    weir_buffer *slice;
    world_begin(&place, device, 1);
    const area *whole = world_add(&place, ON_DEVICE, 1 << 21);
    CHECK_OK(weir_buffer_slice(whole->buffer, 7, whole->size - 7, &slice));
    CHECK_OK(weir_stream_copy(place.stream, slice, 0, whole->buffer, 0, whole->size - 7));
    weir_buffer_release(slice);
    memmove(whole->model + 7, whole->model, whole->size - 7);
    world_end(&place);
}

static weir_view random_shape(rng *random, int64_t elements)
{
    static const uint32_t sizes[] = {1, 1, 2, 2, 4, 4, 8, 16};
    weir_view view = {.rank = rng_below(random, rng_chance(random, 90) ? 6 : WEIR_MAX_RANK + 1)};
    view.element_size = rng_chance(random, 85) ? sizes[rng_below(random, COUNT_OF(sizes))]
                                               : 1 + rng_below(random, 40);
    for (uint32_t axis = 0; axis < view.rank; axis++) {
        const int64_t most = view.rank > 5 ? 3 : rng_chance(random, 40) ? 5 : 300;
        int64_t extent = rng_between(random, 1, LESSER(elements, most));
        if (extent > 16 && rng_chance(random, 50))
            extent = extent / 16 * 16;
        elements /= extent;
        view.shape[axis] = rng_below(random, 300) == 0 ? 0 : extent;
    }
    return view;
}

/* The driver takes a call for each element of some views, so those are kept small. */
static void copy_random_view(world *place, bool in_one_buffer)
{
    const weir_copy_options options = random_options(place);
    const memory_kind kinds[] = {random_kind(place), random_kind(place)};
    const bool fast = has_kernels(place->device) && !(options.flags & WEIR_COPY_NO_KERNELS) &&
                      kinds[0] <= PAGEABLE && kinds[1] <= PAGEABLE;
    weir_view dst = random_shape(&place->random, fast ? 100000 : 3000);
    weir_view src = dst;
    const size_t dst_size = random_layout(&place->random, &dst, false);
    const size_t src_size = random_layout(&place->random, &src, true);
    dst.buffer =
        world_add(place, kinds[0], in_one_buffer ? GREATER(dst_size, src_size) : dst_size)->buffer;
    src.buffer = in_one_buffer ? dst.buffer : world_add(place, kinds[1], src_size)->buffer;
    copy_view(place, &dst, &src, &options);
}

static void random_views(weir_device *device)
{
    for (unsigned seed = 0; seed < tap_cases(500); seed++) {
        world place;
        world_begin(&place, device, seed);
        copy_random_view(&place, seed % 5 == 0);
        world_end(&place);
    }
}

typedef struct permutation {
    uint32_t element_size;
    uint32_t rank;
    int64_t shape[8];
    uint32_t order[8];
} permutation;

static void copy_permuted(world *place, const permutation *change, memory_kind to, memory_kind from)
{
    weir_view src = {.element_size = change->element_size, .rank = change->rank};
    weir_view dst;
    memcpy(src.shape, change->shape, sizeof change->shape);
    const size_t size = view_size(&src);
    CHECK_OK(weir_view_dense(world_add(place, from, size)->buffer, 0, src.element_size, src.rank,
                             change->shape, &src));
    CHECK_OK(weir_view_permute(&src, change->order));
    CHECK_OK(weir_view_dense(world_add(place, to, size + 512)->buffer, 256, src.element_size,
                             src.rank, src.shape, &dst));
    copy_view(place, &dst, &src, NULL);
}

/* Small cousins of the changes that models make, large enough for several tiles and threads. */
static void common_layout_changes(weir_device *device)
{
    static const permutation changes[] = {
        {4, 2, {512, 640}, {1, 0}},
        {2, 2, {1024, 384}, {1, 0}},
        {1, 2, {768, 1024}, {1, 0}},
        {8, 2, {130, 257}, {1, 0}},
        {16, 2, {70, 129}, {1, 0}},
        {4, 2, {511, 513}, {1, 0}},
        {2, 2, {333, 517}, {1, 0}},
        {1, 2, {1001, 443}, {1, 0}},
        {2, 4, {2, 64, 24, 24}, {0, 2, 3, 1}},
        {2, 4, {2, 40, 8, 128}, {0, 2, 1, 3}},
        {4, 6, {6, 5, 7, 4, 9, 10}, {5, 3, 1, 4, 0, 2}},
        {1, 8, {3, 4, 5, 2, 3, 4, 5, 6}, {7, 5, 3, 1, 6, 4, 2, 0}},
    };
    for (size_t i = 0; i < COUNT_OF(changes); i++) {
        world place;
        world_begin(&place, device, i);
        copy_permuted(&place, &changes[i], ON_DEVICE, ON_DEVICE);
        copy_permuted(&place, &changes[i], i % 2 ? ON_DEVICE : PINNED,
                      i % 2 ? PAGEABLE : ON_DEVICE);
        world_end(&place);
    }
}

static void pixels_to_planes_and_back(weir_device *device)
{
    for (uint32_t seed = 0; seed < 4 * 4 * 2; seed++) {
        const uint32_t size = 1U << seed % 4;
        const int64_t channels = 2 + seed / 4 % 4;
        const int64_t width = seed / 16 ? 64 : 53;
        world place;
        world_begin(&place, device, seed);
        copy_permuted(&place, &(permutation){size, 4, {2, 48, width, channels}, {0, 3, 1, 2}},
                      ON_DEVICE, ON_DEVICE);
        copy_permuted(&place, &(permutation){size, 4, {2, channels, 48, width}, {0, 2, 3, 1}},
                      ON_DEVICE, ON_DEVICE);
        world_end(&place);
    }
}

static void long_rows_and_shifts(weir_device *device)
{
    for (unsigned seed = 0; seed < 6; seed++) {
        world place;
        world_begin(&place, device, seed);
        weir_copy_options options = plain_options(&place);
        options.staging_bytes = 200000;
        weir_view dst = {NULL, 3, 1, 2, {3, 600001}, {600100, 1}};
        weir_view src = {NULL, 1300000, 1, 2, {3, 600001}, {-600050, 1}};
        dst.buffer = world_add(&place, (memory_kind)(seed % 3), 2000000)->buffer;
        src.buffer = world_add(&place, seed < 3 ? PAGEABLE : ON_DEVICE, 2000000)->buffer;
        copy_view(&place, &dst, &src, &options);
        dst.rank = 1;
        dst.shape[0] = 1500000;
        dst.strides[0] = 1;
        src = dst;
        (seed < 3 ? &src : &dst)->offset += 70001;
        copy_view(&place, &dst, &src, &options);
        world_end(&place);
    }
}

enum {
    HUGE_ROWS = 65600,
    HUGE_COLUMNS = 65537
};

/* Element (i, j) of the source is byte i + 3j of a short buffer. */
static void check_huge(weir_buffer *buffer, const unsigned char *bytes, bool transposed)
{
    const size_t rows = transposed ? HUGE_COLUMNS : HUGE_ROWS;
    const size_t columns = transposed ? HUGE_ROWS : HUGE_COLUMNS;
    unsigned char *actual = must_allocate(2 * columns);
    unsigned char *expected = actual + columns;
    for (size_t row = 0; row < rows; row += row < rows - 700 ? 509 : 1) {
        read_buffer(buffer, row * columns, actual, columns);
        for (size_t column = 0; column < columns; column++)
            expected[column] = bytes[transposed ? column + 3 * row : row + 3 * column];
        CHECK_BYTES(actual, expected, columns);
    }
    free(actual);
}

static void more_than_four_billion_elements(weir_device *device)
{
    const size_t size = (size_t)HUGE_ROWS * HUGE_COLUMNS;
    int64_t free_memory = 0;
    int64_t modules = 0;
    NEED(device, WEIR_DEVICE_HAS_COPY_KERNELS);
    (void)weir_device_query(device, WEIR_DEVICE_FREE_MEMORY, &free_memory);
    (void)weir_device_query(device, WEIR_DEVICE_HAS_MODULES, &modules);
    if ((size_t)free_memory < 3 * size)
        tap_skip("it needs %zu GB of free memory", 3 * size / 1000000000);
    if (tap_cases(100) < (modules ? 100U : 101U))
        tap_skip("it takes long; raise WEIR_TEST_EFFORT above 100");

    world place;
    world_begin(&place, device, 1);
    const area *bytes = world_add(&place, ON_DEVICE, HUGE_ROWS + 3 * HUGE_COLUMNS);
    const weir_view pattern = {bytes->buffer, 0, 1, 2, {HUGE_ROWS, HUGE_COLUMNS}, {1, 3}};
    weir_view dense = {NULL, 0, 1, 2, {HUGE_ROWS, HUGE_COLUMNS}, {HUGE_COLUMNS, 1}};
    weir_view turned = {NULL, 0, 1, 2, {HUGE_ROWS, HUGE_COLUMNS}, {1, HUGE_ROWS}};
    dense.buffer = new_buffer(device, WEIR_MEMORY_DEVICE, size);
    turned.buffer = new_buffer(device, WEIR_MEMORY_DEVICE, size);
    CHECK_OK(weir_stream_copy_view(place.stream, &dense, &pattern, NULL));
    CHECK_OK(weir_stream_copy_view(place.stream, &turned, &dense, NULL));
    world_check(&place);
    check_huge(dense.buffer, bytes->model, false);
    check_huge(turned.buffer, bytes->model, true);
    weir_buffer_release(dense.buffer);
    weir_buffer_release(turned.buffer);
    world_end(&place);
}

static void wrong_copies_are_refused(weir_device *device)
{
    static unsigned char constant[64];
    const weir_wrap_options read_only = {sizeof read_only, WEIR_BUFFER_READ_ONLY};
    weir_buffer *fixed;
    world place;
    world_begin(&place, device, 1);
    weir_stream *stream = place.stream;
    weir_buffer *a = world_add(&place, ON_DEVICE, 64)->buffer;
    weir_buffer *b = world_add(&place, ON_DEVICE, 64)->buffer;
    CHECK_OK(weir_buffer_wrap(device, constant, sizeof constant, &read_only, &fixed));
    CHECK_FAILS(weir_stream_copy(NULL, a, 0, b, 0, 1), WEIR_INVALID_ARGUMENT, "stream");
    CHECK_FAILS(weir_stream_copy(stream, a, 0, NULL, 0, 1), WEIR_INVALID_ARGUMENT, "source");
    CHECK_FAILS(weir_stream_copy(stream, a, 60, b, 0, 5), WEIR_OUT_OF_RANGE, "destination");
    CHECK_FAILS(weir_stream_copy(stream, a, 0, b, SIZE_MAX, 2), WEIR_OUT_OF_RANGE, "source");
    CHECK_FAILS(weir_stream_copy(stream, fixed, 0, b, 0, 1), WEIR_INVALID_ARGUMENT, "read-only");

    const weir_view src = {b, 0, 4, 2, {2, 3}, {12, 4}};
    const struct {
        weir_view dst;
        weir_status status;
        const char *words;
    } wrong[] = {
        {{a, 0, 2, 2, {2, 3}, {12, 4}}, WEIR_INVALID_ARGUMENT, "elements of 2 bytes"},
        {{a, 0, 4, 2, {3, 2}, {8, 4}}, WEIR_INVALID_ARGUMENT, "[3,2], and the source [2,3]"},
        {{a, 0, 4, 2, {2, 3}, {8, 4}}, WEIR_INVALID_ARGUMENT, "overlap"},
        {{a, 0, 4, 2, {2, 3}, {0, 4}}, WEIR_INVALID_ARGUMENT, "overlap"},
        {{a, 0, 4, 2, {2, 3}, {-12, 4}}, WEIR_OUT_OF_RANGE, "destination"},
        {{a, 44, 4, 2, {2, 3}, {12, 4}}, WEIR_OUT_OF_RANGE, "destination"},
        {{fixed, 0, 4, 2, {2, 3}, {12, 4}}, WEIR_INVALID_ARGUMENT, "read-only"},
    };
    for (size_t i = 0; i < COUNT_OF(wrong); i++)
        CHECK_FAILS(weir_stream_copy_view(stream, &wrong[i].dst, &src, NULL), wrong[i].status,
                    wrong[i].words);
    const weir_copy_options unknown = {sizeof unknown, 1 << 20};
    CHECK(weir_stream_copy_view(stream, &src, &src, &unknown) != WEIR_OK);
    weir_buffer_release(fixed);
    world_end(&place);
}

/* A view of a random shape like that of `like`, somewhere in one of the world's first buffers. */
static weir_view view_in_world(world *place, weir_view like, size_t buffers, bool may_repeat)
{
    const area *home = &place->areas[rng_below(&place->random, buffers)];
    const size_t size = random_layout(&place->random, &like, may_repeat);
    CHECK(size <= home->size);
    like.buffer = home->buffer;
    like.offset += rng_below(&place->random, home->size - size + 1);
    return like;
}

static weir_view random_small_shape(rng *random, uint32_t largest_element)
{
    weir_view view = {.element_size = 1 + rng_below(random, largest_element),
                      .rank = rng_below(random, 4)};
    for (uint32_t axis = 0; axis < view.rank; axis++)
        view.shape[axis] = rng_chance(random, 3) ? 0 : rng_between(random, 1, 5);
    return view;
}

static void a_batch_of_views_is_one_copy_after_another(weir_device *device)
{
    static weir_view dsts[1500];
    static weir_view srcs[COUNT_OF(dsts)];
    for (unsigned seed = 0; seed < tap_cases(40); seed++) {
        world place;
        world_begin(&place, device, seed);
        const size_t count = seed == 1 ? COUNT_OF(dsts) : rng_below(&place.random, 60);
        for (size_t i = 0; i < 3; i++)
            world_add(&place, random_kind(&place), seed % 2 ? 400000 : 12000);
        for (size_t i = 0; i < count; i++) {
            const weir_view shape = random_small_shape(&place.random, 8);
            dsts[i] = view_in_world(&place, shape, 3, false);
            srcs[i] = view_in_world(&place, shape, 3, true);
            model_view_copy(&place, &dsts[i], &srcs[i]);
        }
        const weir_copy_options options = random_options(&place);
        CHECK_OK(weir_stream_copy_views(place.stream, dsts, srcs, count, &options));
        world_end(&place);
    }
}

/* The columns of a matrix interleave, and the last pair reads what the first wrote. */
static void interleaved_views_share_launches(weir_device *device)
{
    enum {
        AT_ONCE = 16 /* Views that one launch can take. */
    };
    weir_view dsts[AT_ONCE + 1];
    weir_view srcs[COUNT_OF(dsts)];
    world place;
    world_begin(&place, device, 1);
    weir_buffer *matrix = world_add(&place, ON_DEVICE, 50 * 256)->buffer;
    for (size_t i = 0; i < COUNT_OF(dsts); i++) {
        dsts[i] = (weir_view){matrix, 4 * i, 4, 1, {50}, {256}};
        srcs[i] = (weir_view){matrix, i < AT_ONCE ? 128 + 4 * i : 0, 4, 1, {50}, {256}};
    }
    const weir_copy_options options = plain_options(&place);
    for (size_t count = COUNT_OF(dsts); count >= AT_ONCE; count--) {
        CHECK_OK(weir_stream_copy_views(place.stream, dsts, srcs, count, &options));
        for (size_t i = 0; i < count; i++)
            model_view_copy(&place, &dsts[i], &srcs[i]);
        world_check(&place);
    }
    CHECK(place.report.methods != WEIR_COPY_BY_KERNEL || place.report.operations == 1);
    CHECK_OK(weir_views_check_disjoint(dsts, COUNT_OF(dsts)));
    dsts[11].offset = dsts[7].offset + 1;
    dsts[11].element_size = 1;
    CHECK_FAILS(weir_views_check_disjoint(dsts, COUNT_OF(dsts)), WEIR_INVALID_ARGUMENT,
                "views 7 and 11 overlap");
    srcs[3].shape[0]--;
    CHECK_FAILS(weir_stream_copy_views(place.stream, dsts, srcs, 5, NULL), WEIR_INVALID_ARGUMENT,
                "pair 3: the destination has the shape [50]");
    world_end(&place);
}

static void fill_view(world *place, const weir_view *view, const unsigned char *value)
{
    unsigned char *dense = must_allocate(view_size(view));
    for (size_t i = 0; i < view_size(view); i++)
        dense[i] = value[i % view->element_size];
    CHECK_OK(weir_stream_fill_view(place->stream, view, value));
    walk_view(view, world_model(place, view->buffer), dense, true);
    free(dense);
}

static void any_view_can_be_filled(weir_device *device)
{
    for (unsigned seed = 0; seed < tap_cases(150); seed++) {
        unsigned char value[40];
        world place;
        world_begin(&place, device, seed);
        rng_fill(&place.random, value, sizeof value);
        if (seed % 3 == 0)
            memset(value, value[0], sizeof value);
        weir_buffer *buffer = world_add(&place, random_kind(&place), 60000)->buffer;
        const weir_view shape = random_small_shape(&place.random, seed % 4 ? 8 : sizeof value);
        const weir_view view = view_in_world(&place, shape, 1, true);
        const weir_view windows = {buffer, 50000, 4, 2, {20, 6}, {8, 4}};
        fill_view(&place, &view, value);
        fill_view(&place, &windows, value);
        world_end(&place);
    }
}

int main(void)
{
    RUN_EVERYWHERE(a_batch_of_views_is_one_copy_after_another);
    RUN_EVERYWHERE(interleaved_views_share_launches);
    RUN_EVERYWHERE(any_view_can_be_filled);
    RUN_EVERYWHERE(plain_copies_between_all_kinds);
    RUN_EVERYWHERE(overlap_is_found_through_slices);
    RUN_EVERYWHERE(random_views);
    RUN_EVERYWHERE(common_layout_changes);
    RUN_ON_DEVICES(pixels_to_planes_and_back);
    RUN_EVERYWHERE(long_rows_and_shifts);
    RUN_ON_DEVICES(more_than_four_billion_elements);
    RUN_ON_DEVICES(wrong_copies_are_refused);
    return tap_finish();
}
