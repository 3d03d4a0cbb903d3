/* Every instance of some statements, in order, with the cells that it reads and writes. */
#ifndef WEIR_PLAN_FUSE_LISTING_H
#define WEIR_PLAN_FUSE_LISTING_H

#include "hal/plan/fuse/cells.h"
#include "hal/plan/fuse/statement.h"

typedef struct wr_instance {
    uint32_t statement;
    uint32_t ordinal; /* Its row-major number within the statement's extents. */
    uint32_t wave;    /* For the user of the listing. */
    /* It writes the runs from `writes` to before `reads`, and reads those from there to `end`. */
    uint32_t writes;
    uint32_t reads;
    uint32_t end;
    bool certain; /* Else its guard is decided when it runs. */
} wr_instance;

/* Reads of memory that no statement writes are left out. Zero is empty. */
typedef struct wr_listing {
    WR_ARRAY(wr_instance) instances;
    wr_cells cells;
} wr_listing;

/* Sets `*out_listed` to false if offsets that matter are not known ahead, or are too many. */
weir_status wr_list_instances(wr_fuser *fuser, const wr_statement *statements, size_t count,
                              wr_listing *listing, bool *out_listed);

void wr_listing_free(wr_listing *listing);

#endif
