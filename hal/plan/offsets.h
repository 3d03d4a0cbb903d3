/* A dynamic memcpy's offsets as XLA keeps them: a table with an entry for each iteration. */
#ifndef WEIR_PLAN_OFFSETS_H
#define WEIR_PLAN_OFFSETS_H

#include "hal/plan/plan.h"

/* Gives the iterations that a copy's offsets follow, or -1 if they are fixed. Fails, saying why, if
 * no table can hold them. */
weir_status wr_offsets_iterations(const weir_thunk *thunk, int64_t *out_iterations);

/* Copies a table into one allocation, for weir_free(). */
weir_status wr_offsets_duplicate(const weir_offsets *table, weir_offsets **out_offsets);

#endif
