/*
 * Little of such a program depends on what the items write: in `h[i[k]] += 1`, one load and one
 * addition. That tail runs for each item alone, and all the rest, the head, for a strip at once.
 */
#include "hal/base/cpu/serial.h"

#include "hal/base/cpu/series.h"
#include "hal/base/evaluate.h"

#include <string.h>

enum {
    MAX_LENGTH = 256
};

/* Registers from the program's `register_count` on carry the head's values to the tail. */
typedef struct halves {
    weir_descriptor_program head;
    weir_index_instruction head_code[MAX_LENGTH + WEIR_PROGRAM_MAX_REGISTERS];
    weir_index_instruction tail_code[MAX_LENGTH];
    uint32_t tail_length;
    uint64_t in_tail; /* A bit for each register whose latest value is the tail's. */
} halves;

/* Makes a register that the tail reads one that it has. */
static bool hand_over(halves *both, uint8_t *number)
{
    if (*number == WEIR_DESCRIPTOR_NO_REGISTER || (both->in_tail >> *number & 1))
        return true;
    if (both->head.register_count == WEIR_PROGRAM_MAX_REGISTERS)
        return false;
    both->head_code[both->head.length++] = (weir_index_instruction){
        WEIR_OPCODE_CONVERT, 64, true, .result = both->head.register_count, .a = *number};
    *number = both->head.register_count++;
    return true;
}

static bool split(const weir_descriptor_program *program, halves *both)
{
    const weir_index_instruction *code = program->code.address;
    both->head = *program;
    both->head.code.address = both->head_code;
    both->head.length = both->tail_length = 0;
    both->in_tail = 0;
    for (uint32_t at = 0; at < program->length; at++) {
        weir_index_instruction step = code[at];
        uint8_t *const operands[] = {&step.a, &step.b, &step.c};
        const unsigned count = wr_operand_count(step.opcode);
        bool in_tail = step.opcode == WEIR_OPCODE_LOAD && !step.is_stable;
        for (unsigned i = 0; i < count; i++)
            in_tail |= both->in_tail >> *operands[i] & 1;
        for (unsigned i = 0; i < count && in_tail; i++)
            if (!hand_over(both, operands[i]))
                return false;
        *(in_tail ? &both->tail_code[both->tail_length++] : &both->head_code[both->head.length++]) =
            step;
        both->in_tail &= ~(UINT64_C(1) << step.result);
        both->in_tail |= (uint64_t)in_tail << step.result;
    }
    return hand_over(both, &both->head.dst_register) && hand_over(both, &both->head.src_register) &&
           hand_over(both, &both->head.when_register);
}

static void move_block(const wr_block_plan *plan, wr_item item)
{
    const weir_descriptor_move *move = plan->move;
    if (move->kind != WEIR_DESCRIPTOR_STORE || move->rank > 0 || move->extent != move->pattern_size)
        wr_block_move(plan, &(wr_item){item.dst, item.src, item.extent}, 0, plan->units);
    else if (item.extent == sizeof(uint32_t)) /* The usual type, in one instruction. */
        memcpy(wr_pointer(item.dst), &(uint32_t){(uint32_t)item.src}, sizeof(uint32_t));
    else
        memcpy(wr_pointer(item.dst), &(uint64_t){item.src}, (size_t)item.extent);
}

bool wr_serial_move(const wr_block_plan *plan, int64_t first, int64_t end)
{
    const weir_descriptor_move *move = plan->move;
    const weir_descriptor_program *program = &move->program;
    wr_series_registers strip;
    wr_series handed[WEIR_PROGRAM_MAX_REGISTERS];
    int64_t registers[WEIR_PROGRAM_MAX_REGISTERS] = {0};
    halves both;
    if (program->length > MAX_LENGTH || !split(program, &both))
        return false;
    while (first < end) {
        const int64_t count = wr_series_evaluate(&both.head, first, end - first, &strip);
        for (unsigned number = program->register_count; number < both.head.register_count; number++)
            handed[number] = wr_series_in(&strip, number);
        for (int64_t i = 0; i < count; i++, first++) {
            for (unsigned number = program->register_count; number < both.head.register_count;
                 number++)
                registers[number] = wr_series_at(handed[number], i);
            wr_evaluate(both.tail_code, both.tail_length, NULL, program->tables.address, 0,
                        registers);
            wr_item item = wr_item_start(move, first);
            if (wr_item_add_registers(&item, &both.head, registers) == WR_ITEM_MOVES)
                move_block(plan, item);
        }
    }
    return true;
}
