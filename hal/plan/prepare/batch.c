/*
 * Turns the symbolic moves of one step into a move list. The part of a position that the host can
 * work out becomes the offset of a binding, so that the copy engine sees a plain block wherever
 * there is one. The rest becomes a constant, a table or a program.
 */
#include "hal/plan/index/analysis.h"
#include "hal/plan/prepare/batcher.h"

enum {
    MAX_TABLE_ENTRIES = 16 * WR_MAX_LISTED /* In an executable. Programs serve beyond that. */
};

weir_status wr_batcher_binding(wr_batcher *work, uint32_t storage, wr_index offset,
                               uint32_t *out_binding)
{
    const uint64_t key = (uint64_t)storage << 32 | offset;
    const uint64_t known = wr_map_get(&work->known_bindings, key);
    wr_symbolic_binding binding = {storage};
    *out_binding = (uint32_t)(known == WR_MAP_NONE ? work->bindings.count : known);
    if (known != WR_MAP_NONE)
        return WEIR_OK;
    WR_TRY(wr_formula_compile(&work->executable->indices, offset, &work->executable->arena,
                              &binding.offset));
    WR_TRY(WR_APPEND(&work->bindings, binding));
    return wr_map_add(&work->known_bindings, key, *out_binding);
}

weir_status wr_batcher_scalar(wr_batcher *work, const wr_symbolic_move *move, wr_index index,
                              int64_t *out_scalar)
{
    const uint64_t known = wr_map_get(&work->known_scalars, index);
    wr_formula formula;
    *out_scalar = (int64_t)(known == WR_MAP_NONE ? work->scalars.count : known);
    if (known != WR_MAP_NONE)
        return WEIR_OK;
    WR_TRY(wr_compile_value(work->compiler, move->thunk, index, &formula));
    WR_TRY(WR_APPEND(&work->scalars, formula));
    return wr_map_add(&work->known_scalars, index, (uint64_t)*out_scalar);
}

static bool same_range(wr_range a, wr_range b)
{
    return a.low == b.low && a.high == b.high;
}

wr_parts wr_split_position(weir_executable *executable, wr_index position)
{
    wr_indices *pool = &executable->indices;
    const wr_node whole = *wr_index_node(pool, position);
    if (wr_index_is_constant(pool, position, NULL))
        return (wr_parts){.varying = position};
    if (!whole.item && !whole.uses_load) {
        const int64_t low = WR_MAX(whole.range.low, 0);
        return (wr_parts){wr_index_with(pool, WEIR_OP_SUBTRACT, position, low),
                          wr_index_constant(pool, WEIR_S64, low)};
    }
    if (executable->flags & WR_PREPARE_INDICES_AS_WRITTEN)
        return (wr_parts){.varying = position};
    const wr_parts parts = wr_index_split(pool, position, WR_MAX_LOOP_DEPTH);
    const wr_range fixed = wr_index_node(pool, parts.fixed)->range;
    const wr_range varying = wr_index_node(pool, parts.varying)->range;
    wr_range sum;
    /* The reach must hold at any offset of the binding, so the parts must be independent. */
    if (fixed.low == fixed.high || !wr_add(fixed.low, varying.low, &sum.low) ||
        !wr_add(fixed.high, varying.high, &sum.high) || !same_range(sum, whole.range))
        return (wr_parts){.varying = position};
    return (wr_parts){wr_index_with(pool, WEIR_OP_SUBTRACT, parts.fixed, fixed.low),
                      wr_index_with(pool, WEIR_OP_ADD, parts.varying, fixed.low)};
}

static weir_status make_side(wr_batcher *work, wr_block_access access, bool dst,
                             wr_unbound_task *out, wr_index *out_rest)
{
    wr_indices *pool = &work->executable->indices;
    wr_task_side *side = dst ? &out->task.dst : &out->task.src;
    const wr_span reach = wr_access_span(work->executable, &access);
    const wr_parts parts = wr_split_position(work->executable, access.location.position);
    int64_t offset;
    WR_TRY(pool->status);
    if (wr_index_is_constant(pool, parts.varying, &offset))
        (dst ? &out->task.move.dst : &out->task.move.src)->address = (uint64_t)offset;
    else
        *out_rest = parts.varying;
    access.location.position = parts.varying;
    side->reach = wr_access_span(work->executable, &access);
    if (parts.fixed && *out_rest)
        side->reach.end = reach.end - wr_index_node(pool, parts.fixed)->range.high;
    return wr_batcher_binding(work, access.location.storage, parts.fixed,
                              dst ? &out->dst_binding : &out->src_binding);
}

