#include "hal/copy/describe.h"

#include "hal/base/arena.h"
#include "hal/base/cpu/execute.h"
#include "hal/copy/tuning.h"
#include "hal/core/word.h"

#include <string.h>

typedef enum reader {
    KERNEL,
    HOST,  /* In the order of the stream. */
    CALLER /* The calling thread, which wants offsets rather than addresses. */
} reader;

/* What descriptors need until they are enqueued. */
typedef struct description {
    wr_copier *copier;
    reader reader;
    size_t older_scratch; /* How much of the copier's is not for these descriptors. */
    size_t inline_room;   /* Left in the move at hand. */
    uint64_t address_bits;
    wr_arena arena;
} description;

static weir_status end_description(description *work, weir_status status)
{
    wr_copier_drop_scratch(work->copier, work->older_scratch);
    wr_arena_free(&work->arena);
    return status;
}

uint32_t wr_remote_flags(const weir_device *device, const wr_task *task)
{
    const weir_buffer *src = task->src.buffer;
    return (wr_is_in(WR_LOCAL, task->dst.buffer, device) ? 0U : WEIR_DESCRIPTOR_REMOTE_DST) |
           (!src || wr_is_in(WR_LOCAL, src, device) ? 0U : WEIR_DESCRIPTOR_REMOTE_SRC);
}

static char *address_of(const description *work, const weir_buffer *buffer)
{
    return work->reader == KERNEL ? wr_kernel_address(buffer, work->copier->device)
                                  : buffer->host_address;
}

static weir_status keep(description *work, weir_buffer *buffer)
{
    return work->reader == CALLER ? WEIR_OK : wr_submit_keep(&work->copier->submission, buffer);
}

/* The host may fill pinned scratch at once. */
static weir_status add_scratch(description *work, weir_memory memory, size_t size,
                               weir_buffer **out_buffer)
{
    WR_TRY(memory == WEIR_MEMORY_DEVICE ? wr_copier_scratch(work->copier, memory, size, out_buffer)
                                        : wr_copier_idle_scratch(work->copier, size, out_buffer));
    return keep(work, *out_buffer);
}

/* Kernels read a list again and again, so it should not stay across the bus, if there is room. */
static weir_status upload(description *work, weir_buffer *pinned, size_t offset, size_t size,
                          weir_descriptor_list *out)
{
    const wr_submission *on = &work->copier->submission;
    weir_buffer *copy;
    *out = (weir_descriptor_list){address_of(work, pinned) + offset};
    if (work->reader != KERNEL || wr_is_in(WR_LOCAL, pinned, work->copier->device))
        return WEIR_OK;
    const weir_status status = add_scratch(work, WEIR_MEMORY_DEVICE, size, &copy);
    if (status != WEIR_OK)
        return status == WEIR_OUT_OF_MEMORY && work->copier->device_full ? WEIR_OK : status;
    out->address = copy->device_address;
    work->copier->report.operations++;
    return on->backend->copy(on->native_device, on->native_stream, WEIR_HOST_TO_DEVICE,
                             copy->device_address, pinned->host_address + offset, size);
}

static weir_status describe_list(description *work, const wr_list *list, weir_descriptor_list *out)
{
    if (list->size == 0)
        return WEIR_OK;
    const bool has_copy = list->host && list->buffer &&
                          list->buffer->device == work->copier->device &&
                          list->size > WR_SHORT_LIST;
    if (has_copy && list->buffer->memory == WEIR_MEMORY_PINNED) {
        WR_TRY(keep(work, list->buffer));
        return upload(work, list->buffer, list->offset, list->size, out);
    }
    if (!list->host || (has_copy && work->reader == KERNEL)) {
        out->address = address_of(work, list->buffer) + list->offset;
        return keep(work, list->buffer);
    }
    const size_t room = (list->size + 7) / 8 * 8;
    if (room <= work->inline_room) {
        work->inline_room -= room;
        *out = (weir_descriptor_list){list->host, list->size};
        return WEIR_OK;
    }
    weir_buffer *pinned;
    WR_TRY(add_scratch(work, WEIR_MEMORY_PINNED, list->size, &pinned));
    memcpy(pinned->host_address, list->host, list->size);
    return upload(work, pinned, 0, list->size, out);
}

