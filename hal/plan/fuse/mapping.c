#include "hal/plan/fuse/mapping.h"

#include "hal/plan/index/analysis.h"
#include "hal/plan/steps/dependence.h"

#include <string.h>

typedef struct mapped_axis {
    int64_t count;
    int64_t stride; /* In the destination; positive. */
    int64_t source_stride;
    wr_range used; /* The coordinates that the reader reaches. */
} mapped_axis;

/* Where each byte that a copy wrote came from. Axis 0 is contiguous bytes; strides rise. */
typedef struct mapping {
    int64_t first;         /* The lowest byte of the destination. */
    int64_t source_offset; /* Of its origin, from the copy's source position. */
    uint32_t rank;
    mapped_axis axes[WEIR_MAX_RANK + 1];
} mapping;

static void merge_axes(mapping *map)
{
    uint32_t kept = 0;
    for (uint32_t at = 1; at < map->rank; at++) {
        mapped_axis *lower = &map->axes[kept];
        const mapped_axis upper = map->axes[at];
        if (upper.stride == lower->stride * lower->count &&
            upper.source_stride == lower->source_stride * lower->count)
            lower->count *= upper.count;
        else
            map->axes[++kept] = upper;
    }
    map->rank = kept + 1;
}

/* A fill maps each byte to the same byte of an endless row of its pattern. */
static mapping map_move(const wr_symbolic_move *move, int64_t position)
{
    const int64_t *source =
        move->kind == WEIR_DESCRIPTOR_COPY ? move->src.strides : move->dst.strides;
    mapping map = {position, .rank = 1, .axes = {{move->element_size, 1, 1}}};
    for (uint32_t axis = 0; axis < move->rank; axis++) {
        mapped_axis next = {move->shape[axis], move->dst.strides[axis], source[axis]};
        if (next.count == 1)
            continue;
        if (next.stride < 0) {
            map.first += (next.count - 1) * next.stride;
            map.source_offset += (next.count - 1) * next.source_stride;
            next = (mapped_axis){next.count, -next.stride, -next.source_stride};
        }
        uint32_t at = map.rank++;
        for (; map.axes[at - 1].stride > next.stride; at--)
            map.axes[at] = map.axes[at - 1];
        map.axes[at] = next;
    }
    merge_axes(&map);
    return map;
}

/* Finds the reader's first byte in the mapping, and gives the offset that it was copied from. */
static bool map_start(mapping *map, int64_t start, int64_t *out_offset)
{
    int64_t rest = start - map->first;
    *out_offset = map->source_offset;
    for (uint32_t at = map->rank; at-- > 0;) {
        mapped_axis *axis = &map->axes[at];
        const int64_t coordinate = rest / axis->stride;
        if (rest < 0 || coordinate >= axis->count)
            return false;
        axis->used = (wr_range){coordinate, coordinate};
        rest %= axis->stride;
        *out_offset += coordinate * axis->source_stride;
    }
    return true;
}

/* Spends one axis on up to `steps` strides of the reader, and gives that stride in the source. */
static bool map_steps(mapping *map, int64_t steps, int64_t stride, int64_t *out_stride)
{
    uint32_t at = map->rank - 1;
    int64_t length;
    *out_stride = 0;
    if (steps == 0 || stride == 0)
        return true;
    while (at > 0 && (uint64_t)map->axes[at].stride > wr_magnitude(stride))
        at--;
    mapped_axis *axis = &map->axes[at];
    int64_t *edge = stride < 0 ? &axis->used.low : &axis->used.high;
    if (stride % axis->stride != 0 || !wr_multiply(steps, stride / axis->stride, &length) ||
        !wr_add(*edge, length, edge) || *edge < 0 || *edge >= axis->count)
        return false;
    *out_stride = stride / axis->stride * axis->source_stride;
    return true;
}

/* The same for the reader's position. Gives its origin's offset, or none if there is no such
 * index. */
static wr_index map_position(wr_indices *pool, mapping *map, wr_index position)
{
    wr_affine form = wr_index_affine_form(pool, position);
    int64_t start = form.constant;
    int64_t offset;
    for (uint32_t i = 0; i < form.count; i++) {
        const wr_range range = wr_index_node(pool, form.terms[i].atom)->range;
        if (!wr_multiply(form.terms[i].factor, range.low, &offset) ||
            !wr_add(start, offset, &start))
            return WR_NO_INDEX;
    }
    if (start < 0 || !map_start(map, start, &offset))
        return WR_NO_INDEX;
    wr_index sum = wr_index_constant(pool, WEIR_S64, offset);
    for (uint32_t i = 0; i < form.count; i++) {
        const wr_range range = wr_index_node(pool, form.terms[i].atom)->range;
        int64_t steps, factor;
        if (!wr_subtract(range.high, range.low, &steps) ||
            !map_steps(map, steps, form.terms[i].factor, &factor))
            return WR_NO_INDEX;
        const wr_index atom = wr_index_convert(pool, form.terms[i].atom, WEIR_S64);
        const wr_index moved = wr_index_with(pool, WEIR_OP_SUBTRACT, atom, range.low);
        sum = wr_index_binary(pool, WEIR_OP_ADD, sum,
                              wr_index_with(pool, WEIR_OP_MULTIPLY, moved, factor));
    }
    return sum;
}

wr_index wr_map_reader(wr_indices *pool, const wr_symbolic_move *writer,
                       const wr_symbolic_move *reader, int64_t *out_strides)
{
    int64_t position, byte_stride;
    if (!wr_index_is_constant(pool, writer->dst.position, &position))
        return WR_NO_INDEX;
    mapping map = map_move(writer, position);
    const wr_index offset = map_position(pool, &map, reader->src.position);
    if (!offset || !map_steps(&map, reader->element_size - 1, 1, &byte_stride) ||
        (reader->element_size > 1 && byte_stride != 1))
        return WR_NO_INDEX;
    for (uint32_t axis = 0; axis < reader->rank; axis++)
        if (!map_steps(&map, reader->shape[axis] - 1, reader->src.strides[axis],
                       &out_strides[axis]))
            return WR_NO_INDEX;
    return offset;
}

bool wr_keeps_pattern(const wr_indices *pool, const wr_symbolic_move *fill,
                      const wr_symbolic_move *reader, wr_index offset)
{
    const uint64_t size = fill->element_size;
    if (reader->element_size <= size && memcmp(fill->pattern, fill->pattern + 1, size - 1) == 0)
        return true;
    uint64_t grid = wr_gcd(wr_magnitude(wr_index_affine_form(pool, offset).constant),
                           wr_index_divisor(pool, offset));
    for (uint32_t axis = 0; axis < reader->rank; axis++)
        grid = wr_gcd(grid, wr_magnitude(reader->src.strides[axis]));
    for (uint32_t axis = 0; axis < fill->rank; axis++)
        grid = wr_gcd(grid, wr_magnitude(fill->dst.strides[axis]));
    return reader->element_size == size && wr_gcd(grid, size) == size;
}
