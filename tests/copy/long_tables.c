/* Copies of very many tiny pages or elements, for which the engine has ways of their own. */
#include "hal/base/arithmetic.h"
#include "tests/copy/discrete.h"
#include "tests/copy/world.h"

#include <stdlib.h>

typedef enum table_kind {
    NO_TABLE,
    ON_HOST,
    IN_BUFFER,
    TABLE_KINDS
} table_kind;

typedef struct side {
    const area *memory;
    weir_pages *pages;
    int64_t *entries;
    weir_page_table table;
} side;

/* `count` has no factor of 7, so the entries are distinct. */
static side new_side(world *place, memory_kind kind, table_kind table, int64_t count, uint32_t size)
{
    side made = {world_add(place, kind, (size_t)count * size),
                 .entries = must_allocate((size_t)count * sizeof(int64_t))};
    const weir_view view = {made.memory->buffer, 0, size, 1, {count}, {size}};
    const int64_t shift = rng_between(&place->random, 0, count - 1);
    CHECK_OK(weir_pages_create(&view, 1, 0, WEIR_NO_AXIS, &made.pages));
    for (int64_t i = 0; i < count; i++)
        made.entries[i] = table == NO_TABLE ? i : (7 * i + shift) % count;
    return made;
}

static void publish(world *place, side *of, table_kind table, int64_t count)
{
    const size_t size = (size_t)count * sizeof *of->entries;
    of->table.type = WEIR_S64;
    of->table.entries = table == ON_HOST ? of->entries : NULL;
    if (table == IN_BUFFER)
        of->table.buffer = world_add_bytes(place, ON_DEVICE, of->entries, size)->buffer;
}

/* The table is spoilt, which no queued copy must notice. */
static void release_side(side *of, int64_t count)
{
    explicit_bzero(of->entries, (size_t)count * sizeof *of->entries);
    free(of->entries);
    weir_pages_release(of->pages);
}

static weir_status copy_and_release(world *place, side *dst, side *src, int64_t count)
{
    const weir_copy_options options = plain_options(place);
    const weir_page_copy copy = {sizeof copy, dst->pages, src->pages,
                                 dst->table,  src->table, .count = (size_t)count};
    const weir_status status = weir_stream_copy_pages(place->stream, &copy, &options);
    release_side(dst, count);
    release_side(src, count);
    return status;
}

static void model_pages(const side *dst, const side *src, int64_t count, uint32_t size)
{
    for (int64_t i = 0; i < count; i++)
        if (dst->entries[i] >= 0 && src->entries[i] >= 0)
            memcpy(dst->memory->model + dst->entries[i] * size,
                   src->memory->model + src->entries[i] * size, size);
}

static void long_tables_of_every_kind(weir_device *device)
{
    for (unsigned seed = 0; seed < TABLE_KINDS * TABLE_KINDS * 8; seed++) {
        world place;
        world_begin(&place, device, seed);
        rng *random = &place.random;
        const table_kind to = seed % TABLE_KINDS, from = seed / TABLE_KINDS % TABLE_KINDS;
        const memory_kind far = seed / 9 % 2 ? PINNED : PAGEABLE;
        const bool up = seed / 18 % 2, skips = seed / 36;
        const int64_t count = 7 * rng_between(random, 600, 1500) + 1;
        const uint32_t size = rng_chance(random, 50) ? 1U << rng_below(random, 4) : 48;
        side dst = new_side(&place, up ? ON_DEVICE : far, to, count, size);
        side src = new_side(&place, up ? far : ON_DEVICE, from, count, size);
        if (skips && from != NO_TABLE)
            src.entries[count - 1] = -5;
        if (skips && to != NO_TABLE) {
            dst.entries[1] = dst.entries[0];
            dst.entries[count / 2] = -1;
        }
        if (skips && to != NO_TABLE && from == IN_BUFFER)
            src.entries[count / 2] = count; /* It is skipped, so it is no fault. */
        publish(&place, &dst, to, count);
        publish(&place, &src, from, count);
        model_pages(&dst, &src, count, size);
        CHECK_OK(copy_and_release(&place, &dst, &src, count));
        world_end(&place);
    }
}

