/*
 * A treap of spans for the reads, and one for the writes, of each space and group. A subtree knows
 * the hull of its spans and its highest stamp, so a search passes over most of them.
 */
#include "hal/plan/prepare/history.h"

enum {
    SEARCH_BUDGET = 256 /* Entries that one search compares. */
};

/* Entries are numbered from 1. */
typedef struct wr_history_entry {
    wr_access access;
    wr_span span;
    uint64_t stamp;
    uint32_t children[2];
    wr_span hull;
    uint64_t highest;
} entry;

static entry *entry_at(const wr_history *history, uint32_t number)
{
    return &history->entries.items[number - 1];
}

static wr_span span_in_space(const wr_history *history, const wr_access *access)
{
    if (access->space == WR_SPACE_OVERLAPPING || access->space == WR_SPACE_CALLS)
        return (wr_span){0, INT64_MAX};
    const wr_span span = wr_access_span(history->executable, access);
    return (wr_span){span.first + access->shift, span.end + access->shift};
}

static uint64_t tree_key(uint32_t group, uint32_t space, bool writes)
{
    return (uint64_t)space << 32 | (uint64_t)group << 1 | writes;
}

static void summarise(const wr_history *history, entry *top)
{
    top->hull = top->span;
    top->highest = top->stamp;
    for (size_t side = 0; side < 2; side++) {
        if (!top->children[side])
            continue;
        const entry *child = entry_at(history, top->children[side]);
        top->hull.first = WR_MIN(top->hull.first, child->hull.first);
        top->hull.end = WR_MAX(top->hull.end, child->hull.end);
        top->highest = WR_MAX(top->highest, child->highest);
    }
}

/* Returns the new root. Priorities follow from the numbers alone, so no input unbalances it. */
static uint32_t insert(const wr_history *history, uint32_t root, uint32_t added)
{
    if (!root)
        return added;
    entry *top = entry_at(history, root);
    const bool side = entry_at(history, added)->span.first >= top->span.first;
    const uint32_t child = top->children[side] = insert(history, top->children[side], added);
    if (wr_hash_word(0, child) <= wr_hash_word(0, root)) {
        summarise(history, top);
        return root;
    }
    entry *risen = entry_at(history, child);
    top->children[side] = risen->children[!side];
    risen->children[!side] = root;
    summarise(history, top);
    summarise(history, risen);
    return child;
}

static uint32_t find_root(const wr_history *history, uint64_t key)
{
    const uint64_t root = wr_map_get(&history->roots, key);
    return root == WR_MAP_NONE ? 0 : (uint32_t)root;
}

weir_status wr_history_add(wr_history *history, uint32_t group, const wr_access *access,
                           uint64_t stamp)
{
    const uint64_t key = tree_key(group, access->space, access->writes);
    const wr_span span = span_in_space(history, access);
    if (history->entries.count == UINT32_MAX)
        return wr_fail(WEIR_LIMIT_EXCEEDED, "a sequence has more than %u accesses", UINT32_MAX);
    WR_TRY(WR_APPEND(&history->entries, (entry){*access, span, stamp, {0, 0}, span, stamp}));
    return wr_map_set(&history->roots, key,
                      insert(history, find_root(history, key), (uint32_t)history->entries.count));
}

typedef struct search {
    const wr_history *history;
    const wr_access *access;
    wr_span span;
    wr_gap gap;
    uint64_t latest;
    int budget;
} search;

static bool spans_meet(wr_span a, wr_span b)
{
    return a.first < b.end && b.first < a.end;
}

static uint64_t highest_under(const wr_history *history, uint32_t root)
{
    return root ? entry_at(history, root)->highest : 0;
}

static void search_tree(search *work, uint32_t root)
{
    if (highest_under(work->history, root) <= work->latest)
        return;
    const entry *top = entry_at(work->history, root);
    if (!spans_meet(top->hull, work->span))
        return;
    if (work->budget <= 0) {
        work->latest = top->highest;
        return;
    }
    const bool newer = highest_under(work->history, top->children[1]) >
                       highest_under(work->history, top->children[0]);
    search_tree(work, top->children[newer]);
    if (top->stamp > work->latest && spans_meet(top->span, work->span)) {
        work->budget--;
        if (wr_may_meet(work->history->executable, &top->access, work->access, work->gap))
            work->latest = top->stamp;
    }
    search_tree(work, top->children[!newer]);
}

uint64_t wr_history_latest(const wr_history *history, uint32_t group, const wr_access *access,
                           wr_gap gap, uint64_t floor)
{
    search work = {history, access, span_in_space(history, access), gap, floor, SEARCH_BUDGET};
    search_tree(&work, find_root(history, tree_key(group, access->space, true)));
    if (access->writes)
        search_tree(&work, find_root(history, tree_key(group, access->space, false)));
    return work.latest;
}

void wr_history_free(wr_history *history)
{
    free(history->entries.items);
    wr_map_free(&history->roots);
    *history = (wr_history){history->executable};
}
