#include "hal/plan/index/node.h"

#include "hal/base/arithmetic.h"
#include "hal/base/error.h"
#include "hal/base/evaluate.h"
#include "hal/plan/index/range.h"
#include "hal/tensor/type.h"

#include <string.h>

wr_index wr_indices_fail(wr_indices *pool, weir_status status)
{
    pool->status = status;
    return WR_NO_INDEX;
}

unsigned wr_index_bits(weir_type type)
{
    return type == WEIR_PRED ? 1 : weir_type_bits(type);
}

bool wr_index_is_constant(const wr_indices *pool, wr_index index, int64_t *out_value)
{
    const wr_range range = wr_index_node(pool, index)->range;
    if (range.low != range.high)
        return false;
    if (out_value)
        *out_value = range.low;
    return true;
}

static uint64_t hash_node(const wr_node *node)
{
    uint64_t hash = wr_hash_word((uint64_t)node->opcode << 8 | node->type, node->operands[0]);
    hash = wr_hash_word(hash, (uint64_t)node->operands[1] << 32 | node->operands[2]);
    return wr_hash_word(hash, (uint64_t)node->value);
}

static bool is_variable(const wr_node *node)
{
    return node->opcode == WR_OPCODE_PARAMETER || node->opcode == WR_OPCODE_COUNTER ||
           node->opcode == WEIR_OPCODE_ITEM;
}

static weir_status append_node(wr_indices *pool, const wr_node *node)
{
    if (pool->nodes.count > WR_MAX_INDEX_NODES)
        return wr_fail(WEIR_LIMIT_EXCEEDED, "the plan's indices have more than %d operations",
                       WR_MAX_INDEX_NODES);
    WR_TRY(WR_RESERVE(&pool->nodes, 2));
    if (pool->nodes.count == 0) /* WR_NO_INDEX: no value, and no dependence on anything. */
        pool->nodes.items[pool->nodes.count++] = (wr_node){.range = {INT64_MIN, INT64_MAX}};
    if (!is_variable(node))
        WR_TRY(wr_map_add(&pool->known, hash_node(node), pool->nodes.count));
    pool->nodes.items[pool->nodes.count++] = *node;
    return WEIR_OK;
}

static wr_index add_node(wr_indices *pool, const wr_node *node)
{
    const weir_status status = append_node(pool, node);
    return status == WEIR_OK ? (wr_index)(pool->nodes.count - 1) : wr_indices_fail(pool, status);
}

static wr_index find_node(const wr_indices *pool, const wr_node *node)
{
    const uint64_t hash = hash_node(node);
    size_t cursor = 0;
    for (uint64_t index; (index = wr_map_next(&pool->known, hash, &cursor)) != WR_MAP_NONE;) {
        const wr_node *other = &pool->nodes.items[index];
        if (other->opcode == node->opcode && other->type == node->type &&
            other->value == node->value &&
            memcmp(other->operands, node->operands, sizeof node->operands) == 0)
            return (wr_index)index;
    }
    return WR_NO_INDEX;
}

static weir_status inherit(wr_node *node, const wr_node *operand)
{
    if (operand->depth >= WR_MAX_INDEX_DEPTH)
        return wr_fail(WEIR_LIMIT_EXCEEDED, "an index is nested more than %d deep",
                       WR_MAX_INDEX_DEPTH);
    if (operand->item && node->item && operand->item != node->item)
        return wr_fail(WEIR_INVALID_ARGUMENT, "an index uses the items of two thunks");
    node->item = operand->item ? operand->item : node->item;
    if (operand->loops > node->loops)
        node->counter = operand->counter;
    node->loops |= operand->loops;
    node->uses_parameter |= operand->uses_parameter;
    node->uses_load |= operand->uses_load;
    node->depth = (uint16_t)WR_MAX(node->depth, operand->depth + 1);
    if (!wr_add(node->cost, operand->cost, &node->cost))
        node->cost = UINT32_MAX;
    return WEIR_OK;
}

wr_index wr_node_intern(wr_indices *pool, wr_node node)
{
    const wr_index known = find_node(pool, &node);
    if (known)
        return known;
    wr_node_bound(pool, &node);
    if (node.range.low == node.range.high)
        return wr_index_constant(pool, node.type, node.range.low);
    node.cost = 1;
    node.uses_load = node.opcode == WEIR_OPCODE_LOAD;
    for (size_t i = 0; i < WR_COUNT(node.operands) && node.operands[i]; i++) {
        const weir_status status = inherit(&node, wr_index_node(pool, node.operands[i]));
        if (status != WEIR_OK)
            return wr_indices_fail(pool, status);
    }
    return add_node(pool, &node);
}

wr_index wr_index_constant(wr_indices *pool, weir_type type, int64_t value)
{
    if (!wr_type_is_integer(type))
        return wr_indices_fail(pool, wr_fail(WEIR_INVALID_ARGUMENT, "an index must be an integer"));
    value = wr_wrap((uint64_t)value, wr_index_bits(type), wr_type_is_signed(type));
    const wr_node node = {WEIR_OPCODE_CONSTANT,    type,          .value = value,
                          .range = {value, value}, .exact = true, .cost = 1};
    const wr_index known = find_node(pool, &node);
    return known ? known : add_node(pool, &node);
}

wr_index wr_index_variable(wr_indices *pool, unsigned opcode, int64_t value, wr_range range)
{
    const wr_index self = (wr_index)WR_MAX(pool->nodes.count, 1);
    wr_node node = {(uint8_t)opcode, WEIR_S64,      .value = value,
                    .range = range,  .exact = true, .cost = 1};
    node.uses_parameter = opcode == WR_OPCODE_PARAMETER;
    if (opcode == WR_OPCODE_COUNTER) {
        node.loops = UINT64_C(1) << value;
        node.counter = self;
    } else if (opcode == WEIR_OPCODE_ITEM) {
        node.item = self;
    }
    return add_node(pool, &node);
}

weir_status wr_indices_clone(const wr_indices *pool, wr_indices *copy)
{
    WR_TRY(WR_RESERVE(&copy->nodes, pool->nodes.count));
    for (size_t index = 1; index < pool->nodes.count; index++)
        WR_TRY(append_node(copy, &pool->nodes.items[index]));
    for (size_t table = 0; table < pool->tables.count; table++)
        WR_TRY(WR_APPEND(&copy->tables, pool->tables.items[table]));
    return WEIR_OK;
}

void wr_indices_free(wr_indices *pool)
{
    free(pool->nodes.items);
    free(pool->tables.items);
    wr_map_free(&pool->known);
}
