/* Slices, transposes, reversals, broadcasts and gathers: one operation, pushed down to views. */
#include "hal/hlo/lower/lazy.h"

#include "hal/base/arithmetic.h"
#include "hal/tensor/view.h"

#include <string.h>

typedef struct arrangement {
    uint32_t rank;
    int64_t dimensions[WEIR_MAX_RANK];
    wr_axis_map map[WEIR_MAX_RANK];
    wr_axes varies;       /* Of the result. */
    wr_axes index_axes;   /* Along which the map's indices vary. */
    uint32_t index_count; /* Entries of the map that have one. */
} arrangement;

void wr_map_identity(uint32_t rank, wr_axis_map *out_map)
{
    for (uint32_t axis = 0; axis < rank; axis++)
        out_map[axis] = (wr_axis_map){.from = axis, .step = 1};
}

static bool is_identity(const wr_lazy *lazy, uint32_t rank, const int64_t *dimensions,
                        const wr_axis_map *map)
{
    if (rank != lazy->rank)
        return false;
    for (uint32_t axis = 0; axis < rank; axis++) {
        const bool in_place = map[axis].from == axis && map[axis].step == 1;
        if (dimensions[axis] != lazy->dimensions[axis] ||
            (wr_axes_have(lazy->varies, axis) && !in_place))
            return false;
    }
    return true;
}

/* Takes over a map, without the parts of it that change nothing. */
static void arrange(wr_lowering *l, const wr_lazy *lazy, const wr_axis_map *map, arrangement *to)
{
    for (uint32_t axis = 0; axis < lazy->rank; axis++) {
        wr_axis_map entry = wr_axes_have(lazy->varies, axis) ? map[axis] : (wr_axis_map){0};
        if (entry.step != 0 && to->dimensions[entry.from] == 1)
            entry.step = 0;
        if (entry.limit == 0)
            entry.index = NULL;
        int64_t fixed;
        if (entry.index && entry.index->varies == 0) {
            const wr_index index = wr_lazy_element(l, entry.index, NULL);
            const wr_index clamped = wr_index_clamp(l->pool, index, entry.limit);
            if (wr_index_is_constant(l->pool, wr_lowering_index(l, clamped), &fixed)) {
                entry.start += fixed;
                entry.index = NULL;
            }
        }
        if (entry.step != 0)
            to->varies |= 1U << entry.from;
        if (entry.index) {
            to->index_axes |= entry.index->varies;
            to->index_count++;
        }
        to->map[axis] = entry;
    }
    to->varies |= to->index_axes;
}

static wr_lazy *follow(wr_lowering *l, wr_lazy *lazy, const arrangement *to)
{
    return wr_lazy_rearrange(l, lazy, to->rank, to->dimensions, to->map);
}

static wr_lazy *rearrange_view(wr_lowering *l, const wr_lazy *lazy, const arrangement *to)
{
    int64_t strides[WEIR_MAX_RANK] = {0};
    wr_lazy_term terms[WR_MAX_SLICE_TERMS];
    wr_strided view = {lazy->view.storage, lazy->view.offset, strides, terms, 0};
    for (uint32_t i = 0; i < lazy->view.term_count; i++) {
        wr_lazy_term *term = &terms[view.term_count++];
        *term = lazy->view.terms[i];
        if (term->index->varies != 0)
            term->index = follow(l, term->index, to);
    }
    for (uint32_t axis = 0; axis < lazy->rank; axis++) {
        const wr_axis_map *entry = &to->map[axis];
        const int64_t stride = lazy->view.strides[axis];
        view.offset += entry->start * stride;
        if (entry->step != 0)
            strides[entry->from] = entry->step * stride;
        if (entry->index && stride != 0)
            terms[view.term_count++] = (wr_lazy_term){entry->index, entry->limit, stride};
    }
    return wr_lazy_view(l, lazy->type, to->rank, to->dimensions, &view);
}

/* How many of the first `count` coordinates that an entry maps come before it crosses `edge`. */
static int64_t count_before(const wr_axis_map *entry, int64_t count, int64_t edge)
{
    const int64_t distance = entry->step > 0 ? edge - entry->start : entry->start - edge + 1;
    if (distance <= 0)
        return 0;
    return WR_MIN(count, (int64_t)wr_divide_up((uint64_t)distance, wr_magnitude(entry->step)));
}

/* The map has no index for the joined axis, and none that varies. */
static wr_lazy *rearrange_parts(wr_lowering *l, const wr_lazy *lazy, arrangement *to)
{
    const wr_axis_map whole = to->map[lazy->axis];
    wr_axis_map *entry = &to->map[lazy->axis];
    if (whole.step == 0) {
        uint32_t part = 0;
        while (lazy->starts[part + 1] <= whole.start)
            part++;
        entry->start -= lazy->starts[part];
        return follow(l, lazy->operands[part], to);
    }
    wr_lazy **parts = wr_lowering_allocate(l, lazy->operand_count, sizeof(wr_lazy *));
    if (!parts)
        return l->nothing;
    const int64_t length = to->dimensions[whole.from];
    uint32_t count = 0;
    for (int64_t i = 0, done = 0; done < length; i++) {
        const int64_t part = whole.step > 0 ? i : lazy->operand_count - 1 - i;
        const int64_t end = count_before(&whole, length, lazy->starts[part + (whole.step > 0)]);
        if (end == done)
            continue;
        entry->start = whole.start + whole.step * done - lazy->starts[part];
        to->dimensions[whole.from] = end - done;
        parts[count++] = follow(l, lazy->operands[part], to);
        done = end;
    }
    return wr_lazy_join(l, parts, count, whole.from);
}

