#include "hal/copy/copier.h"

#include "hal/base/arithmetic.h"
#include "hal/base/options.h"
#include "hal/copy/tuning.h"
#include "hal/core/event.h"
#include "hal/core/synchronize.h"
#include "hal/core/word.h"

/* For a backend that has measured none: kernels wherever it has them, and no device staging. */
static const weir_backend_thresholds unmeasured = {.batch_extent = INT64_MAX,
                                                   .call_extent = INT64_MAX,
                                                   .local_extent = INT64_MAX,
                                                   .short_extent = 16 << 10,
                                                   .packed_copy = INT64_MAX};

static void ask_backend(wr_copier *copier)
{
    const wr_submission *on = &copier->submission;
    const weir_backend *backend = on->backend;
    copier->capturing = on->capture != 0;
    copier->kernels = wr_device_has(copier->device, WEIR_DEVICE_HAS_COPY_KERNELS) &&
                      !(copier->options.flags & WEIR_COPY_NO_KERNELS);
    copier->batches =
        wr_device_has(copier->device, WEIR_DEVICE_HAS_BATCHED_COPIES) && !copier->capturing &&
        (!backend->stream_batches || backend->stream_batches(on->native_device, on->native_stream));
    copier->thresholds =
        backend->copy_thresholds ? backend->copy_thresholds(on->native_device) : &unmeasured;
}

weir_status wr_copier_begin(wr_copier *copier, weir_stream *stream, const char *name,
                            const weir_copy_options *options)
{
    *copier = (wr_copier){.stream = stream, .device = stream->device, .name = name};
    if (options)
        copier->options = *options;
    const size_t staging_bytes = copier->options.staging_bytes;
    copier->options.staging_bytes =
        staging_bytes != 0 ? WR_MIN(WR_MAX(staging_bytes, WR_MIN_STAGING_BYTES), PTRDIFF_MAX)
                           : WR_STAGING_BYTES;
    WR_TRY(wr_copier_submit(copier));
    ask_backend(copier);
    return WEIR_OK;
}

weir_status wr_copier_suspend(wr_copier *copier, weir_status status)
{
    if (!copier->submitting)
        return status;
    copier->submitting = false;
    return wr_submit_end(&copier->submission, status);
}

static void release_buffers(wr_copier *copier)
{
    for (size_t i = 0; i < WR_COUNT(copier->spares); i++)
        weir_buffer_release(copier->spares[i]);
    for (size_t i = 0; i < copier->faults.count; i++)
        weir_buffer_release(copier->faults.items[i]);
    free(copier->faults.items);
    wr_copier_drop_scratch(copier, 0);
    free(copier->scratch.items);
}

static weir_status watch_faults(wr_copier *copier)
{
    for (size_t i = 0; i < copier->faults.count; i++) {
        WR_TRY(wr_copier_submit(copier));
        WR_TRY(wr_submit_watch_fault(&copier->submission, copier->faults.items[i]));
    }
    return WEIR_OK;
}

weir_status wr_copier_end(wr_copier *copier, weir_status status)
{
    status = wr_copier_suspend(copier, status == WEIR_OK ? watch_faults(copier) : status);
    release_buffers(copier);
    weir_copy_report *report = copier->options.report;
    return status == WEIR_OK && report ? WR_WRITE_STRUCT(report, &copier->report) : status;
}

weir_status wr_copier_run(weir_stream *stream, const char *name, const weir_copy_options *options,
                          weir_status (*enqueue)(wr_copier *copier, void *context), void *context)
{
    weir_copy_options ours;
    wr_copier copier;
    WR_TRY(WR_READ_STRUCT(&ours, options));
    WR_TRY(wr_check_flags(ours.flags, WEIR_COPY_UNIQUE | WEIR_COPY_NO_KERNELS, "options"));
    /* Writing the report now finds a wrong struct_size before anything is enqueued. */
    weir_copy_report *report = ours.report;
    const weir_copy_report empty = {sizeof empty};
    if (report)
        WR_TRY(WR_WRITE_STRUCT(report, &empty));
    WR_TRY(wr_copier_begin(&copier, stream, name, &ours));
    copier.dry_run = copier.capturing;
    const weir_status status = copier.dry_run ? enqueue(&copier, context) : WEIR_OK;
    copier.dry_run = false;
    return wr_copier_end(&copier, status == WEIR_OK ? enqueue(&copier, context) : status);
}

weir_status wr_copier_fault_word(wr_copier *copier, weir_buffer **out_word)
{
    if (!copier->fault_word) {
        WR_TRY(WR_RESERVE(&copier->faults, 1));
        WR_TRY(wr_word_create(copier->device, &copier->fault_word));
        copier->faults.items[copier->faults.count++] = copier->fault_word;
    }
    *out_word = copier->fault_word;
    return WEIR_OK;
}

