/* A formula is an index compiled for the host, which evaluates it while it enqueues a run. */
#ifndef WEIR_PLAN_STEPS_FORMULA_H
#define WEIR_PLAN_STEPS_FORMULA_H

#include "hal/plan/index/program.h"
#include "hal/plan/steps/step.h"

/* A formula's variables are the counters, by depth, and then the parameters. */
enum {
    WR_FIRST_PARAMETER = WR_MAX_LOOP_DEPTH
};

/* A constant, or a program. Zero is the constant 0. */
typedef struct wr_formula {
    int64_t constant;
    wr_program program;
    /* An index with loads has only this: the moves that store its value where the host can read
     * it. */
    const struct wr_batch *fetch;
} wr_formula;

/* Compiles an index without loads into an arena. None is the constant 0. */
weir_status wr_formula_compile(const wr_indices *pool, wr_index index, wr_arena *arena,
                               wr_formula *out_formula);

static inline int64_t wr_formula_value(const wr_formula *formula, const int64_t *variables,
                                       int64_t item)
{
    return formula->program.length == 0 ? formula->constant
                                        : wr_program_evaluate(&formula->program, variables, item);
}

#endif
