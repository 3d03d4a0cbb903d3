/* Checks what a run is given, before anything is enqueued. */
#include "hal/core/buffer.h"
#include "hal/core/submit.h"
#include "hal/plan/run/runner.h"

enum {
    FEW_BINDINGS = 16 /* Up to this many are compared pair by pair, with no allocation. */
};

/* The addresses that a binding's buffer uses. */
typedef struct extent {
    uintptr_t first;
    uintptr_t end;
    const wr_plan_storage *storage;
} extent;

static weir_status check_binding(const weir_executable *executable, const wr_plan_storage *storage,
                                 const weir_buffer *buffer)
{
    const weir_device *device = executable->device;
    if (!buffer)
        return wr_fail(WEIR_INVALID_ARGUMENT, "it is NULL");
    if (buffer->size < (uint64_t)storage->size)
        return wr_fail(WEIR_OUT_OF_RANGE, "it has %zu bytes, but the plan needs %lld", buffer->size,
                       (long long)storage->size);
    if (storage->written && buffer->read_only)
        return wr_fail(WEIR_INVALID_ARGUMENT, "it is read-only, but the plan writes it");
    if (storage->size == 0)
        return WEIR_OK;
    if (buffer->device != device && !buffer->host_address && buffer->memory != WEIR_MEMORY_FILE)
        return wr_fail(WEIR_INVALID_ARGUMENT, "it is on %s, but the plan was prepared for %s",
                       buffer->device->name, device->name);
    if (storage->needs_device_address && !wr_buffer_address_for(buffer, device))
        return wr_fail(WEIR_INVALID_ARGUMENT,
                       "kernels on %s cannot reach it, but a launch or a foreign call uses it",
                       device->name);
    if (storage->needs_host_address && !buffer->host_address)
        return wr_fail(WEIR_INVALID_ARGUMENT, "the host cannot reach it, but a callback uses it");
    return WEIR_OK;
}

static weir_status check_pair(const extent *a, const extent *b)
{
    if (WR_MAX(a->first, b->first) >= WR_MIN(a->end, b->end) ||
        (!a->storage->written && !b->storage->written) ||
        (a->storage->may_overlap && b->storage->may_overlap))
        return WEIR_OK;
    return wr_fail(
        WEIR_INVALID_ARGUMENT,
        "bindings %u (\"%.200s\") and %u (\"%.200s\") overlap, which the plan does not allow",
        a->storage->binding, a->storage->name, b->storage->binding, b->storage->name);
}

static int compare_extents(const void *left, const void *right)
{
    const extent *a = left;
    const extent *b = right;
    return (a->first > b->first) - (a->first < b->first);
}

/* Bindings are of four kinds: written or not, and allowed to overlap or not. In the order of their
 * addresses, each need only be compared with the earlier one of each kind that ends last. */
static weir_status check_many(extent *extents, size_t count)
{
    const extent *farthest[4] = {NULL};
    qsort(extents, count, sizeof *extents, compare_extents);
    for (const extent *next = extents; next < extents + count; next++) {
        for (size_t kind = 0; kind < WR_COUNT(farthest); kind++)
            if (farthest[kind])
                WR_TRY(check_pair(farthest[kind], next));
        const extent **own = &farthest[2 * next->storage->written + next->storage->may_overlap];
        if (!*own || next->end > (*own)->end)
            *own = next;
    }
    return WEIR_OK;
}

static weir_status check_extents(const weir_executable *executable, const weir_run *run,
                                 extent *extents)
{
    for (size_t i = 0; i < run->buffer_count; i++) {
        const wr_plan_storage *storage = wr_bound_storage(executable, i);
        const weir_buffer *buffer = run->buffers[i];
        const weir_status status = check_binding(executable, storage, buffer);
        if (status != WEIR_OK)
            return wr_fail_in(status, "binding %zu (\"%.200s\")", i, storage->name);
        const uintptr_t first = wr_buffer_start(buffer);
        extents[i] = (extent){first, first + (uintptr_t)storage->size, storage};
    }
    if (run->buffer_count > FEW_BINDINGS)
        return check_many(extents, run->buffer_count);
    for (size_t i = 0; i < run->buffer_count; i++)
        for (size_t j = 0; j < i; j++)
            WR_TRY(check_pair(&extents[j], &extents[i]));
    return WEIR_OK;
}

