/* The host's side of the run kernel: cuts moves into tasks, and packs many into one launch. */
#ifndef WEIR_GPU_KERNELS_RUNS_H
#define WEIR_GPU_KERNELS_RUNS_H

#include "backends/gpu/kernels/launcher.h"

/* Moves that wait for their launch. */
typedef struct wr_run_queue {
    const wr_launcher *launcher;
    uint32_t threads;
    uint32_t shared_bytes; /* The most that a task needs. */
    bool simple;           /* The simple kernel can do them, if its arguments hold them. */
    bool serial;
    size_t size; /* Of the arguments so far. */
    union {
        wr_run_header header;
        unsigned char bytes[sizeof(wr_long_runs)];
    } arguments;
} wr_run_queue;

void wr_runs_begin(wr_run_queue *queue, const wr_launcher *launcher);

/* Queues a move. It may launch that, or those before it. */
weir_status wr_runs_add(wr_run_queue *queue, const weir_descriptor_move *move);

/* Launches what fills a move's table of claims. */
weir_status wr_runs_claim(wr_run_queue *queue, const weir_descriptor_move *move);

/* Launches what is queued. */
weir_status wr_runs_flush(wr_run_queue *queue);

#endif
