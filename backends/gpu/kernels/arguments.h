/* What the host passes to the copy kernels. This header is C for the one and C++ for the other. */
#ifndef WEIR_GPU_KERNELS_ARGUMENTS_H
#define WEIR_GPU_KERNELS_ARGUMENTS_H

#include <weir/descriptor.h>

enum {
    WR_MAX_THREADS = 1024,    /* In a block. */
    WR_VECTOR = 16,           /* Bytes in the widest access. */
    WR_WORD = 4,              /* Bytes in a bank of shared memory. */
    WR_SECTOR = 32,           /* Bytes in which memory is read and written. */
    WR_DEPTH = 4,             /* Loads that a thread has in flight. */
    WR_MAX_INDEX = INT32_MAX, /* The most that a wr_divisor divides. */
    /* Both vendors take 4 KiB of arguments, but a launch with fewer is quicker. */
    WR_SHORT_ARGUMENTS = 640,
    WR_LONG_ARGUMENTS = 4080
};

/* Divides by a multiplication and a shift. */
typedef struct wr_divisor {
    uint32_t value;
    uint32_t multiplier;
    uint32_t shift;
} wr_divisor;

/* Items: where the blocks of a move are. */

/* An inline list follows this struct, and its `address` counts bytes from the struct's start. */
typedef struct wr_items {
    weir_descriptor_placement placement;
    weir_descriptor_order order;
    uint32_t threads;         /* Of a block, that look items up. */
    uint32_t register_stride; /* From one thread's registers to the next's. */
    uint64_t count;
    uint64_t fault_word;
    uint64_t claims;     /* The address of a hash table of wr_last_writer, or 0. */
    uint64_t claim_mask; /* Its size, a power of two, less 1. */
    weir_descriptor_side dst;
    weir_descriptor_side src;
    weir_descriptor_program program;
} wr_items;

/* The last item that has a certain destination. Both are 0 in a free entry. */
typedef struct wr_last_writer {
    unsigned long long key;
    unsigned long long item;
} wr_last_writer;

/* An item that a block of threads has looked up, in shared memory. */
typedef struct wr_found_item {
    uint64_t dst;  /* Added to the move's address. */
    uint64_t src;  /* Likewise, or the value of a store. */
    uint32_t size; /* 0 if the item is skipped; else the bytes of a piece, or 1. */
    uint32_t end;  /* Of a piece: its cells and those of the pieces before it. */
} wr_found_item;

/* The row kernel. */

/* Row i is at `address + i * stride`, plus entry i of the table, if that is not 0. */
typedef struct wr_row_side {
    uint64_t address;
    int64_t stride;
    uint64_t table;
} wr_row_side;

typedef struct wr_rows {
    wr_row_side dst;
    wr_row_side src;
    wr_divisor row_vectors;
    uint32_t vectors;
} wr_rows;

/* The bus kernel. */

enum {
    WR_TEAM = 32, /* Threads that share a stretch. */
    WR_TEAM_ROUND = WR_TEAM * WR_DEPTH * WR_VECTOR,
    WR_STRETCH = 2 * WR_TEAM_ROUND /* Bytes of an item that one look-up is for. */
};

typedef struct wr_bus_arguments {
    uint64_t dst;
    uint64_t src;
    uint32_t extent;
    uint32_t count;  /* Of stretches, in all views. */
    uint32_t fences; /* Whether a thread's stores wait for its earlier ones. */
    wr_divisor extent_stretches;
    wr_divisor item_extents; /* Such as a page's keys and its values. */
    int64_t dst_stride;      /* From one of those to the next. */
    int64_t src_stride;
    wr_divisor view_items;
    wr_items items;
    uint64_t lists[WEIR_DESCRIPTOR_MAX_INLINE / sizeof(uint64_t)];
} wr_bus_arguments;

/* The element kernel. */

enum {
    WR_ELEMENT_THREADS = 64,
    WR_THREAD_ELEMENTS = 8,
    WR_BLOCK_ELEMENTS = WR_ELEMENT_THREADS * WR_THREAD_ELEMENTS
};

typedef struct wr_elements {
    uint32_t width;
    bool copies; /* Else what would be the source's address is the value to store. */
    wr_items items;
    uint64_t lists[WEIR_DESCRIPTOR_MAX_INLINE / sizeof(uint64_t)];
} wr_elements;

/* The general kernels. */

enum {
    WR_EDGE_CELLS = 8
};

typedef enum wr_general_job {
    WR_GENERAL_COPY = WEIR_DESCRIPTOR_COPY,
    WR_GENERAL_FILL = WEIR_DESCRIPTOR_FILL,
    WR_GENERAL_STORE = WEIR_DESCRIPTOR_STORE,
    WR_GENERAL_REPEAT,     /* A fill of aligned vectors that are all alike. */
    WR_GENERAL_ACCUMULATE, /* Combines each item's value with one element, atomically. */
    WR_GENERAL_CLAIM       /* Moves nothing, but enters the items in the table of claims. */
} wr_general_job;

typedef struct wr_general_axis {
    int64_t dst_stride;
    int64_t src_stride;
    wr_divisor count;
} wr_general_axis;

/*
 * Extents are cut into cells of `width` bytes, each one access. A task is one of `parts` shares of
 * the cells of `batch` items. The struct is followed by wr_items and its lists if `placed`, and
 * then by its axes.
 */