static weir_status describe_base(description *work, const wr_task_side *side, int64_t view_count,
                                 weir_descriptor_side *out)
{
    if (!side->buffer || work->reader == CALLER)
        return WEIR_OK;
    if (!side->views) {
        const uintptr_t base = (uintptr_t)address_of(work, side->buffer);
        out->address += base;
        work->address_bits |= base;
        return keep(work, side->buffer);
    }
    uint64_t *bases = wr_arena_allocate(&work->arena, (size_t)view_count, sizeof *bases);
    if (!bases)
        return WEIR_OUT_OF_MEMORY;
    for (int64_t view = 0; view < view_count; view++) {
        bases[view] = (uintptr_t)address_of(work, side->views[view].buffer) +
                      (uint64_t)side->views[view].offset;
        work->address_bits |= bases[view];
        if (view == 0 || side->views[view].buffer != side->views[view - 1].buffer)
            WR_TRY(keep(work, side->views[view].buffer));
    }
    return describe_list(work, &(wr_list){bases, .size = (size_t)view_count * sizeof *bases},
                         &out->pages.views);
}

static weir_status describe_program(description *work, const wr_task *task,
                                    weir_descriptor_program *out)
{
    WR_TRY(describe_list(work, &task->scalars, &out->scalars));
    WR_TRY(describe_list(work, &task->code, &out->code));
    if (task->table_count == 0)
        return WEIR_OK;
    uint64_t *origins = wr_arena_allocate(&work->arena, task->table_count, sizeof *origins);
    if (!origins)
        return WEIR_OUT_OF_MEMORY;
    for (uint32_t i = 0; i < task->table_count; i++) {
        weir_descriptor_list table = {0};
        WR_TRY(describe_list(work, &task->tables[i], &table));
        origins[i] = (uintptr_t)table.address - (uint64_t)task->tables[i].origin;
    }
    return describe_list(work, &(wr_list){origins, .size = task->table_count * sizeof *origins},
                         &out->tables);
}

static weir_status describe_conversion(description *work, const wr_task *task,
                                       weir_descriptor_conversion *out)
{
    if (work->reader == KERNEL)
        work->inline_room = WEIR_DESCRIPTOR_MAX_CONVERT_INLINE;
    if (!task->scale)
        return WEIR_OK;
    out->scale += (uintptr_t)address_of(work, task->scale);
    return keep(work, task->scale);
}

static weir_status describe_scratch(description *work, weir_descriptor_move *move)
{
    weir_buffer *scratch;
    if (work->reader != KERNEL || move->order != WEIR_ORDER_LAST_WINS ||
        move->count <= WEIR_DESCRIPTOR_FEW_ITEMS)
        return WEIR_OK;
    WR_TRY(add_scratch(work, WEIR_MEMORY_DEVICE, (size_t)move->count * WEIR_DESCRIPTOR_ITEM_SCRATCH,
                       &scratch));
    move->scratch = (uintptr_t)address_of(work, scratch);
    return WEIR_OK;
}

/* Fills in the table of a move of pieces, each cut to the most that a descriptor allows. */
static weir_status list_pieces(description *work, const wr_task *task, weir_descriptor_piece *entry,
                               weir_descriptor_move *move)
{
    const weir_piece *end = task->pieces + task->move.count;
    uint64_t bits = WR_MAX_ALIGNMENT;
    uint64_t total = 0;
    uint64_t largest = 0;
    for (const weir_piece *piece = task->pieces; piece < end;) {
        weir_buffer *const dst = piece->dst;
        weir_buffer *const src = piece->src;
        const uint64_t dst_base = (uintptr_t)address_of(work, dst);
        const uint64_t src_base = (uintptr_t)address_of(work, src);
        WR_TRY(keep(work, dst));
        WR_TRY(keep(work, src));
        for (; piece < end && piece->dst == dst && piece->src == src; piece++) {
            weir_descriptor_piece rest = {dst_base + piece->dst_offset,
                                          src_base + piece->src_offset, piece->size};
            bits |= rest.dst | rest.src | rest.size;
            total += rest.size;
            largest = WR_MAX(largest, rest.size);
            for (; rest.size > WEIR_DESCRIPTOR_MAX_PIECE; rest.size -= WEIR_DESCRIPTOR_MAX_PIECE) {
                *entry++ = (weir_descriptor_piece){rest.dst, rest.src, WEIR_DESCRIPTOR_MAX_PIECE};
                rest.dst += WEIR_DESCRIPTOR_MAX_PIECE;
                rest.src += WEIR_DESCRIPTOR_MAX_PIECE;
            }
            *entry++ = rest;
        }
    }
    move->alignment = (uint32_t)(bits & (0 - bits));
    move->extent = (int64_t)wr_divide_up(total, (uint64_t)move->count);
    move->max_piece = (int64_t)WR_MIN(largest, WEIR_DESCRIPTOR_MAX_PIECE);
    return WEIR_OK;
}

