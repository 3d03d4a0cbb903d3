/* The constructors of operations: their checks, and the rewrites that keep expressions small. */
#include "hal/plan/index/expression.h"

#include "hal/base/arithmetic.h"
#include "hal/base/error.h"
#include "hal/base/evaluate.h"
#include "hal/plan/index/node.h"
#include "hal/plan/index/range.h"
#include "hal/tensor/type.h"

#define REFUSE(pool, ...) wr_indices_fail(pool, wr_fail(WEIR_INVALID_ARGUMENT, __VA_ARGS__))

static weir_type type_of(const wr_indices *pool, wr_index index)
{
    return wr_index_node(pool, index)->type;
}

static bool is_comparison(weir_operator op)
{
    return op >= WEIR_OP_EQ && op <= WEIR_OP_GE;
}

static bool is_commutative(weir_operator op)
{
    return wr_operator_is_associative(op) || op == WEIR_OP_EQ || op == WEIR_OP_NE;
}

static int64_t apply(unsigned opcode, weir_type type, int64_t x, int64_t y)
{
    return wr_apply(opcode, wr_index_bits(type), wr_type_is_signed(type), x, y);
}

wr_index wr_index_convert(wr_indices *pool, wr_index x, weir_type type)
{
    int64_t value;
    if (!x || type_of(pool, x) == type)
        return x;
    if (!wr_type_is_integer(type))
        return REFUSE(pool, "an index cannot be converted to %s, which is not an integer",
                      weir_type_name(type) ? weir_type_name(type) : "an unknown type");
    if (type == WEIR_PRED)
        return wr_index_with(pool, WEIR_OP_NE, x, 0);
    if (wr_index_is_constant(pool, x, &value))
        return wr_index_constant(pool, type, value);
    const wr_node *node = wr_index_node(pool, x);
    if (node->opcode == WEIR_OPCODE_CONVERT && node->exact)
        return wr_index_convert(pool, node->operands[0], type);
    return wr_node_intern(pool, (wr_node){WEIR_OPCODE_CONVERT, type, {x}});
}

wr_index wr_index_unary(wr_indices *pool, weir_operator op, wr_index x)
{
    int64_t value;
    if (!x)
        return WR_NO_INDEX;
    if (op < WEIR_OP_NEGATE || op > WEIR_OP_COUNT_LEADING_ZEROS)
        return REFUSE(pool, "operator %d does not take one index", (int)op);
    const wr_node node = *wr_index_node(pool, x);
    if (wr_index_is_constant(pool, x, &value))
        return wr_index_constant(pool, node.type, apply(op, node.type, value, 0));
    if (op == WEIR_OP_ABS && node.range.low >= 0)
        return x;
    if ((op == WEIR_OP_NEGATE || op == WEIR_OP_NOT) && node.opcode == op)
        return node.operands[0];
    return wr_node_intern(pool, (wr_node){(uint8_t)op, node.type, {x}});
}

/* Returns an operand that the operation leaves as it is, if there is one. */
static wr_index unchanged_operand(const wr_indices *pool, weir_operator op, wr_index x, wr_index y)
{
    const wr_node *left = wr_index_node(pool, x);
    const wr_node *right = wr_index_node(pool, y);
    const wr_range a = left->range;
    const wr_range b = right->range;
    const bool ordinary = wr_node_is_ordinary(left) && wr_node_is_ordinary(right);
    switch (op) {
    case WEIR_OP_ADD:
    case WEIR_OP_SUBTRACT:
    case WEIR_OP_OR:
    case WEIR_OP_XOR:
        return b.low == 0 && b.high == 0 ? x : WR_NO_INDEX;
    case WEIR_OP_MULTIPLY:
    case WEIR_OP_DIVIDE:
        return b.low == 1 && b.high == 1 ? x : WR_NO_INDEX;
    case WEIR_OP_REMAINDER:
        return a.low >= 0 && a.high < b.low ? x : WR_NO_INDEX;
    case WEIR_OP_AND:
        return x == y || (left->type == WEIR_PRED && b.low == 1) ? x : WR_NO_INDEX;
    case WEIR_OP_NE:
        return left->type == WEIR_PRED && b.high == 0 ? x : WR_NO_INDEX;
    case WEIR_OP_MINIMUM:
    case WEIR_OP_MAXIMUM:
        if (x == y || (ordinary && a.high <= b.low))
            return op == WEIR_OP_MINIMUM ? x : y;
        if (ordinary && b.high <= a.low)
            return op == WEIR_OP_MINIMUM ? y : x;
        return WR_NO_INDEX;
    default:
        return WR_NO_INDEX;
    }
}

/*
 * Turns `*x op *value` into an equal operation that range analysis knows more about. Compilers make
 * masks and shifts of what was written as arithmetic; this undoes that.
 */
