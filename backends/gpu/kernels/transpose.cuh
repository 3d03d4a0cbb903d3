/*
 * The transpose kernel. A block reads a rectangle of a plane along y into shared memory, and writes
 * it along x. Both sides go in aligned vectors, wherever their rows begin. Memory is slow to take
 * part of a sector, so each row that is written is shifted back to where a sector begins.
 */
#ifndef WEIR_GPU_KERNELS_TRANSPOSE_CUH
#define WEIR_GPU_KERNELS_TRANSPOSE_CUH

#include "backends/gpu/kernels/planes.cuh"
#include "backends/gpu/kernels/words.cuh"

struct rectangle {
    plane origin; /* Of the whole plane. */
    uint32_t x;
    uint32_t y;
    uint32_t height;
};

/* An aligned vector of the source, and the word after it: a row may begin inside a word. */
struct row_vector {
    int32_t start; /* In its row, in bytes. */
    uint32_t words[WR_VECTOR / WR_WORD + 1];
};

/* Where a row is in shared memory. Its first vector may spill into the bytes before it. */
WR_DEVICE uint32_t shared_row(const wr_transpose &job, uint32_t row)
{
    return WR_VECTOR + row * job.pitch;
}

/* `bytes` is the length of the row. */
template <typename Unit>
WR_DEVICE void load_row_vector(const wr_transpose &job, uint64_t address, int32_t bytes,
                               row_vector &vector)
{
    constexpr int SIZE = sizeof(Unit);
    if (address - job.first_load <= job.load_range) {
        load_words(address, vector.words);
        if (SIZE < WR_WORD && vector.start % WR_WORD != 0)
            vector.words[4] = *global<const uint32_t>(address + WR_VECTOR);
        return;
    }
    /* At the ends of the source, only the row itself may be read. */
    WR_UNROLL
    for (int byte = 0; byte < WR_VECTOR + (SIZE < WR_WORD ? WR_WORD : 0);
         byte += SIZE < WR_WORD ? SIZE : WR_WORD) {
        uint32_t &word = vector.words[byte / WR_WORD];
        word = byte % WR_WORD == 0 ? 0 : word;
        if ((uint32_t)(vector.start + byte) < (uint32_t)bytes)
            word |= load_sized<(SIZE < WR_WORD ? SIZE : WR_WORD)>(address + byte).words[0]
                    << byte % WR_WORD * 8;
    }
}

template <typename Unit>
WR_DEVICE void read_rectangle(const wr_transpose &job, const rectangle &area)
{
    const int32_t bytes = area.height * sizeof(Unit);
    uint32_t rows[WR_DEPTH];
    uint32_t xs[WR_DEPTH];
    uint64_t addresses[WR_DEPTH];
    row_vector vectors[WR_DEPTH];
    WR_UNROLL
    for (int k = 0; k < WR_DEPTH; k++) {
        rows[k] = threadIdx.x + k * blockDim.x;
        vectors[k].start = take_digit(rows[k], job.src_vectors) * WR_VECTOR;
        xs[k] = area.x - job.halo + rows[k];
        if (rows[k] >= job.rows || xs[k] >= job.planes.coordinates[WR_X].count)
            vectors[k].start = INT32_MAX;
        addresses[k] = area.origin.src + (uint64_t)area.y * sizeof(Unit);
    }
    add_offsets<WR_X>(job.planes, xs, addresses);
    WR_UNROLL
    for (int k = 0; k < WR_DEPTH; k++) {
        vectors[k].start -= (int32_t)(addresses[k] % WR_VECTOR);
        if (vectors[k].start < bytes)
            load_row_vector<Unit>(job, addresses[k] + vectors[k].start, bytes, vectors[k]);
    }
    WR_UNROLL
    for (int k = 0; k < WR_DEPTH; k++) {
        const row_vector &vector = vectors[k];
        if (vector.start >= bytes)
            continue;
        const uint32_t skip = sizeof(Unit) < WR_WORD ? (0U - vector.start) % WR_WORD : 0;
        uint32_t *words = &shared_at<uint32_t>(shared_row(job, rows[k]) + vector.start + skip);
        WR_UNROLL
        for (int at = 0; at < WR_VECTOR / WR_WORD; at++)
            words[at] = sizeof(Unit) < WR_WORD
                            ? __funnelshift_r(vector.words[at], vector.words[at + 1], skip * 8)
                            : vector.words[at];
    }
}

