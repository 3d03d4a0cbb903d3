/* The host's side of the general kernel: cuts moves into tasks, and packs many into one launch. */
#ifndef WEIR_GPU_KERNELS_GENERAL_H
#define WEIR_GPU_KERNELS_GENERAL_H

#include "backends/gpu/kernels/launcher.h"

/* Moves that wait for their launch. */
typedef struct wr_general_queue {
    const wr_launcher *launcher;
    uint32_t threads;
    uint32_t shared_bytes; /* The most that a task needs. */
    bool simple;           /* The simple kernel can do them, if its arguments hold them. */
    bool serial;
    size_t size; /* Of the arguments so far. */
    union {
        wr_general_header header;
        unsigned char bytes[sizeof(wr_general_arguments)];
    } arguments;
} wr_general_queue;

void wr_general_begin(wr_general_queue *queue, const wr_launcher *launcher);

/* Queues a move. It may launch that, or those before it. */
weir_status wr_general_add(wr_general_queue *queue, const weir_descriptor_move *move);

/* Launches what fills a move's table of claims. */
weir_status wr_general_claim(wr_general_queue *queue, const weir_descriptor_move *move);

/* Launches what is queued. */
weir_status wr_general_flush(wr_general_queue *queue);

/* Whether the items are like a matrix's columns, closer to each other than their own elements are.
 * The general kernel then goes across them, which no other kernel can. */
bool wr_general_takes_columns(const wr_launcher *launcher, const weir_descriptor_move *move);

#endif
