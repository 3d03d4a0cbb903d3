/* Constant folding. A function that cannot fold returns NULL, which is not a failure. */
#ifndef WEIR_HLO_LOWER_FOLD_H
#define WEIR_HLO_LOWER_FOLD_H

#include "hal/hlo/lower/lazy.h"
#include "hal/plan/index/program.h"

/* Compiles an index for the host. False if it has loads, or is too large. */
bool wr_fold_compile(wr_lowering *l, wr_index index, wr_program *out_program);

/* The elements of a constant lazy array, as a row-major view of constant storage. */
wr_lazy *wr_fold(wr_lowering *l, wr_lazy *lazy);

/* XLA's convert of constants, or of a choice among them. If `exact`, only when it loses nothing. */
wr_lazy *wr_fold_convert(wr_lowering *l, wr_lazy *lazy, weir_type type, bool exact);

/* XLA's convert of integers within a small range, as a gather from a table. */
wr_lazy *wr_fold_convert_range(wr_lowering *l, wr_lazy *lazy, weir_type type);

/* An elementwise opcode that has one right answer for reals. `y` is NULL for a unary one, and
 * `direction` counts only for a compare. An operand that does not vary may have any sizes. */
wr_lazy *wr_fold_operate(wr_lowering *l, wr_hlo_opcode opcode, weir_operator direction, wr_lazy *x,
                         wr_lazy *y);

#endif
