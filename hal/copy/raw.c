/*
 * Copies and fills by raw pointer. Each pointer is wrapped as a buffer, and the copy is then an
 * ordinary one. What differs is when the caller may touch pageable memory again: at once. So the
 * call waits for the copy or, if that is short, goes through a pinned bounce buffer, which the
 * calling thread fills or empties itself. bounce.h does the same for the longest, on many threads.
 */
#include "hal/base/arithmetic.h"
#include "hal/base/cpu/execute.h"
#include "hal/copy/bounce.h"
#include "hal/copy/copier.h"
#include "hal/copy/tuning.h"
#include "hal/core/observer.h"
#include "hal/core/stream.h"

#include <stdio.h>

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

static weir_status take_bounce(weir_stream *stream, const weir_view *like, weir_view *out_view)
{
    *out_view = *like;
    out_view->offset = 0;
    out_view->strides[0] = like->shape[1];
    return wr_stream_scratch(stream, WEIR_MEMORY_PINNED, size_of(like), &out_view->buffer);
}

/* Both views begin where their buffers do. */
static void copy_now(const weir_view *dst, const weir_view *src)
{
    for (int64_t row = 0; row < dst->shape[0]; row++)
        wr_cpu_copy(dst->buffer->host_address + row * dst->strides[0],
                    src->buffer->host_address + row * src->strides[0], (size_t)dst->shape[1],
                    WR_STAGING_THREADS);
}

/* Tells the race checker what the calling thread does to the caller's memory. */
static void declare(const weir_stream *stream, const weir_view *host, weir_access access)
{
    WR_NOTIFY(stream->device, WR_NOTICE_HOST_USE, .use = &(weir_use){*host, access},
              .name = access == WEIR_READ ? "upload" : "download");
}

static weir_status upload_by_bounce(weir_stream *stream, const weir_view *dst, const weir_view *src)
{
    weir_view bounce;
    WR_TRY(take_bounce(stream, src, &bounce));
    declare(stream, src, WEIR_READ);
    copy_now(&bounce, src);
    const weir_status status = enqueue(stream, dst, &bounce);
    weir_buffer_release(bounce.buffer);
    return status;
}

static void leave_backlog(void *size)
{
    backlog -= (uintptr_t)size;
}

/* Nobody waits for these uploads, so on a busy stream they would pin ever more memory. */
static weir_status upload_in_backlog(weir_stream *stream, const weir_view *dst,
                                     const weir_view *src)
{
    wr_submission submission;
    WR_TRY(upload_by_bounce(stream, dst, src));
    WR_TRY(wr_order_begin(&submission, stream));
    const weir_status status =
        wr_submit_defer(&submission, leave_backlog, (void *)(uintptr_t)size_of(src));
    if (status == WEIR_OK)
        backlog += size_of(src);
    return wr_order_end(&submission, status);
}

static bool needs_staging(const weir_stream *stream, const weir_view *host)
{
    return wr_place_of(host->buffer, weir_stream_device(stream)) == WR_PAGEABLE;
}

/* Returns when the copy is done. On another thread, the handle of a per-thread stream would mean
 * another stream. */
static weir_status copy_and_wait(weir_stream *stream, const weir_view *dst, const weir_view *src,
                                 bool up)
{
    const weir_view *host = up ? src : dst;
    const weir_piece piece = {dst->buffer, dst->offset, src->buffer, src->offset, size_of(host)};
    if (!needs_staging(stream, host) || host->shape[0] != 1 || piece.size < WR_THREADED_COPY ||
        (up ? dst : src)->buffer->host_address || stream->per_thread)
        return finish(stream, enqueue(stream, dst, src));
    if (up)
        declare(stream, host, WEIR_READ);
    WR_TRY(finish(stream, wr_copy_by_threads(stream, &piece, up)));
    if (!up)
        declare(stream, host, WEIR_WRITE);
    return WEIR_OK;
}

static weir_status upload(weir_stream *stream, const weir_view *dst, const weir_view *src)
{
    const size_t size = size_of(src);
    WR_TRY(refuse_if_captured(stream, "an upload"));
    if (size <= WR_SHORT_UPLOAD)
        return upload_by_bounce(stream, dst, src);
    if (needs_staging(stream, src) && size <= WR_MAX_BOUNCE && backlog + size <= WR_UPLOAD_BACKLOG)
        return upload_in_backlog(stream, dst, src);
    return copy_and_wait(stream, dst, src, true);
}

static weir_status download_by_bounce(weir_stream *stream, const weir_view *dst,
                                      const weir_view *src)
{
    weir_view bounce;
    WR_TRY(take_bounce(stream, dst, &bounce));
    weir_status status = enqueue(stream, &bounce, src);
    if (status == WEIR_OK)
        status = wr_await_stream(stream);
    if (status == WEIR_OK) {
        declare(stream, dst, WEIR_WRITE);
        copy_now(dst, &bounce);
    }
    weir_buffer_release(bounce.buffer);
    return status;
}

static weir_status download(weir_stream *stream, const weir_view *dst, const weir_view *src)
{
    WR_TRY(refuse_if_captured(stream, "a download"));
    if (needs_staging(stream, dst) && size_of(dst) <= WR_MAX_BOUNCE)
        WR_TRY(download_by_bounce(stream, dst, src));
    else
        WR_TRY(copy_and_wait(stream, dst, src, false));
    return wr_observers_report(weir_stream_device(stream));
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
    return needs_staging(stream, &src->view)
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
