/*
 * Reusing scratch orders its new writer after its old readers. So scratch that a loop fills anew
 * rotates through several copies, and elsewhere what a side stream touches lives a little longer.
 */
#include "hal/core/device.h"
#include "hal/plan/schedule/schedule.h"
#include "hal/plan/steps/access.h"

enum {
    ROTATION_SHARE = 4 /* Further copies take at most this part of the device's memory. */
};

typedef WR_ARRAY(wr_plan_storage *) storage_list;

/* The streams that use a storage, a bit for each. */
typedef struct users {
    uint32_t readers;
    uint32_t writers;
} users;

typedef struct loosener {
    weir_executable *executable;
    users *users;
    wr_block_accesses accesses;
    storage_list filled;  /* Written on a side stream, in the order of the steps. */
    storage_list drained; /* Read on one. */
} loosener;

/* Adds a stream to some users, and lists the storage when the first side stream comes. */
static weir_status add_user(uint32_t *streams, uint32_t stream, storage_list *list,
                            wr_plan_storage *storage)
{
    const bool first = stream != 0 && *streams <= 1;
    *streams |= 1U << stream;
    return first ? WR_APPEND(list, storage) : WEIR_OK;
}

static weir_status note_users(loosener *work, const wr_step *step)
{
    WR_TRY(wr_list_step(work->executable, step, false, &work->accesses));
    for (size_t i = 0; i < work->accesses.count; i++) {
        const wr_block_access *access = &work->accesses.items[i];
        wr_plan_storage *storage = wr_storage_of(work->executable, access->location.storage);
        users *own = &work->users[access->location.storage];
        if (storage->role == WEIR_ROLE_SCRATCH && access->writes)
            WR_TRY(add_user(&own->writers, step->stream, &work->filled, storage));
        if (storage->role == WEIR_ROLE_SCRATCH && access->reads)
            WR_TRY(add_user(&own->readers, step->stream, &work->drained, storage));
    }
    return WEIR_OK;
}

/* A copy for each stream keeps them all busy. More help only where iterations take uneven times. */
static uint32_t wanted_copies(const weir_executable *executable, uint32_t streams)
{
    const uint32_t count = (uint32_t)__builtin_popcount(streams);
    return executable->copies_asked ? executable->copies : WR_MIN(count, executable->copies);
}

static void rotate(const weir_executable *executable, wr_plan_storage *storage, users own,
                   int64_t *room)
{
    const uint32_t streams = own.readers | own.writers;
    if ((streams & (streams - 1)) == 0 || storage->carried || !storage->home->spread)
        return;
    const wr_step *loop = storage->home->parent;
    if (!loop || loop->kind != WR_STEP_LOOP)
        return;
    const int64_t trips = wr_node_of(executable, loop->control)->range.high;
    const int64_t affordable = 1 + *room / WR_MAX(storage->size, 1);
    const uint32_t wanted = wanted_copies(executable, streams);
    storage->copies = (uint32_t)WR_MAX(WR_MIN(WR_MIN(trips, affordable), wanted), 1);
    if (storage->copies == 1)
        return;
    *room -= storage->size * (storage->copies - 1);
    storage->born = loop->number;
    storage->dies = loop->last_number;
}

static void drop_rotating(storage_list *list)
{
    size_t kept = 0;
    for (size_t i = 0; i < list->count; i++)
        if (list->items[i]->copies == 1)
            list->items[kept++] = list->items[i];
    list->count = kept;
}

/* Lengthens lifetimes, so that scratch that a side stream writes shares no memory with the few
 * written before it, and scratch that one reads shares none with the few read after it. */
static void lengthen_lives(loosener *work)
{
    const size_t others = work->executable->copies - 1;
    drop_rotating(&work->filled);
    drop_rotating(&work->drained);
    wr_plan_storage **filled = work->filled.items;
    wr_plan_storage **drained = work->drained.items;
    for (size_t i = work->filled.count; i-- > 0;)
        filled[i]->born = WR_MIN(filled[i]->born, filled[i - WR_MIN(i, others)]->born);
    for (size_t i = 0; i < work->drained.count; i++)
        drained[i]->dies =
            WR_MAX(drained[i]->dies, drained[WR_MIN(i + others, work->drained.count - 1)]->dies);
}

static weir_status loosen(loosener *work)
{
    weir_executable *executable = work->executable;
    const int64_t memory = executable->device->numbers[WEIR_DEVICE_TOTAL_MEMORY];
    int64_t room = (memory > 0 ? memory : INT64_MAX) / ROTATION_SHARE;
    for (const wr_step *step = executable->root.first; step; step = wr_step_following(step))
        WR_TRY(note_users(work, step));
    for (size_t i = 0; i < executable->storage.count; i++)
        rotate(executable, &executable->storage.items[i], work->users[i], &room);
    lengthen_lives(work);
    return WEIR_OK;
}

weir_status wr_loosen_scratch(weir_executable *executable)
{
    loosener work = {executable, wr_allocate(executable->storage.count, sizeof(users))};
    const weir_status status = work.users ? loosen(&work) : WEIR_OUT_OF_MEMORY;
    free(work.users);
    free(work.accesses.items);
    free(work.filled.items);
    free(work.drained.items);
    return status;
}
