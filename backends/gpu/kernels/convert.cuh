/*
 * The kernels that convert. One goes straight from source to destination. The other transposes: it
 * decodes a tile into shared memory along the source, and encodes it along the destination.
 */
#ifndef WEIR_GPU_KERNELS_CONVERT_CUH
#define WEIR_GPU_KERNELS_CONVERT_CUH

#include "backends/gpu/kernels/convert_cells.cuh"
#include "backends/gpu/kernels/items.cuh"

/* Where an element is. */
struct element_addresses {
    uint64_t dst;
    uint64_t src;
    uint64_t scale;
};

WR_DEVICE void advance(element_addresses &at, const wr_convert_axis &axis, uint32_t steps)
{
    at.dst += (uint64_t)steps * axis.dst_stride;
    at.src += (uint64_t)steps * axis.src_stride;
    at.scale += (uint64_t)steps * axis.scale_stride;
}

/* A range of the cells of some items. */
struct convert_task {
    element_addresses origin; /* Of their view. */
    const wr_found_item *places;
    uint32_t first;
    uint32_t end;
};

/* All threads of a block call this. */
WR_DEVICE convert_task open_task(const wr_convert_arguments &job, uint64_t number,
                                 wr_found_item *places)
{
    convert_task task = {{job.dst, job.src, job.conversion.scale}, places};
    uint32_t part = (uint32_t)number;
    uint32_t count = 1;
    if (job.placed) {
        const wr_items &items = job.items;
        const uint64_t batch = wr_quotient(number, job.parts, false);
        const uint64_t view = wr_quotient(batch, job.batches, false);
        const uint64_t first = (batch - view * job.batches) * job.batch;
        part = (uint32_t)(number - batch * job.parts);
        count = (uint32_t)least<uint64_t>(job.batch, items.count - first);
        place_items(items, count, compares_items(items) ? (uint32_t)(items.count - first) : count,
                    false, places, [first](uint32_t at) { return first + at; });
        task.origin.dst += view_address(items, items.dst, view);
        task.origin.src += view_address(items, items.src, view);
        task.origin.scale += view * job.conversion.view_stride;
    }
    task.first = part * job.task_cells;
    task.end = least(task.first + job.task_cells, count * job.item_cells.value);
    return task;
}

/* Finds the item of a cell, and leaves the cell's number in that. False if it is not to move. */
WR_DEVICE bool find_block(const wr_convert_arguments &job, const convert_task &task,
                          uint32_t &number, element_addresses &at)
{
    at = task.origin;
    if (number >= task.end || !job.placed)
        return number < task.end;
    const uint32_t item = divide(number, job.item_cells);
    number -= item * job.item_cells.value;
    at.dst += task.places[item].dst;
    at.src += task.places[item].src;
    return task.places[item].size != 0;
}

/* Where a cell's factors are. Finding that apart from the rest keeps it out of the registers while
 * the loads are in flight. */
WR_DEVICE uint64_t find_factors(const wr_convert_arguments &job, const convert_task &task,
                                uint32_t number)
{
    uint64_t address = task.origin.scale;
    WR_NO_UNROLL
    for (uint32_t at = 0; at < job.scale_rank; at++)
        address += (uint64_t)take_digit(number, job.axes[at].count) * job.axes[at].scale_stride;
    return address;
}

