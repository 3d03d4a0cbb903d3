/*
 * The tile kernel, for blocks whose extents are short. A tile passes through shared memory, so that
 * it is read in the source's order and written in the destination's, both in whole aligned
 * accesses. All tiles have one shape, so a thread works out its part once, and then does it for
 * many: while it writes one tile, its loads of the next are under way.
 */
#ifndef WEIR_GPU_KERNELS_TILES_CUH
#define WEIR_GPU_KERNELS_TILES_CUH

#include "backends/gpu/kernels/items.cuh"
#include "backends/gpu/kernels/tile_load.cuh"
#include "backends/gpu/kernels/tile_store.cuh"

/* A task of this block, or the last of all. Tiles that follow each other thus run side by side. */
WR_DEVICE uint32_t nth_task(const wr_tiles &tiles, uint32_t number)
{
    return (uint32_t)least((uint64_t)number * gridDim.x + blockIdx.x, tiles.tasks - 1);
}

WR_DEVICE bounds readable_of(const wr_tiles &tiles, const wr_origin &origin)
{
    return {origin.item_src + tiles.readable[0], origin.item_src + tiles.readable[1]};
}

WR_DEVICE wr_origin find_origin(const wr_tiles &tiles, uint32_t tile, const wr_found_item &place)
{
    const uint64_t src = tiles.src + place.src;
    wr_origin origin = {tiles.dst + place.dst, src, src, place.size != 0, false};
    WR_NO_UNROLL
    for (uint32_t at = 0; at < tiles.grid_rank; at++) {
        const wr_grid_axis &axis = tiles.grid[at];
        const uint64_t start = least((uint64_t)take_digit(tile, axis.count) * axis.step, axis.last);
        origin.dst += start * axis.dst_stride;
        origin.src += start * axis.src_stride;
    }
    const uint64_t first = (origin.src + tiles.tile_span[0]) / WR_VECTOR * WR_VECTOR;
    const uint64_t end = (origin.src + tiles.tile_span[1] + WR_VECTOR - 1) / WR_VECTOR * WR_VECTOR;
    origin.at_an_end = !within(readable_of(tiles, origin), first, end);
    return origin;
}

/* Lists the origins of this block's next tasks. Look-ups borrow the tile's memory. */
WR_DEVICE void list_origins(const wr_tiles &tiles, uint32_t first, wr_origin *origins)
{
    const wr_items &items = tiles.items;
    uint32_t item = nth_task(tiles, first + threadIdx.x);
    const uint32_t tile = take_digit(item, tiles.item_tiles);
    wr_found_item place = {0, 0, 1, 0};
    if (tiles.placed) {
        const uint32_t view = item / (uint32_t)items.count;
        item -= view * (uint32_t)items.count;
        const bool all = compares_items(items);
        const uint32_t count = all ? (uint32_t)items.count : (uint32_t)WR_ORIGINS;
        wr_found_item *places = &shared_at<wr_found_item>(0);
        place_items(items, count, count, false, places, [&](uint32_t at) {
            const uint32_t other = nth_task(tiles, first + at);
            return all ? at : divide(other, tiles.item_tiles) % (uint32_t)items.count;
        });
        if (threadIdx.x < WR_ORIGINS)
            place = places[all ? item : threadIdx.x];
        place.dst += view_address(items, items.dst, view);
        place.src += view_address(items, items.src, view);
    }
    if (threadIdx.x < WR_ORIGINS)
        origins[threadIdx.x] = find_origin(tiles, tile, place);
}

WR_DEVICE void load_tile(const wr_tiles &tiles, chunk (&chunks)[WR_DEPTH], const wr_origin &origin)
{
    if (!origin.moves)
        return;
    if (origin.at_an_end)
        load_chunks_within(tiles, chunks, origin.src, readable_of(tiles, origin));
    else
        load_chunks(tiles, chunks, origin.src);
}

WR_DEVICE void copy_listed(const wr_tiles &tiles, const wr_origin *origins, uint32_t count,
                           block_pace &block)
{
    chunk chunks[WR_DEPTH];
    find_chunks(tiles, chunks);
    const uint32_t seat = find_seat(tiles);
    __syncthreads();
    WR_NO_UNROLL
    for (uint32_t next = 0;; next++) {
        WR_UNROLL
        for (chunk &mine : chunks) {
            mine.offset = opaque(mine.offset);
            mine.starts = opaque(mine.starts);
        }
        if (next < count)
            load_tile(tiles, chunks, origins[next]);
        if (next == 0) {
            list_rows(tiles);
            list_columns(tiles);
        } else {
            __syncthreads();
            begin_work(block, tiles.ticks_per_tile);
            if (origins[next - 1].moves)
                store_tile(tiles, opaque(seat), origins[next - 1].dst);
            end_work(block);
            __syncthreads();
        }
        if (next == count)
            return;
        share_chunks(tiles, chunks, origins[next].src);
    }
}

WR_DEVICE void copy_tiles(const wr_tiles &tiles)
{
    wr_origin *origins = &shared_at<wr_origin>(tiles.origins_offset);
    block_pace block = {};
    const uint32_t count = divide((uint32_t)tiles.tasks - blockIdx.x - 1, tiles.blocks) + 1;
    for (uint32_t first = 0; first < count; first += WR_ORIGINS) {
        list_origins(tiles, first, origins);
        copy_listed(tiles, origins, least<uint32_t>(count - first, WR_ORIGINS), block);
    }
}

#endif
