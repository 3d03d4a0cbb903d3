/*
 * A task is the one form that the engine works on: a descriptor's move whose addresses are still
 * offsets into buffers, so that it can be given to kernels, to the driver or to the host.
 */
#ifndef WEIR_COPY_TASK_H
#define WEIR_COPY_TASK_H

#include "hal/base/arithmetic.h"
#include "hal/base/cpu/item.h"

#include <weir/copy.h>

enum {
    WR_MAX_ALIGNMENT = 16, /* That a descriptor tells of. */
    WR_MAX_TASK_VIEWS = 64,
    WR_TASKS_AT_ONCE = 16 /* In one descriptor. */
};

/* The bytes of `buffer` from `offset` on. */
typedef struct wr_binding {
    weir_buffer *buffer;
    int64_t offset;
} wr_binding;

/* An array that is in borrowed host memory, in a buffer, or the same in both. Zero is none. */
typedef struct wr_list {
    const void *host;
    weir_buffer *buffer;
    size_t offset;
    size_t size;
    int64_t origin;  /* For a program's table: the offset by which loads name its first byte. */
    bool skips_none; /* For a page table: the host has seen that every entry names a page. */
} wr_list;

/* Whether the host can read a list without waiting, or there is none. */
static inline bool wr_list_is_known(const wr_list *list)
{
    return list->host || !list->buffer;
}

typedef struct wr_task_side {
    weir_buffer *buffer;     /* NULL as the source of a fill. With views, one in their place. */
    const wr_binding *views; /* For pages. */
    wr_list table;
    wr_span reach; /* With a program: the bytes of `buffer` that may be touched. */
    bool lent;     /* Its place is WR_LENT. The task is then one block. */
} wr_task_side;

typedef struct wr_task {
    weir_descriptor_move move; /* Without its lists, its alignment and its scratch. */
    wr_task_side dst;
    wr_task_side src;
    uint64_t offset_bits; /* No offset from a table or a program has a lower bit than these. */
    wr_list code;
    wr_list scalars;
    wr_list *tables;
    uint32_t table_count;
    weir_buffer *scale; /* The factors of a conversion, or NULL. */
    /* For WEIR_PLACE_PIECES. They are all between the same two places as the sides' buffers. */
    weir_piece *pieces;
    bool pipelined; /* It is one of several chunks that are in flight at once. */
    bool unpaced;   /* The caller's cap on the rate is not for this task. */
} wr_task;

/* The bytes of a move that mean anything. The rest, which is half of it, is room for more axes. */
static inline size_t wr_bytes_in_use(uint32_t rank)
{
    return offsetof(weir_descriptor_move, axes) + WR_MAX(rank, 1) * sizeof(weir_descriptor_axis);
}

static inline const wr_task_side *wr_side(const wr_task *task, bool dst)
{
    return dst ? &task->dst : &task->src;
}

static inline int64_t wr_stride(const weir_descriptor_axis *axis, bool dst)
{
    return dst ? axis->dst_stride : axis->src_stride;
}

/* Where a side's offsets count from, in one view. */
static inline wr_binding wr_side_base(const wr_task_side *side, int64_t view)
{
    return side->views ? side->views[view] : (wr_binding){side->buffer, 0};
}

/* Makes `task` one plain copy. */
void wr_task_of_piece(wr_task *task, const weir_piece *piece);

/* Makes `task` a copy between checked views of one shape. False if they are empty. */
bool wr_task_of_views(wr_task *task, const weir_view *dst, const weir_view *src);

/* Makes `task` a list of pieces, which it borrows. There is at least one. */
void wr_task_of_pieces(wr_task *task, weir_piece *pieces, size_t count, bool unpaced);

/* The cap on a task's rate, or 0. */
static inline uint64_t wr_task_rate(const wr_task *task, const weir_copy_options *options)
{
    return task->unpaced ? 0 : options->max_bytes_per_second;
}

/* Gives a move its block, once its kind and its addresses are set. False if the block is empty. */
bool wr_move_set_block(weir_descriptor_move *move, uint32_t element_size, uint32_t rank,
                       const int64_t *shape, const int64_t *dst_strides,
                       const int64_t *src_strides);

/* Gives a fill the shortest pattern that repeats to make `value`. False if that is too long. */
bool wr_move_set_pattern(weir_descriptor_move *move, const void *value, uint32_t size);

/* Puts a move's axes in a descriptor's form. Of a destination that repeats, the last is kept. */
void wr_move_normalize(weir_descriptor_move *move);

/* Lists the axes by the length of one side's steps. */
void wr_move_sort_axes(const weir_descriptor_move *move, bool dst, uint32_t *out_order);

/* The contiguous bytes of a block on one side, whatever the other side has. */
int64_t wr_move_side_extent(const weir_descriptor_move *move, bool dst);

/* The most bytes that the task writes, or INT64_MAX if that is less. */
int64_t wr_task_size(const wr_task *task);

/* Whether the host can tell where the items are without reading a buffer. */
bool wr_task_is_known(const wr_task *task);

/* A descriptor's alignment, if the buffers begin at addresses with no bits but `address_bits`. */
uint32_t wr_task_alignment(const wr_task *task, uint64_t address_bits);

/* How many views of a side have their block right after that of the view before. */
int64_t wr_task_adjacent_views(const wr_task *task, bool dst);

/* A side's usual extent, given that within a block, if blocks that follow each other are merged. */
int64_t wr_task_merged_extent(const wr_task *task, bool dst, int64_t extent);

#endif
