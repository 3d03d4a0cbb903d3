/* Conversion in each kind of copy, between each kind of memory. */
#include "tests/convert/reference.h"
#include "tests/copy/discrete.h"
#include "tests/copy/world.h"

#include <stdlib.h>
#include <weir/debug.h>

static weir_view dense_view(area *memory, weir_type type, uint32_t rank, const int64_t *shape)
{
    weir_view view;
    CHECK_OK(weir_view_dense(memory->buffer, 0, weir_type_size(type), rank, shape, &view));
    return view;
}

static size_t count_of(const weir_view *view)
{
    return view_size(view) / view->element_size;
}

static unsigned char *read_model(const world *place, const weir_view *view)
{
    unsigned char *dense = must_allocate(view_size(view));
    walk_view(view, world_model(place, view->buffer), dense, false);
    return dense;
}

static weir_view broadcast_to(weir_view scale, const weir_view *like)
{
    while (scale.rank < like->rank)
        CHECK_OK(weir_view_broadcast(&scale, 0, 1));
    for (uint32_t axis = 0; axis < like->rank; axis++) {
        scale.strides[axis] = scale.shape[axis] == 1 ? 0 : scale.strides[axis];
        scale.shape[axis] = like->shape[axis];
    }
    return scale;
}

static void model_conversion(const world *place, const weir_conversion *types, const weir_view *dst,
                             const weir_view *src)
{
    if (types->dst_type == types->src_type && !types->flags && !types->scale && !types->factor) {
        model_view_copy(place, dst, src);
        return;
    }
    const weir_view scale = types->scale ? broadcast_to(*types->scale, dst) : (weir_view){0};
    float *factors = types->scale ? (void *)read_model(place, &scale) : NULL;
    unsigned char *from = read_model(place, src);
    unsigned char *to = must_allocate(view_size(dst));
    for (size_t i = 0, count = count_of(dst); i < count; i++)
        reference_convert(types, factors ? &factors[i] : types->factor,
                          from + i * src->element_size, to + i * dst->element_size);
    walk_view(dst, world_model(place, dst->buffer), to, true);
    free(factors);
    free(from);
    free(to);
}

/* The bits of a NaN are not promised, so those of both the buffer and its model are made alike. */
static void unify_view(world *place, weir_type type, const weir_view *view)
{
    const size_t size = weir_buffer_size(view->buffer);
    unsigned char *actual = must_allocate(size);
    unsigned char *dense = must_allocate(view_size(view));
    CHECK_OK(weir_stream_synchronize(place->stream));
    read_buffer(view->buffer, 0, actual, size);
    for (int side = 0; side < 2; side++) {
        unsigned char *bytes = side ? actual : world_model(place, view->buffer);
        walk_view(view, bytes, dense, false);
        unify_nans(type, dense, count_of(view));
        walk_view(view, bytes, dense, true);
    }
    write_buffer(view->buffer, 0, actual, size);
    free(actual);
    free(dense);
}

static weir_view random_shape(rng *random, int64_t elements)
{
    weir_view view = {.rank = rng_below(random, 5)};
    for (uint32_t axis = 0; axis < view.rank; axis++) {
        const int64_t most = axis + 1 == view.rank ? elements : LESSER(elements, 200);
        view.shape[axis] = rng_between(random, 1, 1 + ((most - 1) >> rng_below(random, 4)));
        if (view.shape[axis] > 8 && rng_chance(random, 60))
            view.shape[axis] -= view.shape[axis] % 8;
        elements /= view.shape[axis];
    }
    return view;
}

static weir_view place_view(world *place, weir_view view, weir_type type, memory_kind kind,
                            bool may_repeat)
{
    view.element_size = weir_type_size(type);
    const size_t size = random_layout(&place->random, &view, may_repeat);
    view.buffer = world_add(place, kind, size)->buffer;
    return view;
}

/* Gives a conversion no factor, one, or a scale that broadcasts to `like`, which is put in `room`.
 */
