/* Adds nodes to the pool, for the constructors, which have checked and simplified them. */
#ifndef WEIR_PLAN_INDEX_NODE_H
#define WEIR_PLAN_INDEX_NODE_H

#include "hal/plan/index/expression.h"

/* Sets the pool's status, and returns WR_NO_INDEX. */
wr_index wr_indices_fail(wr_indices *pool, weir_status status);

/* The one node with this opcode, type, value and operands; a constant, if it has only one value. */
wr_index wr_node_intern(wr_indices *pool, wr_node node);

#endif
