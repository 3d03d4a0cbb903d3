/*
 * Pooled memory that was exported. Its consumer may drop it with kernels still queued, on streams
 * that weir has never seen, so it is reused only after all the work that the device had queued
 * then.
 *
 * The drivers' calls that wait for a whole device ruin any capture that is under way. A free also
 * waits for it, and ruins none, but stalls other threads' launches meanwhile. So released blocks
 * gather in quarantine, and one small free then clears them all.
 */
#ifndef WEIR_CORE_QUARANTINE_H
#define WEIR_CORE_QUARANTINE_H

#include "hal/core/heap.h"
#include "hal/core/job.h"

/* Under its pool's lock. Zero is empty. */
typedef struct wr_quarantine {
    wr_block *blocks; /* Linked by `next`. */
    size_t count;
    size_t bytes;   /* Of those, and of the ones that the job has taken. */
    uint64_t since; /* When the oldest of `blocks` came. */
    bool flushing;  /* The job is posted, and has a reference to the pool. */
    wr_job job;
} wr_quarantine;

/* Needs the pool's lock. */
void wr_quarantine_add(wr_quarantine *quarantine, wr_block *block);

/* Starts to clear the blocks, if the oldest has waited for `age_ns`. Does not block. */
void wr_quarantine_flush(weir_pool *pool, uint64_t age_ns);

/* Clears the blocks and waits for that, until the deadline at most. */
void wr_quarantine_await(weir_pool *pool, uint64_t deadline);

/* Puts the blocks of a pool that is ending into its heap. Freeing that waits for the device too. */
void wr_quarantine_end(wr_quarantine *quarantine, wr_heap *heap);

#endif
