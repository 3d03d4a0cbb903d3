/*
 * Finds how the instances of one statement depend on each other, and picks the cheapest way to run
 * them: all at once, one after another within a launch, in waves, or as a loop after all.
 */
#include "hal/plan/fuse/statement.h"

#include <math.h>
#include <string.h>

/* Rough costs on a GPU, in nanoseconds. Only their ratios matter. */
static const double LAUNCH_COST = 4000;
static const double READ_BACK_COST = 20000;
static const double BYTE_COST = 0.001;
static const double ITEM_COST = 0.2;
static const double COLLIDING_ITEM_COST = 2;
static const double SERIAL_BYTE_COST = 0.05;
static const double SERIAL_ITEM_COST = 500;

static const double MAX_ITEMS = 0x1p40; /* In one launch, if they need no scratch. */

enum {
    MAX_PADDED_EXTENT = 1 << 16 /* Of an inner dimension that may turn out far shorter. */
};

/* What ties instances together, in some of the dimensions. */
typedef struct ties {
    bool flows;       /* One reads what an earlier one wrote. */
    bool collides;    /* Two write the same bytes. */
    bool trusted;     /* Only a promise says that they do not. */
    unsigned ahead;   /* Flags of a move: what must be read before a later one writes it. */
    bool needs_ahead; /* Going one by one does not make those flags needless. */
} ties;

/* Entry k is for the dimensions from k on, so the last is for one instance alone. */
typedef struct diagnosis {
    ties from[WR_MAX_NEST_DEPTH + 1];
    bool tiled;
    int64_t clear_run; /* Iterations of dimension 0 in a row within which nothing flows, or 0. */
} diagnosis;

static void tie_dimension(const weir_executable *executable, const wr_statement *statement,
                          uint32_t k, const wr_accesses *accesses, ties *found)
{
    const wr_access *write = &accesses->items[accesses->count - 1];
    const wr_gap gap = wr_gap_carried(statement->depth + k);
    const bool last = k + 1 == statement->rank;
    if (wr_may_meet(executable, write, write, gap))
        *(last && statement->unique ? &found->trusted : &found->collides) = true;
    for (const wr_access *read = accesses->items; read < write; read++) {
        const unsigned flag = read->is_load ? WR_MOVE_TABLES_OVERLAP : WR_MOVE_SOURCE_OVERLAPS;
        if (wr_may_meet(executable, read, write, gap))
            found->ahead |= flag;
        if (!wr_may_meet(executable, write, read, gap))
            continue;
        if (last && statement->simultaneous) {
            found->ahead |= flag;
            found->needs_ahead = true;
        } else {
            found->flows = true;
        }
    }
}

static bool flows_within(const weir_executable *executable, const wr_statement *statement,
                         const wr_accesses *accesses, int64_t iterations)
{
    const wr_access *write = &accesses->items[accesses->count - 1];
    for (const wr_access *read = accesses->items; read < write; read++)
        if (wr_may_meet(executable, write, read, (wr_gap){statement->depth, 1, iterations - 1}))
            return true;
    return false;
}

/* For a statement in which only dimension 0 carries a flow. */
static int64_t find_clear_run(const weir_executable *executable, const wr_statement *statement,
                              const wr_accesses *accesses)
{
    int64_t clear = 1;
    int64_t flowing = wr_extent(executable, statement->dimensions[0]);
    while (flowing - clear > 1) {
        const int64_t tried = clear + WR_MIN(clear, (flowing - clear) / 2);
        *(flows_within(executable, statement, accesses, tried) ? &flowing : &clear) = tried;
    }
    return clear > 1 ? clear : 0;
}

