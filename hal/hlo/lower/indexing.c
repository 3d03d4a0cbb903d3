/* Gather and scatter. Both see their operand through windows that an array of indices places. */
#include "hal/hlo/lower/opcodes.h"

#include "hal/tensor/type.h"

#include <inttypes.h>

enum {
    MAX_NARROW_WINDOW = 4
};

/* What each of the two calls its dimension numbers. */
typedef struct vocabulary {
    const char *window;
    const char *dropped;
    const char *indexed;
    const char *batching;
    const char *index_batching;
} vocabulary;

static const vocabulary gather_words = {"offset_dims", "collapsed_slice_dims", "start_index_map",
                                        "operand_batching_dims", "start_indices_batching_dims"};
static const vocabulary scatter_words = {"update_window_dims", "inserted_window_dims",
                                         "scatter_dims_to_operand_dims", "input_batching_dims",
                                         "scatter_indices_batching_dims"};

/* How the operand and the indices follow the windows: a gather's result, or a scatter's updates. */
typedef struct indexing {
    const weir_hlo_instruction *instruction;
    const weir_hlo_shape *operand;
    const weir_hlo_shape *indices;
    const weir_hlo_shape *windows;
    uint32_t vector_axis; /* Of the indices. Their rank, if each is one number. */
    wr_axes window_axes;
    wr_hlo_list indexed;                    /* The operand's axis for each number of an index. */
    wr_axis_map operand_map[WEIR_MAX_RANK]; /* With limits, but with no indices yet. */
    wr_axis_map index_map[WEIR_MAX_RANK + 1];
} indexing;

/* Pairs the axes of the indices with those of the windows that lie outside a window. */
static weir_status read_indices(const vocabulary *words, indexing *x)
{
    const weir_hlo_instruction *instruction = x->instruction;
    const weir_hlo_shape *indices = x->indices;
    int64_t vector_axis;
    WR_TRY(wr_hlo_attribute_integer(instruction, "index_vector_dim", &vector_axis));
    if (vector_axis < 0 || vector_axis > indices->rank || !wr_type_is_integer(indices->type))
        return wr_malformed(instruction, "%s cannot be indices with index_vector_dim=%" PRId64,
                            wr_hlo_shape_format(indices).text, vector_axis);
    x->vector_axis = (uint32_t)vector_axis;
    const bool has_vector = x->vector_axis < indices->rank;
    if (x->indexed.count != (has_vector ? indices->dimensions[vector_axis] : 1))
        return wr_malformed(instruction, "the %u entries of %s do not suit indices of %s",
                            x->indexed.count, words->indexed, wr_hlo_shape_format(indices).text);

    uint32_t paired = 0;
    bool agree = true;
    for (uint32_t from = 0; from < x->windows->rank && agree; from++) {
        if (wr_axes_have(x->window_axes, from))
            continue;
        const uint32_t axis = paired + (paired >= x->vector_axis);
        paired++;
        agree = axis < indices->rank && indices->dimensions[axis] == x->windows->dimensions[from];
        if (agree)
            x->index_map[axis] = (wr_axis_map){.from = from, .step = 1};
    }
    if (!agree || paired + has_vector != indices->rank)
        return wr_malformed(instruction, "outside %s, %s does not match indices of %s",
                            words->window, wr_hlo_shape_format(x->windows).text,
                            wr_hlo_shape_format(indices).text);
    return WEIR_OK;
}

static weir_status read_batching(const vocabulary *words, indexing *x, wr_axes *out_axes)
{
    wr_hlo_list own;
    wr_hlo_list theirs;
    wr_axes their_axes;
    WR_TRY(wr_read_axes(x->instruction, words->batching, x->operand->rank, &own, out_axes));
    WR_TRY(wr_read_axes(x->instruction, words->index_batching, x->indices->rank, &theirs,
                        &their_axes));
    WR_TRY(wr_check_length(x->instruction, words->index_batching, theirs.count, own.count));
    for (uint32_t i = 0; i < own.count; i++) {
        if (theirs.items[i] == x->vector_axis ||
            x->indices->dimensions[theirs.items[i]] != x->operand->dimensions[own.items[i]])
            return wr_malformed(x->instruction,
                                "dimension %" PRId64 " of the operand cannot be batched with "
                                "dimension %" PRId64 " of the indices",
                                own.items[i], theirs.items[i]);
        x->operand_map[own.items[i]] = x->index_map[theirs.items[i]];
    }
    return WEIR_OK;
}