static weir_status check_bindings(const weir_executable *executable, const weir_run *run)
{
    extent few[FEW_BINDINGS];
    if (run->buffer_count != executable->bound.count)
        return wr_fail(WEIR_INVALID_ARGUMENT, "the run binds %zu buffers, but the plan takes %zu",
                       run->buffer_count, executable->bound.count);
    if (run->buffer_count > 0 && !run->buffers)
        return wr_fail(WEIR_INVALID_ARGUMENT, "the run's buffers are NULL");
    if (run->buffer_count <= FEW_BINDINGS)
        return check_extents(executable, run, few);
    extent *many = wr_allocate(run->buffer_count, sizeof *many);
    const weir_status status = many ? check_extents(executable, run, many) : WEIR_OUT_OF_MEMORY;
    free(many);
    return status;
}

static weir_status check_parameters(const weir_plan *plan, const weir_run *run)
{
    if (run->parameter_count != plan->parameters.count)
        return wr_fail(WEIR_INVALID_ARGUMENT,
                       "the run gives %zu parameters, but the plan takes %zu", run->parameter_count,
                       plan->parameters.count);
    if (run->parameter_count > 0 && !run->parameters)
        return wr_fail(WEIR_INVALID_ARGUMENT, "the run's parameters are NULL");
    for (size_t i = 0; i < run->parameter_count; i++) {
        const wr_parameter *parameter = &plan->parameters.items[i];
        const wr_range range = wr_index_node(&plan->indices, parameter->index)->range;
        if (run->parameters[i] < range.low || run->parameters[i] > range.high)
            return wr_fail(WEIR_OUT_OF_RANGE,
                           "parameter %zu (\"%.200s\") is %lld, outside [%lld, %lld]", i,
                           parameter->name, (long long)run->parameters[i], (long long)range.low,
                           (long long)range.high);
    }
    return WEIR_OK;
}

/* The first binding that the device cannot reach, whose copies are staged; or NULL. */
static const wr_plan_storage *find_staged(const weir_executable *executable, const weir_run *run)
{
    for (size_t i = 0; i < run->buffer_count; i++) {
        const weir_buffer *buffer = run->buffers[i];
        const wr_plan_storage *storage = wr_bound_storage(executable, i);
        if (storage->home && (buffer->device != executable->device || !buffer->device_address) &&
            !wr_buffer_address_for(buffer, executable->device))
            return storage;
    }
    return NULL;
}

static weir_status check_capture(const weir_executable *executable, weir_stream *stream,
                                 const weir_run *run)
{
    const wr_plan_storage *staged = find_staged(executable, run);
    uint64_t capture = 0;
    if (executable->blocks || staged)
        WR_TRY(wr_stream_capture(stream, &capture));
    if (capture == 0)
        return WEIR_OK;
    if (staged)
        return wr_fail(WEIR_FAILED_PRECONDITION,
                       "the run cannot be captured: binding %u (\"%.200s\") is pageable memory",
                       staged->binding, staged->name);
    return wr_fail(WEIR_FAILED_PRECONDITION,
                   "the run cannot be captured: it waits for values in device memory");
}

weir_status wr_check_run(const weir_executable *executable, weir_stream *stream,
                         const weir_run *run)
{
    const weir_device *device = weir_stream_device(stream);
    if (device != executable->device)
        return wr_fail(WEIR_INVALID_ARGUMENT,
                       "the stream is on %s, but the plan was prepared for %s", device->name,
                       executable->device->name);
    WR_TRY(check_bindings(executable, run));
    WR_TRY(check_parameters(executable->plan, run));
    return check_capture(executable, stream, run);
}
