/*
 * The kernel for the commonest conversions: one block with long rows. A thread takes one vector in
 * each of a few rows, and finds their addresses once. If the copy transposes, those make a square,
 * which it transposes in its registers. Where rows allow no vectors, it takes one element in each.
 */
#ifndef WEIR_GPU_KERNELS_CONVERT_PATCHES_CUH
#define WEIR_GPU_KERNELS_CONVERT_PATCHES_CUH

#include "backends/gpu/kernels/convert.cuh"

template <int UNIT> WR_DEVICE void transpose_square(packet (&square)[WR_CONVERT_PATCH_ROWS])
{
    constexpr int SIDE = WR_CONVERT_PATCH_ROWS;
    packet rows[SIDE];
    WR_UNROLL
    for (int k = 0; k < SIDE; k++)
        rows[k] = transposed_packet<UNIT, SIDE * UNIT, SIDE * UNIT, SIDE, SIDE>(square, k);
    WR_UNROLL
    for (int k = 0; k < SIDE; k++)
        square[k] = rows[k];
}

template <int COUNT>
WR_DEVICE void load_rows(const wr_convert_arguments &job, uint64_t address, int64_t stride,
                         uint32_t rows, packet (&packets)[WR_CONVERT_PATCH_ROWS])
{
    uint64_t sources[WR_CONVERT_PATCH_ROWS];
    bool live[WR_CONVERT_PATCH_ROWS];
    WR_UNROLL
    for (uint32_t k = 0; k < WR_CONVERT_PATCH_ROWS; k++) {
        sources[k] = address + k * stride;
        live[k] = k < rows;
    }
    load_packets<COUNT>(job.src_access, sources, live, packets);
}

template <int COUNT>
WR_DEVICE void convert_patch(const wr_convert_arguments &job, element_addresses at, uint32_t rows)
{
    constexpr int ROWS = WR_CONVERT_PATCH_ROWS;
    const bool transposes = COUNT == ROWS && job.transposes;
    const int64_t stride = transposes ? job.across.src_stride : job.down.src_stride;
    const bool row_factors = job.conversion.scale != 0 && job.across.scale_stride == 0;
    /* A row's factor is loaded ahead, so that the wait for it overlaps that for the elements. */
    float factor = row_factors ? *global<const float>(at.scale) : job.conversion.factor;

    packet packets[ROWS];
    load_rows<COUNT>(job, at.src, stride, rows, packets);
    if (transposes && job.conversion.src_size == 1)
        transpose_square<1>(packets);
    else if (transposes)
        transpose_square<2>(packets);

    /* The loop holds the code for every type, so it is not unrolled: the packets move up instead.
     */
    WR_NO_UNROLL
    for (uint32_t row = 0; row < ROWS; row++) {
        float values[COUNT];
        decode(job, packets[0], values);
        if (job.across.scale_stride != 0) {
            apply_factors(job, at.scale, values);
        } else if (job.conversion.scales) {
            WR_UNROLL
            for (float &value : values)
                value *= factor;
        }
        store_packet<COUNT>(job.dst_access, at.dst, encode(job, values));
        if (row + 1 == rows)
            return;
        advance(at, job.down, 1);
        if (row_factors)
            factor = *global<const float>(at.scale);
        WR_UNROLL
        for (int k = 0; k + 1 < ROWS; k++)
            packets[k] = packets[k + 1];
    }
}

/* The vector that four elements of that size make. */
WR_DEVICE packet join(const packet *four, uint32_t size)
{
    const uint32_t a = four[0].words[0], b = four[1].words[0];
    const uint32_t c = four[2].words[0], d = four[3].words[0];
    if (size == 4)
        return {{a, b, c, d}};
    return size == 2 ? packet{{a | b << 16, c | d << 16}}
                     : packet{{a | b << 8 | c << 16 | d << 24}};
}

/* Stores the first `count` of a vector's four elements, each in its own row. */
template <int SIZE>
WR_DEVICE void store_apart(const packet &four, uint64_t address, int64_t stride, uint32_t count)
{
    WR_UNROLL
    for (uint32_t k = 0; k < 4; k++, address += stride)
        if (k < count)
            store_sized<SIZE>(address,
                              {{four.words[k * SIZE / WR_WORD] >> k * SIZE % WR_WORD * 8}});
}

/* Four elements of a column are converted as one vector, and so share the choice of types. */
WR_DEVICE void convert_column(const wr_convert_arguments &job, element_addresses at, uint32_t rows)
{
    constexpr int ROWS = WR_CONVERT_PATCH_ROWS;
    const weir_descriptor_conversion &conversion = job.conversion;
    packet packets[ROWS];
    load_rows<1>(job, at.src, job.down.src_stride, rows, packets);
    WR_NO_UNROLL
    for (uint32_t row = 0; row < rows; row += 4) {
        float values[4];
        decode(job, join(packets, conversion.src_size), values);
        WR_UNROLL
        for (uint32_t k = 0; k < 4; k++)
            if (conversion.scales && row + k < rows)
                values[k] *= factor_at(job, at.scale + k * job.down.scale_stride);
        const packet four = encode(job, values);
        if (conversion.dst_size == 4)
            store_apart<4>(four, at.dst, job.down.dst_stride, rows - row);
        else if (conversion.dst_size == 2)
            store_apart<2>(four, at.dst, job.down.dst_stride, rows - row);
        else
            store_apart<1>(four, at.dst, job.down.dst_stride, rows - row);
        advance(at, job.down, 4);
        WR_UNROLL
        for (int k = 0; k + 4 < ROWS; k++)
            packets[k] = packets[k + 4];
    }
}

WR_DEVICE void convert_patches(const wr_convert_arguments &job)
{
    const uint32_t elements = job.dst_access.elements;
    uint32_t number = blockIdx.x;
    const uint32_t across = threadIdx.x & ((1U << job.width_bits) - 1);
    const uint32_t x =
        ((take_digit(number, job.axes[0].count) << job.width_bits) + across) * elements;
    const uint32_t first = take_digit(number, job.axes[1].count) * (blockDim.x >> job.width_bits);
    const uint32_t y = (first + (threadIdx.x >> job.width_bits)) * WR_CONVERT_PATCH_ROWS;
    if (x >= job.across.count.value || y >= job.down.count.value)
        return;
    element_addresses at = {job.dst, job.src, job.conversion.scale};
    advance(at, job.across, x);
    advance(at, job.down, y);
    WR_NO_UNROLL
    for (uint32_t axis = 2; axis < job.rank; axis++)
        advance(at, job.axes[axis], take_digit(number, job.axes[axis].count));

    const uint32_t rows = least<uint32_t>(job.down.count.value - y, WR_CONVERT_PATCH_ROWS);
    if (elements == 8)
        convert_patch<8>(job, at, rows);
    else if (elements == 4)
        convert_patch<4>(job, at, rows);
    else
        convert_column(job, at, rows);
}

#endif
