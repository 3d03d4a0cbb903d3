/*
 * The general kernel, which can make any move. It goes straight from source to destination, in the
 * destination's order, and so is at its best where extents are long.
 */
#ifndef WEIR_GPU_KERNELS_GENERAL_CUH
#define WEIR_GPU_KERNELS_GENERAL_CUH

#include "backends/gpu/kernels/cells.cuh"
#include "backends/gpu/kernels/items.cuh"

/* The items of a task. */
struct item_batch {
    uint64_t dst; /* Of their view. */
    uint64_t src;
    wr_found_item *places;
    uint32_t count;
    uint32_t cells;
    bool pieces;
};

WR_DEVICE const wr_general_axis *axes_of(const wr_general_move &move)
{
    return (const wr_general_axis *)((const char *)&move + move.axes_offset);
}

WR_DEVICE uint32_t cells_in_piece(const wr_general_move &move, const wr_found_item &piece)
{
    if (move.ragged)
        return WR_EDGE_CELLS + (piece.dst % WR_VECTOR + piece.size) / WR_VECTOR;
    return piece.size >> (__ffs(move.width) - 1);
}

/* Sets the `end` of each piece, and returns the last. There is a thread for each. */
WR_DEVICE uint32_t count_piece_cells(const wr_general_move &move, const item_batch &pieces)
{
    const uint32_t mine = threadIdx.x;
    uint32_t end = mine < pieces.count ? cells_in_piece(move, pieces.places[mine]) : 0;
    WR_NO_UNROLL
    for (uint32_t summed = 1;; summed *= 2) {
        if (mine < pieces.count)
            pieces.places[mine].end = end;
        __syncthreads();
        if (summed >= pieces.count)
            return pieces.places[pieces.count - 1].end;
        if (mine < pieces.count && mine >= summed)
            end += pieces.places[mine - summed].end;
        __syncthreads();
    }
}

WR_DEVICE item_batch open_batch(const wr_general_move &move, uint64_t number)
{
    item_batch work = {
        move.dst, move.src, (wr_found_item *)shared_memory(), 1, move.item_cells.value, false};
    if (!move.placed)
        return work;
    const wr_items &items = *(const wr_items *)(&move + 1);
    const uint64_t view = number < move.batches ? 0 : wr_quotient(number, move.batches, false);
    const uint64_t first = (number - view * move.batches) * move.batch;
    work.dst += view_address(items, items.dst, view);
    work.src += view_address(items, items.src, view);
    work.count = (uint32_t)least<uint64_t>(move.batch, items.count - first);
    work.pieces = items.placement == WEIR_PLACE_PIECES;
    const uint32_t known = compares_items(items) ? (uint32_t)(items.count - first) : work.count;
    place_items(items, work.count, known, move.job == WR_GENERAL_CLAIM, work.places,
                [first](uint32_t at) { return first + at; });
    work.cells = work.pieces ? count_piece_cells(move, work) : work.cells * work.count;
    if (move.across.value != 0)
        work.cells = move.item_cells.value * move.batch;
    return work;
}

WR_DEVICE uint32_t first_cell_of(const item_batch &work, uint32_t piece)
{
    return piece == 0 ? 0 : work.places[piece - 1].end;
}

/* Returns the piece that a cell of the batch is in. The guess is right if all are of one size. */
WR_DEVICE uint32_t find_piece(const item_batch &work, uint32_t number, uint32_t guess)
{
    if (guess < work.count && first_cell_of(work, guess) <= number &&
        number < work.places[guess].end)
        return guess;
    uint32_t low = 0;
    for (uint32_t high = work.count - 1; low < high;) {
        const uint32_t middle = (low + high) / 2;
        if (number < work.places[middle].end)
            high = middle;
        else
            low = middle + 1;
    }
    return low;
}

/* Finds the item of a cell, and leaves its number in the item as its index. */
WR_DEVICE cell find_item(const wr_general_move &move, const item_batch &work, uint32_t number)
{
    cell found = {work.dst, work.src, number, 0, number < work.cells};
    if (!found.live)
        return found;
    if (move.across.value != 0) {
        const uint32_t in_extent = take_digit(found.index, move.extent_cells);
        found.item = take_digit(found.index, move.across);
        found.index = found.index * move.extent_cells.value + in_extent;
        found.live = found.item < work.count;
        if (!found.live)
            return found;
    } else {
        found.item = number;
        found.index = take_digit(found.item, move.item_cells);
    }
    if (work.pieces) {
        found.item = find_piece(work, number, found.item);
        found.index = number - first_cell_of(work, found.item);
    }
    const wr_found_item &place = work.places[found.item];
    found.dst += place.dst;
    found.src += place.src;
    found.live = place.size != 0;
    return found;
}

/* Finds this thread's cells, of those from `first` on. */
template <int COUNT>
WR_DEVICE void find_cells(const wr_general_move &move, const item_batch &work, uint32_t first,
                          cell (&cells)[COUNT])
{
    if (work.count == 1 && move.across.value == 0) {
        const wr_found_item place = move.placed ? work.places[0] : wr_found_item{0, 0, 1, 0};
        const uint32_t end = place.size != 0 ? work.cells : 0;
        WR_UNROLL
        for (int k = 0; k < COUNT; k++) {
            const uint32_t number = first + k * blockDim.x + threadIdx.x;
            cells[k] = {work.dst + place.dst, work.src + place.src, number, 0, number < end};
        }
    } else {
        WR_UNROLL
        for (int k = 0; k < COUNT; k++)
            cells[k] = find_item(move, work, first + k * blockDim.x + threadIdx.x);
    }
    if (move.rank == 0)
        return;

    uint32_t extents[COUNT];
    WR_UNROLL
    for (int k = 0; k < COUNT; k++) {
        extents[k] = cells[k].index;
        cells[k].index = take_digit(extents[k], move.extent_cells);
    }
    WR_NO_UNROLL
    for (uint32_t at = 0; at < move.rank; at++) {
        const wr_general_axis axis = axes_of(move)[at];
        WR_UNROLL
        for (int k = 0; k < COUNT; k++) {
            const uint64_t digit = take_digit(extents[k], axis.count);
            cells[k].dst += digit * axis.dst_stride;
            cells[k].src += digit * axis.src_stride;
        }
    }
}

