/*
 * Copies and fills by raw pointer. Each pointer is wrapped as a buffer, and the copy is then an
 * ordinary one. What differs is when the caller may touch pageable memory again: at once. So that
 * memory is only lent to a relay (relay.h), or else the call waits for the copy.
 */
#include "hal/copy/dispatch.h"
#include "hal/copy/touch.h"
#include "hal/copy/tuning.h"
#include "hal/core/observer.h"
#include "hal/core/stream.h"

#include <stdio.h>
#include <string.h>

/* `height` rows of `width` bytes. */
typedef struct rows {
    size_t width;
    size_t height;
} rows;

/* Bytes of bounce buffers that queued uploads hold, in the whole process. */
static atomic_size_t backlog;

static weir_status refuse_if_captured(weir_stream *stream, const char *what)
{
    uint64_t capture;
    WR_TRY(wr_stream_capture(stream, &capture));
    return capture == 0 ? WEIR_OK
                        : wr_fail(WEIR_FAILED_PRECONDITION, "%s cannot be captured", what);
}

static weir_view view_of_rows(weir_buffer *buffer, size_t offset, size_t pitch, rows size)
{
    return (weir_view){
        buffer, offset, 1, 2, {(int64_t)size.height, (int64_t)size.width}, {(int64_t)pitch, 1}};
}

static size_t size_of(const weir_view *view)
{
    return (size_t)(view->shape[0] * view->shape[1]);
}

static weir_status enqueue(weir_stream *stream, const weir_view *dst, const weir_view *src)
{
    if (dst->shape[0] != 1)
        return weir_stream_copy_view(stream, dst, src, NULL);
    return weir_stream_copy(stream, dst->buffer, dst->offset, src->buffer, src->offset,
                            size_of(dst));
}

/* Even after a failure, nothing may still be using the caller's memory. */
static weir_status finish(weir_stream *stream, weir_status enqueued)
{
    wr_error first;
    wr_error_save(&first, enqueued);
    const weir_status status = wr_await_stream(stream);
    return enqueued != WEIR_OK ? wr_error_raise(&first) : status;
}

/* A copy of which one side, the source if `up`, is the caller's memory, from its buffer's start. */
typedef struct loan {
    const weir_view *dst;
    const weir_view *src;
    bool up;
    bool in_backlog;
} loan;

static void leave_backlog(void *size)
{
    backlog -= (uintptr_t)size;
}

static weir_status copy_loan(wr_copier *copier, void *context)
{
    const loan *lent = context;
    wr_task task;
    (void)wr_task_of_views(&task, lent->dst, lent->src);
    (lent->up ? &task.src : &task.dst)->lent = true;
    WR_TRY(wr_touch_use(copier, lent->up ? &(weir_use){*lent->dst, WEIR_WRITE}
                                         : &(weir_use){*lent->src, WEIR_READ}));
    WR_TRY(wr_copy_tasks(copier, &task, 1));
    if (!lent->in_backlog)
        return WEIR_OK;
    WR_TRY(wr_copier_submit(copier));
    WR_TRY(
        wr_submit_defer(&copier->submission, leave_backlog, (void *)(uintptr_t)size_of(lent->src)));
    backlog += size_of(lent->src);
    return WEIR_OK;
}

/* As a plain copy skips the router, a short one skips the relay, which would triple its cost. */
static weir_status copy_short_loan(weir_stream *stream, const loan *lent)
{
    const size_t size = size_of(lent->src);
    weir_view staging = view_of_rows(NULL, 0, size, (rows){size, 1});
    WR_TRY(wr_stream_scratch(stream, WEIR_MEMORY_PINNED, size, &staging.buffer));
    if (lent->up)
        memcpy(staging.buffer->host_address, lent->src->buffer->host_address, size);
    const weir_status status = lent->up ? enqueue(stream, lent->dst, &staging)
                                        : finish(stream, enqueue(stream, &staging, lent->src));
    if (!lent->up && status == WEIR_OK)
        memcpy(lent->dst->buffer->host_address, staging.buffer->host_address, size);
    weir_buffer_release(staging.buffer);
    return status;
}

/* The race checker is told what the calling thread does to the caller's memory. */
static weir_status lend(weir_stream *stream, loan lent)
{
    if (lent.up)
        WR_NOTIFY(stream->device, WR_NOTICE_HOST_USE, .use = &(weir_use){*lent.src, WEIR_READ},
                  .name = "upload");
    WR_TRY(lent.src->shape[0] == 1 && size_of(lent.src) <= WR_SHORT_UPLOAD
               ? copy_short_loan(stream, &lent)
               : wr_copier_run(stream, "copy", NULL, copy_loan, &lent));
    if (!lent.up)
        WR_NOTIFY(stream->device, WR_NOTICE_HOST_USE, .use = &(weir_use){*lent.dst, WEIR_WRITE},
                  .name = "download");
    return WEIR_OK;
}

