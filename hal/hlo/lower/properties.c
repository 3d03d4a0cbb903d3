/* Questions about lazy arrays. */
#include "hal/hlo/lower/lazy.h"

#include "hal/tensor/type.h"

/* Integer arrays up to this size are taken to be indices, and larger ones to be data. */
enum {
    SMALL_COUNT = 256
};

bool wr_lazy_reads(const wr_lazy *lazy, const wr_storage *storage)
{
    for (uint32_t i = 0; i < lazy->read_count; i++)
        if (lazy->reads[i] == storage)
            return true;
    return false;
}

bool wr_lazy_is_whole(const wr_lazy *lazy)
{
    /* Without terms, only an axis that repeats can give a view the same byte twice. */
    return lazy->kind == WR_LAZY_VIEW && lazy->view.term_count == 0 &&
           wr_lazy_count_along(lazy, lazy->varies) == lazy->count &&
           lazy->count * weir_type_size(lazy->type) == lazy->view.storage->size;
}

bool wr_lazy_is_dense(const wr_lazy *lazy, wr_placement placement)
{
    if (lazy->kind != WR_LAZY_VIEW || wr_lazy_term_axes(lazy) != 0)
        return false;
    int64_t strides[WEIR_MAX_RANK];
    wr_placement_strides(placement, lazy->type, lazy->rank, lazy->dimensions, strides);
    return wr_same_strides(lazy->rank, lazy->dimensions, lazy->view.strides, strides);
}

bool wr_lazy_same_strides(const wr_lazy *a, const wr_lazy *b)
{
    return wr_same_strides(a->rank, a->dimensions, a->view.strides, b->view.strides);
}

bool wr_lazy_is_data(const wr_lazy *lazy)
{
    return !lazy->constant && wr_lazy_count_along(lazy, lazy->varies) > SMALL_COUNT;
}

bool wr_lazy_is_formula(const wr_lazy *lazy)
{
    while (lazy->kind == WR_LAZY_RESHAPED && lazy->count > SMALL_COUNT)
        lazy = lazy->operands[0];
    if (lazy->kind >= WR_LAZY_SCALAR)
        return true;
    if (lazy->kind <= WR_LAZY_VIEW || wr_element_type(lazy->type) == WEIR_TYPE_INVALID)
        return false;
    if (wr_lazy_count_along(lazy, lazy->varies) <= SMALL_COUNT)
        return wr_type_is_integer(lazy->type);
    /* With a condition for each element, one pass that selects beats two that each skip some. */
    return lazy->kind == WR_LAZY_SELECTED && lazy->operands[0]->varies == lazy->varies;
}

wr_axes wr_lazy_term_axes(const wr_lazy *view)
{
    wr_axes axes = 0;
    for (uint32_t i = 0; i < view->view.term_count; i++)
        axes |= view->view.terms[i].index->varies;
    return axes;
}

int64_t wr_lazy_count_along(const wr_lazy *lazy, wr_axes axes)
{
    if (lazy->count == 0)
        return 0;
    int64_t count = 1;
    for (uint32_t axis = 0; axis < lazy->rank; axis++)
        if (wr_axes_have(axes, axis))
            count *= lazy->dimensions[axis];
    return count;
}
