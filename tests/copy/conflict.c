/* The search for pieces that get in each other's way, against a comparison of every pair. */
#include "hal/copy/conflict.h"
#include "hal/base/arithmetic.h"

#include "tests/copy/world.h"

#include <stdlib.h>

enum {
    MAX_PIECES = 90
};

static bool share_a_byte(uint64_t a, size_t a_size, uint64_t b, size_t b_size)
{
    return a < b + b_size && b < a + a_size;
}

static bool any_pair_conflicts(const weir_piece *pieces, size_t count)
{
    for (const weir_piece *a = pieces; a < pieces + count; a++) {
        const uint64_t written = wr_byte_number(a->dst, a->dst_offset);
        for (const weir_piece *b = pieces; b < pieces + count; b++)
            if (share_a_byte(written, a->size, wr_byte_number(b->src, b->src_offset), b->size) ||
                (a != b &&
                 share_a_byte(written, a->size, wr_byte_number(b->dst, b->dst_offset), b->size)))
                return true;
    }
    return false;
}

/* Lays writes and reads end to end in a random order, with gaps of up to `gap` cells. */
static size_t lay_out(rng *random, weir_piece *pieces, size_t count, size_t cell, size_t gap)
{
    size_t order[2 * MAX_PIECES] = {0};
    for (size_t i = 0; i < 2 * count; i++) {
        const size_t other = rng_below(random, i + 1);
        order[i] = order[other];
        order[other] = i;
    }
    size_t end = 0;
    for (size_t i = 0; i < 2 * count; i++) {
        weir_piece *piece = &pieces[order[i] / 2];
        end += rng_chance(random, 50) ? 0 : cell * rng_below(random, gap + 1);
        *(order[i] % 2 ? &piece->dst_offset : &piece->src_offset) = end;
        end += piece->size;
    }
    return end;
}

static void conflicts_are_found_exactly(void)
{
    static const size_t cells[] = {1, 3, 16, 4096, 12288};
    static const size_t longest[] = {1, 3, 70, 200};
    static const size_t gaps[] = {0, 2, 100, 100000};
    unsigned conflicts = 0;
    const unsigned cases = 4000;
    for (unsigned seed = 0; seed < cases; seed++) {
        rng random = {seed};
        weir_buffer near = {.device_address = (char *)0x7000010};
        weir_buffer far = {.host_address = (char *)0x7000010};
        weir_buffer *source = rng_chance(&random, 30) ? &far : &near;
        weir_piece pieces[MAX_PIECES];
        const size_t count = 1 + rng_below(&random, MAX_PIECES);
        const size_t cell = cells[rng_below(&random, WR_COUNT(cells))];
        const size_t most = longest[rng_below(&random, WR_COUNT(longest))];
        for (size_t i = 0; i < count; i++)
            pieces[i] = (weir_piece){&near, 0, source, 0, cell * (1 + rng_below(&random, most))};
        const size_t end =
            lay_out(&random, pieces, count, cell, gaps[rng_below(&random, WR_COUNT(gaps))]);

        /* One side of one piece strays: by a byte, by a cell, or to anywhere. */
        weir_piece *stray = &pieces[rng_below(&random, count)];
        size_t *offset = rng_chance(&random, 50) ? &stray->dst_offset : &stray->src_offset;
        const size_t places[] = {*offset + 1, *offset + cell, *offset - WR_MIN(*offset, 1),
                                 cell * rng_below(&random, end / cell)};
        *offset = places[rng_below(&random, WR_COUNT(places))];
        near.size = far.size = end + cell * most;

        void *room = must_allocate(count * WR_CONFLICT_ROOM);
        memset(room, 0xff, count * WR_CONFLICT_ROOM);
        const bool found = wr_pieces_conflict(pieces, count, room);
        free(room);
        if (found != any_pair_conflicts(pieces, count))
            FAIL("seed %u: the answer %d is wrong", seed, found);
        conflicts += found;
    }
    CHECK(conflicts > cases / 5 && conflicts < cases - cases / 5);
}

int main(void)
{
    RUN(conflicts_are_found_exactly);
    return tap_finish();
}
