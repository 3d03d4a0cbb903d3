/* Closed forms: of a loop's scalars, and of the trip count that they give. */
#include "hal/hlo/lower/recurrence.h"

#include "hal/base/evaluate.h"
#include "hal/plan/index/analysis.h"
#include "hal/plan/index/range.h"

typedef struct solver {
    wr_lowering *l;
    wr_indices *pool;
    const wr_recurrences *all;
} solver;

static wr_node node_of(const solver *s, wr_index index)
{
    return *wr_index_node(s->pool, wr_lowering_index(s->l, index));
}

static weir_status refuse_varying(void *context, const wr_node *node)
{
    const solver *s = context;
    wr_lowering_spend(s->l, 1);
    const bool varies = node >= wr_index_node(s->pool, s->all->first_placeholder) &&
                        node->opcode == WR_OPCODE_PARAMETER;
    return varies ? WEIR_NOT_FOUND : WEIR_OK;
}

static bool is_invariant(solver *s, wr_index index)
{
    return !node_of(s, index).uses_parameter ||
           wr_index_visit(s->pool, &index, 1, false, refuse_varying, s) == WEIR_OK;
}

const wr_recurrence *wr_recurrence_find(const wr_recurrences *all, wr_index index)
{
    size_t low = 0;
    for (size_t high = all->count; low < high;) {
        const size_t middle = low + (high - low) / 2;
        if (all->items[middle].current < index)
            low = middle + 1;
        else
            high = middle;
    }
    return low < all->count && all->items[low].variable <= index ? &all->items[low] : NULL;
}

/*
 * Takes apart a multiple of one recurrence, plus or minus what is invariant. Such an index wraps as
 * a recurrence does. Gives that recurrence, or NULL, and the factor modulo 2^64.
 */
static const wr_recurrence *multiple_of(solver *s, wr_index index, uint64_t *out_factor)
{
    for (*out_factor = 1;;) {
        const wr_node node = node_of(s, index);
        int64_t factor = -1;
        if (node.opcode == WEIR_OP_ADD || node.opcode == WEIR_OP_SUBTRACT) {
            const int moving = is_invariant(s, node.operands[0]);
            if (!is_invariant(s, node.operands[!moving]))
                return NULL;
            factor = moving && node.opcode == WEIR_OP_SUBTRACT ? -1 : 1;
            index = node.operands[moving];
        } else if (node.opcode == WEIR_OP_NEGATE ||
                   (node.opcode == WEIR_OP_MULTIPLY &&
                    wr_index_is_constant(s->pool, node.operands[1], &factor))) {
            index = node.operands[0];
        } else {
            break;
        }
        *out_factor *= (uint64_t)factor;
    }
    const wr_recurrence *found = wr_recurrence_find(s->all, index);
    return found && found->current == index ? found : NULL;
}

static wr_index with_value(wr_lowering *l, wr_index index, const wr_recurrence *of, wr_index value)
{
    const wr_index wide = wr_lowering_index(l, wr_index_convert(l->pool, value, WEIR_S64));
    return wr_lowering_index(l, wr_index_substitute(l->pool, index, &of->variable, &wide, 1));
}

/* A step as an s64. An unsigned one with its highest bit set goes down. */
static wr_index signed_step(const wr_lowering *l, wr_index step)
{
    int64_t value;
    if (!wr_index_is_constant(l->pool, step, &value))
        return wr_index_convert(l->pool, step, WEIR_S64);
    const unsigned bits = wr_index_bits(wr_index_node(l->pool, step)->type);
    return wr_index_constant(l->pool, WEIR_S64, wr_wrap((uint64_t)value, bits, true));
}

