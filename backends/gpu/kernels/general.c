#include "backends/gpu/kernels/general.h"

#include "backends/gpu/kernels/tuning.h"
#include "hal/base/arithmetic.h"
#include "hal/base/cpu/item.h"
#include "hal/base/error.h"

#include <inttypes.h>
#include <string.h>

enum {
    MAX_BATCH = 1024,      /* Items whose places fit shared memory well. */
    BALANCED_BATCHES = 16, /* For each block, so that one more or less matters little. */
    /* In one batch. It leaves room in 31 bits for the threads that count past the end. */
    MAX_CELLS = 1 << 30
};

_Static_assert(sizeof(wr_general_header) + sizeof(wr_general_move) +
                       WEIR_MAX_RANK * sizeof(wr_general_axis) + sizeof(wr_items) +
                       WEIR_DESCRIPTOR_MAX_INLINE <=
                   sizeof(wr_general_arguments),
               "any move must fit one launch");

/* How the extents of a move are cut. */
typedef struct cutting {
    uint32_t width;
    bool ragged;
    uint64_t extent_cells;
    uint64_t item_cells;
} cutting;

/* The most bytes by which an extent can begin after an aligned vector of the destination. */
static uint64_t largest_lead(const weir_descriptor_move *move)
{
    uint64_t steps = move->placement == WEIR_PLACE_ONCE ? WR_VECTOR : move->alignment;
    for (uint32_t at = 0; at < move->rank; at++)
        steps |= (uint64_t)move->axes[at].dst_stride;
    const uint64_t step = steps & (0 - steps);
    return WR_VECTOR - step + (move->placement == WEIR_PLACE_ONCE ? move->dst.address % step : 0);
}

static cutting cut_into_cells(const weir_descriptor_move *move)
{
    const uint64_t extent = (uint64_t)move->extent;
    cutting cells = {.width = move->alignment};
    if (move->kind == WEIR_DESCRIPTOR_STORE)
        cells.width = WR_MIN(cells.width, (uint32_t)sizeof(uint64_t));
    else
        cells.ragged = cells.width < WR_VECTOR && extent >= (uint64_t)WR_RAGGED_CELLS * cells.width;
    if (cells.ragged) {
        cells.width = WR_VECTOR;
        cells.extent_cells = WR_EDGE_CELLS + (largest_lead(move) + extent) / WR_VECTOR;
    } else {
        cells.extent_cells = wr_divide_up(extent, cells.width);
    }
    cells.item_cells = cells.extent_cells;
    for (uint32_t at = 0; at < move->rank; at++)
        cells.item_cells *= (uint64_t)move->axes[at].count;
    return cells;
}

static uint64_t largest_batch(const wr_general_queue *queue, const weir_descriptor_move *move)
{
    return move->placement == WEIR_PLACE_PIECES ? queue->threads : MAX_BATCH;
}

/* A task has more rounds, to spread its look-ups over, as long as there are tasks enough. */
static uint64_t cells_of_task(const wr_general_queue *queue, const weir_descriptor_move *move,
                              const wr_general_move *packed, uint64_t most_rounds)
{
    const uint64_t cells =
        (uint64_t)move->count * (uint64_t)move->view_count * packed->item_cells.value;
    const uint64_t round = (uint64_t)queue->threads * WR_DEPTH;
    const uint64_t tasks = (uint64_t)queue->launcher->kernels->multiprocessors * WR_TASKS_EACH;
    return round * WR_MAX(1, WR_MIN(cells / (round * tasks), most_rounds));
}

/* Many blocks each take a small task, and the device balances them. */
static void size_many_tasks(const wr_general_queue *queue, const weir_descriptor_move *move,
                            wr_general_move *packed)
{
    const uint64_t multiprocessors = queue->launcher->kernels->multiprocessors;
    const uint64_t items = (uint64_t)move->count * (uint64_t)move->view_count;
    const uint64_t item_cells = packed->item_cells.value;
    const uint64_t task_cells =
        cells_of_task(queue, move, packed, packed->placed ? WR_TASK_ROUNDS : 1);
    uint64_t batch = WR_MIN(task_cells / item_cells, wr_divide_up(items, multiprocessors));
    batch = WR_MIN(batch, largest_batch(queue, move));
    packed->batch = (uint32_t)WR_MAX(batch, 1);
    packed->parts = (uint32_t)wr_divide_up(item_cells, task_cells);
}

