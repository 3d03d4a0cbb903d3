/* Paged copies, against a naive copy of one slot after another. */
#include "tests/copy/world.h"

#include <stdlib.h>
#include <weir/event.h>

enum {
    MAX_VIEWS = 70,
    MAX_ENTRIES = 700
};

/* One side: its views, and its table as plain numbers. */
typedef struct side {
    weir_view views[MAX_VIEWS];
    size_t view_count;
    uint32_t page_axis;
    uint32_t slot_axis;
    int64_t entries[MAX_ENTRIES];
    int32_t narrow[MAX_ENTRIES];
    weir_page_table table;
    weir_pages *pages;
} side;

static side dst;
static side src;

static int64_t slots_in_page(const side *of)
{
    return of->slot_axis == WEIR_NO_AXIS ? 1 : of->views->shape[of->slot_axis];
}

static int64_t entry_slots(const side *of)
{
    return of->table.flags & WEIR_TABLE_OF_SLOTS ? 1 : slots_in_page(of);
}

static int64_t entry_limit(const side *of)
{
    return of->views->shape[of->page_axis] * slots_in_page(of) / entry_slots(of);
}

/* False if the slot at that place of the list is skipped. */
static bool find_slot(const side *of, size_t view, size_t position, weir_view *out_slot)
{
    const int64_t at = (int64_t)(position + of->table.skip);
    const bool listed = of->table.entries || of->table.buffer;
    const int64_t entry = listed ? of->entries[at / entry_slots(of)] : at / entry_slots(of);
    if (entry < 0 || entry >= entry_limit(of))
        return false;
    const int64_t slot = entry * entry_slots(of) + at % entry_slots(of);
    uint32_t page_axis = of->page_axis;
    *out_slot = of->views[view];
    if (of->slot_axis != WEIR_NO_AXIS) {
        CHECK_OK(weir_view_at(out_slot, of->slot_axis, slot % slots_in_page(of)));
        page_axis -= of->slot_axis < page_axis;
    }
    CHECK_OK(weir_view_at(out_slot, page_axis, slot / slots_in_page(of)));
    return true;
}

/* Reads every slot, and only then writes them. */
static void model_copy(const world *place, const weir_page_copy *copy)
{
    const size_t end = copy->view_count ? copy->first_view + copy->view_count : dst.view_count;
    size_t size = 0;
    unsigned char *held = NULL;
    for (int pass = 0; pass < 3; pass++) {
        held = pass == 1 ? must_allocate(size) : held;
        size = 0;
        for (size_t i = copy->first_view * copy->count; i < end * copy->count; i++) {
            weir_view slots[2];
            if (!find_slot(&src, i / copy->count + (size_t)copy->src_view_shift, i % copy->count,
                           &slots[0]) ||
                !find_slot(&dst, i / copy->count, i % copy->count, &slots[1]))
                continue;
            if (pass > 0)
                walk_view(&slots[pass - 1], world_model(place, slots[pass - 1].buffer), held + size,
                          pass == 2);
            size += view_size(slots);
        }
    }
    free(held);
}

static void describe(side *of, size_t view_count, uint32_t page_axis, uint32_t slot_axis)
{
    of->view_count = view_count;
    of->page_axis = page_axis;
    of->slot_axis = slot_axis;
    of->table = (weir_page_table){0};
    weir_pages_release(of->pages);
    of->pages = NULL;
    CHECK_OK(weir_pages_create(of->views, view_count, page_axis, slot_axis, &of->pages));
}

static void finish(world *place)
{
    weir_pages_release(dst.pages);
    weir_pages_release(src.pages);
    dst.pages = src.pages = NULL;
    world_end(place);
}

/* Makes a table of the entries, in a buffer of `kind` or, with MEMORY_KINDS, in host memory. */
static void publish(world *place, side *of, weir_type type, memory_kind kind)
{
    const void *entries = type == WEIR_S32 ? (void *)of->narrow : of->entries;
    for (size_t i = 0; i < MAX_ENTRIES; i++)
        of->narrow[i] = (int32_t)of->entries[i];
    of->table.type = type;
    of->table.entries = kind == MEMORY_KINDS ? entries : NULL;
    of->table.buffer = NULL;
    if (kind != MEMORY_KINDS)
        of->table.buffer =
            world_add_bytes(place, kind, entries, MAX_ENTRIES * weir_type_size(type))->buffer;
}

