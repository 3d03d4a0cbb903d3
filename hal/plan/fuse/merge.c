/*
 * Among consecutive steps of moves, each step goes into the earliest wave after all that it
 * conflicts with, and the steps of a wave become one. Moves of one form at fixed offsets become
 * items of one move.
 */
#include "hal/plan/fuse/fuse.h"
#include "hal/plan/steps/access_log.h"

#include <string.h>

enum {
    MAX_MERGED_SCRATCH = 64 << 20, /* Bytes of scratch that merged steps may keep alive at once. */
    FEWEST_ITEMS = 4
};

typedef struct member {
    uint64_t wave;
    uint64_t kind; /* Steps of one kind can share a launch. */
    size_t order;
    wr_step *step;
} member;

typedef struct listed_move {
    wr_symbolic_move *move;
    size_t order;
} listed_move;

typedef struct merger {
    weir_executable *executable;
    wr_access_log log;
    wr_block_accesses accesses;
    WR_ARRAY(member) members;
    WR_ARRAY(listed_move) moves;
} merger;

#define COMPARE(a, b)                                                                              \
    do {                                                                                           \
        if ((a) != (b))                                                                            \
            return (a) < (b) ? -1 : 1;                                                             \
    } while (0)

static int compare_members(const void *left, const void *right)
{
    const member *a = left;
    const member *b = right;
    COMPARE(a->wave, b->wave);
    COMPARE(a->kind, b->kind);
    COMPARE(a->order, b->order);
    return 0;
}

/* Compares all of two plain moves but their positions. */
static int compare_forms(const wr_symbolic_move *a, const wr_symbolic_move *b)
{
    COMPARE(a->kind, b->kind);
    COMPARE(a->dst.storage, b->dst.storage);
    COMPARE(a->src.storage, b->src.storage);
    COMPARE(a->element_size, b->element_size);
    COMPARE(a->rank, b->rank);
    for (uint32_t axis = 0; axis < a->rank; axis++) {
        COMPARE(a->shape[axis], b->shape[axis]);
        COMPARE(a->dst.strides[axis], b->dst.strides[axis]);
        if (a->kind == WEIR_DESCRIPTOR_COPY)
            COMPARE(a->src.strides[axis], b->src.strides[axis]);
    }
    return a->kind == WEIR_DESCRIPTOR_FILL ? memcmp(a->pattern, b->pattern, a->element_size) : 0;
}

static int compare_moves(const void *left, const void *right)
{
    const listed_move *a = left;
    const listed_move *b = right;
    const int by_form = compare_forms(a->move, b->move);
    COMPARE(by_form, 0);
    COMPARE(a->order, b->order);
    return 0;
}

static bool is_plain(const wr_indices *pool, const wr_symbolic_move *move)
{
    return !move->item && !move->when && !move->flags && move->kind != WEIR_DESCRIPTOR_STORE &&
           wr_index_is_constant(pool, move->dst.position, NULL) &&
           (move->kind == WEIR_DESCRIPTOR_FILL ||
            wr_index_is_constant(pool, move->src.position, NULL));
}

/* Makes the first of some plain moves of one form do the work of all. */
static weir_status make_items(weir_executable *executable, const listed_move *list, size_t count)
{
    wr_indices *pool = &executable->indices;
    wr_symbolic_move *first = list->move;
    int64_t *tables = wr_arena_allocate(&executable->arena, 2 * count, sizeof *tables);
    if (!tables)
        return WEIR_OUT_OF_MEMORY;
    for (size_t i = 0; i < count; i++) {
        (void)wr_index_is_constant(pool, list[i].move->dst.position, &tables[i]);
        if (first->kind == WEIR_DESCRIPTOR_COPY)
            (void)wr_index_is_constant(pool, list[i].move->src.position, &tables[count + i]);
    }
    wr_move_set_count(pool, first, wr_index_constant(pool, WEIR_S64, (int64_t)count));
    first->order = WEIR_ORDER_ANY;
    first->dst.position = wr_index_table(pool, tables, count, first->item);
    if (first->kind == WEIR_DESCRIPTOR_COPY)
        first->src.position = wr_index_table(pool, tables + count, count, first->item);
    first->note = "with other thunks of the same form, as its items";
    return pool->status;
}

