/* Batches, against one memmove() after another. */
#include "tests/copy/world.h"

#include <stdlib.h>

static void copy_batch(world *place, weir_piece *pieces, size_t count,
                       const weir_copy_options *options)
{
    CHECK_OK(weir_stream_copy_batch(place->stream, pieces, count, options));
    for (const weir_piece *piece = pieces; piece < pieces + count; piece++)
        memmove(world_model(place, piece->dst) + piece->dst_offset,
                world_model(place, piece->src) + piece->src_offset, piece->size);
    memset(pieces, 0xff, count * sizeof *pieces); /* The list is free to reuse. */
}

static weir_piece random_piece(world *place, const weir_piece *previous, size_t largest)
{
    rng *random = &place->random;
    const area *dst = &place->areas[rng_below(random, place->area_count)];
    const area *src = &place->areas[rng_below(random, place->area_count)];
    const size_t size = rng_below(random, largest + 1);
    if (previous && rng_chance(random, 30) &&
        GREATER(previous->dst_offset, previous->src_offset) + previous->size + size <= dst->size)
        return (weir_piece){previous->dst, previous->dst_offset + previous->size, previous->src,
                            previous->src_offset + previous->size, size};
    return (weir_piece){dst->buffer, rng_below(random, dst->size - size + 1), src->buffer,
                        rng_below(random, src->size - size + 1), size};
}

static void random_batches_keep_their_order(weir_device *device)
{
    static const size_t largest[] = {3, 40, 700, 9000, 150000};
    for (unsigned seed = 0; seed < tap_cases(80); seed++) {
        weir_piece pieces[150];
        world place;
        world_begin(&place, device, seed);
        const size_t most = largest[seed % COUNT_OF(largest)];
        const size_t size = most > 10000 ? 4 * most : most << (1 + rng_below(&place.random, 6));
        for (uint32_t areas = 1 + rng_below(&place.random, 4); areas > 0; areas--)
            world_add(&place, random_kind(&place), size);
        const size_t count = rng_below(&place.random, most > 10000 ? 12 : COUNT_OF(pieces));
        for (size_t i = 0; i < count; i++)
            pieces[i] = random_piece(&place, i > 0 ? &pieces[i - 1] : NULL, most);
        const weir_copy_options options = random_options(&place);
        copy_batch(&place, pieces, count, &options);
        world_end(&place);
    }
}

/* Row i comes from row 389 i + 3, with a gap after each that must stay as it is. */
static weir_piece *scatter_rows(world *place, memory_kind to, memory_kind from, size_t count,
                                size_t size, size_t gap)
{
    weir_buffer *dst = world_add(place, to, count * (size + gap))->buffer;
    weir_buffer *src = world_add(place, from, count * size)->buffer;
    weir_piece *pieces = must_allocate(count * sizeof *pieces);
    for (size_t i = 0; i < count; i++)
        pieces[i] = (weir_piece){dst, (211 * i) % count * (size + gap), src,
                                 (389 * i + 3) % count * size, size};
    return pieces;
}

static void scattered_rows_between_all_kinds(weir_device *device)
{
    static const size_t sizes[] = {256, 1, 4096, 70000, 1002, 24};
    for (unsigned seed = 0; seed < MEMORY_KINDS * MEMORY_KINDS; seed++) {
        const size_t size = sizes[seed % COUNT_OF(sizes)];
        const size_t count = size > 5000 ? 9 : 140;
        world place;
        world_begin(&place, device, seed);
        weir_piece *pieces = scatter_rows(&place, (memory_kind)(seed / MEMORY_KINDS),
                                          (memory_kind)(seed % MEMORY_KINDS), count, size, 16);
        weir_copy_options options = random_options(&place);
        options.flags |= seed % 2 ? WEIR_COPY_UNIQUE : 0;
        copy_batch(&place, pieces, count, &options);
        free(pieces);
        world_end(&place);
    }
}

