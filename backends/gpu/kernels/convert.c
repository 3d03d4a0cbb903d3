#include "backends/gpu/kernels/convert.h"

#include "backends/gpu/kernels/convert_arguments.h"
#include "backends/gpu/kernels/general.h"
#include "backends/gpu/kernels/tuning.h"
#include "hal/base/arithmetic.h"
#include "hal/base/cpu/item.h"
#include "hal/base/error.h"

enum {
    MAX_ELEMENTS = 1 << 30, /* Of a block in one launch, so that 31 bits can count past the end. */
    MAX_ACCESS = 8,         /* Elements. */
    MIN_ACCESS = 4,         /* Elements, unless it is one. */
    LONG_ROW = 4096,        /* Its odd end is worth a launch of its own. */
    FOLDED_ROW = 256,       /* Elements. Patches take a single long row as many of these, */
    FOLDED_COUNT = 1 << 21, /* and from this many in all the rest is worth a launch of its own. */
    /* Patches of one block that lie side by side: along rows, and where they transpose. */
    ROW_PATCHES = 32,
    MIN_ROW_PATCHES = 8,
    SQUARE_PATCHES = 4,
    MIN_TILE_SIDE = 16, /* With less, neighbouring threads share sectors without a tile. */
    SHORT_SIDE_BITS = WR_CONVERT_TILE_BITS / 2,
    MAX_BATCH = 1024,
    /* A few blocks leave the bus idle while they look items up, so their tasks are long, */
    LIMITED_ROUNDS = 16,
    /* as long as each block or multiprocessor still gets this many. */
    TASKS_EACH = 8
};

_Static_assert(sizeof(wr_convert_arguments) <= WR_LONG_ARGUMENTS, "a launch must hold them");

/* The low bits of where the rows along `axis` begin on one side. */
static uint64_t row_bits(const weir_descriptor_move *move, bool dst, uint32_t axis)
{
    /* The alignment is that of the worse side, which may be less than an element of the other. */
    const uint64_t address = dst ? move->dst.address : move->src.address;
    uint64_t bits = move->placement == WEIR_PLACE_ONCE ? address : move->alignment;
    for (uint32_t other = 0; other < move->rank; other++)
        if (other != axis)
            bits |= (uint64_t)(dst ? move->axes[other].dst_stride : move->axes[other].src_stride);
    return bits;
}

/* The widest access along `axis`, of at most so many elements, that one side allows. */
static wr_convert_access access_of(const weir_descriptor_move *move, bool dst, uint32_t axis,
                                   uint32_t most)
{
    const weir_descriptor_axis *along = &move->axes[axis];
    const uint32_t size = dst ? move->conversion.dst_size : move->conversion.src_size;
    const int64_t stride = dst ? along->dst_stride : along->src_stride;
    const uint64_t bits = row_bits(move, dst, axis);
    for (uint32_t count = WR_MIN(most, WR_VECTOR / size); count >= MIN_ACCESS; count /= 2)
        if (stride == size && along->count % count == 0 && bits % ((uint64_t)count * size) == 0)
            return (wr_convert_access){(uint8_t)count, (uint8_t)(count * size)};
    return (wr_convert_access){1, (uint8_t)size, (bits | (uint64_t)stride) % size != 0};
}

/* Without a tile between them, both sides take as many elements at once. */
static uint32_t common_access(const weir_descriptor_move *move)
{
    return access_of(move, true, 0, access_of(move, false, 0, MAX_ACCESS).elements).elements;
}

static bool scale_is_in_vectors(const weir_descriptor_move *move)
{
    uint64_t bits = move->conversion.scale | (uint64_t)move->conversion.view_stride;
    for (uint32_t axis = 1; axis < move->rank; axis++)
        bits |= (uint64_t)move->axes[axis].scale_stride;
    return move->axes[0].scale_stride == sizeof(float) && bits % WR_VECTOR == 0;
}

