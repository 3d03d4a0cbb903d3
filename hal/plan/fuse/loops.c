/*
 * Fuses nests, the outermost first. If the statements have an order in which none depends on a
 * later one, each runs all its instances before the next begins. Otherwise they may still run in
 * waves. Failing that, the outer loop stays, and the nests within it are tried.
 */
#include "hal/plan/fuse/fuse.h"
#include "hal/plan/fuse/nest.h"

enum {
    LISTING_BUDGET = 16 * WR_MAX_LISTED, /* For a whole plan. */
    MAX_REORDERED = 64,                  /* Statements: a bit for each. */
    PIPELINED_SIZE = 1 << 20 /* Bytes over the bus that take far longer than a launch. */
};

/* How the statements of a nest depend on each other. */
typedef struct relations {
    bool any;
    bool backward;  /* One depends on an earlier iteration of a later one. */
    bool pipelines; /* A large transfer over the bus could overlap what depends on it. */
    uint64_t needs[MAX_REORDERED]; /* If they are few: those that each depends on. */
} relations;

static uint32_t shared_rank(const wr_statement *a, const wr_statement *b)
{
    uint32_t rank = 0;
    while (rank < a->rank && rank < b->rank &&
           a->dimensions[rank].counter == b->dimensions[rank].counter)
        rank++;
    return rank;
}

static bool is_pipelined(const weir_executable *executable, const wr_statement *statement)
{
    return wr_move_direction(executable, &statement->move) != WR_DIRECTION_LOCAL &&
           wr_move_size(&statement->move) >= PIPELINED_SIZE;
}

/* Whether `later` meets what `earlier` touched in an earlier iteration of the first loops of `of`.
 */
static bool is_carried(const weir_executable *executable, const wr_statement *of, uint32_t rank,
                       const wr_block_access *earlier, const wr_block_access *later)
{
    for (uint32_t k = 0; k < rank; k++)
        if (wr_max_trips(executable, of->dimensions[k]) > 1 &&
            wr_may_meet(executable, earlier, later, wr_gap_carried(of->depth + k)))
            return true;
    return false;
}

/* `first` belongs to `a`, and `second` to `b`, which comes after it. */
static void relate(const wr_nest *nest, const wr_statement *a, const wr_block_access *first,
                   const wr_statement *b, const wr_block_access *second, relations *found)
{
    const weir_executable *executable = nest->executable;
    if (!wr_may_conflict(executable, first, second, (wr_gap){a->depth}))
        return;
    const uint32_t shared = shared_rank(a, b);
    const bool are_few = nest->statements.count <= MAX_REORDERED;
    const bool backward =
        (are_few || !found->backward) && is_carried(executable, a, shared, second, first);
    found->any = true;
    found->backward |= backward;
    if (are_few) {
        const ptrdiff_t i = a - nest->statements.items, j = b - nest->statements.items;
        const bool forward = wr_may_meet(executable, first, second, (wr_gap){a->depth + shared}) ||
                             is_carried(executable, a, shared, first, second);
        found->needs[i] |= (uint64_t)backward << j;
        found->needs[j] |= (uint64_t)forward << i;
    }
    found->pipelines |=
        shared > 0 && !(executable->flags & WEIR_PREPARE_ONE_STREAM) &&
        wr_move_direction(executable, &a->move) != wr_move_direction(executable, &b->move) &&
        (is_pipelined(executable, a) || is_pipelined(executable, b));
}

static relations find_relations(const wr_nest *nest)
{
    const wr_block_access *accesses = nest->accesses.items;
    const wr_statement *b = nest->statements.items;
    relations found = {0};
    for (size_t j = 0; j < nest->accesses.count; b += accesses[j++].writes) {
        const wr_statement *a = nest->statements.items;
        for (size_t i = 0; a < b; a += accesses[i++].writes)
            relate(nest, a, &accesses[i], b, &accesses[j], &found);
    }
    return found;
}

/* Finds an order in which no statement depends on a later one, as close as can be to the written.
 */
static bool find_order(const relations *found, size_t count, uint8_t *out_order)
{
    uint64_t placed = 0;
    for (size_t at = 0; at < count; at++) {
        uint8_t next = 0;
        while (next < count && ((placed >> next & 1) || (found->needs[next] & ~placed)))
            next++;
        if (next == count)
            return false;
        out_order[at] = next;
        placed |= UINT64_C(1) << next;
    }
    return true;
}

/* Appends what does the work of a nest, or else sets its obstacle. */
static weir_status emit_nest(wr_fuser *fuser, wr_nest *nest, wr_sequence *out)
{
    WR_TRY(wr_nest_read(nest));
    if (nest->obstacle)
        return WEIR_OK;
    WR_TRY(wr_nest_expand(nest));
    const wr_statement *statements = nest->statements.items;
    const size_t count = nest->statements.count;
    const relations found = find_relations(nest);
    if (found.pipelines) {
        nest->obstacle = "its transfers over the bus are large, and can overlap its other work";
        return WEIR_OK;
    }

    double instances = 0;
    bool done = false;
    for (size_t i = 0; i < count; i++)
        instances += wr_instance_count(fuser->executable, &statements[i], 0);
    if (found.backward || (found.any && instances <= WR_FEW_LISTED))
        WR_TRY(wr_emit_waves(fuser, statements, count,
                             found.backward ? instances / 2 : (double)count - 1, out, &done));
    uint8_t order[MAX_REORDERED];
    if (!done && found.backward && (count > MAX_REORDERED || !find_order(&found, count, order)))
        nest->obstacle = "one of its thunks may depend on an earlier iteration of a later one";
    for (size_t i = 0; i < count && !done && !nest->obstacle; i++)
        WR_TRY(wr_statement_emit(fuser, &statements[found.backward ? order[i] : i], out));
    return WEIR_OK;
}

/* Replaces a step by fused ones, or notes why not. */
static weir_status replace(wr_fuser *fuser, wr_step *step, bool *out_replaced)
{
    wr_nest nest = {fuser->executable, step};
    wr_sequence fused = {.depth = step->sequence->depth};
    const weir_status status = emit_nest(fuser, &nest, &fused);
    *out_replaced = status == WEIR_OK && !nest.obstacle;
    if (*out_replaced) {
        wr_sequence_splice(step->sequence, step, &fused);
        wr_step_unlink(step);
    } else if (step->kind != WR_STEP_MOVES) {
        step->note = nest.obstacle;
    }
    wr_nest_free(&nest, *out_replaced);
    return status;
}

/* A branch that the host decides costs nothing as it is. */
static bool is_worth_fusing(const weir_executable *executable, const wr_step *step)
{
    if (step->kind == WR_STEP_BRANCH)
        return wr_uses_load(executable, step->control);
    return step->kind == WR_STEP_MOVES ? step->moves->item != WR_NO_INDEX : step->body_count > 0;
}

static weir_status fuse_sequence(wr_fuser *fuser, const wr_sequence *sequence)
{
    for (wr_step *step = sequence->first; step; step = step->next) {
        bool replaced = false;
        if (is_worth_fusing(fuser->executable, step))
            WR_TRY(replace(fuser, step, &replaced));
        for (size_t i = 0; i < step->body_count && !replaced; i++)
            WR_TRY(fuse_sequence(fuser, &step->bodies[i]));
    }
    return WEIR_OK;
}

weir_status wr_fuse_nests(weir_executable *executable)
{
    wr_fuser fuser = {executable, LISTING_BUDGET};
    return fuse_sequence(&fuser, &executable->root);
}