static void add_factors(world *place, weir_conversion *types, weir_view like, weir_view *room)
{
    static const float factor = -0.37F;
    rng *random = &place->random;
    if (rng_chance(random, 40)) {
        types->factor = rng_chance(random, 30) ? &factor : NULL;
        return;
    }
    *room =
        (weir_view){.rank = rng_chance(random, 60) ? like.rank : rng_below(random, like.rank + 1)};
    for (uint32_t axis = 0; axis < room->rank; axis++)
        room->shape[axis] = rng_chance(random, 50) ? 1 : like.shape[like.rank - room->rank + axis];
    *room = place_view(place, *room, WEIR_F32, random_kind(place), false);
    unsigned char *model = world_model(place, room->buffer);
    unsigned char *factors = must_allocate(view_size(room));
    random_factors(random, factors, count_of(room));
    walk_view(room, model, factors, true);
    write_buffer(room->buffer, 0, model, weir_buffer_size(room->buffer));
    free(factors);
    types->scale = room;
}

static weir_copy_options converting(weir_copy_options options, const weir_conversion *types)
{
    options.convert = types;
    return options;
}

static void views_of_any_layout_in_any_memory(weir_device *device)
{
    for (unsigned seed = 0; seed < tap_cases(400); seed++) {
        world place;
        weir_view scale;
        world_begin(&place, device, seed);
        weir_conversion types = random_conversion(&place.random);
        const weir_view shape = random_shape(&place.random, seed % 25 == 0 ? 400000 : 20000);
        const weir_view dst = place_view(&place, shape, types.dst_type, random_kind(&place), false);
        const weir_view src = place_view(&place, shape, types.src_type, random_kind(&place), true);
        add_factors(&place, &types, shape, &scale);
        const weir_copy_options options = converting(random_options(&place), &types);
        CHECK_OK(weir_stream_copy_view(place.stream, &dst, &src, &options));
        model_conversion(&place, &types, &dst, &src);
        unify_view(&place, types.dst_type, &dst);
        world_end(&place);
    }
}

static void a_source_that_is_overwritten_is_read_first(weir_device *device)
{
    for (unsigned seed = 0; seed < tap_cases(100); seed++) {
        world place;
        weir_view scale;
        world_begin(&place, device, seed);
        weir_conversion types = random_conversion(&place.random);
        weir_view dst = random_shape(&place.random, 20000);
        weir_view src = dst;
        dst.element_size = weir_type_size(types.dst_type);
        src.element_size = weir_type_size(types.src_type);
        const size_t size = random_layout(&place.random, &dst, false);
        const size_t src_size = random_layout(&place.random, &src, true);
        dst.buffer = src.buffer =
            world_add(&place, random_kind(&place), GREATER(size, src_size))->buffer;
        add_factors(&place, &types, dst, &scale);
        const weir_copy_options options = converting(random_options(&place), &types);
        CHECK_OK(weir_stream_copy_view(place.stream, &dst, &src, &options));
        model_conversion(&place, &types, &dst, &src);
        unify_view(&place, types.dst_type, &dst);
        world_end(&place);
    }
}

/* Most pieces have one size, and some have the same destination. */
static void batches_convert_in_order(weir_device *device)
{
    for (unsigned seed = 0; seed < tap_cases(40); seed++) {
        world place;
        world_begin(&place, device, seed);
        rng *random = &place.random;
        weir_conversion types = random_conversion(random);
        const size_t count = 1 + rng_below(random, seed % 10 == 0 ? 1500 : 40);
        const int64_t length = rng_between(random, 1, 64);
        const weir_view shape = {.rank = 1, .shape = {(int64_t)count * length}};
        const size_t room = 8 * (size_t)shape.shape[0];
        const weir_view dst = dense_view(world_add(&place, random_kind(&place), room),
                                         types.dst_type, 1, shape.shape);
        const weir_view src = dense_view(world_add(&place, random_kind(&place), room),
                                         types.src_type, 1, shape.shape);
        weir_view scale;
        add_factors(&place, &types, (weir_view){0}, &scale);
        weir_piece *pieces = must_allocate(count * sizeof *pieces);
        for (size_t i = 0; i < count; i++) {
            weir_view to = dst;
            weir_view from = src;
            const int64_t used = rng_chance(random, 97) ? length : rng_between(random, 0, length);
            const size_t spot = seed % 3 == 0 ? rng_below(random, count) : count - 1 - i;
            CHECK_OK(weir_view_range(&to, 0, (int64_t)spot * length, used, 1));
            CHECK_OK(weir_view_range(&from, 0, rng_below(random, count) * length, used, 1));
            pieces[i] =
                (weir_piece){to.buffer, to.offset, from.buffer, from.offset, view_size(&to)};
            model_conversion(&place, &types, &to, &from);
        }
        const weir_copy_options options = converting(random_options(&place), &types);
        CHECK_OK(weir_stream_copy_batch(place.stream, pieces, count, &options));
        unify_view(&place, types.dst_type, &dst);
        free(pieces);
        world_end(&place);
    }
}

