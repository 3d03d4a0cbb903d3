#include "hal/copy/describe.h"

#include "hal/copy/route.h"
#include "hal/copy/tuning.h"

#include <string.h>

typedef enum reader {
    KERNEL,
    CALLBACK, /* The host, in the order of the stream. */
    CALLER    /* The calling thread, which wants offsets rather than addresses. */
} reader;

/* What descriptors need until they are enqueued. */
typedef struct description {
    wr_copier *copier;
    reader reader;
    size_t inline_room; /* Left in the move at hand. */
    uint64_t address_bits;
    wr_arena arena;
    WR_ARRAY(weir_buffer *) scratch;
} description;

static void end_description(description *work)
{
    for (size_t i = 0; i < work->scratch.count; i++)
        weir_buffer_release(work->scratch.items[i]);
    free(work->scratch.items);
    wr_arena_free(&work->arena);
}

uint32_t wr_remote_flags(const weir_device *device, const weir_buffer *dst, const weir_buffer *src)
{
    return (wr_place_of(dst, device) != WR_LOCAL ? WEIR_DESCRIPTOR_REMOTE_DST : 0U) |
           (src && wr_place_of(src, device) != WR_LOCAL ? WEIR_DESCRIPTOR_REMOTE_SRC : 0U);
}

static char *address_of(const description *work, const weir_buffer *buffer)
{
    const weir_device *device = work->copier->device;
    if (work->reader != KERNEL)
        return buffer->host_address;
    return wr_kernels_reach(wr_place_of(buffer, device)) ? wr_kernel_address(buffer, device) : NULL;
}

weir_status wr_list_snapshot(wr_copier *copier, const wr_list *list, weir_memory memory,
                             weir_buffer **out_buffer)
{
    weir_piece piece = {.src = list->buffer, .src_offset = list->offset, .size = list->size};
    WR_TRY(wr_stream_scratch(copier->stream, memory, list->size, &piece.dst));
    /* A list is no part of what the caller's rate and report are about. */
    const uint64_t rate = wr_copier_exchange_rate(copier, 0);
    const uint64_t methods = copier->report.methods;
    const weir_status status = wr_copy_piece(copier, &piece);
    wr_copier_exchange_rate(copier, rate);
    copier->report.methods = methods;
    if (status != WEIR_OK)
        weir_buffer_release(piece.dst);
    else
        *out_buffer = piece.dst;
    return status;
}

static weir_status add_scratch(description *work, weir_memory memory, size_t size,
                               weir_buffer **out_buffer)
{
    WR_TRY(WR_RESERVE(&work->scratch, 1));
    WR_TRY(wr_stream_scratch(work->copier->stream, memory, size, out_buffer));
    work->scratch.items[work->scratch.count++] = *out_buffer;
    return WEIR_OK;
}

/* Gives the address of a list that is in a buffer, or of a copy that is in the reader's reach. */
static weir_status place_buffer(description *work, const wr_list *list, const void **out_address)
{
    const char *base = address_of(work, list->buffer);
    if (base) {
        *out_address = base + list->offset;
        return WEIR_OK;
    }
    weir_buffer *copy;
    const weir_memory memory = work->reader == KERNEL ? WEIR_MEMORY_DEVICE : WEIR_MEMORY_PINNED;
    WR_TRY(WR_RESERVE(&work->scratch, 1));
    WR_TRY(wr_list_snapshot(work->copier, list, memory, &copy));
    work->scratch.items[work->scratch.count++] = copy;
    *out_address = address_of(work, copy);
    return WEIR_OK;
}

/* Kernels read a list again and again, so it should not stay across the link. */
static weir_status upload(description *work, const wr_list *list, const void **out_address)
{
    wr_list pinned = {.size = list->size};
    weir_buffer *copy;
    WR_TRY(add_scratch(work, WEIR_MEMORY_PINNED, list->size, &pinned.buffer));
    memcpy(pinned.buffer->host_address, list->host, list->size);
    WR_TRY(WR_RESERVE(&work->scratch, 1));
    WR_TRY(wr_list_snapshot(work->copier, &pinned, WEIR_MEMORY_DEVICE, &copy));
    work->scratch.items[work->scratch.count++] = copy;
    *out_address = address_of(work, copy);
    return WEIR_OK;
}

