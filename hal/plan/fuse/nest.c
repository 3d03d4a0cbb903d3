/* Flattens a nest into statements. */
#include "hal/plan/fuse/nest.h"

#include "hal/plan/index/analysis.h"

enum {
    MAX_STATEMENTS = 512, /* They are compared pair by pair. */
    COPY_ALIGNMENT = 16
};

static const char TOO_DEEP[] = "its loops are nested too deeply";

/* In a branch that is not taken, a count may have any value. If that could launch very many idle
 * instances, the count is made 0 there, unless the host would need a read-back just for that. */
static wr_index count_within(weir_executable *executable, wr_index branches, wr_index count)
{
    wr_indices *pool = &executable->indices;
    if (!branches || wr_index_is_constant(pool, count, NULL) ||
        wr_index_node(pool, count)->range.high <= WR_MAX_GUARDED ||
        (wr_uses_load(executable, branches) && !wr_uses_load(executable, count)))
        return count;
    return wr_index_select(pool, branches, count, wr_index_constant(pool, WEIR_S64, 0));
}

static bool add_dimension(wr_statement *statement, wr_dimension dimension)
{
    if (statement->rank == WR_MAX_NEST_DEPTH)
        return false;
    statement->dimensions[statement->rank++] = dimension;
    return true;
}

/* Drops axes of one entry and joins those that continue each other, so that equal blocks look
 * so. */
static weir_status simplify_block(wr_arena *arena, wr_symbolic_move *move)
{
    const int64_t *src_strides =
        move->kind == WEIR_DESCRIPTOR_COPY ? move->src.strides : move->dst.strides;
    int64_t *shape = wr_arena_allocate(arena, 3 * (size_t)move->rank, sizeof *shape);
    if (!shape)
        return WEIR_OUT_OF_MEMORY;
    int64_t *dst = shape + move->rank;
    int64_t *src = dst + move->rank;
    uint32_t rank = 0;
    for (uint32_t axis = 0; axis < move->rank; axis++) {
        const int64_t count = move->shape[axis];
        if (count == 1)
            continue;
        if (rank > 0 && dst[rank - 1] == move->dst.strides[axis] * count &&
            src[rank - 1] == src_strides[axis] * count)
            shape[rank - 1] *= count;
        else
            shape[rank++] = count;
        dst[rank - 1] = move->dst.strides[axis];
        src[rank - 1] = src_strides[axis];
    }
    move->rank = rank;
    move->shape = shape;
    move->dst.strides = dst;
    move->src.strides = src;
    return WEIR_OK;
}

/* `around` has the dimensions, and in its move's `when` the branches, around the step. */
static weir_status add_statement(wr_nest *nest, const wr_step *step, const wr_statement *around)
{
    wr_indices *pool = &nest->executable->indices;
    const wr_symbolic_move *move = step->moves;
    wr_statement statement = *around;
    statement.move = *move;
    statement.move.when = wr_both(pool, around->move.when, move->when);
    statement.move.note = around->move.when ? "its branch is a condition on the move" : NULL;
    statement.request = step->request;
    if (nest->statements.count == MAX_STATEMENTS)
        nest->obstacle = "it has too many thunks to compare";
    if (move->item && step->sequence->depth == WR_MAX_LOOP_DEPTH)
        nest->obstacle = TOO_DEEP;
    if (move->item && !nest->obstacle) {
        const wr_index counter = wr_index_variable(pool, WR_OPCODE_COUNTER, step->sequence->depth,
                                                   wr_index_node(pool, move->item)->range);
        const wr_index count = count_within(nest->executable, around->move.when, move->count);
        if (!add_dimension(&statement, (wr_dimension){counter, count, move->thunk}))
            nest->obstacle = TOO_DEEP;
        statement.simultaneous = move->flags != 0;
        statement.unique = move->order == WEIR_ORDER_ANY;
        statement.move.item = statement.move.count = WR_NO_INDEX;
        wr_move_substitute(pool, &statement.move, &move->item, &counter, 1);
        WR_TRY(wr_list_loads(nest->executable, &move->count, 1, &nest->controls));
    }
    WR_TRY(pool->status);
    WR_TRY(simplify_block(&nest->executable->arena, &statement.move));
    return WR_APPEND(&nest->statements, statement);
}

static weir_status add_step(wr_nest *nest, const wr_step *step, const wr_statement *around);

/* The statement is on the heap because plans nest deeply, and a caller's stack may be small. */
static weir_status add_body(wr_nest *nest, const wr_step *step, size_t body,
                            const wr_statement *around)
{
    wr_indices *pool = &nest->executable->indices;
    wr_statement *within = wr_duplicate(around, 1, sizeof *around);
    if (!within)
        return WEIR_OUT_OF_MEMORY;
    if (step->kind == WR_STEP_BRANCH) {
        within->move.when = wr_both(pool, around->move.when,
                                    wr_index_with(pool, WEIR_OP_EQ, step->control, (int64_t)body));
    } else {
        const wr_index count = count_within(nest->executable, around->move.when, step->control);
        if (!add_dimension(within, (wr_dimension){step->counter, count, step->thunk}))
            nest->obstacle = TOO_DEEP;
    }
    weir_status status = pool->status;
    for (const wr_step *inner = step->bodies[body].first;
         inner && status == WEIR_OK && !nest->obstacle; inner = inner->next)
        status = add_step(nest, inner, within);
    free(within);
    return status;
}