static weir_status diagnose(const weir_executable *executable, const wr_statement *statement,
                            diagnosis *out)
{
    wr_motion alone = statement->motion;
    wr_accesses accesses = {0};
    WR_TRY(wr_motion_find_overlaps(executable, &alone, statement->depth + statement->rank));
    const weir_status status = wr_list_motion(executable, &alone, &accesses);
    const wr_access write = wr_motion_write(executable, &alone);
    out->tiled = wr_same_or_disjoint(executable, &write, &write);
    out->from[statement->rank] = (ties){.ahead = alone.flags, .needs_ahead = alone.flags != 0};
    for (uint32_t k = statement->rank; k-- > 0 && status == WEIR_OK;) {
        out->from[k] = out->from[k + 1];
        if (wr_extent(executable, statement->dimensions[k]) > 1)
            tie_dimension(executable, statement, k, &accesses, &out->from[k]);
    }
    out->clear_run = status == WEIR_OK && out->from[0].flows && !out->from[1].flows
                         ? find_clear_run(executable, statement, &accesses)
                         : 0;
    free(accesses.items);
    return status;
}

typedef enum method {
    AT_ONCE,
    ONE_BY_ONE,
    AS_LOOP
} method;

typedef struct choice {
    method method;
    double cost;
    double most_items; /* In one launch. */
    unsigned flags;
} choice;

/* Whether the dimensions within `k` can run to their extents, with a guard for their counts. */
static bool can_pad(const weir_executable *executable, const wr_statement *statement, uint32_t k)
{
    for (uint32_t inner = k + 1; inner < statement->rank; inner++) {
        const wr_dimension dimension = statement->dimensions[inner];
        if (wr_extent(executable, dimension) > MAX_PADDED_EXTENT &&
            !wr_index_is_static(&executable->indices, dimension.count, statement->depth))
            return false;
    }
    return true;
}

/* The cost of making the dimensions from `k` on items; infinite if that would be wrong. */
static choice price_items(const weir_executable *executable, const wr_statement *statement,
                          uint32_t k, const diagnosis *found, method way)
{
    const ties tied = found->from[k];
    const double items = wr_instance_count(executable, statement, k);
    const double size = (double)wr_motion_size(&statement->motion);
    const bool indivisible = statement->simultaneous && k + 1 == statement->rank;
    choice priced = {way, INFINITY, MAX_ITEMS, way == AT_ONCE || tied.needs_ahead ? tied.ahead : 0};
    if (way == AT_ONCE ? tied.collides && !found->tiled : tied.flows && priced.flags)
        return priced;
    if (way == ONE_BY_ONE || tied.collides)
        priced.most_items = WR_MAX_GUARDED;
    if (way == AT_ONCE && tied.flows) {
        const double run = k == 0 ? (double)found->clear_run : 0;
        priced.most_items =
            fmin(priced.most_items, run * wr_instance_count(executable, statement, 1));
    }
    if (priced.flags & WR_MOVE_SOURCE_OVERLAPS)
        priced.most_items = fmin(priced.most_items, WR_MAX_EXTRA_SCRATCH / size);
    if (indivisible || k == statement->rank)
        priced.most_items = INFINITY;
    if (wr_instance_count(executable, statement, k + 1) > priced.most_items ||
        !can_pad(executable, statement, k))
        return priced;

    const double launches = fmax(ceil(items / priced.most_items), 1) * (priced.flags ? 2 : 1);
    priced.cost = launches * LAUNCH_COST + (priced.flags ? items * size * BYTE_COST : 0) +
                  items * (way == AT_ONCE ? (tied.collides ? COLLIDING_ITEM_COST : ITEM_COST) +
                                                size * BYTE_COST
                                          : SERIAL_ITEM_COST + size * SERIAL_BYTE_COST);
    return priced;
}

static choice cheaper(choice a, choice b)
{
    return b.cost < a.cost ? b : a;
}

static choice choose(const weir_executable *executable, const wr_statement *statement, uint32_t k,
                     const diagnosis *found)
{
    const ties tied = found->from[k];
    choice best = price_items(executable, statement, k, found, AT_ONCE);
    if (k == statement->rank || (isfinite(best.cost) && !tied.ahead && !tied.flows))
        return best;
    best = cheaper(best, price_items(executable, statement, k, found, ONE_BY_ONE));
    if (statement->simultaneous && k + 1 == statement->rank)
        return best;
    const wr_dimension dimension = statement->dimensions[k];
    const bool blocks = wr_uses_load(executable, dimension.count);
    if (blocks && isfinite(best.cost) &&
        wr_instance_count(executable, statement, k) <= WR_MAX_GUARDED)
        return best; /* A run that need not block can be captured, which outweighs some time. */
    const double inner = choose(executable, statement, k + 1, found).cost;
    const double cost = (double)wr_extent(executable, dimension) * inner;
    return cheaper((choice){AS_LOOP, cost + (blocks ? READ_BACK_COST : 0)}, best);
}