static void refuse_bad_entries(weir_device *device, int64_t count, const char *message)
{
    world place;
    world_begin(&place, device, 0);
    side dst = new_side(&place, ON_DEVICE, ON_HOST, count, 4);
    side src = new_side(&place, PINNED, ON_HOST, count, 4);
    src.entries[count - 100] = count;
    src.entries[count - 1] = INT64_C(1) << 32;
    publish(&place, &dst, ON_HOST, count);
    publish(&place, &src, ON_HOST, count);
    CHECK_FAILS(copy_and_release(&place, &dst, &src, count), WEIR_OUT_OF_RANGE, message);
    world_end(&place);
}

static void a_long_table_names_its_first_bad_entry(weir_device *device)
{
    refuse_bad_entries(device, 5000, "entry 4900 is 5000");
    refuse_bad_entries(device, 200000, "entry 199900 is 200000");
}

/* A staged download overwrites the skipped page unless the one thread that saw it has told. */
static void threads_share_a_very_long_table_of_any_stride(weir_device *device)
{
    const int64_t count = 7 * 20000 + 1;
    int32_t *narrow = must_allocate((size_t)count * sizeof *narrow);
    for (unsigned way = 0; way < 4; way++) {
        world place;
        world_begin(&place, device, way);
        const bool is_narrow = way % 2, reversed = way / 2;
        side dst = new_side(&place, PAGEABLE, NO_TABLE, count, 2);
        side src = new_side(&place, ON_DEVICE, ON_HOST, count, 2);
        src.entries[rng_between(&place.random, 0, count - 1)] = -1;
        for (int64_t i = 0; i < count; i++) {
            narrow[i] = (int32_t)src.entries[i];
            dst.entries[i] = reversed ? count - 1 - i : i;
        }
        const int64_t first = reversed ? count - 1 : 0, size = is_narrow ? 4 : 8;
        const weir_page_table table = {is_narrow ? (void *)&narrow[first] : &src.entries[first],
                                       .type = is_narrow ? WEIR_S32 : WEIR_S64};
        const weir_page_copy copy = {sizeof copy,
                                     dst.pages,
                                     src.pages,
                                     .src_table = table,
                                     .count = (size_t)count,
                                     .src_table_stride = reversed ? -size : size};
        CHECK_OK(weir_stream_copy_pages(place.stream, &copy, NULL));
        model_pages(&dst, &src, count, 2);
        release_side(&dst, count);
        release_side(&src, count);
        world_end(&place);
    }
    free(narrow);
}

/* The host learns from a mask which pages to leave alone. */
static void a_very_long_table_on_the_device_gathers_to_the_host(weir_device *device)
{
    const int64_t count = 7 * 10000 + 1;
    for (unsigned way = 0; way < 6; way++) {
        world place;
        world_begin(&place, device, way);
        const uint32_t size = way % 2 ? 1 : 24;
        const bool skips = way >= 2, faults = way >= 4;
        side dst = new_side(&place, PAGEABLE, NO_TABLE, count, size);
        side src = new_side(&place, ON_DEVICE, IN_BUFFER, count, size);
        if (skips)
            src.entries[0] = src.entries[count / 3] = src.entries[count - 1] = INT64_MIN;
        if (faults)
            src.entries[count / 3] = INT64_C(1) << 32;
        publish(&place, &src, IN_BUFFER, count);
        if (faults)
            src.entries[count / 3] = -1;
        model_pages(&dst, &src, count, size);
        CHECK_OK(copy_and_release(&place, &dst, &src, count));
        if (faults) {
            CHECK_EQUAL(weir_stream_synchronize(place.stream), WEIR_OUT_OF_RANGE);
            CHECK_OK(weir_stream_clear_failure(place.stream));
        }
        world_end(&place);
    }
}

static void very_many_tiny_pages_are_scattered_from_the_host(weir_device *device)
{
    const int64_t count = 7 * 80000 + 1;
    for (unsigned way = 0; way < 4; way++) {
        world place;
        world_begin(&place, device, way);
        const table_kind table = way % 2 ? IN_BUFFER : ON_HOST;
        side dst = new_side(&place, ON_DEVICE, table, count, 2);
        side src = new_side(&place, way / 2 ? PINNED : PAGEABLE, NO_TABLE, count, 2);
        dst.entries[3] = -1;
        dst.entries[count - 1] = dst.entries[0];
        publish(&place, &dst, table, count);
        model_pages(&dst, &src, count, 2);
        CHECK_OK(copy_and_release(&place, &dst, &src, count));
        world_end(&place);
    }
}