typedef struct wr_general_move {
    uint64_t first_task; /* Counted over the launch. */
    uint64_t end_task;
    uint64_t dst;
    uint64_t src;
    int64_t extent;
    uint64_t batches; /* In one view. */
    uint32_t batch;
    uint32_t parts;
    wr_divisor item_cells;
    wr_divisor extent_cells;
    wr_divisor pattern_size;
    /* If its value is not 0, it is `batch`, and cells go through an extent of each item in turn. */
    wr_divisor across;
    uint16_t axes_offset; /* Bytes from this move to its axes, */
    uint16_t size;        /* and to the next. */
    uint8_t job;
    uint8_t width;
    uint8_t rank;
    bool placed;
    /* An extent's cells are WR_EDGE_CELLS for the bytes at its ends, then the destination's
     * vectors. */
    bool ragged;
    float cell_bytes;                          /* On average. */
    uint32_t pattern[2 * WR_VECTOR / WR_WORD]; /* Repeated to this length. */
} wr_general_move;

typedef struct wr_general_header {
    uint64_t tasks;
    float ticks_per_byte; /* The pace of one block, or 0. */
} wr_general_header;

/* Each begins with a wr_general_header, and goes on with moves. */
typedef struct wr_simple_arguments {
    uint64_t words[WR_SHORT_ARGUMENTS / sizeof(uint64_t)];
} wr_simple_arguments;

typedef struct wr_general_arguments {
    uint64_t words[WR_LONG_ARGUMENTS / sizeof(uint64_t)];
} wr_general_arguments;

/* The tile kernel. */

enum {
    /* The extent is one more axis, and one axis may be split between columns and rows. */
    WR_MAX_TILE_RANK = WEIR_MAX_RANK + 2,
    WR_TILE_LIST_BYTES = 1024, /* Room for inline lists. */
    WR_MAX_TILE_THREADS = 512,
    WR_ROW_BYTES = 8, /* Of an entry in the table of rows. */
    WR_ROW_BATCH = 4, /* Rows that a thread writes together. */
    WR_ORIGINS = 64   /* Tiles that a block looks up together. */
};

typedef struct wr_walk_axis {
    int64_t stride;
    int32_t shared_stride;
    wr_divisor count;
} wr_walk_axis;

/* Numbers some positions of a tile, and gives their offsets in global and in shared memory. */
typedef struct wr_walk {
    int64_t origin;
    int32_t shared_origin;
    uint32_t count;
    uint32_t first_axis; /* In wr_tiles.axes. */
    uint32_t end_axis;
} wr_walk;

/* Tile i begins at element min(i * step, last): the last overlaps the one before, and is whole. */
typedef struct wr_grid_axis {
    int64_t dst_stride;
    int64_t src_stride;
    uint64_t last;
    uint32_t step;
    wr_divisor count;
} wr_grid_axis;

/* Where a tile is, in shared memory. */
typedef struct wr_origin {
    uint64_t dst;
    uint64_t src;
    uint64_t item_src;
    bool moves;
    bool at_an_end; /* Its vectors reach past the item's source. */
} wr_origin;

/* How a tile leaves shared memory. */
typedef enum wr_tile_store {
    WR_STORE_UNITS,     /* A unit at a time. */
    WR_STORE_GATHERED,  /* In words, each put together from its units. */
    WR_STORE_TRANSPOSED /* In words, from squares of units that are transposed in registers. */
} wr_tile_store;

/*
 * A tile is a box of units of 1, 2 or 4 bytes. It is read as segments, which are spans of the
 * source, and written as rows of columns; when it is written in words, a row is contiguous.
 */
typedef struct wr_tiles {
    uint64_t tasks;
    uint64_t dst;
    uint64_t src;
    int64_t readable[2];  /* The span of an item's source, */
    int64_t tile_span[2]; /* and of a tile's. */
    wr_divisor item_tiles;
    wr_divisor blocks;
    float ticks_per_tile; /* The pace of one block, or 0. */
    wr_tile_store store;
    uint32_t unit;
    uint32_t grid_rank;
    bool placed;
    bool ragged_segments; /* They may begin or end inside a vector. */
    bool ragged_rows;     /* They may begin or end inside a word. */
    bool skewed;          /* Shared memory has a spare word after every `skew_period` bytes. */
    wr_divisor skew_period;

    wr_walk segments;
    uint32_t segment_bytes;
    wr_divisor segment_vectors;

    wr_walk columns;
    wr_divisor row_threads; /* Threads that share a row. */
    uint32_t row_step;      /* Rows that a block writes at once. */

    /* The table of rows has a gap after every `row_group`, up to `padded_group`. */
    wr_walk rows;
    uint32_t row_group;
    wr_divisor padded_group;
    uint32_t table_rows;

    /* Shared memory begins with the tile. These are offsets into it. */
    uint32_t table_offset;
    uint32_t columns_offset;
    uint32_t origins_offset;

    wr_grid_axis grid[WR_MAX_TILE_RANK];
    wr_walk_axis axes[2 * WR_MAX_TILE_RANK];
    wr_items items;
    uint64_t lists[WR_TILE_LIST_BYTES / sizeof(uint64_t)];
} wr_tiles;

#endif
