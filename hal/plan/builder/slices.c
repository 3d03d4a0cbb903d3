/* Making slices. All pass through one check, that they stay within their buffer. */
#include "hal/base/arithmetic.h"
#include "hal/plan/builder/builder.h"
#include "hal/tensor/type.h"
#include "hal/tensor/view.h"

#include <inttypes.h>
#include <string.h>

/* A slice while it is being changed. The view's offset is a signed change to the slice's. */
typedef struct draft {
    wr_slice slice;
    weir_view view;
    wr_term terms[WR_MAX_SLICE_TERMS + 1];
} draft;

static weir_status fail_overflow(void)
{
    return wr_fail(WEIR_OUT_OF_RANGE, "the offset of a slice overflows");
}

static weir_status depend_on(const wr_indices *pool, wr_slice *slice, wr_index index)
{
    const wr_node *node = wr_index_node(pool, index);
    if (node->item && slice->item && node->item != slice->item)
        return wr_fail(WEIR_INVALID_ARGUMENT, "a slice uses the items of two thunks");
    slice->item = node->item ? node->item : slice->item;
    slice->counter = WR_MAX(slice->counter, node->counter); /* An inner loop's is made later. */
    return WEIR_OK;
}

/* Appends a term to `terms`, which are the slice's, or else adds it to the offset. */
static weir_status add_term(weir_builder *builder, wr_slice *slice, wr_term *terms, wr_term term)
{
    wr_indices *pool = &builder->plan->indices;
    int64_t value = 0;
    WR_TRY(wr_builder_check_index(builder, (weir_index){term.index}, "a slice's index"));
    if (term.limit < 0)
        return wr_fail(WEIR_OUT_OF_RANGE, "a slice is larger than its dimension");
    term.clamped = wr_index_clamp(pool, term.index, term.limit);
    WR_TRY(wr_builder_made(builder, term.clamped));
    if (term.stride == 0 || wr_index_is_constant(pool, term.clamped, &value))
        return wr_multiply(value, term.stride, &value) &&
                       wr_add(slice->offset, value, &slice->offset)
                   ? WEIR_OK
                   : fail_overflow();
    if (slice->term_count == WR_MAX_SLICE_TERMS)
        return wr_fail(WEIR_LIMIT_EXCEEDED, "a slice has more than %d dynamic offsets",
                       WR_MAX_SLICE_TERMS);
    terms[slice->term_count++] = term;
    return depend_on(pool, slice, term.index);
}

static weir_status check_bounds(const weir_plan *plan, const wr_slice *slice)
{
    const wr_plan_buffer *buffer = &plan->buffers.items[slice->buffer];
    wr_span span;
    if (!wr_strided_span(slice->offset, weir_type_size(slice->type), slice->rank, slice->shape,
                         slice->strides, &span))
        return fail_overflow();
    for (uint32_t i = 0; i < slice->term_count; i++) {
        const wr_range range = wr_index_node(&plan->indices, slice->terms[i].clamped)->range;
        int64_t low;
        int64_t high;
        if (!wr_multiply(range.low, slice->terms[i].stride, &low) ||
            !wr_multiply(range.high, slice->terms[i].stride, &high) ||
            !wr_add(span.first, WR_MIN(low, high), &span.first) ||
            !wr_add(span.end, WR_MAX(low, high), &span.end))
            return fail_overflow();
    }
    if (span.first < 0 || span.end > buffer->size)
        return wr_fail(WEIR_OUT_OF_RANGE,
                       "a slice %s reaches bytes %" PRId64 " to %" PRId64
                       " of \"%s\", which has %" PRId64,
                       wr_shape_format(slice->type, slice->rank, slice->shape).text, span.first,
                       span.end, buffer->name, buffer->size);
    return WEIR_OK;
}

