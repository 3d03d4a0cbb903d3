/* Lists the strided blocks of memory that steps read and write, for dependence analysis. */
#ifndef WEIR_PLAN_STEPS_ACCESS_H
#define WEIR_PLAN_STEPS_ACCESS_H

#include "hal/plan/steps/step.h"

/* Each access is in an address space, and those in different spaces never overlap. The first spaces
 * are the heaps, then come these, and then one for each storage. */
enum {
    WR_SPACE_OVERLAPPING = WR_HEAP_COUNT, /* All bindings that may overlap each other. */
    WR_SPACE_CALLS,                       /* What calls share beyond their operands. */
    WR_SPACE_STORAGE
};

/* A strided block of storage, at a position that indices move. */
typedef struct wr_block_access {
    wr_block_location location;
    uint32_t element_size;
    uint32_t rank;
    const int64_t *shape;
    wr_index when; /* A pred, or none. */
    bool reads;
    bool writes;
    bool is_load;
    uint32_t space;
    int64_t shift; /* Where the storage begins in its space. */
} wr_block_access;

typedef WR_ARRAY(wr_block_access) wr_block_accesses;

wr_block_access wr_move_write(const weir_executable *executable, const wr_symbolic_move *move);

/* Of a copy. */
wr_block_access wr_move_read(const weir_executable *executable, const wr_symbolic_move *move);

/* Each appends to a list. A move's or a call's writes come after its reads. */
weir_status wr_list_loads(const weir_executable *executable, const wr_index *roots, size_t count,
                          wr_block_accesses *list);
weir_status wr_list_move(const weir_executable *executable, const wr_symbolic_move *move,
                         wr_block_accesses *list);

/* Replaces a list by the accesses of a step and, if `nested`, of the steps within it. */
weir_status wr_list_step(const weir_executable *executable, const wr_step *step, bool nested,
                         wr_block_accesses *list);

/* The bytes of the block, from its first element. */
wr_span wr_block_span(const wr_block_access *access);

/* The bytes of its storage that it can reach. */
wr_span wr_access_span(const weir_executable *executable, const wr_block_access *access);

#endif
