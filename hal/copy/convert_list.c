/*
 * The items of a move have one length. So each piece is cut into blocks of 4096, 256, 16 and 1
 * elements, and the blocks of one length make one move, whatever buffers they are in.
 */
#include "hal/copy/convert_list.h"

#include "hal/copy/describe.h"
#include "hal/copy/dispatch.h"
#include "hal/copy/move_list.h"
#include "hal/copy/touch.h"

enum {
    LONGEST_BLOCK = 4096,    /* Elements. */
    BLOCK_RATIO = 16,        /* Of one length to the next. */
    LONGEST_PIECE = 1 << 20, /* Elements. A GPU takes as long over more as the host to launch. */
    FEW_PIECES = 8           /* Their own launches cost no more than the moves and their tables. */
};

static bool suits(const wr_copier *copier, const wr_convert_list *list, const wr_task *task)
{
    const weir_descriptor_move *move = &task->move;
    const weir_descriptor_axis *row = move->axes;
    return move->rank == 1 && row->count <= LONGEST_PIECE && !task->scale &&
           row->dst_stride == move->conversion.dst_size &&
           row->src_stride == move->conversion.src_size &&
           wr_route_of(copier, task, false).method == WR_BY_KERNEL &&
           (list->pieces.count == 0 || wr_remote_flags(copier->device, task) == list->remote_flags);
}

weir_status wr_convert_list_add(wr_copier *copier, wr_convert_list *list, const wr_task *task)
{
    const weir_descriptor_move *move = &task->move;
    if (!suits(copier, list, task))
        return wr_copy_and_touch(copier, task, 1);
    const weir_piece piece = {task->dst.buffer, move->dst.address, task->src.buffer,
                              move->src.address,
                              (size_t)move->axes->count * move->conversion.dst_size};
    list->types = move->conversion;
    list->remote_flags = wr_remote_flags(copier->device, task);
    return WR_APPEND(&list->pieces, piece);
}

static size_t length_of(const wr_convert_list *list, const weir_piece *piece)
{
    return piece->size / list->types.dst_size;
}

/* Makes `task` convert `length` elements from the start of a piece. */
static void task_of_block(wr_task *task, const wr_convert_list *list, const weir_piece *piece,
                          size_t length)
{
    const weir_view dst = {
        .rank = 1, .shape = {(int64_t)length}, .strides = {list->types.dst_size}};
    wr_task_of_piece(task, piece);
    (void)wr_task_set_conversion(task, &(wr_conversion){list->types}, &dst,
                                 &(int64_t){list->types.src_size}, NULL);
}

/* The elements of a piece that are left for blocks of `length` and shorter ones. */
static size_t left_for(size_t elements, size_t length)
{
    return length == LONGEST_BLOCK ? elements : elements % (length * BLOCK_RATIO);
}

static uint64_t address_of(const wr_copier *copier, const weir_piece *piece, bool dst)
{
    return (uintptr_t)wr_kernel_address(dst ? piece->dst : piece->src, copier->device) +
           (dst ? piece->dst_offset : piece->src_offset);
}

/* Lists where the blocks of `length` are on one side, counted from the first piece. */
static void list_blocks(const wr_copier *copier, const wr_convert_list *list, size_t length,
                        bool dst, int64_t *offsets)
{
    const size_t size = dst ? list->types.dst_size : list->types.src_size;
    const uint64_t origin = address_of(copier, list->pieces.items, dst);
    for (size_t i = 0; i < list->pieces.count; i++) {
        const weir_piece *piece = &list->pieces.items[i];
        const uint64_t start = address_of(copier, piece, dst) - origin;
        const size_t end = length_of(list, piece);
        for (size_t at = end - left_for(end, length); at + length <= end; at += length)
            *offsets++ = (int64_t)(start + at * size);
    }
}

/* The offsets leave the task's buffers, so it must go to the kernels without being routed. */
static weir_status launch_blocks(wr_copier *copier, const wr_convert_list *list, size_t length)
{
    size_t count = 0;
    for (size_t i = 0; i < list->pieces.count; i++)
        count += left_for(length_of(list, &list->pieces.items[i]), length) / length;
    if (count == 0 || copier->dry_run)
        return WEIR_OK;
    int64_t *offsets = wr_allocate(2 * count, sizeof *offsets);
    if (!offsets)
        return WEIR_OUT_OF_MEMORY;
    list_blocks(copier, list, length, true, offsets);
    list_blocks(copier, list, length, false, offsets + count);
    wr_task task;
    task_of_block(&task, list, list->pieces.items, length);
    task.move.count = (int64_t)count;
    wr_task_set_offsets(&task, offsets, offsets + count);
    const weir_status status = wr_copy_by_kernel(copier, &task, 1);
    free(offsets);
    return status;
}

static weir_status launch_together(wr_copier *copier, const wr_convert_list *list)
{
    WR_TRY(wr_copier_submit(copier));
    for (size_t i = 0; i < list->pieces.count; i++) {
        WR_TRY(wr_submit_keep(&copier->submission, list->pieces.items[i].dst));
        WR_TRY(wr_submit_keep(&copier->submission, list->pieces.items[i].src));
    }
    for (size_t length = LONGEST_BLOCK; length > 0; length /= BLOCK_RATIO)
        WR_TRY(launch_blocks(copier, list, length));
    return WEIR_OK;
}

weir_status wr_convert_list_enqueue(wr_copier *copier, const wr_convert_list *list)
{
    const bool together = list->pieces.count > FEW_PIECES;
    if (together)
        WR_TRY(launch_together(copier, list));
    for (size_t i = 0; i < list->pieces.count; i++) {
        const weir_piece *piece = &list->pieces.items[i];
        wr_task task;
        task_of_block(&task, list, piece, length_of(list, piece));
        WR_TRY(together ? wr_touch_tasks(copier, &task, 1) : wr_copy_and_touch(copier, &task, 1));
    }
    return WEIR_OK;
}
