/*
 * Drops iterations that later ones overwrite. If the destination repeats every P iterations from
 * iteration K on, as in a ring buffer or past a clamp, only the first K and the last P iterations
 * matter. That holds for any trip count, so it also bounds one that comes from device data.
 */
#include "hal/plan/fuse/statement.h"
#include "hal/plan/index/analysis.h"

enum {
    MAX_COST = 4096 /* Of an expression that is taken apart as a tree. */
};

#define MAX_PERIOD (INT64_C(1) << 40)

/* An index that grows by `drift` every `period` iterations. A period of 0 is none. */
typedef struct cycle {
    int64_t period;
    int64_t drift;
} cycle;

static cycle repeat(cycle beat, int64_t times)
{
    const bool fits = wr_multiply(beat.period, times, &beat.period) && beat.period <= MAX_PERIOD &&
                      wr_multiply(beat.drift, times, &beat.drift);
    return fits ? beat : (cycle){0};
}

/* The cycle of `a + factor * b`. */
static cycle combine(cycle a, cycle b, int64_t factor)
{
    if (a.period == 0 || b.period == 0)
        return (cycle){0};
    const int64_t shared = (int64_t)wr_gcd((uint64_t)a.period, (uint64_t)b.period);
    cycle sum = repeat(a, b.period / shared);
    b = repeat(b, a.period / shared);
    const bool fits = b.period != 0 && wr_multiply(b.drift, factor, &b.drift) &&
                      wr_add(sum.drift, b.drift, &sum.drift);
    return fits ? sum : (cycle){0};
}

/* Repeats a cycle until its drift is a multiple of `divisor`. */
static cycle align(cycle beat, int64_t divisor)
{
    return repeat(beat, divisor / (int64_t)wr_gcd(wr_magnitude(beat.drift), (uint64_t)divisor));
}

static cycle find_rhythm(const wr_indices *pool, wr_index index, wr_index counter);

/* The period with which all of some indices repeat, as a cycle. */
static cycle find_repetition(const wr_indices *pool, const wr_index *indices, size_t count,
                             wr_index counter)
{
    cycle all = {1, 0};
    for (size_t i = 0; i < count && all.period != 0; i++) {
        const cycle one = find_rhythm(pool, indices[i], counter);
        all = one.drift == 0 ? combine(all, one, 1) : (cycle){0};
    }
    return all;
}

static cycle find_rhythm(const wr_indices *pool, wr_index index, wr_index counter)
{
    if (index == WR_NO_INDEX)
        return (cycle){1, 0};
    const wr_node *node = wr_index_node(pool, index);
    if (index == counter || (node->loops & wr_index_node(pool, counter)->loops) == 0)
        return (cycle){1, index == counter};
    if (node->cost > MAX_COST)
        return (cycle){0};

    const wr_index x = node->operands[0];
    const int64_t modulus = wr_node_modulus(pool, node);
    int64_t divisor;
    if (modulus != 0)
        return (cycle){align(find_rhythm(pool, x, counter), modulus).period, 0};
    if (node->opcode == WEIR_OP_DIVIDE && wr_index_node(pool, x)->range.low >= 0 &&
        wr_index_is_constant(pool, node->operands[1], &divisor) && divisor > 0) {
        const cycle whole = align(find_rhythm(pool, x, counter), divisor);
        return (cycle){whole.period, whole.drift / divisor};
    }
    const wr_affine form = wr_index_affine_form(pool, index);
    if (form.count == 1 && form.terms[0].atom == index)
        return find_repetition(pool, node->operands, WR_COUNT(node->operands), counter);
    cycle sum = {1, 0};
    for (uint32_t i = 0; i < form.count; i++)
        sum = combine(sum, find_rhythm(pool, form.terms[i].atom, counter), form.terms[i].factor);
    return sum;
}

/* The period of all that decides which bytes dimension `k` writes, from iteration `start` on. */
static int64_t period_from(weir_executable *executable, const wr_statement *statement, uint32_t k,
                           int64_t start)
{
    wr_indices *pool = &executable->indices;
    const wr_dimension dimension = statement->dimensions[k];
    wr_index counter = dimension.counter;
    wr_index deciding[WR_MAX_NEST_DEPTH + 1] = {statement->move.dst.position, statement->move.when};
    size_t count = 2;
    for (uint32_t inner = k + 1; inner < statement->rank; inner++)
        deciding[count++] = statement->dimensions[inner].count;
    if (start > 0) {
        counter = wr_index_variable(pool, WR_OPCODE_COUNTER, statement->depth + k,
                                    (wr_range){start, wr_max_trips(executable, dimension) - 1});
        for (size_t i = 0; i < count; i++)
            deciding[i] = wr_index_substitute(pool, deciding[i], &dimension.counter, &counter, 1);
    }
    return pool->status == WEIR_OK ? find_repetition(pool, deciding, count, counter).period : 0;
}

/* Keeps the first `start` iterations of dimension `k`, and the last `period`. */
static void keep_ends(weir_executable *executable, wr_statement *statement, uint32_t k,
                      int64_t start, int64_t period)
{
    wr_indices *pool = &executable->indices;
    wr_dimension *dimension = &statement->dimensions[k];
    const int64_t kept = start + period;
    const wr_index counter =
        wr_index_variable(pool, WR_OPCODE_COUNTER, statement->depth + k, (wr_range){0, kept - 1});
    const wr_index skipped = wr_index_with(
        pool, WEIR_OP_MAXIMUM, wr_index_with(pool, WEIR_OP_SUBTRACT, dimension->count, kept), 0);
    const wr_index original = wr_index_clamp(
        pool,
        wr_index_select(pool, wr_index_with(pool, WEIR_OP_LT, counter, start), counter,
                        wr_index_binary(pool, WEIR_OP_ADD, counter, skipped)),
        wr_max_trips(executable, *dimension) - 1);
    wr_move_substitute(pool, &statement->move, &dimension->counter, &original, 1);
    for (uint32_t inner = k + 1; inner < statement->rank; inner++) {
        wr_index *count = &statement->dimensions[inner].count;
        *count = wr_index_substitute(pool, *count, &dimension->counter, &original, 1);
    }
    dimension->counter = counter;
    dimension->count = wr_index_with(pool, WEIR_OP_MINIMUM, dimension->count, kept);
}

static void trim_dimension(weir_executable *executable, wr_statement *statement, uint32_t k)
{
    const int64_t trips = wr_max_trips(executable, statement->dimensions[k]);
    int64_t start = 0;
    int64_t period = period_from(executable, statement, k, 0);
    if (period == 0 && trips > 2) {
        /* What repeats from some start does from any later one, so bisect for the earliest. */
        int64_t too_early = 0;
        start = trips / 2;
        period = period_from(executable, statement, k, start);
        while (period != 0 && start - too_early > 1) {
            const int64_t doubled = too_early + WR_MIN(too_early + 1, (start - too_early) / 2);
            const int64_t found = period_from(executable, statement, k, doubled);
            *(found != 0 ? &start : &too_early) = doubled;
            period = found != 0 ? found : period;
        }
    }
    if (period != 0 && start + period < trips)
        keep_ends(executable, statement, k, start, period);
}

weir_status wr_statement_trim(weir_executable *executable, wr_statement *statement)
{
    for (uint32_t k = statement->rank; k-- > 0 && executable->indices.status == WEIR_OK;)
        trim_dimension(executable, statement, k);
    return executable->indices.status;
}
