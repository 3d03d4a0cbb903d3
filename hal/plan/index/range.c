#include "hal/plan/index/range.h"

#include "hal/base/arithmetic.h"
#include "hal/base/evaluate.h"
#include "hal/tensor/type.h"

wr_range wr_range_of_type(weir_type type)
{
    const unsigned bits = wr_index_bits(type);
    if (bits == 64)
        return (wr_range){INT64_MIN, INT64_MAX};
    if (wr_type_is_signed(type))
        return (wr_range){-(INT64_C(1) << (bits - 1)), (INT64_C(1) << (bits - 1)) - 1};
    return (wr_range){0, (INT64_C(1) << bits) - 1};
}

bool wr_node_is_ordinary(const wr_node *node)
{
    return node->type != WEIR_U64 || node->range.low >= 0;
}

static void include(wr_range *range, int64_t value)
{
    range->low = WR_MIN(range->low, value);
    range->high = WR_MAX(range->high, value);
}

static bool bound_product(wr_range x, wr_range y, wr_range *out)
{
    *out = (wr_range){INT64_MAX, INT64_MIN};
    for (unsigned corner = 0; corner < 4; corner++) {
        int64_t product;
        if (!wr_multiply(corner & 1 ? x.low : x.high, corner & 2 ? y.low : y.high, &product))
            return false;
        include(out, product);
    }
    return true;
}

static bool bound_magnitude(wr_range x, wr_range *out)
{
    if (x.low == INT64_MIN)
        return false;
    *out = (wr_range){WR_MAX(WR_MAX(x.low, -x.high), 0), WR_MAX(-x.low, x.high)};
    return true;
}

static bool bound_division(unsigned opcode, wr_range x, wr_range y, wr_range *out)
{
    if (y.low <= 0)
        return false;
    if (opcode == WEIR_OP_DIVIDE)
        *out = (wr_range){x.low / (x.low < 0 ? y.low : y.high),
                          x.high / (x.high < 0 ? y.high : y.low)};
    else
        *out =
            (wr_range){WR_MIN(WR_MAX(x.low, 1 - y.high), 0), WR_MAX(WR_MIN(x.high, y.high - 1), 0)};
    return true;
}

static bool bound_bits(unsigned opcode, wr_range x, wr_range y, wr_range *out)
{
    if (x.low < 0 || y.low < 0)
        return false;
    const unsigned width = wr_count_bits((uint64_t)(x.high | y.high), true);
    *out = (wr_range){opcode == WEIR_OP_OR ? WR_MAX(x.low, y.low) : 0,
                      (int64_t)((UINT64_C(1) << width) - 1)};
    return true;
}

/* [1, 1] where `x < y` always holds, [0, 0] where it never does, else [0, 1]. */
static wr_range bound_less(wr_range x, wr_range y)
{
    return (wr_range){x.high < y.low, x.low < y.high};
}

static wr_range negation(wr_range truth)
{
    return (wr_range){1 - truth.high, 1 - truth.low};
}

static wr_range bound_comparison(unsigned opcode, wr_range x, wr_range y)
{
    const wr_range differ = {x.high < y.low || y.high < x.low, 1};
    switch (opcode) {
    case WEIR_OP_EQ:
        return negation(differ);
    case WEIR_OP_NE:
        return differ;
    case WEIR_OP_LT:
        return bound_less(x, y);
    case WEIR_OP_LE:
        return negation(bound_less(y, x));
    case WEIR_OP_GT:
        return bound_less(y, x);
    default:
        return negation(bound_less(x, y));
    }
}

/* Bounds the result before it wraps, for operands that are ordinary. */
static bool bound_arithmetic(const wr_node *node, wr_range x, wr_range y, wr_range *out)
{
    switch (node->opcode) {
    case WEIR_OPCODE_CONVERT:
        *out = x;
        return true;
    case WEIR_OP_NEGATE:
        return wr_subtract(0, x.high, &out->low) && wr_subtract(0, x.low, &out->high);
    case WEIR_OP_ABS:
        return bound_magnitude(x, out);
    case WEIR_OP_SIGN:
        *out = (wr_range){(x.low > 0) - (x.low < 0), (x.high > 0) - (x.high < 0)};
        return true;
    case WEIR_OP_ADD:
        return wr_add(x.low, y.low, &out->low) && wr_add(x.high, y.high, &out->high);
    case WEIR_OP_SUBTRACT:
        return wr_subtract(x.low, y.high, &out->low) && wr_subtract(x.high, y.low, &out->high);
    case WEIR_OP_MULTIPLY:
        return bound_product(x, y, out);
    case WEIR_OP_DIVIDE:
    case WEIR_OP_REMAINDER:
        return bound_division(node->opcode, x, y, out);
    case WEIR_OP_MINIMUM:
        *out = (wr_range){WR_MIN(x.low, y.low), WR_MIN(x.high, y.high)};
        return true;
    case WEIR_OP_MAXIMUM:
        *out = (wr_range){WR_MAX(x.low, y.low), WR_MAX(x.high, y.high)};
        return true;
    case WEIR_OP_OR:
    case WEIR_OP_XOR:
        return bound_bits(node->opcode, x, y, out);
    default:
        if (node->opcode < WEIR_OP_EQ || node->opcode > WEIR_OP_GE)
            return false;
        *out = bound_comparison(node->opcode, x, y);
        return true;
    }
}

/* Bounds that hold whatever the first operand is, a negative number or a large u64 too. */
static bool bound_regardless(const wr_node *node, wr_range x, wr_range y, wr_range *out)
{
    const bool is_signed = wr_type_is_signed(node->type);
    switch (node->opcode) {
    case WEIR_OP_POPCOUNT:
    case WEIR_OP_COUNT_LEADING_ZEROS:
        *out = (wr_range){0, wr_index_bits(node->type)};
        return true;
    case WEIR_OP_REMAINDER:
        if (is_signed || y.low <= 0)
            return false;
        *out = (wr_range){0, y.high - 1};
        return true;
    case WEIR_OP_MINIMUM:
    case WEIR_OP_AND:
        *out =
            (wr_range){0, WR_MIN(x.low < 0 ? INT64_MAX : x.high, y.low < 0 ? INT64_MAX : y.high)};
        return (x.low >= 0 || y.low >= 0) && (node->opcode == WEIR_OP_AND || !is_signed);
    default:
        return false;
    }
}

void wr_node_bound(const wr_indices *pool, wr_node *node)
{
    const wr_node *x = wr_index_node(pool, node->operands[0]);
    const wr_node *y = node->operands[1] ? wr_index_node(pool, node->operands[1]) : x;
    const wr_range whole = wr_range_of_type(node->type);
    wr_range range = whole;

    if (node->opcode == WEIR_OPCODE_SELECT) {
        node->range = wr_index_node(pool, node->operands[2])->range;
        include(&node->range, y->range.low);
        include(&node->range, y->range.high);
        return;
    }
    if (node->opcode == WR_OPCODE_TABLE) {
        node->range = pool->tables.items[node->value].range;
        return;
    }
    const bool known = (wr_node_is_ordinary(x) && wr_node_is_ordinary(y) &&
                        bound_arithmetic(node, x->range, y->range, &range)) ||
                       bound_regardless(node, x->range, y->range, &range);
    const int64_t lowest = node->type == WEIR_U64 ? 0 : whole.low;
    node->exact = known && range.low >= lowest && range.high <= whole.high;
    node->range = node->exact ? range : whole;
}