/* Does WR_DEPTH cells for each thread. */
template <int COUNT>
WR_DEVICE void convert_round(const wr_convert_arguments &job, const convert_task &task,
                             uint32_t first)
{
    element_addresses cells[WR_DEPTH];
    uint32_t numbers[WR_DEPTH];
    bool live[WR_DEPTH];
    WR_UNROLL
    for (int k = 0; k < WR_DEPTH; k++) {
        numbers[k] = first + k * blockDim.x + opaque<uint32_t>(threadIdx.x);
        live[k] = find_block(job, task, numbers[k], cells[k]);
    }
    WR_NO_UNROLL
    for (uint32_t at = 0; at + 1 < job.rank; at++) {
        const wr_convert_axis axis = job.axes[at];
        WR_UNROLL
        for (int k = 0; k < WR_DEPTH; k++)
            advance(cells[k], axis, take_digit(numbers[k], axis.count));
    }

    uint64_t sources[WR_DEPTH];
    packet packets[WR_DEPTH];
    WR_UNROLL
    for (int k = 0; k < WR_DEPTH; k++) {
        advance(cells[k], job.axes[job.rank - 1], numbers[k]);
        sources[k] = cells[k].src;
        cells[k].dst = opaque(cells[k].dst);
    }
    load_packets<COUNT>(job.src_access, sources, live, packets);
    WR_UNROLL
    for (int k = 0; k < WR_DEPTH; k++) {
        float values[COUNT];
        if (!live[k])
            continue;
        if (COUNT == 1 && job.converter.skips_float) {
            store_packet<1>(job.dst_access, cells[k].dst,
                            packet_of(wr_wide_to_double(&job.converter, low_bits(packets[k]))));
        } else {
            decode(job, packets[k], values);
            if (job.conversion.scales)
                apply_factors(job,
                              find_factors(job, task, opaque(first) + k * blockDim.x + threadIdx.x),
                              values);
            store_packet<COUNT>(job.dst_access, cells[k].dst, encode(job, values));
        }
    }
}

WR_DEVICE void convert_straight(const wr_convert_arguments &job)
{
    const uint32_t round = blockDim.x * WR_DEPTH;
    const uint32_t elements = job.dst_access.elements;
    block_pace block = {};
    for (uint64_t number = blockIdx.x; number < job.tasks; number += gridDim.x) {
        const convert_task task = open_task(job, number, (wr_found_item *)shared_memory());
        for (uint32_t first = task.first; first < task.end; first += round) {
            begin_work(block,
                       job.ticks_per_element * (float)(least(round, task.end - first) * elements));
            if (elements == 8)
                convert_round<8>(job, task, first);
            else if (elements == 4)
                convert_round<4>(job, task, first);
            else
                convert_round<1>(job, task, first);
            end_work(block);
        }
        if (job.placed)
            __syncthreads();
    }
}

/* The part of a tile that is within its block. */
struct convert_tile {
    element_addresses origin;
    uint32_t width;
    uint32_t height;
};

/*
 * Where element (x, y) of a tile waits. Groups of four change places within a row, so that neither
 * the threads that fill a column nor those that empty a row meet in a bank.
 */
WR_DEVICE float *waiting_value(const wr_convert_arguments &job, uint32_t x, uint32_t y)
{
    const uint32_t access = y >> job.src_access_bits;
    return (float *)shared_memory() + (y << job.width_bits) + (x ^ access % 8 * 4 ^ (x >> 3 & 4));
}

template <int COUNT>
WR_DEVICE void fill_tile(const wr_convert_arguments &job, const convert_tile &tile)
{
    const uint32_t height_bits = WR_CONVERT_TILE_BITS - job.width_bits;
    WR_NO_UNROLL
    for (uint32_t first = 0; first < tile.width << height_bits;
         first += blockDim.x * WR_DEPTH * COUNT) {
        /* A block has threads for whole columns, so each thread keeps to its rows. */
        const uint32_t mine = first + opaque<uint32_t>(threadIdx.x) * COUNT;
        const uint32_t y = mine & ((1U << height_bits) - 1);
        const uint32_t x = mine >> height_bits;
        const uint32_t step = blockDim.x * COUNT >> height_bits;
        uint64_t sources[WR_DEPTH];
        bool live[WR_DEPTH];
        packet packets[WR_DEPTH];
        WR_UNROLL
        for (int k = 0; k < WR_DEPTH; k++) {
            live[k] = x + k * step < tile.width && y < tile.height;
            sources[k] = tile.origin.src + (uint64_t)y * job.down.src_stride +
                         (uint64_t)(x + k * step) * job.across.src_stride;
        }
        load_packets<COUNT>(job.src_access, sources, live, packets);
        WR_UNROLL
        for (int k = 0; k < WR_DEPTH; k++) {
            float values[COUNT];
            if (!live[k])
                continue;
            decode(job, packets[k], values);
            float *column = waiting_value(job, opaque(x) + k * step, y);
            WR_UNROLL
            for (int at = 0; at < COUNT; at++)
                column[at << job.width_bits] = values[at];
        }
    }
}

