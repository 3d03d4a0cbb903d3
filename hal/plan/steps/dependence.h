/*
 * Dependence analysis: whether two accesses can touch the same bytes, decided from the affine forms
 * of their positions.
 */
#ifndef WEIR_PLAN_STEPS_DEPENDENCE_H
#define WEIR_PLAN_STEPS_DEPENDENCE_H

#include "hal/plan/steps/access.h"
#include "hal/tensor/region.h"

/* How far apart in time two accesses are. Counters and items that it does not mention may differ
 * freely between the two. */
typedef struct wr_gap {
    uint32_t depth; /* Both are in the same iteration of this many outer loops. */
    /* Unless 0, the second is from `nearest` to `farthest` iterations of the next loop later. */
    int64_t nearest;
    int64_t farthest;
    bool same_item; /* Both are of one item of one move. */
} wr_gap;

/* The gap between any two iterations of the loop within `depth` others. */
static inline wr_gap wr_gap_carried(uint32_t depth)
{
    return (wr_gap){depth, 1, INT64_MAX};
}

/* False only if the two have no byte in common. */
bool wr_may_meet(const weir_executable *executable, const wr_block_access *first,
                 const wr_block_access *second, wr_gap gap);

/* The same, where one of them writes. */
bool wr_may_conflict(const weir_executable *executable, const wr_block_access *first,
                     const wr_block_access *second, wr_gap gap);

/* True only if two blocks of one shape are, at any positions, the same bytes in the same order or
 * disjoint. The two may be one access. */
bool wr_same_or_disjoint(const weir_executable *executable, const wr_block_access *a,
                         const wr_block_access *b);

/* The bytes of the block at any value of `position`. False if they are too far apart to say. */
bool wr_block_region(const weir_executable *executable, const wr_block_access *access,
                     wr_index position, wr_region *out_region);

/* An index as a sum. `varying` has its constant, and all terms with an item, a load, or the counter
 * of a loop within `depth` others. */
typedef struct wr_parts {
    wr_index fixed;
    wr_index varying;
} wr_parts;

wr_parts wr_index_split(wr_indices *pool, wr_index index, uint32_t depth);

/* Whether a node has the counter of a loop that is within `depth` others, or more. */
static inline bool wr_node_varies_within(const wr_node *node, uint32_t depth)
{
    return depth < WR_MAX_LOOP_DEPTH && node->loops >> depth != 0;
}

/* Whether only items, and the counters of loops within `depth` others, decide an index. */
bool wr_index_is_static(const wr_indices *pool, wr_index index, uint32_t depth);

/* A number that divides the difference of any two values of an index; 0 for a constant. */
uint64_t wr_index_divisor(const wr_indices *pool, wr_index index);

/* The m of a node that is its first operand modulo m, never negative; else 0. */
int64_t wr_node_modulus(const wr_indices *pool, const wr_node *node);

/* Sets the flags that make a move within `depth` loops read before it writes. */
weir_status wr_move_find_overlaps(const weir_executable *executable, wr_symbolic_move *move,
                                  uint32_t depth);

#endif
