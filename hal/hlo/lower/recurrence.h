/* Finds the values of a loop's scalars, and its trip count, from one iteration's expressions. */
#ifndef WEIR_HLO_LOWER_RECURRENCE_H
#define WEIR_HLO_LOWER_RECURRENCE_H

#include "hal/hlo/lower/lowering.h"

/* The numbers below `size`, gone round in steps of `stride`. A size of 0 is no ring. */
typedef struct wr_modular_ring {
    int64_t size;
    int64_t stride;
} wr_modular_ring;

/* An integer scalar that a loop carries. */
typedef struct wr_recurrence {
    wr_index variable; /* A placeholder for its value in some iteration. */
    wr_index current;  /* That, in its type. */
    wr_index initial;
    wr_index next;

    /* It is solved if it has a step, a table, a ring or a rise. */
    wr_index step;
    const int64_t *table;
    int64_t table_count;
    bool repeats;         /* After its table, it starts again. If not, it stays at the end. */
    wr_modular_ring ring; /* It enters this ring within two iterations, from any start. */
    int64_t rise;         /* It is `min(x + rise, ceiling)`, as the size of a ring buffer is. */
    int64_t ceiling;
} wr_recurrence;

/* Placeholders from the first recurrence's on may differ in each iteration. No other index does. */
typedef struct wr_recurrences {
    wr_recurrence *items; /* Each one's variable and current value were made before the next's. */
    size_t count;
    wr_index first_placeholder;
} wr_recurrences;

/* Solves what it can. Returns the iterations before `test` is first false, or else WR_NO_INDEX. */
wr_index wr_recurrences_solve(wr_lowering *l, const wr_recurrences *all, wr_index test);

static inline bool wr_recurrence_is_solved(const wr_recurrence *recurrence)
{
    return recurrence->step != WR_NO_INDEX || recurrence->table || recurrence->ring.size > 0 ||
           recurrence->rise > 0;
}

/* The value of one that is solved after `iterations`, an s64 from 0 to the trip count. */
wr_index wr_recurrence_at(wr_lowering *l, const wr_recurrence *recurrence, wr_index iterations);

/* The one with this variable or current value, or NULL. */
const wr_recurrence *wr_recurrence_find(const wr_recurrences *all, wr_index index);

/* simulation.c: the trip count, or WR_NO_INDEX; and a recurrence's table, if it can be had. */
wr_index wr_simulate_count(wr_lowering *l, const wr_recurrences *all, wr_index test);
void wr_simulate_table(wr_lowering *l, const wr_recurrences *all, wr_recurrence *recurrence,
                       int64_t most_iterations);

/* For one that need not start as a constant: its ring, if it has one. */
wr_modular_ring wr_simulate_ring(wr_lowering *l, const wr_recurrence *recurrence);

#endif