static weir_status borrow(wr_copier *copier, weir_memory memory, size_t size,
                          weir_buffer **out_buffer)
{
    if (memory != WEIR_MEMORY_DEVICE)
        return wr_stream_scratch_in_order(copier->stream, memory, size, out_buffer);
    if (copier->device_full)
        return wr_fail(WEIR_OUT_OF_MEMORY, "%s is full", copier->device->name);
    const weir_status status = wr_stream_scratch(copier->stream, memory, size, out_buffer);
    copier->device_full = status == WEIR_OUT_OF_MEMORY;
    return status;
}

weir_status wr_copier_scratch(wr_copier *copier, weir_memory memory, size_t size,
                              weir_buffer **out_buffer)
{
    WR_TRY(WR_RESERVE(&copier->scratch, 1));
    WR_TRY(borrow(copier, memory, size, out_buffer));
    return WR_APPEND(&copier->scratch, *out_buffer);
}

weir_status wr_copier_idle_scratch(wr_copier *copier, size_t size, weir_buffer **out_buffer)
{
    WR_TRY(WR_RESERVE(&copier->scratch, 1));
    WR_TRY(wr_stream_scratch(copier->stream, WEIR_MEMORY_PINNED, size, out_buffer));
    return WR_APPEND(&copier->scratch, *out_buffer);
}

weir_status wr_copier_take_staging(wr_copier *copier, weir_memory memory, size_t size,
                                   weir_buffer **out_buffer)
{
    for (size_t i = 0; i < WR_COUNT(copier->spares); i++) {
        weir_buffer *spare = copier->spares[i];
        if (spare && spare->memory == memory && spare->size >= size) {
            *out_buffer = spare;
            copier->spares[i] = NULL;
            return WEIR_OK;
        }
    }
    return borrow(copier, memory, size, out_buffer);
}

void wr_copier_return_staging(wr_copier *copier, weir_buffer *buffer)
{
    copier->report.methods |= WEIR_COPY_BY_STAGING;
    if (copier->spares[0]) {
        weir_buffer_release(copier->spares[1]);
        copier->spares[1] = copier->spares[0];
    }
    copier->spares[0] = buffer;
}

wr_copier wr_copier_like(const wr_copier *copier)
{
    wr_copier like = {.stream = copier->stream,
                      .device = copier->device,
                      .name = copier->name,
                      .options = copier->options,
                      .thresholds = copier->thresholds,
                      .kernels = copier->kernels,
                      .batches = copier->batches,
                      .capturing = copier->capturing,
                      .device_full = copier->device_full};
    like.options.report = NULL;
    return like;
}

weir_status wr_copier_fork(wr_copier *parent, weir_device *device, wr_copier *child)
{
    *child = wr_copier_like(parent);
    WR_TRY(wr_copier_suspend(parent, WEIR_OK));
    WR_TRY(wr_stream_borrow(parent->stream, device, &child->stream));
    weir_status status = wr_copier_follow(child, parent);
    if (status == WEIR_OK && device != parent->device)
        status = wr_copier_begin(child, child->stream, parent->name, &parent->options);
    if (status != WEIR_OK)
        weir_stream_release(child->stream);
    return status;
}

weir_status wr_copier_follow(wr_copier *waiter, wr_copier *other)
{
    WR_TRY(wr_copier_suspend(waiter, wr_copier_suspend(other, WEIR_OK)));
    return weir_stream_wait_stream(waiter->stream, other->stream);
}

/* The parent follows the child whatever has failed, and the first failure is the one told. */
static weir_status join_streams(wr_copier *parent, wr_copier *child, weir_status status)
{
    status = wr_copier_suspend(parent, wr_copier_suspend(child, status));
    if (status == WEIR_OK)
        return wr_stream_join(parent->stream, child->stream);
    wr_error first;
    wr_error_save(&first, status);
    (void)wr_stream_join(parent->stream, child->stream);
    return wr_error_raise(&first);
}

weir_status wr_copier_join(wr_copier *parent, wr_copier *child, weir_status status)
{
    status = join_streams(parent, child, status);
    if (status == WEIR_OK)
        status = WR_RESERVE(&parent->faults, child->faults.count);
    while (status == WEIR_OK && child->faults.count > 0)
        parent->faults.items[parent->faults.count++] = child->faults.items[--child->faults.count];
    release_buffers(child);
    parent->device_full |= child->device_full && child->device == parent->device;
    parent->report.methods |= child->report.methods;
    parent->report.operations += child->report.operations;
    if (status == WEIR_OK)
        wr_stream_note_join(parent->stream, child->stream);
    weir_stream_release(child->stream);
    return status;
}

weir_status wr_await_stream(weir_stream *stream)
{
    weir_event *event = NULL;
    /* An event leaves other threads' later work out. Without one there must still be a wait. */
    const bool recorded = weir_event_create(weir_stream_device(stream), 0, &event) == WEIR_OK &&
                          weir_stream_record_event(stream, event) == WEIR_OK;
    const weir_status status =
        recorded ? wr_event_await(event, WR_FOREVER) : wr_stream_finish(stream);
    weir_event_release(event);
    return status;
}
