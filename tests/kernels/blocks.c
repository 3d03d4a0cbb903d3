#include "tests/kernels/blocks.h"

#include <math.h>

enum {
    MAX_ALIGNMENT = 16
};

static int64_t random_extent(rng *random, double typical, bool round)
{
    if (rng_chance(random, 20))
        return rng_between(random, 2, 5);
    int64_t extent = (int64_t)fmax(2, typical * pow(2, (double)rng_between(random, -10, 10) / 8));
    while (round && (extent & (extent - 1)) != 0)
        extent &= extent - 1;
    return extent;
}

/* Lays axes out in that order, with gaps if `sliced`. */
static void lay_out(rng *random, const weir_descriptor_move *move, const uint32_t *order,
                    bool sliced, int64_t *strides)
{
    int64_t stride = move->extent;
    for (uint32_t at = 0; at < move->rank; at++) {
        if (sliced && rng_chance(random, 30))
            stride += stride <= 64 ? move->extent * rng_between(random, 1, 2)
                                   : move->alignment * rng_between(random, 1, 5);
        strides[order[at]] = stride;
        stride *= move->axes[order[at]].count;
    }
}

static void choose_strides(rng *random, weir_descriptor_move *move)
{
    uint32_t order[WEIR_MAX_RANK] = {0};
    int64_t dst[WEIR_MAX_RANK] = {0};
    int64_t src[WEIR_MAX_RANK] = {0};
    for (uint32_t at = 0; at < move->rank; at++)
        order[at] = at;
    lay_out(random, move, order, rng_chance(random, 30), dst);
    for (uint32_t at = 1; at < move->rank; at++) {
        const uint32_t other = rng_below(random, at + 1);
        order[at] = order[other];
        order[other] = at;
    }
    lay_out(random, move, order, rng_chance(random, 30), src);

    const bool odd = rng_chance(random, 40);
    for (uint32_t at = 0; at < move->rank; at++) {
        /* Reversed, broadcast, or a sliding window. */
        const int64_t choices[] = {-src[at], -src[at], 0, move->extent, src[at], src[at], src[at]};
        move->axes[at].dst_stride = dst[at];
        move->axes[at].src_stride = odd ? choices[rng_below(random, WR_COUNT(choices))] : src[at];
    }
}

static wr_span span_of(const weir_descriptor_move *move, bool of_source)
{
    wr_span span = {0, move->extent};
    for (const weir_descriptor_axis *axis = move->axes; axis < move->axes + move->rank; axis++) {
        const int64_t reach = (axis->count - 1) * (of_source ? axis->src_stride : axis->dst_stride);
        *(reach < 0 ? &span.first : &span.end) += reach;
    }
    return span;
}

block random_block(rng *random, int64_t bytes)
{
    static const int64_t extents[] = {1, 1, 1, 1,  1,  2,  2,  2,   3,   4,
                                      4, 6, 8, 12, 16, 25, 48, 250, 1031};
    weir_descriptor_move move = {.count = 1, .view_count = 1};
    move.extent = extents[rng_below(random, WR_COUNT(extents))];
    move.extent = WR_MIN(move.extent, bytes);
    move.rank = rng_below(random, rng_chance(random, 10) ? WEIR_MAX_RANK + 1 : 6);
    if (move.rank == 0)
        move.extent *= bytes / move.extent;
    move.alignment = (uint32_t)wr_gcd((uint64_t)move.extent, MAX_ALIGNMENT);
    if (rng_chance(random, 15))
        move.alignment = (move.alignment + 1) / 2;

    const bool round = rng_chance(random, 35);
    int64_t left = bytes / move.extent;
    uint32_t rank = 0;
    for (; rank < move.rank && left >= 2; rank++) {
        const int64_t extent =
            random_extent(random, pow((double)left, 1.0 / (move.rank - rank)), round);
        move.axes[rank].count = rank + 1 == move.rank && !round ? left : WR_MIN(extent, left);
        left /= move.axes[rank].count;
    }
    move.rank = rank;
    choose_strides(random, &move);
    return (block){move, span_of(&move, false), span_of(&move, true)};
}

void make_pattern(rng *random, block *shape, weir_descriptor_kind kind)
{
    weir_descriptor_move *move = &shape->move;
    move->kind = kind;
    move->pattern_size = 1 + rng_below(random, kind == WEIR_DESCRIPTOR_FILL ? sizeof move->pattern
                                                                            : sizeof(int64_t));
    while (move->extent % move->pattern_size != 0)
        move->pattern_size--;
    rng_fill(random, move->pattern, sizeof move->pattern);
    for (uint32_t at = 0; at < move->rank; at++)
        move->axes[at].src_stride = 0;
}

void place_once(trial *test, block *shape)
{
    weir_descriptor_move *move = &shape->move;
    move->dst.address = trial_memory(test, shape->dst.end, move->alignment);
    if (move->kind == WEIR_DESCRIPTOR_COPY)
        move->src.address = trial_memory(test, shape->src.end - shape->src.first, move->alignment) -
                            (uint64_t)shape->src.first;
}
