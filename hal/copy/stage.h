/*
 * The staging pipeline. It cuts a task into chunks, and takes each through staging buffers in two
 * to four hops, whose methods are chosen already; see dispatch.h. Several chunks are on their way
 * at once, so that the bus works on one while the host or a kernel works on another.
 * Every hop is queued, and the chunks take turns on a few streams.
 */
#ifndef WEIR_COPY_STAGE_H
#define WEIR_COPY_STAGE_H

#include "hal/copy/copier.h"
#include "hal/copy/task.h"

enum {
    WR_MAX_HOPS = 4
};

typedef weir_status (*wr_method_fn)(wr_copier *copier, const wr_task *task);

typedef struct wr_hop {
    wr_method_fn method;
    bool on_host; /* The host's threads do it, in the order of the stream. */
    bool unpaced;
    /* The staging that it fills, unless it is the last. */
    weir_memory memory;
    bool like_dst;
} wr_hop;

typedef struct wr_hops {
    wr_hop hops[WR_MAX_HOPS];
    size_t count;
} wr_hops;

/* Enqueues a task, whose items are not serial, with bounded staging. */
weir_status wr_copy_staged(wr_copier *copier, const wr_task *task, const wr_hops *path);

#endif
