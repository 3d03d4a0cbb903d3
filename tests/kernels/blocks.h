/* Random strided blocks: permuted, sliced, stepped, reversed and broadcast. */
#ifndef WEIR_TESTS_KERNELS_BLOCKS_H
#define WEIR_TESTS_KERNELS_BLOCKS_H

#include "hal/base/arithmetic.h"
#include "tests/kernels/trial.h"

/* A move of one item, with no addresses yet, and what it spans on each side. */
typedef struct block {
    weir_descriptor_move move;
    wr_span dst;
    wr_span src;
} block;

/* A copy of about `bytes`. */
block random_block(rng *random, int64_t bytes);

/* Makes it a fill or a store of a random pattern. */
void make_pattern(rng *random, block *shape, weir_descriptor_kind kind);

/* Gives it memory on both sides. */
void place_once(trial *test, block *shape);

#endif
