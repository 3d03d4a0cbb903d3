/*
 * A relay is a copy whose near end, lent memory or a blocking file, is read or written before the
 * call returns. Worker threads take its chunks through pinned staging of their own, and enqueue the
 * far half themselves. No thread waits for another, and no stream is held while the host works.
 */
#ifndef WEIR_COPY_RELAY_H
#define WEIR_COPY_RELAY_H

#include "hal/base/workers.h"
#include "hal/copy/copier.h"
#include "hal/copy/task.h"

typedef struct wr_relay_shape {
    unsigned workers;
    unsigned areas_each; /* With 2, a worker serves one while the bus serves the other. */
    int64_t chunk_size;
} wr_relay_shape;

typedef struct wr_relay_chunk {
    wr_task task;
    bool staged; /* Else a file exchanges it straight with the far end. */
} wr_relay_chunk;

/* The part of the staging that holds one chunk. */
typedef struct wr_relay_area {
    weir_event *event;    /* Follows the latest far half that was enqueued. May be NULL. */
    const wr_task *chunk; /* That is on its way down, or NULL. */
} wr_relay_area;

/* Only the fields up to `idle` are the user's. The rest starts as zero. */
typedef struct wr_relay {
    wr_copier *copier; /* Whose submission is suspended. */
    wr_relay_shape shape;
    bool up;   /* The near end is the source. */
    bool idle; /* The stream was waited for, so workers may touch a far end on the host. */
    weir_buffer *staging;
    wr_relay_area areas[WR_MAX_WORKERS];
    unsigned turns[WR_MAX_WORKERS];
    WR_ARRAY(wr_relay_chunk) chunks;
    wr_first_error outcome;
} wr_relay;

/* The task is independent of the others, and its pieces last until the end. It may be copied now.
 */
weir_status wr_relay_add(wr_relay *relay, const wr_task *task);

/* Copies the rest if `status` is WEIR_OK, frees what the relay holds, and returns the outcome. */
weir_status wr_relay_end(wr_relay *relay, weir_status status);

/* Copies a task of which one side is lent. */
weir_status wr_relay_loan(wr_copier *copier, const wr_task *task);

#endif