template <int COUNT>
WR_DEVICE void take_values(const wr_convert_arguments &job, uint32_t x, uint32_t y,
                           float (&values)[COUNT])
{
    if constexpr (COUNT == 1)
        values[0] = *waiting_value(job, x, y);
    WR_UNROLL
    for (int at = 0; at + 4 <= COUNT; at += 4) {
        const uint4 four = *(const uint4 *)waiting_value(job, x + at, y);
        values[at] = wr_float_of(four.x);
        values[at + 1] = wr_float_of(four.y);
        values[at + 2] = wr_float_of(four.z);
        values[at + 3] = wr_float_of(four.w);
    }
}

template <int COUNT>
WR_DEVICE void empty_tile(const wr_convert_arguments &job, const convert_tile &tile)
{
    const uint32_t mine = opaque<uint32_t>(threadIdx.x) * COUNT;
    const uint32_t x = mine & ((1U << job.width_bits) - 1);
    const uint32_t step = blockDim.x * COUNT >> job.width_bits;
    element_addresses column = tile.origin;
    advance(column, job.across, x);
    WR_NO_UNROLL
    for (uint32_t y = mine >> job.width_bits; x < tile.width && y < tile.height; y += step) {
        element_addresses at = column;
        float values[COUNT];
        advance(at, job.down, y);
        take_values(job, x, y, values);
        if (job.conversion.scales)
            apply_factors(job, at.scale, values);
        store_packet<COUNT>(job.dst_access, at.dst, encode(job, values));
    }
}

/* The tile of an item that is skipped is empty. */
WR_DEVICE convert_tile find_tile(const wr_convert_arguments &job, const convert_task &task)
{
    const uint32_t height_bits = WR_CONVERT_TILE_BITS - job.width_bits;
    convert_tile tile = {};
    uint32_t number = task.first;
    if (!find_block(job, task, number, tile.origin))
        return tile;
    WR_NO_UNROLL
    for (uint32_t at = 0; at < job.rank; at++) {
        const uint32_t digit = take_digit(number, job.axes[at].count);
        advance(tile.origin, job.axes[at], digit);
        if (at == 0)
            tile.width =
                least(1U << job.width_bits, job.across.count.value - (digit << job.width_bits));
        else if (at == 1)
            tile.height = least(1U << height_bits, job.down.count.value - (digit << height_bits));
    }
    return tile;
}

WR_DEVICE void convert_tiles(const wr_convert_arguments &job)
{
    wr_found_item *places = (wr_found_item *)(shared_memory() + WR_CONVERT_TILE_BYTES);
    block_pace block = {};
    for (uint64_t number = blockIdx.x; number < job.tasks; number += gridDim.x) {
        const convert_tile tile = find_tile(job, open_task(job, number, places));
        begin_work(block, job.ticks_per_element * (float)(tile.width * tile.height));
        if (job.src_access.elements == 8)
            fill_tile<8>(job, tile);
        else if (job.src_access.elements == 4)
            fill_tile<4>(job, tile);
        else
            fill_tile<1>(job, tile);
        __syncthreads();
        if (job.dst_access.elements == 8)
            empty_tile<8>(job, tile);
        else if (job.dst_access.elements == 4)
            empty_tile<4>(job, tile);
        else
            empty_tile<1>(job, tile);
        end_work(block);
        if (number + gridDim.x < job.tasks)
            __syncthreads();
    }
}

#endif
