#include "hal/copy/file.h"

#include "hal/base/cpu/execute.h"
#include "hal/copy/cut.h"
#include "hal/copy/describe.h"
#include "hal/file/transfer.h"

enum {
    LONGEST_CHUNK = 128 << 20 /* That one callback holds a stream for. */
};

typedef struct file_chunk {
    wr_file_transfer transfer;
    uint64_t size;
    uint64_t bytes_per_second;
} file_chunk;

/* A chunk while its blocks are being listed. */
typedef struct listing {
    wr_copier *copier; /* Whose submission keeps the buffers, or NULL if none has to. */
    wr_file_transfer *transfer;
    /* From where a block begins to its first extent in the file. */
    int64_t file_shift;
    int64_t memory_shift;
    int64_t extent;
} listing;

static weir_status run_chunk(void *user)
{
    const file_chunk *chunk = user;
    const uint64_t start = wr_now();
    WR_TRY(wr_file_transfer_run(&chunk->transfer));
    if (chunk->bytes_per_second != 0)
        wr_cpu_pace(start, chunk->size, chunk->bytes_per_second);
    return WEIR_OK;
}

static void free_chunk(void *user)
{
    file_chunk *chunk = user;
    free(chunk->transfer.blocks.items);
    free(chunk);
}

/* Orders and turns the axes so that a block goes forwards through the file. */
static void list_axes(listing *list, const weir_descriptor_move *move)
{
    wr_file_transfer *transfer = list->transfer;
    uint32_t order[WEIR_MAX_RANK];
    wr_move_sort_axes(move, transfer->writes, order);
    for (; transfer->rank < move->rank; transfer->rank++) {
        const weir_descriptor_axis *axis = &move->axes[order[transfer->rank]];
        const int64_t in_file = wr_stride(axis, transfer->writes);
        const int64_t in_memory = wr_stride(axis, !transfer->writes);
        const int64_t sign = in_file < 0 ? -1 : 1;
        if (in_file < 0) {
            list->file_shift += (axis->count - 1) * in_file;
            list->memory_shift += (axis->count - 1) * in_memory;
        }
        transfer->axes[transfer->rank] =
            (weir_descriptor_axis){axis->count, sign * in_memory, sign * in_file};
    }
}

static weir_status list_block(void *context, wr_binding dst, wr_binding src)
{
    const listing *list = context;
    const wr_binding file = list->transfer->writes ? dst : src;
    const wr_binding memory = list->transfer->writes ? src : dst;
    if (list->copier) {
        WR_TRY(wr_copier_submit(list->copier));
        WR_TRY(wr_submit_keep(&list->copier->submission, dst.buffer));
        WR_TRY(wr_submit_keep(&list->copier->submission, src.buffer));
    }
    const wr_file_extent block = {
        wr_file_of(file.buffer), wr_file_offset(file.buffer) + file.offset + list->file_shift,
        memory.buffer->host_address + memory.offset + list->memory_shift, list->extent};
    return WR_APPEND(&list->transfer->blocks, block);
}

static weir_status list_blocks(listing *list, const wr_task *task)
{
    const weir_descriptor_move *move = &task->move;
    list->extent = move->extent;
    list_axes(list, move);
    if (move->placement == WEIR_PLACE_ONCE)
        return list_block(list, (wr_binding){task->dst.buffer, (int64_t)move->dst.address},
                          (wr_binding){task->src.buffer, (int64_t)move->src.address});
    if (!task->pieces)
        return wr_task_walk(list->copier, task, list_block, list);
    for (const weir_piece *piece = task->pieces; piece < task->pieces + task->move.count; piece++) {
        list->extent = (int64_t)piece->size;
        WR_TRY(list_block(list, (wr_binding){piece->dst, (int64_t)piece->dst_offset},
                          (wr_binding){piece->src, (int64_t)piece->src_offset}));
    }
    return WEIR_OK;
}

/* A disk can take any time, so the callback counts as a hold, as a user's does; see hold.h. */
static weir_status fill_and_submit(wr_copier *copier, const wr_task *task, file_chunk *chunk)
{
    const bool in_order = task->move.order != WEIR_ORDER_ANY;
    wr_file_transfer *transfer = &chunk->transfer;
    transfer->writes = task->dst.buffer->memory == WEIR_MEMORY_FILE;
    transfer->threads = in_order ? 1 : copier->options.staging_threads;
    chunk->size = (uint64_t)wr_task_size(task);
    chunk->bytes_per_second = wr_task_rate(task, &copier->options);
    WR_TRY(list_blocks(&(listing){copier, transfer}, task));
    if (!in_order)
        wr_file_transfer_sort(transfer);
    WR_TRY(wr_copier_submit(copier));
    wr_copier_count(copier, WEIR_COPY_BY_HOST);
    return wr_submit_user_callback(&copier->submission, run_chunk, chunk, free_chunk);
}

typedef struct file_copy {
    wr_copier *copier;
    bool unpaced;
} file_copy;

static weir_status enqueue_chunk(void *context, wr_task *task)
{
    file_copy *copy = context;
    file_chunk *chunk = wr_allocate(1, sizeof *chunk);
    if (!chunk)
        return WEIR_OUT_OF_MEMORY;
    task->unpaced = copy->unpaced;
    const weir_status status = fill_and_submit(copy->copier, task, chunk);
    if (status != WEIR_OK)
        free_chunk(chunk);
    return status;
}

weir_status wr_copy_by_file(wr_copier *copier, const wr_task *task)
{
    return wr_task_cut(task, task->dst.buffer->memory == WEIR_MEMORY_FILE, LONGEST_CHUNK,
                       enqueue_chunk, &(file_copy){copier, task->unpaced});
}

weir_status wr_copy_file_now(const wr_task *task, bool crowded)
{
    wr_file_transfer transfer = {
        .writes = task->dst.buffer->memory == WEIR_MEMORY_FILE, .crowded = crowded, .threads = 1};
    weir_status status = list_blocks(&(listing){NULL, &transfer}, task);
    wr_file_transfer_sort(&transfer);
    if (status == WEIR_OK)
        status = wr_file_transfer_run(&transfer);
    free(transfer.blocks.items);
    return status;
}
