/* Limits on the work of preparing. */
#ifndef WEIR_PLAN_PREPARE_BUDGET_H
#define WEIR_PLAN_PREPARE_BUDGET_H

#include "hal/plan/prepare/step.h"

/* Refuses a plan in which too many thunks have large indices. */
weir_status wr_budget_check(const weir_plan *plan);

/* Takes from the allowance for working offsets out ahead, which is never required. False if too
 * little is left. */
bool wr_budget_evaluate(weir_executable *executable, double instructions);

#endif
