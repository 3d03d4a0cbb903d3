/*
 * Unpacks what `xz --format=lzma -6` writes. The kernels of all architectures are packed as one
 * stream, which makes them half the size that the vendors' own compression does.
 */
#ifndef WEIR_GPU_LZMA_H
#define WEIR_GPU_LZMA_H

#include <stdbool.h>
#include <stddef.h>

/* Fills `out` with the first `out_size` bytes that `packed` stands for, if it has that many. */
bool wr_lzma_unpack(const unsigned char *packed, size_t packed_size, unsigned char *out,
                    size_t out_size);

#endif