WR_DEVICE void copy_ragged(const wr_general_move &move, const item_batch &work,
                           const cell (&cells)[WR_DEPTH])
{
    ragged_copy copies[WR_DEPTH];
    WR_UNROLL
    for (int k = 0; k < WR_DEPTH; k++)
        copies[k] =
            load_ragged(cells[k], work.pieces ? work.places[cells[k].item].size : move.extent);
    WR_UNROLL
    for (const ragged_copy &copy : copies)
        store_ragged(copy);
}

/* Works on the aligned word that holds the element. If an operand leaves an outdated value as it
 * is, it also leaves every later one. */
template <typename Word>
WR_DEVICE void accumulate_in(weir_descriptor_accumulation how, uint32_t width, const cell &mine)
{
    Word *word = global<Word>(mine.dst / sizeof(Word) * sizeof(Word));
    if (how.opcode == WEIR_OP_ADD && width == sizeof(Word)) {
        atomicAdd(word, (Word)mine.src);
        return;
    }
    const uint32_t shift = mine.dst % sizeof(Word) * 8;
    const Word mask = (Word)-1 >> (sizeof(Word) - width) * 8 << shift;
    for (Word found = *word;;) {
        const Word before = found;
        const Word element = (Word)wr_accumulate(how.opcode, how.bits, how.is_signed != 0,
                                                 (before & mask) >> shift, (int64_t)mine.src);
        const Word after = (before & ~mask) | (element << shift & mask);
        if (after == before || (found = atomicCAS(word, before, after)) == before)
            return;
    }
}

WR_DEVICE void accumulate_cell(const wr_general_move &move, const cell &mine)
{
    const weir_descriptor_accumulation how = ((const wr_items *)(&move + 1))->program.accumulation;
    if (move.width == sizeof(unsigned long long))
        accumulate_in<unsigned long long>(how, move.width, mine);
    else
        accumulate_in<uint32_t>(how, move.width, mine);
}

/* Does WR_DEPTH cells for each thread. */
template <bool SIMPLE>
WR_DEVICE void do_round(const wr_general_move &move, const item_batch &work, uint32_t first)
{
    if (SIMPLE || move.job == WR_GENERAL_COPY || move.job == WR_GENERAL_REPEAT) {
        cell cells[WR_DEPTH];
        find_cells(move, work, first, cells);
        if (move.job == WR_GENERAL_REPEAT)
            repeat_vector(move, cells);
        else if (SIMPLE || !move.ragged)
            copy_aligned(cells, move.width);
        else
            copy_ragged(move, work, cells);
    } else if (move.job != WR_GENERAL_CLAIM) {
        WR_NO_UNROLL
        for (uint32_t k = 0; k < WR_DEPTH; k++) {
            cell cells[1];
            find_cells(move, work, first + k * blockDim.x, cells);
            if (move.job != WR_GENERAL_ACCUMULATE)
                fill_cell(move, cells[0]);
            else if (cells[0].live)
                accumulate_cell(move, cells[0]);
        }
    }
}

template <bool SIMPLE>
WR_DEVICE void do_task(const wr_general_header &header, const wr_general_move &move, uint64_t task,
                       block_pace &block)
{
    uint64_t number = move.parts == 1 ? task : wr_quotient(task, move.parts, false);
    uint32_t part = (uint32_t)(task - number * move.parts);
    if (move.across.value != 0) {
        /* Tasks that run together take the same rows, which then stay in the cache. */
        const uint64_t batches = wr_quotient(move.end_task - move.first_task, move.parts, false);
        part = (uint32_t)wr_quotient(task, batches, false);
        number = task - part * batches;
    }
    const item_batch work = open_batch(move, number);
    const uint32_t round = blockDim.x * WR_DEPTH;
    for (uint32_t first = part * round; first < work.cells; first += move.parts * round) {
        const float bytes = move.cell_bytes * (float)least(round, work.cells - first);
        begin_work(block, header.ticks_per_byte * bytes);
        do_round<SIMPLE>(move, work, first);
        end_work(block);
    }
}

/*
 * A SIMPLE launch has one move, whose cells are aligned and copied, or all filled alike. That is
 * the usual case, and without the others the kernel starts sooner and keeps more loads in flight.
 */
template <bool SIMPLE> WR_DEVICE void copy_general(const void *arguments)
{
    const wr_general_header &header = *(const wr_general_header *)arguments;
    const wr_general_move *move = (const wr_general_move *)(&header + 1);
    block_pace block = {};
    for (uint32_t turn = 0;; turn++) {
        const uint64_t task = (uint64_t)opaque(turn) * gridDim.x + blockIdx.x;
        while (!SIMPLE && task >= move->end_task)
            move = (const wr_general_move *)((const char *)move + move->size);
        do_task<SIMPLE>(header, *move, task - move->first_task, block);
        if ((uint64_t)(turn + 1) * gridDim.x + blockIdx.x >= header.tasks)
            return;
        /* The places are free again, and the next of serial items sees this one's writes. */
        if (move->placed)
            __syncthreads();
    }
}

#endif
