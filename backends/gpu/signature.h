/* The sizes of kernels' parameters, as an image states them, for drivers that cannot be asked. */
#ifndef WEIR_GPU_SIGNATURE_H
#define WEIR_GPU_SIGNATURE_H

#include "backends/gpu/image.h"
#include "hal/base/map.h"
#include "hal/base/memory.h"

/* One kernel, whose sizes are `count` of the table's, from `first`. */
typedef struct wr_signature {
    wr_gpu_image name; /* Points into the image. */
    size_t first;
    size_t count;
} wr_signature;

/* Zero is an empty table. */
typedef struct wr_signatures {
    WR_ARRAY(wr_signature) kernels;
    WR_ARRAY(size_t) sizes;
    wr_map by_name; /* From the hash of a name to an index in `kernels`. */
} wr_signatures;

/*
 * Reads PTX, a HIP code object, or a bundle's code for `processor`, from an image that has passed
 * wr_gpu_image_check(). Only lack of memory is a failure: whatever is not understood is left out,
 * since the driver is the judge of an image.
 */
weir_status wr_signatures_read(wr_signatures *table, wr_gpu_image image, wr_gpu_format format,
                               const char *processor);

/* NULL if the image says nothing of that kernel. */
const wr_signature *wr_signatures_find(const wr_signatures *table, const char *name);

void wr_signatures_free(wr_signatures *table);

#endif