/* The axis that takes `step` entries of `axis` at a time. */
static wr_convert_axis in_steps(const weir_descriptor_axis *axis, int64_t step)
{
    return (wr_convert_axis){axis->dst_stride * step, axis->src_stride * step,
                             axis->scale_stride * step,
                             wr_divisor_of(wr_divide_up((uint64_t)axis->count, (uint64_t)step))};
}

static void cut_into_accesses(const weir_descriptor_move *move, wr_convert_arguments *out)
{
    const uint32_t elements = common_access(move);
    out->dst_access = access_of(move, true, 0, elements);
    out->src_access = access_of(move, false, 0, elements);
    for (uint32_t axis = 0; axis < move->rank; axis++) {
        out->axes[axis] = in_steps(&move->axes[axis], axis == 0 ? elements : 1);
        if (move->axes[axis].scale_stride != 0)
            out->scale_rank = axis + 1;
    }
}

/* Sets the axes that number tiles of that many elements across and down. */
static void list_tiles(const weir_descriptor_move *move, uint32_t down, uint32_t width,
                       uint32_t height, wr_convert_arguments *out)
{
    out->axes[0] = in_steps(&move->axes[0], width);
    out->axes[1] = in_steps(&move->axes[down], height);
    for (uint32_t axis = 1, next = 2; axis < move->rank; axis++)
        if (axis != down)
            out->axes[next++] = in_steps(&move->axes[axis], 1);
}

/* A tile is longer on the side with the smaller elements, if that has enough of them. */
static void cut_into_tiles(const weir_descriptor_move *move, uint32_t down,
                           wr_convert_arguments *out)
{
    const int64_t short_side = 1 << SHORT_SIDE_BITS;
    const bool wide = move->axes[0].count > short_side &&
                      (move->conversion.dst_size <= move->conversion.src_size ||
                       move->axes[down].count <= short_side);
    out->width_bits = wide ? WR_CONVERT_TILE_BITS - SHORT_SIDE_BITS : SHORT_SIDE_BITS;
    out->dst_access = access_of(move, true, 0, MAX_ACCESS);
    out->src_access = access_of(move, false, down, MAX_ACCESS);
    out->src_access_bits = wr_divisor_of(out->src_access.elements).shift;
    out->down = in_steps(&move->axes[down], 1);
    list_tiles(move, down, 1U << out->width_bits, 1U << (WR_CONVERT_TILE_BITS - out->width_bits),
               out);
}

static uint64_t count_cells(const wr_convert_arguments *arguments)
{
    uint64_t cells = 1;
    for (uint32_t axis = 0; axis < arguments->rank; axis++)
        cells *= arguments->axes[axis].count.value;
    return cells;
}

/* The cells in a task of the kernel without tiles. */
static uint32_t task_cells(const wr_launcher *launcher, const weir_descriptor_move *move,
                           uint64_t item_cells, uint32_t threads)
{
    const uint64_t round = (uint64_t)threads * WR_DEPTH;
    const uint32_t limit = launcher->block_limit;
    const uint64_t tasks =
        (uint64_t)TASKS_EACH * (limit ? limit : launcher->kernels->multiprocessors);
    const uint64_t rounds = (uint64_t)(move->count * move->view_count) * item_cells / round / tasks;
    const uint64_t most = move->placement == WEIR_PLACE_ONCE ? 1
                          : limit                            ? LIMITED_ROUNDS
                                                             : WR_TASK_ROUNDS;
    return (uint32_t)(round * WR_MAX(WR_MIN(rounds, most), 1));
}

static void size_tasks(const wr_launcher *launcher, const weir_descriptor_move *move, bool tiled,
                       uint32_t threads, wr_convert_arguments *out)
{
    const uint64_t cells = count_cells(out);
    out->item_cells = wr_divisor_of(cells);
    out->task_cells = tiled ? 1 : task_cells(launcher, move, cells, threads);
    out->batch = (uint32_t)WR_MAX(WR_MIN(out->task_cells / cells, MAX_BATCH), 1);
    out->parts = (uint32_t)wr_divide_up(cells, out->task_cells);
    out->batches = wr_divide_up((uint64_t)move->count, out->batch);
    out->tasks = (uint64_t)move->view_count * out->batches * out->parts;
}