static weir_status place_list(description *work, const wr_list *list, weir_descriptor_list *out)
{
    if (list->size == 0)
        return WEIR_OK;
    const bool resident = work->reader == KERNEL && list->buffer &&
                          list->buffer->device == work->copier->device &&
                          list->size > WR_SHORT_LIST;
    if (!list->host || resident)
        return place_buffer(work, list, &out->address);
    const size_t room = (list->size + 7) / 8 * 8;
    if (room > work->inline_room)
        return upload(work, list, &out->address);
    work->inline_room -= room;
    *out = (weir_descriptor_list){list->host, list->size};
    return WEIR_OK;
}

static weir_status place_base(description *work, const wr_task_side *side, int64_t view_count,
                              weir_descriptor_side *out)
{
    if (!side->buffer || work->reader == CALLER)
        return WEIR_OK;
    if (!side->views) {
        const uintptr_t base = (uintptr_t)address_of(work, side->buffer);
        out->address += base;
        work->address_bits |= base;
        return WEIR_OK;
    }
    uint64_t *bases = wr_arena_allocate(&work->arena, (size_t)view_count, sizeof *bases);
    if (!bases)
        return WEIR_OUT_OF_MEMORY;
    for (int64_t view = 0; view < view_count; view++) {
        bases[view] = (uintptr_t)address_of(work, side->views[view].buffer) +
                      (uint64_t)side->views[view].offset;
        work->address_bits |= bases[view];
    }
    return place_list(work, &(wr_list){bases, .size = (size_t)view_count * sizeof *bases},
                      &out->pages.views);
}

static weir_status place_program(description *work, const wr_task *task,
                                 weir_descriptor_program *out)
{
    WR_TRY(place_list(work, &task->scalars, &out->scalars));
    WR_TRY(place_list(work, &task->code, &out->code));
    if (task->table_count == 0)
        return WEIR_OK;
    uint64_t *origins = wr_arena_allocate(&work->arena, task->table_count, sizeof *origins);
    if (!origins)
        return WEIR_OUT_OF_MEMORY;
    for (uint32_t i = 0; i < task->table_count; i++) {
        weir_descriptor_list table = {0};
        WR_TRY(place_list(work, &task->tables[i], &table));
        origins[i] = (uintptr_t)table.address - (uint64_t)task->tables[i].origin;
    }
    return place_list(work, &(wr_list){origins, .size = task->table_count * sizeof *origins},
                      &out->tables);
}

static weir_status place_scratch(description *work, weir_descriptor_move *move)
{
    weir_buffer *scratch;
    size_t size;
    if (work->reader != KERNEL || move->order != WEIR_ORDER_LAST_WINS ||
        move->count <= WEIR_DESCRIPTOR_FEW_ITEMS)
        return WEIR_OK;
    if (!wr_multiply(move->count, WEIR_DESCRIPTOR_ITEM_SCRATCH, &size))
        size = SIZE_MAX;
    WR_TRY(add_scratch(work, WEIR_MEMORY_DEVICE, size, &scratch));
    move->scratch = (uintptr_t)address_of(work, scratch);
    return WEIR_OK;
}

static weir_status describe(description *work, const wr_task *task, weir_descriptor_move *move)
{
    const bool limited = work->reader == KERNEL;
    *move = task->move;
    work->inline_room = limited ? WEIR_DESCRIPTOR_MAX_INLINE : SIZE_MAX;
    work->address_bits = 0;
    WR_TRY(place_base(work, &task->dst, move->view_count, &move->dst));
    WR_TRY(place_base(work, &task->src, move->view_count, &move->src));
    move->alignment = wr_task_alignment(task, work->address_bits);
    WR_TRY(place_list(work, &task->dst.table, &move->dst.table));
    WR_TRY(place_list(work, &task->src.table, &move->src.table));
    if (move->placement == WEIR_PLACE_PROGRAM)
        WR_TRY(place_program(work, task, &move->program));
    return place_scratch(work, move);
}

static weir_status keep(wr_copier *copier, weir_buffer *buffer)
{
    return buffer ? wr_submit_keep(&copier->submission, buffer) : WEIR_OK;
}

static weir_status keep_side(wr_copier *copier, const wr_task_side *side, int64_t view_count)
{
    const weir_buffer *kept = NULL;
    for (int64_t view = 0; view < view_count; view++) {
        weir_buffer *buffer = wr_side_base(side, view).buffer;
        if (buffer != kept)
            WR_TRY(keep(copier, buffer));
        kept = buffer;
    }
    return keep(copier, side->table.buffer);
}

