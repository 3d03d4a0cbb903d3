/*
 * A store accumulates if it is `element = element OP operand`, where OP gives the same result for
 * operands in any order, and nothing else of the store loads what it writes. Its items may then
 * share elements and still run at once, with atomics.
 */
#ifndef WEIR_PLAN_STEPS_ACCUMULATION_H
#define WEIR_PLAN_STEPS_ACCUMULATION_H

#include "hal/plan/steps/step.h"

/* Sets `accumulates`. If it does, the items need not read before any of them writes. */
weir_status wr_move_find_accumulation(const weir_executable *executable, wr_symbolic_move *move);

/* The operand of a store that has that form, or none. */
wr_index wr_accumulated_operand(const weir_executable *executable, const wr_symbolic_move *move);

#endif