/* No entry repeats until all have been used. */
static void shuffle_entries(world *place, side *of)
{
    const size_t limit = (size_t)LESSER(entry_limit(of), MAX_ENTRIES);
    for (size_t i = 0; i < MAX_ENTRIES; i++) {
        const size_t other = rng_below(&place->random, i + 1);
        of->entries[i] = i < limit ? of->entries[other] : of->entries[i - limit];
        if (i < limit)
            of->entries[other] = (int64_t)i;
    }
}

static weir_page_copy request(size_t count)
{
    return (weir_page_copy){
        sizeof(weir_page_copy), dst.pages, src.pages, dst.table, src.table, count};
}

static void copy_pages(world *place, weir_page_copy copy, const weir_copy_options *options)
{
    CHECK_OK(weir_stream_copy_pages(place->stream, &copy, options));
    model_copy(place, &copy);
}

static void swap_sides(void)
{
    static side other;
    other = dst;
    dst = src;
    src = other;
}

static void random_table(world *place, side *of)
{
    rng *random = &place->random;
    if (rng_chance(random, 15))
        return;
    of->table.flags = rng_chance(random, 25) ? WEIR_TABLE_OF_SLOTS : 0;
    of->table.skip = rng_chance(random, 30) ? rng_below(random, 20) : 0;
    shuffle_entries(place, of);
    const unsigned negatives = rng_chance(random, 30) ? 20 : 0;
    for (size_t i = 0; i < MAX_ENTRIES; i++)
        if (rng_chance(random, negatives))
            of->entries[i] = -rng_between(random, 1, INT32_MAX);
    publish(place, of, rng_chance(random, 50) ? WEIR_S32 : WEIR_S64,
            rng_chance(random, 55) ? MEMORY_KINDS : random_kind(place));
}

/* Views of [pages, slots, rows, columns], of which every third can have a layout of its own. */
static void random_side(world *place, side *of, const weir_view *slot, size_t view_count)
{
    static const int64_t slot_counts[] = {1, 2, 3, 4, 4, 8, 16};
    rng *random = &place->random;
    const memory_kind kind = random_kind(place);
    const bool mixed = rng_chance(random, 20);
    weir_view layouts[2] = {*slot};
    layouts[0].shape[1] = slot_counts[rng_below(random, COUNT_OF(slot_counts))];
    layouts[0].shape[0] = rng_between(random, 1, slot->shape[0]) / layouts[0].shape[1] + 1;
    layouts[1] = layouts[0];
    const size_t sizes[] = {random_layout(random, &layouts[0], false),
                            random_layout(random, &layouts[1], false)};
    for (size_t i = 0; i < view_count; i++) {
        const bool odd = mixed && i % 3 == 1;
        of->views[i] = layouts[odd];
        of->views[i].buffer = world_add(place, odd ? random_kind(place) : kind, sizes[odd])->buffer;
    }
    describe(of, view_count, 0, 1);
}

static size_t listed_slots(const side *of)
{
    return of->table.entries || of->table.buffer ? MAX_ENTRIES - 20
                                                 : (size_t)(entry_limit(of) * slots_in_page(of));
}

static void random_pages(weir_device *device)
{
    for (unsigned seed = 0; seed < tap_cases(250); seed++) {
        world place;
        world_begin(&place, device, seed);
        rng *random = &place.random;
        const size_t views = seed % 50 == 7 ? MAX_VIEWS : 1 + rng_below(random, 4);
        const bool many = seed % 10 == 3;
        const weir_view slot = {.element_size = 1U << rng_below(random, 5),
                                .rank = 4,
                                .shape = {many ? 900 : 60, 1, rng_between(random, 1, many ? 1 : 3),
                                          rng_between(random, 1, many || views > 4 ? 2 : 24)}};
        random_side(&place, &dst, &slot, views);
        if (seed % 6 == 0) {
            src = dst;
            weir_pages_retain(src.pages);
        } else {
            random_side(&place, &src, &slot, views);
        }
        random_table(&place, &dst);
        random_table(&place, &src);
        const size_t most = LESSER(listed_slots(&dst), listed_slots(&src));
        weir_page_copy copy = request(rng_below(random, (many ? most : LESSER(most, 40)) + 1));
        if (rng_chance(random, 25)) {
            copy.first_view = rng_below(random, views);
            copy.view_count = rng_below(random, views - copy.first_view + 1);
        }
        const weir_copy_options options = random_options(&place);
        copy_pages(&place, copy, &options);
        finish(&place);
    }
}