/* Converts contiguous pairs of random lengths, each view at some offset of a buffer of its own. */
static void convert_unequal_pairs(world *place, weir_conversion types, size_t count, bool anywhere)
{
    rng *random = &place->random;
    weir_view *views = must_allocate(2 * count * sizeof *views);
    const size_t step = rng_chance(random, 70) ? 16 : 1;
    for (size_t i = 0; i < count; i++) {
        const int64_t length = rng_between(random, 0, 12000 >> rng_below(random, 8));
        for (size_t side = 0; side < 2; side++) {
            const weir_type type = side ? types.src_type : types.dst_type;
            const size_t offset = step * rng_below(random, 4);
            area *memory = world_add(place, anywhere ? random_kind(place) : ON_DEVICE,
                                     offset + (size_t)(length + 1) * weir_type_size(type));
            views[side * count + i] = dense_view(memory, type, 1, &length);
            views[side * count + i].offset = offset;
        }
        model_conversion(place, &types, &views[i], &views[count + i]);
    }
    const weir_copy_options options =
        converting(anywhere ? random_options(place) : plain_options(place), &types);
    CHECK_OK(weir_stream_copy_views(place->stream, views, views + count, count, &options));
    for (size_t i = 0; i < count; i++)
        unify_view(place, types.dst_type, &views[i]);
    free(views);
}

static void pairs_of_any_lengths_in_any_memory(weir_device *device)
{
    for (unsigned seed = 0; seed < tap_cases(20); seed++) {
        world place;
        weir_view scale;
        world_begin(&place, device, seed);
        weir_conversion types = random_conversion(&place.random);
        if (seed % 4 >= 2)
            add_factors(&place, &types, (weir_view){0}, &scale);
        convert_unequal_pairs(&place, types, 2 + rng_below(&place.random, 70), seed % 2);
        world_end(&place);
    }
}

/* Each of four lengths of block takes a launch and two tables. */
static void unequal_pairs_share_launches(weir_device *device)
{
    world place;
    NEED(device, WEIR_DEVICE_HAS_COPY_KERNELS);
    world_begin(&place, device, 0);
    convert_unequal_pairs(
        &place, (weir_conversion){sizeof(weir_conversion), 0, WEIR_BF16, WEIR_F32}, 75, false);
    CHECK(place.report.operations <= 12);
    world_end(&place);
}

enum {
    MAX_LAYERS = 4,
    MAX_PAGES = 400
};

/* One side of a page copy. Its views have the axes page, slot, head and channel. */
typedef struct paged_side {
    weir_view views[MAX_LAYERS];
    int32_t entries[MAX_PAGES];
    weir_pages *pages;
    weir_page_table table;
} paged_side;

static void make_side(world *place, const weir_view *shape, weir_type type, paged_side *side)
{
    rng *random = &place->random;
    const memory_kind kind = random_kind(place);
    const size_t layers = (size_t)shape->shape[0];
    const size_t count = (size_t)shape->shape[1];
    weir_view all = place_view(place, *shape, type, kind, false);
    for (size_t layer = 0; layer < layers; layer++) {
        side->views[layer] = layer == 1 && rng_chance(random, 30)
                                 ? place_view(place, *shape, type, kind, false)
                                 : all;
        CHECK_OK(weir_view_at(&side->views[layer], 0, (int64_t)layer));
    }
    CHECK_OK(weir_pages_create(side->views, layers, 0, 1, &side->pages));
    const bool repeats = rng_chance(random, 40);
    for (size_t i = 0; i < count; i++)
        side->entries[i] = repeats ? (int32_t)rng_between(random, -1, (int64_t)count - 1)
                                   : (int32_t)(count - 1 - i);
    side->table = (weir_page_table){side->entries, .type = WEIR_S32};
    if (rng_chance(random, 30))
        side->table = (weir_page_table){
            .buffer = world_add_bytes(place, ON_DEVICE, side->entries, 4 * count)->buffer,
            .type = WEIR_S32};
}

