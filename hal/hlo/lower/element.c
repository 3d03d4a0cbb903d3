/* Works out single elements of lazy arrays, and the slices that views stand for, as expressions. */
#include "hal/hlo/lower/lazy.h"

#include "hal/base/arithmetic.h"
#include "hal/base/evaluate.h"
#include "hal/plan/index/program.h"
#include "hal/plan/index/range.h"
#include "hal/tensor/type.h"

enum {
    /* A constant up to this size is read as a table, which analyses can see into. */
    MAX_TABLE_ENTRIES = 1 << 16,
    MAX_REGISTERS = WEIR_PROGRAM_MAX_REGISTERS * 3 / 4
};

weir_type wr_element_type(weir_type type)
{
    if (wr_type_is_integer(type))
        return type;
    switch (weir_type_size(type)) {
    case 1:
        return WEIR_U8;
    case 2:
        return WEIR_U16;
    case 4:
        return WEIR_U32;
    case 8:
        return WEIR_U64;
    default:
        return WEIR_TYPE_INVALID;
    }
}

wr_index wr_placeholder(wr_lowering *l, wr_range range)
{
    return wr_lowering_index(l, wr_index_variable(l->pool, WR_OPCODE_PARAMETER, 0, range));
}

bool wr_indices_fit(wr_lowering *l, const wr_index *roots, uint32_t count, size_t most_instructions)
{
    if (wr_indices_cost(l->pool, roots, count) <= WR_SMALL_PROGRAM_COST || wr_lowering_failed(l))
        return true;
    wr_arena arena = {0};
    wr_program program;
    const weir_status status = wr_program_compile(l->pool, roots, count, &arena, &program);
    bool fits = status == WEIR_OK && program.length <= most_instructions;
    for (size_t i = 0; fits && i < program.length; i++)
        fits = program.code[i].result < MAX_REGISTERS;
    wr_lowering_spend(l, program.length / 16);
    wr_arena_free(&arena);
    return fits || (status != WEIR_LIMIT_EXCEEDED && !wr_lowering_note(l, status));
}

/* `sum + x * factor` */
static wr_index add_scaled(wr_lowering *l, wr_index sum, wr_index x, int64_t factor)
{
    return wr_index_binary(l->pool, WEIR_OP_ADD, sum,
                           wr_index_with(l->pool, WEIR_OP_MULTIPLY, x, factor));
}

void wr_lazy_coordinates(wr_lowering *l, const wr_lazy *lazy, wr_axes axes, wr_index item,
                         wr_index *out_at)
{
    const int64_t count = wr_lazy_count_along(lazy, axes);
    int64_t inner = count;
    for (uint32_t axis = 0; axis < lazy->rank; axis++) {
        out_at[axis] = l->zero;
        if (!wr_axes_have(axes, axis) || lazy->dimensions[axis] == 1)
            continue;
        const bool outermost = inner == count;
        inner /= lazy->dimensions[axis];
        wr_index coordinate = wr_index_with(l->pool, WEIR_OP_DIVIDE, item, inner);
        if (!outermost)
            coordinate =
                wr_index_with(l->pool, WEIR_OP_REMAINDER, coordinate, lazy->dimensions[axis]);
        out_at[axis] = wr_lowering_index(l, coordinate);
    }
}

/* If two terms are neighbouring digits of one number, and the upper steps over all of the lower,
 * makes the lower stand for both. So a dense array needs no division to find its elements. */
static bool join_digits(wr_indices *pool, wr_term *lower, wr_term upper)
{
    const int64_t base = lower->limit + 1;
    const wr_node digit = *wr_index_node(pool, lower->index);
    const wr_index rest = digit.operands[0];
    const wr_node quotient = *wr_index_node(pool, rest);
    int64_t modulus, unit = 1;
    if (upper.stride != lower->stride * base || digit.opcode != WEIR_OP_REMAINDER ||
        !wr_index_is_constant(pool, digit.operands[1], &modulus) || modulus != base)
        return false;
    const bool divides = quotient.opcode == WEIR_OP_DIVIDE &&
                         wr_index_is_constant(pool, quotient.operands[1], &unit);
    const wr_index number = divides ? quotient.operands[0] : rest;
    if (wr_index_node(pool, number)->range.low < 0 || unit < 1 || !wr_multiply(unit, base, &unit))
        return false;
    const wr_index above = wr_index_with(pool, WEIR_OP_DIVIDE, number, unit);
    if (!above || upper.index != wr_index_with(pool, WEIR_OP_REMAINDER, above, upper.limit + 1))
        return false;
    lower->limit += upper.limit * base;
    lower->index = wr_index_with(pool, WEIR_OP_REMAINDER, rest, lower->limit + 1);
    return true;
}

