/*
 * A listing enumerates every instance of some statements, in order, with the cells that each reads
 * and writes. It gives exact dependences where affine forms leave doubt.
 */
#ifndef WEIR_PLAN_FUSE_LISTING_H
#define WEIR_PLAN_FUSE_LISTING_H

#include "hal/plan/fuse/cells.h"
#include "hal/plan/fuse/statement.h"

/* The pieces from `first` to before `end`. */
typedef struct wr_piece_range {
    uint32_t first;
    uint32_t end;
} wr_piece_range;

typedef struct wr_instance {
    uint32_t statement;
    uint32_t ordinal; /* Its row-major number among the most that the statement can have. */
    wr_piece_range writes;
    wr_piece_range reads;
    bool certain; /* Else its guard is decided when it runs. */

    /* What wr_find_waves() adds. */
    bool lent;       /* It is the origin of another. */
    uint32_t origin; /* The instance whose source it reads: itself, or an earlier one. */
    uint32_t wave;   /* From 1; 0 if it is dead. */
} wr_instance;

/* Reads of memory that no statement writes are left out. Zero is empty. */
typedef struct wr_listing {
    WR_ARRAY(wr_instance) instances;
    wr_cells cells;
} wr_listing;

/* Sets `*out_listed` to false if offsets that matter are not known ahead, or are too many. */
weir_status wr_list_instances(wr_fuser *fuser, const wr_statement *statements, size_t count,
                              wr_listing *listing, bool *out_listed);

/* Puts each instance into the earliest wave after all that it depends on, and counts the waves. */
weir_status wr_find_waves(const weir_executable *executable, const wr_statement *statements,
                          wr_listing *listing, uint32_t *out_waves);

void wr_listing_free(wr_listing *listing);

#endif