static void the_last_wins_within_and_across_rounds(weir_device *device)
{
    const size_t count = 6000;
    for (memory_kind from = ON_DEVICE; from <= PAGEABLE; from++) {
        world place;
        world_begin(&place, device, from);
        weir_piece *pieces = scatter_rows(&place, ON_DEVICE, from, count, 48, 0);
        pieces[5999].dst_offset = pieces[3].dst_offset;
        pieces[4000].dst_offset = pieces[2000].dst_offset + 47;
        pieces[3000].src = pieces[3000].dst;
        pieces[3000].src_offset = pieces[2999].dst_offset - 47;
        copy_batch(&place, pieces, count, NULL);
        free(pieces);
        world_end(&place);
    }
}

static void adjacent_pieces_merge(weir_device *device)
{
    weir_piece pieces[2000];
    world place;
    world_begin(&place, device, 1);
    weir_buffer *dst = world_add(&place, ON_DEVICE, 30000)->buffer;
    weir_buffer *src = world_add(&place, PINNED, 30000)->buffer;
    for (size_t i = 0; i < COUNT_OF(pieces); i++)
        pieces[i] = (weir_piece){dst, 5 + 10 * i, src, 10 * i, 10};
    const weir_copy_options options = plain_options(&place);
    copy_batch(&place, pieces, COUNT_OF(pieces), &options);
    CHECK_EQUAL(place.report.operations, 1);
    CHECK_EQUAL(place.report.methods, WEIR_COPY_BY_DRIVER);

    /* Merged, these would shift the bytes rather than repeat the first ten. */
    for (size_t i = 0; i < 20; i++)
        pieces[i] = (weir_piece){dst, 10 * i + 10, dst, 10 * i, 10};
    copy_batch(&place, pieces, 20, NULL);
    world_end(&place);
}

static void a_wrong_piece_stops_them_all(weir_device *device)
{
    world place;
    world_begin(&place, device, 1);
    weir_piece *pieces = scatter_rows(&place, ON_DEVICE, PINNED, 3000, 8, 0);
    pieces[2999].src_offset = 23993;
    CHECK_FAILS(weir_stream_copy_batch(place.stream, pieces, 3000, NULL), WEIR_OUT_OF_RANGE,
                "piece 2999: the source");
    pieces[2000].dst_offset = 23993;
    CHECK_FAILS(weir_stream_copy_batch(place.stream, pieces, 3000, NULL), WEIR_OUT_OF_RANGE,
                "piece 2000: the destination");
    pieces[1000] = (weir_piece){pieces->dst, 0, pieces->src, 23992, 9};
    CHECK_FAILS(weir_stream_copy_batch(place.stream, pieces, 3000, NULL), WEIR_OUT_OF_RANGE,
                "piece 1000: the source");
    pieces[7].dst = NULL;
    CHECK_FAILS(weir_stream_copy_batch(place.stream, pieces, 3000, NULL), WEIR_INVALID_ARGUMENT,
                "piece 7: the destination");
    CHECK_FAILS(weir_stream_copy_batch(place.stream, NULL, 1, NULL), WEIR_INVALID_ARGUMENT,
                "pieces");
    CHECK_OK(weir_stream_copy_batch(place.stream, NULL, 0, NULL));
    pieces[0].size = pieces[1].size = 0;
    CHECK_OK(weir_stream_copy_batch(place.stream, pieces, 2, NULL));
    free(pieces);
    world_end(&place);
}

int main(void)
{
    RUN_EVERYWHERE(random_batches_keep_their_order);
    RUN_EVERYWHERE(scattered_rows_between_all_kinds);
    RUN_EVERYWHERE(the_last_wins_within_and_across_rounds);
    RUN_EVERYWHERE(adjacent_pieces_merge);
    RUN_ON_DEVICES(a_wrong_piece_stops_them_all);
    return tap_finish();
}