static bool is_pageable(const weir_stream *stream, const weir_view *host)
{
    return wr_is_in(WR_PAGEABLE, host->buffer, stream->device);
}

/* Whether staging gains anything. Within the host, a long copy is better made once than twice. */
static bool gains_by_staging(const weir_stream *stream, const weir_view *host,
                             const weir_view *other)
{
    return is_pageable(stream, host) &&
           (size_of(host) <= WR_MAX_BOUNCE || !other->buffer->host_address);
}

/* Nobody waits for a short upload, so on a busy stream such would pin ever more memory. */
static weir_status upload(weir_stream *stream, const weir_view *dst, const weir_view *src)
{
    const size_t size = size_of(src);
    WR_TRY(refuse_if_captured(stream, "an upload"));
    if (size <= WR_SHORT_UPLOAD)
        return lend(stream, (loan){dst, src, .up = true});
    if (!gains_by_staging(stream, src, dst))
        return finish(stream, enqueue(stream, dst, src));
    if (size <= WR_MAX_BOUNCE && backlog + size <= WR_UPLOAD_BACKLOG)
        return lend(stream, (loan){dst, src, .up = true, .in_backlog = true});
    WR_TRY(wr_await_stream(stream)); /* Queued work may have yet to write the source. */
    return finish(stream, lend(stream, (loan){dst, src, .up = true}));
}

static weir_status download(weir_stream *stream, const weir_view *dst, const weir_view *src)
{
    WR_TRY(refuse_if_captured(stream, "a download"));
    const bool staged = gains_by_staging(stream, dst, src);
    const weir_status status = staged ? lend(stream, (loan){dst, src}) : enqueue(stream, dst, src);
    if (!staged || status != WEIR_OK)
        WR_TRY(finish(stream, status));
    return wr_observers_report(stream->device);
}

/* The caller's memory, wrapped for one call. */
typedef struct raw_side {
    weir_view view;
    bool pageable;
} raw_side;

static weir_status wrap_on_peer(weir_device *device, int ordinal, void *address, size_t size,
                                weir_buffer **out_buffer)
{
    char name[sizeof device->name];
    weir_device *peer;
    (void)snprintf(name, sizeof name, "%s:%d", device->backend->name, ordinal);
    WR_TRY(weir_device_open(name, NULL, &peer));
    const weir_status status = weir_buffer_wrap(peer, address, size, NULL, out_buffer);
    weir_device_release(peer);
    return status;
}

static weir_status wrap_rows(weir_device *device, const void *address, size_t pitch, rows size,
                             raw_side *out)
{
    weir_pointer_info info = {sizeof info};
    int64_t span;
    if (size.width > pitch)
        return wr_fail(WEIR_INVALID_ARGUMENT, "rows of %zu bytes cannot have a pitch of %zu",
                       size.width, pitch);
    if (!wr_multiply(size.height - 1, pitch, &span) || !wr_add(span, size.width, &span))
        return wr_fail(WEIR_OUT_OF_RANGE, "%zu rows with a pitch of %zu exceed an address space",
                       size.height, pitch);
    WR_TRY(weir_device_describe_pointer(device, address, &info));
    weir_buffer *buffer;
    if (info.memory == WEIR_MEMORY_DEVICE && info.ordinal != device->ordinal)
        WR_TRY(wrap_on_peer(device, info.ordinal, (void *)address, (size_t)span, &buffer));
    else
        WR_TRY(weir_buffer_wrap(device, (void *)address, (size_t)span, NULL, &buffer));
    /* The host device reaches any memory, and knows the allocations of only its own. */
    const bool unknown = wr_device_has(device, WEIR_DEVICE_HAS_HOST_MEMORY) && !info.base;
    *out = (raw_side){view_of_rows(buffer, 0, pitch, size),
                      unknown || buffer->memory == WEIR_MEMORY_PAGEABLE};
    return WEIR_OK;
}

static weir_status wrap(weir_stream *stream, const void *address, size_t pitch, rows size,
                        const char *role, raw_side *out)
{
    const weir_status status = wrap_rows(weir_stream_device(stream), address, pitch, size, out);
    return status == WEIR_OK ? WEIR_OK : wr_fail_in(status, "%s", role);
}