/* `out_sizes` receives a window's size along each axis of the operand. */
static weir_status read_indexing(const vocabulary *words, indexing *x, int64_t *out_sizes)
{
    const weir_hlo_instruction *instruction = x->instruction;
    const uint32_t rank = x->operand->rank;
    wr_hlo_list window;
    wr_hlo_list list;
    wr_axes dropped;
    wr_axes indexed;
    wr_axes batching;
    WR_TRY(wr_read_axes(instruction, words->window, x->windows->rank, &window, &x->window_axes));
    WR_TRY(wr_read_axes(instruction, words->dropped, rank, &list, &dropped));
    WR_TRY(wr_read_axes(instruction, words->indexed, rank, &x->indexed, &indexed));
    WR_TRY(read_indices(words, x));
    WR_TRY(read_batching(words, x, &batching));
    if (batching & (dropped | indexed))
        return wr_malformed(instruction, "%s shares a dimension with %s or %s", words->batching,
                            words->dropped, words->indexed);
    WR_TRY(wr_check_length(instruction, words->window, window.count,
                           rank - (uint32_t)__builtin_popcount(dropped | batching)));
    for (uint32_t axis = 0, next = 0; axis < rank; axis++) {
        const int64_t whole = x->operand->dimensions[axis];
        out_sizes[axis] = 1;
        if (!wr_axes_have(dropped | batching, axis)) {
            const uint32_t from = (uint32_t)window.items[next++];
            if (next > 1 && from < window.items[next - 2])
                return wr_malformed(instruction, "%s should be in rising order", words->window);
            x->operand_map[axis] = (wr_axis_map){.from = from, .step = 1};
            out_sizes[axis] = x->windows->dimensions[from];
            if (out_sizes[axis] > whole)
                return wr_malformed(instruction,
                                    "a window of size %" PRId64
                                    " does not fit dimension %u of its operand, of size %" PRId64,
                                    out_sizes[axis], axis, whole);
        }
        x->operand_map[axis].limit = whole - out_sizes[axis];
    }
    return WEIR_OK;
}

static void find_windows(wr_lowering *l, indexing *x, wr_lazy *indices)
{
    for (uint32_t i = 0; i < x->indexed.count; i++) {
        x->index_map[x->vector_axis] = (wr_axis_map){.start = i};
        x->operand_map[x->indexed.items[i]].index =
            wr_lazy_rearrange(l, indices, x->windows->rank, x->windows->dimensions, x->index_map);
    }
}

weir_status wr_lower_gather(wr_lowering *l, wr_hlo_step *step)
{
    const weir_hlo_instruction *instruction = step->instruction;
    indexing x = {instruction, wr_operand_shape(instruction, 0), wr_operand_shape(instruction, 1),
                  instruction->shape};
    int64_t sizes[WEIR_MAX_RANK] = {0};
    wr_hlo_list stated;
    WR_TRY(read_indexing(&gather_words, &x, sizes));
    WR_TRY(wr_hlo_attribute_list(instruction, "slice_sizes", &stated));
    WR_TRY(wr_check_length(instruction, "slice_sizes", stated.count, x.operand->rank));
    for (uint32_t axis = 0; axis < stated.count; axis++) {
        const bool has_none = stated.items[axis] == 0 && x.operand->dimensions[axis] == 0;
        if (stated.items[axis] != sizes[axis] && !has_none)
            return wr_malformed(instruction,
                                "slice_sizes has %" PRId64 " for dimension %u, but the result, "
                                "%s, needs %" PRId64,
                                stated.items[axis], axis, wr_hlo_shape_format(x.windows).text,
                                sizes[axis]);
    }
    wr_lazy *operand = wr_hlo_step_operand(step, 0);
    if (operand->count == 0)
        operand = wr_storage_zero(l, operand->type);
    find_windows(l, &x, wr_hlo_step_operand(step, 1));
    return wr_hlo_step_yield(
        l, step,
        wr_lazy_rearrange(l, operand, x.windows->rank, x.windows->dimensions, x.operand_map));
}