static wr_convert_arguments arguments_of(const weir_descriptor_move *move)
{
    return (wr_convert_arguments){
        .conversion = move->conversion,
        .converter = wr_converter_of(&move->conversion),
        .dst = move->dst.address,
        .src = move->src.address,
        .rank = move->rank,
        .placed = move->placement != WEIR_PLACE_ONCE,
        .scale_in_vectors = scale_is_in_vectors(move),
        .across = in_steps(&move->axes[0], 1),
    };
}

static bool may_take_patches(const wr_launcher *launcher, const weir_descriptor_move *move)
{
    return launcher->block_limit == 0 && move->placement == WEIR_PLACE_ONCE;
}

/* Gives a single long row the second axis that patches need. */
static weir_descriptor_move fold_row(weir_descriptor_move move)
{
    const weir_descriptor_axis row = move.axes[0];
    if (move.rank == 1 && row.count % FOLDED_ROW == 0) {
        move.axes[0].count = FOLDED_ROW;
        move.axes[move.rank++] =
            (weir_descriptor_axis){row.count / FOLDED_ROW, row.dst_stride * FOLDED_ROW,
                                   row.src_stride * FOLDED_ROW, row.scale_stride * FOLDED_ROW};
    }
    return move;
}

/* False if the block does not suit patches. */
static bool cut_into_patches(const weir_descriptor_move *move, wr_convert_arguments *out)
{
    const uint32_t source_axis = wr_source_axis(move);
    const uint32_t down = WR_MAX(source_axis, 1);
    if (move->rank < 2 || move->axes[down].count < WR_CONVERT_PATCH_ROWS)
        return false;
    *out = arguments_of(move);
    out->transposes = source_axis != 0;
    const uint32_t elements = out->transposes ? MAX_ACCESS : common_access(move);
    out->dst_access = access_of(move, true, 0, elements);
    out->src_access = access_of(move, false, source_axis, elements);
    if (out->dst_access.elements < elements || out->src_access.elements < elements ||
        out->dst_access.misaligned || move->extent > WR_VECTOR / MIN_ACCESS)
        return false;
    /* The other kernel runs on from one short row to the next, and so fills its sectors. */
    if (!out->transposes && move->axes[0].count < MIN_ROW_PATCHES * WR_MAX(elements, MIN_ACCESS))
        return false;

    const int64_t most_across = out->transposes ? SQUARE_PATCHES
                                : elements == 1 ? WR_CONVERT_PATCH_THREADS
                                                : ROW_PATCHES;
    while (2 << out->width_bits <= WR_MIN(move->axes[0].count / elements, most_across))
        out->width_bits++;
    out->down = in_steps(&move->axes[down], 1);
    list_tiles(move, down, elements << out->width_bits,
               (uint32_t)WR_CONVERT_PATCH_THREADS * WR_CONVERT_PATCH_ROWS >> out->width_bits, out);
    out->tasks = count_cells(out);
    return out->tasks <= WR_MAX_BLOCKS;
}

static weir_status launch(const wr_launcher *launcher, const weir_descriptor_move *move)
{
    wr_convert_arguments arguments;
    const weir_descriptor_move folded = fold_row(*move);
    if (may_take_patches(launcher, move) && cut_into_patches(&folded, &arguments))
        return wr_launch_copy(launcher, WR_KERNEL_CONVERT_PATCHES,
                              (wr_geometry){(uint32_t)arguments.tasks, WR_CONVERT_PATCH_THREADS},
                              &arguments, sizeof arguments);
    arguments = arguments_of(move);
    const uint32_t down = wr_source_axis(move);
    const bool tiled = down != 0 && !arguments.converter.skips_float &&
                       WR_MIN(move->axes[0].count, move->axes[down].count) >= MIN_TILE_SIDE;
    const uint32_t threads = launcher->block_limit ? WR_MAX_THREADS : WR_GENERAL_THREADS;
    if (tiled)
        cut_into_tiles(move, down, &arguments);
    else
        cut_into_accesses(move, &arguments);
    size_tasks(launcher, move, tiled, threads, &arguments);
    wr_pack_items(launcher, move, threads, &arguments.items);
    const wr_geometry geometry = {wr_blocks_for(launcher, arguments.tasks), threads,
                                  wr_look_up_bytes(move, threads, arguments.batch) +
                                      (tiled ? WR_CONVERT_TILE_BYTES : 0)};
    arguments.ticks_per_element =
        wr_ticks_per_byte(launcher, geometry.blocks) * (float)move->extent;
    return wr_launch_copy(launcher, tiled ? WR_KERNEL_CONVERT_TILES : WR_KERNEL_CONVERT, geometry,
                          &arguments, sizeof arguments);
}