static wr_index on_ring(wr_lowering *l, const wr_recurrence *recurrence, wr_index iterations)
{
    wr_indices *pool = l->pool;
    const wr_modular_ring ring = recurrence->ring;
    const wr_index first = with_value(l, recurrence->next, recurrence, recurrence->initial);
    const wr_index second = with_value(l, recurrence->next, recurrence, first);
    /* Counted from two positions before the second value, so that nothing is negative. */
    const wr_index origin =
        wr_index_with(pool, WEIR_OP_ADD, wr_index_clamp(pool, second, ring.size - 1),
                      2 * (ring.size - ring.stride));
    const wr_index turns = wr_index_with(pool, WEIR_OP_REMAINDER, iterations, ring.size);
    const wr_index moved = wr_index_binary(
        pool, WEIR_OP_ADD, origin, wr_index_with(pool, WEIR_OP_MULTIPLY, turns, ring.stride));
    const wr_index early = wr_index_select(pool, iterations, first, recurrence->initial);
    return wr_index_select(pool, wr_index_with(pool, WEIR_OP_LT, iterations, 2),
                           wr_index_convert(pool, early, WEIR_S64),
                           wr_index_with(pool, WEIR_OP_REMAINDER, moved, ring.size));
}

/* Only the first iteration can wrap around, since later ones start at or below the ceiling. */
static wr_index up_to_ceiling(wr_lowering *l, const wr_recurrence *recurrence, wr_index iterations)
{
    wr_indices *pool = l->pool;
    const wr_index first = with_value(l, recurrence->next, recurrence, recurrence->initial);
    const wr_index rises =
        wr_index_clamp(pool, wr_index_with(pool, WEIR_OP_SUBTRACT, iterations, 1),
                       UINT32_MAX / recurrence->rise + 1);
    const wr_index risen =
        wr_index_binary(pool, WEIR_OP_ADD, wr_index_convert(pool, first, WEIR_S64),
                        wr_index_with(pool, WEIR_OP_MULTIPLY, rises, recurrence->rise));
    return wr_index_select(pool, iterations,
                           wr_index_with(pool, WEIR_OP_MINIMUM, risen, recurrence->ceiling),
                           wr_index_convert(pool, recurrence->initial, WEIR_S64));
}

static void find_ceiling(const solver *s, wr_recurrence *recurrence)
{
    const wr_node next = node_of(s, recurrence->next);
    if (next.opcode != WEIR_OP_MINIMUM || wr_index_bits(next.type) > 32)
        return;
    const wr_node sum = node_of(s, next.operands[0]);
    int64_t rise;
    if (sum.opcode == WEIR_OP_ADD && sum.operands[0] == recurrence->current &&
        wr_index_is_constant(s->pool, sum.operands[1], &rise) &&
        wr_index_is_constant(s->pool, next.operands[1], &recurrence->ceiling) &&
        recurrence->ceiling + rise <= wr_range_of_type(next.type).high)
        recurrence->rise = rise;
}

wr_index wr_recurrence_at(wr_lowering *l, const wr_recurrence *recurrence, wr_index iterations)
{
    wr_indices *pool = l->pool;
    wr_index value;
    if (recurrence->step != WR_NO_INDEX) {
        const wr_index gain =
            wr_index_binary(pool, WEIR_OP_MULTIPLY, iterations, signed_step(l, recurrence->step));
        value = wr_index_binary(pool, WEIR_OP_ADD,
                                wr_index_convert(pool, recurrence->initial, WEIR_S64), gain);
    } else if (recurrence->ring.size > 0) {
        value = on_ring(l, recurrence, iterations);
    } else if (recurrence->rise > 0) {
        value = up_to_ceiling(l, recurrence, iterations);
    } else {
        if (recurrence->repeats)
            iterations =
                wr_index_with(pool, WEIR_OP_REMAINDER, iterations, recurrence->table_count);
        value =
            wr_index_table(pool, recurrence->table, (size_t)recurrence->table_count, iterations);
    }
    const weir_type type = wr_index_node(pool, recurrence->current)->type;
    return wr_lowering_index(l, wr_index_convert(pool, value, type));
}

/* A test `first + step * iteration` op `bound`, in one type. */
typedef struct bound_test {
    weir_operator op;
    wr_index first;
    wr_index bound;
    int64_t step;
} bound_test;

