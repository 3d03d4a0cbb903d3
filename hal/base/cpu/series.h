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

/* Values that rise by `across` along each row of a strip, from that row's entry in `starts`. */
typedef struct wr_series_rows {
    wr_series starts;
    int64_t across;
} wr_series_rows;

/* The fields are apart, because a wide load of two that were just stored stalls the processor. */
typedef struct wr_series_registers {
    const int64_t *values[WEIR_PROGRAM_MAX_REGISTERS];
    int64_t first[WEIR_PROGRAM_MAX_REGISTERS];
    int64_t step[WEIR_PROGRAM_MAX_REGISTERS];
    /* A bit for each register whose series has only the first value of each row of the strip. The
     * values then rise by `across` along the row. */
    uint64_t by_rows;
    int64_t across[WEIR_PROGRAM_MAX_REGISTERS];
    int64_t count;                     /* Items in the strip. */
    int64_t columns;                   /* Items in a row: 1 until a division finds more. */
    int64_t capacity;                  /* Of each register's list. */
    int64_t aside[WR_SERIES_ROOM / 8]; /* A list has at most a quarter, and half as many rows. */
    _Alignas(64) int64_t room[WR_SERIES_ROOM];
} wr_series_registers;

static inline int64_t wr_series_at(wr_series series, int64_t i)
{
    return series.values ? series.values[i]
                         : (int64_t)((uint64_t)series.first + (uint64_t)i * (uint64_t)series.step);
}

static inline bool wr_series_is_constant(wr_series series)
{
    return !series.values && series.step == 0;
}

static inline unsigned wr_operand_count(unsigned opcode)
{
    if (opcode >= WEIR_OPCODE_CONSTANT && opcode <= WEIR_OPCODE_ITEM)
        return 0;
    if (opcode == WEIR_OPCODE_SELECT)
        return 3;
    return opcode >= WEIR_OP_ADD && opcode <= WEIR_OP_GE ? 2 : 1;
}

/* Runs a program for items from `first` on, and returns for how many: from 1 to `count`. */
int64_t wr_series_evaluate(const weir_descriptor_program *program, int64_t first, int64_t count,
                           wr_series_registers *registers);

/* What the program left in a register. */
wr_series wr_series_in(wr_series_registers *registers, unsigned number);

/* The same by rows. False if the register has a list of all its items. */
bool wr_series_get_rows(const wr_series_registers *registers, unsigned number, wr_series_rows *out);

#endif
