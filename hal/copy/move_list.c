#include "hal/copy/move_list.h"

#include "hal/base/arena.h"
#include "hal/copy/dispatch.h"
#include "hal/copy/in_place.h"
#include "hal/copy/touch.h"
#include "hal/copy/tuning.h"

#include <string.h>

struct wr_move_list {
    wr_unbound_task *tasks;
    size_t count;
    WR_ARRAY(wr_list *) long_lists;
    weir_buffer *on_device; /* Holds those. */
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

void wr_task_set_program(wr_task *task, const weir_index_instruction *code, uint32_t length)
{
    weir_descriptor_program *ours = &task->move.program;
    uint64_t divisors[WEIR_PROGRAM_MAX_REGISTERS] = {lowest_bit(0)};
    const bool offsets_src = task->move.kind == WEIR_DESCRIPTOR_COPY;
    ours->length = length;
    ours->register_count = 1;
    for (uint32_t at = 0; at < length; at++) {
        const weir_index_instruction *step = &code[at];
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
    task->code = (wr_list){code, .size = length * sizeof *code};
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

void wr_task_set_offsets(wr_task *task, const int64_t *dst, const int64_t *src)
{
    read_table(dst, task, true);
    read_table(src, task, false);
    task->move.placement = task->move.count > 1 ? WEIR_PLACE_OFFSETS : WEIR_PLACE_ONCE;
    /* A descriptor has no cheaper way for the last of these to win. */
    if (task->move.order == WEIR_ORDER_LAST_WINS)
        task->move.order = WEIR_ORDER_SERIAL;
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
    const wr_move_arguments *arguments;
    wr_arena arena;
    size_t count;
    wr_task tasks[WR_TASKS_AT_ONCE];
} binder;

static weir_status bind_tables(binder *work, const wr_unbound_task *move, wr_task *task)
{
    wr_list *tables = wr_arena_allocate(&work->arena, task->table_count, sizeof *tables);
    if (!tables)
        return WEIR_OUT_OF_MEMORY;
    for (uint32_t i = 0; i < task->table_count; i++) {
        const wr_program_table *table = &move->tables[i];
        const wr_binding binding = work->arguments->bindings[table->binding];
        wr_span reach = table->reach;
        if (table->window.first < table->window.end) {
            const int64_t start = work->arguments->scalars[table->window_scalar];
            reach.first = WR_MAX(reach.first, start + table->window.first);
            reach.end = WR_MIN(reach.end, start + table->window.end);
        }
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
    return wr_copy_and_touch(&work->copier, work->tasks, count);
}

/* Enqueues a task whose sources or tables must all be read before it writes. */
static weir_status read_then_write(binder *work, const wr_task *task, const wr_unbound_task *move)
{
    wr_copier *copier = &work->copier;
    wr_task ours = *task;
    if (move->flags & WR_MOVE_TABLES_OVERLAP) {
        ours.tables =
            wr_arena_duplicate(&work->arena, task->tables, task->table_count, sizeof(wr_list));
        if (!ours.tables)
            return WEIR_OUT_OF_MEMORY;
        for (uint32_t i = 0; i < task->table_count; i++)
            if (move->tables[i].may_be_written && ours.tables[i].size > 0)
                WR_TRY(wr_list_gather(copier, &ours.tables[i], 1, 1, WEIR_MEMORY_DEVICE));
    }
    WR_TRY(move->flags & WR_MOVE_SOURCE_OVERLAPS ? wr_copy_overlapping(copier, &ours, 1)
                                                 : wr_copy_tasks(copier, &ours, 1));
    return wr_touch_tasks(copier, task, 1);
}

static weir_status add_move(binder *work, const wr_unbound_task *move)
{
    const wr_move_arguments *arguments = work->arguments;
    if (work->count == WR_TASKS_AT_ONCE)
        WR_TRY(flush(work));
    wr_task *task = &work->tasks[work->count];
    *task = move->task;
    if (move->count_is_scalar)
        task->move.count = arguments->scalars[task->move.count];
    if (task->move.count <= 0)
        return WEIR_OK;
    if (task->move.count == 1)
        task->move.order = WEIR_ORDER_ANY;
    task->scalars.host = arguments->scalars;
    bind_side(arguments->bindings[move->dst_binding], &task->move.dst, &task->dst);
    if (task->move.kind == WEIR_DESCRIPTOR_COPY)
        bind_side(arguments->bindings[move->src_binding], &task->move.src, &task->src);
    if (task->table_count > 0)
        WR_TRY(bind_tables(work, move, task));
    if (move->flags != 0)
        return read_then_write(work, task, move);
    work->count++;
    return WEIR_OK;
}

weir_status wr_move_list_enqueue(weir_stream *stream, const wr_move_list *moves,
                                 const wr_move_arguments *arguments)
{
    binder work;
    weir_status status = WEIR_OK;
    WR_TRY(wr_copier_begin(&work.copier, stream, arguments->name, arguments->options));
    work.arguments = arguments;
    work.arena = (wr_arena){0};
    work.count = 0;
    for (size_t i = 0; status == WEIR_OK && i < moves->count; i++)
        status = add_move(&work, &moves->tasks[i]);
    status = wr_copier_end(&work.copier, status == WEIR_OK ? flush(&work) : status);
    wr_arena_free(&work.arena);
    return status;
}

static weir_status copy_list(wr_move_list *moves, wr_list *list)
{
    if (list->size == 0)
        return WEIR_OK;
    list->host = wr_arena_duplicate(&moves->arena, list->host, list->size / sizeof(int64_t),
                                    sizeof(int64_t));
    if (!list->host)
        return WEIR_OUT_OF_MEMORY;
    return list->size > WR_SHORT_LIST ? WR_APPEND(&moves->long_lists, list) : WEIR_OK;
}

static weir_status copy_tasks(wr_move_list *moves, const wr_unbound_task *tasks, size_t count)
{
    moves->tasks = wr_arena_duplicate(&moves->arena, tasks, count, sizeof *tasks);
    if (!moves->tasks)
        return WEIR_OUT_OF_MEMORY;
    moves->count = count;
    for (wr_unbound_task *move = moves->tasks; move < moves->tasks + count; move++) {
        move->tables = wr_arena_duplicate(&moves->arena, move->tables, move->task.table_count,
                                          sizeof *move->tables);
        if (!move->tables)
            return WEIR_OUT_OF_MEMORY;
        WR_TRY(copy_list(moves, &move->task.dst.table));
        WR_TRY(copy_list(moves, &move->task.src.table));
        WR_TRY(copy_list(moves, &move->task.code));
    }
    return WEIR_OK;
}

static weir_status put_lists_on_device(wr_move_list *moves, weir_device *device)
{
    weir_stream *stream;
    size_t size = 0;
    for (size_t i = 0; i < moves->long_lists.count; i++) {
        moves->long_lists.items[i]->offset = size;
        size += (moves->long_lists.items[i]->size + 15) / 16 * 16;
    }
    if (size == 0 || !wr_device_has(device, WEIR_DEVICE_HAS_COPY_KERNELS))
        return WEIR_OK;
    WR_TRY(weir_buffer_allocate(device, WEIR_MEMORY_DEVICE, size, &moves->on_device));
    WR_TRY(weir_stream_create(device, NULL, &stream));
    weir_status status = WEIR_OK;
    for (size_t i = 0; status == WEIR_OK && i < moves->long_lists.count; i++) {
        wr_list *list = moves->long_lists.items[i];
        list->buffer = moves->on_device;
        status = weir_stream_upload(stream, list->buffer, list->offset, list->host, list->size);
    }
    if (status == WEIR_OK)
        status = wr_await_stream(stream);
    weir_stream_release(stream);
    return status;
}

weir_status wr_move_list_create(weir_device *device, const wr_unbound_task *tasks, size_t count,
                                wr_move_list **out_list)
{
    wr_move_list *moves = wr_allocate(1, sizeof *moves);
    if (!moves)
        return WEIR_OUT_OF_MEMORY;
    weir_status status = copy_tasks(moves, tasks, count);
    if (status == WEIR_OK)
        status = put_lists_on_device(moves, device);
    if (status != WEIR_OK)
        wr_move_list_destroy(moves);
    else
        *out_list = moves;
    return status;
}

void wr_move_list_destroy(wr_move_list *moves)
{
    if (!moves)
        return;
    weir_buffer_release(moves->on_device);
    free(moves->long_lists.items);
    wr_arena_free(&moves->arena);
    free(moves);
}
