/*
 * Turns motions into a transfer. The part of a position that the host can work out moves the slot,
 * so that the copy engine sees a plain block wherever there is one. The rest becomes a constant, a
 * table or a program.
 */
#include "hal/core/device.h"
#include "hal/plan/index/analysis.h"
#include "hal/plan/index/program.h"
#include "hal/plan/prepare/compile.h"
#include "hal/plan/prepare/dependence.h"

#include <string.h>
#include <weir/descriptor.h>

enum {
    MAX_TABLE_ENTRIES = 16 * WR_MAX_LISTED /* In an executable. Programs serve beyond that. */
};

typedef struct batcher {
    wr_compiler *compiler;
    weir_executable *executable;
    WR_ARRAY(wr_move) moves;
    WR_ARRAY(wr_slot) slots;
    WR_ARRAY(wr_formula) scalars;
    wr_map known_slots;   /* By storage and offset. */
    wr_map known_scalars; /* By index. */
    wr_accesses loads;
    wr_arena arena; /* For what the transfer copies. */
} batcher;

/* What is left of a motion's indices for its items to work out. Each may be none. */
typedef struct residue {
    wr_index dst;
    wr_index src; /* Or the value of a store. */
    wr_index when;
} residue;

/* `offset` may be none. */
static weir_status find_slot(batcher *work, uint32_t storage, wr_index offset, uint32_t *out_slot)
{
    const uint64_t key = (uint64_t)storage << 32 | offset;
    const uint64_t known = wr_map_get(&work->known_slots, key);
    wr_slot slot = {storage};
    *out_slot = (uint32_t)(known == WR_MAP_NONE ? work->slots.count : known);
    if (known != WR_MAP_NONE)
        return WEIR_OK;
    WR_TRY(wr_formula_compile(&work->executable->indices, offset, &work->executable->arena,
                              &slot.offset));
    WR_TRY(WR_APPEND(&work->slots, slot));
    return wr_map_add(&work->known_slots, key, *out_slot);
}

static weir_status find_scalar(batcher *work, const wr_motion *motion, wr_index index,
                               int64_t *out_scalar)
{
    const uint64_t known = wr_map_get(&work->known_scalars, index);
    wr_formula formula;
    *out_scalar = (int64_t)(known == WR_MAP_NONE ? work->scalars.count : known);
    if (known != WR_MAP_NONE)
        return WEIR_OK;
    WR_TRY(wr_compile_value(work->compiler, motion->thunk, index, &formula));
    WR_TRY(WR_APPEND(&work->scalars, formula));
    return wr_map_add(&work->known_scalars, index, (uint64_t)*out_scalar);
}

static bool same_range(wr_range a, wr_range b)
{
    return a.low == b.low && a.high == b.high;
}

/* Splits a position into a part for the host, from 0 up, and the rest. Either may be none. */
static wr_parts split_position(weir_executable *executable, wr_index position)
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
    /* A slot's reach must hold wherever the slot is, so the parts must not be tied together. */
    if (fixed.low == fixed.high || !wr_add(fixed.low, varying.low, &sum.low) ||
        !wr_add(fixed.high, varying.high, &sum.high) || !same_range(sum, whole.range))
        return (wr_parts){.varying = position};
    return (wr_parts){wr_index_with(pool, WEIR_OP_SUBTRACT, parts.fixed, fixed.low),
                      wr_index_with(pool, WEIR_OP_ADD, parts.varying, fixed.low)};
}

static weir_status make_side(batcher *work, wr_access access, wr_move_side *side,
                             wr_index *out_rest)
{
    wr_indices *pool = &work->executable->indices;
    const wr_span reach = wr_access_span(work->executable, &access);
    const wr_parts parts = split_position(work->executable, access.place.position);
    WR_TRY(pool->status);
    for (uint32_t axis = 0; axis < access.rank; axis++)
        side->strides[axis] = access.place.strides[axis];
    *out_rest =
        wr_index_is_constant(pool, parts.varying, &side->offset) ? WR_NO_INDEX : parts.varying;
    access.place.position = parts.varying;
    side->reach = wr_access_span(work->executable, &access);
    if (parts.fixed && *out_rest)
        side->reach.end = reach.end - wr_index_node(pool, parts.fixed)->range.high;
    return find_slot(work, access.place.storage, parts.fixed, &side->slot);
}

static bool is_affine(const wr_indices *pool, wr_index index, wr_index item)
{
    if (index == WR_NO_INDEX)
        return true;
    const wr_affine form = wr_index_affine_form(pool, index);
    return form.count == 1 && form.terms[0].atom == item;
}

