/* A KV cache's swap: scattered blocks of 32 layers, between pools of twice as many. */
#ifndef WEIR_BENCH_SWAP_H
#define WEIR_BENCH_SWAP_H

#include "tools/bench/measure.h"

enum {
    SWAP_LAYERS = 32,
    SWAP_BLOCKS = 256,
    SWAP_POOL = 2 * SWAP_BLOCKS,
    SWAP_MOST_BLOCKS = 512
};

typedef struct swap_kind {
    bool up;
    bool block_major; /* On the host, a block's layers lie together. */
    bool events;      /* A call and an event for each layer. */
    size_t page_size; /* Of a block in one layer. */
    size_t size;      /* Of the swap. */
} swap_kind;

/* One pool, and the blocks that are chosen from it. */
typedef struct swap_side {
    weir_buffer *buffers[SWAP_LAYERS]; /* On the device one for each layer, on the host one. */
    size_t buffer_count;
    size_t page_size;
    size_t layer_stride, block_stride; /* In blocks, over the buffers taken together. */
    weir_pages *pages;
    int32_t table[SWAP_MOST_BLOCKS];
} swap_side;

typedef struct swap {
    swap_kind kind;
    size_t blocks; /* The entries of the tables that are in use. */
    uint64_t seed;
    swap_side dst, src;
    weir_event *events[SWAP_LAYERS];
    size_t origins[SWAP_LAYERS * 2 * SWAP_MOST_BLOCKS];
    piece_map map;
    content result;  /* Of the current tables. */
    raw_batch batch; /* The same, for the driver. */
    raw_copy whole;  /* As many bytes, in one piece. */
} swap;

/* Makes a swap that belongs to the running case. */
weir_status swap_create(bench *b, const swap_kind *kind, swap **out_swap);

/* Draws fresh tables. */
void swap_refresh(void *work);

weir_status swap_enqueue(bench *b, void *work);

/* Runs a case for each direction and layout on the host, otherwise like `kind`. Its argument is a
 * swap_kind. */
void swap_cases(bench *b, case_fn run, swap_kind kind, const char *prefix);

/* Runs those for swaps of 64 MiB, with each size of page from 4 to 64 KiB. */
void swap_cases_by_page(bench *b, case_fn run, const char *prefix);

#endif
