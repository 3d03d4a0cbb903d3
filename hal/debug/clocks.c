#include "hal/debug/clocks.h"

#include "hal/base/error.h"

#include <string.h>

/*
 * A program that never tells weir of its waits on the host would make these grow for ever. The
 * oldest then count as over, which can hide a race but never invents one.
 */
enum {
    MOST_EPOCHS = 1 << 16,
    MOST_ENDED_STREAMS = 256
};

typedef struct tick {
    uint64_t id;
    uint64_t position;
} tick;

/* For each stream that was waited for, directly or through others, how far. By rising id. */
typedef struct wr_clock {
    size_t count;
    tick ticks[];
} clock_state;

static const clock_state no_waits = {0};

wr_timeline *wr_clocks_find(const wr_clocks *clocks, uint64_t id)
{
    const uint64_t found = wr_map_get(&clocks->by_id, id);
    return found == WR_MAP_NONE ? NULL : (wr_timeline *)(uintptr_t)found;
}

static const clock_state *clock_at(const wr_timeline *timeline, uint64_t position)
{
    size_t low = timeline->first_epoch;
    for (size_t high = timeline->epochs.count; low < high;) {
        const size_t middle = low + (high - low) / 2;
        if (timeline->epochs.items[middle].since <= position)
            low = middle + 1;
        else
            high = middle;
    }
    return low > timeline->first_epoch ? timeline->epochs.items[low - 1].clock : &no_waits;
}

static size_t index_of(const clock_state *clock, uint64_t id)
{
    size_t at = 0;
    while (at < clock->count && clock->ticks[at].id < id)
        at++;
    return at;
}

uint64_t wr_clocks_seen(const wr_timeline *timeline, const wr_timeline *other)
{
    const clock_state *clock = clock_at(timeline, timeline->last);
    const size_t at = index_of(clock, other->id);
    return at < clock->count && clock->ticks[at].id == other->id ? clock->ticks[at].position : 0;
}

/* Adds a tick to a clock that has room for it, unless the host knows that work to be over. */
static void include(const wr_clocks *clocks, clock_state *clock, tick next)
{
    const wr_timeline *timeline = wr_clocks_find(clocks, next.id);
    if (!timeline || timeline->completed >= next.position)
        return;
    const size_t at = index_of(clock, next.id);
    if (at < clock->count && clock->ticks[at].id == next.id)
        next.position = WR_MAX(next.position, clock->ticks[at].position);
    else
        memmove(&clock->ticks[at + 1], &clock->ticks[at], (clock->count++ - at) * sizeof next);
    clock->ticks[at] = next;
}

weir_status wr_clocks_wait(wr_clocks *clocks, wr_timeline *timeline, const wr_timeline *source,
                           uint64_t position)
{
    if (source == timeline ||
        position <= WR_MAX(source->completed, wr_clocks_seen(timeline, source)))
        return WEIR_OK;
    const clock_state *const known[] = {clock_at(timeline, timeline->last),
                                        clock_at(source, position)};
    WR_TRY(WR_RESERVE(&timeline->epochs, 1));
    clock_state *joined =
        wr_allocate(1, sizeof *joined + (known[0]->count + known[1]->count + 1) * sizeof(tick));
    if (!joined)
        return WEIR_OUT_OF_MEMORY;
    for (size_t which = 0; which < WR_COUNT(known); which++)
        for (size_t i = 0; i < known[which]->count; i++)
            include(clocks, joined, known[which]->ticks[i]);
    include(clocks, joined, (tick){source->id, position});
    timeline->epochs.items[timeline->epochs.count++] = (wr_epoch){timeline->last, joined};
    return WEIR_OK;
}

/* An epoch that began by `position` is no longer needed once all that it waited for is over. */
static void forget_up_to(wr_timeline *timeline, uint64_t position)
{
    wr_epoch *epochs = timeline->epochs.items;
    timeline->completed = WR_MAX(timeline->completed, position);
    wr_accesses_forget(&timeline->accesses, position);
    while (timeline->first_epoch < timeline->epochs.count &&
           epochs[timeline->first_epoch].since <= position)
        free(epochs[timeline->first_epoch++].clock);
    if (timeline->first_epoch > timeline->epochs.count / 2) {
        timeline->epochs.count -= timeline->first_epoch;
        memmove(epochs, epochs + timeline->first_epoch, timeline->epochs.count * sizeof *epochs);
        timeline->first_epoch = 0;
    }
}

