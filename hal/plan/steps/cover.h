/*
 * A cover is a set of bytes of one storage that are certain to be written. It shows that an earlier
 * write is dead, or that a read needs nothing from an earlier iteration.
 */
#ifndef WEIR_PLAN_STEPS_COVER_H
#define WEIR_PLAN_STEPS_COVER_H

#include "hal/plan/steps/dependence.h"

/* A few regions, each at an offset that stays the same within an iteration of the outer `depth`
 * loops. Old regions may be dropped, but it never holds a byte that was not added. Zero is
 * empty. */
typedef struct wr_cover {
    struct wr_patch *patches;
} wr_cover;

/* What the calls below share. The arena holds the patches. */
typedef struct wr_covering {
    weir_executable *executable;
    wr_arena *arena;
    uint32_t depth;
} wr_covering;

/* Adds what `count` disjoint blocks write, if they leave no gap in all that they can reach. */
weir_status wr_cover_add(const wr_covering *covering, wr_cover *cover, const wr_block_access *write,
                         int64_t count);

/* The same for a move, if it always runs. */
weir_status wr_cover_add_move(const wr_covering *covering, wr_cover *cover,
                              const wr_symbolic_move *move);

/* Forgets whatever an access may touch. */
void wr_cover_remove(const wr_covering *covering, wr_cover *cover, const wr_block_access *access);

/* Whether it holds all that an access may touch. */
bool wr_cover_holds(const wr_covering *covering, const wr_cover *cover,
                    const wr_block_access *access);

#endif