/*
 * A few blocks leave the bus idle whenever they stop to look items up. So their batches are large,
 * and unless there are enough of those to balance, all blocks share each.
 */
static void size_few_tasks(const wr_general_queue *queue, const weir_descriptor_move *move,
                           wr_general_move *packed)
{
    const uint64_t blocks = queue->launcher->block_limit;
    const uint64_t item_cells = packed->item_cells.value;
    uint64_t batch = largest_batch(queue, move);
    batch = WR_MIN(WR_MIN(batch, (uint64_t)move->count), MAX_CELLS / item_cells);
    const uint64_t batches =
        wr_divide_up((uint64_t)move->count, batch) * (uint64_t)move->view_count;
    const uint64_t rounds = wr_divide_up(batch * item_cells, (uint64_t)queue->threads * WR_DEPTH);
    packed->batch = (uint32_t)batch;
    packed->parts = batches >= blocks * BALANCED_BATCHES ? 1 : (uint32_t)WR_MIN(rounds, blocks);
}

/* From one item to the next; 0 if only a table or a program knows. */
static uint64_t item_step(const weir_descriptor_side *side)
{
    return wr_magnitude(side->item_stride + side->pages.outer_stride);
}

static bool interleaves(const weir_descriptor_side *side, int64_t row_stride)
{
    const uint64_t step = item_step(side);
    return step != 0 && step < WR_MIN(wr_magnitude(row_stride), WR_COLUMN_BYTES);
}

bool wr_general_takes_columns(const wr_launcher *launcher, const weir_descriptor_move *move)
{
    const weir_descriptor_axis *rows = move->axes;
    if (launcher->block_limit != 0 || move->kind != WEIR_DESCRIPTOR_COPY ||
        move->order == WEIR_ORDER_SERIAL || move->count == 1 || move->rank == 0 ||
        move->extent >= WR_COLUMN_BYTES || rows->dst_stride == move->extent)
        return false;
    if (item_step(&move->dst) != 0)
        return interleaves(&move->dst, rows->dst_stride);
    /* Where rows are far apart, to go along an item gains nothing, even if it has no neighbour. */
    return interleaves(&move->src, rows->src_stride) ||
           WR_MIN((uint64_t)rows->dst_stride, wr_magnitude(rows->src_stride)) >= WR_COLUMN_BYTES;
}

/* A task is a few rows of many columns. */
static void size_columns(const wr_general_queue *queue, const weir_descriptor_move *move,
                         wr_general_move *packed)
{
    const uint64_t most = WR_MIN(queue->threads, MAX_CELLS / packed->item_cells.value);
    const uint64_t batches = wr_divide_up((uint64_t)move->count, most);
    packed->batch = (uint32_t)wr_divide_up((uint64_t)move->count, batches);
    packed->across = wr_divisor_of(packed->batch);
    packed->parts = (uint32_t)wr_divide_up((uint64_t)packed->batch * packed->item_cells.value,
                                           cells_of_task(queue, move, packed, WR_COLUMN_ROUNDS));
}

/* Sets how many items a task takes, and how many tasks share them. */
static void size_tasks(const wr_general_queue *queue, const weir_descriptor_move *move,
                       wr_general_move *packed)
{
    if (queue->serial)
        packed->batch = packed->parts = 1;
    else if (queue->launcher->block_limit)
        size_few_tasks(queue, move, packed);
    else if (wr_general_takes_columns(queue->launcher, move))
        size_columns(queue, move, packed);
    else
        size_many_tasks(queue, move, packed);
    packed->batches = wr_divide_up((uint64_t)move->count, packed->batch);
}

static void describe(const weir_descriptor_move *move, const cutting *cells,
                     wr_general_move *packed)
{
    *packed = (wr_general_move){
        .dst = move->dst.address,
        .src = move->src.address,
        .extent = move->extent,
        .item_cells = wr_divisor_of(cells->item_cells),
        .extent_cells = wr_divisor_of(cells->extent_cells),
        .job = (uint8_t)move->kind,
        .width = (uint8_t)cells->width,
        .rank = (uint8_t)move->rank,
        .placed = move->placement != WEIR_PLACE_ONCE,
        .ragged = cells->ragged,
        .cell_bytes = (float)move->extent / (float)cells->extent_cells,
    };
    if (move->placement == WEIR_PLACE_PIECES) /* Their cells are not known, but none holds more. */
        packed->cell_bytes = (float)cells->width;
    if (move->kind == WEIR_DESCRIPTOR_COPY)
        return;
    packed->pattern_size = wr_divisor_of(move->pattern_size);
    unsigned char *pattern = (unsigned char *)packed->pattern;
    for (size_t at = 0; at < sizeof packed->pattern; at++)
        pattern[at] =
            at < move->pattern_size ? move->pattern[at] : pattern[at - move->pattern_size];
}

