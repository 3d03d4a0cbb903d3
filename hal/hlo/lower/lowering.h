/*
 * The state of one lowering, which interprets a module and adds thunks only where it must.
 *
 *   lazy.h     arrays that are described, and not yet stored
 *   storage.h  the plan's buffers
 *   value.h    which arrays are still needed, and so what may be overwritten
 *   walk.h     computations, instruction by instruction; opcodes.h has what each one does
 *
 * A probe is a dry run: it lowers a computation without adding thunks, to learn what it does. A
 * result that would have needed a thunk is marked `probe_only`. Any other can be used as it is.
 *
 * The builder keeps the first failure. A function that fails returns a harmless empty result,
 * never NULL unless it says so, and the walk reports the failure after the instruction.
 */
#ifndef WEIR_HLO_LOWER_LOWERING_H
#define WEIR_HLO_LOWER_LOWERING_H

#include "hal/hlo/module.h"
#include "hal/plan/builder/builder.h"

#include <weir/lower.h>

typedef struct wr_lazy wr_lazy;
typedef struct wr_storage wr_storage;
typedef struct wr_value wr_value;

/* The instruction and the stream that a new thunk is annotated with. */
typedef struct wr_site {
    const weir_hlo_instruction *instruction;
    uint32_t stream;
} wr_site;

/* The entry, a loop's condition or body, or a branch. Calls and fusions are part of their
 * caller's. */
typedef struct wr_scope {
    struct wr_scope *outer;
    bool open;
} wr_scope;

typedef struct wr_lowering {
    const weir_hlo_module *module;
    weir_lower_options options;
    const struct weir_hlo_streams *streams;
    weir_builder *builder;
    wr_indices *pool;
    wr_index zero; /* An s64. */
    wr_arena arena;

    struct wr_hlo_step *steps;       /* By instruction. */
    struct wr_survey *surveys;       /* By computation. */
    WR_ARRAY(wr_storage *) storages; /* By buffer. */
    wr_map names;     /* From a name's address to the number of buffers that have it. */
    wr_map loads;     /* From a buffer and a position to the slice that is loaded there. */
    wr_lazy *nothing; /* An empty array: a token, or the stand-in after a failure. */
    wr_value *no_value;

    wr_site site;
    wr_scope *scope;
    const weir_hlo_instruction *whole; /* The fusion or reduction that the walk is inside. */
    bool probing;
    bool mapping; /* Instructions on scalars stand for each element of arrays. */
    bool writing; /* Lazy arrays are being written out, so none is stored early. */
    bool located; /* The builder's failure already names a file and line. */

    uint64_t stamp;       /* For marking storages. */
    uint64_t steps_taken; /* Bounds time and memory. */
    uint64_t step_limit;
    uint64_t evaluations_left; /* For working values out ahead, which is never required. */
} wr_lowering;

static inline bool wr_lowering_failed(const wr_lowering *l)
{
    return l->builder->failure.status != WEIR_OK;
}

/* Keeps the first failure. True if there is none. */
bool wr_lowering_note(wr_lowering *l, weir_status status);

/* Passes on what a constructor of the pool returned, or keeps its failure and returns zero. */
wr_index wr_lowering_index(wr_lowering *l, wr_index index);

/* Counts work against the limit. False after any failure. */
bool wr_lowering_spend(wr_lowering *l, uint64_t steps);

/* Takes from the allowance for evaluating ahead. False, and no failure, if too little is left. */
bool wr_lowering_afford(wr_lowering *l, uint64_t evaluations);

/* Zeroed memory that lasts as long as the lowering; NULL after any failure. */
void *wr_lowering_allocate(wr_lowering *l, size_t count, size_t size);

/* Gives the next thunk the name and stream of the current site. */
void wr_lowering_annotate(wr_lowering *l);

/* A scope within the current one. It is open until it is left. */
wr_scope *wr_scope_create(wr_lowering *l);
void wr_scope_enter(wr_lowering *l, wr_scope *scope);
void wr_scope_leave(wr_lowering *l, wr_scope *scope);

#endif
