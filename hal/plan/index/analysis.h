/* Operations on whole index expressions: affine forms, substitution and visiting. */
#ifndef WEIR_PLAN_INDEX_ANALYSIS_H
#define WEIR_PLAN_INDEX_ANALYSIS_H

#include "hal/plan/index/expression.h"

enum {
    WR_MAX_AFFINE_TERMS = 24
};

/* `constant + sum of factor * atom`, over the integers, with no wrapping. */
typedef struct wr_affine {
    int64_t constant;
    uint32_t count;
    struct {
        wr_index atom; /* A variable, or whatever could not be taken apart. Each occurs once. */
        int64_t factor;
    } terms[WR_MAX_AFFINE_TERMS];
} wr_affine;

/* Always succeeds: at worst the index is its own atom. */
wr_affine wr_index_affine_form(const wr_indices *pool, wr_index index);

/*
 * Replaces each `from[i]`, any node, by `to[i]`, of the same type, and simplifies again. What was
 * simplified before relied on the range of `from[i]`, so `to[i]` must take no value outside it.
 */
wr_index wr_index_substitute(wr_indices *pool, wr_index index, const wr_index *from,
                             const wr_index *to, size_t count);

typedef weir_status (*wr_node_visitor)(void *context, const wr_node *node);

/* Visits each node under the roots once, or each load, operands first. A root may be WR_NO_INDEX.
 * The visitor must make no nodes. */
weir_status wr_index_visit(const wr_indices *pool, const wr_index *roots, size_t count,
                           bool only_loads, wr_node_visitor visit, void *context);

#endif