/* Where a window lies wholly inside the operand; NULL if everywhere. Any other is dropped. */
static wr_lazy *windows_inside(wr_lowering *l, const indexing *x)
{
    wr_lazy *inside = NULL;
    for (uint32_t i = 0; i < x->indexed.count; i++) {
        const wr_axis_map *entry = &x->operand_map[x->indexed.items[i]];
        wr_lazy *start = wr_lazy_cast(l, entry->index, WEIR_S64);
        wr_lazy *fits =
            wr_lazy_operate(l, WEIR_OP_AND, wr_lazy_operate_with(l, WEIR_OP_GE, start, 0),
                            wr_lazy_operate_with(l, WEIR_OP_LE, start, entry->limit));
        inside = inside ? wr_lazy_operate(l, WEIR_OP_AND, inside, fits) : fits;
    }
    return inside;
}

typedef struct scatter {
    const weir_hlo_computation *combiner;
    uint32_t count;
    wr_lazy **arrays; /* The windows of each operand, and then each one's updates. */
    wr_lazy *inside;
    bool assigns; /* The combiner only returns the updates, so all can be written at once. */
} scatter;

static weir_status find_assigns(wr_lowering *l, scatter *s)
{
    wr_lazy **scalars = wr_lazies_create(l, 3 * (size_t)s->count);
    if (!scalars)
        return weir_builder_status(l->builder);
    wr_lazy **results = scalars + 2 * (size_t)s->count;
    const bool was_probing = l->probing;
    l->probing = true;
    for (uint32_t i = 0; i < 2 * s->count; i++)
        scalars[i] = wr_storage_for(l, s->combiner->parameters[i]->shape);
    const weir_status status = wr_walk_elements(l, s->combiner, scalars, results);
    l->probing = was_probing;
    s->assigns = true;
    for (uint32_t i = 0; i < s->count; i++)
        s->assigns &= results[i] == scalars[s->count + i];
    return status;
}

/* Combines windows of which no two meet with their updates. */
static weir_status combine(wr_lowering *l, const scatter *s)
{
    wr_lazy **results = wr_lazies_create(l, s->count);
    if (!results)
        return weir_builder_status(l->builder);
    WR_TRY(wr_walk_elements(l, s->combiner, s->arrays, results));
    for (uint32_t i = 1; i < s->count; i++) /* They may read what the first overwrites. */
        results[i] = wr_lazy_detach(l, results[i]);
    for (uint32_t i = 0; i < s->count; i++)
        wr_lazy_write_where(l, s->arrays[i], results[i], s->inside, true);
    return WEIR_OK;
}

/* Windows that may meet take a loop. It has an iteration for each element, which preparing makes
 * one launch; but for each window if those are large enough to be worth a launch each. */
static weir_status combine_in_turn(wr_lowering *l, const indexing *x, scatter *s)
{
    const wr_lazy *like = s->arrays[s->count];
    const wr_axes inner =
        wr_lazy_count_along(like, x->window_axes) <= MAX_NARROW_WINDOW ? x->window_axes : 0;
    const wr_axes outer = ~x->window_axes | inner;
    for (uint32_t i = s->count; i < 2 * s->count; i++)
        s->arrays[i] = wr_lazy_settle(l, s->arrays[i]);
    wr_lowering_annotate(l);
    const weir_index turn = weir_builder_begin_loop(
        l->builder, weir_index_constant(l->builder, wr_lazy_count_along(like, outer)));
    wr_scope *scope = wr_scope_create(l);
    wr_scope_enter(l, scope);

    wr_index at[WEIR_MAX_RANK];
    int64_t dimensions[WEIR_MAX_RANK];
    wr_axis_map map[WEIR_MAX_RANK];
    wr_index within[WEIR_MAX_RANK];
    const int64_t size = wr_lazy_count_along(like, inner);
    wr_lazy_coordinates(l, like, ~x->window_axes,
                        wr_index_with(l->pool, WEIR_OP_DIVIDE, turn.id, size), at);
    wr_lazy_coordinates(l, like, inner, wr_index_with(l->pool, WEIR_OP_REMAINDER, turn.id, size),
                        within);
    for (uint32_t axis = 0; axis < like->rank; axis++) {
        at[axis] = wr_axes_have(inner, axis) ? within[axis] : at[axis];
        dimensions[axis] = wr_axes_have(outer, axis) ? 1 : like->dimensions[axis];
        map[axis] = (wr_axis_map){axis, .step = 1, .index = wr_lazy_scalar(l, at[axis], 0, NULL),
                                  .limit = like->dimensions[axis] - dimensions[axis]};
    }
    for (uint32_t i = 0; i < 2 * s->count; i++)
        s->arrays[i] = wr_lazy_target(l, s->arrays[i], like->rank, dimensions, map);
    if (s->inside && s->inside->varies != 0)
        s->inside = wr_lazy_rearrange(l, s->inside, like->rank, dimensions, map);
    const weir_status status = combine(l, s);
    wr_scope_leave(l, scope);
    weir_builder_end(l->builder);
    return status;
}