static bool rewrite(const wr_indices *pool, weir_operator *op, wr_index *x, int64_t *value)
{
    const wr_node *node = wr_index_node(pool, *x);
    const wr_range whole = wr_range_of_type(node->type);
    const bool is_signed = wr_type_is_signed(node->type);
    const bool natural = node->range.low >= 0;
    const bool shifts_right =
        *op == WEIR_OP_SHIFT_RIGHT_LOGICAL || (*op == WEIR_OP_SHIFT_RIGHT_ARITHMETIC && is_signed);
    int64_t inner;

    if (*op == WEIR_OP_SUBTRACT && is_signed && *value > whole.low) {
        *op = WEIR_OP_ADD;
        *value = -*value;
    } else if (*op == WEIR_OP_ADD && node->opcode == WEIR_OP_ADD &&
               wr_index_is_constant(pool, node->operands[1], &inner) &&
               wr_add(inner, *value, &inner) && inner >= whole.low && inner <= whole.high) {
        *x = node->operands[0];
        *value = inner;
    } else if (*op == WEIR_OP_AND && natural && *value >= 0 && *value < whole.high &&
               (*value & (*value + 1)) == 0) {
        *op = WEIR_OP_REMAINDER;
        *value += 1;
    } else if ((*op == WEIR_OP_SHIFT_LEFT || (shifts_right && natural)) && *value >= 0 &&
               *value < (int64_t)wr_index_bits(node->type) - 1) {
        *op = shifts_right ? WEIR_OP_DIVIDE : WEIR_OP_MULTIPLY;
        *value = INT64_C(1) << *value;
    } else {
        return false;
    }
    return true;
}

/* The x of `op(x, ...) != value`, if the index has that form. */
static wr_index differing(const wr_indices *pool, wr_index index, weir_operator op, int64_t value)
{
    const wr_node *test = wr_index_node(pool, index);
    const wr_node *left = wr_index_node(pool, test->operands[0]);
    int64_t right;
    const bool found = test->opcode == WEIR_OP_NE && left->opcode == op &&
                       wr_index_is_constant(pool, test->operands[1], &right) && right == value;
    return found ? left->operands[0] : WR_NO_INDEX;
}

/* JAX rounds `n // d` down where `sign(n) != 1 && n % d != 0`, which is false for any n >= 0. */
static bool is_needless_rounding(const wr_indices *pool, wr_index x, wr_index y)
{
    const wr_index n = differing(pool, x, WEIR_OP_SIGN, 1);
    return n && n == differing(pool, y, WEIR_OP_REMAINDER, 0) &&
           wr_index_node(pool, n)->range.low >= 0;
}

static wr_index simplify_binary(wr_indices *pool, weir_operator op, wr_index x, wr_index y)
{
    const weir_type operand_type = type_of(pool, x);
    const weir_type type = is_comparison(op) ? WEIR_PRED : operand_type;
    int64_t left = 0;
    int64_t right = 0;
    const bool left_known = wr_index_is_constant(pool, x, &left);
    const bool right_known = wr_index_is_constant(pool, y, &right);
    const bool cancels =
        x == y && (is_comparison(op) || op == WEIR_OP_SUBTRACT || op == WEIR_OP_XOR);

    if ((left_known && right_known) || cancels)
        return wr_index_constant(pool, type, apply(op, operand_type, left, right));
    if (op == WEIR_OP_AND && is_needless_rounding(pool, x, y))
        return wr_index_constant(pool, WEIR_PRED, 0);
    if (left_known && is_commutative(op))
        return simplify_binary(pool, op, y, x);
    if (right_known && rewrite(pool, &op, &x, &right))
        return wr_index_with(pool, op, x, right);
    const wr_index unchanged = unchanged_operand(pool, op, x, y);
    return unchanged ? unchanged : wr_node_intern(pool, (wr_node){(uint8_t)op, type, {x, y}});
}

wr_index wr_index_binary(wr_indices *pool, weir_operator op, wr_index x, wr_index y)
{
    if (!x || !y)
        return WR_NO_INDEX;
    if (!is_comparison(op) && (op < WEIR_OP_ADD || op > WEIR_OP_SHIFT_RIGHT_ARITHMETIC))
        return REFUSE(pool, "operator %d does not take two indices", (int)op);
    if (type_of(pool, x) != type_of(pool, y))
        return REFUSE(pool, "indices of types %s and %s are combined; convert one",
                      weir_type_name(type_of(pool, x)), weir_type_name(type_of(pool, y)));
    if (type_of(pool, x) == WEIR_PRED && (op == WEIR_OP_ADD || op == WEIR_OP_MULTIPLY))
        op = op == WEIR_OP_ADD ? WEIR_OP_OR : WEIR_OP_AND; /* As in XLA. */
    return simplify_binary(pool, op, x, y);
}

wr_index wr_index_with(wr_indices *pool, weir_operator op, wr_index x, int64_t value)
{
    return x ? wr_index_binary(pool, op, x, wr_index_constant(pool, type_of(pool, x), value)) : x;
}

