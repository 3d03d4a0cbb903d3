/*
 * An HLO module in memory. It is immutable once read, and all of it lives in the module's arena.
 *
 * The reader guarantees structure: operands come before their users, parameters are numbered
 * without gaps, layouts are permutations, sizes fit int64_t, calls form no cycle, and while,
 * conditional, call, fusion and async-start have their callees. As in XLA's parser, other operand
 * counts, and whether shapes suit an opcode, are for whoever interprets them to check.
 */
#ifndef WEIR_HLO_MODULE_H
#define WEIR_HLO_MODULE_H

#include "hal/base/arena.h"
#include "hal/base/error.h"
#include "hal/base/thread.h"
#include "hal/hlo/opcode.h"
#include "hal/hlo/shape.h"

enum {
    WR_HLO_MAX_CALL_DEPTH = 256 /* Computations in the longest chain of calls. */
};

/* Positions among an instruction's callees. A conditional's are its branches, the true one
 * first. */
enum {
    WR_HLO_WHILE_BODY = 0,
    WR_HLO_WHILE_CONDITION = 1
};

/*
 * A short form such as `fusion-start` has the opcode WR_HLO_ASYNC_START and calls a hidden
 * computation, whose root is the fusion, with the same name, line and attributes.
 */
struct weir_hlo_instruction {
    const char *name;        /* Without the %. */
    const char *opcode_text; /* As written. */
    wr_hlo_opcode opcode;
    uint32_t line;
    uint32_t position; /* In its computation. */
    uint32_t id;       /* In the module: below instruction_count, for side tables. */
    const weir_hlo_computation *computation;
    const weir_hlo_shape *shape;

    uint32_t operand_count;
    uint32_t predecessor_count;
    uint32_t callee_count;
    uint32_t attribute_count;
    const weir_hlo_instruction *const *operands;
    const weir_hlo_instruction *const *predecessors; /* Its control-predecessors. */
    const weir_hlo_computation *const *callees;
    const weir_hlo_attribute *attributes;

    union {
        uint32_t parameter_number;            /* WR_HLO_PARAMETER */
        const struct wr_hlo_literal *literal; /* WR_HLO_CONSTANT */
        /* WR_HLO_ASYNC_UPDATE and WR_HLO_ASYNC_DONE, which have an operand. NULL if it comes
         * through other instructions, as in a pipelined loop. */
        const weir_hlo_instruction *start;
    };
};

struct weir_hlo_computation {
    const char *name;
    const weir_hlo_module *module;
    uint32_t line;
    uint32_t id; /* Its position in the module. */
    uint32_t instruction_count;
    uint32_t parameter_count;
    const weir_hlo_instruction *const *instructions; /* As written; at least one. */
    const weir_hlo_instruction *const *parameters;   /* By number. */
    const weir_hlo_instruction *root;
};

/* An entry of input_output_alias. Leaves count the arrays and tokens of a shape, depth first. */
typedef struct wr_hlo_alias {
    uint32_t output_leaf;
    uint32_t parameter;
    uint32_t parameter_leaf;
} wr_hlo_alias;

struct weir_hlo_module {
    wr_references references;
    wr_arena arena;
    const char *name;
    const char *file; /* For messages; safe to print. */

    uint32_t instruction_count;
    uint32_t computation_count;
    uint32_t written_count; /* The computations from here on are hidden. */
    const weir_hlo_computation *const *computations;
    const weir_hlo_computation *entry;

    /* From entry_computation_layout, or else from the entry's instructions. They match the entry's
     * parameters and root in all but layout. */
    const weir_hlo_shape *const *parameter_shapes;
    const weir_hlo_shape *result_shape;

    uint32_t alias_count;
    const wr_hlo_alias *aliases; /* Each joins two leaves of one size, and no leaf is in two. */
};

/* As wr_fail() and wr_fail_in(), with "FILE:LINE: NAME: " of an instruction before the cause. */
#define wr_hlo_fail(instruction, status, ...)                                                      \
    (wr_error_format(0, __VA_ARGS__), wr_hlo_locate_error(instruction), (status))
#define wr_hlo_fail_in(instruction, status) (wr_hlo_locate_error(instruction), (status))

void wr_hlo_locate_error(const weir_hlo_instruction *instruction);

#endif
