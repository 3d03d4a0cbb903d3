/*
 * The lowering of each opcode: a function that checks a step's instruction, and sets its results.
 */
#ifndef WEIR_HLO_LOWER_OPCODES_H
#define WEIR_HLO_LOWER_OPCODES_H

#include "hal/hlo/lower/check.h"
#include "hal/hlo/lower/walk.h"

typedef weir_status wr_lower_fn(wr_lowering *l, wr_hlo_step *step);

/* opcodes.c */

enum {
    WR_TAKES_ARRAYS = 1 << 0, /* Its operands are arrays. */
    WR_GIVES_ARRAY = 1 << 1,
    WR_KEEPS_TYPE = 1 << 2, /* Its result has the type of its first operand. */
    WR_KEEPS_SITE = 1 << 3, /* Its result keeps the annotation of its operand. */
    WR_NEEDS_BITS = 1 << 4, /* No operand's widening convert may be put off. */
    WR_ON_SCALARS = 1 << 5, /* On scalars, it works as well on each element of arrays. */
    WR_FOLDS = 1 << 6,      /* On reals it computes, but has one right answer for constants. */
    WR_UPDATES = 1 << 7,    /* Its result may take over the storage of an operand. */
};

typedef struct wr_rule {
    wr_lower_fn *lower; /* NULL if it always computes. */
    uint32_t least_operands;
    uint32_t most_operands;
    unsigned flags;
    weir_operator op; /* Of an elementwise one that takes integers. */
} wr_rule;

const wr_rule *wr_rule_of(const weir_hlo_instruction *instruction);

/* Whether it is for a binder. Its callees have been surveyed, but it has not been checked. */
bool wr_instruction_computes(const wr_lowering *l, const weir_hlo_instruction *instruction);

/* The same, leaving its workload aside. */
bool wr_computes_at_any_size(const wr_lowering *l, const weir_hlo_instruction *instruction);

/* A sort, a topk, a scan or a dot is taken for the arithmetic of indices only within a limit. */
typedef struct wr_workload {
    double amount; /* Infinite if it cannot be lowered, and 0 for any other instruction. */
    double limit;
    const char *unit;
} wr_workload;

wr_workload wr_workload_of(const weir_hlo_instruction *instruction);

static inline wr_lazy *wr_hlo_step_operand(const wr_hlo_step *step, size_t leaf)
{
    return step->operands[leaf]->lazy;
}

/* movement.c */
wr_lower_fn wr_lower_slice, wr_lower_dynamic_slice, wr_lower_transpose, wr_lower_reverse,
    wr_lower_broadcast, wr_lower_reshape, wr_lower_bitcast, wr_lower_bitcast_convert,
    wr_lower_complex_part;

/* The map of a window whose starts are the operands from `first` on. */
weir_status wr_window_map(const wr_hlo_step *step, uint32_t first, const int64_t *sizes,
                          wr_axis_map *out_map);

/* assembly.c */
wr_lower_fn wr_lower_concatenate, wr_lower_pad, wr_lower_select, wr_lower_update, wr_lower_complex;

/* Pads one axis. The caller has checked that the size that results is not negative, and fits. */
wr_lazy *wr_lazy_pad(wr_lowering *l, wr_lazy *lazy, wr_lazy *filler, uint32_t axis, int64_t low,
                     int64_t high, int64_t interior);

/* That size. False if it is negative or too large. */
bool wr_padded_size(int64_t size, int64_t low, int64_t high, int64_t interior, int64_t *out);

/* indexing.c */
wr_lower_fn wr_lower_gather, wr_lower_scatter;

/* arithmetic.c */
wr_lower_fn wr_lower_constant, wr_lower_iota, wr_lower_known_number, wr_lower_elementwise,
    wr_lower_clamp, wr_lower_convert, wr_lower_reduce_precision;

/* Whether a reduce-precision leaves every value as it is. */
bool wr_keeps_precision(const weir_hlo_instruction *instruction);

/* Gives values of one HLO type lazy arrays of one type. If a widening convert of one is put off, it
 * narrows the constants among them. */
weir_status wr_values_unify(wr_lowering *l, wr_value **holders, size_t count, size_t stride);

/* reduction.c */
wr_lower_fn wr_lower_reduce, wr_lower_reduce_window, wr_lower_map;

/* sort.c, scan.c, dot.c */
wr_lower_fn wr_lower_sort, wr_lower_top, wr_lower_scan, wr_lower_dot;

/* The operator of an instruction that combines two integer parameters in any order; else 0. */
weir_operator wr_associative_operator(const weir_hlo_instruction *total);

/* Each entry of an axis, combined by such an operator with all those before it. */
wr_lazy *wr_lazy_totals(wr_lowering *l, weir_operator op, wr_lazy *lazy, uint32_t axis);

/* What a scan keeps a running total of integers with, or 0 if it does anything else. */
weir_operator wr_total_operator(const weir_hlo_instruction *scan);

/* calls.c */
wr_lower_fn wr_lower_call, wr_lower_async_start, wr_lower_copy, wr_lower_copy_start, wr_lower_token,
    wr_lower_custom_call;

bool wr_is_built_in_call(const weir_hlo_instruction *instruction);

/* loop.c, branch.c */
wr_lower_fn wr_lower_while, wr_lower_conditional;

/* bind.c: WEIR_NOT_FOUND, with the operands untouched, if the binder declines. */
wr_lower_fn wr_lower_bound;

#endif
