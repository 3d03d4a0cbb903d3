/* An interval tree, balanced as a treap, whose nodes are also a list from the oldest. */
#include "hal/debug/accesses.h"

#include "hal/base/map.h"
#include "hal/base/memory.h"

#include <string.h>

/* Beyond this the oldest are forgotten, which can hide a race but never invents one. */
enum {
    MOST_ACCESSES = 1 << 18
};

typedef struct wr_access_node {
    struct wr_access_node *children[2];
    struct wr_access_node *older, *newer;
    wr_span span;
    uint64_t hash;   /* Breaks ties in the order of addresses, and is the heap's priority. */
    int64_t end;     /* The highest in this subtree. */
    uint64_t latest; /* Likewise, of positions. */
    wr_access access;
} node;

wr_operation *wr_operation_create(const char *name, const char *stream_name, uint64_t position)
{
    const size_t name_size = strlen(name) + 1;
    const size_t stream_size = strlen(stream_name) + 1;
    wr_operation *operation = wr_allocate(1, sizeof *operation + name_size + stream_size);
    if (operation) {
        operation->references = 1;
        operation->position = position;
        memcpy(operation->name, name, name_size);
        operation->stream_name = memcpy(operation->name + name_size, stream_name, stream_size);
    }
    return operation;
}

void wr_operation_release(wr_operation *operation)
{
    if (operation && --operation->references == 0)
        free(operation);
}

static bool is_after(const node *a, const node *b)
{
    return a->span.first != b->span.first ? a->span.first > b->span.first : a->hash > b->hash;
}

static node *summarise(node *top)
{
    top->end = top->span.end;
    top->latest = top->access.operation->position;
    for (size_t side = 0; side < 2; side++) {
        if (top->children[side]) {
            top->end = WR_MAX(top->end, top->children[side]->end);
            top->latest = WR_MAX(top->latest, top->children[side]->latest);
        }
    }
    return top;
}

static node *insert(node *top, node *added)
{
    if (!top)
        return summarise(added);
    const bool side = is_after(added, top);
    node *child = top->children[side] = insert(top->children[side], added);
    if (child->hash <= top->hash)
        return summarise(top);
    top->children[side] = child->children[!side];
    child->children[!side] = summarise(top);
    return summarise(child);
}

static node *merge(node *low, node *high)
{
    if (!low || !high)
        return low ? low : high;
    if (low->hash > high->hash) {
        low->children[1] = merge(low->children[1], high);
        return summarise(low);
    }
    high->children[0] = merge(low, high->children[0]);
    return summarise(high);
}

static node *without(node *top, const node *removed)
{
    if (!top || top == removed)
        return merge(removed->children[0], removed->children[1]);
    const bool side = is_after(removed, top);
    top->children[side] = without(top->children[side], removed);
    return summarise(top);
}

static void forget(wr_accesses *set, node *old)
{
    set->tree = without(set->tree, old);
    *(old == set->oldest ? &set->oldest : &old->older->newer) = old->newer;
    *(old == set->newest ? &set->newest : &old->newer->older) = old->older;
    set->count--;
    wr_operation_release(old->access.operation);
    free(old);
}

static node *find_equal(node *top, const node *wanted)
{
    while (top && (top->span.first != wanted->span.first || top->hash != wanted->hash))
        top = top->children[is_after(wanted, top)];
    return top;
}

static uint64_t hash_access(const wr_access *access)
{
    const wr_region *region = &access->region;
    uint64_t hash = wr_hash_word((uintptr_t)access->root, (uint64_t)region->offset);
    hash = wr_hash_word(hash, (uint64_t)region->run << 2 |
                                  (uint64_t)(access->writes << 1 | access->exact));
    return wr_hash_bytes(hash, region->axes, region->rank * sizeof *region->axes);
}

weir_status wr_accesses_add(wr_accesses *set, const wr_access *access)
{
    node *added = wr_allocate(1, sizeof *added);
    if (!added)
        return WEIR_OUT_OF_MEMORY;
    added->access = *access;
    added->span = wr_region_span(&access->region);
    added->hash = hash_access(access);
    access->operation->references++;

    node *equal = find_equal(set->tree, added);
    if (equal || set->count == MOST_ACCESSES)
        forget(set, equal ? equal : set->oldest);
    set->tree = insert(set->tree, added);
    added->older = set->newest;
    *(set->newest ? &set->newest->newer : &set->oldest) = added;
    set->newest = added;
    set->count++;
    return WEIR_OK;
}

static node *search(node *top, wr_span span, uint64_t position, wr_access_test test, void *context)
{
    if (!top || top->end <= span.first || top->latest <= position)
        return NULL;
    node *found = search(top->children[0], span, position, test, context);
    if (found || top->span.first >= span.end)
        return found;
    if (top->span.end > span.first && top->access.operation->position > position &&
        test(context, &top->access))
        return top;
    return search(top->children[1], span, position, test, context);
}

bool wr_accesses_search(const wr_accesses *set, wr_span span, uint64_t position,
                        wr_access_test test, void *context)
{
    return search(set->tree, span, position, test, context) != NULL;
}

void wr_accesses_forget(wr_accesses *set, uint64_t position)
{
    while (set->oldest && set->oldest->access.operation->position <= position)
        forget(set, set->oldest);
}

static bool is_through(void *root, const wr_access *access)
{
    return access->root == root || !access->root;
}

void wr_accesses_forget_buffer(wr_accesses *set, const weir_buffer *root, wr_span span)
{
    for (node *found; (found = search(set->tree, span, 0, is_through, (void *)root));)
        forget(set, found);
}
