#include "hal/copy/copier.h"

#include "hal/base/cpu/execute.h"
#include "hal/base/cpu/item.h"
#include "hal/base/memory.h"
#include "hal/base/options.h"
#include "hal/copy/task.h"
#include "hal/copy/tuning.h"
#include "hal/core/event.h"
#include "hal/core/synchronize.h"

weir_status wr_copy_options_read(weir_copy_options *ours, const weir_copy_options *options)
{
    WR_TRY(WR_READ_STRUCT(ours, options));
    WR_TRY(wr_check_flags(ours->flags, WEIR_COPY_UNIQUE | WEIR_COPY_NO_KERNELS, "options"));
    /* Writing the report now finds a wrong struct_size before anything is enqueued. */
    weir_copy_report *report = ours->report;
    const weir_copy_report empty = {sizeof empty};
    return report ? WR_WRITE_STRUCT(report, &empty) : WEIR_OK;
}

void wr_copier_begin(wr_copier *copier, weir_stream *stream, const char *name,
                     const weir_copy_options *options)
{
    *copier = (wr_copier){.stream = stream, .device = weir_stream_device(stream), .name = name};
    if (options)
        copier->options = *options;
    const size_t staging_bytes = copier->options.staging_bytes;
    copier->options.staging_bytes =
        staging_bytes != 0 ? WR_MAX(staging_bytes, WR_MIN_STAGING_BYTES) : WR_STAGING_BYTES;
    copier->kernels = wr_device_has(copier->device, WEIR_DEVICE_HAS_COPY_KERNELS) &&
                      !(copier->options.flags & WEIR_COPY_NO_KERNELS);
}

weir_status wr_copier_suspend(wr_copier *copier, weir_status status)
{
    if (!copier->submitting)
        return status;
    copier->submitting = false;
    return wr_submit_end(&copier->submission, status);
}

static weir_status drop_helper(wr_copier *copier, weir_status status)
{
    if (!copier->helper)
        return status;
    status = wr_copier_end_child(copier->helper, copier, wr_copier_suspend(copier, status));
    free(copier->helper);
    copier->helper = NULL;
    return status;
}

static weir_status report_fault(wr_copier *copier)
{
    weir_backend_memory word;
    WR_TRY(wr_copier_submit(copier));
    WR_TRY(wr_submit_fault_word(&copier->submission, &word));
    atomic_store_explicit((_Atomic uint32_t *)word.host_address, 1, memory_order_relaxed);
    return WEIR_OK;
}

weir_status wr_copier_end(wr_copier *copier, weir_status status)
{
    /* A stream that has failed refuses even a copy of nothing. */
    if (status == WEIR_OK && copier->report.operations == 0 && !copier->helper)
        status = wr_copier_submit(copier);
    status = drop_helper(copier, status);
    if (status == WEIR_OK && copier->faulted)
        status = report_fault(copier);
    status = wr_copier_suspend(copier, status);
    for (size_t i = 0; i < WR_COUNT(copier->spares); i++)
        weir_buffer_release(copier->spares[i]);
    weir_copy_report *report = copier->options.report;
    return status == WEIR_OK && report ? WR_WRITE_STRUCT(report, &copier->report) : status;
}

weir_status wr_refuse_if_captured(weir_stream *stream, const char *what)
{
    uint64_t capture;
    WR_TRY(wr_stream_capture(stream, &capture));
    if (capture == 0)
        return WEIR_OK;
    return wr_fail(WEIR_FAILED_PRECONDITION, "%s cannot be captured", what);
}

weir_status wr_copier_take_staging(wr_copier *copier, weir_memory memory, size_t size,
                                   weir_buffer **out_buffer)
{
    copier->report.methods |= WEIR_COPY_BY_STAGING;
    for (size_t i = 0; i < WR_COUNT(copier->spares); i++) {
        weir_buffer *spare = copier->spares[i];
        if (spare && spare->memory == memory && spare->size >= size) {
            copier->spares[i] = NULL;
            *out_buffer = spare;
            return WEIR_OK;
        }
    }
    return wr_stream_scratch_in_order(copier->stream, memory, size, out_buffer);
}

void wr_copier_return_staging(wr_copier *copier, weir_buffer *buffer)
{
    if (copier->spares[0]) {
        weir_buffer_release(copier->spares[1]);
        copier->spares[1] = copier->spares[0];
    }
    copier->spares[0] = buffer;
}

/* Fills in what a descriptor has in common for kernels and for the host. */
static weir_status start_descriptor(wr_copier *copier, bool may_fault, bool on_host,
                                    weir_descriptor *descriptor)
{
    weir_backend_memory word = {0};
    WR_TRY(wr_copier_submit(copier));
    if (may_fault)
        WR_TRY(wr_submit_fault_word(&copier->submission, &word));
    descriptor->version = WEIR_DESCRIPTOR_VERSION;
    descriptor->max_bytes_per_second = copier->options.max_bytes_per_second;
    descriptor->fault_word = (uintptr_t)(on_host ? word.host_address : word.device_address);
    return WEIR_OK;
}