/* The terms that position a view at the given coordinates of `axes`. Returns their count. */
static uint32_t position_terms(wr_lowering *l, const wr_lazy *view, wr_axes axes,
                               const wr_index *at, wr_term *out_terms)
{
    uint32_t count = 0;
    for (uint32_t i = 0; i < view->view.term_count; i++) {
        const wr_lazy_term *term = &view->view.terms[i];
        out_terms[count++] = (wr_term){.index = wr_lazy_element(l, term->index, at),
                                       .limit = term->limit,
                                       .stride = term->stride};
    }
    for (uint32_t axis = 0; axis < view->rank; axis++) {
        if (!wr_axes_have(axes & view->varies, axis) || view->view.strides[axis] == 0)
            continue;
        wr_term term = {.index = at[axis],
                        .limit = view->dimensions[axis] - 1,
                        .stride = view->view.strides[axis]};
        if (count > view->view.term_count && join_digits(l->pool, &term, out_terms[count - 1]))
            count--;
        term.index = wr_lowering_index(l, term.index);
        out_terms[count++] = term;
    }
    return count;
}

static weir_slice make_slice(wr_lowering *l, const wr_lazy *view, wr_slice *slice)
{
    slice->buffer = wr_storage_buffer(l, view->view.storage);
    slice->offset = view->view.offset;
    wr_lowering_spend(l, 1 + slice->term_count);
    return wr_builder_slice(l->builder, slice);
}

weir_slice wr_lazy_slice(wr_lowering *l, const wr_lazy *view, weir_type type, wr_axes axes,
                         const wr_index *at)
{
    if (wr_lowering_failed(l))
        return (weir_slice){0};
    int64_t shape[WEIR_MAX_RANK];
    int64_t strides[WEIR_MAX_RANK];
    wr_term terms[WR_MAX_SLICE_TERMS];
    wr_slice slice = {.type = type, .shape = shape, .strides = strides, .terms = terms};
    for (uint32_t axis = 0; axis < view->rank; axis++) {
        if (wr_axes_have(axes, axis))
            continue;
        shape[slice.rank] = view->dimensions[axis];
        strides[slice.rank++] = view->view.strides[axis];
    }
    slice.term_count = position_terms(l, view, axes, at, terms);
    return make_slice(l, view, &slice);
}

static int64_t read_constant(const wr_storage *storage, weir_type type, int64_t position)
{
    return wr_load_integer(storage->bytes + position * weir_type_size(type), wr_index_bits(type),
                           wr_type_is_signed(type));
}

static bool make_table(wr_lowering *l, wr_storage *storage, int64_t count)
{
    int64_t *entries = wr_arena_allocate(&l->builder->plan->arena, (size_t)count, sizeof *entries);
    for (int64_t i = 0; entries && i < count; i++)
        entries[i] = read_constant(storage, wr_element_type(storage->type), i);
    storage->table = l->pool->tables.count;
    storage->has_table = wr_lowering_note(
        l, entries ? wr_indices_add_table(l->pool, entries, (size_t)count) : WEIR_OUT_OF_MEMORY);
    return storage->has_table;
}

