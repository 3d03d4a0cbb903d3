#include "hal/plan/steps/accumulation.h"

#include "hal/plan/steps/access.h"

static bool is_own_element(const weir_executable *executable, const wr_symbolic_move *move,
                           wr_index index)
{
    const wr_node *node = wr_node_of(executable, index);
    int64_t value;
    if (node->opcode == WEIR_OP_NE &&
        wr_index_is_constant(&executable->indices, node->operands[1], &value) && value == 0)
        node = wr_node_of(executable, node->operands[0]); /* That is how a predicate is loaded. */
    return node->opcode == WEIR_OPCODE_LOAD && node->operands[0] == move->dst.position &&
           weir_type_bits(node->type) == 8 * move->element_size &&
           wr_plan_slice(executable->plan, (uint32_t)node->value)->buffer == move->dst.storage;
}

wr_index wr_accumulated_operand(const weir_executable *executable, const wr_symbolic_move *move)
{
    if (move->kind != WEIR_DESCRIPTOR_STORE || !wr_move_is_scalar(move))
        return WR_NO_INDEX;
    const wr_node *value = wr_node_of(executable, move->value);
    const bool commutes = wr_operator_is_associative(value->opcode);
    const bool subtracts = value->opcode == WEIR_OP_SUBTRACT && value->type != WEIR_PRED;
    if ((commutes || subtracts) && is_own_element(executable, move, value->operands[0]))
        return value->operands[1];
    return commutes && is_own_element(executable, move, value->operands[1]) ? value->operands[0]
                                                                            : WR_NO_INDEX;
}

weir_status wr_move_find_accumulation(const weir_executable *executable, wr_symbolic_move *move)
{
    const wr_index operand = wr_accumulated_operand(executable, move);
    if (!operand || !wr_loads_in_place(executable) ||
        (executable->flags & WR_PREPARE_INDICES_AS_WRITTEN) ||
        (move->item && move->order != WEIR_ORDER_ANY))
        return WEIR_OK;
    const wr_index others[] = {move->dst.position, operand, move->when, move->count};
    const uint32_t written = wr_move_write(executable, move).space;
    wr_block_accesses loads = {0};
    const weir_status status = wr_list_loads(executable, others, WR_COUNT(others), &loads);
    move->accumulates = true;
    for (size_t i = 0; i < loads.count; i++)
        move->accumulates &= loads.items[i].space != written;
    free(loads.items);
    if (move->accumulates && move->item) {
        move->order = WEIR_ORDER_SERIAL;
        move->flags = 0;
    }
    return status;
}
