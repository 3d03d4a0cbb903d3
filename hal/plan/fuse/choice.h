/* Chooses how to run the instances of one statement, from their dependences and a cost model. */
#ifndef WEIR_PLAN_FUSE_CHOICE_H
#define WEIR_PLAN_FUSE_CHOICE_H

#include "hal/plan/fuse/statement.h"

/* The dependences between instances, along some of the dimensions. */
typedef struct wr_dependences {
    bool flows;       /* One reads what an earlier one wrote. */
    bool collides;    /* Two write the same bytes. */
    bool trusted;     /* Only WEIR_MOVE_UNIQUE says that they do not. */
    unsigned ahead;   /* Flags of a move: what must be read before a later one writes it. */
    bool needs_ahead; /* Those flags are needed even if instances run one by one. */
} wr_dependences;

typedef enum wr_fusion_method {
    WR_AT_ONCE,
    WR_ONE_BY_ONE, /* Within a launch. */
    WR_AS_LOOP     /* Dimension 0 stays a loop, and the others are tried again. */
} wr_fusion_method;

typedef struct wr_choice {
    wr_fusion_method method;
    double cost;
    double most_items;   /* In one launch. */
    unsigned flags;      /* Of the move. */
    wr_dependences tied; /* In all dimensions. */
    double max_waves; /* Listed instances are better in up to this many; 0 if not worth listing. */
} wr_choice;

/* May first trim or cut a statement whose writes collide. */
weir_status wr_statement_choose(weir_executable *executable, wr_statement *statement,
                                wr_choice *out_choice);

#endif
