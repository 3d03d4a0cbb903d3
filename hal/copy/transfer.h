/*
 * The copy engine as plans use it. A transfer is a list of moves that do not depend on each other,
 * and takes as few launches as the engine can manage, usually one. Moves name their memory by slot,
 * so one transfer serves any bindings. The caller has checked every bound.
 */
#ifndef WEIR_COPY_TRANSFER_H
#define WEIR_COPY_TRANSFER_H

#include "hal/base/arithmetic.h"

#include <weir/copy.h>
#include <weir/index_program.h>

enum {
    WR_MAX_PATTERN = 16
};

/* What a slot stands for in one run: the bytes of `buffer` from `offset` on. */
typedef struct wr_binding {
    weir_buffer *buffer;
    int64_t offset;
} wr_binding;

/* Memory that a program loads from. Loads count from the start of the slot. */
typedef struct wr_program_table {
    uint32_t slot;
    wr_span reach; /* The bytes of the slot that may be read. */
} wr_program_table;

/* Computes, for each item, where its block is and whether it moves. */
typedef struct wr_item_program {
    const weir_index_instruction *code;
    uint32_t length;
    const wr_program_table *tables;
    uint32_t table_count;
    uint8_t dst_register;  /* Bytes added to the destination's offset. */
    uint8_t src_register;  /* Bytes added to the source's; or the value of a WR_MOVE_STORE. */
    uint8_t when_register; /* The item is skipped where this is 0. */
} wr_item_program;

typedef struct wr_move_side {
    uint32_t slot;
    int64_t offset;
    int64_t strides[WEIR_MAX_RANK];
    const int64_t *table; /* Bytes added to `offset` for each item, or NULL. */
    wr_span reach;        /* With a program: the bytes of the slot that may be touched. */
} wr_move_side;

typedef enum wr_move_kind {
    WR_MOVE_COPY,
    WR_MOVE_FILL, /* Every element becomes `pattern`. */
    WR_MOVE_STORE /* Every element becomes the low bytes of the program's value. */
} wr_move_kind;

/* How the items of one move depend on each other. */
typedef enum wr_item_order {
    WR_ITEMS_INDEPENDENT, /* No two write the same byte. */
    WR_ITEMS_LAST_WINS,   /* Two destinations are the same or disjoint. */
    WR_ITEMS_SERIAL       /* Anything else, reading what an earlier item wrote included. */
} wr_item_order;

/* Flags of a move: what must be read, for all items, before anything is written. */
enum {
    WR_MOVE_SOURCE_OVERLAPS = 1 << 0,
    WR_MOVE_TABLES_OVERLAP = 1 << 1
};

/* One strided block, moved `count` times, at offsets from tables or from a program. */
typedef struct wr_move {
    wr_move_kind kind;
    wr_item_order order;
    unsigned flags;
    uint32_t element_size;
    uint32_t rank;
    int64_t shape[WEIR_MAX_RANK];
    wr_move_side dst;
    wr_move_side src;
    unsigned char pattern[WR_MAX_PATTERN];
    int64_t count;                  /* 1 without tables or a program. */
    const wr_item_program *program; /* Never beside a side's table. */
    bool count_is_scalar;           /* With a program: `count` names the scalar that holds it. */
} wr_move;

/* What one run of a transfer works on. */
typedef struct wr_transfer_run {
    const char *name; /* For traces and race reports. */
    const wr_binding *bindings;
    const int64_t *scalars;
    uint32_t scalar_count;
    const weir_copy_options *options; /* As WR_READ_STRUCT() left them, or NULL. */
} wr_transfer_run;

/* Immutable: any number of threads may run one at once. */
typedef struct wr_transfer wr_transfer;

/* Copies all that the moves point to, and puts their tables and programs on the device. May block.
 */
weir_status wr_transfer_create(weir_device *device, const wr_move *moves, size_t count,
                               wr_transfer **out_transfer);

/* Does not block, and is safe while runs are queued or captured. */
void wr_transfer_destroy(wr_transfer *transfer);

/* The memory of a binding may be of any kind, and at any alignment. */
weir_status wr_transfer_enqueue(weir_stream *stream, const wr_transfer *transfer,
                                const wr_transfer_run *run);

/* The same for moves that run once. They are free to reuse on return. */
weir_status wr_moves_enqueue(weir_stream *stream, const wr_move *moves, size_t count,
                             const wr_transfer_run *run);

#endif