static wr_lazy *rearrange_formula(wr_lowering *l, wr_lazy *lazy, const arrangement *to)
{
    wr_lazy *result = wr_lazy_begin(l, WR_LAZY_REARRANGED, lazy->type, to->rank, to->dimensions,
                                    1 + to->index_count);
    wr_axis_map *map = wr_lowering_allocate(l, lazy->rank, sizeof *map);
    if (!result || !map)
        return l->nothing;
    result->map = map;
    result->operands[0] = lazy;
    for (uint32_t axis = 0, count = 1; axis < lazy->rank; axis++) {
        map[axis] = to->map[axis];
        if (map[axis].index)
            result->operands[count++] = map[axis].index;
    }
    return wr_lazy_finish(l, result, to->varies);
}

wr_lazy *wr_lazy_rearrange(wr_lowering *l, wr_lazy *lazy, uint32_t rank, const int64_t *dimensions,
                           const wr_axis_map *map)
{
    if (wr_lowering_failed(l))
        return l->nothing;
    if (is_identity(lazy, rank, dimensions, map))
        return lazy;
    if (!wr_lowering_note(l, wr_dimensions_check(weir_type_size(lazy->type), rank, dimensions)))
        return l->nothing;
    if (lazy->kind == WR_LAZY_UNDEFINED || wr_element_count(rank, dimensions) == 0)
        return wr_lazy_undefined(l, lazy->type, rank, dimensions);

    arrangement to = {.rank = rank};
    for (uint32_t axis = 0; axis < rank; axis++)
        to.dimensions[axis] = dimensions[axis];
    arrange(l, lazy, map, &to);
    if (lazy->kind == WR_LAZY_VIEW)
        return rearrange_view(l, lazy, &to);
    if (lazy->kind == WR_LAZY_JOINED && !to.map[lazy->axis].index && to.index_axes == 0)
        return rearrange_parts(l, lazy, &to);
    if (wr_lazy_is_formula(lazy))
        return rearrange_formula(l, lazy, &to);
    if (lazy->kind == WR_LAZY_SELECTED) {
        wr_lazy *condition = follow(l, lazy->operands[0], &to);
        wr_lazy *if_true = follow(l, lazy->operands[1], &to);
        return wr_lazy_select(l, condition, if_true, follow(l, lazy->operands[2], &to));
    }
    return follow(l, wr_lazy_stored(l, lazy), &to);
}

wr_lazy *wr_lazy_target(wr_lowering *l, wr_lazy *view, uint32_t rank, const int64_t *dimensions,
                        const wr_axis_map *map)
{
    const bool was_writing = l->writing;
    l->writing = true;
    wr_lazy *target = wr_lazy_rearrange(l, view, rank, dimensions, map);
    l->writing = was_writing;
    return target;
}

wr_lazy *wr_lazy_range(wr_lowering *l, wr_lazy *lazy, uint32_t axis, int64_t start, int64_t count,
                       int64_t step)
{
    int64_t dimensions[WEIR_MAX_RANK];
    wr_axis_map map[WEIR_MAX_RANK];
    memcpy(dimensions, lazy->dimensions, lazy->rank * sizeof *dimensions);
    wr_map_identity(lazy->rank, map);
    dimensions[axis] = count;
    map[axis] = (wr_axis_map){.from = axis, .start = start, .step = step};
    return wr_lazy_rearrange(l, lazy, lazy->rank, dimensions, map);
}

wr_lazy *wr_lazy_permute(wr_lowering *l, wr_lazy *lazy, const int64_t *order)
{
    if (wr_lowering_failed(l))
        return l->nothing;
    int64_t dimensions[WEIR_MAX_RANK];
    wr_axis_map map[WEIR_MAX_RANK];
    for (uint32_t axis = 0; axis < lazy->rank; axis++) {
        dimensions[axis] = lazy->dimensions[order[axis]];
        map[order[axis]] = (wr_axis_map){.from = axis, .step = 1};
    }
    return wr_lazy_rearrange(l, lazy, lazy->rank, dimensions, map);
}

wr_lazy *wr_lazy_spread(wr_lowering *l, wr_lazy *lazy, uint32_t rank, const int64_t *dimensions)
{
    wr_axis_map map[WEIR_MAX_RANK];
    wr_map_identity(lazy->rank, map);
    return wr_lazy_rearrange(l, lazy, rank, dimensions, map);
}

wr_lazy *wr_lazy_compact(wr_lowering *l, wr_lazy *lazy)
{
    int64_t dimensions[WEIR_MAX_RANK];
    for (uint32_t axis = 0; axis < lazy->rank; axis++)
        dimensions[axis] = wr_axes_have(lazy->varies, axis) ? lazy->dimensions[axis]
                                                            : WR_MIN(lazy->dimensions[axis], 1);
    return wr_lazy_spread(l, lazy, lazy->rank, dimensions);
}
