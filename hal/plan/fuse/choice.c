/* Finds the dependences between a statement's instances, and estimates each way to run them. */
#include "hal/plan/fuse/choice.h"

#include "hal/core/device.h"

#include <math.h>

/* Rough costs on a GPU, in nanoseconds. Only their ratios matter. */
static const double LAUNCH_COST = 4000;
static const double READ_BACK_COST = 20000;
static const double BYTE_COST = 0.001;
static const double ITEM_COST = 0.2;
static const double COLLIDING_ITEM_COST = 2;
static const double SERIAL_BYTE_COST = 0.05;
static const double SERIAL_ITEM_COST = 500;

/* A serial item whose indices load: one thread of a GPU takes almost as long as a launch does. */
static const double LOADING_ITEM_COST = 3000;
static const double LOADING_ITEM_COST_ON_HOST = 100;

static const double MAX_ITEMS = 0x1p40; /* In one launch, if they need no scratch. */

enum {
    MAX_PADDING = 1 << 16 /* Iterations, together, of inner loops that may turn out far shorter. */
};

/* Entry k is for the dimensions from k on, so the last is for one instance alone. */
typedef struct diagnosis {
    wr_dependences from[WR_MAX_NEST_DEPTH + 1];
    bool tiled;
    bool loads;
    int64_t independent_trips; /* Consecutive iterations of dimension 0 without a flow, or 0. */
} diagnosis;