/* A table is faster than a program, but must be worked out and kept. */
static bool is_worth_a_table(const weir_executable *executable, const wr_motion *motion,
                             residue rest)
{
    const wr_indices *pool = &executable->indices;
    int64_t count;
    if ((executable->flags & WEIR_PREPARE_NO_FUSION) || !motion->item ||
        motion->kind == WR_MOVE_STORE || motion->order == WR_ITEMS_LAST_WINS ||
        !wr_index_is_constant(pool, motion->count, &count) || count > WR_MAX_LISTED ||
        executable->table_entries >= MAX_TABLE_ENTRIES)
        return false;
    if (count > WR_FEW_LISTED && !rest.when && is_affine(pool, rest.dst, motion->item) &&
        is_affine(pool, rest.src, motion->item))
        return false;
    return wr_index_is_static(pool, rest.dst, WR_MAX_LOOP_DEPTH) &&
           wr_index_is_static(pool, rest.src, WR_MAX_LOOP_DEPTH) &&
           wr_index_is_static(pool, rest.when, WR_MAX_LOOP_DEPTH);
}

/* Leaves the move without tables if they would take too long to work out. */
static weir_status tabulate(batcher *work, const wr_motion *motion, residue rest, wr_move *move)
{
    const wr_indices *pool = &work->executable->indices;
    const int64_t count = wr_motion_max_count(work->executable, motion);
    wr_formula dst, src, when;
    WR_TRY(wr_formula_compile(pool, rest.dst, &work->arena, &dst));
    WR_TRY(wr_formula_compile(pool, rest.src, &work->arena, &src));
    WR_TRY(wr_formula_compile(pool, rest.when, &work->arena, &when));
    if (!wr_budget_evaluate(work->executable,
                            (double)count * (dst.length + src.length + when.length)))
        return WEIR_OK;
    int64_t *tables = wr_arena_allocate(&work->arena, 2 * (size_t)count, sizeof *tables);
    if (!tables)
        return WEIR_OUT_OF_MEMORY;
    move->count = 0;
    for (int64_t item = 0; item < count; item++) {
        if (rest.when && !wr_formula_value(&when, NULL, item))
            continue;
        tables[move->count] = wr_formula_value(&dst, NULL, item);
        tables[count + move->count++] = wr_formula_value(&src, NULL, item);
    }
    move->dst.table = tables;
    move->src.table = rest.src ? tables + count : NULL;
    work->executable->table_entries += (uint64_t)move->count * (move->src.table ? 2U : 1U);
    return WEIR_OK;
}

/* Binds the table that `reader`, a load or a table node, reads. `work->loads` has all loads. */
static weir_status bind_table(batcher *work, wr_index reader, wr_program_table *out_table)
{
    const weir_executable *executable = work->executable;
    const wr_node *node = wr_node_of(executable, reader);
    uint32_t storage;
    if (node->opcode == WR_OPCODE_TABLE) {
        WR_TRY(wr_compile_table(work->compiler, (size_t)node->value, &storage));
        out_table->reach = (wr_span){0, wr_storage_of(executable, storage)->size};
        return find_slot(work, storage, WR_NO_INDEX, &out_table->slot);
    }
    storage = wr_plan_slice(executable->plan, (uint32_t)node->value)->buffer;
    out_table->reach = (wr_span){INT64_MAX, 0};
    for (size_t i = 0; i < work->loads.count; i++) {
        if (work->loads.items[i].place.storage != storage)
            continue;
        const wr_span span = wr_access_span(executable, &work->loads.items[i]);
        out_table->reach.first = WR_MIN(out_table->reach.first, span.first);
        out_table->reach.end = WR_MAX(out_table->reach.end, span.end);
    }
    return find_slot(work, storage, WR_NO_INDEX, &out_table->slot);
}

static weir_status link_program(batcher *work, const wr_motion *motion, const wr_program *program,
                                wr_item_program *linked)
{
    weir_index_instruction *code =
        wr_arena_duplicate(&work->arena, program->code.items, program->code.count, sizeof *code);
    wr_program_table *tables =
        wr_arena_allocate(&work->arena, program->tables.count, sizeof *tables);
    if (!code || !tables)
        return WEIR_OUT_OF_MEMORY;
    *linked = (wr_item_program){code, (uint32_t)program->code.count, tables,
                                (uint32_t)program->tables.count};
    for (size_t at = 0; at < program->code.count; at++)
        if (code[at].opcode == WEIR_OPCODE_SCALAR)
            WR_TRY(
                find_scalar(work, motion, program->scalars.items[code[at].value], &code[at].value));
    for (size_t i = 0; i < program->tables.count; i++)
        WR_TRY(bind_table(work, program->tables.items[i], &tables[i]));
    return WEIR_OK;
}

