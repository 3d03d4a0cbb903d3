/** weir_index_program - indices compiled for a backend to evaluate
 *
 * EXPERIMENTAL, like <weir/backend.h>. A program is a list of instructions over 64-bit registers,
 * run once for each item of a copy. A register holds its value extended by its type's sign.
 *
 * Guide: backends.md.
 */
#ifndef WEIR_INDEX_PROGRAM_H
#define WEIR_INDEX_PROGRAM_H

#include <weir/index.h>

/** Limits of a program. */
enum {
    WEIR_PROGRAM_MAX_REGISTERS = 64,
    WEIR_PROGRAM_MAX_INSTRUCTIONS = 1 << 17
};

/** Opcodes beside those of weir_operator. */
enum {
    WEIR_OPCODE_CONSTANT = 64, /**< `value`. */
    WEIR_OPCODE_SCALAR = 65,   /**< Scalar number `value` of the run. */
    WEIR_OPCODE_ITEM = 66,     /**< The number of the item. */
    WEIR_OPCODE_LOAD = 67,     /**< The integer `a` bytes into table number `value`. */
    WEIR_OPCODE_CONVERT = 68,  /**< `a`, wrapped. */
    WEIR_OPCODE_SELECT = 69    /**< `a ? b : c`. */
};

/** One step: register `result` receives `opcode` applied to registers `a`, `b` and `c`. An operand
 * that the opcode does not use is 0. */
typedef struct weir_index_instruction {
    uint8_t opcode;
    uint8_t bits;      /**< Of the result or, in a comparison, of the operands. */
    uint8_t is_signed; /**< Likewise. */
    uint8_t result;
    uint8_t a;
    uint8_t b;
    uint8_t c;
    uint8_t is_stable; /**< Of a load: 1 promises that the move does not write its table. */
    int64_t value;
} weir_index_instruction;

#endif