static bool is_affine(const wr_indices *pool, wr_index index, wr_index item)
{
    if (index == WR_NO_INDEX)
        return true;
    const wr_affine form = wr_index_affine_form(pool, index);
    return form.count == 1 && form.terms[0].atom == item;
}

/* A table is faster than a program, but must be worked out and kept. */
static bool is_worth_a_table(const weir_executable *executable, const wr_symbolic_move *move,
                             wr_residue rest)
{
    const wr_indices *pool = &executable->indices;
    int64_t count;
    if ((executable->flags & WEIR_PREPARE_NO_FUSION) || !move->item ||
        move->kind == WEIR_DESCRIPTOR_STORE || move->order == WEIR_ORDER_LAST_WINS ||
        !wr_index_is_constant(pool, move->count, &count) || count > WR_MAX_LISTED ||
        executable->table_entries >= MAX_TABLE_ENTRIES)
        return false;
    if (count > WR_FEW_LISTED && !rest.when && is_affine(pool, rest.dst, move->item) &&
        is_affine(pool, rest.src, move->item))
        return false;
    return wr_index_is_static(pool, rest.dst, WR_MAX_LOOP_DEPTH) &&
           wr_index_is_static(pool, rest.src, WR_MAX_LOOP_DEPTH) &&
           wr_index_is_static(pool, rest.when, WR_MAX_LOOP_DEPTH);
}

/* Sets nothing if the tables would take too long to work out. */
static weir_status tabulate(wr_batcher *work, const wr_symbolic_move *move, wr_residue rest,
                            wr_task *task, bool *out_done)
{
    const wr_indices *pool = &work->executable->indices;
    const int64_t count = wr_move_max_count(work->executable, move);
    wr_formula dst, src, when;
    WR_TRY(wr_formula_compile(pool, rest.dst, &work->arena, &dst));
    WR_TRY(wr_formula_compile(pool, rest.src, &work->arena, &src));
    WR_TRY(wr_formula_compile(pool, rest.when, &work->arena, &when));
    if (!wr_budget_evaluate(work->executable,
                            (double)count *
                                (dst.program.length + src.program.length + when.program.length)))
        return WEIR_OK;
    int64_t *tables = wr_arena_allocate(&work->arena, 2 * (size_t)count, sizeof *tables);
    if (!tables)
        return WEIR_OUT_OF_MEMORY;
    int64_t kept = 0;
    for (int64_t item = 0; item < count; item++) {
        if (rest.when && !wr_formula_value(&when, NULL, item))
            continue;
        tables[kept] = wr_formula_value(&dst, NULL, item);
        tables[count + kept++] = wr_formula_value(&src, NULL, item);
    }
    work->executable->table_entries += (uint64_t)kept * (rest.src ? 2U : 1U);
    task->move.count = kept;
    wr_task_set_offsets(task, tables, rest.src ? tables + count : NULL);
    *out_done = true;
    return WEIR_OK;
}

/* Sets what a fill or a store writes. A store of a constant is a fill. */
static void set_content(const wr_indices *pool, const wr_symbolic_move *move,
                        weir_descriptor_move *described, wr_residue *rest)
{
    int64_t value; /* Its low bytes come first: hosts are little-endian. */
    if (move->kind == WEIR_DESCRIPTOR_FILL) {
        (void)wr_move_set_pattern(described, move->pattern, move->element_size);
    } else if (wr_index_is_constant(pool, move->value, &value)) {
        described->kind = WEIR_DESCRIPTOR_FILL;
        (void)wr_move_set_pattern(described, &value, move->element_size);
    } else {
        described->pattern_size = move->element_size;
        rest->src = move->value;
    }
}

/* Leaves the program only what does not go in even steps. That is less to run for each item, and a
 * backend can see which items are neighbours. */
static void take_stride(const wr_indices *pool, wr_index item, wr_index *rest,
                        weir_descriptor_side *side)
{
    if (!*rest || !is_affine(pool, *rest, item))
        return;
    const wr_affine form = wr_index_affine_form(pool, *rest);
    side->address += (uint64_t)form.constant;
    side->item_stride = form.terms[0].factor;
    *rest = WR_NO_INDEX;
}