/* Appends a loop, and gives its body. */
static weir_status add_loop(weir_executable *executable, wr_sequence **sequence,
                            wr_dimension dimension, const char *note)
{
    wr_step *loop =
        wr_step_create(executable, WR_STEP_LOOP, dimension.thunk, (*sequence)->depth, 1);
    if (!loop)
        return WEIR_OUT_OF_MEMORY;
    loop->control = dimension.count;
    loop->note = note;
    wr_sequence_insert(*sequence, NULL, loop);
    *sequence = loop->bodies;
    return executable->indices.status;
}

static weir_status emit_loop(wr_fuser *fuser, wr_statement *statement, ties tied, wr_sequence *out)
{
    const char *note = tied.flows      ? "an iteration may read what an earlier one wrote"
                       : tied.collides ? "iterations may write some of the same bytes"
                       : tied.ahead    ? "an iteration may overwrite what an earlier one read"
                                       : "the loops within it may be too long to pad";
    WR_TRY(add_loop(fuser->executable, &out, statement->dimensions[0], note));
    memmove(statement->dimensions, statement->dimensions + 1,
            --statement->rank * sizeof(wr_dimension));
    statement->depth++;
    return wr_statement_emit(fuser, statement, out);
}

/* Appends a loop over strips of the first dimension, and gives a strip's start and its count. */
static weir_status add_strips(weir_executable *executable, wr_sequence **sequence,
                              const wr_statement *statement, int64_t length, const char *note,
                              wr_index *out_start, wr_index *out_count)
{
    wr_indices *pool = &executable->indices;
    const wr_dimension whole = statement->dimensions[0];
    const wr_range numbers = {0, (wr_extent(executable, whole) - 1) / length};
    const wr_index last = wr_index_with(pool, WEIR_OP_SUBTRACT, whole.count, 1);
    const wr_index trips = wr_index_select(
        pool, wr_index_with(pool, WEIR_OP_GT, whole.count, 0),
        wr_index_with(pool, WEIR_OP_ADD, wr_index_with(pool, WEIR_OP_DIVIDE, last, length), 1),
        wr_index_constant(pool, WEIR_S64, 0));
    const wr_dimension strips = {
        wr_index_variable(pool, WR_OPCODE_COUNTER, statement->depth, numbers), trips, whole.thunk};
    *out_start = wr_index_with(pool, WEIR_OP_MULTIPLY, strips.counter, length);
    *out_count = wr_index_clamp(
        pool, wr_index_binary(pool, WEIR_OP_SUBTRACT, whole.count, *out_start), length);
    return add_loop(executable, sequence, strips, note);
}

static const char *describe(const wr_statement *statement, ties tied, method way)
{
    if (way == ONE_BY_ONE)
        return "its iterations depend on each other, and run in order within one launch";
    if (statement->rank == 0)
        return "its iterations are axes of one block";
    return tied.collides ? "its iterations are items, of which the last to write a block wins"
                         : "its iterations are independent items";
}

