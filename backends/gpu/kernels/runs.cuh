/*
 * The run kernel, which can make any move. It goes straight from source to destination, in the
 * destination's order, and so is at its best where runs are long.
 */
#ifndef WEIR_GPU_KERNELS_RUNS_CUH
#define WEIR_GPU_KERNELS_RUNS_CUH

#include "backends/gpu/kernels/items.cuh"
#include "backends/gpu/kernels/slots.cuh"

/* The items of a task. */
struct batch {
    wr_place *places;
    uint32_t count;
    uint32_t slots;
    bool pieces;
};

WR_DEVICE const wr_run_axis *axes_of(const wr_run_move &move)
{
    return (const wr_run_axis *)(&move + 1);
}

WR_DEVICE uint32_t slots_in_piece(const wr_run_move &move, const wr_place &piece)
{
    const uint32_t before = move.ragged ? piece.dst % WR_VECTOR : 0;
    return (before + piece.size + move.width - 1) >> (__ffs(move.width) - 1);
}

WR_DEVICE uint32_t count_piece_slots(const wr_run_move &move, const batch &pieces)
{
    if (threadIdx.x < pieces.count) {
        uint32_t end = 0;
        for (uint32_t at = 0; at <= threadIdx.x; at++)
            end += slots_in_piece(move, pieces.places[at]);
        pieces.places[threadIdx.x].end = end;
    }
    __syncthreads();
    return pieces.places[pieces.count - 1].end;
}

WR_DEVICE batch open_batch(const wr_run_move &move, uint64_t number)
{
    batch work = {(wr_place *)shared_memory(), 1, move.item_slots.value, false};
    if (!move.placed)
        return work;
    const wr_items &items = *(const wr_items *)(axes_of(move) + move.rank);
    const uint64_t view = number < move.batches ? 0 : number / move.batches;
    const uint64_t first = (number - view * move.batches) * move.batch;
    work.count = (uint32_t)least<uint64_t>(move.batch, items.count - first);
    work.pieces = items.placement == WEIR_PLACE_PIECES;
    place_items(items, view, first, work.count, move.job == WR_RUN_CLAIM, work.places);
    work.slots = work.pieces ? count_piece_slots(move, work) : work.slots * work.count;
    return work;
}

/* Returns the piece that a slot of the batch is in, and makes `index` count from its start. */
WR_DEVICE uint32_t find_piece(const batch &work, uint32_t &index)
{
    uint32_t low = 0;
    uint32_t start = 0;
    for (uint32_t high = work.count - 1; low < high;) {
        const uint32_t middle = (low + high) / 2;
        const uint32_t end = work.places[middle].end;
        if (index < end) {
            high = middle;
        } else {
            low = middle + 1;
            start = end;
        }
    }
    index -= start;
    return low;
}

/* Finds the item of a slot, and leaves its number in the item as its index. */
WR_DEVICE slot find_item(const wr_run_move &move, const batch &work, uint32_t number)
{
    slot found = {move.dst, move.src, number, 0, number < work.slots};
    if (!move.placed || !found.live)
        return found;
    if (work.pieces) {
        found.item = find_piece(work, found.index);
    } else {
        found.item = number;
        found.index = take_digit(found.item, move.item_slots);
    }
    const wr_place &place = work.places[found.item];
    found.dst += place.dst;
    found.src += place.src;
    found.live = place.size != 0;
    return found;
}

/* Finds this thread's slots, of those from `first` on. */
template <int COUNT>
WR_DEVICE void find_slots(const wr_run_move &move, const batch &work, uint32_t first,
                          slot (&slots)[COUNT])
{
    WR_UNROLL
    for (int k = 0; k < COUNT; k++)
        slots[k] = find_item(move, work, first + k * blockDim.x + threadIdx.x);
    if (move.rank == 0)
        return;

    uint32_t runs[COUNT];
    WR_UNROLL
    for (int k = 0; k < COUNT; k++) {
        runs[k] = slots[k].index;
        slots[k].index = take_digit(runs[k], move.run_slots);
    }
    WR_NO_UNROLL
    for (uint32_t at = 0; at < move.rank; at++) {
        const wr_run_axis axis = axes_of(move)[at];
        WR_UNROLL
        for (int k = 0; k < COUNT; k++) {
            const uint64_t digit = take_digit(runs[k], axis.count);
            slots[k].dst += digit * axis.dst_stride;
            slots[k].src += digit * axis.src_stride;
        }
    }
}

WR_DEVICE void copy_ragged(const wr_run_move &move, const batch &work,
                           const slot (&slots)[WR_DEPTH])
{
    vector_part parts[WR_DEPTH];
    window windows[WR_DEPTH];
    WR_UNROLL
    for (int k = 0; k < WR_DEPTH; k++) {
        const slot &mine = slots[k];
        const uint64_t start = move.src + (move.placed ? work.places[mine.item].src : 0);
        const int64_t run = work.pieces ? work.places[mine.item].size : move.run;
        const bounds readable = {start + move.readable[0],
                                 start + (work.pieces ? run : move.readable[1])};
        parts[k] = part_of(mine, run);
        windows[k] = load_window(mine.src + (parts[k].address - mine.dst), parts[k], readable);
    }
    WR_UNROLL
    for (int k = 0; k < WR_DEPTH; k++)
        store_part(parts[k], realign(windows[k].low, windows[k].high, windows[k].shift));
}

/* Does WR_DEPTH slots for each thread. */
WR_DEVICE void do_round(const wr_run_move &move, const batch &work, uint32_t first)
{
    if (move.job == WR_RUN_COPY) {
        slot slots[WR_DEPTH];
        find_slots(move, work, first, slots);
        if (move.ragged)
            copy_ragged(move, work, slots);
        else
            copy_aligned(slots, move.width);
    } else if (move.job != WR_RUN_CLAIM) {
        WR_NO_UNROLL
        for (uint32_t k = 0; k < WR_DEPTH; k++) {
            slot slots[1];
            find_slots(move, work, first + k * blockDim.x, slots);
            write_pattern(move, slots[0]);
        }
    }
}

WR_DEVICE void do_task(const wr_run_move &move, uint64_t task, float ticks_per_slot, pace &block)
{
    const uint64_t number = move.parts == 1 ? task : task / move.parts;
    const uint32_t part = (uint32_t)(task - number * move.parts);
    const batch work = open_batch(move, number);
    const uint32_t round = blockDim.x * WR_DEPTH;
    for (uint32_t first = part * round; first < work.slots; first += move.parts * round) {
        begin_work(block, ticks_per_slot * (float)least(round, work.slots - first));
        do_round(move, work, first);
        end_work(block);
    }
}

WR_DEVICE void copy_runs(const void *arguments)
{
    const wr_run_header &header = *(const wr_run_header *)arguments;
    const wr_run_move *move = (const wr_run_move *)(&header + 1);
    pace block = {};
    for (uint64_t task = blockIdx.x;;) {
        while (task >= move->end_task)
            move = (const wr_run_move *)((const char *)move + move->size);
        do_task(*move, task - move->first_task, header.ticks_per_byte * move->slot_bytes, block);
        task += gridDim.x;
        if (task >= header.tasks)
            return;
        /* The places are free again, and the next of serial items sees this one's writes. */
        if (move->placed)
            __syncthreads();
    }
}

#endif
