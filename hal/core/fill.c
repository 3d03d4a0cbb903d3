/* Fills: by the device where it reaches the memory, else by the host in the stream's order. */
#include "hal/base/memory.h"
#include "hal/core/buffer.h"
#include "hal/core/stream.h"
#include "hal/core/submit.h"

#include <string.h>

typedef struct fill {
    char *address;
    size_t size;
    uint32_t value; /* The pattern, repeated to 4 bytes. */
    uint32_t width;
} fill;

static weir_status fill_on_host(void *argument)
{
    const fill *work = argument;
    if (work->width == 1)
        memset(work->address, (uint8_t)work->value, work->size);
    else
        for (size_t at = 0; at < work->size; at += sizeof work->value)
            memcpy(work->address + at, &work->value, sizeof work->value);
    return WEIR_OK;
}

static weir_status enqueue_on_host(wr_submission *submission, const fill *work)
{
    fill *kept = wr_duplicate(work, 1, sizeof *work);
    if (!kept)
        return WEIR_OUT_OF_MEMORY;
    const weir_status status = wr_submit_callback(submission, fill_on_host, kept, free);
    if (status != WEIR_OK)
        free(kept);
    return status;
}

static weir_status enqueue(wr_submission *submission, weir_buffer *dst, size_t offset,
                           const fill *work, bool by_device)
{
    WR_TRY(wr_submit_keep(submission, dst));
    if (submission->observed) {
        const weir_use use = wr_use_of_range(dst, offset, work->size, WEIR_WRITE);
        wr_submit_touch(submission, &use, true);
    }
    if (!by_device)
        return work->size > 0 ? enqueue_on_host(submission, work) : WEIR_OK;
    for (size_t at = 0, size; at < work->size; at += size) {
        size = wr_buffer_extent(dst, offset + at, work->size - at);
        WR_TRY(submission->backend->fill(submission->native_device, submission->native_stream,
                                         work->address + at, size, work->value, work->width));
    }
    return WEIR_OK;
}

static weir_status submit_fill(weir_stream *stream, weir_buffer *dst, size_t offset, size_t size,
                               uint32_t value, bool needs_words)
{
    WR_TRY(wr_buffer_check(dst, offset, size, WEIR_WRITE, "the fill"));
    if (dst->memory == WEIR_MEMORY_FILE)
        return wr_fail(WEIR_UNSUPPORTED, "only weir_stream_fill_view() can fill the file \"%s\"",
                       wr_buffer_name(dst));
    const bool left_to_host = dst->memory == WEIR_MEMORY_PINNED &&
                              (stream->device->backend->flags & WEIR_BACKEND_NO_PINNED_FILLS);
    char *reached = left_to_host ? NULL : wr_buffer_address_for(dst, stream->device);
    char *base = reached ? reached : dst->host_address;
    if (!base && size > 0)
        return wr_fail(WEIR_UNSUPPORTED, "%s cannot fill \"%s\", which is in the memory of %s",
                       stream->device->name, wr_buffer_name(dst), dst->device->name);
    const bool in_words = (((uintptr_t)base + offset) | size) % sizeof value == 0;
    if (needs_words && !in_words)
        return wr_fail(WEIR_INVALID_ARGUMENT,
                       "a 32-bit fill needs an address and a size that are multiples of 4, not %zu "
                       "bytes at offset %zu from %p",
                       size, offset, (void *)base);
    const fill work = {base ? base + offset : NULL, size, value, in_words ? sizeof value : 1};
    wr_submission submission;
    WR_TRY(wr_submit_begin(&submission, stream, WR_WORK_FILL, "fill"));
    return wr_submit_end(&submission, enqueue(&submission, dst, offset, &work, reached != NULL));
}

weir_status weir_stream_zero(weir_stream *stream, weir_buffer *dst, size_t offset, size_t size)
{
    WR_REQUIRE(stream);
    return submit_fill(stream, dst, offset, size, 0, false);
}

weir_status weir_stream_fill8(weir_stream *stream, weir_buffer *dst, size_t offset, size_t size,
                              uint8_t value)
{
    WR_REQUIRE(stream);
    return submit_fill(stream, dst, offset, size, value * UINT32_C(0x01010101), false);
}

weir_status weir_stream_fill32(weir_stream *stream, weir_buffer *dst, size_t offset, size_t size,
                               uint32_t value)
{
    WR_REQUIRE(stream);
    return submit_fill(stream, dst, offset, size, value, true);
}
