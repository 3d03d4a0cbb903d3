/* Walks each sequence backwards, and drops the moves whose bytes are never read. */
#include "hal/plan/fuse/fuse.h"
#include "hal/plan/steps/cover.h"

/* What the rest of a sequence does to one storage. */
typedef struct future {
    wr_cover overwritten; /* The bytes that are overwritten before they are read. */
    bool read;
} future;

typedef struct sweeper {
    const wr_sequence *sequence;
    size_t *readers;
    wr_covering covering;
    WR_ARRAY(future) futures;
    wr_map known; /* By storage. */
    wr_block_accesses accesses;
} sweeper;

/* The result is valid until the next call. */
static weir_status find_future(sweeper *work, uint32_t storage, future **out_future)
{
    uint64_t at = wr_map_get(&work->known, storage);
    if (at >= work->futures.count) {
        at = work->futures.count;
        WR_TRY(WR_APPEND(&work->futures, (future){0}));
        WR_TRY(wr_map_add(&work->known, storage, at));
    }
    *out_future = &work->futures.items[at];
    return WEIR_OK;
}

static bool is_its_own_source(const wr_symbolic_move *move)
{
    return move->kind == WEIR_DESCRIPTOR_COPY && move->src.storage == move->dst.storage &&
           move->src.position == move->dst.position &&
           wr_same_strides(move->rank, move->shape, move->src.strides, move->dst.strides);
}

/* Why a move is dead, or NULL. */
static const char *judge(const sweeper *work, const wr_symbolic_move *move, const future *later)
{
    const weir_executable *executable = work->covering.executable;
    const wr_plan_storage *storage = wr_storage_of(executable, move->dst.storage);
    const wr_block_access write = wr_move_write(executable, move);
    const bool ends_here = storage->home == work->sequence && !storage->carried;
    if (storage->role == WEIR_ROLE_SCRATCH &&
        (work->readers[move->dst.storage] == 0 || (ends_here && !later->read)))
        return "nothing reads the scratch that it writes";
    if (!storage->may_overlap && wr_cover_holds(&work->covering, &later->overwritten, &write))
        return "all that it writes is overwritten";
    return is_its_own_source(move) ? "it copies bytes onto themselves" : NULL;
}

static weir_status drop(sweeper *work, const wr_symbolic_move *move, const char *reason)
{
    work->accesses.count = 0;
    WR_TRY(wr_list_move(work->covering.executable, move, &work->accesses));
    for (size_t i = 0; i < work->accesses.count; i++)
        work->readers[work->accesses.items[i].location.storage] -= work->accesses.items[i].reads;
    return wr_omit(work->covering.executable, move->thunk, reason);
}

static weir_status sweep_moves(sweeper *work, wr_step *step)
{
    for (wr_symbolic_move **link = &step->moves; *link;) {
        wr_symbolic_move *move = *link;
        future *later;
        WR_TRY(find_future(work, move->dst.storage, &later));
        const char *reason = judge(work, move, later);
        if (reason) {
            *link = move->next;
            WR_TRY(drop(work, move, reason));
        } else {
            link = &move->next;
            WR_TRY(wr_cover_add_move(&work->covering, &later->overwritten, move));
        }
    }
    return WEIR_OK;
}

static weir_status note_reads(sweeper *work, const wr_step *step)
{
    WR_TRY(wr_list_step(work->covering.executable, step, true, &work->accesses));
    for (size_t i = 0; i < work->accesses.count; i++) {
        const wr_block_access *access = &work->accesses.items[i];
        future *later;
        if (!access->reads)
            continue;
        WR_TRY(find_future(work, access->location.storage, &later));
        later->read = true;
        wr_cover_remove(&work->covering, &later->overwritten, access);
    }
    return WEIR_OK;
}

static bool does_nothing(const weir_executable *executable, const wr_step *step)
{
    if (step->kind == WR_STEP_CALL || step->kind == WR_STEP_WHILE || step->moves)
        return false;
    if (step->kind == WR_STEP_LOOP && wr_node_of(executable, step->control)->range.high <= 0)
        return true;
    for (size_t i = 0; i < step->body_count; i++)
        if (step->bodies[i].first)
            return false;
    return true;
}

static weir_status sweep_sequence(weir_executable *executable, size_t *readers,
                                  wr_sequence *sequence);

static weir_status sweep_steps(sweeper *work)
{
    weir_executable *executable = work->covering.executable;
    for (wr_step *step = work->sequence->last; step; step = step->previous) {
        for (size_t i = step->body_count; i-- > 0;)
            WR_TRY(sweep_sequence(executable, work->readers, &step->bodies[i]));
        WR_TRY(sweep_moves(work, step));
        if (does_nothing(executable, step))
            wr_step_unlink(step);
        else if (step->previous)
            WR_TRY(note_reads(work, step));
    }
    return executable->indices.status;
}

static weir_status sweep_sequence(weir_executable *executable, size_t *readers,
                                  wr_sequence *sequence)
{
    wr_arena arena = {0};
    sweeper work = {sequence, .covering = {executable, &arena, sequence->depth}};
    work.readers = readers;
    const weir_status status = sweep_steps(&work);
    free(work.futures.items);
    free(work.accesses.items);
    wr_map_free(&work.known);
    wr_arena_free(&arena);
    return status;
}

weir_status wr_drop_dead(weir_executable *executable)
{
    size_t *readers;
    WR_TRY(wr_count_readers(executable, &readers));
    const weir_status status = sweep_sequence(executable, readers, &executable->root);
    free(readers);
    return status;
}