static wr_index sum_terms(wr_indices *pool, const wr_slice *slice)
{
    wr_index sum = wr_index_constant(pool, WEIR_S64, 0);
    for (uint32_t i = 0; i < slice->term_count; i++) {
        const wr_term *term = &slice->terms[i];
        sum = wr_index_binary(pool, WEIR_OP_ADD, sum,
                              wr_index_with(pool, WEIR_OP_MULTIPLY, term->clamped, term->stride));
    }
    return wr_index_with(pool, WEIR_OP_ADD, sum, slice->offset);
}

static weir_status keep_slice(weir_builder *builder, wr_slice slice, weir_slice *out_slice)
{
    weir_plan *plan = builder->plan;
    slice.position = sum_terms(&plan->indices, &slice);
    WR_TRY(wr_builder_made(builder, slice.position));
    slice.shape = wr_arena_duplicate(&plan->arena, slice.shape, slice.rank, sizeof(int64_t));
    slice.strides = wr_arena_duplicate(&plan->arena, slice.strides, slice.rank, sizeof(int64_t));
    slice.terms = wr_arena_duplicate(&plan->arena, slice.terms, slice.term_count, sizeof(wr_term));
    if (!slice.shape || !slice.strides || !slice.terms)
        return WEIR_OUT_OF_MEMORY;
    if (plan->slices.count == UINT32_MAX)
        return wr_fail(WEIR_LIMIT_EXCEEDED, "the plan has too many slices");
    WR_TRY(WR_APPEND(&plan->slices, slice));
    out_slice->id = (uint32_t)plan->slices.count - 1;
    return WEIR_OK;
}

static weir_status add_slice(weir_builder *builder, const wr_slice *given, weir_slice *out_slice)
{
    wr_term terms[WR_MAX_SLICE_TERMS];
    int64_t strides[WEIR_MAX_RANK];
    wr_slice slice = {given->buffer, given->type, given->rank, 0, given->shape, strides, terms};
    if (slice.buffer >= builder->plan->buffers.count)
        return wr_fail(WEIR_OUT_OF_RANGE, "a slice is of buffer %" PRIu32 ", but there are %zu",
                       slice.buffer, builder->plan->buffers.count);
    if (!weir_type_name(slice.type))
        return wr_fail(WEIR_INVALID_ARGUMENT, "%d is not an element type", (int)slice.type);
    WR_TRY(wr_dimensions_check(weir_type_size(slice.type), slice.rank, slice.shape));

    /* The stride of an axis with one entry, and all offsets of an empty slice, are never used. They
     * are reset, so that no later arithmetic on them can overflow. */
    const bool empty = wr_element_count(slice.rank, slice.shape) == 0;
    wr_dense_strides(weir_type_size(slice.type), slice.rank, slice.shape, NULL, strides);
    for (uint32_t axis = 0; axis < slice.rank && !empty; axis++)
        if (slice.shape[axis] > 1)
            strides[axis] = given->strides[axis];
    slice.offset = empty ? 0 : given->offset;
    for (uint32_t i = 0; i < given->term_count && !empty; i++)
        WR_TRY(add_term(builder, &slice, terms, given->terms[i]));
    WR_TRY(check_bounds(builder->plan, &slice));
    return keep_slice(builder, slice, out_slice);
}

weir_slice wr_builder_slice(weir_builder *builder, const wr_slice *description)
{
    weir_slice slice = {0};
    (void)WR_BUILD(builder, add_slice(builder, description, &slice));
    return slice;
}

static weir_status open_draft(const weir_builder *builder, weir_slice slice, draft *out)
{
    WR_TRY(wr_builder_check_slice(builder, slice, "the slice"));
    out->slice = *wr_plan_slice(builder->plan, slice.id);
    out->view = (weir_view){NULL, 0, weir_type_size(out->slice.type), out->slice.rank};
    memcpy(out->view.shape, out->slice.shape, out->slice.rank * sizeof(int64_t));
    memcpy(out->view.strides, out->slice.strides, out->slice.rank * sizeof(int64_t));
    memcpy(out->terms, out->slice.terms, out->slice.term_count * sizeof(wr_term));
    return WEIR_OK;
}