/* Reads a comparison, or its opposite if `negated`. */
static bool read_bound_test(solver *s, wr_index test, bool negated, bound_test *out)
{
    static const weir_operator opposite[] = {WEIR_OP_NE, WEIR_OP_EQ, WEIR_OP_GE,
                                             WEIR_OP_GT, WEIR_OP_LE, WEIR_OP_LT};
    static const weir_operator mirrored[] = {WEIR_OP_EQ, WEIR_OP_NE, WEIR_OP_GT,
                                             WEIR_OP_GE, WEIR_OP_LT, WEIR_OP_LE};
    const wr_node node = node_of(s, test);
    if (node.opcode < WEIR_OP_EQ || node.opcode > WEIR_OP_GE)
        return false;
    const int moving = is_invariant(s, node.operands[0]);
    uint64_t factor;
    const wr_recurrence *base = multiple_of(s, node.operands[moving], &factor);
    out->op = negated ? opposite[node.opcode - WEIR_OP_EQ] : (weir_operator)node.opcode;
    out->op = moving ? mirrored[out->op - WEIR_OP_EQ] : out->op;
    out->bound = node.operands[!moving];
    if (out->op == WEIR_OP_EQ || !base || base->step == WR_NO_INDEX || !is_invariant(s, out->bound))
        return false;
    out->first = with_value(s->l, node.operands[moving], base, base->initial);
    const wr_index gain = wr_index_with(s->pool, WEIR_OP_MULTIPLY, base->step, (int64_t)factor);
    const wr_index step = wr_lowering_index(s->l, signed_step(s->l, wr_lowering_index(s->l, gain)));
    return wr_index_is_constant(s->pool, step, &out->step) && out->step != 0 &&
           out->step != INT64_MIN;
}

/* Whether the first value past the bound, which is at most `overshoot` beyond it, fits its type. */
static bool cannot_wrap(const solver *s, const bound_test *t, int64_t overshoot)
{
    const wr_node bound = node_of(s, t->bound);
    const wr_range type =
        bound.type == WEIR_U64 ? (wr_range){0, INT64_MAX} : wr_range_of_type(bound.type);
    if (overshoot == 0)
        return true;
    if (!wr_node_is_ordinary(&bound))
        return false;
    return (t->step > 0 ? (uint64_t)type.high - (uint64_t)bound.range.high
                        : (uint64_t)bound.range.low - (uint64_t)type.low) >= (uint64_t)overshoot;
}

static bool is_modest(const solver *s, wr_index index)
{
    const wr_range range = node_of(s, index).range;
    return range.low > INT64_MIN / 4 && range.high < INT64_MAX / 4;
}

static wr_index capped(wr_indices *pool, wr_index count)
{
    return wr_index_convert(pool, wr_index_with(pool, WEIR_OP_MINIMUM, count, INT64_MAX - 1),
                            WEIR_S64);
}