static weir_view page_of(const paged_side *side, size_t layer, size_t index, size_t slots)
{
    weir_view page = side->views[layer];
    CHECK_OK(weir_view_at(&page, 0, side->entries[index]));
    page.shape[0] = (int64_t)slots;
    return page;
}

static void model_pages(const world *place, weir_conversion types, const paged_side *dst,
                        const paged_side *src, size_t layer, size_t slots)
{
    const size_t page_slots = (size_t)dst->views->shape[1];
    weir_view scale;
    if (types.scale && types.scale->rank == 3) {
        scale = *types.scale;
        CHECK_OK(weir_view_at(&scale, 0, scale.shape[0] > 1 ? (int64_t)layer : 0));
        types.scale = &scale;
    }
    for (size_t index = 0; index * page_slots < slots; index++) {
        const size_t used = LESSER(slots - index * page_slots, page_slots);
        if (dst->entries[index] < 0 || src->entries[index] < 0)
            continue;
        const weir_view to = page_of(dst, layer, index, used);
        const weir_view from = page_of(src, layer, index, used);
        model_conversion(place, &types, &to, &from);
    }
}

static void pages_take_factors_by_view_and_channel(weir_device *device)
{
    for (unsigned seed = 0; seed < tap_cases(150); seed++) {
        world place;
        paged_side dst;
        paged_side src;
        weir_view scale;
        world_begin(&place, device, seed);
        rng *random = &place.random;
        weir_conversion types = random_conversion(random);
        const bool many = seed % 10 == 0;
        weir_view shape = {.rank = 5, .shape = {rng_between(random, 1, MAX_LAYERS)}};
        shape.shape[1] = many ? MAX_PAGES : rng_between(random, 1, 12);
        shape.shape[2] = many ? 2 : 1 << rng_below(random, 6);
        shape.shape[3] = rng_between(random, 1, 2);
        shape.shape[4] = rng_chance(random, 70) ? 16 : rng_between(random, 1, 40);
        make_side(&place, &shape, types.dst_type, &dst);
        make_side(&place, &shape, types.src_type, &src);
        add_factors(
            &place, &types,
            (weir_view){.rank = 3, .shape = {shape.shape[0], shape.shape[3], shape.shape[4]}},
            &scale);
        weir_page_copy copy = {sizeof copy, dst.pages, src.pages, dst.table, src.table};
        copy.count =
            (size_t)(shape.shape[1] * shape.shape[2] - rng_below(random, (uint64_t)shape.shape[2]));
        copy.first_view = rng_chance(random, 70) ? 0 : rng_below(random, (uint64_t)shape.shape[0]);
        const weir_copy_options options = converting(random_options(&place), &types);
        CHECK_OK(weir_stream_copy_pages(place.stream, &copy, &options));
        for (size_t layer = copy.first_view; layer < (size_t)shape.shape[0]; layer++) {
            model_pages(&place, types, &dst, &src, layer, copy.count);
            unify_view(&place, types.dst_type, &dst.views[layer]);
        }
        weir_pages_release(dst.pages);
        weir_pages_release(src.pages);
        world_end(&place);
    }
}

