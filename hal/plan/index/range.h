/* Range analysis: bounds on the result of an operation, from the bounds on its operands. */
#ifndef WEIR_PLAN_INDEX_RANGE_H
#define WEIR_PLAN_INDEX_RANGE_H

#include "hal/plan/index/expression.h"

wr_range wr_range_of_type(weir_type type);

/* Whether the node's register, read as a signed number, is its value: all but a large u64. */
bool wr_node_is_ordinary(const wr_node *node);

/* Sets the range of a node that has operands, and whether it is exact. */
void wr_node_bound(const wr_indices *pool, wr_node *node);

#endif
