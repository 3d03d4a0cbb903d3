/*
 * A transfer moves strided blocks between files and host memory, on the pool's threads. It turns
 * their extents into few large requests, and keeps many of those in flight.
 */
#ifndef WEIR_FILE_TRANSFER_H
#define WEIR_FILE_TRANSFER_H

#include "hal/base/memory.h"
#include "hal/file/open.h"

#include <weir/descriptor.h>

/* Contiguous bytes. As a block of a transfer, they are repeated along its axes. */
typedef struct wr_file_extent {
    wr_open_file *file;
    int64_t offset;
    char *memory;
    int64_t size;
} wr_file_extent;

typedef struct wr_file_transfer {
    bool writes;
    /* So many threads read that memory is the limit. It takes less of that to read into a core's
     * cache, and write from there past the caches. */
    bool crowded;
    unsigned threads; /* A cap, or 0. With 1, the blocks go in their order. */
    uint32_t rank;
    /* `src_stride` is the file's, whichever way the bytes go. It is not negative, and rises. */
    weir_descriptor_axis axes[WEIR_MAX_RANK];
    WR_ARRAY(wr_file_extent) blocks;
} wr_file_transfer;

/* Puts the blocks in the order of their files, and joins those that follow each other. */
void wr_file_transfer_sort(wr_file_transfer *transfer);

/* Returns when all is moved, or with the first failure. It can be run again. */
weir_status wr_file_transfer_run(const wr_file_transfer *transfer);

#endif
