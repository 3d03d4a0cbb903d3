/* Finds the bytes that a slice may cover, and the indices that a thunk evaluates. */
#ifndef WEIR_PLAN_FOOTPRINT_H
#define WEIR_PLAN_FOOTPRINT_H

#include "hal/plan/plan.h"
#include "hal/tensor/region.h"

/* The bytes of its buffer that a slice can cover, over all values of its indices. */
wr_region wr_slice_reach(const weir_plan *plan, const wr_slice *slice);

/* Is given indices that are evaluated together. Any of them may be WR_NO_INDEX. */
typedef weir_status (*wr_roots_visitor)(void *context, const wr_index *roots, size_t count);

/* Visits the indices of a thunk, but not those of its children. A move's come in one call: the two
 * positions, the value, the condition, and last the count of items. */
weir_status wr_thunk_visit_indices(const weir_thunk *thunk, wr_roots_visitor visit, void *context);

#endif