static weir_status make_program(batcher *work, const wr_motion *motion, residue rest, wr_move *move)
{
    weir_executable *executable = work->executable;
    wr_indices *pool = &executable->indices;
    if (!rest.dst && !rest.src && !rest.when) /* A program cannot be empty. */
        rest.dst = wr_index_constant(pool, WEIR_S64, 0);
    const wr_index roots[] = {rest.dst, rest.src, rest.when};
    wr_item_program *linked = wr_arena_allocate(&work->arena, 1, sizeof *linked);
    wr_program program;
    if (!linked)
        return WEIR_OUT_OF_MEMORY;
    WR_TRY(pool->status);
    work->loads.count = 0;
    WR_TRY(wr_list_loads(executable, roots, WR_COUNT(roots), &work->loads));
    WR_TRY(wr_program_compile(pool, roots, WR_COUNT(roots), motion->item, &program));
    const weir_status status = link_program(work, motion, &program, linked);
    linked->dst_register = rest.dst ? program.outputs[0] : WEIR_DESCRIPTOR_NO_REGISTER;
    linked->src_register = rest.src ? program.outputs[1] : WEIR_DESCRIPTOR_NO_REGISTER;
    linked->when_register = rest.when ? program.outputs[2] : WEIR_DESCRIPTOR_NO_REGISTER;
    wr_program_free(&program);
    WR_TRY(status);

    /* Without our kernels, the copy engine has to bring the loaded values to the host. */
    if (work->loads.count > 0 &&
        (!wr_device_has(executable->device, WEIR_DEVICE_HAS_COPY_KERNELS) ||
         (executable->copy_options.flags & WEIR_COPY_NO_KERNELS)))
        executable->blocks = true;
    move->program = linked;
    move->count_is_scalar =
        motion->item && !wr_index_is_constant(pool, motion->count, &move->count);
    return move->count_is_scalar ? find_scalar(work, motion, motion->count, &move->count) : WEIR_OK;
}

/* Sets what a fill or a store writes. A store of a constant is a fill. */
static void set_content(const wr_indices *pool, const wr_motion *motion, wr_move *move,
                        residue *rest)
{
    int64_t value;
    if (motion->kind == WR_MOVE_FILL) {
        memcpy(move->pattern, motion->pattern, motion->element_size);
    } else if (wr_index_is_constant(pool, motion->value, &value)) {
        move->kind = WR_MOVE_FILL;
        for (size_t at = 0; at < sizeof value; at++)
            move->pattern[at] = (unsigned char)((uint64_t)value >> 8 * at);
    } else {
        rest->src = motion->value;
    }
}

static weir_status add_move(batcher *work, const wr_motion *motion)
{
    const weir_executable *executable = work->executable;
    wr_move move = {.kind = motion->kind,
                    .order = motion->order,
                    .flags = motion->flags,
                    .element_size = motion->element_size,
                    .rank = motion->rank,
                    .count = 1};
    residue rest = {.when = motion->when};
    for (uint32_t axis = 0; axis < motion->rank; axis++)
        move.shape[axis] = motion->shape[axis];
    WR_TRY(make_side(work, wr_motion_write(executable, motion), &move.dst, &rest.dst));
    if (motion->kind == WR_MOVE_COPY)
        WR_TRY(make_side(work, wr_motion_read(executable, motion), &move.src, &rest.src));
    else
        set_content(&executable->indices, motion, &move, &rest);

    if (is_worth_a_table(executable, motion, rest))
        WR_TRY(tabulate(work, motion, rest, &move));
    if (!move.dst.table && (motion->item || rest.dst || rest.src || rest.when))
        WR_TRY(make_program(work, motion, rest, &move));
    return move.count == 0 && !move.count_is_scalar ? WEIR_OK : WR_APPEND(&work->moves, move);
}

static weir_status make_batch(batcher *work, const wr_motion *motions, wr_batch *batch)
{
    weir_executable *executable = work->executable;
    const weir_thunk *thunk = motions->thunk;
    wr_transfer *transfer;
    batch->name = *thunk->annotation ? thunk->annotation : wr_thunk_kind_name(thunk->kind);
    batch->mailbox = work->compiler->mailbox;
    for (const wr_motion *motion = motions; motion; motion = motion->next)
        WR_TRY(add_move(work, motion));
    if (work->moves.count == 0)
        return WEIR_OK;
    for (size_t i = 0; i < work->moves.count; i++)
        batch->launches = WR_MAX(batch->launches, work->moves.items[i].flags ? 2U : 1U);

    batch->slot_count = (uint32_t)work->slots.count;
    batch->scalar_count = (uint32_t)work->scalars.count;
    batch->slots = wr_arena_duplicate(&executable->arena, work->slots.items, batch->slot_count,
                                      sizeof(wr_slot));
    batch->scalars = wr_arena_duplicate(&executable->arena, work->scalars.items,
                                        batch->scalar_count, sizeof(wr_formula));
    if (!batch->slots || !batch->scalars)
        return WEIR_OUT_OF_MEMORY;
    WR_TRY(WR_RESERVE(&executable->transfers, 1));
    WR_TRY(wr_transfer_create(executable->device, work->moves.items, work->moves.count, &transfer));
    batch->transfer = executable->transfers.items[executable->transfers.count++] = transfer;
    return WEIR_OK;
}

weir_status wr_compile_batch(wr_compiler *compiler, const wr_motion *motions,
                             const wr_batch **out_batch)
{
    batcher work = {compiler, compiler->executable};
    wr_batch *batch = wr_arena_allocate(&compiler->executable->arena, 1, sizeof *batch);
    const weir_status status = batch ? make_batch(&work, motions, batch) : WEIR_OUT_OF_MEMORY;
    free(work.moves.items);
    free(work.slots.items);
    free(work.scalars.items);
    free(work.loads.items);
    wr_map_free(&work.known_slots);
    wr_map_free(&work.known_scalars);
    wr_arena_free(&work.arena);
    *out_batch = batch;
    return status;
}