static void append(wr_general_queue *queue, const void *data, size_t size)
{
    memcpy(queue->arguments.bytes + queue->size, data, size);
    queue->size += size;
}

/* Queues a move whose items have at most MAX_CELLS. */
static weir_status pack(wr_general_queue *queue, const weir_descriptor_move *move,
                        const cutting *cells, wr_general_job job)
{
    wr_general_move packed;
    describe(move, cells, &packed);
    size_tasks(queue, move, &packed);
    const size_t items_size = packed.placed ? wr_items_size(move) : 0;
    packed.axes_offset = (uint16_t)(sizeof packed + items_size);
    packed.size = (uint16_t)(packed.axes_offset + move->rank * sizeof(wr_general_axis));
    if (queue->size + packed.size > sizeof queue->arguments)
        WR_TRY(wr_general_flush(queue));

    packed.job = (uint8_t)job;
    packed.first_task = queue->arguments.header.tasks;
    packed.end_task =
        packed.first_task + (uint64_t)move->view_count * packed.batches * packed.parts;
    queue->arguments.header.tasks = packed.end_task;
    const uint32_t shared_bytes = wr_look_up_bytes(move, queue->threads, packed.batch);
    queue->shared_bytes = WR_MAX(queue->shared_bytes, shared_bytes);
    queue->simple = packed.first_task == 0 && !packed.ragged &&
                    (job == WR_GENERAL_COPY || job == WR_GENERAL_REPEAT);

    append(queue, &packed, sizeof packed);
    if (packed.placed)
        wr_pack_items(queue->launcher, move, queue->threads,
                      (void *)(queue->arguments.bytes + queue->size));
    queue->size += items_size;
    for (const weir_descriptor_axis *axis = move->axes; axis < move->axes + move->rank; axis++) {
        const wr_general_axis divided = {axis->dst_stride, axis->src_stride,
                                         wr_divisor_of((uint64_t)axis->count)};
        append(queue, &divided, sizeof divided);
    }
    return WEIR_OK;
}

static wr_general_job job_of(const weir_descriptor_move *move)
{
    const bool repeats = move->kind == WEIR_DESCRIPTOR_FILL && move->alignment == WR_VECTOR &&
                         WR_VECTOR % move->pattern_size == 0;
    return repeats ? WR_GENERAL_REPEAT : (wr_general_job)move->kind;
}

/*
 * Queues a move, in slices of its outermost axis or its extent if it has too many cells. It calls
 * itself at most once for each axis.
 */
static weir_status add_in_slices(wr_general_queue *queue, const weir_descriptor_move *move)
{
    const cutting cells = cut_into_cells(move);
    if (cells.item_cells <= MAX_CELLS)
        return pack(queue, move, &cells, job_of(move));
    if (queue->serial)
        return wr_fail(WEIR_UNSUPPORTED,
                       "items that depend on each other take %" PRIu64
                       " accesses each, and the limit is %d",
                       cells.item_cells, MAX_CELLS);

    weir_descriptor_move slice = *move;
    const weir_descriptor_axis whole =
        move->rank ? move->axes[move->rank - 1] : (weir_descriptor_axis){move->extent, 1, 1};
    int64_t *count = move->rank ? &slice.axes[move->rank - 1].count : &slice.extent;
    int64_t step = (int64_t)(MAX_CELLS / (cells.item_cells / (uint64_t)WR_MAX(whole.count, 1) + 1));
    if (move->rank == 0) /* A slice keeps the alignment and the phase of a pattern. */
        step -= step % ((int64_t)WR_VECTOR * WR_MAX(move->pattern_size, 1));
    if (step <= 1) {
        step = 1;
        slice.rank--;
    }
    for (int64_t first = 0; first < whole.count; first += step) {
        *count = WR_MIN(step, whole.count - first);
        slice.dst.address = move->dst.address + (uint64_t)(first * whole.dst_stride);
        if (move->kind == WEIR_DESCRIPTOR_COPY)
            slice.src.address = move->src.address + (uint64_t)(first * whole.src_stride);
        WR_TRY(add_in_slices(queue, &slice));
    }
    return WEIR_OK;
}

