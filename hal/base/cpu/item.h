/* Where the items of a move are, worked out on the host. It must reach all the move's lists. */
#ifndef WEIR_BASE_CPU_ITEM_H
#define WEIR_BASE_CPU_ITEM_H

#include "hal/base/arithmetic.h"

#include <weir/descriptor.h>

typedef enum wr_item_state {
    WR_ITEM_MOVES,
    WR_ITEM_SKIPPED,
    WR_ITEM_TOO_LARGE /* Skipped, and to be reported. */
} wr_item_state;

typedef struct wr_item {
    uint64_t dst; /* For pages, wr_view_base() is still to be added. */
    uint64_t src; /* Likewise; or the value of a store. */
    int64_t extent;
} wr_item;

wr_item_state wr_item_locate(const weir_descriptor_move *move, int64_t index, wr_item *out_item);

/* An entry of a side's page table. Without a table, pages come in order. The host also takes a
 * mask, whose entries have one byte, and are 0 or -1. */
static inline int64_t wr_page_entry(const weir_descriptor_side *side, int64_t at)
{
    if (!side->table.address)
        return at;
    if (side->pages.entry_size == 1)
        return ((const unsigned char *)side->table.address)[at] != 0 ? -1 : 0;
    return side->pages.entry_size == sizeof(int32_t) ? ((const int32_t *)side->table.address)[at]
                                                     : ((const int64_t *)side->table.address)[at];
}

/* Where an item is before its tables or its program add to that. */
static inline wr_item wr_item_start(const weir_descriptor_move *move, int64_t index)
{
    return (wr_item){move->dst.address + (uint64_t)index * (uint64_t)move->dst.item_stride,
                     move->src.address + (uint64_t)index * (uint64_t)move->src.item_stride,
                     move->extent};
}

/* Adds what a program has left in its registers. */
static inline wr_item_state wr_item_add_registers(wr_item *item,
                                                  const weir_descriptor_program *program,
                                                  const int64_t *registers)
{
    if (program->when_register != WEIR_DESCRIPTOR_NO_REGISTER &&
        registers[program->when_register] == 0)
        return WR_ITEM_SKIPPED;
    if (program->dst_register != WEIR_DESCRIPTOR_NO_REGISTER)
        item->dst += (uint64_t)registers[program->dst_register];
    if (program->src_register != WEIR_DESCRIPTOR_NO_REGISTER)
        item->src += (uint64_t)registers[program->src_register];
    return WR_ITEM_MOVES;
}

static inline uint64_t wr_view_base(const weir_descriptor_side *side, int64_t view)
{
    const uint64_t *views = side->pages.views.address;
    return views ? views[view] : 0;
}

/* The bytes in one block of a move. */
static inline int64_t wr_block_size(const weir_descriptor_move *move)
{
    int64_t size = move->extent;
    for (uint32_t axis = 0; axis < move->rank; axis++)
        size *= move->axes[axis].count;
    return size;
}

static inline bool wr_has_source(const weir_descriptor_move *move)
{
    return move->kind == WEIR_DESCRIPTOR_COPY || move->kind == WEIR_DESCRIPTOR_CONVERT;
}

/* The bytes that a move's extent takes on one side. They differ only in a conversion. */
static inline int64_t wr_extent_on(const weir_descriptor_move *move, bool dst)
{
    if (move->kind != WEIR_DESCRIPTOR_CONVERT)
        return move->extent;
    return dst ? move->conversion.dst_size : move->conversion.src_size;
}

/* The axis with the shortest steps in the source, leaving aside those that repeat it. */
static inline uint32_t wr_source_axis(const weir_descriptor_move *move)
{
    uint32_t best = 0;
    for (uint32_t axis = 1; axis < move->rank; axis++)
        if (move->axes[axis].src_stride != 0 &&
            wr_magnitude(move->axes[axis].src_stride) < wr_magnitude(move->axes[best].src_stride))
            best = axis;
    return best;
}

/* Descriptors hold addresses as numbers, because most are not the host's. */
static inline void *wr_pointer(uint64_t address)
{
    return (void *)(uintptr_t)address;
}

/* A place among the entries of some axes, the first of which changes fastest. */
typedef struct wr_cursor {
    int64_t dst;
    int64_t src;
    int64_t index[WEIR_MAX_RANK];
} wr_cursor;

static inline void wr_cursor_seek(wr_cursor *cursor, const weir_descriptor_axis *axes,
                                  uint32_t rank, int64_t entry)
{
    cursor->dst = cursor->src = 0;
    for (uint32_t axis = 0; axis < rank; axis++) {
        cursor->index[axis] = entry != 0 ? entry % axes[axis].count : 0;
        entry = entry != 0 ? entry / axes[axis].count : 0;
        cursor->dst += cursor->index[axis] * axes[axis].dst_stride;
        cursor->src += cursor->index[axis] * axes[axis].src_stride;
    }
}

/* False after the last entry. */
static inline bool wr_cursor_next(wr_cursor *cursor, const weir_descriptor_axis *axes,
                                  uint32_t rank)
{
    for (uint32_t axis = 0; axis < rank; axis++) {
        const int64_t steps = cursor->index[axis] + 1 < axes[axis].count ? 1 : -cursor->index[axis];
        cursor->index[axis] += steps;
        cursor->dst += steps * axes[axis].dst_stride;
        cursor->src += steps * axes[axis].src_stride;
        if (steps == 1)
            return true;
    }
    return false;
}

static inline bool wr_move_accumulates(const weir_descriptor_move *move)
{
    return move->order == WEIR_ORDER_SERIAL && move->program.accumulation.opcode != 0;
}

/* Of a move that accumulates: one whose items are independent, and have its operands as values. */
static inline weir_descriptor_move wr_move_operands(const weir_descriptor_move *move)
{
    weir_descriptor_move operands = *move;
    operands.order = WEIR_ORDER_ANY;
    operands.program.length = move->program.accumulation.length;
    operands.program.src_register = move->program.accumulation.operand_register;
    return operands;
}

#endif