static weir_status copy_with_buffer(weir_stream *stream, weir_buffer *buffer, size_t offset,
                                    const void *address, size_t size, bool up)
{
    const weir_view remote = view_of_rows(buffer, offset, size, (rows){size, 1});
    raw_side host;
    WR_TRY(wr_buffer_check(buffer, offset, size, up ? WEIR_WRITE : WEIR_READ,
                           up ? "the destination" : "the source"));
    if (size == 0)
        return refuse_if_captured(stream, up ? "an upload" : "a download");
    WR_TRY(
        wrap(stream, address, size, (rows){size, 1}, up ? "the source" : "the destination", &host));
    weir_status status;
    if (!host.view.buffer->host_address)
        status = wr_fail(WEIR_INVALID_ARGUMENT, "%p is device memory, not the host's", address);
    else
        status = up ? upload(stream, &remote, &host.view) : download(stream, &host.view, &remote);
    weir_buffer_release(host.view.buffer);
    return status;
}

weir_status weir_stream_upload(weir_stream *stream, weir_buffer *dst, size_t dst_offset,
                               const void *src, size_t size)
{
    WR_REQUIRE(stream);
    if (size > 0)
        WR_REQUIRE(src);
    return copy_with_buffer(stream, dst, dst_offset, src, size, true);
}

weir_status weir_stream_download(weir_stream *stream, void *dst, weir_buffer *src,
                                 size_t src_offset, size_t size)
{
    WR_REQUIRE(stream);
    if (size > 0)
        WR_REQUIRE(dst);
    return copy_with_buffer(stream, src, src_offset, dst, size, false);
}

static weir_status copy_sides(weir_stream *stream, const raw_side *dst, const raw_side *src)
{
    if (!dst->pageable && !src->pageable)
        return enqueue(stream, &dst->view, &src->view);
    WR_TRY(refuse_if_captured(stream, "a copy by a pointer to pageable memory"));
    if (dst->pageable)
        return download(stream, &dst->view, &src->view);
    /* The host device's queued work may have yet to write memory that it knows nothing of. */
    return is_pageable(stream, &src->view)
               ? upload(stream, &dst->view, &src->view)
               : finish(stream, enqueue(stream, &dst->view, &src->view));
}

weir_status weir_stream_memcpy_2d(weir_stream *stream, void *dst, size_t dst_pitch, const void *src,
                                  size_t src_pitch, size_t width, size_t height)
{
    raw_side to;
    raw_side from = {0};
    WR_REQUIRE(stream);
    if (width == 0 || height == 0)
        return wr_stream_admit(stream);
    WR_REQUIRE(dst);
    WR_REQUIRE(src);
    WR_TRY(wrap(stream, dst, dst_pitch, (rows){width, height}, "the destination", &to));
    weir_status status = wrap(stream, src, src_pitch, (rows){width, height}, "the source", &from);
    if (status == WEIR_OK)
        status = copy_sides(stream, &to, &from);
    weir_buffer_release(to.view.buffer);
    weir_buffer_release(from.view.buffer);
    return status;
}

weir_status weir_stream_memcpy(weir_stream *stream, void *dst, const void *src, size_t size)
{
    return weir_stream_memcpy_2d(stream, dst, size, src, size, size, 1);
}

static weir_status fill_side(weir_stream *stream, const raw_side *dst, uint8_t value)
{
    if (!dst->pageable)
        return weir_stream_fill_view(stream, &dst->view, &value);
    WR_TRY(refuse_if_captured(stream, "a fill by a pointer to pageable memory"));
    WR_TRY(finish(stream, weir_stream_fill_view(stream, &dst->view, &value)));
    return wr_observers_report(weir_stream_device(stream));
}

weir_status weir_stream_memset_2d(weir_stream *stream, void *dst, size_t pitch, int value,
                                  size_t width, size_t height)
{
    raw_side to;
    WR_REQUIRE(stream);
    if (width == 0 || height == 0)
        return wr_stream_admit(stream);
    WR_REQUIRE(dst);
    WR_TRY(wrap(stream, dst, pitch, (rows){width, height}, "the destination", &to));
    const weir_status status = fill_side(stream, &to, (uint8_t)value);
    weir_buffer_release(to.view.buffer);
    return status;
}

weir_status weir_stream_memset(weir_stream *stream, void *dst, int value, size_t size)
{
    return weir_stream_memset_2d(stream, dst, size, value, size, 1);
}
