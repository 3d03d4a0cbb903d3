/* The limits on a plan's indices that depend on which thunks use them. */
#ifndef WEIR_PLAN_LIMITS_H
#define WEIR_PLAN_LIMITS_H

#include "hal/plan/plan.h"

/* Refuses a plan in which too many thunks have large indices. Each pass of preparing works through
 * an index once for every thunk that uses it, so a small plan could take long. */
weir_status wr_plan_check_total_operations(const weir_plan *plan);

/* Refuses a plan with indices that have too many operations, or need too many registers. */
weir_status wr_plan_check_programs(const weir_plan *plan);

#endif
