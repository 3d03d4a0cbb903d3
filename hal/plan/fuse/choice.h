/* How the instances of one statement depend on each other, and the cheapest way to run them. */
#ifndef WEIR_PLAN_FUSE_CHOICE_H
#define WEIR_PLAN_FUSE_CHOICE_H

#include "hal/plan/fuse/statement.h"

/* What ties instances together, in some of the dimensions. */
typedef struct wr_ties {
    bool flows;       /* One reads what an earlier one wrote. */
    bool collides;    /* Two write the same bytes. */
    bool trusted;     /* Only a promise says that they do not. */
    unsigned ahead;   /* Flags of a move: what must be read before a later one writes it. */
    bool needs_ahead; /* Going one by one does not make those flags needless. */
} wr_ties;

typedef enum wr_fusion_method {
    WR_AT_ONCE,
    WR_ONE_BY_ONE, /* Within a launch. */
    WR_AS_LOOP     /* Dimension 0 stays a loop, and the others get their turn. */
} wr_fusion_method;

typedef struct wr_choice {
    wr_fusion_method method;
    double cost;
    double most_items; /* In one launch. */
    unsigned flags;    /* Of the move. */
    wr_ties tied;      /* In all dimensions. */
    double max_waves;  /* Listed instances are better in up to this many; 0 if not worth listing. */
} wr_choice;

/* May first trim or cut a statement whose writes collide. */
weir_status wr_statement_choose(weir_executable *executable, wr_statement *statement,
                                wr_choice *out_choice);

#endif