/* Converts between bytes and f32, where one side is on the host, and tells how that went. */
static uint64_t methods_over_the_bus(weir_device *device, bool up, bool host_is_wider)
{
    enum {
        COUNT = 1 << 19
    };
    world place;
    world_begin(&place, device, 1);
    const bool widens = up != host_is_wider;
    const weir_conversion types = {sizeof types, 0, widens ? WEIR_F32 : WEIR_F8E4M3FN,
                                   widens ? WEIR_F8E4M3FN : WEIR_F32};
    const int64_t shape[] = {COUNT};
    const weir_view dst = dense_view(world_add(&place, up ? ON_DEVICE : PINNED, 4 * (size_t)COUNT),
                                     types.dst_type, 1, shape);
    const weir_view src = dense_view(world_add(&place, up ? PINNED : ON_DEVICE, 4 * (size_t)COUNT),
                                     types.src_type, 1, shape);
    const weir_copy_options options = converting(plain_options(&place), &types);
    CHECK_OK(weir_stream_copy_view(place.stream, &dst, &src, &options));
    model_conversion(&place, &types, &dst, &src);
    unify_view(&place, types.dst_type, &dst);
    world_end(&place);
    return place.report.methods;
}

/* Whoever holds the wider type converts, and the driver carries the other. */
static void the_narrower_type_crosses_the_bus(void)
{
    weir_device *device = open_discrete("discrete:0");
    const uint64_t carried = WEIR_COPY_BY_STAGING | WEIR_COPY_BY_DRIVER;
    for (int up = 0; up < 2; up++) {
        CHECK_EQUAL(methods_over_the_bus(device, up, false), carried | WEIR_COPY_BY_KERNEL);
        CHECK_EQUAL(methods_over_the_bus(device, up, true), carried | WEIR_COPY_BY_HOST);
    }
    weir_device_release(device);
}

static void a_graph_reads_the_factors_each_time(void)
{
    weir_device *device = open_discrete("discrete:0");
    for (unsigned seed = 0; seed < 8; seed++) {
        world place;
        world_begin(&place, device, seed);
        const int64_t shape[] = {300, 128};
        area *factors = world_add(&place, seed & 1 ? PINNED : ON_DEVICE, 4 * (size_t)128);
        const weir_view scale = dense_view(factors, WEIR_F32, 1, shape + 1);
        const weir_conversion types = {sizeof types, 0, WEIR_F32, WEIR_S8, &scale};
        const weir_view dst = dense_view(
            world_add(&place, seed & 2 ? PAGEABLE : ON_DEVICE, 1 << 18), WEIR_F32, 2, shape);
        const weir_view src = dense_view(world_add(&place, seed & 4 ? PINNED : ON_DEVICE, 1 << 16),
                                         WEIR_S8, 2, shape);
        const weir_copy_options options = converting(plain_options(&place), &types);
        discrete_begin_capture(place.stream);
        CHECK_OK(weir_stream_copy_view(place.stream, &dst, &src, &options));
        for (int run = 0; run < 2; run++) {
            random_factors(&place.random, factors->model, 128);
            memcpy(weir_buffer_device_address(factors->buffer), factors->model, factors->size);
            discrete_run_graph();
            model_conversion(&place, &types, &dst, &src);
            world_check(&place);
        }
        discrete_destroy_graph();
        world_end(&place);
    }
    weir_device_release(device);
}

/* Whether a conversion of 64 bytes to f32 races with a fill of one word of a buffer. */
static bool races_with_fill(size_t offset)
{
    const weir_device_options checked = {sizeof checked, .flags = WEIR_DEVICE_CHECK_RACES};
    weir_device *device;
    CHECK_OK(weir_device_open("host", &checked, &device));
    weir_stream *streams[] = {new_stream(device), new_stream(device)};
    weir_buffer *buffer = new_buffer(device, WEIR_MEMORY_DEVICE, 1024);
    const weir_view dst = {buffer, 0, 4, 1, {64}, {4}};
    const weir_view src = {buffer, 512, 1, 1, {64}, {1}};
    const weir_conversion types = {sizeof types, 0, WEIR_F32, WEIR_U8,
                                   &(weir_view){buffer, 768, 4}};
    const weir_copy_options options = {sizeof options, .convert = &types};
    gate *held = close_gate(streams[1]);
    CHECK_OK(weir_stream_copy_view(streams[0], &dst, &src, &options));
    CHECK_OK(weir_stream_fill_view(streams[1], &(weir_view){buffer, offset, 4}, "1234"));
    const weir_status status = weir_stream_synchronize(streams[0]);
    open_gate(held);
    (void)weir_stream_synchronize(streams[1]);
    weir_stream_release(streams[0]);
    weir_stream_release(streams[1]);
    weir_buffer_release(buffer);
    weir_device_release(device);
    return status == WEIR_RACE;
}