static void empty(wr_general_queue *queue)
{
    queue->shared_bytes = 0;
    queue->size = sizeof queue->arguments.header;
    queue->arguments.header = (wr_general_header){0};
}

void wr_general_begin(wr_general_queue *queue, const wr_launcher *launcher)
{
    queue->launcher = launcher;
    queue->threads = launcher->block_limit ? WR_MAX_THREADS : WR_GENERAL_THREADS;
    queue->serial = false;
    empty(queue);
}

/* The host does not see an atomic as one, so none may take in bytes beside an element there. */
static bool suits_atomics(const wr_general_queue *queue, const weir_descriptor_move *move)
{
    const bool is_remote = queue->launcher->descriptor->flags & WEIR_DESCRIPTOR_REMOTE_DST;
    return wr_move_accumulates(move) && move->alignment == move->extent &&
           (move->alignment >= sizeof(uint32_t) || !is_remote);
}

weir_status wr_general_add(wr_general_queue *queue, const weir_descriptor_move *move)
{
    if (move->order != WEIR_ORDER_SERIAL)
        return add_in_slices(queue, move);
    if (suits_atomics(queue, move)) {
        const weir_descriptor_move operands = wr_move_operands(move);
        return pack(queue, &operands, &(cutting){move->alignment, false, 1, 1},
                    WR_GENERAL_ACCUMULATE);
    }
    /* Only the threads of one block can wait for each other. */
    wr_general_queue alone;
    wr_general_begin(&alone, queue->launcher);
    alone.serial = true;
    WR_TRY(add_in_slices(&alone, move));
    return wr_general_flush(&alone);
}

weir_status wr_general_claim(wr_general_queue *queue, const weir_descriptor_move *move)
{
    /* The pace is for the bytes that the caller moves. */
    weir_descriptor unpaced = *queue->launcher->descriptor;
    unpaced.max_bytes_per_second = 0;
    wr_launcher launcher = *queue->launcher;
    launcher.descriptor = &unpaced;
    wr_general_queue alone;
    wr_general_begin(&alone, &launcher);

    const weir_descriptor_move clear = {
        .kind = WEIR_DESCRIPTOR_FILL,
        .alignment = WR_VECTOR,
        .count = 1,
        .view_count = 1,
        .extent = (int64_t)(wr_claim_count(move) * sizeof(wr_last_writer)),
        .pattern_size = 1,
        .dst.address = move->scratch,
    };
    WR_TRY(add_in_slices(&alone, &clear));
    WR_TRY(wr_general_flush(&alone));

    /* An item has the same destination in every view, and its block plays no part. */
    weir_descriptor_move items = *move;
    items.view_count = 1;
    items.rank = 0;
    WR_TRY(pack(&alone, &items, &(cutting){1, false, 1, 1}, WR_GENERAL_CLAIM));
    return wr_general_flush(&alone);
}

weir_status wr_general_flush(wr_general_queue *queue)
{
    wr_general_header *header = &queue->arguments.header;
    if (header->tasks == 0)
        return WEIR_OK;
    const wr_geometry geometry = {
        .blocks = queue->serial ? 1 : wr_blocks_for(queue->launcher, header->tasks),
        .threads = queue->threads,
        .shared_bytes = queue->shared_bytes,
    };
    header->ticks_per_byte = wr_ticks_per_byte(queue->launcher, geometry.blocks);
    const bool simple = queue->simple && queue->size <= sizeof(wr_simple_arguments);
    const size_t size = simple ? sizeof(wr_simple_arguments) : sizeof(wr_general_arguments);
    memset(queue->arguments.bytes + queue->size, 0, size - queue->size);
    WR_TRY(wr_launch_copy(queue->launcher, simple ? WR_KERNEL_SIMPLE : WR_KERNEL_GENERAL, geometry,
                          &queue->arguments, size));
    empty(queue);
    return WEIR_OK;
}
