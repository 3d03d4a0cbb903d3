/* Lays out scratch and constants in their heaps. */
#include "hal/plan/steps/heap.h"

#include "hal/core/synchronize.h"

#include <string.h>

enum {
    ALIGNMENT = 256,
    MAX_GAPS = 256 /* Beyond these the smallest is forgotten, which keeps packing linear. */
};

/* The free parts of a heap, in rising order. None touches another. */
typedef struct gaps {
    wr_span spans[MAX_GAPS + 1];
    size_t count;
} gaps;

/* Puts storage at `offset`, where the heap may have to grow. */
static weir_status put_at(weir_executable *executable, wr_plan_storage *storage, int64_t offset)
{
    int64_t *size = &executable->heap_sizes[storage->heap];
    storage->offset = offset;
    *size = WR_MAX(*size, offset + storage->pitch * storage->copies);
    if (*size <= WR_MAX_STORAGE_SIZE)
        return WEIR_OK;
    return wr_fail(WEIR_LIMIT_EXCEEDED, "with \"%.200s\", the plan's own memory exceeds %lld bytes",
                   storage->name, (long long)WR_MAX_STORAGE_SIZE);
}

static void set_pitch(wr_plan_storage *storage)
{
    storage->pitch = (int64_t)wr_divide_up((uint64_t)storage->size, ALIGNMENT) * ALIGNMENT;
}

weir_status wr_append_to_heap(weir_executable *executable, wr_plan_storage *storage)
{
    set_pitch(storage);
    return put_at(executable, storage, executable->heap_sizes[storage->heap]);
}

static void remove_gap(gaps *free_parts, size_t at)
{
    memmove(&free_parts->spans[at], &free_parts->spans[at + 1],
            (--free_parts->count - at) * sizeof(wr_span));
}

/* The smallest gap of at least `size` bytes, or the count if there is none. */
static size_t smallest_gap(const gaps *free_parts, int64_t size)
{
    size_t best = free_parts->count;
    int64_t best_size = INT64_MAX;
    for (size_t at = 0; at < free_parts->count; at++) {
        const int64_t room = free_parts->spans[at].end - free_parts->spans[at].first;
        if (room >= size && room < best_size) {
            best = at;
            best_size = room;
        }
    }
    return best;
}

static void give_back(gaps *free_parts, const wr_plan_storage *storage)
{
    wr_span span = {storage->offset, storage->offset + storage->pitch * storage->copies};
    size_t at = 0;
    while (at < free_parts->count && free_parts->spans[at].end < span.first)
        at++;
    while (at < free_parts->count && free_parts->spans[at].first <= span.end) {
        span.first = WR_MIN(span.first, free_parts->spans[at].first);
        span.end = WR_MAX(span.end, free_parts->spans[at].end);
        remove_gap(free_parts, at);
    }
    memmove(&free_parts->spans[at + 1], &free_parts->spans[at],
            (free_parts->count++ - at) * sizeof(wr_span));
    free_parts->spans[at] = span;
    if (free_parts->count > MAX_GAPS)
        remove_gap(free_parts, smallest_gap(free_parts, 0));
}

/* Takes the best fit, or else grows the heap from its last gap or its end. */
static weir_status take(weir_executable *executable, gaps *free_parts, wr_plan_storage *storage)
{
    set_pitch(storage);
    const int64_t size = storage->pitch * storage->copies;
    const int64_t heap_end = executable->heap_sizes[storage->heap];
    size_t at = smallest_gap(free_parts, size);
    if (at == free_parts->count && at > 0 && free_parts->spans[at - 1].end == heap_end)
        at--;
    if (at == free_parts->count)
        return put_at(executable, storage, heap_end);
    wr_span *gap = &free_parts->spans[at];
    const int64_t offset = gap->first;
    gap->first += size;
    if (gap->first >= gap->end)
        remove_gap(free_parts, at);
    return put_at(executable, storage, offset);
}

