/* Runs a loop's scalars ahead on the host, where they follow from constants alone. */
#include "hal/base/arithmetic.h"
#include "hal/hlo/lower/fold.h"
#include "hal/hlo/lower/recurrence.h"

#include <string.h>

enum {
    MAX_MEMBERS = 16,         /* Scalars that are run ahead together. */
    MAX_ITERATIONS = 1 << 20, /* That are run ahead. */
    MAX_PERIOD = 1 << 16,     /* That is looked for, in a loop that may be longer than that. */
};

/* An expression, and which member each of its scalars is. */
typedef struct formula {
    wr_evaluator evaluator;
    uint8_t members[MAX_MEMBERS];
} formula;

/* The scalars that one expression depends on, which start as constants, run on the host. */
typedef struct simulation {
    wr_lowering *l;
    const wr_recurrences *all;
    formula watched;
    size_t count;
    const wr_recurrence *members[MAX_MEMBERS];
    formula next[MAX_MEMBERS];
    int64_t values[MAX_MEMBERS];
    uint64_t cost; /* Of an iteration. */
} simulation;

static bool enrol(simulation *run, wr_index variable, uint8_t *out_member)
{
    for (*out_member = 0; *out_member < run->count; ++*out_member)
        if (run->members[*out_member]->variable == variable)
            return true;
    const wr_recurrence *recurrence = wr_recurrence_find(run->all, variable);
    if (!recurrence || run->count == MAX_MEMBERS)
        return false;
    run->members[run->count] = recurrence;
    return wr_index_is_constant(run->l->pool, recurrence->initial, &run->values[run->count++]);
}

static bool compile(simulation *run, wr_index index, formula *out)
{
    if (!wr_evaluator_create(run->l, index, WR_NO_INDEX, &out->evaluator))
        return false;
    const wr_program *program = &out->evaluator.program;
    run->cost += program->code.count;
    for (size_t i = 0; i < program->scalars.count; i++)
        if (i == MAX_MEMBERS || !enrol(run, program->scalars.items[i], &out->members[i]))
            return false;
    return true;
}

/* It must be ended, whatever it answers. */
static bool simulation_begin(wr_lowering *l, const wr_recurrences *all, wr_index watched,
                             simulation *run)
{
    *run = (simulation){l, all, .cost = 1};
    bool possible = compile(run, watched, &run->watched);
    for (size_t i = 0; possible && i < run->count; i++)
        possible = compile(run, run->members[i]->next, &run->next[i]);
    return possible;
}

static void simulation_end(simulation *run)
{
    wr_evaluator_free(&run->watched.evaluator);
    for (size_t i = 0; i < run->count; i++)
        wr_evaluator_free(&run->next[i].evaluator);
}

static int64_t evaluate(const simulation *run, const formula *f)
{
    int64_t scalars[MAX_MEMBERS];
    for (size_t i = 0; i < f->evaluator.program.scalars.count; i++)
        scalars[i] = run->values[f->members[i]];
    return wr_evaluator_run(&f->evaluator, scalars, 0);
}

/* Runs an iteration, and says whether any value changed. */
static bool advance(simulation *run)
{
    int64_t next[MAX_MEMBERS];
    for (size_t i = 0; i < run->count; i++)
        next[i] = evaluate(run, &run->next[i]);
    const bool changed = memcmp(run->values, next, run->count * sizeof *next) != 0;
    memcpy(run->values, next, run->count * sizeof *next);
    return changed;
}

wr_index wr_simulate_count(wr_lowering *l, const wr_recurrences *all, wr_index test)
{
    simulation run;
    bool running = simulation_begin(l, all, test, &run);
    wr_index count = WR_NO_INDEX;
    for (int64_t i = 0; running && i <= MAX_ITERATIONS && wr_lowering_afford(l, run.cost); i++) {
        if (!evaluate(&run, &run.watched))
            count = wr_index_constant(l->pool, WEIR_S64, i);
        running = count == WR_NO_INDEX && advance(&run);
    }
    simulation_end(&run);
    return count;
}

/* Runs until the loop's last iteration, or until the values stand still or start again. */
void wr_simulate_table(wr_lowering *l, const wr_recurrences *all, wr_recurrence *recurrence,
                       int64_t most_iterations)
{
    const int64_t limit = most_iterations <= MAX_ITERATIONS ? most_iterations : MAX_PERIOD;
    simulation run;
    WR_ARRAY(int64_t) table = {0};
    bool running = simulation_begin(l, all, recurrence->current, &run);
    bool complete = false;
    int64_t start[MAX_MEMBERS];
    memcpy(start, run.values, sizeof start);
    while (running && !complete && (int64_t)table.count <= limit) {
        running = wr_lowering_afford(l, run.cost) &&
                  wr_lowering_note(l, WR_APPEND(&table, evaluate(&run, &run.watched)));
        complete = !advance(&run) || (int64_t)table.count > most_iterations;
        recurrence->repeats = !complete && memcmp(start, run.values, sizeof start) == 0;
        complete |= recurrence->repeats;
    }
    if (running && complete) {
        recurrence->table_count = (int64_t)table.count;
        recurrence->table = wr_arena_duplicate(&l->builder->plan->arena, table.items, table.count,
                                               sizeof *table.items);
        wr_lowering_note(l, recurrence->table ? WEIR_OK : WEIR_OUT_OF_MEMORY);
    }
    free(table.items);
    simulation_end(&run);
}

/* Tries `next` on each value in `range`, which holds all that it can give. */
static wr_ring find_ring(const wr_evaluator *next, wr_range range)
{
    wr_ring ring = {0};
    for (int64_t value = range.low; value <= range.high; value++) {
        const int64_t after = wr_evaluator_run(next, &value, 0);
        if (after < 0)
            return (wr_ring){0};
        ring.size = WR_MAX(ring.size, after + 1);
    }
    ring.stride = wr_evaluator_run(next, &(int64_t){0}, 0);
    for (int64_t value = 0; value < ring.size; value++)
        if (wr_evaluator_run(next, &value, 0) != (value + ring.stride) % ring.size)
            return (wr_ring){0};
    return ring;
}

wr_ring wr_simulate_ring(wr_lowering *l, const wr_recurrence *recurrence)
{
    const wr_range range = wr_index_node(l->pool, recurrence->next)->range;
    wr_evaluator next = {0};
    wr_ring ring = {0};
    if (range.low >= -MAX_PERIOD && range.low <= 0 && range.high <= 2 * (int64_t)MAX_PERIOD &&
        wr_evaluator_create(l, recurrence->next, WR_NO_INDEX, &next) &&
        next.program.scalars.count == 1 && next.program.scalars.items[0] == recurrence->variable &&
        wr_lowering_afford(l, 2 * (uint64_t)(range.high - range.low + 1) * next.program.code.count))
        ring = find_ring(&next, range);
    wr_evaluator_free(&next);
    return ring;
}
