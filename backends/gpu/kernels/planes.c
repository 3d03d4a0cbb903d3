#include "backends/gpu/kernels/planes.h"

#include "hal/base/arithmetic.h"

enum {
    X_PREFERENCE = 2 /* Short writes cost more than short reads, so x grows to this times y. */
};

/* The axes that no coordinate has taken yet, in the destination's order. */
typedef struct axis_pool {
    uint32_t count;
    weir_descriptor_axis axes[WEIR_MAX_RANK + 1];
} axis_pool;

static int64_t stride_on(const weir_descriptor_axis *axis, int coordinate)
{
    return coordinate == WR_X ? axis->dst_stride : axis->src_stride;
}

static bool can_take(const weir_descriptor_axis *axis, uint32_t count)
{
    return axis->count <= WR_MAX_INDEX / count && axis->dst_stride <= INT32_MAX &&
           wr_magnitude(axis->src_stride) <= INT32_MAX;
}

static weir_descriptor_axis take(axis_pool *pool, uint32_t index)
{
    const weir_descriptor_axis taken = pool->axes[index];
    for (pool->count--; index < pool->count; index++)
        pool->axes[index] = pool->axes[index + 1];
    return taken;
}

static bool begin(wr_planes *planes, int coordinate, weir_descriptor_axis axis)
{
    planes->coordinates[coordinate] =
        (wr_coordinate){(uint32_t)axis.count, (int32_t)stride_on(&axis, coordinate),
                        (int32_t)stride_on(&axis, !coordinate)};
    return can_take(&axis, 1);
}

static weir_descriptor_axis take_nearest_in_source(axis_pool *pool)
{
    uint32_t nearest = 0;
    if (pool->count == 0)
        return (weir_descriptor_axis){1};
    /* A stride of 0 wraps around, and so comes last. */
    for (uint32_t at = 1; at < pool->count; at++)
        if (wr_magnitude(pool->axes[at].src_stride) - 1 <
            wr_magnitude(pool->axes[nearest].src_stride) - 1)
            nearest = at;
    return take(pool, nearest);
}

/* Gives a coordinate the axis that continues it, if there is one. */
static bool lengthen(wr_planes *planes, int coordinate, uint32_t most_axes, axis_pool *pool)
{
    wr_coordinate *line = &planes->coordinates[coordinate];
    for (uint32_t at = 0; at < pool->count && line->inner_rank + 1 < most_axes; at++) {
        if (stride_on(&pool->axes[at], coordinate) != (int64_t)line->step * line->count ||
            !can_take(&pool->axes[at], line->count))
            continue;
        uint32_t outermost = line->count;
        for (uint32_t inner = 0; inner < line->inner_rank; inner++)
            outermost /= planes->inner[inner][coordinate].count.value;
        planes->inner[line->inner_rank++][coordinate] =
            (wr_inner_axis){line->stride, wr_divisor_of(outermost)};
        const weir_descriptor_axis axis = take(pool, at);
        line->count *= (uint32_t)axis.count;
        line->stride = (int32_t)stride_on(&axis, !coordinate);
        return true;
    }
    return false;
}

static uint64_t stack_up(wr_planes *planes, const axis_pool *pool)
{
    uint64_t count = 1;
    for (uint32_t at = 0; at < pool->count; at++) {
        const weir_descriptor_axis *axis = &pool->axes[at];
        count *= (uint64_t)axis->count;
        if (count > WR_MAX_INDEX)
            return 0;
        planes->stack[at] = (wr_general_axis){axis->dst_stride, axis->src_stride,
                                              wr_divisor_of((uint64_t)axis->count)};
        planes->stack_rank = at;
        planes->dst_stride = axis->dst_stride;
        planes->src_stride = axis->src_stride;
    }
    return count;
}

uint64_t wr_planes_of(const weir_descriptor_move *move, uint32_t y_rank, wr_planes *out_planes)
{
    const int64_t unit = move->alignment;
    axis_pool pool = {0};
    if (move->extent > unit)
        pool.axes[pool.count++] = (weir_descriptor_axis){move->extent / unit, unit, unit};
    for (uint32_t at = 0; at < move->rank; at++)
        pool.axes[pool.count++] = move->axes[at];

    *out_planes = (wr_planes){move->dst.address, move->src.address, .unit = move->alignment};
    if (!begin(out_planes, WR_X, take(&pool, 0)) ||
        !begin(out_planes, WR_Y, take_nearest_in_source(&pool)))
        return 0;
    const uint32_t most_axes[] = {WR_MAX_INNER_RANK + 1, y_rank};
    const wr_coordinate *lines = out_planes->coordinates;
    for (;;) {
        const int shorter = lines[WR_X].count / X_PREFERENCE <= lines[WR_Y].count ? WR_X : WR_Y;
        if (!lengthen(out_planes, shorter, most_axes[shorter], &pool) &&
            !lengthen(out_planes, !shorter, most_axes[!shorter], &pool))
            return stack_up(out_planes, &pool);
    }
}

wr_inner_axis wr_first_axis(const wr_planes *planes, int coordinate)
{
    const wr_coordinate *line = &planes->coordinates[coordinate];
    return line->inner_rank > 0 ? planes->inner[0][coordinate]
                                : (wr_inner_axis){line->stride, {line->count}};
}

uint64_t wr_row_bits(const wr_planes *planes, int coordinate, uint32_t every)
{
    const bool dst = coordinate == WR_X;
    const wr_coordinate *other = &planes->coordinates[!coordinate];
    uint64_t bits = dst ? planes->dst : planes->src;
    for (uint32_t at = 0; at <= planes->stack_rank; at++)
        bits |= (uint64_t)(dst ? planes->stack[at].dst_stride : planes->stack[at].src_stride);
    for (uint32_t at = 0; at <= other->inner_rank; at++) {
        const int64_t stride =
            at < other->inner_rank ? planes->inner[at][!coordinate].stride : other->stride;
        bits |= (uint64_t)(at == 0 ? stride * every : stride);
    }
    return bits;
}