static weir_status set_items(wr_batcher *work, const wr_symbolic_move *move, wr_residue rest,
                             wr_unbound_task *out)
{
    bool done = !move->item && !rest.dst && !rest.src && !rest.when;
    if (done)
        wr_task_set_offsets(&out->task, NULL, NULL);
    else if (is_worth_a_table(work->executable, move, rest))
        WR_TRY(tabulate(work, move, rest, &out->task, &done));
    if (done)
        return WEIR_OK;
    if (move->order != WEIR_ORDER_SERIAL) {
        take_stride(&work->executable->indices, move->item, &rest.dst, &out->task.move.dst);
        if (move->kind == WEIR_DESCRIPTOR_COPY)
            take_stride(&work->executable->indices, move->item, &rest.src, &out->task.move.src);
    }
    return wr_batcher_add_program(work, move, rest, out);
}

static weir_status add_task(wr_batcher *work, const wr_symbolic_move *move)
{
    const weir_executable *executable = work->executable;
    wr_unbound_task added = {
        .task.move = {.kind = move->kind, .order = move->order, .count = 1, .view_count = 1},
        .flags = move->flags};
    weir_descriptor_move *block = &added.task.move;
    wr_residue rest = {.when = move->when};
    WR_TRY(make_side(work, wr_move_write(executable, move), true, &added, &rest.dst));
    if (move->kind == WEIR_DESCRIPTOR_COPY)
        WR_TRY(make_side(work, wr_move_read(executable, move), false, &added, &rest.src));
    else
        set_content(&executable->indices, move, block, &rest);
    WR_TRY(set_items(work, move, rest, &added));
    const bool moves = (block->count > 0 || added.count_is_scalar) &&
                       wr_move_set_block(block, move->element_size, move->rank, move->shape,
                                         move->dst.strides, move->src.strides);
    return moves ? WR_APPEND(&work->tasks, added) : WEIR_OK;
}

static weir_status make_batch(wr_batcher *work, const wr_symbolic_move *moves, wr_batch *batch)
{
    weir_executable *executable = work->executable;
    const weir_thunk *thunk = moves->thunk;
    wr_move_list *list;
    batch->name = *thunk->annotation ? thunk->annotation : wr_thunk_kind_name(thunk->kind);
    batch->mailbox = work->compiler->mailbox;
    for (const wr_symbolic_move *move = moves; move; move = move->next)
        WR_TRY(add_task(work, move));
    if (work->tasks.count == 0)
        return WEIR_OK;
    for (size_t i = 0; i < work->tasks.count; i++)
        batch->launches = WR_MAX(batch->launches, work->tasks.items[i].flags ? 2U : 1U);

    batch->operations = work->operations;
    batch->binding_count = (uint32_t)work->bindings.count;
    batch->scalar_count = (uint32_t)work->scalars.count;
    batch->bindings = wr_arena_duplicate(&executable->arena, work->bindings.items,
                                         batch->binding_count, sizeof(wr_symbolic_binding));
    batch->scalars = wr_arena_duplicate(&executable->arena, work->scalars.items,
                                        batch->scalar_count, sizeof(wr_formula));
    if (!batch->bindings || !batch->scalars)
        return WEIR_OUT_OF_MEMORY;
    WR_TRY(WR_RESERVE(&executable->move_lists, 1));
    WR_TRY(wr_move_list_create(executable->device, work->tasks.items, work->tasks.count, &list));
    batch->list = executable->move_lists.items[executable->move_lists.count++] = list;
    return WEIR_OK;
}

weir_status wr_compile_batch(wr_compiler *compiler, const wr_symbolic_move *moves,
                             const wr_batch **out_batch)
{
    wr_batcher work = {compiler, compiler->executable};
    wr_batch *batch = wr_arena_allocate(&compiler->executable->arena, 1, sizeof *batch);
    const weir_status status = batch ? make_batch(&work, moves, batch) : WEIR_OUT_OF_MEMORY;
    free(work.tasks.items);
    free(work.bindings.items);
    free(work.scalars.items);
    free(work.loads.items);
    wr_map_free(&work.known_bindings);
    wr_map_free(&work.known_scalars);
    wr_arena_free(&work.arena);
    *out_batch = batch;
    return status;
}
