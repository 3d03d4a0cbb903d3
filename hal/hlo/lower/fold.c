/* Evaluates constant lazy arrays, and the conversions and exact arithmetic of their elements. */
#include "hal/hlo/lower/fold.h"

#include "hal/base/arithmetic.h"
#include "hal/base/evaluate.h"
#include "hal/hlo/real.h"
#include "hal/tensor/type.h"

#include <math.h>
#include <string.h>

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

static void put_bits(unsigned char *element, weir_type type, uint64_t bits)
{
    bits = (uint64_t)wr_wrap(bits, weir_type_bits(type), false);
    for (uint32_t i = 0; i < weir_type_size(type); i++)
        element[i] = (unsigned char)(bits >> 8 * i);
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
        put_bits(bytes + i * weir_type_size(lazy->type), lazy->type,
                 (uint64_t)wr_program_evaluate(&program, NULL, i));
    return bytes ? wr_storage_constant(l, lazy->type, lazy->rank, lazy->dimensions, bytes) : NULL;
}

static double get_real(const unsigned char *element, weir_type type)
{
    const int64_t bits = wr_load_integer(element, weir_type_bits(type), wr_type_is_signed(type));
    if (!wr_type_is_integer(type))
        return wr_real_decode(type, (uint64_t)bits);
    return type == WEIR_U64 ? (double)(uint64_t)bits : (double)bits;
}

/* Rounds towards zero and saturates, and makes NaN 0. */
static uint64_t saturate(double value, weir_type type)
{
    const bool is_signed = wr_type_is_signed(type);
    const int magnitude_bits = (int)weir_type_bits(type) - is_signed;
    const uint64_t highest = magnitude_bits == 0 ? 0 : UINT64_MAX >> (64 - magnitude_bits);
    if (isnan(value))
        return 0;
    if (value >= ldexp(1, magnitude_bits))
        return highest;
    if (value >= 0)
        return (uint64_t)value;
    if (!is_signed)
        return 0;
    return value <= -ldexp(1, magnitude_bits) ? ~highest : (uint64_t)(int64_t)value;
}

static void put_real(unsigned char *element, weir_type type, double value)
{
    if (type == WEIR_PRED)
        *element = value != 0;
    else
        put_bits(element, type,
                 wr_type_is_integer(type) ? saturate(value, type) : wr_real_encode(type, value));
}

static void convert_element(unsigned char *to, weir_type to_type, const unsigned char *from,
                            weir_type from_type)
{
    const weir_type to_part = wr_type_part(to_type);
    const weir_type from_part = wr_type_part(from_type);
    double real = get_real(from, from_part);
    if (to_part == WEIR_F32 && (from_type == WEIR_S64 || from_type == WEIR_U64)) {
        const int64_t bits = wr_load_integer(from, 64, true); /* A double would round it twice. */
        real = from_type == WEIR_S64 ? (float)bits : (float)(uint64_t)bits;
    }
    put_real(to, to_part, real);
    if (to_part != to_type && from_part != from_type)
        put_real(to + weir_type_size(to_part), to_part,
                 get_real(from + weir_type_size(from_part), from_part));
}

/* A NaN may come back as another: some types have only one. */
static bool converts_back(const unsigned char *converted, weir_type type,
                          const unsigned char *original, weir_type original_type)
{
    unsigned char back[WR_MAX_ELEMENT_SIZE] = {0};
    convert_element(back, original_type, converted, type);
    return memcmp(back, original, weir_type_size(original_type)) == 0 ||
           (wr_type_part(original_type) == original_type && isnan(get_real(back, original_type)) &&
            isnan(get_real(original, original_type)));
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
        convert_element(bytes + i * size, type, element, lazy->type);
        if (exact && !converts_back(bytes + i * size, type, element, lazy->type))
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

static bool compare(weir_operator direction, double x, double y)
{
    switch (direction) {
    case WEIR_OP_EQ:
        return x == y;
    case WEIR_OP_NE:
        return x != y;
    case WEIR_OP_LT:
        return x < y;
    case WEIR_OP_LE:
        return x <= y;
    case WEIR_OP_GT:
        return x > y;
    default:
        return x >= y;
    }
}

/* Unlike fmax() and fmin(), it passes a NaN on, and puts -0 below +0. */
static double extreme(bool is_maximum, double x, double y)
{
    if (isnan(x) || isnan(y))
        return isnan(x) ? x : y;
    const bool is_below = x < y || (x == y && signbit(x));
    return is_below == is_maximum ? y : x;
}

/* A double is so precise that rounding its result again gives the narrower type's own result. */
static double apply(wr_hlo_opcode opcode, weir_operator direction, double x, double y)
{
    switch (opcode) {
    case WR_HLO_ABS:
        return fabs(x);
    case WR_HLO_ADD:
        return x + y;
    case WR_HLO_CEIL:
        return ceil(x);
    case WR_HLO_DIVIDE:
        return x / y;
    case WR_HLO_FLOOR:
        return floor(x);
    case WR_HLO_IS_FINITE:
        return isfinite(x) != 0;
    case WR_HLO_MAXIMUM:
    case WR_HLO_MINIMUM:
        return extreme(opcode == WR_HLO_MAXIMUM, x, y);
    case WR_HLO_MULTIPLY:
        return x * y;
    case WR_HLO_NEGATE:
        return -x;
    case WR_HLO_REMAINDER:
        return fmod(x, y);
    case WR_HLO_ROUND_NEAREST_AFZ:
        return round(x);
    case WR_HLO_ROUND_NEAREST_EVEN:
        return nearbyint(x);
    case WR_HLO_SIGN:
        return x == 0 || isnan(x) ? x : copysign(1, x);
    case WR_HLO_SQRT:
        return sqrt(x);
    case WR_HLO_SUBTRACT:
        return x - y;
    default:
        return compare(direction, x, y);
    }
}

static double real_at(const wr_lazy *folded, int64_t position)
{
    const unsigned char *first = folded->view.storage->bytes + folded->view.offset;
    return get_real(first + position * weir_type_size(folded->type), folded->type);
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
        put_real(bytes + i * weir_type_size(result), result,
                 apply(opcode, direction, real_at(x, i), real_at(y, i)));
    return wr_lazy_spread(l, wr_storage_constant(l, result, x->rank, x->dimensions, bytes),
                          like->rank, like->dimensions);
}
