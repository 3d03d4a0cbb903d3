/* A nest is a step that holds only loops, branches and moves. It is flattened into statements. */
#ifndef WEIR_PLAN_FUSE_NEST_H
#define WEIR_PLAN_FUSE_NEST_H

#include "hal/plan/fuse/statement.h"

/* A storage that was given a copy for each iteration. */
typedef struct wr_expansion {
    uint32_t storage;
    int64_t size; /* Before. */
} wr_expansion;

/* Zero, with the first two fields set, is empty. */
typedef struct wr_nest {
    weir_executable *executable;
    const wr_step *root;
    const char *obstacle; /* Why it cannot be fused, or NULL. */
    WR_ARRAY(wr_statement) statements;
    WR_ARRAY(wr_expansion) expansions;
    wr_block_accesses
        accesses; /* Of all statements, in their order. Each one's write is its last. */
    wr_block_accesses controls; /* The loads in trip counts and selectors. */
} wr_nest;

/* Finds the statements and their accesses, or else the obstacle. */
weir_status wr_nest_read(wr_nest *nest);

/* Gives scratch that each iteration fills anew a copy for each, as far as memory allows, so that it
 * ties no iterations together. */
weir_status wr_nest_expand(wr_nest *nest);

/* Frees the nest. Unless its statements replace the root, its scratch gets its old size back. */
void wr_nest_free(wr_nest *nest, bool fused);

#endif