/* An element of a constant, without a load; or WR_NO_INDEX if that is not possible. */
static wr_index look_up(wr_lowering *l, const wr_lazy *view, const wr_slice *element)
{
    wr_storage *storage = view->view.storage;
    const int64_t size = weir_type_size(view->type);
    if (storage->role != WEIR_ROLE_CONSTANT || weir_type_size(storage->type) < size ||
        view->view.offset % size != 0)
        return WR_NO_INDEX;
    wr_index position = wr_index_constant(l->pool, WEIR_S64, view->view.offset / size);
    for (uint32_t i = 0; i < element->term_count; i++) {
        const wr_term *term = &element->terms[i];
        if (term->stride % size != 0)
            return WR_NO_INDEX;
        position = add_scaled(l, position, wr_index_clamp(l->pool, term->index, term->limit),
                              term->stride / size);
    }
    int64_t fixed;
    if (wr_index_is_constant(l->pool, wr_lowering_index(l, position), &fixed))
        return wr_index_constant(l->pool, element->type,
                                 read_constant(storage, element->type, fixed));

    const int64_t count = storage->size / size;
    if (view->type != storage->type || count > MAX_TABLE_ENTRIES)
        return WR_NO_INDEX;
    if (!storage->has_table && !make_table(l, storage, count))
        return WR_NO_INDEX;
    return wr_index_convert(l->pool, wr_index_entry(l->pool, storage->table, position),
                            element->type);
}

/* Loads each element through one slice, so that equal indices are one node. XLA repeats an index's
 * arithmetic in every fusion that needs it. */
static wr_index load(wr_lowering *l, weir_slice element)
{
    const weir_plan *plan = l->builder->plan;
    const wr_slice *own = wr_plan_slice(plan, element.id);
    const uint64_t key = (uint64_t)own->buffer << 32 | own->position;
    const uint64_t latest = wr_map_get(&l->loads, key);
    const wr_slice *other = latest == WR_MAP_NONE ? NULL : wr_plan_slice(plan, (uint32_t)latest);
    if (other && other->type == own->type && other->counter == own->counter &&
        other->item == own->item)
        element.id = (uint32_t)latest;
    else
        wr_lowering_note(l, wr_map_set(&l->loads, key, element.id));
    return weir_index_load(l->builder, element).id;
}

static wr_index view_element(wr_lowering *l, const wr_lazy *view, const wr_index *at)
{
    wr_term terms[WR_MAX_SLICE_TERMS];
    wr_slice element = {.type = wr_element_type(view->type), .terms = terms};
    element.term_count = position_terms(l, view, view->varies, at, terms);
    const wr_index known = look_up(l, view, &element);
    if (known != WR_NO_INDEX)
        return known;
    bool probe_only = view->view.storage->probe_only;
    for (uint32_t i = 0; i < element.term_count; i++)
        probe_only |= wr_index_node(l->pool, terms[i].index)->uses_parameter;
    if (probe_only)
        return wr_index_convert(l->pool, wr_placeholder(l, wr_range_of_type(element.type)),
                                element.type);
    return load(l, make_slice(l, view, &element));
}

/* The element of whichever of parts [first, end) holds it. */
static wr_index joined_element(wr_lowering *l, const wr_lazy *lazy, wr_index *at, uint32_t first,
                               uint32_t end)
{
    const wr_index coordinate = at[lazy->axis];
    if (end - first == 1) {
        at[lazy->axis] = wr_lowering_index(
            l, wr_index_with(l->pool, WEIR_OP_SUBTRACT, coordinate, lazy->starts[first]));
        const wr_index element = wr_lazy_element(l, lazy->operands[first], at);
        at[lazy->axis] = coordinate;
        return element;
    }
    const uint32_t middle = first + (end - first) / 2;
    const wr_index before =
        wr_lowering_index(l, wr_index_with(l->pool, WEIR_OP_LT, coordinate, lazy->starts[middle]));
    int64_t holds;
    if (wr_index_is_constant(l->pool, before, &holds))
        return joined_element(l, lazy, at, holds ? first : middle, holds ? middle : end);
    const wr_index early = joined_element(l, lazy, at, first, middle);
    return wr_index_select(l->pool, before, early, joined_element(l, lazy, at, middle, end));
}

