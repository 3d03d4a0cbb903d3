/* Evaluates constant lazy arrays, their conversions and their exact arithmetic. */
#include "hal/hlo/lower/fold.h"

#include "hal/base/arithmetic.h"

enum {
    MAX_RANGE_ENTRIES = 1 << 16,
    EVALUATIONS_PER_NUMBER = 8
};

bool wr_fold_compile(wr_lowering *l, wr_index index, wr_program *out_program)
{
    if (wr_lowering_failed(l) || wr_index_node(l->pool, index)->uses_load)
        return false;
    const weir_status status = wr_program_compile(l->pool, &index, 1, &l->arena, out_program);
    return status != WEIR_LIMIT_EXCEEDED && wr_lowering_note(l, status) &&
           wr_lowering_spend(l, out_program->length);
}

/* Room for `count` elements, if they can be afforded at `cost` each. */
static unsigned char *afford_elements(wr_lowering *l, int64_t count, weir_type type, uint64_t cost)
{
    uint64_t total;
    if (!wr_multiply((uint64_t)count, cost, &total) || !wr_lowering_afford(l, total))
        return NULL;
    return wr_lowering_allocate(l, (size_t)count, weir_type_size(type));
}

wr_lazy *wr_fold(wr_lowering *l, wr_lazy *lazy)
{
    if (!lazy->constant || lazy->count == 0)
        return NULL;
    if (wr_lazy_is_dense(lazy, (wr_placement){0}) && lazy->view.term_count == 0)
        return lazy;
    if (wr_element_type(lazy->type) == WEIR_TYPE_INVALID ||
        (uint64_t)lazy->count > l->evaluations_left / EVALUATIONS_PER_NUMBER)
        return NULL;

    const wr_index item =
        weir_builder_items(l->builder, weir_index_constant(l->builder, lazy->count)).id;
    wr_index at[WEIR_MAX_RANK];
    wr_lazy_coordinates(l, lazy, UINT32_MAX, item, at);
    wr_program program;
    unsigned char *bytes = NULL;
    if (wr_fold_compile(l, wr_lazy_element(l, lazy, at), &program))
        bytes =
            afford_elements(l, lazy->count, lazy->type, EVALUATIONS_PER_NUMBER + program.length);
    for (int64_t i = 0; bytes && i < lazy->count; i++)
        wr_number_put_bits(bytes + i * weir_type_size(lazy->type), lazy->type,
                           (uint64_t)wr_program_evaluate(&program, NULL, i));
    return bytes ? wr_storage_constant(l, lazy->type, lazy->rank, lazy->dimensions, bytes) : NULL;
}

/* Converts all of the storage, and looks at the result in the same way. */
static wr_lazy *convert_view(wr_lowering *l, const wr_lazy *lazy, weir_type type, bool exact)
{
    const wr_storage *old = lazy->view.storage;
    const int64_t old_size = weir_type_size(lazy->type);
    const int64_t size = weir_type_size(type);
    const int64_t count = old->size / old_size;
    unsigned char *bytes = afford_elements(l, count, type, EVALUATIONS_PER_NUMBER);
    if (!bytes)
        return NULL;
    for (int64_t i = 0; i < count; i++) {
        const unsigned char *element = old->bytes + i * old_size;
        wr_number_convert(bytes + i * size, type, element, lazy->type);
        if (exact && !wr_number_converts_back(bytes + i * size, type, element, lazy->type))
            return NULL;
    }
    const wr_lazy *converted = wr_storage_constant(l, type, 1, &count, bytes);
    int64_t strides[WEIR_MAX_RANK];
    wr_lazy_term terms[WR_MAX_SLICE_TERMS];
    for (uint32_t axis = 0; axis < lazy->rank; axis++)
        strides[axis] = lazy->view.strides[axis] / old_size * size;
    for (uint32_t i = 0; i < lazy->view.term_count; i++) {
        terms[i] = lazy->view.terms[i];
        terms[i].stride = terms[i].stride / old_size * size;
    }
    const wr_strided view = {converted->view.storage, lazy->view.offset / old_size * size, strides,
                             terms, lazy->view.term_count};
    return wr_lazy_view(l, type, lazy->rank, lazy->dimensions, &view);
}