/* The iterations of such a test, or WR_NO_INDEX if it could wrap around and pass it again. */
static wr_index count_to_bound(const solver *s, const bound_test *t, bool is_only_test)
{
    wr_indices *pool = s->pool;
    const bool up = t->step > 0;
    const int64_t stride = up ? t->step : -t->step;
    const bool modest = is_modest(s, t->first) && is_modest(s, t->bound) && stride < INT64_MAX / 4;
    const weir_type wide = modest && t->op != WEIR_OP_NE ? WEIR_S64 : WEIR_U64;
    const wr_index gap = wr_index_binary(pool, WEIR_OP_SUBTRACT,
                                         wr_index_convert(pool, up ? t->bound : t->first, wide),
                                         wr_index_convert(pool, up ? t->first : t->bound, wide));
    if (t->op == WEIR_OP_NE) {
        const unsigned bits = wr_index_bits(node_of(s, t->bound).type);
        const wr_index wrapped =
            wr_index_with(pool, WEIR_OP_AND, gap, wr_wrap(UINT64_MAX, bits, false));
        return stride == 1 ? capped(pool, wrapped) : WR_NO_INDEX;
    }
    const bool strict = t->op == WEIR_OP_LT || t->op == WEIR_OP_GT;
    /* A stride that is a power of two wraps around only in a loop that would never end. */
    const bool ends_or_hangs =
        is_only_test && (stride & (stride - 1)) == 0 && !wr_index_is_constant(pool, t->bound, NULL);
    if (up != (t->op == WEIR_OP_LT || t->op == WEIR_OP_LE) ||
        !(ends_or_hangs || cannot_wrap(s, t, stride - strict)))
        return WR_NO_INDEX;
    if (modest) {
        const wr_index rounded = wr_index_with(pool, WEIR_OP_ADD, gap, stride - strict);
        return wr_index_with(pool, WEIR_OP_MAXIMUM,
                             wr_index_with(pool, WEIR_OP_DIVIDE, rounded, stride), 0);
    }
    const wr_index more = wr_index_with(pool, WEIR_OP_DIVIDE,
                                        wr_index_with(pool, WEIR_OP_SUBTRACT, gap, strict), stride);
    return wr_index_select(pool, wr_index_binary(pool, t->op, t->first, t->bound),
                           wr_index_with(pool, WEIR_OP_ADD, capped(pool, more), 1), s->l->zero);
}

/* The iterations for which `test` is true, or false if `negated`. */
static wr_index count_by_formula(solver *s, wr_index test, bool negated, bool is_only_test)
{
    const wr_node node = node_of(s, test);
    bound_test bound;
    if (!wr_lowering_spend(s->l, 1))
        return WR_NO_INDEX;
    if (!is_only_test && is_invariant(s, test)) {
        const wr_index endless = wr_index_constant(s->pool, WEIR_S64, INT64_MAX);
        return negated ? wr_index_select(s->pool, test, s->l->zero, endless)
                       : wr_index_select(s->pool, test, endless, s->l->zero);
    }
    if (node.opcode == WEIR_OP_NOT)
        return count_by_formula(s, node.operands[0], !negated, is_only_test);
    if (node.opcode == (negated ? WEIR_OP_OR : WEIR_OP_AND)) {
        const wr_index first = count_by_formula(s, node.operands[0], negated, false);
        if (first == WR_NO_INDEX)
            return WR_NO_INDEX;
        return wr_index_binary(s->pool, WEIR_OP_MINIMUM, first,
                               count_by_formula(s, node.operands[1], negated, false));
    }
    return read_bound_test(s, test, negated, &bound) ? count_to_bound(s, &bound, is_only_test)
                                                     : WR_NO_INDEX;
}

wr_index wr_recurrences_solve(wr_lowering *l, const wr_recurrences *all, wr_index test)
{
    solver s = {l, l->pool, all};
    for (size_t i = 0; i < all->count; i++) {
        wr_recurrence *recurrence = &all->items[i];
        const bool is_flag = node_of(&s, recurrence->current).type == WEIR_PRED;
        uint64_t factor;
        if (is_flag ? recurrence->next == recurrence->current
                    : multiple_of(&s, recurrence->next, &factor) == recurrence && factor == 1)
            recurrence->step = with_value(l, recurrence->next, recurrence, l->zero);
    }
    wr_index count = count_by_formula(&s, test, false, true);
    if (count == WR_NO_INDEX)
        count = wr_simulate_count(l, all, test);
    for (size_t i = 0; i < all->count && count != WR_NO_INDEX; i++) {
        wr_recurrence *recurrence = &all->items[i];
        if (!wr_recurrence_is_solved(recurrence))
            wr_simulate_table(l, all, recurrence, node_of(&s, count).range.high);
        if (!wr_recurrence_is_solved(recurrence))
            recurrence->ring = wr_simulate_ring(l, recurrence);
        if (!wr_recurrence_is_solved(recurrence))
            find_ceiling(&s, recurrence);
    }
    return wr_lowering_failed(l) ? WR_NO_INDEX : count;
}