/* Fetching a list can suspend the submission, so nothing is kept until all is described. */
static weir_status describe_and_keep(description *work, const wr_task *tasks, size_t count,
                                     weir_descriptor_move *moves)
{
    wr_copier *copier = work->copier;
    for (size_t i = 0; i < count; i++)
        WR_TRY(describe(work, &tasks[i], &moves[i]));
    WR_TRY(wr_copier_submit(copier));
    for (const wr_task *task = tasks; task < tasks + count; task++) {
        WR_TRY(keep_side(copier, &task->dst, task->move.view_count));
        WR_TRY(keep_side(copier, &task->src, task->move.view_count));
        WR_TRY(keep(copier, task->code.buffer));
        for (uint32_t i = 0; i < task->table_count; i++)
            WR_TRY(keep(copier, task->tables[i].buffer));
    }
    for (size_t i = 0; i < work->scratch.count; i++)
        WR_TRY(keep(copier, work->scratch.items[i]));
    return WEIR_OK;
}

weir_status wr_copy_by_kernel(wr_copier *copier, const wr_task *tasks, size_t count)
{
    description work = {copier, KERNEL};
    weir_descriptor_move moves[WR_TASKS_AT_ONCE];
    uint32_t flags = 0;
    bool may_fault = false;
    for (size_t i = 0; i < count; i++) {
        flags |= wr_remote_flags(copier->device, tasks[i].dst.buffer, tasks[i].src.buffer);
        may_fault |= wr_task_may_fault(&tasks[i]);
    }
    weir_status status = describe_and_keep(&work, tasks, count, moves);
    if (status == WEIR_OK)
        status = wr_copier_launch(copier, moves, count, flags, may_fault);
    end_description(&work);
    return status;
}

weir_status wr_copy_by_host(wr_copier *copier, const wr_task *task)
{
    description work = {copier, CALLBACK};
    weir_descriptor_move move;
    weir_status status = describe_and_keep(&work, task, 1, &move);
    if (status == WEIR_OK)
        status = wr_copier_run_on_host(copier, &move, wr_task_may_fault(task) && !task->quiet);
    end_description(&work);
    return status;
}

static wr_binding block_at(const wr_task_side *side, int64_t view, uint64_t offset)
{
    const wr_binding base = wr_side_base(side, view);
    return (wr_binding){base.buffer, (int64_t)((uint64_t)base.offset + offset)};
}

/* Goes through the views of each item where their blocks can merge, and else view by view. */
static weir_status walk(wr_copier *copier, const wr_task *task, const weir_descriptor_move *move,
                        wr_item_fn function, void *context)
{
    const bool together = wr_task_adjacent_views(task, true) && wr_task_adjacent_views(task, false);
    const int64_t step = together ? move->view_count : 1;

    for (int64_t first = 0; first < move->view_count; first += step) {
        for (int64_t index = 0; index < move->count; index++) {
            wr_item item;
            const wr_item_state state = wr_item_locate(move, index, &item);
            copier->faulted |= state == WR_ITEM_TOO_LARGE;
            for (int64_t view = first; state == WR_ITEM_MOVES && view < first + step; view++)
                WR_TRY(function(context, block_at(&task->dst, view, item.dst),
                                block_at(&task->src, view, item.src)));
        }
    }
    return WEIR_OK;
}

static weir_status read_back(description *work, const wr_task *task, weir_descriptor_move *move)
{
    wr_copier *copier = work->copier;
    WR_TRY(wr_copier_suspend(copier, WEIR_OK));
    WR_TRY(wr_refuse_if_captured(copier->stream, "without kernels, a copy by indices in a buffer"));
    WR_TRY(wr_copier_suspend(copier, describe(work, task, move)));
    return wr_await_stream(copier->stream);
}

weir_status wr_task_walk(wr_copier *copier, const wr_task *task, wr_item_fn function, void *context)
{
    description work = {copier, CALLER};
    weir_descriptor_move move;
    weir_status status =
        wr_task_is_known(task) ? describe(&work, task, &move) : read_back(&work, task, &move);
    if (status == WEIR_OK)
        status = walk(copier, task, &move, function, context);
    end_description(&work);
    return status;
}
