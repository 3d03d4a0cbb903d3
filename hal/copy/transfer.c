/* A plan's moves become tasks once; each run only binds them to its buffers. */
#include "hal/copy/transfer.h"

#include "hal/copy/describe.h"
#include "hal/copy/route.h"
#include "hal/copy/stage.h"
#include "hal/copy/touch.h"
#include "hal/copy/tuning.h"

#include <string.h>

/* A task that has no buffers yet. */
typedef struct unbound {
    wr_task task;
    uint32_t dst_slot;
    uint32_t src_slot;
    unsigned flags;
    bool count_is_scalar;
    const wr_program_table *tables;
} unbound;

struct wr_transfer {
    unbound *moves;
    size_t count;
    weir_buffer *lists; /* The long ones, on the device. */
    wr_arena arena;
};

/* Bits that no multiple of 16 has. */
static const uint64_t ANY_BITS = 1;

static uint64_t lowest_bit(uint64_t bits)
{
    bits |= WR_MAX_ALIGNMENT;
    return bits & (0 - bits);
}

/* A power of two, at most 16, that divides a step's result, given those of the registers. */
static uint64_t result_divisor(const weir_index_instruction *step, const uint64_t *divisors)
{
    switch (step->opcode) {
    case WEIR_OPCODE_CONSTANT:
        return lowest_bit((uint64_t)step->value);
    case WEIR_OP_MULTIPLY:
        return lowest_bit(divisors[step->a] * divisors[step->b]);
    case WEIR_OP_NEGATE:
    case WEIR_OP_SHIFT_LEFT:
    case WEIR_OPCODE_CONVERT:
        return divisors[step->a];
    case WEIR_OP_ADD:
    case WEIR_OP_SUBTRACT:
    case WEIR_OP_MINIMUM:
    case WEIR_OP_MAXIMUM:
        return WR_MIN(divisors[step->a], divisors[step->b]);
    case WEIR_OPCODE_SELECT:
        return WR_MIN(divisors[step->b], divisors[step->c]);
    default:
        return ANY_BITS;
    }
}

static void read_program(const wr_item_program *program, wr_task *task)
{
    weir_descriptor_program *ours = &task->move.program;
    uint64_t divisors[WEIR_PROGRAM_MAX_REGISTERS] = {lowest_bit(0)};
    const bool offsets_src = task->move.kind == WEIR_DESCRIPTOR_COPY;
    const bool reads_src = task->move.kind != WEIR_DESCRIPTOR_FILL;
    *ours = (weir_descriptor_program){.length = program->length,
                                      .dst_register = program->dst_register,
                                      .src_register = reads_src ? program->src_register
                                                                : WEIR_DESCRIPTOR_NO_REGISTER,
                                      .when_register = program->when_register,
                                      .register_count = 1};
    for (uint32_t at = 0; at < program->length; at++) {
        const weir_index_instruction *step = &program->code[at];
        divisors[step->result] = result_divisor(step, divisors);
        ours->register_count = WR_MAX(ours->register_count, (uint8_t)(step->result + 1));
        if (step->opcode == WEIR_OPCODE_SCALAR)
            task->scalars.size = WR_MAX(task->scalars.size, (size_t)(step->value + 1) * 8);
    }
    if (ours->dst_register != WEIR_DESCRIPTOR_NO_REGISTER)
        task->offset_bits |= divisors[ours->dst_register];
    if (ours->src_register != WEIR_DESCRIPTOR_NO_REGISTER && offsets_src)
        task->offset_bits |= divisors[ours->src_register];
    task->move.placement = WEIR_PLACE_PROGRAM;
    task->code = (wr_list){program->code, .size = program->length * sizeof *program->code};
    task->table_count = program->table_count;
}

