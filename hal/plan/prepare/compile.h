/*
 * The compiled form of each kind of step, which a run executes, and the passes that begin and end
 * preparing. Fusion and scheduling, which come between them, have their own headers.
 */
#ifndef WEIR_PLAN_PREPARE_COMPILE_H
#define WEIR_PLAN_PREPARE_COMPILE_H

#include "hal/plan/steps/formula.h"

/* One of the bindings of a move list. The host works out the offset for each launch. */
typedef struct wr_symbolic_binding {
    uint32_t storage;
    wr_formula offset;
} wr_symbolic_binding;

/* The moves of one step, as a list for the copy engine, with the formulas for its arguments. */
typedef struct wr_batch {
    const wr_move_list *list; /* NULL if nothing turned out to move. */
    const char *name;
    const wr_symbolic_binding *bindings;
    const wr_formula *scalars;
    uint32_t binding_count;
    uint32_t scalar_count;
    uint64_t operations; /* Of its programs, for the most items that each can have. */
    uint32_t launches;
    uint32_t mailbox; /* The pinned scratch in which a read-back leaves its value. */
} wr_batch;

/* A launch or a call, with its target and the formulas for its operands. */
typedef struct wr_call_site {
    weir_target target;
    const char *name;
    const wr_formula *values; /* For each operand: its position, or its value. */
    wr_formula grid[3];
} wr_call_site;

typedef struct wr_compiler {
    weir_executable *executable;
    const weir_prepare_options *options;
    wr_map table_storage; /* By the number of a table of the pool. */
    uint32_t mailbox;     /* That scratch, or 0 until one is needed: it is never storage 0. */
} wr_compiler;

/* Compiles a list of moves that do not depend on each other. */
weir_status wr_compile_batch(wr_compiler *compiler, const wr_symbolic_move *moves,
                             const wr_batch **out_batch);

/* Compiles any index without an item. One with loads is fetched on behalf of `thunk`. */
weir_status wr_compile_value(wr_compiler *compiler, const weir_thunk *thunk, wr_index index,
                             wr_formula *out_formula);

/* Gives the constant storage that holds a table of the pool. */
weir_status wr_compile_table(wr_compiler *compiler, size_t table, uint32_t *out_storage);

/* Makes the storage, and a step for each thunk that does something. */
weir_status wr_translate(weir_executable *executable);

/* Makes move lists and formulas, and finds the targets of calls. */
weir_status wr_compile(weir_executable *executable, const weir_prepare_options *options);

/* The work of one run. Sums stop at UINT64_MAX. */
typedef struct wr_work_counts {
    uint64_t launches;
    uint64_t calls;
    uint64_t waits;
    uint64_t read_backs;
    uint64_t iterations;
    uint64_t items;
    uint64_t bytes;
    uint64_t serial_items;
    uint64_t serial_bytes;
    uint64_t operations; /* Of index programs. */
    uint64_t work;       /* Steps and iterations. */
    bool varies;         /* Then the counts are bounds. */
} wr_work_counts;

wr_work_counts wr_count_work(const weir_executable *executable);

#endif