static void destroy(wr_clocks *clocks, wr_timeline *timeline)
{
    forget_up_to(timeline, UINT64_MAX);
    if (wr_map_get(&clocks->by_queue, timeline->queue) == timeline->id)
        wr_map_remove(&clocks->by_queue, timeline->queue);
    wr_map_remove(&clocks->by_id, timeline->id);
    *timeline->link = timeline->next;
    if (timeline->next)
        timeline->next->link = timeline->link;
    clocks->ended -= timeline->ended;
    wr_operation_release(timeline->operation);
    wr_accesses_free(&timeline->accesses);
    free(timeline->epochs.items);
    free(timeline);
}

static void complete_one(wr_clocks *clocks, tick done)
{
    wr_timeline *timeline = wr_clocks_find(clocks, done.id);
    if (timeline && timeline->ended && done.position >= timeline->last)
        destroy(clocks, timeline);
    else if (timeline)
        forget_up_to(timeline, done.position);
}

void wr_clocks_complete(wr_clocks *clocks, uint64_t id, uint64_t position)
{
    const wr_timeline *timeline = wr_clocks_find(clocks, id);
    if (!timeline)
        return;
    const clock_state *clock = clock_at(timeline, position);
    for (size_t i = 0; i < clock->count; i++)
        if (clock->ticks[i].id != id)
            complete_one(clocks, clock->ticks[i]);
    complete_one(clocks, (tick){id, WR_MIN(position, timeline->last)});
}

static weir_status create(wr_clocks *clocks, uint64_t id, wr_timeline **out_timeline)
{
    wr_timeline *timeline = wr_allocate(1, sizeof *timeline);
    if (!timeline || wr_map_add(&clocks->by_id, id, (uintptr_t)timeline) != WEIR_OK) {
        free(timeline);
        return WEIR_OUT_OF_MEMORY;
    }
    *timeline = (wr_timeline){id, .next = clocks->timelines, .link = &clocks->timelines};
    if (timeline->next)
        timeline->next->link = &timeline->next;
    *out_timeline = clocks->timelines = timeline;
    return WEIR_OK;
}

weir_status wr_clocks_advance(wr_clocks *clocks, uint64_t id, uint64_t queue, uint64_t position,
                              wr_timeline **out_timeline)
{
    wr_timeline *timeline = wr_clocks_find(clocks, id);
    if (!timeline)
        WR_TRY(create(clocks, id, &timeline));
    clocks->ended -= timeline->ended; /* A pool lends a stream again. */
    timeline->ended = false;
    timeline->last = WR_MAX(timeline->last, position);
    if (timeline->epochs.count - timeline->first_epoch > MOST_EPOCHS)
        wr_clocks_complete(clocks, id, timeline->epochs.items[timeline->first_epoch].since);
    *out_timeline = timeline;

    const wr_timeline *before = wr_clocks_find(clocks, wr_map_get(&clocks->by_queue, queue));
    return before ? wr_clocks_wait(clocks, timeline, before, before->last) : WEIR_OK;
}

void wr_clocks_end(wr_clocks *clocks, uint64_t id)
{
    wr_timeline *timeline = wr_clocks_find(clocks, id);
    if (!timeline || timeline->ended)
        return;
    timeline->ended = true;
    clocks->ended++;
    complete_one(clocks, (tick){id, timeline->completed});
    if (clocks->ended <= MOST_ENDED_STREAMS)
        return;
    const wr_timeline *oldest = NULL;
    for (const wr_timeline *each = clocks->timelines; each; each = each->next)
        oldest = each->ended ? each : oldest;
    if (oldest)
        wr_clocks_complete(clocks, oldest->id, oldest->last);
}

void wr_clocks_complete_ended(wr_clocks *clocks, uint64_t device)
{
    for (const wr_timeline *each = clocks->timelines; each;) {
        if (each->ended && each->device == device) {
            wr_clocks_complete(clocks, each->id, each->last);
            each = clocks->timelines; /* That destroyed this timeline, and perhaps others. */
        } else {
            each = each->next;
        }
    }
}

void wr_clocks_free(wr_clocks *clocks)
{
    while (clocks->timelines)
        destroy(clocks, clocks->timelines);
    wr_map_free(&clocks->by_id);
    wr_map_free(&clocks->by_queue);
}