enum {
    LAYERS = 3,
    BLOCKS = 24,
    TOKENS = 16,
    HEADS = 2,
    HEAD_SIZE = 32
};

/* A dense array of 2-byte elements. `layout` has a letter for each axis, outermost first. */
static weir_view new_array(world *place, memory_kind kind, const char *layout, int64_t tokens,
                           const char *order)
{
    static const char letters[] = "LKBTHD";
    const int64_t extents[] = {LAYERS, 2, BLOCKS, tokens, HEADS, HEAD_SIZE};
    weir_view view = {.element_size = 2, .rank = (uint32_t)strlen(layout)};
    uint32_t axes[WEIR_MAX_RANK];
    int64_t shape[WEIR_MAX_RANK];
    for (uint32_t axis = 0; axis < view.rank; axis++) {
        view.shape[axis] = shape[axis] = extents[strchr(letters, layout[axis]) - letters];
        axes[axis] = (uint32_t)(strchr(layout, order[axis]) - layout);
    }
    CHECK_OK(weir_view_dense(world_add(place, kind, view_size(&view))->buffer, 0, 2, view.rank,
                             shape, &view));
    CHECK_OK(weir_view_permute(&view, axes));
    return view;
}

/*
 * Views of [block, token, head, dimension], one for each layer's K and V. Where the layout has no L
 * or no K, each layer, or K and V, is an allocation of its own. Without H there is only one latent.
 */
static void new_cache(world *place, side *of, memory_kind kind, const char *layout, int64_t tokens)
{
    const bool layers = strchr(layout, 'L') != NULL;
    const bool both = strchr(layout, 'K') != NULL;
    const size_t parts = strchr(layout, 'H') ? 2 : 1;
    char order[8] = "";
    weir_view whole = {0};
    for (const char *letter = "LKBTHD"; *letter; letter++)
        if (strchr(layout, *letter))
            order[strlen(order)] = *letter;
    for (size_t i = 0; i < LAYERS * parts; i++) {
        if (i == 0 || (!layers && (!both || i % parts == 0)))
            whole = new_array(place, kind, layout, tokens, order);
        of->views[i] = whole;
        if (layers)
            CHECK_OK(weir_view_at(&of->views[i], 0, (int64_t)(i / parts)));
        if (both)
            CHECK_OK(weir_view_at(&of->views[i], 0, (int64_t)(i % parts)));
    }
    describe(of, LAYERS * parts, 0, 1);
}

static void caches_as_engines_keep_them(weir_device *device)
{
    static const struct {
        const char *on_device;
        const char *on_host;
        int64_t host_tokens;
        uint32_t device_flags;
        size_t host_skip;
        size_t count;
        uint32_t host_flags;
        size_t device_skip;
    } caches[] = {
        {"BTHD", "BTHD", TOKENS, 0, 0, 10 * TOKENS},    /* K and V apart */
        {"KBTHD", "KBTHD", TOKENS, 0, 0, 10 * TOKENS},  /* together */
        {"BTHD", "BLKTHD", TOKENS, 0, 0, 10 * TOKENS},  /* apart, and block-major */
        {"BKHTD", "LKBTHD", TOKENS, 0, 0, 10 * TOKENS}, /* heads first, and layer-major */
        {"BTD", "BLTD", TOKENS, 0, 0, 10 * TOKENS},     /* one latent vector */
        {"KBHTD", "BKLTHD", 4 * TOKENS, WEIR_TABLE_OF_SLOTS, 0, 100},
        {"KBTHD", "BLKTHD", 4 * TOKENS, 0, 3 * TOKENS, 6 * TOKENS + 5}, /* blocks partly used */
        /* vLLM, with all layers in a block on both sides. */
        {"BLKTHD", "BLKTHD", TOKENS, 0, 0, 10 * TOKENS},
        /* SGLang, with a list of tokens on both sides, and layers inside tokens or inside heads. */
        {"BTHD", "KBTLHD", TOKENS, WEIR_TABLE_OF_SLOTS, 0, 100, WEIR_TABLE_OF_SLOTS},
        {"BTHD", "KBHTLD", TOKENS, WEIR_TABLE_OF_SLOTS, 0, 100, WEIR_TABLE_OF_SLOTS},
        /* LMCache, from a slot mapping to chunks, past the tokens of a prefix. */
        {"BKTHD", "BKLTHD", 4 * TOKENS, WEIR_TABLE_OF_SLOTS, 21, 70, 0, 21},
    };
    for (unsigned seed = 0; seed < 2 * COUNT_OF(caches); seed++) {
        world place;
        world_begin(&place, device, seed);
        new_cache(&place, &dst, ON_DEVICE, caches[seed / 2].on_device, TOKENS);
        new_cache(&place, &src, PINNED, caches[seed / 2].on_host, caches[seed / 2].host_tokens);
        dst.table.flags = caches[seed / 2].device_flags;
        dst.table.skip = caches[seed / 2].device_skip;
        src.table.flags = caches[seed / 2].host_flags;
        src.table.skip = caches[seed / 2].host_skip;
        for (int way = 0; way < 2; way++) {
            shuffle_entries(&place, &dst);
            shuffle_entries(&place, &src);
            publish(&place, &dst, WEIR_S64, seed % 2 ? ON_DEVICE : MEMORY_KINDS);
            publish(&place, &src, WEIR_S32, MEMORY_KINDS);
            copy_pages(&place, request(caches[seed / 2].count), NULL);
            swap_sides();
        }
        finish(&place);
    }
}

