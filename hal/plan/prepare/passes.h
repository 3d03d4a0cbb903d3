/* The passes that prepare a plan, in their order. Fusion and scheduling have their own headers. */
#ifndef WEIR_PLAN_PREPARE_PASSES_H
#define WEIR_PLAN_PREPARE_PASSES_H

#include "hal/plan/steps/step.h"

/* Makes the storage, and a step for each thunk that does something. */
weir_status wr_translate(weir_executable *executable);

/* Makes move lists and formulas, and finds the targets of calls. */
weir_status wr_compile(weir_executable *executable, const weir_prepare_options *options);

/* The work of one run. Sums stop at UINT64_MAX. */
typedef struct wr_work_counts {
    uint64_t launches;
    uint64_t calls;
    uint64_t waits;
    uint64_t read_backs;
    uint64_t work; /* Steps and iterations. */
    bool varies;   /* Then the counts are bounds. */
} wr_work_counts;

wr_work_counts wr_count_work(const weir_executable *executable);

#endif
