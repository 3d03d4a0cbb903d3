/*
 * The bookkeeping of a pool: dedicated allocations, called segments, cut into blocks. A block is a
 * buffer. When it is free it keeps its usages, which say who may have it next, so giving it back
 * needs no event. The caller serialises these calls; none of them blocks.
 */
#ifndef WEIR_CORE_HEAP_H
#define WEIR_CORE_HEAP_H

#include "hal/core/buffer.h"

typedef struct wr_block {
    weir_buffer buffer;
    weir_pool *pool;
    weir_buffer *segment; /* Retained. */
    size_t offset;
    size_t capacity;                /* A multiple of WR_BUFFER_ALIGNMENT. */
    struct wr_block *below, *above; /* Its neighbours in the segment. */
    struct wr_block *next, **link;  /* In its bin; `link` is NULL unless it is free. */
    uint64_t idle_since;            /* When it was first seen to be an idle, whole segment, or 0. */
} wr_block;

/* Zero is an empty heap. */
typedef struct wr_heap {
    wr_block *bins[64]; /* Free blocks, by the highest bit of their capacity. */
} wr_heap;

/* Who asks for a block, and so which usages stand in the way. */
typedef struct wr_block_request {
    size_t size;         /* Of the buffer. */
    size_t capacity;     /* The size, rounded up. */
    weir_stream *stream; /* Memory that only it uses will do. NULL asks for idle memory. */
    bool any;            /* Busy memory will do: the caller waits for its work. */
    bool short_lived;    /* The buffer is released as soon as its work is enqueued. */
    uint64_t idle_ns;    /* To release segments: for how long they must have been seen idle. */
} wr_block_request;

/* Bytes of the free blocks. */
typedef struct wr_heap_totals {
    size_t busy;       /* Queued work may still use them. */
    size_t releasable; /* They are a whole segment, or may be once they are joined. */
} wr_heap_totals;

/* Makes one block of a new segment, in no bin, and takes the caller's reference even on failure. */
wr_block *wr_heap_wrap_segment(weir_buffer *segment);

/* Puts a block that has no references among the free ones. */
void wr_heap_put(wr_heap *heap, wr_block *block);

/* Takes a free block of at least the capacity, in a segment of at most `largest_segment` bytes, or
 * gives NULL. It looks at the newest `tries` blocks of each bin. */
wr_block *wr_heap_take(wr_heap *heap, const wr_block_request *request, size_t largest_segment,
                       size_t tries);

/* Frees what a block that was taken has beyond `capacity`. On failure the block is put back. */
weir_status wr_heap_shrink(wr_heap *heap, wr_block *block, size_t capacity);

/* Joins the free neighbours that suit the request. For the other free blocks it has markers
 * recorded, so that the end of their work is seen. */
void wr_heap_sweep(wr_heap *heap, const wr_block_request *request);

/* Gives back wholly free segments that suit the request, up to its capacity; returns their bytes.
 * Each is freed once its work is over. */
size_t wr_heap_release_segments(wr_heap *heap, const wr_block_request *request);

/* Counts in the segments of at most `largest_segment` bytes. */
wr_heap_totals wr_heap_count(wr_heap *heap, size_t largest_segment);

/* Gives back all that is free. */
void wr_heap_free(wr_heap *heap);

#endif
