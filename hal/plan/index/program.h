/* Expressions compiled for the evaluator, which runs them on the host or in a kernel. */
#ifndef WEIR_PLAN_INDEX_PROGRAM_H
#define WEIR_PLAN_INDEX_PROGRAM_H

#include "hal/plan/index/expression.h"

enum {
    WR_MAX_PROGRAM_OUTPUTS = 4,
    WR_MAX_PROGRAM_OPERATIONS = 1 << 14, /* Nodes that have operands. The builder checks it. */
    WR_SMALL_PROGRAM_COST = 192          /* Trees of this many nodes share at most 48 operations. */
};

typedef struct wr_program {
    WR_ARRAY(weir_index_instruction) code;
    WR_ARRAY(wr_index) scalars; /* The parameter or counter that each scalar stands for. */
    WR_ARRAY(wr_index) tables;  /* For each table, a load or a table node that reads it. */
    uint8_t outputs[WR_MAX_PROGRAM_OUTPUTS]; /* The register that ends up with each root. */
    uint32_t output_count;
} wr_program;

/*
 * Compiles up to WR_MAX_PROGRAM_OUTPUTS roots. The variable `item`, if given, is read as the item's
 * number: a counter can be. A load's table starts where its buffer does. A root may be WR_NO_INDEX.
 */
weir_status wr_program_compile(const wr_indices *pool, const wr_index *roots, uint32_t count,
                               wr_index item, wr_program *out_program);

/* The nodes under the roots, counting one that is shared at each use. */
uint64_t wr_indices_cost(const wr_indices *pool, const wr_index *roots, size_t count);

void wr_program_free(wr_program *program);

/* Points at the entries of each constant table, and leaves the pointers of loads as they are. */
void wr_program_tables(const wr_indices *pool, const wr_program *program,
                       const unsigned char **out_tables);

/* Evaluates the roots for one item, on the host. */
void wr_program_evaluate(const wr_program *program, const int64_t *scalars,
                         const unsigned char *const *tables, int64_t item, int64_t *out_values);

#endif
