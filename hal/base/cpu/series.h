/*
 * Runs an index program for a strip of consecutive items at once, with the operations of
 * evaluate.h. A register then holds a series: one value for each item.
 */
#ifndef WEIR_BASE_CPU_SERIES_H
#define WEIR_BASE_CPU_SERIES_H

#include <weir/descriptor.h>

enum {
    WR_SERIES_ROOM = 4096 /* Values in all registers together. They fit the first-level cache. */
};

/* Value i is `values[i]` or, if that is NULL, `first + i * step`. */
typedef struct wr_series {
    const int64_t *values;
    int64_t first;
    int64_t step;
} wr_series;

/* The fields are apart, because a wide load of two that were just stored stalls the processor. */
typedef struct wr_series_registers {
    const int64_t *values[WEIR_PROGRAM_MAX_REGISTERS];
    int64_t first[WEIR_PROGRAM_MAX_REGISTERS];
    int64_t step[WEIR_PROGRAM_MAX_REGISTERS];
    _Alignas(64) int64_t room[WR_SERIES_ROOM];
} wr_series_registers;

static inline wr_series wr_series_in(const wr_series_registers *registers, unsigned number)
{
    return (wr_series){registers->values[number], registers->first[number],
                       registers->step[number]};
}

static inline int64_t wr_series_at(wr_series series, int64_t i)
{
    return series.values ? series.values[i]
                         : (int64_t)((uint64_t)series.first + (uint64_t)i * (uint64_t)series.step);
}

static inline bool wr_series_is_constant(wr_series series)
{
    return !series.values && series.step == 0;
}

/* Runs a program for items from `first` on, and returns for how many: from 1 to `count`. */
int64_t wr_series_evaluate(const weir_descriptor_program *program, int64_t first, int64_t count,
                           wr_series_registers *registers);

#endif