static weir_slice close_draft(weir_builder *builder, draft *changed)
{
    wr_slice *slice = &changed->slice;
    slice->rank = changed->view.rank;
    slice->shape = changed->view.shape;
    slice->strides = changed->view.strides;
    slice->terms = changed->terms;
    if (!wr_add(slice->offset, (int64_t)changed->view.offset, &slice->offset))
        wr_builder_note(builder, fail_overflow());
    return wr_builder_slice(builder, slice);
}

/* Yields the slice that `change`, a call on the draft `next`, makes of `slice`. */
#define CHANGED(change)                                                                            \
    (WR_BUILD(builder, open_draft(builder, slice, &next)) == WEIR_OK &&                            \
             wr_builder_note(builder, change) == WEIR_OK                                           \
         ? close_draft(builder, &next)                                                             \
         : (weir_slice){0})

static weir_status window(draft *next, uint32_t axis, weir_index start, int64_t size)
{
    const int64_t whole = axis < next->view.rank ? next->view.shape[axis] : 0;
    WR_TRY(weir_view_range(&next->view, axis, 0, size, 1));
    next->terms[next->slice.term_count++] =
        (wr_term){start.id, .limit = whole - size, .stride = next->view.strides[axis]};
    return WEIR_OK;
}

static weir_status entry(draft *next, uint32_t axis, weir_index index)
{
    WR_TRY(window(next, axis, index, 1));
    return weir_view_at(&next->view, axis, 0);
}

static weir_status reinterpret(draft *next, int64_t offset, const weir_shape *shape,
                               const int64_t *strides)
{
    size_t size;
    WR_TRY(weir_shape_size(shape, &size));
    next->slice.type = shape->type;
    next->view.offset = (size_t)offset;
    next->view.rank = shape->rank;
    memcpy(next->view.shape, shape->dimensions, shape->rank * sizeof(int64_t));
    if (strides)
        memcpy(next->view.strides, strides, shape->rank * sizeof(int64_t));
    else
        wr_dense_strides(weir_type_size(shape->type), shape->rank, shape->dimensions, NULL,
                         next->view.strides);
    return WEIR_OK;
}

weir_slice weir_slice_window(weir_builder *builder, weir_slice slice, uint32_t axis,
                             weir_index start, int64_t size)
{
    draft next = {0};
    return CHANGED(window(&next, axis, start, size));
}

weir_slice weir_slice_at(weir_builder *builder, weir_slice slice, uint32_t axis, weir_index index)
{
    draft next = {0};
    return CHANGED(entry(&next, axis, index));
}

weir_slice weir_slice_range(weir_builder *builder, weir_slice slice, uint32_t axis, int64_t start,
                            int64_t count, int64_t step)
{
    draft next = {0};
    return CHANGED(weir_view_range(&next.view, axis, start, count, step));
}

weir_slice weir_slice_permute(weir_builder *builder, weir_slice slice, const uint32_t *order)
{
    draft next = {0};
    return CHANGED(weir_view_permute(&next.view, order));
}

weir_slice weir_slice_broadcast(weir_builder *builder, weir_slice slice, uint32_t axis,
                                int64_t count)
{
    draft next = {0};
    return CHANGED(weir_view_broadcast(&next.view, axis, count));
}

weir_slice weir_slice_reshape(weir_builder *builder, weir_slice slice, uint32_t rank,
                              const int64_t *shape)
{
    draft next = {0};
    return CHANGED(weir_view_reshape(&next.view, rank, shape));
}

weir_slice weir_slice_reinterpret(weir_builder *builder, weir_slice slice, int64_t offset,
                                  const weir_shape *shape, const int64_t *strides)
{
    draft next = {0};
    return CHANGED(reinterpret(&next, offset, shape, strides));
}
