/* Fusion: rewrites steps so that fewer launches leave the same bytes. */
#ifndef WEIR_PLAN_FUSE_FUSE_H
#define WEIR_PLAN_FUSE_FUSE_H

#include "hal/plan/steps/step.h"

/* Runs the passes below. */
weir_status wr_fuse(weir_executable *executable);

/* Makes a copy read what its source was copied from, where that has not changed. It needs
 * lifetimes. */
weir_status wr_forward_copies(weir_executable *executable);

/* Drops moves whose bytes nobody reads, and what is then empty. It needs lifetimes. */
weir_status wr_drop_dead(weir_executable *executable);

/* Makes a copy that fills scratch copy only the blocks that are read, if they are few and small. */
weir_status wr_narrow_copies(weir_executable *executable);

/* Replaces loops of moves, and branches on device data, by moves. It needs lifetimes. */
weir_status wr_fuse_nests(weir_executable *executable);

/* Gathers neighbouring moves that do not depend on each other into one step. */
weir_status wr_merge_steps(weir_executable *executable);

/* Steps of moves can share a launch if this is equal: they go one way, on one stream. */
uint64_t wr_launch_kind(const weir_executable *executable, const wr_step *step);

/* For each storage, how many accesses read it. The caller frees the array. */
weir_status wr_count_readers(const weir_executable *executable, size_t **out_readers);

#endif
