/* The state of a batch that is being made, which batch.c and program.c share. */
#ifndef WEIR_PLAN_PREPARE_BATCHER_H
#define WEIR_PLAN_PREPARE_BATCHER_H

#include "hal/plan/prepare/compile.h"
#include "hal/plan/steps/dependence.h"

typedef struct wr_batcher {
    wr_compiler *compiler;
    weir_executable *executable;
    WR_ARRAY(wr_unbound_task) tasks;
    WR_ARRAY(wr_symbolic_binding) bindings;
    WR_ARRAY(wr_formula) scalars;
    wr_map known_bindings; /* By storage and offset. */
    wr_map known_scalars;  /* By index. */
    wr_block_accesses loads;
    uint64_t operations;
    wr_arena arena; /* For what the move list copies. */
} wr_batcher;

/* The parts of a move's indices that the host cannot work out for the whole launch. Each may be
 * none. */
typedef struct wr_residue {
    wr_index dst;
    wr_index src; /* Or the value of a store. */
    wr_index when;
} wr_residue;

/* Each gives the number of one of the batch's bindings or scalars, and adds it if it is new.
 * `offset` may be none. */
weir_status wr_batcher_binding(wr_batcher *work, uint32_t storage, wr_index offset,
                               uint32_t *out_binding);
weir_status wr_batcher_scalar(wr_batcher *work, const wr_symbolic_move *move, wr_index index,
                              int64_t *out_scalar);

/* Splits a position into a part for the host, from 0 up, and the rest. Either may be none. */
wr_parts wr_split_position(weir_executable *executable, wr_index position);

/* Has a program compute `rest` for each item of the move's task. */
weir_status wr_batcher_add_program(wr_batcher *work, const wr_symbolic_move *move, wr_residue rest,
                                   wr_unbound_task *out);

#endif
