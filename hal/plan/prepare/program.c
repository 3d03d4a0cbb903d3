/* Gives a task the program that computes its indices, and binds the program's tables and scalars.
 */
#include "hal/plan/prepare/batcher.h"
#include "hal/plan/steps/accumulation.h"
#include "hal/tensor/type.h"

enum {
    MIN_WINDOWED_TABLE = 4096 /* Bytes. To copy fewer costs little more than to find a window. */
};

/* Where the host knows a part of a load's position, a launch reads only a window of the table. A
 * loop that must copy the table before each launch then does not copy all of it. */
static weir_status find_window(wr_batcher *work, const wr_symbolic_move *move, wr_index load,
                               wr_program_table *table)
{
    wr_indices *pool = &work->executable->indices;
    const wr_node node = *wr_index_node(pool, load);
    const wr_parts parts = wr_split_position(work->executable, node.operands[0]);
    WR_TRY(pool->status);
    const wr_range rest = wr_index_node(pool, parts.varying)->range;
    if (!parts.fixed || rest.low < 0 || rest.high >= table->reach.end ||
        wr_index_node(pool, parts.fixed)->range.high >= table->reach.end)
        return WEIR_OK;
    table->window = (wr_span){rest.low, rest.high + weir_type_size(node.type)};
    return wr_batcher_scalar(work, move, parts.fixed, &table->window_scalar);
}

static size_t count_loads(const wr_program *program, size_t table)
{
    size_t count = 0;
    for (size_t at = 0; at < program->length; at++)
        count += program->code[at].opcode == WEIR_OPCODE_LOAD &&
                 program->code[at].value == (int64_t)table;
    return count;
}

/* Binds one of a program's tables. `work->loads` has all its loads. */
static weir_status bind_table(wr_batcher *work, const wr_symbolic_move *move,
                              const wr_program *program, size_t table, wr_program_table *out_table)
{
    const wr_index reader = program->tables[table];
    const weir_executable *executable = work->executable;
    const wr_node *node = wr_node_of(executable, reader);
    uint32_t storage;
    if (node->opcode == WR_OPCODE_TABLE) {
        WR_TRY(wr_compile_table(work->compiler, (size_t)node->value, &storage));
        out_table->reach = (wr_span){0, wr_storage_of(executable, storage)->size};
        return wr_batcher_binding(work, storage, WR_NO_INDEX, &out_table->binding);
    }
    storage = wr_plan_slice(executable->plan, (uint32_t)node->value)->buffer;
    const uint32_t written_space = wr_move_write(executable, move).space;
    out_table->reach = (wr_span){INT64_MAX, 0};
    for (size_t i = 0; i < work->loads.count; i++) {
        if (work->loads.items[i].location.storage != storage)
            continue;
        const wr_span span = wr_access_span(executable, &work->loads.items[i]);
        out_table->may_be_written |= work->loads.items[i].space == written_space;
        out_table->reach.first = WR_MIN(out_table->reach.first, span.first);
        out_table->reach.end = WR_MAX(out_table->reach.end, span.end);
    }
    if (out_table->reach.end - out_table->reach.first >= MIN_WINDOWED_TABLE &&
        count_loads(program, table) == 1)
        WR_TRY(find_window(work, move, reader, out_table));
    return wr_batcher_binding(work, storage, WR_NO_INDEX, &out_table->binding);
}

static weir_status link_program(wr_batcher *work, const wr_symbolic_move *move,
                                const wr_program *program, wr_unbound_task *out)
{
    weir_index_instruction *code = program->code;
    wr_program_table *tables =
        wr_arena_allocate(&work->arena, program->table_count, sizeof *tables);
    if (!tables)
        return WEIR_OUT_OF_MEMORY;
    for (size_t at = 0; at < program->length; at++)
        if (code[at].opcode == WEIR_OPCODE_SCALAR)
            WR_TRY(
                wr_batcher_scalar(work, move, program->scalars[code[at].value], &code[at].value));
    for (size_t i = 0; i < program->table_count; i++)
        WR_TRY(bind_table(work, move, program, i, &tables[i]));
    for (size_t at = 0; at < program->length; at++)
        if (code[at].opcode == WEIR_OPCODE_LOAD)
            code[at].is_stable = !tables[code[at].value].may_be_written;
    out->tables = tables;
    out->task.table_count = program->table_count;
    wr_task_set_program(&out->task, code, program->length);
    return WEIR_OK;
}

/* The roots of a move's program, in the order in which they are compiled. */
enum {
    ROOT_DST,
    ROOT_SRC, /* Or the operand of an accumulation, */
    ROOT_WHEN,
    ROOT_RESULT /* and then its result, which a backend with atomics need not work out. */
};

static uint8_t register_of(const wr_program *program, const wr_index *roots, size_t root)
{
    return roots[root] ? program->outputs[root] : WEIR_DESCRIPTOR_NO_REGISTER;
}

static void set_accumulation(weir_executable *executable, const wr_symbolic_move *move,
                             const wr_program *program, weir_descriptor_accumulation *out)
{
    const wr_node *value = wr_node_of(executable, move->value);
    *out = (weir_descriptor_accumulation){
        program->ends[ROOT_WHEN], value->opcode, (uint8_t)wr_index_bits(value->type),
        wr_type_is_signed(value->type), program->outputs[ROOT_SRC]};
    wr_storage_of(executable, move->dst.storage)->accumulated = true;
}

weir_status wr_batcher_add_program(wr_batcher *work, const wr_symbolic_move *move, wr_residue rest,
                                   wr_unbound_task *out)
{
    weir_executable *executable = work->executable;
    wr_indices *pool = &executable->indices;
    if (!rest.dst && !rest.src && !rest.when) /* A program cannot be empty. */
        rest.dst = wr_index_constant(pool, WEIR_S64, 0);
    const bool accumulates = move->accumulates && move->order == WEIR_ORDER_SERIAL;
    const wr_index operand = accumulates ? wr_accumulated_operand(executable, move) : WR_NO_INDEX;
    const wr_index roots[] = {rest.dst, operand ? operand : rest.src, rest.when,
                              operand ? rest.src : WR_NO_INDEX};
    weir_descriptor_move *described = &out->task.move;
    wr_program program;
    WR_TRY(pool->status);
    work->loads.count = 0;
    WR_TRY(wr_list_loads(executable, roots, WR_COUNT(roots), &work->loads));
    WR_TRY(wr_program_compile(pool, roots, WR_COUNT(roots), &work->arena, &program));
    described->program.dst_register = register_of(&program, roots, ROOT_DST);
    described->program.src_register =
        register_of(&program, roots, operand ? ROOT_RESULT : ROOT_SRC);
    described->program.when_register = register_of(&program, roots, ROOT_WHEN);
    if (operand)
        set_accumulation(executable, move, &program, &described->program.accumulation);
    WR_TRY(link_program(work, move, &program, out));
    uint64_t operations;
    if (!wr_multiply(wr_move_max_count(executable, move), program.length, &operations) ||
        !wr_add(work->operations, operations, &work->operations))
        work->operations = UINT64_MAX;

    executable->blocks |= work->loads.count > 0 && !wr_loads_in_place(executable);
    out->count_is_scalar =
        move->item && !wr_index_is_constant(pool, move->count, &described->count);
    return out->count_is_scalar ? wr_batcher_scalar(work, move, move->count, &described->count)
                                : WEIR_OK;
}