static weir_status describe_pieces(description *work, const wr_task *task,
                                   weir_descriptor_move *move)
{
    for (int64_t i = 0; i < task->move.count; i++)
        move->count += (int64_t)((task->pieces[i].size - 1) / WEIR_DESCRIPTOR_MAX_PIECE);
    const size_t size = (size_t)move->count * sizeof(weir_descriptor_piece);
    if (size <= work->inline_room) {
        void *entries = wr_arena_allocate(&work->arena, size / sizeof(uint64_t), sizeof(uint64_t));
        move->dst.table = (weir_descriptor_list){entries, size};
        return entries ? list_pieces(work, task, entries, move) : WEIR_OUT_OF_MEMORY;
    }
    weir_buffer *pinned;
    WR_TRY(add_scratch(work, WEIR_MEMORY_PINNED, size, &pinned));
    WR_TRY(list_pieces(work, task, (void *)pinned->host_address, move));
    /* The few blocks that work the bus can read the list where it is. Many would stall on it. */
    move->dst.table.address = address_of(work, pinned);
    return wr_remote_flags(work->copier->device, task)
               ? WEIR_OK
               : upload(work, pinned, 0, size, &move->dst.table);
}

static weir_status describe(description *work, const wr_task *task, weir_descriptor_move *move)
{
    memcpy(move, &task->move, wr_bytes_in_use(task->move.rank));
    work->inline_room = work->reader == KERNEL ? WEIR_DESCRIPTOR_MAX_INLINE : SIZE_MAX;
    if (move->kind == WEIR_DESCRIPTOR_CONVERT)
        WR_TRY(describe_conversion(work, task, &move->conversion));
    work->address_bits = 0;
    if (task->pieces)
        return describe_pieces(work, task, move);
    WR_TRY(describe_base(work, &task->dst, move->view_count, &move->dst));
    WR_TRY(describe_base(work, &task->src, move->view_count, &move->src));
    move->alignment = wr_task_alignment(task, work->address_bits);
    WR_TRY(describe_list(work, &task->dst.table, &move->dst.table));
    WR_TRY(describe_list(work, &task->src.table, &move->src.table));
    if (move->placement == WEIR_PLACE_PROGRAM)
        WR_TRY(describe_program(work, task, &move->program));
    return describe_scratch(work, move);
}

/* Fills in all of a descriptor but its limit on blocks or threads. */
static weir_status describe_all(description *work, const wr_task *tasks, size_t count,
                                weir_descriptor_move *moves, weir_descriptor *out)
{
    wr_copier *copier = work->copier;
    *out = (weir_descriptor){.version = WEIR_DESCRIPTOR_VERSION,
                             .move_count = (uint32_t)count,
                             .max_bytes_per_second = wr_task_rate(tasks, &copier->options),
                             .moves = moves};
    WR_TRY(wr_copier_submit(copier));
    for (size_t i = 0; i < count; i++) {
        weir_buffer *word;
        WR_TRY(describe(work, &tasks[i], &moves[i]));
        out->flags |= wr_remote_flags(copier->device, &tasks[i]);
        /* Only a page's entry that the host has not seen can turn out too large. */
        if (moves[i].placement != WEIR_PLACE_PAGES || wr_task_is_known(&tasks[i]))
            continue;
        WR_TRY(wr_copier_fault_word(copier, &word));
        WR_TRY(keep(work, word));
        out->fault_word = (uintptr_t)address_of(work, word);
    }
    return WEIR_OK;
}

