/*
 * Lowers computations, one step for each instruction. Tuples are flattened: a step has a value for
 * each leaf of its shape.
 */
#ifndef WEIR_HLO_LOWER_WALK_H
#define WEIR_HLO_LOWER_WALK_H

#include "hal/hlo/lower/value.h"

/* The state of one instruction. One is enough, since calls form no cycle. */
typedef struct wr_hlo_step {
    const weir_hlo_instruction *instruction;
    const weir_hlo_shape **leaves; /* Of its shape. */
    uint32_t result_count;
    size_t operand_count; /* Leaves of all of its operands. */
    wr_value **operands;  /* Each has a hold, which is dropped afterwards if it is still there. */
    wr_value **results;   /* Each is given with a hold. */
    int64_t *uses;        /* Of each result, by live instructions that do more than pass it on. */

    bool forwards; /* Its results are its operands' leaves, from `first` on. */
    uint32_t first;
    bool live;
    bool computes;
    bool updates;     /* It may write the storage of an operand. */
    bool is_anchored; /* It updates, computes or has an effect, so it is not reordered. */
    bool constant;    /* Whatever its computation's parameters are. */

    wr_lazy **literals;       /* Of a constant, once decoded. */
    struct wr_carry *carries; /* Of a while, once probed. */
} wr_hlo_step;

/* What is known of a computation and those that it calls. */
typedef struct wr_survey {
    bool done;
    bool has_effect; /* It must run even if its result is not needed. */
    bool has_arrays; /* It does more than combine scalars. */
    bool computes;
    bool updates;
    wr_hlo_step **order; /* In which its steps are lowered. */
} wr_survey;

static inline wr_hlo_step *wr_hlo_step_of(const wr_lowering *l,
                                          const weir_hlo_instruction *instruction)
{
    return &l->steps[instruction->id];
}

/* survey.c: fills in the steps and surveys of a computation and all that it calls. */
weir_status wr_survey_computation(wr_lowering *l, const weir_hlo_computation *computation);

/* Lists the leaves of a shape, and returns the end of the list. */
const weir_hlo_shape **wr_shape_list_leaves(const weir_hlo_shape *shape,
                                            const weir_hlo_shape **out);

/* order.c: for a computation whose steps have been surveyed. NULL after any failure. */
wr_hlo_step **wr_order_steps(wr_lowering *l, const weir_hlo_computation *computation);

/* walk.c: takes over the holds of `arguments`, the leaves of all parameters, and empties them. */
weir_status wr_walk(wr_lowering *l, const weir_hlo_computation *computation, wr_value **arguments,
                    wr_value **out_results);

/* The same, adding no thunks. The arguments must be values that nothing else holds. */
weir_status wr_probe(wr_lowering *l, const weir_hlo_computation *computation, wr_value **arguments,
                     wr_value **out_results);

/* Applies a computation on scalars to each element of arrays of equal sizes. */
weir_status wr_walk_elements(wr_lowering *l, const weir_hlo_computation *computation,
                             wr_lazy *const *arguments, wr_lazy **out_results);

/* Each returns a list of NULLs; or NULL after any failure. */
wr_value **wr_values_create(wr_lowering *l, size_t count);
wr_lazy **wr_lazies_create(wr_lowering *l, size_t count);

/* Gives a step its result number `leaf`, once its sizes are checked. */
weir_status wr_hlo_step_yield_leaf(wr_lowering *l, wr_hlo_step *step, uint32_t leaf, wr_lazy *lazy);
weir_status wr_hlo_step_yield(wr_lowering *l, wr_hlo_step *step, wr_lazy *lazy);

/* The builder's failure, if any. The first time, the step's file, line and name are added to it. */
weir_status wr_hlo_step_status(wr_lowering *l, const wr_hlo_step *step);

/* Fails, saying that the instruction computes and is not bound. */
weir_status wr_refuse_computing(const wr_lowering *l, const weir_hlo_instruction *instruction);

/* Fails in that way if a value's widening convert is still put off. */
weir_status wr_values_check_converted(const wr_lowering *l, wr_value *const *values, size_t count);

#endif