static weir_status check_scatter(const weir_hlo_instruction *instruction, uint32_t count,
                                 indexing *x)
{
    WR_TRY(wr_check_operand_count(instruction, 2 * count + 1, 2 * count + 1));
    WR_TRY(wr_check_combiner(instruction, count));
    *x = (indexing){instruction, wr_operand_shape(instruction, 0),
                    wr_operand_shape(instruction, count), wr_operand_shape(instruction, count + 1)};
    for (uint32_t i = 0; i < count; i++) {
        const weir_type type = wr_operand_shape(instruction, i)->type;
        WR_TRY(wr_check_operand(instruction, i, type, x->operand, false));
        WR_TRY(wr_check_operand(instruction, count + 1 + i, type, x->windows, false));
    }
    int64_t sizes[WEIR_MAX_RANK];
    return read_indexing(&scatter_words, x, sizes);
}

/* Gives the step its results, which are its operands, free to be written; and lists the updates. */
static weir_status take_operands(wr_lowering *l, wr_hlo_step *step, const scatter *s)
{
    wr_value **updates = step->operands + s->count + 1;
    for (uint32_t i = 0; i < s->count; i++) {
        WR_TRY(wr_values_unify(l, step->operands + i, 2, s->count + 1));
        const wr_value *operand = step->operands[i];
        const wr_value *update = updates[i];
        if (s->count == 1 && s->assigns) /* One write may read what it overwrites. */
            wr_value_drop(&updates[i]);
        const wr_placement placement = wr_placement_of(step->leaves[i], operand->pinned);
        WR_TRY(wr_hlo_step_yield_leaf(l, step, i,
                                      wr_value_take(l, &step->operands[i], placement, false)));
        step->results[i]->pinned = operand->pinned;
        step->results[i]->widening = operand->widening;
        s->arrays[s->count + i] = update->lazy;
    }
    for (uint32_t i = 0; i < s->count && updates[i]; i++) /* A later take may have moved one. */
        s->arrays[s->count + i] = updates[i]->lazy;
    return WEIR_OK;
}

weir_status wr_lower_scatter(wr_lowering *l, wr_hlo_step *step)
{
    const weir_hlo_instruction *instruction = step->instruction;
    scatter s = {instruction->callees[0], instruction->operand_count / 2,
                 wr_lazies_create(l, instruction->operand_count)};
    if (!s.arrays)
        return wr_hlo_step_status(l, step);
    indexing x;
    WR_TRY(check_scatter(instruction, s.count, &x));
    WR_TRY(find_assigns(l, &s));
    if (!s.assigns)
        WR_TRY(wr_values_check_converted(l, step->operands, step->operand_count));
    WR_TRY(take_operands(l, step, &s));
    if (l->probing || x.operand->element_count == 0 || x.windows->element_count == 0)
        return WEIR_OK;

    const bool unique = wr_hlo_attribute_is(instruction, "unique_indices", "true") ||
                        wr_lazy_count_along(s.arrays[s.count], ~x.window_axes) == 1;
    wr_lazy *indices = wr_hlo_step_operand(step, s.count);
    find_windows(l, &x, s.assigns || unique ? indices : wr_lazy_settle(l, indices));
    s.inside = windows_inside(l, &x);
    for (uint32_t i = 0; i < s.count; i++)
        s.arrays[i] = wr_lazy_target(l, step->results[i]->lazy, x.windows->rank,
                                     x.windows->dimensions, x.operand_map);
    if (!s.assigns)
        return unique ? combine(l, &s) : combine_in_turn(l, &x, &s);
    for (uint32_t i = 0; i < s.count; i++)
        wr_lazy_write_where(l, s.arrays[i], s.arrays[s.count + i], s.inside, unique);
    return WEIR_OK;
}
