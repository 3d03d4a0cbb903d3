/*
 * Each space and group has one treap for its reads and one for its writes. A subtree keeps a
 * bounding box of its accesses and their highest stamp, so a search skips most subtrees.
 */
#include "hal/plan/steps/access_log.h"

enum {
    SEARCH_BUDGET = 64 /* Entries that one search compares. */
};

/* Bytes within `span` whose offsets, modulo `pitch`, are within `band`, unless `pitch` is 0. Bands
 * tell columns apart, whose spans all meet. */
typedef struct box {
    wr_span span;
    int64_t pitch;
    wr_span band;
} box;

/* Entries are numbered from 1. */
typedef struct wr_access_log_entry {
    uint32_t children[2];
    uint64_t highest;
    box hull;
    box own;
    uint64_t stamp;
    bool solid; /* It always touches all of its span. */
    wr_block_access access;
} log_entry;

static log_entry *entry_at(const wr_access_log *log, uint32_t number)
{
    return &log->entries.items[number - 1];
}

static void find_band(wr_region region, int64_t shift, box *found)
{
    const int64_t pitch = region.axes[--region.rank].stride;
    const wr_span row = wr_region_span(&region);
    const int64_t first = ((row.first + shift) % pitch + pitch) % pitch;
    if (first + (row.end - row.first) <= pitch)
        *found = (box){found->span, pitch, {first, first + (row.end - row.first)}};
}

static log_entry make_entry(const wr_access_log *log, const wr_block_access *access, uint64_t stamp)
{
    const weir_executable *executable = log->executable;
    log_entry made = {.highest = stamp, .own = {{0, INT64_MAX}}, .stamp = stamp, .access = *access};
    wr_region region;
    if (access->space != WR_SPACE_OVERLAPPING && access->space != WR_SPACE_CALLS) {
        const wr_span span = wr_access_span(executable, access);
        const bool known = wr_block_region(executable, access, access->location.position, &region);
        made.own.span = (wr_span){span.first + access->shift, span.end + access->shift};
        made.solid = known && region.rank == 0 && !region.widened && !access->when &&
                     wr_index_is_constant(&executable->indices, access->location.position, NULL);
        if (known && region.rank > 0)
            find_band(region, access->shift, &made.own);
    }
    made.hull = made.own;
    return made;
}

static wr_span hull_of(wr_span a, wr_span b)
{
    return (wr_span){WR_MIN(a.first, b.first), WR_MAX(a.end, b.end)};
}

static void summarise(const wr_access_log *log, log_entry *top)
{
    top->hull = top->own;
    top->highest = top->stamp;
    for (size_t side = 0; side < 2; side++) {
        if (!top->children[side])
            continue;
        const log_entry *child = entry_at(log, top->children[side]);
        top->hull = (box){hull_of(top->hull.span, child->hull.span),
                          top->hull.pitch == child->hull.pitch ? top->hull.pitch : 0,
                          hull_of(top->hull.band, child->hull.band)};
        top->highest = WR_MAX(top->highest, child->highest);
    }
}

static bool comes_before(const box *a, const box *b)
{
    if (a->pitch != b->pitch)
        return a->pitch < b->pitch;
    return a->band.first != b->band.first ? a->band.first < b->band.first
                                          : a->span.first < b->span.first;
}

/* Puts the newest entry into a tree, or into an equal one, and returns the new root. Priorities
 * follow from the numbers alone, so no order of accesses unbalances it. */
static uint32_t insert(wr_access_log *log, uint32_t root)
{
    if (!root)
        return (uint32_t)log->entries.count;
    const log_entry *added = entry_at(log, (uint32_t)log->entries.count);
    log_entry *top = entry_at(log, root);
    if (top->solid && added->solid && top->own.span.first == added->own.span.first &&
        top->own.span.end == added->own.span.end) {
        top->stamp = WR_MAX(top->stamp, added->stamp);
        log->entries.count--;
        summarise(log, top);
        return root;
    }
    const bool side = !comes_before(&added->own, &top->own);
    const uint32_t child = top->children[side] = insert(log, top->children[side]);
    if (wr_hash_word(0, child) <= wr_hash_word(0, root)) {
        summarise(log, top);
        return root;
    }
    log_entry *risen = entry_at(log, child);
    top->children[side] = risen->children[!side];
    risen->children[!side] = root;
    summarise(log, top);
    summarise(log, risen);
    return child;
}

static uint64_t tree_key(uint32_t group, uint32_t space, bool writes)
{
    return (uint64_t)space << 32 | (uint64_t)group << 1 | writes;
}

static uint32_t find_root(const wr_access_log *log, uint64_t key)
{
    const uint64_t root = wr_map_get(&log->roots, key);
    return root == WR_MAP_NONE ? 0 : (uint32_t)root;
}

weir_status wr_access_log_add(wr_access_log *log, uint32_t group, const wr_block_access *access,
                              uint64_t stamp)
{
    const uint64_t key = tree_key(group, access->space, access->writes);
    if (log->entries.count == UINT32_MAX)
        return wr_fail(WEIR_LIMIT_EXCEEDED, "a sequence has more than %u accesses", UINT32_MAX);
    WR_TRY(WR_APPEND(&log->entries, make_entry(log, access, stamp)));
    return wr_map_set(&log->roots, key, insert(log, find_root(log, key)));
}

typedef struct search {
    const wr_access_log *log;
    log_entry sought;
    wr_gap gap;
    uint64_t latest;
    int budget;
} search;

static bool spans_meet(wr_span a, wr_span b)
{
    return a.first < b.end && b.first < a.end;
}

static bool boxes_meet(const box *a, const box *b)
{
    return spans_meet(a->span, b->span) &&
           (a->pitch == 0 || a->pitch != b->pitch || spans_meet(a->band, b->band));
}

static uint64_t highest_under(const wr_access_log *log, uint32_t root)
{
    return root ? entry_at(log, root)->highest : 0;
}

static void search_tree(search *work, uint32_t root)
{
    if (highest_under(work->log, root) <= work->latest)
        return;
    const log_entry *top = entry_at(work->log, root);
    if (!boxes_meet(&top->hull, &work->sought.own))
        return;
    if (work->budget <= 0) {
        work->latest = top->highest;
        return;
    }
    const bool newer =
        highest_under(work->log, top->children[1]) > highest_under(work->log, top->children[0]);
    search_tree(work, top->children[newer]);
    if (top->stamp > work->latest && boxes_meet(&top->own, &work->sought.own)) {
        work->budget--;
        if ((top->solid && work->sought.solid) ||
            wr_may_meet(work->log->executable, &top->access, &work->sought.access, work->gap))
            work->latest = top->stamp;
    }
    search_tree(work, top->children[!newer]);
}

uint64_t wr_access_log_latest(const wr_access_log *log, uint32_t group,
                              const wr_block_access *access, wr_gap gap, uint64_t floor)
{
    const uint32_t writes = find_root(log, tree_key(group, access->space, true));
    const uint32_t reads =
        access->writes ? find_root(log, tree_key(group, access->space, false)) : 0;
    if (highest_under(log, writes) <= floor && highest_under(log, reads) <= floor)
        return floor;
    search work = {log, make_entry(log, access, 0), gap, floor, SEARCH_BUDGET};
    search_tree(&work, writes);
    search_tree(&work, reads);
    return work.latest;
}

void wr_access_log_free(wr_access_log *log)
{
    free(log->entries.items);
    wr_map_free(&log->roots);
    *log = (wr_access_log){log->executable};
}
