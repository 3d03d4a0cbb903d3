/*
 * Predicts which items are acquired next, from the history of those that were. The prediction is a
 * position in the history. It moves on while it is right, and otherwise jumps to just after the
 * item's previous use. So it follows any loop, also one that uses an item several times.
 */
#ifndef WEIR_PREFETCH_ORDER_H
#define WEIR_PREFETCH_ORDER_H

#include "hal/base/memory.h"

/* No item, no position, or no offset. */
#define WR_NOWHERE SIZE_MAX

typedef struct wr_order {
    WR_ARRAY(size_t) history;  /* Items, the oldest first. */
    WR_ARRAY(size_t) last_use; /* For each item, its latest position in the history. */
    size_t next;               /* The position of the item that is expected. */
} wr_order;

void wr_order_free(wr_order *order);

/* Makes room for one more item, so that wr_order_record() cannot fail. */
weir_status wr_order_add_item(wr_order *order);

/* Replaces the history with `items`, and expects the first of them. */
weir_status wr_order_expect(wr_order *order, const size_t *items, size_t count);

/* Appends an item to the history, and returns whether it was the one expected. */
bool wr_order_record(wr_order *order, size_t item);

/* The item that is expected after `distance` others, or WR_NOWHERE beyond one pass of the loop. */
size_t wr_order_predict(const wr_order *order, size_t distance);

#endif