static wr_index reshaped_element(wr_lowering *l, const wr_lazy *lazy, const wr_index *at)
{
    wr_lazy *operand = lazy->operands[0];
    wr_index inner[WEIR_MAX_RANK];
    wr_lazy_coordinates(l, operand, 0, WR_NO_INDEX, inner);
    wr_reshape_group group = {0};
    while (wr_reshape_group_next(&group, operand, lazy->rank, lazy->dimensions)) {
        wr_index position = l->zero;
        for (uint32_t axis = group.first[1]; axis < group.end[1]; axis++)
            position = add_scaled(l, at[axis], position, lazy->dimensions[axis]);
        wr_index split[WEIR_MAX_RANK];
        wr_lazy_coordinates(l, operand, (1U << group.end[0]) - (1U << group.first[0]), position,
                            split);
        for (uint32_t axis = group.first[0]; axis < group.end[0]; axis++)
            inner[axis] = split[axis];
    }
    return wr_lazy_element(l, operand, inner);
}

static wr_index rearranged_element(wr_lowering *l, const wr_lazy *lazy, const wr_index *at)
{
    wr_index inner[WEIR_MAX_RANK];
    for (uint32_t axis = 0; axis < lazy->operands[0]->rank; axis++) {
        const wr_axis_map *entry = &lazy->map[axis];
        wr_index coordinate = wr_index_constant(l->pool, WEIR_S64, entry->start);
        if (entry->step != 0)
            coordinate = add_scaled(l, coordinate, at[entry->from], entry->step);
        if (entry->index) {
            const wr_index index = wr_lazy_element(l, entry->index, at);
            coordinate = add_scaled(l, coordinate, wr_index_clamp(l->pool, index, entry->limit), 1);
        }
        inner[axis] = wr_lowering_index(l, coordinate);
    }
    return wr_lazy_element(l, lazy->operands[0], inner);
}

static wr_index combined_element(wr_lowering *l, const wr_lazy *lazy, const wr_index *at)
{
    wr_index operands[3] = {0};
    for (uint32_t i = 0; i < lazy->operand_count; i++)
        operands[i] = wr_lazy_element(l, lazy->operands[i], at);
    if (lazy->kind == WR_LAZY_SELECTED)
        return wr_index_select(l->pool, operands[0], operands[1], operands[2]);
    if (lazy->opcode == WEIR_OPCODE_CONVERT)
        return wr_index_convert(l->pool, operands[0], wr_element_type(lazy->type));
    if (lazy->operand_count == 1)
        return wr_index_unary(l->pool, (weir_operator)lazy->opcode, operands[0]);
    return wr_index_binary(l->pool, (weir_operator)lazy->opcode, operands[0], operands[1]);
}

static wr_index work_out(wr_lowering *l, const wr_lazy *lazy, wr_index *at)
{
    switch (lazy->kind) {
    case WR_LAZY_VIEW:
        return view_element(l, lazy, at);
    case WR_LAZY_JOINED:
        return joined_element(l, lazy, at, 0, lazy->operand_count);
    case WR_LAZY_RESHAPED:
        return reshaped_element(l, lazy, at);
    case WR_LAZY_IOTA:
        return wr_index_convert(l->pool, at[lazy->axis], lazy->type);
    case WR_LAZY_REARRANGED:
        return rearranged_element(l, lazy, at);
    case WR_LAZY_SELECTED:
    case WR_LAZY_OPERATED:
        return combined_element(l, lazy, at);
    default:
        return wr_index_constant(l->pool, wr_element_type(lazy->type), 0);
    }
}

wr_index wr_lazy_element(wr_lowering *l, wr_lazy *lazy, const wr_index *at)
{
    if (lazy->kind == WR_LAZY_SCALAR)
        return lazy->scalar;
    if (!lazy->latest)
        lazy->latest = wr_lowering_allocate(l, lazy->rank + 1, sizeof *lazy->latest);
    if (!wr_lowering_spend(l, 1))
        return l->zero;

    wr_index own[WEIR_MAX_RANK];
    bool same = lazy->latest[lazy->rank] != WR_NO_INDEX;
    for (uint32_t axis = 0; axis < lazy->rank; axis++) {
        own[axis] = at && wr_axes_have(lazy->varies, axis) ? at[axis] : l->zero;
        same &= own[axis] == lazy->latest[axis];
    }
    if (!same) {
        lazy->latest[lazy->rank] = wr_lowering_index(l, work_out(l, lazy, own));
        for (uint32_t axis = 0; axis < lazy->rank; axis++)
            lazy->latest[axis] = own[axis];
    }
    return lazy->latest[lazy->rank];
}