wr_index wr_index_select(wr_indices *pool, wr_index condition, wr_index if_true, wr_index if_false)
{
    int64_t truth;
    condition = wr_index_convert(pool, condition, WEIR_PRED);
    if (!condition || !if_true || !if_false)
        return WR_NO_INDEX;
    const weir_type type = type_of(pool, if_true);
    if (type != type_of(pool, if_false))
        return REFUSE(pool, "a select chooses between types %s and %s; convert one",
                      weir_type_name(type), weir_type_name(type_of(pool, if_false)));
    if (wr_index_is_constant(pool, condition, &truth))
        return truth ? if_true : if_false;
    if (if_true == if_false)
        return if_true;
    return wr_node_intern(pool,
                          (wr_node){WEIR_OPCODE_SELECT, type, {condition, if_true, if_false}});
}

/* Converts to s64 inside any bounds that `x` has, so that a clamp is one node in whichever type it
 * was written. */
static wr_index widen(wr_indices *pool, wr_index x)
{
    const wr_node node = *wr_index_node(pool, x);
    int64_t bound;
    if ((node.opcode != WEIR_OP_MINIMUM && node.opcode != WEIR_OP_MAXIMUM) ||
        wr_index_bits(node.type) == 64 || !wr_index_is_constant(pool, node.operands[1], &bound))
        return wr_index_convert(pool, x, WEIR_S64);
    return wr_index_with(pool, node.opcode, widen(pool, node.operands[0]), bound);
}

wr_index wr_index_clamp(wr_indices *pool, wr_index x, int64_t limit)
{
    if (x && type_of(pool, x) == WEIR_U64)
        x = wr_index_with(pool, WEIR_OP_MINIMUM, x, limit);
    x = wr_index_with(pool, WEIR_OP_MAXIMUM, x ? widen(pool, x) : x, 0);
    return wr_index_with(pool, WEIR_OP_MINIMUM, x, limit);
}

weir_status wr_indices_add_table(wr_indices *pool, const int64_t *entries, size_t count)
{
    if (count == 0)
        return wr_fail(WEIR_INVALID_ARGUMENT, "a table has no entries");
    if (count > WR_MAX_TABLE_ENTRIES)
        return wr_fail(WEIR_LIMIT_EXCEEDED, "a table has %zu entries; the limit is %d", count,
                       WR_MAX_TABLE_ENTRIES);
    wr_table table = {entries, count, {entries[0], entries[0]}, true};
    for (size_t i = 1; i < count; i++) {
        int64_t step;
        table.even = table.even && wr_subtract(entries[i], entries[i - 1], &step) &&
                     step == entries[1] - entries[0];
        table.range.low = WR_MIN(table.range.low, entries[i]);
        table.range.high = WR_MAX(table.range.high, entries[i]);
    }
    return WR_APPEND(&pool->tables, table);
}

wr_index wr_index_entry(wr_indices *pool, size_t table, wr_index position)
{
    const wr_table *known = &pool->tables.items[table];
    int64_t at;
    position = wr_index_clamp(pool, position, (int64_t)known->count - 1);
    if (!position)
        return WR_NO_INDEX;
    if (wr_index_is_constant(pool, position, &at))
        return wr_index_constant(pool, WEIR_S64, known->entries[at]);
    if (!known->even)
        return wr_node_intern(pool,
                              (wr_node){WR_OPCODE_TABLE, WEIR_S64, {position}, (int64_t)table});
    position =
        wr_index_with(pool, WEIR_OP_MULTIPLY, position, known->entries[1] - known->entries[0]);
    return wr_index_with(pool, WEIR_OP_ADD, position, known->entries[0]);
}

wr_index wr_index_table(wr_indices *pool, const int64_t *entries, size_t count, wr_index position)
{
    const weir_status status = wr_indices_add_table(pool, entries, count);
    return status == WEIR_OK ? wr_index_entry(pool, pool->tables.count - 1, position)
                             : wr_indices_fail(pool, status);
}

wr_index wr_index_load(wr_indices *pool, weir_type type, uint32_t slice, wr_index offset)
{
    if (!offset)
        return WR_NO_INDEX;
    if (!wr_type_is_integer(type))
        return REFUSE(pool, "an index cannot be loaded from %s, which is not an integer",
                      weir_type_name(type));
    if (type == WEIR_PRED) /* Any byte but 0 is true. */
        return wr_index_convert(pool, wr_index_load(pool, WEIR_U8, slice, offset), type);
    return wr_node_intern(pool, (wr_node){WEIR_OPCODE_LOAD, type, {offset}, slice});
}

wr_index wr_index_rebuild(wr_indices *pool, wr_index index, const wr_index operands[3])
{
    const wr_node node = *wr_index_node(pool, index);
    switch (node.opcode) {
    case WEIR_OPCODE_CONVERT:
        return wr_index_convert(pool, operands[0], node.type);
    case WEIR_OPCODE_SELECT:
        return wr_index_select(pool, operands[0], operands[1], operands[2]);
    case WEIR_OPCODE_LOAD:
        return wr_index_load(pool, node.type, (uint32_t)node.value, operands[0]);
    case WR_OPCODE_TABLE:
        return wr_index_entry(pool, (size_t)node.value, operands[0]);
    default:
        if (node.operands[1])
            return wr_index_binary(pool, node.opcode, operands[0], operands[1]);
        return wr_index_unary(pool, node.opcode, operands[0]);
    }
}