/* The start or the end of a scratch's lifetime. */
typedef struct boundary {
    uint64_t time; /* Even for a start, odd for an end. */
    wr_plan_storage *storage;
} boundary;

static int compare_boundaries(const void *left, const void *right)
{
    const boundary *a = left;
    const boundary *b = right;
    if (a->time != b->time)
        return a->time < b->time ? -1 : 1;
    return (a->storage > b->storage) - (a->storage < b->storage);
}

weir_status wr_pack_scratch(weir_executable *executable)
{
    boundary *boundaries = wr_allocate(executable->storage.count, 2 * sizeof *boundaries);
    if (!boundaries)
        return WEIR_OUT_OF_MEMORY;
    size_t count = 0;
    for (size_t i = 0; i < executable->storage.count; i++) {
        wr_plan_storage *storage = &executable->storage.items[i];
        if (storage->role == WEIR_ROLE_SCRATCH && storage->home) {
            boundaries[count++] = (boundary){2 * storage->born, storage};
            boundaries[count++] = (boundary){2 * storage->dies + 1, storage};
        }
    }
    qsort(boundaries, count, sizeof *boundaries, compare_boundaries);

    gaps free_parts[WR_HEAP_PINNED_SCRATCH + 1] = {0};
    weir_status status = WEIR_OK;
    for (size_t i = 0; i < count && status == WEIR_OK; i++) {
        wr_plan_storage *storage = boundaries[i].storage;
        if (boundaries[i].time % 2 == 0)
            status = take(executable, &free_parts[storage->heap], storage);
        else
            give_back(&free_parts[storage->heap], storage);
    }
    free(boundaries);
    return status;
}

static bool is_used_constant(const wr_plan_storage *storage)
{
    return storage->role == WEIR_ROLE_CONSTANT && storage->home;
}

static void write_constants(const weir_executable *executable, wr_heap_kind heap, char *image)
{
    for (size_t i = 0; i < executable->storage.count; i++) {
        const wr_plan_storage *storage = &executable->storage.items[i];
        if (is_used_constant(storage) && storage->heap == heap)
            memcpy(image + storage->offset, storage->data, (size_t)storage->size);
    }
}

/* Fills a heap that the host cannot reach, and waits until it is there. */
static weir_status upload_heap(const weir_executable *executable, wr_heap_kind heap)
{
    const size_t size = (size_t)executable->heap_sizes[heap];
    weir_stream *stream = NULL;
    char *image = wr_allocate(size, 1);
    if (!image)
        return WEIR_OUT_OF_MEMORY;
    write_constants(executable, heap, image);
    weir_status status = weir_stream_create(executable->device, NULL, &stream);
    if (status == WEIR_OK)
        status = weir_stream_upload(stream, executable->heaps[heap], 0, image, size);
    if (status == WEIR_OK)
        status = wr_stream_finish(stream);
    weir_stream_release(stream);
    free(image);
    return status;
}

static weir_status create_heap(weir_executable *executable, wr_heap_kind heap, weir_memory memory)
{
    if (executable->heap_sizes[heap] == 0)
        return WEIR_OK;
    WR_TRY(weir_buffer_allocate(executable->device, memory, (size_t)executable->heap_sizes[heap],
                                &executable->heaps[heap]));
    WR_TRY(weir_buffer_set_name(executable->heaps[heap], "the plan's constants"));
    char *address = weir_buffer_host_address(executable->heaps[heap]);
    if (!address)
        return upload_heap(executable, heap);
    write_constants(executable, heap, address);
    return WEIR_OK;
}

weir_status wr_upload_constants(weir_executable *executable)
{
    for (size_t i = 0; i < executable->storage.count; i++)
        if (is_used_constant(&executable->storage.items[i]))
            WR_TRY(wr_append_to_heap(executable, &executable->storage.items[i]));
    WR_TRY(create_heap(executable, WR_HEAP_CONSTANTS, WEIR_MEMORY_DEVICE));
    return create_heap(executable, WR_HEAP_PINNED_CONSTANTS, WEIR_MEMORY_PINNED);
}