/* Whether it is a view of a constant in steps of whole elements. */
static bool views_elements(const wr_lazy *lazy)
{
    if (lazy->kind != WR_LAZY_VIEW || lazy->view.storage->role != WEIR_ROLE_CONSTANT)
        return false;
    uint64_t steps = (uint64_t)lazy->view.offset;
    for (uint32_t axis = 0; axis < lazy->rank; axis++)
        steps |= lazy->dimensions[axis] > 1 ? (uint64_t)lazy->view.strides[axis] : 0;
    for (uint32_t i = 0; i < lazy->view.term_count; i++)
        steps |= (uint64_t)lazy->view.terms[i].stride;
    return steps % weir_type_size(lazy->type) == 0;
}

wr_lazy *wr_fold_convert(wr_lowering *l, wr_lazy *lazy, weir_type type, bool exact)
{
    if (lazy->kind == WR_LAZY_UNDEFINED || lazy->count == 0)
        return wr_lazy_undefined(l, type, lazy->rank, lazy->dimensions);
    if (views_elements(lazy))
        return convert_view(l, lazy, type, exact);
    if (lazy->kind == WR_LAZY_SELECTED) {
        wr_lazy *if_true = wr_fold_convert(l, lazy->operands[1], type, exact);
        wr_lazy *if_false = if_true ? wr_fold_convert(l, lazy->operands[2], type, exact) : NULL;
        return if_false ? wr_lazy_select(l, lazy->operands[0], if_true, if_false) : NULL;
    }
    wr_lazy *folded = lazy->constant ? wr_fold(l, wr_lazy_compact(l, lazy)) : NULL;
    wr_lazy *result =
        folded && views_elements(folded) ? convert_view(l, folded, type, exact) : NULL;
    return result ? wr_lazy_spread(l, result, lazy->rank, lazy->dimensions) : NULL;
}

wr_lazy *wr_fold_convert_range(wr_lowering *l, wr_lazy *lazy, weir_type type)
{
    wr_index at[WEIR_MAX_RANK];
    for (uint32_t axis = 0; axis < lazy->rank; axis++)
        at[axis] = wr_placeholder(l, (wr_range){0, lazy->dimensions[axis] - 1});
    const wr_range range = wr_index_node(l->pool, wr_lazy_element(l, lazy, at))->range;
    int64_t limit;
    if (!wr_subtract(range.high, range.low, &limit) || limit >= MAX_RANGE_ENTRIES)
        return NULL;

    const int64_t count = limit + 1;
    wr_lazy *numbers = wr_lazy_iota(l, WEIR_S64, 1, &count, 0);
    numbers = wr_lazy_cast(l, wr_lazy_operate_with(l, WEIR_OP_ADD, numbers, range.low), lazy->type);
    wr_lazy *table = wr_fold_convert(l, numbers, type, false);
    if (!table)
        return NULL;
    wr_lazy *position =
        wr_lazy_operate_with(l, WEIR_OP_SUBTRACT, wr_lazy_cast(l, lazy, WEIR_S64), range.low);
    const wr_axis_map map = {.index = position, .limit = limit};
    return wr_lazy_rearrange(l, table, lazy->rank, lazy->dimensions, &map);
}

static double real_at(const wr_lazy *folded, int64_t position)
{
    const unsigned char *first = folded->view.storage->bytes + folded->view.offset;
    return wr_number_get(first + position * weir_type_size(folded->type), folded->type);
}

wr_lazy *wr_fold_operate(wr_lowering *l, wr_hlo_opcode opcode, weir_operator direction, wr_lazy *x,
                         wr_lazy *y)
{
    y = y ? y : x;
    const wr_lazy *like = x->varies != 0 || y->rank == 0 ? x : y;
    const weir_type type = x->type;
    if (!x->constant || !y->constant || wr_type_part(type) != type)
        return NULL;
    x = wr_lazy_spread(l, x, like->rank, like->dimensions);
    y = wr_lazy_spread(l, y, like->rank, like->dimensions);
    const bool compacts = x->varies == y->varies;
    x = wr_fold(l, compacts ? wr_lazy_compact(l, x) : x);
    y = wr_fold(l, compacts ? wr_lazy_compact(l, y) : y);
    const weir_type result =
        opcode == WR_HLO_COMPARE || opcode == WR_HLO_IS_FINITE ? WEIR_PRED : type;
    unsigned char *bytes = x && y && x->count == y->count
                               ? afford_elements(l, x->count, result, EVALUATIONS_PER_NUMBER)
                               : NULL;
    if (!bytes)
        return NULL;
    for (int64_t i = 0; i < x->count; i++)
        wr_number_put(bytes + i * weir_type_size(result), result,
                      wr_number_apply(opcode, direction, real_at(x, i), real_at(y, i)));
    return wr_lazy_spread(l, wr_storage_constant(l, result, x->rank, x->dimensions, bytes),
                          like->rank, like->dimensions);
}
