#include "hal/prefetch/order.h"

#include "hal/base/arithmetic.h"
#include "hal/base/error.h"

#include <string.h>

/* The history has at least this much room. A loop of up to half its length is remembered. */
enum {
    HISTORY_BASE = 1024,
    HISTORY_PER_ITEM = 32
};

void wr_order_free(wr_order *order)
{
    free(order->history.items);
    free(order->last_use.items);
}

static weir_status reserve_history(wr_order *order, size_t length)
{
    return WR_RESERVE(&order->history, length - WR_MIN(length, order->history.count));
}

weir_status wr_order_add_item(wr_order *order)
{
    WR_TRY(reserve_history(order, HISTORY_BASE + HISTORY_PER_ITEM * order->last_use.count));
    return WR_APPEND(&order->last_use, WR_NOWHERE);
}

/* `items` may be a part of the history itself. */
static void replace_history(wr_order *order, const size_t *items, size_t count)
{
    if (count > 0)
        memmove(order->history.items, items, count * sizeof *items);
    order->history.count = count;
    for (size_t item = 0; item < order->last_use.count; item++)
        order->last_use.items[item] = WR_NOWHERE;
    for (size_t position = 0; position < count; position++)
        order->last_use.items[order->history.items[position]] = position;
}

weir_status wr_order_expect(wr_order *order, const size_t *items, size_t count)
{
    WR_TRY(reserve_history(order, 2 * count + 2));
    replace_history(order, items, count);
    order->next = 0;
    return WEIR_OK;
}

static void forget_older_half(wr_order *order)
{
    const size_t forgotten = order->history.count / 2;
    replace_history(order, order->history.items + forgotten, order->history.count - forgotten);
    order->next = order->next >= forgotten ? order->next - forgotten : order->history.count;
}

bool wr_order_record(wr_order *order, size_t item)
{
    if (order->history.count == order->history.capacity)
        forget_older_half(order);
    const bool expected = wr_order_predict(order, 0) == item;
    size_t *last_use = &order->last_use.items[item];
    /* An item that is new tells nothing of what follows, so the prediction stands. */
    if (expected)
        order->next++;
    else if (*last_use != WR_NOWHERE)
        order->next = *last_use + 1;
    *last_use = order->history.count;
    order->history.items[order->history.count++] = item;
    return expected;
}

size_t wr_order_predict(const wr_order *order, size_t distance)
{
    const size_t position = order->next + distance;
    return position < order->history.count ? order->history.items[position] : WR_NOWHERE;
}
