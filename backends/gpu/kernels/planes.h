/* Sees a strided block as a stack of planes, for the patch kernel and the transpose kernel. */
#ifndef WEIR_GPU_KERNELS_PLANES_H
#define WEIR_GPU_KERNELS_PLANES_H

#include "backends/gpu/kernels/launcher.h"
#include "backends/gpu/kernels/plane_arguments.h"

typedef struct wr_plane_launch {
    wr_kernel kernel;
    wr_geometry geometry;
    size_t size; /* Of the arguments. */
    union {
        wr_patches patches;
        wr_transpose transpose;
    } arguments;
} wr_plane_launch;

/*
 * Gives y at most `y_rank` axes. Returns the number of planes, or 0 if a coordinate's count or
 * strides need more than 31 bits.
 */
uint64_t wr_planes_of(const weir_descriptor_move *move, uint32_t y_rank, wr_planes *out_planes);

/* The innermost axis of a coordinate. */
wr_inner_axis wr_first_axis(const wr_planes *planes, int coordinate);

/*
 * The bits that may be set in the address of a row along a coordinate, on that coordinate's side,
 * if only every `every`-th row counts.
 */
uint64_t wr_row_bits(const wr_planes *planes, int coordinate, uint32_t every);

#endif
