/* An interval tree, balanced as a treap. Its nodes are also listed by age, and by root buffer. */
#include "hal/debug/accesses.h"

#include "hal/base/memory.h"

#include <string.h>

/* Beyond this the oldest are forgotten, which can hide a race but never invents one. */
enum {
    MOST_ACCESSES = 1 << 18
};

/* The accesses that a search looks at. A subtree that has none is passed over. */
typedef enum category {
    ANY,
    WRITES,
    BORROWED,
    CATEGORIES
} category;

typedef struct wr_access_node {
    struct wr_access_node *children[2];
    struct wr_access_node *older, *newer;
    struct wr_access_node *older_of_root, *newer_of_root;
    wr_span span;
    uint64_t hash;     /* Breaks ties in the order of addresses. */
    uint64_t priority; /* In the heap. Unrelated to that order, so that the tree is shallow. */
    int64_t end;       /* The highest in this subtree. */
    uint64_t latest[CATEGORIES]; /* Likewise, of positions, or 0. */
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

/* 0 if the access is not of that category. */
static uint64_t position_in(const wr_access *access, category wanted)
{
    const bool belongs = wanted == ANY || (wanted == WRITES ? access->writes : !access->root);
    return belongs ? access->operation->position : 0;
}

static node *summarise(node *top)
{
    top->end = top->span.end;
    for (category each = ANY; each < CATEGORIES; each++)
        top->latest[each] = position_in(&top->access, each);
    for (size_t side = 0; side < 2; side++) {
        const node *child = top->children[side];
        if (!child)
            continue;
        top->end = WR_MAX(top->end, child->end);
        for (category each = ANY; each < CATEGORIES; each++)
            top->latest[each] = WR_MAX(top->latest[each], child->latest[each]);
    }
    return top;
}

static node *insert(node *top, node *added)
{
    if (!top)
        return summarise(added);
    const bool side = is_after(added, top);
    node *child = top->children[side] = insert(top->children[side], added);
    if (child->priority <= top->priority)
        return summarise(top);
    top->children[side] = child->children[!side];
    child->children[!side] = summarise(top);
    return summarise(child);
}

static node *merge(node *low, node *high)
{
    if (!low || !high)
        return low ? low : high;
    if (low->priority > high->priority) {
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

static node *newest_of_root(const wr_accesses *set, const weir_buffer *root)
{
    const uint64_t found = wr_map_get(&set->by_root, (uintptr_t)root);
    return found == WR_MAP_NONE ? NULL : (node *)(uintptr_t)found;
}

static void unlist_from_root(wr_accesses *set, const node *old)
{
    const uintptr_t root = (uintptr_t)old->access.root;
    if (old->older_of_root)
        old->older_of_root->newer_of_root = old->newer_of_root;
    if (old->newer_of_root)
        old->newer_of_root->older_of_root = old->older_of_root;
    else if (old->older_of_root) /* Replacing a value cannot fail. */
        (void)wr_map_set(&set->by_root, root, (uintptr_t)old->older_of_root);
    else
        wr_map_remove(&set->by_root, root);
}

static void forget(wr_accesses *set, node *old)
{
    set->tree = without(set->tree, old);
    *(old == set->oldest ? &set->oldest : &old->older->newer) = old->newer;
    *(old == set->newest ? &set->newest : &old->newer->older) = old->older;
    unlist_from_root(set, old);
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
    /* Apart, since a buffer and its memory are often allocated a fixed distance from each other. */
    uint64_t hash =
        wr_hash_word(wr_hash_word(0, (uintptr_t)access->root), (uint64_t)region->offset);
    hash = wr_hash_word(hash, (uint64_t)region->extent << 2 |
                                  (uint64_t)(access->writes << 1 | access->exact));
    return wr_hash_bytes(hash, region->axes, region->rank * sizeof *region->axes);
}

weir_status wr_accesses_add(wr_accesses *set, const wr_access *access)
{
    node *added = wr_allocate(1, sizeof *added);
    if (!added)
        return WEIR_OUT_OF_MEMORY;
    added->older_of_root = newest_of_root(set, access->root);
    if (wr_map_set(&set->by_root, (uintptr_t)access->root, (uintptr_t)added) != WEIR_OK) {
        free(added);
        return WEIR_OUT_OF_MEMORY;
    }
    if (added->older_of_root)
        added->older_of_root->newer_of_root = added;
    added->access = *access;
    added->span = wr_region_span(&access->region);
    added->hash = hash_access(access);
    added->priority = wr_hash_word(added->hash, 1);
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

typedef struct query {
    category wanted;
    wr_span span;
    uint64_t after;      /* A position. */
    wr_access_test test; /* NULL takes the first. */
    void *context;
} query;

static node *search(node *top, const query *asked)
{
    if (!top || top->end <= asked->span.first || top->latest[asked->wanted] <= asked->after)
        return NULL;
    node *found = search(top->children[0], asked);
    if (found || top->span.first >= asked->span.end)
        return found;
    if (top->span.end > asked->span.first &&
        position_in(&top->access, asked->wanted) > asked->after &&
        (!asked->test || asked->test(asked->context, &top->access)))
        return top;
    return search(top->children[1], asked);
}

void wr_accesses_search(const wr_accesses *set, const wr_access *later, uint64_t position,
                        wr_access_test test, void *context)
{
    (void)search(set->tree, &(query){later->writes ? ANY : WRITES, wr_region_span(&later->region),
                                     position, test, context});
}

void wr_accesses_forget(wr_accesses *set, uint64_t position)
{
    while (set->oldest && set->oldest->access.operation->position <= position)
        forget(set, set->oldest);
}

void wr_accesses_forget_buffer(wr_accesses *set, const weir_buffer *root, wr_span span)
{
    for (node *found; (found = newest_of_root(set, root));)
        forget(set, found);
    for (node *found; (found = search(set->tree, &(query){BORROWED, span}));)
        forget(set, found);
}

void wr_accesses_free(wr_accesses *set)
{
    wr_accesses_forget(set, UINT64_MAX);
    wr_map_free(&set->by_root);
}
