/*
 * Happens-before among streams, as vector clocks. Work is named by its stream and its position
 * there. What the host has learnt to be over comes before all later work, so it is simply
 * forgotten. The host counts as one, since the locks that order its threads cannot be seen.
 */
#ifndef WEIR_DEBUG_CLOCKS_H
#define WEIR_DEBUG_CLOCKS_H

#include "hal/base/map.h"
#include "hal/base/memory.h"
#include "hal/debug/accesses.h"

/* What a stream has waited for, from one of its positions on. */
typedef struct wr_epoch {
    uint64_t since;
    struct wr_clock *clock;
} wr_epoch;

typedef struct wr_timeline {
    uint64_t id;
    uint64_t device;    /* The id of its stream's. */
    uint64_t queue;     /* The native stream that it last used, as a key. */
    uint64_t last;      /* Its latest position. */
    uint64_t completed; /* The host knows that the work up to here is over. */
    bool ended;         /* Its stream has been released. */
    bool exposed;       /* Work and events that weir does not see may be on it. */
    size_t first_epoch;
    WR_ARRAY(wr_epoch) epochs;
    wr_accesses accesses;
    wr_operation *operation; /* The one that is being enqueued. */
    struct wr_timeline *next, **link;
} wr_timeline;

/* Zero has no streams. */
typedef struct wr_clocks {
    wr_timeline *timelines; /* The newest first. */
    wr_map by_id;
    wr_map by_queue; /* The id of the last stream to use each native one. */
    size_t ended;
} wr_clocks;

/* NULL if the stream has no work that still matters. */
wr_timeline *wr_clocks_find(const wr_clocks *clocks, uint64_t id);

/* Moves a stream to `position`. It follows whatever other wrappers put on `queue` before. */
weir_status wr_clocks_advance(wr_clocks *clocks, uint64_t id, uint64_t queue, uint64_t position,
                              wr_timeline **out_timeline);

/* Puts the work of `source` up to `position` before what `timeline` does from now on. */
weir_status wr_clocks_wait(wr_clocks *clocks, wr_timeline *timeline, const wr_timeline *source,
                           uint64_t position);

/* The position up to which the work of `other` comes before what `timeline` does now. */
uint64_t wr_clocks_seen(const wr_timeline *timeline, const wr_timeline *other);

/* The host has learnt that a stream's work up to `position` is over. */
void wr_clocks_complete(wr_clocks *clocks, uint64_t id, uint64_t position);

void wr_clocks_end(wr_clocks *clocks, uint64_t id);

/* The host has learnt that the work of a device's released streams is over. */
void wr_clocks_complete_ended(wr_clocks *clocks, uint64_t device);

void wr_clocks_free(wr_clocks *clocks);

#endif