static void each_layer_can_have_its_event(weir_device *device)
{
    weir_event *event;
    world place;
    world_begin(&place, device, 1);
    new_cache(&place, &dst, PINNED, "BLKTHD", TOKENS);
    new_cache(&place, &src, ON_DEVICE, "KBTHD", TOKENS);
    shuffle_entries(&place, &dst);
    publish(&place, &dst, WEIR_S32, MEMORY_KINDS);
    CHECK_OK(weir_event_create(device, 0, &event));
    for (size_t layer = 0; layer < LAYERS; layer++) {
        weir_page_copy copy = request(9 * TOKENS);
        copy.first_view = 2 * layer;
        copy.view_count = 2;
        copy_pages(&place, copy, NULL);
        CHECK_OK(weir_stream_record_event(place.stream, event));
        CHECK_OK(weir_event_synchronize(event));
        CHECK_BYTES(weir_buffer_host_address(place.areas->buffer), place.areas->model,
                    place.areas->size);
    }
    weir_event_release(event);
    finish(&place);
}

static void entries_are_never_clamped(weir_device *device)
{
    static const memory_kind kinds[] = {PINNED, ON_DEVICE, PAGEABLE, ON_SIBLING};
    for (unsigned seed = 0; seed < 2 * COUNT_OF(kinds); seed++) {
        side *bad = seed % 2 ? &dst : &src;
        world place;
        world_begin(&place, device, seed);
        new_cache(&place, &dst, ON_DEVICE, "BTD", TOKENS);
        new_cache(&place, &src, kinds[seed / 2], "BLTD", TOKENS);
        shuffle_entries(&place, bad);
        bad->entries[4] = seed % 4 < 2 ? BLOCKS : INT64_C(1) << 32;
        publish(&place, bad, WEIR_S64, MEMORY_KINDS);
        weir_page_copy copy = request(8 * TOKENS);
        CHECK_FAILS(weir_stream_copy_pages(place.stream, &copy, NULL), WEIR_OUT_OF_RANGE,
                    "table: entry 4 is");
        world_check(&place);

        publish(&place, bad, WEIR_S64, ON_DEVICE);
        copy_pages(&place, request(8 * TOKENS), NULL);
        CHECK_EQUAL(weir_stream_synchronize(place.stream), WEIR_OUT_OF_RANGE);
        CHECK_OK(weir_stream_clear_failure(place.stream));
        finish(&place);
    }
}