static weir_status emit_items(weir_executable *executable, wr_statement *statement, ties tied,
                              choice chosen, wr_sequence *out)
{
    wr_indices *pool = &executable->indices;
    const bool strips = wr_instance_count(executable, statement, 0) > chosen.most_items;
    const int64_t length =
        (int64_t)fmin(chosen.most_items / wr_instance_count(executable, statement, 1), MAX_ITEMS);
    const bool looped = statement->rank > 0;
    statement->motion.flags = chosen.flags;
    if (chosen.method == AT_ONCE && !tied.collides && !tied.trusted)
        WR_TRY(wr_statement_fold(executable, statement, strips));
    wr_motion motion = statement->motion;
    motion.order = chosen.method == ONE_BY_ONE ? WR_ITEMS_SERIAL
                   : tied.collides             ? WR_ITEMS_LAST_WINS
                                               : WR_ITEMS_INDEPENDENT;
    motion.note = looped ? describe(statement, tied, chosen.method) : motion.note;
    if (statement->rank == 0)
        return wr_sequence_add_motion(executable, out, &motion, statement->wish);

    const int64_t inner = (int64_t)wr_instance_count(executable, statement, 1);
    wr_index start = WR_NO_INDEX;
    wr_index count = statement->dimensions[0].count;
    if (strips)
        WR_TRY(add_strips(executable, &out, statement, length,
                          tied.flows && chosen.method == AT_ONCE
                              ? "each strip of iterations may read what an earlier one wrote"
                              : "it runs in strips, which bounds each launch and its memory",
                          &start, &count));
    else
        count = wr_index_clamp(pool, count, wr_extent(executable, statement->dimensions[0]));
    wr_motion_set_count(pool, &motion, wr_index_with(pool, WEIR_OP_MULTIPLY, count, inner));
    motion.when = wr_statement_guard(executable, statement, 1);
    wr_statement_pick(executable, statement, motion.item, start, &motion);
    WR_TRY(pool->status);
    return wr_sequence_add_motion(executable, out, &motion, statement->wish);
}

/* Cuts blocks that overlap in part, if the last write to each piece can then simply win. */
static weir_status try_cutting(weir_executable *executable, wr_statement *statement,
                               diagnosis *found)
{
    wr_statement pieces = *statement;
    diagnosis anew;
    bool cut;
    WR_TRY(wr_statement_cut(executable, &pieces, &cut));
    if (!cut)
        return WEIR_OK;
    WR_TRY(diagnose(executable, &pieces, &anew));
    if (price_items(executable, &pieces, 0, &anew, AT_ONCE).cost <
        choose(executable, statement, 0, found).cost) {
        *statement = pieces;
        *found = anew;
    }
    return WEIR_OK;
}

/* Diagnoses a statement, after doing what can be done about writes that collide. */
static weir_status examine(weir_executable *executable, wr_statement *statement, diagnosis *found)
{
    WR_TRY(diagnose(executable, statement, found));
    if (!found->from[0].collides || found->from[0].flows)
        return WEIR_OK;
    WR_TRY(wr_statement_trim(executable, statement));
    WR_TRY(diagnose(executable, statement, found));
    const bool overlaps = found->from[0].collides && !found->tiled && !found->from[0].ahead;
    return overlaps ? try_cutting(executable, statement, found) : WEIR_OK;
}

weir_status wr_statement_emit(wr_fuser *fuser, const wr_statement *statement, wr_sequence *out)
{
    weir_executable *executable = fuser->executable;
    wr_statement own = *statement;
    diagnosis found;
    if (wr_instance_count(executable, &own, 0) == 0)
        return WEIR_OK;
    WR_TRY(examine(executable, &own, &found));

    const ties tied = found.from[0];
    const choice chosen = choose(executable, &own, 0, &found);
    const double instances = wr_instance_count(executable, &own, 0);
    if (own.rank > 0 && (tied.flows || tied.collides || tied.ahead) &&
        (instances <= WR_FEW_LISTED || !wr_statement_is_affine(executable, &own))) {
        /* Listing the instances shows which conflicts are real. */
        const double moving = instances * (double)wr_motion_size(&own.motion) * BYTE_COST;
        const double waves =
            chosen.method == AT_ONCE && !tied.flows ? 1 : (chosen.cost - moving) / LAUNCH_COST;
        bool done;
        WR_TRY(wr_emit_waves(fuser, &own, 1, fmax(waves - 1, 1), out, &done));
        if (done)
            return WEIR_OK;
    }
    return chosen.method == AS_LOOP ? emit_loop(fuser, &own, tied, out)
                                    : emit_items(executable, &own, tied, chosen, out);
}