/* A table in even steps needs no memory, and shows where items can merge. */
static void read_table(const int64_t *table, wr_task *task, bool dst)
{
    weir_descriptor_side *side = dst ? &task->move.dst : &task->move.src;
    const int64_t count = task->move.count;
    if (!table)
        return;
    const int64_t step = count > 1 ? table[1] - table[0] : 0;
    uint64_t bits = (uint64_t)table[0];
    bool even = true;
    for (int64_t i = 1; i < count; i++) {
        even &= table[i] - table[i - 1] == step;
        bits |= (uint64_t)table[i];
    }
    if (even) {
        side->address += (uint64_t)table[0];
        side->item_stride = step;
        return;
    }
    task->offset_bits |= bits;
    (dst ? &task->dst : &task->src)->table =
        (wr_list){table, .size = (size_t)count * sizeof *table};
}

static void read_tables(const wr_move *move, wr_task *task)
{
    read_table(move->dst.table, task, true);
    if (move->kind == WR_MOVE_COPY)
        read_table(move->src.table, task, false);
    task->move.placement = move->count > 1 ? WEIR_PLACE_OFFSETS : WEIR_PLACE_ONCE;
    /* A descriptor has no cheaper way for the last of these to win. */
    if (task->move.order == WEIR_ORDER_LAST_WINS)
        task->move.order = WEIR_ORDER_SERIAL;
}

/* Borrows all that `move` points to. False if it moves nothing. */
static bool read_move(const wr_move *move, unbound *out)
{
    static const weir_descriptor_kind kinds[] = {[WR_MOVE_COPY] = WEIR_DESCRIPTOR_COPY,
                                                 [WR_MOVE_FILL] = WEIR_DESCRIPTOR_FILL,
                                                 [WR_MOVE_STORE] = WEIR_DESCRIPTOR_STORE};
    static const weir_descriptor_order orders[] = {[WR_ITEMS_INDEPENDENT] = WEIR_ORDER_ANY,
                                                   [WR_ITEMS_LAST_WINS] = WEIR_ORDER_LAST_WINS,
                                                   [WR_ITEMS_SERIAL] = WEIR_ORDER_SERIAL};
    wr_task *task = &out->task;
    *out = (unbound){.dst_slot = move->dst.slot,
                     .src_slot = move->src.slot,
                     .flags = move->flags,
                     .count_is_scalar = move->count_is_scalar,
                     .tables = move->program ? move->program->tables : NULL};
    if (move->count <= 0 && !move->count_is_scalar)
        return false;
    task->move.kind = kinds[move->kind];
    task->move.order = orders[move->order];
    task->move.count = move->count;
    task->move.view_count = 1;
    task->move.dst.address = (uint64_t)move->dst.offset;
    task->dst.reach = move->dst.reach;
    if (move->kind == WR_MOVE_COPY) {
        task->move.src.address = (uint64_t)move->src.offset;
        task->src.reach = move->src.reach;
    } else if (move->kind == WR_MOVE_FILL) {
        (void)wr_move_set_pattern(&task->move, move->pattern, move->element_size);
    } else {
        task->move.pattern_size = move->element_size;
    }
    if (move->program)
        read_program(move->program, task);
    else
        read_tables(move, task);
    return wr_move_set_block(&task->move, move->element_size, move->rank, move->shape,
                             move->dst.strides, move->src.strides);
}

static void bind_side(wr_binding binding, weir_descriptor_side *side, wr_task_side *end)
{
    end->buffer = binding.buffer;
    end->reach.first += binding.offset;
    end->reach.end += binding.offset;
    side->address += (uint64_t)binding.offset;
}

/* Tasks that are bound, and wait to be enqueued together. */
typedef struct binder {
    wr_copier copier;
    const wr_transfer_run *run;
    wr_arena arena;
    size_t count;
    wr_task tasks[WR_TASKS_AT_ONCE];
} binder;

static weir_status bind_tables(binder *work, const unbound *move, wr_task *task)
{
    wr_list *tables = wr_arena_allocate(&work->arena, task->table_count, sizeof *tables);
    if (!tables)
        return WEIR_OUT_OF_MEMORY;
    for (uint32_t i = 0; i < task->table_count; i++) {
        const wr_binding binding = work->run->bindings[move->tables[i].slot];
        const wr_span reach = move->tables[i].reach;
        tables[i] = (wr_list){NULL, binding.buffer, (size_t)(binding.offset + reach.first),
                              (size_t)(reach.end - reach.first), reach.first};
    }
    task->tables = tables;
    return WEIR_OK;
}

