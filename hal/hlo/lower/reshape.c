/* The same elements in another shape, and the same bits in another type. */
#include "hal/hlo/lower/lazy.h"

#include "hal/base/arithmetic.h"
#include "hal/tensor/view.h"

#include <string.h>

bool wr_reshape_group_next(wr_reshape_group *group, const wr_lazy *a, uint32_t rank,
                           const int64_t *dimensions)
{
    const uint32_t ranks[2] = {a->rank, rank};
    const int64_t *const sizes[2] = {a->dimensions, dimensions};
    int64_t counts[2] = {1, 1};
    group->first[0] = group->end[0];
    group->first[1] = group->end[1];
    while (counts[0] == 1 || counts[0] != counts[1]) {
        const int side = counts[0] <= counts[1] ? 0 : 1;
        if (group->end[side] == ranks[side])
            return false;
        counts[side] *= sizes[side][group->end[side]++];
    }
    return true;
}

static wr_axes axes_between(uint32_t first, uint32_t end)
{
    return (1U << end) - (1U << first);
}

/* The axes of the new shape that hold a part of any of `axes`, and the product of their sizes. */
static wr_axes reshape_axes(const wr_lazy *lazy, wr_axes axes, uint32_t rank,
                            const int64_t *dimensions, int64_t *out_count)
{
    wr_axes result = 0;
    *out_count = 1;
    for (wr_reshape_group group = {0}; wr_reshape_group_next(&group, lazy, rank, dimensions);) {
        const wr_axes old = axes_between(group.first[0], group.end[0]);
        if ((axes & old) == 0)
            continue;
        result |= axes_between(group.first[1], group.end[1]);
        *out_count *= wr_lazy_count_along(lazy, old);
    }
    return result;
}

bool wr_lazy_reshapes_cleanly(const wr_lazy *lazy, uint32_t rank, const int64_t *dimensions)
{
    if (lazy->varies == 0)
        return true;
    int64_t count;
    reshape_axes(lazy, lazy->varies, rank, dimensions, &count);
    return count == wr_lazy_count_along(lazy, lazy->varies);
}

/* NULL if strides cannot say it. */
static wr_lazy *reshape_view(wr_lowering *l, const wr_lazy *lazy, uint32_t rank,
                             const int64_t *dimensions)
{
    weir_view shaped = {.element_size = weir_type_size(lazy->type), .rank = lazy->rank};
    memcpy(shaped.shape, lazy->dimensions, lazy->rank * sizeof(int64_t));
    memcpy(shaped.strides, lazy->view.strides, lazy->rank * sizeof(int64_t));
    if (weir_view_reshape(&shaped, rank, dimensions) != WEIR_OK)
        return NULL;
    for (uint32_t i = 0; i < lazy->view.term_count; i++)
        if (!wr_lazy_reshapes_cleanly(lazy->view.terms[i].index, rank, dimensions))
            return NULL;

    wr_lazy_term terms[WR_MAX_SLICE_TERMS];
    wr_strided view = lazy->view;
    for (uint32_t i = 0; i < view.term_count; i++) {
        terms[i] = view.terms[i];
        if (terms[i].index->varies != 0)
            terms[i].index = wr_lazy_reshape(l, terms[i].index, rank, dimensions);
    }
    view.strides = shaped.strides;
    view.terms = terms;
    return wr_lazy_view(l, lazy->type, rank, dimensions, &view);
}

/* NULL unless the reshape only adds and removes axes of one entry. */
static wr_lazy *reshape_by_map(wr_lowering *l, wr_lazy *lazy, uint32_t rank,
                               const int64_t *dimensions)
{
    wr_axis_map map[WEIR_MAX_RANK] = {0};
    uint32_t from = 0;
    for (uint32_t axis = 0; axis < lazy->rank; axis++) {
        if (lazy->dimensions[axis] == 1)
            continue;
        while (dimensions[from] == 1)
            from++;
        if (dimensions[from] != lazy->dimensions[axis])
            return NULL;
        map[axis] = (wr_axis_map){.from = from++, .step = 1};
    }
    return wr_lazy_rearrange(l, lazy, rank, dimensions, map);
}

wr_lazy *wr_lazy_reshape(wr_lowering *l, wr_lazy *lazy, uint32_t rank, const int64_t *dimensions)
{
    if (lazy->varies == 0 || lazy->count == 0 || wr_lowering_failed(l))
        return wr_lazy_spread(l, lazy, rank, dimensions);
    if (lazy->kind == WR_LAZY_RESHAPED)
        lazy = lazy->operands[0];
    wr_lazy *result = reshape_by_map(l, lazy, rank, dimensions);
    if (!result && lazy->kind == WR_LAZY_VIEW)
        result = reshape_view(l, lazy, rank, dimensions);
    if (result)
        return result;

    result = wr_lazy_begin(l, WR_LAZY_RESHAPED, lazy->type, rank, dimensions, 1);
    if (!result)
        return l->nothing;
    result->operands[0] = lazy;
    int64_t count;
    return wr_lazy_finish(l, result, reshape_axes(lazy, lazy->varies, rank, dimensions, &count));
}