static weir_status add_step(wr_nest *nest, const wr_step *step, const wr_statement *around)
{
    if (step->kind == WR_STEP_MOVES)
        return add_statement(nest, step, around);
    if (step->kind == WR_STEP_CALL)
        nest->obstacle = "it holds a launch, a call or a callback";
    else if (step->kind == WR_STEP_WHILE)
        nest->obstacle = step == nest->root ? "its end is not known ahead"
                                            : "it holds a loop whose end is not known ahead";
    WR_TRY(wr_list_loads(nest->executable, &step->control, 1, &nest->controls));
    for (size_t body = 0; body < step->body_count && !nest->obstacle; body++)
        WR_TRY(add_body(nest, step, body, around));
    return WEIR_OK;
}

static weir_status list_accesses(wr_nest *nest)
{
    nest->accesses.count = 0;
    for (size_t i = 0; i < nest->statements.count; i++)
        WR_TRY(wr_list_move(nest->executable, &nest->statements.items[i].move, &nest->accesses));
    return WEIR_OK;
}

weir_status wr_nest_read(wr_nest *nest)
{
    const wr_gap any = {nest->root->sequence->depth};
    WR_TRY(add_step(nest, nest->root, &(wr_statement){.depth = any.depth}));
    if (nest->obstacle)
        return WEIR_OK;
    WR_TRY(list_accesses(nest));

    /* A trip count or a selector is evaluated once, but fused it is evaluated for each instance, so
     * the nest must not write what it loads. */
    for (size_t i = 0; i < nest->controls.count; i++)
        for (size_t j = 0; j < nest->accesses.count; j++)
            if (wr_may_conflict(nest->executable, &nest->controls.items[i],
                                &nest->accesses.items[j], any))
                nest->obstacle = "it may write what its trip count or a branch in it depends on";
    return WEIR_OK;
}

/* The dimensions within which a storage is filled anew, or 0 if it cannot be expanded. */
static uint32_t private_rank(const wr_nest *nest, uint32_t number)
{
    const wr_plan_storage *storage = wr_storage_of(nest->executable, number);
    const wr_step *owner = storage->home ? storage->home->parent : NULL;
    if (storage->role != WEIR_ROLE_SCRATCH || storage->carried || !owner ||
        owner->number < nest->root->number || owner->number > nest->root->last_number)
        return 0;
    for (size_t i = 0; i < nest->expansions.count; i++)
        if (nest->expansions.items[i].storage == number)
            return 0;
    for (size_t i = 0; i < nest->accesses.count; i++)
        if (nest->accesses.items[i].is_load && nest->accesses.items[i].location.storage == number)
            return 0;
    for (size_t i = 0; i < nest->controls.count; i++)
        if (nest->controls.items[i].location.storage == number)
            return 0;
    return storage->home->depth - nest->root->sequence->depth;
}

static void move_storage(wr_nest *nest, uint32_t storage, wr_index offset)
{
    for (size_t i = 0; i < nest->statements.count; i++) {
        wr_symbolic_move *move = &nest->statements.items[i].move;
        wr_block_location *const locations[] = {&move->dst, &move->src};
        for (size_t side = 0; side < WR_COUNT(locations); side++)
            if (locations[side]->position && locations[side]->storage == storage)
                locations[side]->position = wr_index_binary(&nest->executable->indices, WEIR_OP_ADD,
                                                            locations[side]->position, offset);
    }
}

/* Expands what a statement writes, if it is private and fits into `*room` bytes. */
static weir_status expand(wr_nest *nest, const wr_statement *writer, double *room)
{
    weir_executable *executable = nest->executable;
    wr_indices *pool = &executable->indices;
    const uint32_t number = writer->move.dst.storage;
    const uint32_t rank = private_rank(nest, number);
    wr_plan_storage *storage = wr_storage_of(executable, number);
    const double copies =
        wr_instance_count(executable, writer, 0) / wr_instance_count(executable, writer, rank);
    if (rank == 0 || !(copies * ((double)storage->size + COPY_ALIGNMENT) <= *room))
        return WEIR_OK;
    WR_TRY(WR_APPEND(&nest->expansions, (wr_expansion){number, storage->size}));
    int64_t pitch = (int64_t)wr_divide_up((uint64_t)storage->size, COPY_ALIGNMENT) * COPY_ALIGNMENT;
    wr_index offset = wr_index_constant(pool, WEIR_S64, 0);
    for (uint32_t k = rank; k-- > 0;) {
        const wr_dimension dimension = writer->dimensions[k];
        offset = wr_index_binary(pool, WEIR_OP_ADD, offset,
                                 wr_index_with(pool, WEIR_OP_MULTIPLY, dimension.counter, pitch));
        pitch *= wr_max_trips(executable, dimension);
    }
    storage->size = pitch;
    *room -= (double)pitch;
    move_storage(nest, number, offset);
    return pool->status;
}

weir_status wr_nest_expand(wr_nest *nest)
{
    double room = nest->executable->copies > 1 ? WR_MAX_EXTRA_SCRATCH : 0;
    for (size_t i = 0; i < nest->statements.count; i++)
        WR_TRY(expand(nest, &nest->statements.items[i], &room));
    return nest->expansions.count > 0 ? list_accesses(nest) : WEIR_OK;
}

void wr_nest_free(wr_nest *nest, bool fused)
{
    for (size_t i = 0; i < nest->expansions.count && !fused; i++)
        wr_storage_of(nest->executable, nest->expansions.items[i].storage)->size =
            nest->expansions.items[i].size;
    free(nest->statements.items);
    free(nest->expansions.items);
    free(nest->accesses.items);
    free(nest->controls.items);
}
