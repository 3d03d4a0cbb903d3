/* Finds where each scratch is used, and whether a loop carries its content around. */
#include "hal/plan/steps/cover.h"
#include "hal/plan/steps/heap.h"

typedef struct usage {
    const wr_step *first;
    const wr_step *last;
    wr_cover written; /* So far, in one pass through its home. */

    /* Of a branch in its home. */
    const wr_sequence *body;      /* The latest to write it, */
    wr_cover written_in_body;     /* and what that wrote. */
    const wr_sequence *last_full; /* This body, and all of its branch before it, write it whole. */
} usage;

typedef struct survey {
    weir_executable *executable;
    usage *usages;
    wr_block_accesses accesses;
    wr_arena arena;
} survey;

/* The innermost sequence around `home` and a step that comes after a step of it. */
static const wr_sequence *common_home(const wr_sequence *home, const wr_step *step)
{
    while (home->parent && step->number > home->last->last_number)
        home = home->parent->sequence;
    return home;
}

static weir_status find_homes(survey *work, const wr_step *step)
{
    WR_TRY(wr_list_step(work->executable, step, false, &work->accesses));
    for (size_t i = 0; i < work->accesses.count; i++) {
        const uint32_t number = work->accesses.items[i].location.storage;
        wr_plan_storage *storage = wr_storage_of(work->executable, number);
        usage *use = &work->usages[number];
        storage->home = storage->home ? common_home(storage->home, step) : step->sequence;
        use->first = use->first ? use->first : step;
        use->last = step;
    }
    return WEIR_OK;
}

static bool may_be_private(const wr_plan_storage *storage)
{
    return storage->role == WEIR_ROLE_SCRATCH && storage->home->depth > 0 && !storage->carried;
}

/* Whether a call runs each time that it is reached: an empty grid launches nothing. */
static bool always_runs(const weir_executable *executable, const weir_call_options *call)
{
    for (size_t axis = 0; axis < WR_COUNT(call->grid); axis++)
        if (call->grid[axis].id && wr_node_of(executable, call->grid[axis].id)->range.low < 1)
            return false;
    return true;
}

/* Unlike a move's destination, a call's operand may name some bytes twice. */
static bool is_distinct(const wr_block_access *access)
{
    return wr_strided_self_overlap(access->element_size, access->rank, access->shape,
                                   access->location.strides) == WR_DISJOINT;
}

/* Notes a write in a body of a branch. What each body writes whole is written after the branch. */
static weir_status note_branch_write(const wr_covering *covering, usage *use,
                                     const wr_sequence *body, const wr_symbolic_move *move)
{
    const wr_step *branch = body->parent;
    if (body != branch->bodies && use->last_full != body - 1)
        return WEIR_OK;
    if (use->body != body)
        use->written_in_body = (wr_cover){0};
    use->body = body;
    WR_TRY(wr_cover_add_move(covering, &use->written_in_body, move));

    const wr_index start = wr_index_constant(&covering->executable->indices, WEIR_S64, 0);
    const wr_block_access whole = {
        .location = {move->dst.storage, start, (const int64_t[]){1}},
        .element_size = 1,
        .rank = 1,
        .shape = &wr_storage_of(covering->executable, move->dst.storage)->size};
    WR_TRY(covering->executable->indices.status);
    if (!wr_cover_holds(covering, &use->written_in_body, &whole))
        return WEIR_OK;
    use->last_full = body;
    const bool is_last = body + 1 == branch->bodies + branch->body_count;
    return is_last ? wr_cover_add(covering, &use->written, &whole, 1) : WEIR_OK;
}

static weir_status note_write(survey *work, const wr_sequence *sequence,
                              const wr_symbolic_move *move)
{
    const wr_covering covering = {work->executable, &work->arena, 0};
    const wr_plan_storage *storage = wr_storage_of(work->executable, move->dst.storage);
    usage *use = &work->usages[move->dst.storage];
    if (!may_be_private(storage))
        return WEIR_OK;
    if (sequence == storage->home)
        return wr_cover_add_move(&covering, &use->written, move);
    if (sequence->parent->kind == WR_STEP_BRANCH && sequence->parent->sequence == storage->home)
        return note_branch_write(&covering, use, sequence, move);
    return WEIR_OK;
}

/* Scratch is carried unless each pass through its home writes all that the pass goes on to read. */
static weir_status find_carried(survey *work, const wr_step *step)
{
    weir_executable *executable = work->executable;
    const wr_covering covering = {executable, &work->arena, 0};
    WR_TRY(wr_list_step(executable, step, false, &work->accesses));
    for (size_t i = 0; i < work->accesses.count; i++) {
        const wr_block_access *access = &work->accesses.items[i];
        wr_plan_storage *storage = wr_storage_of(executable, access->location.storage);
        wr_cover *written = &work->usages[access->location.storage].written;
        if (!may_be_private(storage))
            continue;
        if (access->reads)
            storage->carried = !wr_cover_holds(&covering, written, access);
        else if (step->kind == WR_STEP_CALL && step->sequence == storage->home &&
                 always_runs(executable, step->thunk->call) && is_distinct(access))
            WR_TRY(wr_cover_add(&covering, written, access, 1));
    }
    for (const wr_symbolic_move *move = step->moves; move; move = move->next)
        WR_TRY(note_write(work, step->sequence, move));
    return executable->indices.status;
}

/* The step of `sequence` that is `step` or holds it. */
static const wr_step *step_within(const wr_sequence *sequence, const wr_step *step)
{
    while (step->sequence != sequence)
        step = step->sequence->parent;
    return step;
}

static weir_status take_survey(survey *work)
{
    weir_executable *executable = work->executable;
    for (const wr_step *step = executable->root.first; step; step = wr_step_following(step))
        WR_TRY(find_homes(work, step));
    for (const wr_step *step = executable->root.first; step; step = wr_step_following(step))
        if (step->sequence->depth > 0)
            WR_TRY(find_carried(work, step));
    for (size_t i = 0; i < executable->storage.count; i++) {
        wr_plan_storage *storage = &executable->storage.items[i];
        if (!storage->home)
            continue;
        const wr_sequence *scope = storage->carried ? &executable->root : storage->home;
        storage->born = step_within(scope, work->usages[i].first)->number;
        storage->dies = step_within(scope, work->usages[i].last)->last_number;
    }
    return WEIR_OK;
}

weir_status wr_find_lifetimes(weir_executable *executable)
{
    survey work = {executable, wr_allocate(executable->storage.count, sizeof(usage))};
    if (!work.usages)
        return WEIR_OUT_OF_MEMORY;
    wr_steps_number(executable);
    for (size_t i = 0; i < executable->storage.count; i++) {
        executable->storage.items[i].home = NULL;
        executable->storage.items[i].carried = false;
    }
    const weir_status status = take_survey(&work);
    free(work.usages);
    free(work.accesses.items);
    wr_arena_free(&work.arena);
    return status;
}