static void the_source_can_have_other_layers(weir_device *device)
{
    world place;
    world_begin(&place, device, 1);
    new_cache(&place, &dst, PINNED, "BLKTHD", TOKENS);
    new_cache(&place, &src, ON_DEVICE, "KBTHD", TOKENS);
    describe(&src, 2, 0, 1);
    weir_page_copy copy = request(3 * TOKENS);
    copy.first_view = 4;
    copy.src_view_shift = -4;
    copy_pages(&place, copy, NULL);

    /* Within one cache, each layer gets what the one before it held. */
    copy =
        (weir_page_copy){sizeof copy,     dst.pages,       dst.pages,           .count = 5 * TOKENS,
                         .first_view = 1, .view_count = 5, .src_view_shift = -1};
    weir_pages_release(src.pages);
    src = dst;
    weir_pages_retain(src.pages);
    copy_pages(&place, copy, NULL);
    finish(&place);
}

static void layers_that_share_memory_go_one_after_another(weir_device *device)
{
    for (unsigned seed = 0; seed < 4; seed++) {
        world place;
        world_begin(&place, device, seed);
        new_cache(&place, &dst, ON_DEVICE, "BLKTHD", TOKENS);
        dst.views[3] = dst.views[4] = dst.views[1];
        describe(&dst, 2 * LAYERS, 0, 1);
        if (seed % 2) {
            src = dst;
            weir_pages_retain(src.pages);
        } else {
            new_cache(&place, &src, PINNED, "KBTHD", TOKENS);
        }
        shuffle_entries(&place, &dst);
        shuffle_entries(&place, &src);
        publish(&place, &dst, WEIR_S32, seed / 2 ? ON_DEVICE : MEMORY_KINDS);
        publish(&place, &src, WEIR_S32, MEMORY_KINDS);
        weir_page_copy copy = request(20 * TOKENS);
        CHECK_OK(weir_stream_copy_pages(place.stream, &copy, NULL));
        for (copy.view_count = 1; copy.first_view < 2 * LAYERS; copy.first_view++)
            model_copy(&place, &copy);
        finish(&place);
    }
}

static void a_table_can_be_a_column_of_an_array(weir_device *device)
{
    for (unsigned kind = 0; kind <= MEMORY_KINDS; kind++) {
        int64_t rows[BLOCKS][2];
        world place;
        world_begin(&place, device, kind);
        new_cache(&place, &dst, ON_DEVICE, "BTD", TOKENS);
        new_cache(&place, &src, PINNED, "BLTD", TOKENS);
        shuffle_entries(&place, &dst);
        shuffle_entries(&place, &src);
        for (size_t i = 0; i < BLOCKS; i++) {
            rows[i][0] = dst.entries[i];
            rows[BLOCKS - 1 - i][1] = src.entries[i];
        }
        dst.table = (weir_page_table){rows, .skip = TOKENS + 3, .type = WEIR_S64};
        src.table = (weir_page_table){&rows[BLOCKS - 1][1], .skip = 2 * TOKENS, .type = WEIR_S64};
        if (kind != MEMORY_KINDS) {
            dst.table.entries = src.table.entries = NULL;
            dst.table.buffer = src.table.buffer =
                world_add_bytes(&place, kind, rows, sizeof rows)->buffer;
            src.table.offset = sizeof rows - sizeof rows[0][1];
        }
        weir_page_copy copy = request(20 * TOKENS);
        copy.dst_table_stride = sizeof *rows;
        copy.src_table_stride = -(int64_t)sizeof *rows;
        copy_pages(&place, copy, NULL);
        world_check(&place);

        for (size_t i = 0; i < BLOCKS; i++)
            src.entries[i] = rows[BLOCKS - 1][1];
        copy.src_table.flags = WEIR_TABLE_BROADCAST;
        copy_pages(&place, copy, NULL);
        finish(&place);
    }
}

static void a_table_may_lie_in_the_pages_that_are_written(weir_device *device)
{
    world place;
    world_begin(&place, device, 1);
    new_cache(&place, &dst, ON_DEVICE, "BTD", TOKENS);
    new_cache(&place, &src, ON_DEVICE, "BTD", TOKENS);
    for (size_t i = 0; i < BLOCKS; i++)
        dst.entries[i] = (int64_t)i;
    memcpy(place.areas->model, dst.entries, BLOCKS * sizeof *dst.entries);
    write_buffer(place.areas->buffer, 0, place.areas->model, place.areas->size);
    dst.table = (weir_page_table){.buffer = place.areas->buffer, .type = WEIR_S64};
    copy_pages(&place, request(BLOCKS * TOKENS), NULL);
    finish(&place);
}