/*
 * Gathers a vector from a column of shared memory. Threads whose units would meet in a bank take
 * the words of their vectors in different orders, which `number`, the vector's in its row, decides.
 */
template <typename Unit>
WR_DEVICE packet gather_vector(const wr_transpose &job, uint32_t column, uint32_t number)
{
    if constexpr (sizeof(Unit) > WR_WORD) {
        const packet low = packet_of(shared_at<Unit>(column));
        const packet high = packet_of(shared_at<Unit>(column + job.pitch));
        return {{low.words[0], low.words[1], high.words[0], high.words[1]}};
    } else {
        constexpr uint32_t UNITS = WR_WORD / sizeof(Unit);
        const uint32_t order = number / (2 * sizeof(Unit)) % 4;
        packet vector = {};
        WR_UNROLL
        for (uint32_t at = 0; at < 4; at++) {
            const uint32_t first = column + (at ^ order) * UNITS * job.pitch;
            WR_UNROLL
            for (uint32_t k = 0; k < UNITS; k++)
                vector.words[at] += (uint32_t)shared_at<Unit>(first + k * job.pitch)
                                    << k * sizeof(Unit) * 8;
        }
        WR_UNROLL
        for (uint32_t bit = 1; bit <= 2; bit *= 2) {
            const packet before = vector;
            WR_UNROLL
            for (uint32_t at = 0; at < 4; at++)
                vector.words[at] = order & bit ? before.words[at ^ bit] : before.words[at];
        }
        return vector;
    }
}

template <typename Unit>
WR_DEVICE void write_rectangle(const wr_transpose &job, const rectangle &area)
{
    constexpr uint32_t UNITS = WR_VECTOR / sizeof(Unit);
    const uint32_t count = job.planes.coordinates[WR_X].count;
    const uint64_t dst = area.origin.dst + (uint64_t)area.x * sizeof(Unit);
    WR_NO_UNROLL
    for (uint32_t at = threadIdx.x; at < area.height * job.dst_vectors.value; at += blockDim.x) {
        uint32_t y = at;
        const uint32_t number = take_digit(y, job.dst_vectors);
        const uint64_t row = add_offset<WR_Y>(job.planes, area.y + y, dst);
        const int32_t first = number * UNITS - ((uint32_t)row & job.store_mask) / sizeof(Unit);
        const uint64_t address = row + (int64_t)first * sizeof(Unit);
        const uint32_t column = shared_row(job, first + job.halo) + y * sizeof(Unit);
        const uint32_t x = area.x + first; /* Before the row's start, it wraps around. */
        if (x <= count - UNITS) {
            store_sized<WR_VECTOR>(address, gather_vector<Unit>(job, column, number));
        } else if (x + UNITS - 1 < count + UNITS - 1) {
            WR_UNROLL
            for (uint32_t k = 0; k < UNITS; k++)
                if (x + k < count)
                    *global<Unit>(address + k * sizeof(Unit)) =
                        shared_at<Unit>(column + k * job.pitch);
        }
    }
}

template <typename Unit> WR_DEVICE void transpose_planes(const wr_transpose &job)
{
    const uint32_t count = job.planes.coordinates[WR_Y].count;
    uint32_t number = blockIdx.x;
    const uint32_t in_band = take_digit(number, job.band_blocks);
    const uint32_t x = take_digit(number, job.x_blocks) * job.width;
    const uint32_t y =
        (take_digit(number, job.bands) * job.band_blocks.value + in_band) * job.height;
    if (y >= count)
        return;
    const rectangle area = {find_plane(job.planes, number), x, y, least(job.height, count - y)};
    read_rectangle<Unit>(job, area);
    __syncthreads();
    write_rectangle<Unit>(job, area);
}

#endif
