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
    wr_program program;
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

static bool enrol(simulation *sim, wr_index variable, uint8_t *out_member)
{
    for (*out_member = 0; *out_member < sim->count; ++*out_member)
        if (sim->members[*out_member]->variable == variable)
            return true;
    const wr_recurrence *recurrence = wr_recurrence_find(sim->all, variable);
    if (!recurrence || sim->count == MAX_MEMBERS)
        return false;
    sim->members[sim->count] = recurrence;
    return wr_index_is_constant(sim->l->pool, recurrence->initial, &sim->values[sim->count++]);
}

static bool compile(simulation *sim, wr_index index, formula *out)
{
    if (!wr_fold_compile(sim->l, index, &out->program))
        return false;
    const wr_program *program = &out->program;
    sim->cost += program->length;
    for (size_t i = 0; i < program->scalar_count; i++)
        if (i == MAX_MEMBERS || !enrol(sim, program->scalars[i], &out->members[i]))
            return false;
    return true;
}

static bool simulation_begin(wr_lowering *l, const wr_recurrences *all, wr_index watched,
                             simulation *sim)
{
    *sim = (simulation){l, all, .cost = 1};
    bool possible = compile(sim, watched, &sim->watched);
    for (size_t i = 0; possible && i < sim->count; i++)
        possible = compile(sim, sim->members[i]->next, &sim->next[i]);
    return possible;
}

static int64_t evaluate(const simulation *sim, const formula *f)
{
    int64_t scalars[MAX_MEMBERS];
    for (size_t i = 0; i < f->program.scalar_count; i++)
        scalars[i] = sim->values[f->members[i]];
    return wr_program_evaluate(&f->program, scalars, 0);
}

/* Runs an iteration, and says whether any value changed. */
static bool advance(simulation *sim)
{
    int64_t next[MAX_MEMBERS];
    for (size_t i = 0; i < sim->count; i++)
        next[i] = evaluate(sim, &sim->next[i]);
    const bool changed = memcmp(sim->values, next, sim->count * sizeof *next) != 0;
    memcpy(sim->values, next, sim->count * sizeof *next);
    return changed;
}

wr_index wr_simulate_count(wr_lowering *l, const wr_recurrences *all, wr_index test)
{
    simulation sim;
    bool running = simulation_begin(l, all, test, &sim);
    for (int64_t i = 0; running && i <= MAX_ITERATIONS && wr_lowering_afford(l, sim.cost); i++) {
        if (!evaluate(&sim, &sim.watched))
            return wr_index_constant(l->pool, WEIR_S64, i);
        running = advance(&sim);
    }
    return WR_NO_INDEX;
}

/* Runs until the loop's last iteration, or until the values stand still or start again. */
void wr_simulate_table(wr_lowering *l, const wr_recurrences *all, wr_recurrence *recurrence,
                       int64_t most_iterations)
{
    const int64_t limit = most_iterations <= MAX_ITERATIONS ? most_iterations : MAX_PERIOD;
    simulation sim;
    WR_ARRAY(int64_t) table = {0};
    bool running = simulation_begin(l, all, recurrence->current, &sim);
    bool complete = false;
    int64_t start[MAX_MEMBERS];
    memcpy(start, sim.values, sizeof start);
    while (running && !complete && (int64_t)table.count <= limit) {
        running = wr_lowering_afford(l, sim.cost) &&
                  wr_lowering_note(l, WR_APPEND(&table, evaluate(&sim, &sim.watched)));
        complete = !advance(&sim) || (int64_t)table.count > most_iterations;
        recurrence->repeats = !complete && memcmp(start, sim.values, sizeof start) == 0;
        complete |= recurrence->repeats;
    }
    if (running && complete) {
        recurrence->table_count = (int64_t)table.count;
        recurrence->table = wr_arena_duplicate(&l->builder->plan->arena, table.items, table.count,
                                               sizeof *table.items);
        wr_lowering_note(l, recurrence->table ? WEIR_OK : WEIR_OUT_OF_MEMORY);
    }
    free(table.items);
}

/* Tries `next` on each value in `range`, which holds all that it can give. */
static wr_modular_ring find_ring(const wr_program *next, wr_range range)
{
    wr_modular_ring ring = {0};
    for (int64_t value = range.low; value <= range.high; value++) {
        const int64_t after = wr_program_evaluate(next, &value, 0);
        if (after < 0)
            return (wr_modular_ring){0};
        ring.size = WR_MAX(ring.size, after + 1);
    }
    ring.stride = wr_program_evaluate(next, &(int64_t){0}, 0);
    for (int64_t value = 0; value < ring.size; value++)
        if (wr_program_evaluate(next, &value, 0) != (value + ring.stride) % ring.size)
            return (wr_modular_ring){0};
    return ring;
}

wr_modular_ring wr_simulate_ring(wr_lowering *l, const wr_recurrence *recurrence)
{
    const wr_range range = wr_index_node(l->pool, recurrence->next)->range;
    wr_program next;
    if (range.low >= -MAX_PERIOD && range.low <= 0 && range.high <= 2 * (int64_t)MAX_PERIOD &&
        wr_fold_compile(l, recurrence->next, &next) && next.scalar_count == 1 &&
        next.scalars[0] == recurrence->variable &&
        wr_lowering_afford(l, 2 * (uint64_t)(range.high - range.low + 1) * next.length))
        return find_ring(&next, range);
    return (wr_modular_ring){0};
}