static weir_status flush(binder *work)
{
    const size_t count = work->count;
    work->count = 0;
    WR_TRY(wr_copy_tasks(&work->copier, work->tasks, count));
    return wr_touch_tasks(&work->copier, work->tasks, count);
}

/* Enqueues a task whose sources or tables must all be read before it writes. */
static weir_status copy_with_care(binder *work, const wr_task *task, unsigned flags)
{
    wr_copier *copier = &work->copier;
    wr_task ours = *task;
    const uint32_t snapshots = flags & WR_MOVE_TABLES_OVERLAP ? task->table_count : 0;
    wr_list *tables = wr_arena_allocate(&work->arena, snapshots + 1, sizeof *tables);
    weir_status status = tables ? WEIR_OK : WEIR_OUT_OF_MEMORY;
    for (uint32_t i = 0; status == WEIR_OK && i < snapshots; i++) {
        tables[i] = (wr_list){.size = task->tables[i].size, .origin = task->tables[i].origin};
        ours.tables = tables;
        if (tables[i].size > 0)
            status =
                wr_list_snapshot(copier, &task->tables[i], WEIR_MEMORY_DEVICE, &tables[i].buffer);
    }
    if (status == WEIR_OK)
        status = flags & WR_MOVE_SOURCE_OVERLAPS ? wr_copy_overlapping(copier, &ours, 1)
                                                 : wr_copy_tasks(copier, &ours, 1);
    for (uint32_t i = 0; tables && i < snapshots; i++)
        weir_buffer_release(tables[i].buffer);
    return status == WEIR_OK ? wr_touch_tasks(copier, task, 1) : status;
}

static weir_status add_move(binder *work, const unbound *move)
{
    const wr_transfer_run *run = work->run;
    if (work->count == WR_TASKS_AT_ONCE)
        WR_TRY(flush(work));
    wr_task *task = &work->tasks[work->count];
    *task = move->task;
    if (move->count_is_scalar)
        task->move.count = run->scalars[task->move.count];
    if (task->move.count <= 0)
        return WEIR_OK;
    if (task->move.count == 1)
        task->move.order = WEIR_ORDER_ANY;
    task->scalars.host = run->scalars;
    bind_side(run->bindings[move->dst_slot], &task->move.dst, &task->dst);
    if (task->move.kind == WEIR_DESCRIPTOR_COPY)
        bind_side(run->bindings[move->src_slot], &task->move.src, &task->src);
    if (task->table_count > 0)
        WR_TRY(bind_tables(work, move, task));
    if (move->flags != 0)
        return copy_with_care(work, task, move->flags);
    work->count++;
    return WEIR_OK;
}

static void begin_binding(binder *work, weir_stream *stream, const wr_transfer_run *run)
{
    wr_copier_begin(&work->copier, stream, run->name, run->options);
    work->run = run;
    work->arena = (wr_arena){0};
    work->count = 0;
}

static weir_status end_binding(binder *work, weir_status status)
{
    status = wr_copier_end(&work->copier, status == WEIR_OK ? flush(work) : status);
    wr_arena_free(&work->arena);
    return status;
}

weir_status wr_transfer_enqueue(weir_stream *stream, const wr_transfer *transfer,
                                const wr_transfer_run *run)
{
    binder work;
    weir_status status = WEIR_OK;
    begin_binding(&work, stream, run);
    for (size_t i = 0; status == WEIR_OK && i < transfer->count; i++)
        status = add_move(&work, &transfer->moves[i]);
    return end_binding(&work, status);
}