static void entries_of_32_bits_are_checked_wherever_they_are(weir_device *device)
{
    enum {
        COUNT = 37
    };
    world place;
    world_begin(&place, device, 0);
    side dst = new_side(&place, ON_DEVICE, NO_TABLE, COUNT, 4);
    side src = new_side(&place, PAGEABLE, NO_TABLE, COUNT, 4);
    for (size_t odd = 0; odd < COUNT; odd++) {
        int32_t entries[COUNT];
        for (size_t i = 0; i < COUNT; i++)
            src.entries[i] = entries[i] = i == odd ? INT32_MIN : (int32_t)((i + odd) % COUNT);
        const weir_page_copy copy = {sizeof copy, dst.pages, src.pages,
                                     .src_table = {entries, .type = WEIR_S32}, .count = COUNT};
        CHECK_OK(weir_stream_copy_pages(place.stream, &copy, NULL));
        model_pages(&dst, &src, COUNT, 4);
        entries[odd] = COUNT;
        CHECK_FAILS(weir_stream_copy_pages(place.stream, &copy, NULL), WEIR_OUT_OF_RANGE, "is 37");
        world_check(&place);
    }
    release_side(&dst, COUNT);
    release_side(&src, COUNT);
    world_end(&place);
}

static void the_host_packs_tiny_pages_that_lie_apart_on_it(void)
{
    const int64_t count = 7 * 80000 + 1;
    weir_device *device = open_discrete("discrete:1");
    for (unsigned way = 0; way < 4; way++) {
        world place;
        world_begin(&place, device, way);
        side dst = new_side(&place, way % 2 ? ON_DEVICE : PINNED, ON_HOST, count, 2);
        side src = new_side(&place, way % 2 ? PINNED : ON_DEVICE, ON_HOST, count, 2);
        if (way >= 2)
            dst.entries[3] = src.entries[9] = -1;
        publish(&place, &dst, ON_HOST, count);
        publish(&place, &src, ON_HOST, count);
        model_pages(&dst, &src, count, 2);
        CHECK_OK(copy_and_release(&place, &dst, &src, count));
        CHECK(place.report.methods & WEIR_COPY_BY_HOST);
        world_end(&place);
    }
    weir_device_release(device);
}

static void skipped_pages_do_not_cost_a_call_each(void)
{
    const int64_t count = 7 * 3000 + 1;
    weir_device *device = open_discrete("discrete:1");
    for (unsigned up = 0; up < 2; up++) {
        world place;
        world_begin(&place, device, up);
        side near = new_side(&place, ON_DEVICE, ON_HOST, count, 64);
        side far = new_side(&place, PINNED, NO_TABLE, count, 64);
        side *dst = up ? &near : &far, *src = up ? &far : &near;
        for (int64_t i = 0; i < count; i += 2)
            near.entries[i] = -1;
        publish(&place, &near, ON_HOST, count);
        model_pages(dst, src, count, 64);
        CHECK_OK(copy_and_release(&place, dst, src, count));
        CHECK_EQUAL(place.report.methods, WEIR_COPY_BY_KERNEL);
        world_end(&place);
    }
    weir_device_release(device);
}

static void the_host_packs_a_narrow_column(weir_device *device)
{
    const int64_t count = 1 << 19;
    for (unsigned up = 0; up < 2; up++) {
        world place;
        world_begin(&place, device, up);
        const weir_view dense = {
            world_add(&place, ON_DEVICE, count)->buffer, 0, 1, 1, {count}, {1}};
        const weir_view column = {
            world_add(&place, PINNED, 3 * count)->buffer, 1, 1, 1, {count}, {3}};
        const weir_view *dst = up ? &dense : &column, *src = up ? &column : &dense;
        CHECK_OK(weir_stream_copy_view(place.stream, dst, src, NULL));
        model_view_copy(&place, dst, src);
        world_end(&place);
    }
}

int main(void)
{
    RUN_EVERYWHERE(long_tables_of_every_kind);
    RUN_EVERYWHERE(a_long_table_names_its_first_bad_entry);
    RUN_EVERYWHERE(threads_share_a_very_long_table_of_any_stride);
    RUN_EVERYWHERE(a_very_long_table_on_the_device_gathers_to_the_host);
    RUN_EVERYWHERE(very_many_tiny_pages_are_scattered_from_the_host);
    RUN_EVERYWHERE(entries_of_32_bits_are_checked_wherever_they_are);
    RUN(the_host_packs_tiny_pages_that_lie_apart_on_it);
    RUN(skipped_pages_do_not_cost_a_call_each);
    RUN_EVERYWHERE(the_host_packs_a_narrow_column);
    return tap_finish();
}