static void wrong_descriptions_are_refused(weir_device *device)
{
    weir_pages *pages;
    world place;
    world_begin(&place, device, 1);
    new_cache(&place, &dst, ON_DEVICE, "BTD", TOKENS);
    weir_view *views = dst.views;
    CHECK_FAILS(weir_pages_create(views, 0, 0, 1, &pages), WEIR_INVALID_ARGUMENT, "at least one");
    CHECK_FAILS(weir_pages_create(views, 2, 3, 1, &pages), WEIR_INVALID_ARGUMENT, "no page axis 3");
    CHECK_FAILS(weir_pages_create(views, 2, 0, 4, &pages), WEIR_INVALID_ARGUMENT, "no slot axis 4");
    CHECK_FAILS(weir_pages_create(views, 2, 1, 1, &pages), WEIR_INVALID_ARGUMENT, "both 1");
    views[1].shape[0]--;
    CHECK_FAILS(weir_pages_create(views, 2, 0, 1, &pages), WEIR_INVALID_ARGUMENT,
                "view 1: it has 23 pages");
    views[1].shape[0] += 2;
    CHECK_FAILS(weir_pages_create(views, 2, 0, 1, &pages), WEIR_OUT_OF_RANGE, "view 1");
    finish(&place);
}

static void expect_refusal(world *place, weir_page_copy copy, weir_status status, const char *words)
{
    CHECK_FAILS(weir_stream_copy_pages(place->stream, &copy, NULL), status, words);
}

static void wrong_copies_are_refused(weir_device *device)
{
    world place;
    world_begin(&place, device, 1);
    new_cache(&place, &dst, ON_DEVICE, "BTD", TOKENS);
    new_cache(&place, &src, PINNED, "BTHD", TOKENS);
    expect_refusal(&place, request(1), WEIR_INVALID_ARGUMENT, "3 views, and the source 6");
    describe(&src, LAYERS, 0, 1);
    expect_refusal(&place, request(1), WEIR_INVALID_ARGUMENT, "view 0 has slots of [32]");
    new_cache(&place, &src, PINNED, "BTD", TOKENS);
    expect_refusal(&place, request(BLOCKS * TOKENS + 1), WEIR_OUT_OF_RANGE, "the 384 that there");
    weir_page_copy copy = request(1);
    copy.first_view = copy.view_count = 2;
    expect_refusal(&place, copy, WEIR_OUT_OF_RANGE, "2 views from view 2");
    copy.first_view = 1;
    copy.src_view_shift = 1;
    expect_refusal(&place, copy, WEIR_OUT_OF_RANGE, "from view 2 leave the 3 of the source");
    copy.src_view_shift = -2;
    expect_refusal(&place, copy, WEIR_OUT_OF_RANGE, "no view 1-2");

    shuffle_entries(&place, &src);
    publish(&place, &src, WEIR_S32, ON_DEVICE);
    src.table.offset = 2;
    expect_refusal(&place, request(1), WEIR_INVALID_ARGUMENT, "not aligned");
    src.table.offset = sizeof src.narrow - 4;
    expect_refusal(&place, request(TOKENS + 1), WEIR_OUT_OF_RANGE, "the source's table");
    src.table.type = WEIR_U32;
    expect_refusal(&place, request(1), WEIR_INVALID_ARGUMENT, "not WEIR_S32 or WEIR_S64");

    dst.views[2].strides[0] = 0;
    describe(&dst, LAYERS, 0, 1);
    expect_refusal(&place, request(1), WEIR_INVALID_ARGUMENT, "view 2: the destination has");
    finish(&place);
}

int main(void)
{
    RUN_EVERYWHERE(random_pages);
    RUN_EVERYWHERE(caches_as_engines_keep_them);
    RUN_EVERYWHERE(each_layer_can_have_its_event);
    RUN_EVERYWHERE(entries_are_never_clamped);
    RUN_EVERYWHERE(the_source_can_have_other_layers);
    RUN_EVERYWHERE(layers_that_share_memory_go_one_after_another);
    RUN_EVERYWHERE(a_table_can_be_a_column_of_an_array);
    RUN_EVERYWHERE(a_table_may_lie_in_the_pages_that_are_written);
    RUN_ON_DEVICES(wrong_descriptions_are_refused);
    RUN_ON_DEVICES(wrong_copies_are_refused);
    return tap_finish();
}