weir_status wr_moves_enqueue(weir_stream *stream, const wr_move *moves, size_t count,
                             const wr_transfer_run *run)
{
    binder work;
    weir_status status = WEIR_OK;
    begin_binding(&work, stream, run);
    for (size_t i = 0; status == WEIR_OK && i < count; i++) {
        unbound move;
        if (read_move(&moves[i], &move))
            status = add_move(&work, &move);
    }
    return end_binding(&work, status);
}

enum {
    LISTS_PER_MOVE = 3
};

static wr_list *list_at(const wr_transfer *transfer, size_t number)
{
    wr_task *task = &transfer->moves[number / LISTS_PER_MOVE].task;
    wr_list *const lists[LISTS_PER_MOVE] = {&task->dst.table, &task->src.table, &task->code};
    return lists[number % LISTS_PER_MOVE];
}

static weir_status copy_moves(wr_transfer *transfer, const wr_move *moves, size_t count)
{
    transfer->moves = wr_allocate(count, sizeof *transfer->moves);
    if (!transfer->moves)
        return WEIR_OUT_OF_MEMORY;
    for (size_t i = 0; i < count; i++) {
        unbound *move = &transfer->moves[transfer->count];
        if (!read_move(&moves[i], move))
            continue;
        transfer->count++;
        if (move->task.table_count == 0)
            continue;
        move->tables = wr_arena_duplicate(&transfer->arena, move->tables, move->task.table_count,
                                          sizeof *move->tables);
        if (!move->tables)
            return WEIR_OUT_OF_MEMORY;
    }
    for (size_t number = 0; number < transfer->count * LISTS_PER_MOVE; number++) {
        wr_list *list = list_at(transfer, number);
        if (list->size == 0)
            continue;
        list->host = wr_arena_duplicate(&transfer->arena, list->host, list->size / sizeof(int64_t),
                                        sizeof(int64_t));
        if (!list->host)
            return WEIR_OUT_OF_MEMORY;
    }
    return WEIR_OK;
}

static weir_status upload_lists(wr_transfer *transfer, weir_stream *stream)
{
    for (size_t number = 0; number < transfer->count * LISTS_PER_MOVE; number++) {
        wr_list *list = list_at(transfer, number);
        if (list->size <= WR_SHORT_LIST)
            continue;
        list->buffer = transfer->lists;
        WR_TRY(weir_stream_upload(stream, list->buffer, list->offset, list->host, list->size));
    }
    return wr_await_stream(stream);
}

static weir_status place_lists(wr_transfer *transfer, weir_device *device)
{
    weir_stream *stream;
    size_t size = 0;
    for (size_t number = 0; number < transfer->count * LISTS_PER_MOVE; number++) {
        wr_list *list = list_at(transfer, number);
        list->offset = size;
        if (list->size > WR_SHORT_LIST)
            size += (list->size + 15) / 16 * 16;
    }
    if (size == 0 || !wr_device_has(device, WEIR_DEVICE_HAS_COPY_KERNELS))
        return WEIR_OK;
    WR_TRY(weir_buffer_allocate(device, WEIR_MEMORY_DEVICE, size, &transfer->lists));
    WR_TRY(weir_stream_create(device, NULL, &stream));
    const weir_status status = upload_lists(transfer, stream);
    weir_stream_release(stream);
    return status;
}

weir_status wr_transfer_create(weir_device *device, const wr_move *moves, size_t count,
                               wr_transfer **out_transfer)
{
    wr_transfer *transfer = wr_allocate(1, sizeof *transfer);
    if (!transfer)
        return WEIR_OUT_OF_MEMORY;
    weir_status status = copy_moves(transfer, moves, count);
    if (status == WEIR_OK)
        status = place_lists(transfer, device);
    if (status != WEIR_OK)
        wr_transfer_destroy(transfer);
    else
        *out_transfer = transfer;
    return status;
}

void wr_transfer_destroy(wr_transfer *transfer)
{
    if (!transfer)
        return;
    weir_buffer_release(transfer->lists);
    wr_arena_free(&transfer->arena);
    free(transfer->moves);
    free(transfer);
}