static weir_status gather_items(merger *work, wr_step *step)
{
    wr_symbolic_move **tail = &step->moves;
    work->moves.count = 0;
    while (*tail) {
        if (is_plain(&work->executable->indices, *tail)) {
            WR_TRY(WR_APPEND(&work->moves, (listed_move){*tail, work->moves.count}));
            *tail = (*tail)->next;
        } else {
            tail = &(*tail)->next;
        }
    }
    listed_move *list = work->moves.items;
    if (work->moves.count > 1)
        qsort(list, work->moves.count, sizeof *list, compare_moves);
    for (size_t first = 0, end = 0; first < work->moves.count; first = end) {
        while (end < work->moves.count && end - first < WR_MAX_LISTED &&
               compare_forms(list[first].move, list[end].move) == 0)
            end++;
        if (end - first < FEWEST_ITEMS)
            end = first + 1;
        else
            WR_TRY(make_items(work->executable, &list[first], end - first));
        *tail = list[first].move;
        tail = &(*tail)->next;
    }
    *tail = NULL;
    return WEIR_OK;
}

uint64_t wr_launch_kind(const weir_executable *executable, const wr_step *step)
{
    const bool numbered =
        !(executable->flags & WEIR_PREPARE_ONE_STREAM) &&
        (step->request.pinned || (executable->flags & WEIR_PREPARE_NUMBERED_STREAMS));
    return (numbered ? (uint64_t)step->request.number + 1 : 0) << 2 |
           wr_move_direction(executable, step->moves);
}

static uint64_t kind_of(const weir_executable *executable, const wr_step *step, size_t order)
{
    for (const wr_symbolic_move *move = step->moves; move; move = move->next)
        if (move->flags || wr_uses_load(executable, move->count))
            return UINT64_MAX - order; /* It takes launches of its own anyway. */
    return wr_launch_kind(executable, step);
}

static weir_status add_member(merger *work, wr_step *step, uint64_t *scratch)
{
    const weir_executable *executable = work->executable;
    const size_t order = work->members.count;
    uint64_t latest = 0;
    WR_TRY(wr_list_step(executable, step, false, &work->accesses));
    for (size_t i = 0; i < work->accesses.count; i++)
        latest = wr_access_log_latest(&work->log, 0, &work->accesses.items[i],
                                      (wr_gap){step->sequence->depth}, latest);
    for (size_t i = 0; i < work->accesses.count; i++) {
        const wr_block_access *access = &work->accesses.items[i];
        const wr_span span = wr_access_span(executable, access);
        WR_TRY(wr_access_log_add(&work->log, 0, access, latest + 1));
        if (access->writes &&
            wr_storage_of(executable, access->location.storage)->role == WEIR_ROLE_SCRATCH)
            *scratch += WR_MIN((uint64_t)(span.end - span.first), (uint64_t)MAX_MERGED_SCRATCH);
    }
    return WR_APPEND(&work->members,
                     (member){latest + 1, kind_of(executable, step, order), order, step});
}

/* Puts the members back before `next`, with one step for each wave and kind. */
static weir_status regroup(merger *work, wr_sequence *sequence, wr_step *next)
{
    member *members = work->members.items;
    qsort(members, work->members.count, sizeof *members, compare_members);
    for (size_t i = 0; i < work->members.count; i++)
        wr_step_unlink(members[i].step);
    for (size_t first = 0, end = 0; first < work->members.count; first = end) {
        wr_step *step = members[first].step;
        wr_symbolic_move **tail = &step->moves;
        for (end = first + 1;
             end < work->members.count && members[end].wave == members[first].wave &&
             members[end].kind == members[first].kind;
             end++) {
            while (*tail)
                tail = &(*tail)->next;
            *tail = members[end].step->moves;
        }
        wr_sequence_insert(sequence, next, step);
        WR_TRY(gather_items(work, step));
    }
    return WEIR_OK;
}

static weir_status merge_sequence(merger *work, wr_sequence *sequence)
{
    for (wr_step *step = sequence->first; step;) {
        uint64_t scratch = 0;
        if (step->kind != WR_STEP_MOVES) {
            step = step->next;
            continue;
        }
        wr_access_log_free(&work->log);
        work->members.count = 0;
        for (; step && step->kind == WR_STEP_MOVES && scratch < MAX_MERGED_SCRATCH;
             step = step->next)
            WR_TRY(add_member(work, step, &scratch));
        WR_TRY(regroup(work, sequence, step));
    }
    return WEIR_OK;
}

weir_status wr_merge_steps(weir_executable *executable)
{
    merger work = {executable, {executable}};
    weir_status status = WEIR_OK;
    for (wr_sequence *sequence = &executable->root; sequence && status == WEIR_OK;
         sequence = wr_sequence_following(sequence))
        status = merge_sequence(&work, sequence);
    wr_access_log_free(&work.log);
    free(work.accesses.items);
    free(work.members.items);
    free(work.moves.items);
    return status;
}