/* Writes that queue for a link hold up other work's memory, so they get no more than they need. */
static uint32_t link_blocks(const wr_copier *copier, const weir_descriptor_move *move,
                            uint32_t flags)
{
    const bool long_write =
        flags == WEIR_DESCRIPTOR_REMOTE_DST &&
        move->count * move->view_count >= WR_LONG_LINK_WRITE / wr_block_size(move);
    if (!long_write)
        return WR_LINK_BLOCKS;
    const bool listed = move->placement == WEIR_PLACE_PAGES || move->placement == WEIR_PLACE_PIECES;
    const bool unbroken = listed && move->rank == 0 && move->run >= WR_UNBROKEN_LINK_RUN &&
                          move->alignment == WR_MAX_ALIGNMENT && move->order == WEIR_ORDER_ANY &&
                          copier->options.max_bytes_per_second == 0;
    return unbroken ? WR_LINK_BLOCKS / 2 : WR_LINK_BLOCKS - 1;
}

weir_status wr_copier_launch(wr_copier *copier, const weir_descriptor_move *moves, size_t count,
                             uint32_t flags, bool may_fault)
{
    const wr_submission *submission = &copier->submission;
    weir_descriptor descriptor = {.flags = flags,
                                  .max_multiprocessors = copier->options.max_multiprocessors,
                                  .move_count = (uint32_t)count,
                                  .moves = moves};
    if (flags != 0 && descriptor.max_multiprocessors == 0)
        descriptor.max_multiprocessors = link_blocks(copier, moves, flags);
    WR_TRY(start_descriptor(copier, may_fault, false, &descriptor));
    wr_copier_count(copier, WEIR_COPY_BY_KERNEL);
    return submission->backend->copy_descriptor(submission->native_device,
                                                submission->native_stream, &descriptor);
}

static weir_status execute(void *descriptor)
{
    wr_cpu_execute(descriptor);
    return WEIR_OK;
}

weir_status wr_copier_run_on_host(wr_copier *copier, const weir_descriptor_move *move,
                                  bool may_fault)
{
    weir_descriptor descriptor = {
        .max_multiprocessors = copier->options.staging_threads, .move_count = 1, .moves = move};
    weir_descriptor *clone;
    if (descriptor.max_multiprocessors == 0)
        descriptor.max_multiprocessors = WR_STAGING_THREADS;
    WR_TRY(start_descriptor(copier, may_fault, true, &descriptor));
    WR_TRY(wr_descriptor_clone(&descriptor, &clone));
    wr_copier_count(copier, WEIR_COPY_BY_HOST);
    const weir_status status = wr_submit_callback(&copier->submission, execute, clone, free);
    if (status != WEIR_OK)
        free(clone);
    return status;
}

void wr_copier_begin_child(wr_copier *child, const wr_copier *parent, weir_stream *stream)
{
    wr_copier_begin(child, stream, parent->name, &parent->options);
    child->options.report = NULL;
}

weir_status wr_copier_end_child(wr_copier *child, wr_copier *parent, weir_status status)
{
    parent->faulted |= child->faulted;
    child->faulted = false;
    status = wr_copier_end(child, status);
    parent->report.methods |= child->report.methods;
    parent->report.operations += child->report.operations;
    if (status == WEIR_OK)
        wr_stream_note_join(parent->stream, child->stream);
    weir_stream_release(child->stream);
    return status;
}

weir_status wr_copier_hand_over(wr_copier *copier, weir_device *device, wr_copier **out_helper)
{
    WR_TRY(wr_copier_suspend(copier, WEIR_OK));
    WR_TRY(wr_refuse_if_captured(copier->stream, "a copy that needs a stream of another device"));
    if (!copier->helper || copier->helper->device != device) {
        weir_stream *stream;
        WR_TRY(drop_helper(copier, WEIR_OK));
        WR_TRY(wr_stream_borrow(copier->stream, device, &stream));
        copier->helper = wr_allocate(1, sizeof *copier->helper);
        if (!copier->helper) {
            weir_stream_release(stream);
            return WEIR_OUT_OF_MEMORY;
        }
        wr_copier_begin_child(copier->helper, copier, stream);
    }
    copier->helper->options.max_bytes_per_second = copier->options.max_bytes_per_second;
    *out_helper = copier->helper;
    return wr_copier_follow(copier->helper, copier);
}

weir_status wr_copier_follow(wr_copier *waiter, wr_copier *other)
{
    WR_TRY(wr_copier_suspend(waiter, wr_copier_suspend(other, WEIR_OK)));
    return weir_stream_wait_stream(waiter->stream, other->stream);
}

weir_status wr_copier_join(wr_copier *parent, wr_copier *child, weir_status status)
{
    status = wr_copier_suspend(parent, wr_copier_suspend(child, status));
    if (status == WEIR_OK)
        return wr_stream_join(parent->stream, child->stream);
    wr_error first;
    wr_error_save(&first, status);
    (void)wr_stream_join(parent->stream, child->stream);
    return wr_error_raise(&first);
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
