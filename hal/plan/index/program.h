/* Expressions compiled for the evaluator, which runs them on the host or in a kernel. */
#ifndef WEIR_PLAN_INDEX_PROGRAM_H
#define WEIR_PLAN_INDEX_PROGRAM_H

#include "hal/base/arena.h"
#include "hal/plan/index/expression.h"

enum {
    WR_MAX_PROGRAM_OUTPUTS = 4,
    WR_MAX_PROGRAM_OPERATIONS = 1 << 14, /* Nodes that have operands. The builder checks it. */
    WR_SMALL_PROGRAM_COST = 192          /* Trees of this many nodes share at most 48 operations. */
};

typedef struct wr_program {
    weir_index_instruction *code;
    const wr_index *scalars;       /* The parameter or counter that each scalar stands for. */
    const wr_index *tables;        /* For each table, a load or a table node that reads it. */
    const unsigned char **entries; /* Of each table that is constant. */
    uint32_t length;
    uint32_t scalar_count;
    uint32_t table_count;
    uint8_t outputs[WR_MAX_PROGRAM_OUTPUTS]; /* The register that ends up with each root. */
    uint32_t ends[WR_MAX_PROGRAM_OUTPUTS];   /* The instructions that give it and those before. */
} wr_program;

/* Compiles up to WR_MAX_PROGRAM_OUTPUTS roots into an arena. A root may be WR_NO_INDEX. A load's
 * table starts where its buffer does. */
weir_status wr_program_compile(const wr_indices *pool, const wr_index *roots, uint32_t count,
                               wr_arena *arena, wr_program *out_program);

/* The first root of a program without loads, evaluated on the host. */
int64_t wr_program_evaluate(const wr_program *program, const int64_t *scalars, int64_t item);

/* The nodes under the roots, counting one that is shared at each use. */
uint64_t wr_indices_cost(const wr_indices *pool, const wr_index *roots, size_t count);

#endif
