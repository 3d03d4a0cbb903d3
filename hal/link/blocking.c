/*
 * A transfer over a transport that blocks. The calling thread moves one message while the caller's
 * stream packs the next, or unpacks the last. If the stream's work fails, the remaining messages
 * still travel, so that the trailer can tell the peer why and the ends stay in step.
 */
#include "hal/link/link.h"

#include "hal/base/arithmetic.h"
#include "hal/core/buffer.h"
#include "hal/core/event.h"
#include "hal/core/observer.h"
#include "hal/core/synchronize.h"

typedef struct blocking_transfer {
    weir_link *link;
    weir_stream *stream;
    const wr_payload *payload;
    wr_error failure; /* The first at this end. */
} blocking_transfer;

static void note(blocking_transfer *work, weir_status status)
{
    if (status != WEIR_OK && work->failure.status == WEIR_OK)
        wr_error_save(&work->failure, status);
}

static weir_status exchange(weir_link *link, const weir_exchange *messages)
{
    return wr_link_note(link, link->transport.exchange(link->transport.user, messages));
}

static weir_status compare(weir_link *link, const wr_header *ours)
{
    wr_header theirs = {0};
    WR_TRY(exchange(link, &(weir_exchange){ours, sizeof *ours, &theirs, sizeof theirs}));
    const weir_status status = wr_link_judge(link, ours, &theirs);
    return status == WEIR_MALFORMED ? wr_link_note(link, status) : status;
}

static wr_link_staging *staging_for(const blocking_transfer *work, size_t offset)
{
    return &work->link->staging[offset / work->link->message_size % WR_LINK_BUFFERS];
}

/* The message at `offset`: in the caller's memory if the transport can use that, else in staging.
 */
static wr_message locate(const blocking_transfer *work, size_t offset)
{
    const size_t size = WR_MIN(work->link->message_size, work->payload->size - offset);
    const wr_message own = wr_payload_in_place(work->payload, offset, size);
    if (own.buffer && own.buffer->host_address && own.buffer->memory != WEIR_MEMORY_MANAGED &&
        work->failure.status == WEIR_OK)
        return own;
    return (wr_message){staging_for(work, offset)->buffer, 0, size};
}

/* Enqueues the stream's share of a message, if it has one, and marks the point after that. */
static void hand_over(blocking_transfer *work, size_t offset)
{
    const wr_link_staging *staging = staging_for(work, offset);
    const wr_message message = locate(work, offset);
    if (message.buffer == staging->buffer && work->failure.status == WEIR_OK)
        note(work, wr_payload_copy(work->payload, work->stream, offset, message.size,
                                   staging->buffer, NULL));
    note(work, weir_stream_record_event(work->stream, staging->handed_over));
}

/* Tells the observers of what the calling thread has done since its last such call, as work that
 * the wire has just finished. */
static void show(blocking_transfer *work, const weir_use *uses, size_t count)
{
    weir_stream *wire = work->link->wire;
    if (!wire)
        return;
    note(work,
         weir_stream_record_use(wire, work->payload->receiving ? "receive" : "send", uses, count));
    note(work, wr_stream_finish(wire));
}

/* Waits until the stream has done with a message's memory, and has the transport move it. */
static weir_status carry(blocking_transfer *work, size_t offset)
{
    const bool receiving = work->payload->receiving;
    note(work, wr_event_await(staging_for(work, offset)->handed_over, WR_FOREVER));
    const wr_message message = locate(work, offset);
    const weir_use use = wr_use_of_range(message.buffer, message.offset, message.size,
                                         receiving ? WEIR_WRITE : WEIR_READ);
    char *bytes = message.buffer->host_address + message.offset;
    show(work, NULL, 0);
    WR_TRY(exchange(work->link,
                    receiving ? &(weir_exchange){.receive = bytes, .receive_size = message.size}
                              : &(weir_exchange){bytes, message.size}));
    show(work, &use, 1);
    return WEIR_OK;
}

static weir_status send_messages(blocking_transfer *work)
{
    const size_t step = work->link->message_size;
    hand_over(work, 0);
    for (size_t offset = 0; offset < work->payload->size; offset += step) {
        if (offset + step < work->payload->size)
            hand_over(work, offset + step);
        WR_TRY(carry(work, offset));
    }
    return WEIR_OK;
}

static weir_status receive_messages(blocking_transfer *work)
{
    for (size_t offset = 0; offset < work->payload->size; offset += work->link->message_size) {
        const bool staged = locate(work, offset).buffer == staging_for(work, offset)->buffer;
        if (!staged)
            hand_over(work, offset);
        WR_TRY(carry(work, offset));
        if (staged)
            hand_over(work, offset);
    }
    return WEIR_OK;
}

static weir_status prepare_wire(weir_link *link, weir_device *device)
{
    const weir_stream_options options = {sizeof options, "link"};
    if (link->wire && link->wire->device == device)
        return WEIR_OK;
    weir_stream_release(link->wire);
    link->wire = NULL;
    return wr_device_is_observed(device) ? weir_stream_create(device, &options, &link->wire)
                                         : WEIR_OK;
}

/* The events may be from an earlier transfer, and carry its failure. */
static weir_status prepare(weir_link *link, weir_stream *stream)
{
    WR_TRY(prepare_wire(link, stream->device));
    WR_TRY(wr_link_prepare_staging(link, stream, WEIR_MEMORY_PINNED));
    for (size_t i = 0; i < WR_LINK_BUFFERS; i++) {
        (void)wr_event_await(link->staging[i].handed_over, WR_FOREVER);
        WR_TRY(weir_stream_record_event(stream, link->staging[i].handed_over));
    }
    return WEIR_OK;
}

weir_status wr_transfer_blocking(weir_link *link, weir_stream *stream, const wr_payload *payload,
                                 const wr_header *header)
{
    blocking_transfer work = {link, stream, payload};
    wr_header opening = *header;
    if (payload->size > 0)
        note(&work, prepare(link, stream));
    if (work.failure.status != WEIR_OK)
        wr_header_set_cause(&opening, work.failure.message);
    link->transfers++;
    note(&work, compare(link, &opening));
    WR_TRY(wr_error_raise(&work.failure));
    if (payload->size > 0)
        note(&work, (payload->receiving ? receive_messages : send_messages)(&work));
    note(&work, wr_stream_finish(stream));
    WR_TRY(wr_link_note(link, WEIR_OK));
    const bool failed = work.failure.status != WEIR_OK;
    const wr_header trailer = wr_header_end(header, failed ? work.failure.message : NULL);
    note(&work, compare(link, &trailer));
    return wr_error_raise(&work.failure);
}
