/*
 * The row kernel, for the commonest move of all: aligned rows of one size, at offsets from tables.
 * The general kernel can do that too, but a small copy is over before it has found out what to do.
 */
#ifndef WEIR_GPU_KERNELS_ROWS_CUH
#define WEIR_GPU_KERNELS_ROWS_CUH

#include "backends/gpu/kernels/common.cuh"

WR_DEVICE uint64_t row_address(const wr_row_side &side, uint32_t row)
{
    const uint64_t entry = side.table + (uint64_t)row * sizeof(int64_t);
    return side.address + row * side.stride + (side.table ? *global<const int64_t>(entry) : 0);
}

WR_DEVICE void copy_rows(const wr_rows &rows)
{
    const uint32_t first = blockIdx.x * blockDim.x * WR_DEPTH + threadIdx.x;
    uint64_t dsts[WR_DEPTH];
    uint64_t srcs[WR_DEPTH];
    WR_UNROLL
    for (int k = 0; k < WR_DEPTH; k++) {
        uint32_t row = least(first + k * blockDim.x, rows.vectors - 1);
        const uint64_t offset = (uint64_t)take_digit(row, rows.row_vectors) * WR_VECTOR;
        srcs[k] = row_address(rows.src, row) + offset;
        dsts[k] = row_address(rows.dst, row) + offset;
    }
    uint4 values[WR_DEPTH];
    WR_UNROLL
    for (int k = 0; k < WR_DEPTH; k++)
        values[k] = *global<const uint4>(srcs[k]);
    WR_UNROLL
    for (int k = 0; k < WR_DEPTH; k++)
        if (first + k * blockDim.x < rows.vectors)
            *global<uint4>(dsts[k]) = values[k];
}

#endif
