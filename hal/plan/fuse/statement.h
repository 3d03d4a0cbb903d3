/*
 * A statement is one move of a nest, with the loops around it as its dimensions. An instance is
 * that move in one iteration of all those loops.
 */
#ifndef WEIR_PLAN_FUSE_STATEMENT_H
#define WEIR_PLAN_FUSE_STATEMENT_H

#include "hal/plan/steps/dependence.h"

enum {
    WR_MAX_NEST_DEPTH = 12,
    WR_MAX_EXTRA_SCRATCH = 256 << 20 /* Bytes that fusing one nest may set aside. */
};

typedef struct wr_dimension {
    wr_index counter;
    wr_index count; /* It may use the counters of the dimensions before. */
    const weir_thunk *thunk;
} wr_dimension;

typedef struct wr_statement {
    wr_symbolic_move
        move; /* Without items, which are the last dimension. Branches are in `when`. */
    wr_stream_request request;
    uint32_t depth; /* The loops around the nest. Dimension k has the counter of depth + k. */
    uint32_t rank;
    bool simultaneous; /* The last dimension's instances all read before any writes. */
    bool unique;       /* They are promised to write different bytes. */
    wr_dimension dimensions[WR_MAX_NEST_DEPTH];
} wr_statement;

/* What the passes over nests share. */
typedef struct wr_fuser {
    weir_executable *executable;
    int64_t budget; /* Instances that may still be listed. */
} wr_fuser;

/* The most iterations that a dimension can have. */
int64_t wr_max_trips(const weir_executable *executable, wr_dimension dimension);

/* The most instances of the dimensions from `first` on. */
double wr_instance_count(const weir_executable *executable, const wr_statement *statement,
                         uint32_t first);

/* The condition under which one of the most instances that there can be runs, or none. It leaves
 * out the counts of the dimensions before `first`. */
wr_index wr_statement_guard(weir_executable *executable, const wr_statement *statement,
                            uint32_t first);

/* Makes `move`, the statement's, do the instance whose row-major number is `ordinal`, counted from
 * iteration `start` of the first dimension, or from 0 if that is none. */
void wr_statement_pick(weir_executable *executable, const wr_statement *statement, wr_index ordinal,
                       wr_index start, wr_symbolic_move *move);

/* Whether each dimension only moves the block, and in even steps. */
bool wr_statement_is_affine(const weir_executable *executable, const wr_statement *statement);

/* Turns each dimension that moves the block in even steps into an axis of it, from `first` on. The
 * instances must write different bytes. */
weir_status wr_statement_fold(weir_executable *executable, wr_statement *statement, uint32_t first);

/* Cuts the block into pieces on the grid of its positions, as one more dimension, so that windows
 * that overlap have whole pieces in common. Sets `*out_cut` to false if there are no such
 * pieces. */
weir_status wr_statement_cut(weir_executable *executable, wr_statement *statement, bool *out_cut);

/* Drops iterations whose destination a later one has too, if no instance reads what one wrote. */
weir_status wr_statement_trim(weir_executable *executable, wr_statement *statement);

/* Appends the cheapest steps that do all instances of a statement, as if in order. */
weir_status wr_statement_emit(wr_fuser *fuser, const wr_statement *statement, wr_sequence *out);

/*
 * Lists the instances of some statements, drops the dead ones, and appends the rest as waves of
 * independent moves. It appends nothing, and sets `*out_done` to false, if offsets that matter are
 * not known ahead, if there are too many, or if it would take more than `max_waves`.
 */
weir_status wr_emit_waves(wr_fuser *fuser, const wr_statement *statements, size_t count,
                          double max_waves, wr_sequence *out, bool *out_done);

#endif
