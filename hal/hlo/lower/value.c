/* Liveness: decides what is updated in place, and moves values out of the way of writes. */
#include "hal/hlo/lower/value.h"

typedef struct wr_reader_link {
    wr_value *value;
    struct wr_reader_link *next;
} wr_reader_link;

void wr_value_replace(wr_lowering *l, wr_value *value, wr_lazy *lazy)
{
    value->lazy = lazy;
    for (uint32_t i = 0; i < lazy->read_count && !l->probing; i++) {
        wr_reader_link *reader = wr_lowering_allocate(l, 1, sizeof *reader);
        if (!reader)
            return;
        *reader = (wr_reader_link){value, lazy->reads[i]->readers};
        lazy->reads[i]->readers = reader;
    }
}

wr_value *wr_value_clone(wr_lowering *l, const wr_value *value)
{
    wr_value *clone = wr_lowering_allocate(l, 1, sizeof *clone);
    if (!clone)
        return l->no_value;
    *clone = *value;
    clone->holds = 1;
    wr_value_replace(l, clone, value->lazy);
    return clone;
}

wr_value *wr_value_create(wr_lowering *l, wr_lazy *lazy)
{
    return wr_value_clone(l, &(wr_value){.lazy = lazy, .site = l->site});
}

void wr_value_drop(wr_value **holder)
{
    if (*holder)
        (*holder)->holds--;
    *holder = NULL;
}

void wr_values_drop(wr_value **holders, size_t count)
{
    for (size_t i = 0; i < count; i++)
        wr_value_drop(&holders[i]);
}

static bool still_reads(const wr_value *value, const wr_storage *storage)
{
    return value->holds > 0 && wr_lazy_reads(value->lazy, storage);
}

/* Whether the held values that read a storage, but for one hold of `except`, have at most `limit`
 * bytes. It forgets the readers that it finds gone. */
static bool readers_fit(wr_lowering *l, wr_storage *storage, const wr_value *except, uint64_t limit)
{
    for (wr_reader_link **link = &storage->readers; *link && wr_lowering_spend(l, 1);) {
        const wr_value *value = (*link)->value;
        if (!still_reads(value, storage)) {
            *link = (*link)->next;
            continue;
        }
        const wr_lazy *lazy = value->lazy;
        const uint64_t size =
            (uint64_t)wr_lazy_count_along(lazy, lazy->varies) * weir_type_size(lazy->type);
        if (value != except || value->holds > 1) {
            if (size > limit)
                return false;
            limit -= size;
        }
        link = &(*link)->next;
    }
    return true;
}

static void evict_readers(wr_lowering *l, wr_storage *storage)
{
    const wr_site site = l->site;
    for (const wr_reader_link *reader = storage->readers; reader; reader = reader->next) {
        if (!still_reads(reader->value, storage))
            continue;
        l->site = reader->value->site;
        wr_value_replace(l, reader->value, wr_lazy_detach(l, reader->value->lazy));
    }
    storage->readers = NULL;
    l->site = site;
}

bool wr_storage_claim(wr_lowering *l, wr_storage *storage)
{
    /* A copy of the storage often has to be copied back, so it counts twice. */
    if (storage->owner != l->scope || !readers_fit(l, storage, NULL, 2 * (uint64_t)storage->size))
        return false;
    evict_readers(l, storage);
    return true;
}

wr_lazy *wr_value_take(wr_lowering *l, wr_value **holder, wr_placement placement, bool exact)
{
    wr_lazy *lazy = (*holder)->lazy;
    const wr_site source = (*holder)->site;
    wr_value_drop(holder);
    if (!l->probing && wr_lazy_is_whole(lazy) && lazy->view.storage->memory == placement.memory &&
        (!exact || wr_lazy_is_dense(lazy, placement)) && wr_storage_claim(l, lazy->view.storage))
        /* A new lazy array, because the old one may remember a copy of the old elements. */
        return wr_lazy_view(l, lazy->type, lazy->rank, lazy->dimensions, &lazy->view);

    wr_lazy *copy = wr_storage_scratch(l, lazy, placement);
    if (l->probing && copy->kind == WR_LAZY_VIEW)
        copy->view.storage->origin = wr_storage_behind(lazy);
    const wr_site site = l->site;
    if (!wr_lazy_is_whole(lazy))
        l->site = source;
    wr_lazy_write(l, copy, lazy);
    l->site = site;
    return copy;
}

static void assign(wr_lowering *l, wr_lazy *view, wr_value **holder)
{
    wr_lazy *lazy = (*holder)->lazy;
    const wr_site site = l->site;
    l->site = (*holder)->site;
    wr_value_drop(holder);
    evict_readers(l, view->view.storage);
    wr_lazy_write(l, view, lazy);
    l->site = site;
}

static bool is_in_place(const wr_lazy *view, const wr_lazy *lazy)
{
    return wr_lazy_is_whole(lazy) && lazy->view.storage == view->view.storage &&
           wr_lazy_same_strides(view, lazy);
}

void wr_values_assign(wr_lowering *l, wr_lazy *const *views, wr_value **holders, size_t count)
{
    for (size_t i = 0; i < count; i++)
        if (!views[i] || views[i]->kind != WR_LAZY_VIEW || is_in_place(views[i], holders[i]->lazy))
            wr_value_drop(&holders[i]);

    /* Views whose storage no other value reads go first. Passes in both directions let a chain of
     * values that each shift by one do without copies. In a cycle, one value is copied aside. */
    for (size_t turn = 0; turn < 3 * count; turn++) {
        const size_t pass = turn / count;
        const size_t i = pass == 1 ? count - 1 - turn % count : turn % count;
        if (holders[i] && (pass == 2 || readers_fit(l, views[i]->view.storage, holders[i], 0)))
            assign(l, views[i], &holders[i]);
    }
}