static void tie_dimension(const weir_executable *executable, const wr_statement *statement,
                          uint32_t k, const wr_block_accesses *accesses, wr_dependences *found)
{
    const wr_block_access *write = &accesses->items[accesses->count - 1];
    const wr_gap gap = wr_gap_carried(statement->depth + k);
    const bool last = k + 1 == statement->rank;
    if (wr_may_meet(executable, write, write, gap))
        *(last && statement->unique ? &found->trusted : &found->collides) = true;
    for (const wr_block_access *read = accesses->items; read < write; read++) {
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
                         const wr_block_accesses *accesses, int64_t iterations)
{
    const wr_block_access *write = &accesses->items[accesses->count - 1];
    for (const wr_block_access *read = accesses->items; read < write; read++)
        if (wr_may_meet(executable, write, read, (wr_gap){statement->depth, 1, iterations - 1}))
            return true;
    return false;
}

/* For a statement in which only dimension 0 carries a flow. */
static int64_t find_independent_trips(const weir_executable *executable,
                                      const wr_statement *statement,
                                      const wr_block_accesses *accesses)
{
    int64_t clear = 1;
    int64_t flowing = wr_max_trips(executable, statement->dimensions[0]);
    while (flowing - clear > 1) {
        const int64_t tried = clear + WR_MIN(clear, (flowing - clear) / 2);
        *(flows_within(executable, statement, accesses, tried) ? &flowing : &clear) = tried;
    }
    return clear > 1 ? clear : 0;
}

static weir_status diagnose(const weir_executable *executable, const wr_statement *statement,
                            diagnosis *out)
{
    wr_symbolic_move alone = statement->move;
    wr_block_accesses accesses = {0};
    WR_TRY(wr_move_find_overlaps(executable, &alone, statement->depth + statement->rank));
    const weir_status status = wr_list_move(executable, &alone, &accesses);
    const wr_block_access write = wr_move_write(executable, &alone);
    out->loads = status == WEIR_OK && accesses.items[0].is_load; /* Loads are listed first. */
    out->tiled = wr_same_or_disjoint(executable, &write, &write);
    const unsigned harmless = wr_move_is_scalar(&alone) ? WR_MOVE_TABLES_OVERLAP : 0;
    out->from[statement->rank] =
        (wr_dependences){.ahead = alone.flags, .needs_ahead = (alone.flags & ~harmless) != 0};
    for (uint32_t k = statement->rank; k-- > 0 && status == WEIR_OK;) {
        out->from[k] = out->from[k + 1];
        if (wr_max_trips(executable, statement->dimensions[k]) > 1)
            tie_dimension(executable, statement, k, &accesses, &out->from[k]);
    }
    out->independent_trips = status == WEIR_OK && out->from[0].flows && !out->from[1].flows
                                 ? find_independent_trips(executable, statement, &accesses)
                                 : 0;
    free(accesses.items);
    return status;
}

/* Whether the dimensions within `k` can run their most iterations, with a guard for their counts.
 */
static bool can_pad(const weir_executable *executable, const wr_statement *statement, uint32_t k)
{
    double padding = 1;
    for (uint32_t inner = k + 1; inner < statement->rank; inner++) {
        const wr_dimension dimension = statement->dimensions[inner];
        if (!wr_index_is_constant(&executable->indices, dimension.count, NULL))
            padding *= (double)wr_max_trips(executable, dimension);
    }
    return padding <= MAX_PADDING;
}

static double serial_item_cost(const weir_executable *executable, const diagnosis *found)
{
    if (!found->loads)
        return SERIAL_ITEM_COST;
    const bool on_host = wr_device_has(executable->device, WEIR_DEVICE_HAS_HOST_MEMORY);
    return on_host ? LOADING_ITEM_COST_ON_HOST : LOADING_ITEM_COST;
}

/* The cost of making the dimensions from `k` on items; infinite if that would be wrong. */
static wr_choice price_items(const weir_executable *executable, const wr_statement *statement,
                             uint32_t k, const diagnosis *found, wr_fusion_method way)
{
    const wr_dependences tied = found->from[k];
    const double items = wr_instance_count(executable, statement, k);
    const double size = (double)wr_move_size(&statement->move);
    const bool indivisible = statement->simultaneous && k + 1 == statement->rank;
    wr_choice priced = {way, INFINITY, MAX_ITEMS,
                        way == WR_AT_ONCE || tied.needs_ahead ? tied.ahead : 0};
    if (way == WR_AT_ONCE ? tied.collides && !found->tiled : tied.flows && priced.flags)
        return priced;
    const bool in_turn = way == WR_ONE_BY_ONE && !statement->move.accumulates;
    if (way == WR_AT_ONCE ? tied.collides : in_turn)
        priced.most_items = WR_MAX_GUARDED;
    if (way == WR_AT_ONCE && tied.flows) {
        const double trips = k == 0 ? (double)found->independent_trips : 0;
        priced.most_items =
            fmin(priced.most_items, trips * wr_instance_count(executable, statement, 1));
    }
    if (priced.flags & WR_MOVE_SOURCE_OVERLAPS)
        priced.most_items = fmin(priced.most_items, WR_MAX_EXTRA_SCRATCH / size);
    if (indivisible || k == statement->rank)
        priced.most_items = INFINITY;
    if (wr_instance_count(executable, statement, k + 1) > priced.most_items ||
        !can_pad(executable, statement, k))
        return priced;

    const double launches = fmax(ceil(items / priced.most_items), 1) * (priced.flags ? 2 : 1);
    const double each = in_turn
                            ? serial_item_cost(executable, found) + size * SERIAL_BYTE_COST
                            : (tied.collides ? COLLIDING_ITEM_COST : ITEM_COST) + size * BYTE_COST;
    priced.cost =
        launches * LAUNCH_COST + (priced.flags ? items * size * BYTE_COST : 0) + items * each;
    return priced;
}

static wr_choice cheaper(wr_choice a, wr_choice b)
{
    return b.cost < a.cost ? b : a;
}

static wr_choice choose(const weir_executable *executable, const wr_statement *statement,
                        uint32_t k, const diagnosis *found)
{
    const wr_dependences tied = found->from[k];
    if (statement->move.accumulates && k < statement->rank) {
        const wr_choice atomic = price_items(executable, statement, k, found, WR_ONE_BY_ONE);
        if (isfinite(atomic.cost))
            return atomic;
    }
    wr_choice best = price_items(executable, statement, k, found, WR_AT_ONCE);
    if (k == statement->rank || (isfinite(best.cost) && !tied.ahead && !tied.flows))
        return best;
    best = cheaper(best, price_items(executable, statement, k, found, WR_ONE_BY_ONE));
    if (statement->simultaneous && k + 1 == statement->rank)
        return best;
    const wr_dimension dimension = statement->dimensions[k];
    const bool blocks = wr_uses_load(executable, dimension.count);
    if (blocks && isfinite(best.cost) &&
        wr_instance_count(executable, statement, k) <= WR_MAX_GUARDED)
        return best; /* A run that need not block can be captured, which outweighs some time. */
    const double inner = choose(executable, statement, k + 1, found).cost;
    const double cost = (double)wr_max_trips(executable, dimension) * inner;
    return cheaper((wr_choice){WR_AS_LOOP, cost + (blocks ? READ_BACK_COST : 0)}, best);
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
    if (price_items(executable, &pieces, 0, &anew, WR_AT_ONCE).cost <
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

/* The most waves that would beat the chosen method. Listing the instances finds the real conflicts,
 * but affine forms have usually found them already, so it is often not worth trying. */
static double find_max_waves(const weir_executable *executable, const wr_statement *statement,
                             wr_choice chosen)
{
    const wr_dependences tied = chosen.tied;
    const double instances = wr_instance_count(executable, statement, 0);
    if (statement->rank == 0 || statement->move.accumulates ||
        !(tied.flows || tied.collides || tied.ahead) ||
        (instances > WR_FEW_LISTED && wr_statement_is_affine(executable, statement)))
        return 0;
    if (chosen.method == WR_AT_ONCE && !tied.flows)
        return 1;
    const double moving = instances * (double)wr_move_size(&statement->move) * BYTE_COST;
    return fmax((chosen.cost - moving) / LAUNCH_COST - 1, 1);
}

weir_status wr_statement_choose(weir_executable *executable, wr_statement *statement,
                                wr_choice *out_choice)
{
    diagnosis found;
    WR_TRY(examine(executable, statement, &found));
    *out_choice = choose(executable, statement, 0, &found);
    out_choice->tied = found.from[0];
    out_choice->max_waves = find_max_waves(executable, statement, *out_choice);
    return WEIR_OK;
}