static void the_race_checker_sees_each_operand_at_its_size(void)
{
    static const size_t last_words[] = {252, 572, 768};
    for (size_t i = 0; i < COUNT_OF(last_words); i++) {
        CHECK(races_with_fill(last_words[i]));
        CHECK(!races_with_fill(last_words[i] + 4));
    }
}

static void wrong_conversions_are_refused(weir_device *device)
{
    world place;
    world_begin(&place, device, 0);
    const int64_t shape[] = {4, 8};
    const weir_view dst = dense_view(world_add(&place, ON_DEVICE, 128), WEIR_F32, 2, shape);
    const weir_view src = dense_view(world_add(&place, ON_DEVICE, 128), WEIR_F16, 2, shape);
    const weir_view column = {src.buffer, 0, 4, 1, {4}, {4}};
    const struct {
        weir_conversion types;
        weir_status status;
        const char *words;
    } cases[] = {
        {{0, 0, WEIR_S32, WEIR_F16}, WEIR_UNSUPPORTED, "not to s32"},
        {{0, 0, WEIR_F32, WEIR_C64}, WEIR_UNSUPPORTED, "not from c64"},
        {{0, 0, WEIR_F32, 99}, WEIR_INVALID_ARGUMENT, "src_type is 99"},
        {{0, 2, WEIR_F32, WEIR_F16}, WEIR_UNSUPPORTED, "flags"},
        {{0, 0, WEIR_F32, WEIR_U8}, WEIR_INVALID_ARGUMENT, "2 bytes, and u8 takes 1"},
        {{0, 0, WEIR_F16, WEIR_F16}, WEIR_INVALID_ARGUMENT, "4 bytes, and f16 takes 2"},
        {{0, 0, WEIR_F32, WEIR_F16, &src}, WEIR_INVALID_ARGUMENT, "must be f32"},
        {{0, 0, WEIR_F32, WEIR_F16, &column}, WEIR_INVALID_ARGUMENT, "[4] does not broadcast"},
        {{0, 0, WEIR_F32, WEIR_F16, &dst}, WEIR_INVALID_ARGUMENT, "shares memory"},
        {{0, 0, WEIR_F32, WEIR_F16, &column, &(float){2}}, WEIR_INVALID_ARGUMENT, "both"}};
    weir_conversion types;
    const weir_copy_options options = {sizeof options, .convert = &types};
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        types = cases[i].types;
        types.struct_size = sizeof types;
        CHECK_FAILS(weir_stream_copy_view(place.stream, &dst, &src, &options), cases[i].status,
                    cases[i].words);
    }
    types = (weir_conversion){sizeof types, 0, WEIR_F32, WEIR_F16};
    const weir_piece pieces[] = {{dst.buffer, 0, src.buffer, 0, 8},
                                 {dst.buffer, 8, src.buffer, 0, 6},
                                 {dst.buffer, 0, src.buffer, 126, 8}};
    CHECK_FAILS(weir_stream_copy_batch(place.stream, pieces, 2, &options), WEIR_INVALID_ARGUMENT,
                "no whole number");
    CHECK_FAILS(weir_stream_copy_batch(place.stream, pieces + 2, 1, &options), WEIR_OUT_OF_RANGE,
                "the source");
    world_end(&place);
}

int main(void)
{
    RUN_EVERYWHERE(views_of_any_layout_in_any_memory);
    RUN_EVERYWHERE(a_source_that_is_overwritten_is_read_first);
    RUN_EVERYWHERE(batches_convert_in_order);
    RUN_EVERYWHERE(pairs_of_any_lengths_in_any_memory);
    RUN_EVERYWHERE(unequal_pairs_share_launches);
    RUN_EVERYWHERE(pages_take_factors_by_view_and_channel);
    RUN(the_narrower_type_crosses_the_bus);
    RUN(a_graph_reads_the_factors_each_time);
    RUN(the_race_checker_sees_each_operand_at_its_size);
    RUN_ON_DEVICES(wrong_conversions_are_refused);
    return tap_finish();
}