static weir_status launch(description *work, const wr_task *tasks, size_t count)
{
    const wr_submission *on = &work->copier->submission;
    weir_descriptor_move moves[WR_TASKS_AT_ONCE];
    weir_descriptor descriptor;
    WR_TRY(describe_all(work, tasks, count, moves, &descriptor));
    descriptor.max_multiprocessors = work->copier->options.max_multiprocessors;
    wr_copier_count(work->copier, WEIR_COPY_BY_KERNEL);
    return on->backend->copy_descriptor(on->native_device, on->native_stream, &descriptor);
}

weir_status wr_copy_by_kernel(wr_copier *copier, const wr_task *tasks, size_t count)
{
    description work = {copier, KERNEL, copier->scratch.count};
    return end_description(&work, launch(&work, tasks, count));
}

static weir_status execute(void *descriptor)
{
    wr_cpu_execute(descriptor);
    return WEIR_OK;
}

static weir_status run_on_host(description *work, const wr_task *task)
{
    const uint32_t threads = work->copier->options.staging_threads;
    weir_descriptor_move move;
    weir_descriptor descriptor;
    weir_descriptor *clone;
    WR_TRY(describe_all(work, task, 1, &move, &descriptor));
    descriptor.max_multiprocessors = threads != 0 ? threads : WR_STAGING_THREADS;
    WR_TRY(wr_descriptor_clone(&descriptor, &clone));
    wr_copier_count(work->copier, WEIR_COPY_BY_HOST);
    /* The chunks of a pipeline are meant to overlap other copies, which a brief callback stops. */
    const bool brief = wr_task_size(task) <= WR_MIN_CHUNK && !task->pipelined &&
                       descriptor.max_bytes_per_second == 0;
    const weir_status status = (brief ? wr_submit_brief_callback : wr_submit_callback)(
        &work->copier->submission, execute, clone, free);
    if (status != WEIR_OK)
        free(clone);
    return status;
}

weir_status wr_copy_by_host(wr_copier *copier, const wr_task *task)
{
    description work = {copier, HOST, copier->scratch.count};
    return end_description(&work, run_on_host(&work, task));
}

weir_status wr_copy_by_caller(wr_copier *copier, const wr_task *task)
{
    weir_descriptor_move move = task->move;
    const bool alone = task->pipelined || wr_task_size(task) <= WR_THREAD_CHUNK;
    move.dst.address += (uintptr_t)task->dst.buffer->host_address;
    move.src.address += (uintptr_t)task->src.buffer->host_address;
    wr_cpu_execute(
        &(weir_descriptor){.flags = task->src.lent ? wr_remote_flags(copier->device, task) : 0,
                           .max_multiprocessors = alone ? 1 : WR_STAGING_THREADS,
                           .move_count = 1,
                           .moves = &move});
    return WEIR_OK;
}

static weir_status report_fault(wr_copier *copier)
{
    weir_buffer *word;
    WR_TRY(wr_copier_fault_word(copier, &word));
    wr_word_write(word, 1);
    return WEIR_OK;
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
            if (state == WR_ITEM_TOO_LARGE)
                WR_TRY(report_fault(copier));
            for (int64_t view = first; state == WR_ITEM_MOVES && view < first + step; view++)
                WR_TRY(function(context, block_at(&task->dst, view, item.dst),
                                block_at(&task->src, view, item.src)));
        }
    }
    return WEIR_OK;
}

weir_status wr_task_walk(wr_copier *copier, const wr_task *task, wr_item_fn function, void *context)
{
    description work = {copier, CALLER};
    weir_descriptor_move move;
    if (!wr_task_is_known(task)) {
        WR_TRY(wr_copier_suspend(copier, WEIR_OK));
        WR_TRY(wr_await_stream(copier->stream));
    }
    weir_status status = describe(&work, task, &move);
    if (status == WEIR_OK)
        status = walk(copier, task, &move, function, context);
    wr_arena_free(&work.arena);
    return status;
}