static weir_descriptor_move slice(weir_descriptor_move move, uint32_t axis, int64_t first,
                                  int64_t end)
{
    const uint64_t dst = (uint64_t)(first * move.axes[axis].dst_stride);
    const uint64_t src = (uint64_t)(first * move.axes[axis].src_stride);
    const uint64_t bits = move.alignment | dst | src;
    move.alignment = (uint32_t)(bits & (0 - bits));
    move.dst.address += dst;
    move.src.address += src;
    move.conversion.scale += (uint64_t)(first * move.axes[axis].scale_stride);
    move.axes[axis].count = end - first;
    return move;
}

/* Finds where to cut a block that is too large, or whose rows would go in wide accesses but for
 * their ends. Returns 0 if it needs no cut. */
static int64_t find_cut(const wr_launcher *launcher, const weir_descriptor_move *move,
                        uint32_t *out_axis)
{
    *out_axis = 0;
    if (wr_block_size(move) / move->extent > MAX_ELEMENTS) {
        for (uint32_t axis = 1; axis < move->rank; axis++)
            if (move->axes[axis].count > move->axes[*out_axis].count)
                *out_axis = axis;
        const int64_t half = move->axes[*out_axis].count / 2;
        return half > WR_VECTOR ? half - half % WR_VECTOR : half;
    }
    const int64_t count = move->axes[0].count;
    if (move->rank == 1 && count >= FOLDED_COUNT && count % FOLDED_ROW != 0 &&
        may_take_patches(launcher, move))
        return count - count % FOLDED_ROW;
    if (count < LONG_ROW || count % MAX_ACCESS == 0)
        return 0;
    const weir_descriptor_move body = slice(*move, 0, 0, count - count % MAX_ACCESS);
    return common_access(&body) > common_access(move) ? body.axes[0].count : 0;
}

/* Each level of recursion but the last halves the block. */
static weir_status launch_in_slices(const wr_launcher *launcher, const weir_descriptor_move *move)
{
    uint32_t axis;
    const int64_t cut = find_cut(launcher, move, &axis);
    if (cut == 0)
        return launch(launcher, move);
    const weir_descriptor_move slices[] = {slice(*move, axis, 0, cut),
                                           slice(*move, axis, cut, move->axes[axis].count)};
    WR_TRY(launch_in_slices(launcher, &slices[0]));
    return launch_in_slices(launcher, &slices[1]);
}

weir_status wr_convert_launch(const wr_launcher *launcher, const weir_descriptor_move *move)
{
    wr_launcher ours = *launcher;
    weir_descriptor_move whole = *move;
    /* A thread has half as many bytes of a narrow type in flight as it has in a plain copy. */
    if (launcher->descriptor->flags != 0 && launcher->descriptor->max_multiprocessors == 0)
        ours.block_limit = WR_MIN(2 * WR_BUS_BLOCKS, launcher->kernels->multiprocessors);
    if (whole.rank == 0)
        whole.axes[whole.rank++] = (weir_descriptor_axis){1};
    if (wr_needs_claims(move)) {
        wr_general_queue queue;
        weir_descriptor_move items = *move;
        items.kind = WEIR_DESCRIPTOR_COPY;
        wr_general_begin(&queue, launcher);
        WR_TRY(wr_general_claim(&queue, &items));
    }
    return launch_in_slices(&ours, &whole);
}