static wr_lazy *retype_view(wr_lowering *l, const wr_lazy *lazy, weir_type type)
{
    const int64_t old_size = weir_type_size(lazy->type);
    const int64_t new_size = weir_type_size(type);
    if (lazy->kind != WR_LAZY_VIEW) /* After a failure. */
        return l->nothing;
    int64_t dimensions[WEIR_MAX_RANK + 1];
    int64_t strides[WEIR_MAX_RANK + 1];
    memcpy(dimensions, lazy->dimensions, lazy->rank * sizeof *dimensions);
    memcpy(strides, lazy->view.strides, lazy->rank * sizeof *strides);
    dimensions[lazy->rank] = old_size / new_size;
    strides[lazy->rank] = new_size;
    wr_strided view = lazy->view;
    view.strides = strides;
    const uint32_t rank = lazy->rank + (new_size < old_size) - (new_size > old_size);
    return wr_lazy_view(l, type, rank, dimensions, &view);
}

static wr_lazy *low_bits(wr_lowering *l, wr_lazy *lazy, uint32_t bits)
{
    return wr_lazy_operate_with(l, WEIR_OP_AND, wr_lazy_cast(l, lazy, WEIR_U64),
                                (INT64_C(1) << bits) - 1);
}

/* Shifts each piece of `bits` along the last axis by its position in the whole. */
static wr_lazy *shift_pieces(wr_lowering *l, weir_operator shift, wr_lazy *pieces, uint32_t bits)
{
    wr_lazy *positions =
        wr_lazy_iota(l, WEIR_U64, pieces->rank, pieces->dimensions, pieces->rank - 1);
    return wr_lazy_operate(l, shift, wr_lazy_cast(l, pieces, WEIR_U64),
                           wr_lazy_operate_with(l, WEIR_OP_MULTIPLY, positions, bits));
}

/* Elements narrower than a byte are kept one to a byte, so no view can pack or unpack them. */
static wr_lazy *repack(wr_lowering *l, wr_lazy *lazy, weir_type type)
{
    const uint32_t old_bits = weir_type_bits(lazy->type);
    const uint32_t new_bits = weir_type_bits(type);
    if (old_bits < new_bits) {
        lazy = shift_pieces(l, WEIR_OP_SHIFT_LEFT, low_bits(l, lazy, old_bits), old_bits);
        return wr_lazy_cast(l, wr_lazy_sum(l, lazy, lazy->rank - 1), type);
    }
    if (old_bits > new_bits) {
        int64_t dimensions[WEIR_MAX_RANK + 1];
        memcpy(dimensions, lazy->dimensions, lazy->rank * sizeof *dimensions);
        dimensions[lazy->rank] = old_bits / new_bits;
        lazy = wr_lazy_spread(l, lazy, lazy->rank + 1, dimensions);
        lazy = shift_pieces(l, WEIR_OP_SHIFT_RIGHT_LOGICAL, lazy, new_bits);
    }
    return wr_lazy_cast(l, low_bits(l, lazy, new_bits), type);
}

wr_lazy *wr_lazy_retype(wr_lowering *l, wr_lazy *lazy, weir_type type)
{
    if (lazy->type == type || wr_lowering_failed(l))
        return lazy;
    const uint32_t old_bits = weir_type_bits(lazy->type);
    const uint32_t new_bits = weir_type_bits(type);
    if (WR_MIN(old_bits, new_bits) < 8 && (old_bits != new_bits || wr_lazy_is_formula(lazy)))
        return repack(l, lazy, type);
    const int64_t old_size = weir_type_size(lazy->type);
    const int64_t new_size = weir_type_size(type);
    if (new_size == old_size && wr_lazy_is_formula(lazy) && type != WEIR_PRED)
        return wr_lazy_cast(l, lazy, type);

    /* The indices of a gather would need the new axes too, so one is stored. */
    bool fits = lazy->kind == WR_LAZY_VIEW && (new_size == old_size || !wr_lazy_term_axes(lazy));
    if (fits && new_size > old_size)
        fits = lazy->view.strides[lazy->rank - 1] == old_size;
    return retype_view(l, fits ? lazy : wr_lazy_stored(l, lazy), type);
}
