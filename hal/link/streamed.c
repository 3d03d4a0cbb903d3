/*
 * A transfer over a transport that enqueues, such as NCCL. The caller's stream packs or unpacks,
 * and the link's own stream, the wire, carries the messages.
 *
 * All of it is enqueued before the peer's header is known. So a brief callback judges that header
 * when it has arrived, and sets the gate: the page table through which every unpacking copy reads
 * staging. A closed gate makes those copies skip everything. The queued messages may not match the
 * peer's then, so any failure breaks the link, and the watchdog has the transport drop them. A last
 * callback latches the outcome on the caller's stream. No callback waits for anything.
 */
#include "hal/link/link.h"

#include "hal/base/arithmetic.h"
#include "hal/core/buffer.h"
#include "hal/core/cache.h"
#include "hal/core/event.h"
#include "hal/core/hold.h"

#include <string.h>

/* A transfer has one in pinned memory, and the link one on the device. */
typedef struct mailbox {
    wr_header ours;
    wr_header theirs;
    int32_t gate;
} mailbox;

/* What a transfer's callbacks share. */
typedef struct streamed_transfer {
    wr_references references;
    weir_link *link;
    weir_buffer *pinned;
    mailbox *mail;
    wr_failure_state *failure; /* Of the caller's stream, */
    uint64_t position;         /* up to the end of the packing or unpacking. */
} streamed_transfer;

static void release_transfer(void *argument)
{
    streamed_transfer *work = argument;
    if (!wr_reference_drop(&work->references))
        return;
    wr_lock();
    wr_hold_end(work->link->device);
    wr_unlock();
    wr_failure_state_release(work->failure);
    weir_buffer_release(work->pinned);
    wr_link_release(work->link);
    free(work);
}

/* A free would wait for the peer, and stall the calls that the peer may be waiting for. So the
 * transfer counts as a hold. */
static weir_status create_transfer(weir_link *link, const wr_header *header,
                                   streamed_transfer **out_work)
{
    streamed_transfer *work = wr_allocate(1, sizeof *work);
    const weir_status status = work ? wr_cache_allocate_idle(link->device, WEIR_MEMORY_PINNED,
                                                             sizeof(mailbox), &work->pinned)
                                    : WEIR_OUT_OF_MEMORY;
    if (status != WEIR_OK) {
        free(work);
        return status;
    }
    atomic_init(&work->references, 1);
    wr_reference_add(&link->references);
    work->link = link;
    work->mail = (mailbox *)(void *)work->pinned->host_address;
    *work->mail = (mailbox){*header, .gate = -1};
    wr_lock();
    wr_hold_begin(link->device);
    wr_unlock();
    *out_work = work;
    return WEIR_OK;
}

static weir_status begin(void *argument)
{
    const streamed_transfer *work = argument;
    wr_watchdog_set(work->link, true);
    return WEIR_OK;
}

static weir_status judge(const streamed_transfer *work)
{
    return wr_link_note(work->link,
                        wr_link_judge(work->link, &work->mail->ours, &work->mail->theirs));
}

static weir_status set_gate(void *argument)
{
    const streamed_transfer *work = argument;
    work->mail->gate = judge(work) == WEIR_OK ? 0 : -1;
    return WEIR_OK;
}

static weir_status write_trailer(void *argument)
{
    const streamed_transfer *work = argument;
    const weir_status status =
        wr_link_note(work->link, wr_failure_up_to(work->failure, work->position));
    work->mail->ours =
        wr_header_end(&work->mail->ours, status == WEIR_OK ? NULL : weir_error_message());
    return WEIR_OK;
}

static weir_status conclude(void *argument)
{
    const streamed_transfer *work = argument;
    wr_watchdog_set(work->link, false);
    return judge(work);
}

static weir_status call(streamed_transfer *work, weir_stream *stream, const char *name,
                        weir_callback_fn function)
{
    wr_submission submission;
    WR_TRY(wr_submit_begin(&submission, stream, WR_WORK_CALLBACK, name));
    if (function == write_trailer) {
        work->failure = wr_failure_state_retain(stream->failure);
        work->position = submission.position;
    }
    wr_reference_add(&work->references);
    const weir_status status =
        wr_submit_brief_callback(&submission, function, work, release_transfer);
    if (status != WEIR_OK)
        (void)wr_reference_drop(&work->references);
    return wr_submit_end(&submission, status);
}

/* Notes that the submission uses a message, which may be none, and gives its address. */
static weir_status use_message(wr_submission *submission, const wr_message *message,
                               weir_access access, void **out_address)
{
    if (message->size == 0)
        return WEIR_OK;
    const weir_use use = wr_use_of_range(message->buffer, message->offset, message->size, access);
    *out_address = message->buffer->device_address + message->offset;
    return wr_submit_uses(submission, &use, 1);
}

static weir_status submit_exchange(weir_link *link, wr_submission *submission,
                                   const wr_message *out, const wr_message *in)
{
    void *send = NULL;
    void *receive = NULL;
    WR_TRY(use_message(submission, out, WEIR_READ, &send));
    WR_TRY(use_message(submission, in, WEIR_WRITE, &receive));
    const weir_exchange messages = {send, out->size, receive, in->size, submission->native_stream};
    pthread_mutex_lock(&link->exchanging);
    weir_status status = wr_link_note(link, WEIR_OK);
    if (status == WEIR_OK)
        status = link->transport.exchange(link->transport.user, &messages);
    pthread_mutex_unlock(&link->exchanging);
    return status;
}

static weir_status exchange(weir_link *link, const char *name, wr_message out, wr_message in)
{
    wr_submission submission;
    WR_TRY(wr_submit_begin(&submission, link->wire, WR_WORK_COPY, name));
    return wr_submit_end(&submission, submit_exchange(link, &submission, &out, &in));
}

static weir_status exchange_headers(const streamed_transfer *work)
{
    weir_link *link = work->link;
    const size_t theirs = offsetof(mailbox, theirs);
    WR_TRY(weir_stream_copy(link->wire, link->headers, 0, work->pinned, 0, WR_HEADER_SIZE));
    WR_TRY(exchange(link, "exchange headers", (wr_message){link->headers, 0, WR_HEADER_SIZE},
                    (wr_message){link->headers, theirs, WR_HEADER_SIZE}));
    return weir_stream_copy(link->wire, work->pinned, theirs, link->headers, theirs,
                            WR_HEADER_SIZE);
}

static weir_status send_message(weir_link *link, weir_stream *stream, const wr_payload *payload,
                                size_t offset, size_t step)
{
    const wr_link_staging *staging = &link->staging[offset / step % WR_LINK_BUFFERS];
    const size_t size = WR_MIN(step, payload->size - offset);
    const wr_message own = wr_payload_in_place(payload, offset, size);
    if (own.buffer && own.buffer->device == link->device &&
        own.buffer->memory == WEIR_MEMORY_DEVICE)
        return exchange(link, "send", own, (wr_message){0});
    WR_TRY(weir_stream_wait_event(stream, staging->handed_over));
    WR_TRY(wr_payload_copy(payload, stream, offset, size, staging->buffer, NULL));
    WR_TRY(weir_stream_wait_stream(link->wire, stream));
    WR_TRY(exchange(link, "send", (wr_message){staging->buffer, 0, size}, (wr_message){0}));
    return weir_stream_record_event(link->wire, staging->handed_over);
}

static weir_status receive_message(weir_link *link, weir_stream *stream, const wr_payload *payload,
                                   size_t offset, size_t step)
{
    const wr_link_staging *staging = &link->staging[offset / step % WR_LINK_BUFFERS];
    const size_t size = WR_MIN(step, payload->size - offset);
    const weir_page_table gate = {
        .buffer = link->headers, .offset = offsetof(mailbox, gate), .type = WEIR_S32};
    WR_TRY(weir_stream_wait_event(link->wire, staging->handed_over));
    WR_TRY(exchange(link, "receive", (wr_message){0}, (wr_message){staging->buffer, 0, size}));
    WR_TRY(weir_stream_wait_stream(stream, link->wire));
    WR_TRY(wr_payload_copy(payload, stream, offset, size, staging->buffer, &gate));
    return weir_stream_record_event(stream, staging->handed_over);
}

static weir_status open_transfer(streamed_transfer *work, weir_stream *stream)
{
    weir_link *link = work->link;
    WR_TRY(weir_stream_wait_event(stream, link->tail));
    WR_TRY(weir_stream_wait_stream(link->wire, stream));
    WR_TRY(call(work, link->wire, "begin transfer", begin));
    WR_TRY(exchange_headers(work));
    return weir_stream_record_event(link->wire, link->header_arrived);
}

/* It is on the caller's stream, so that the wire goes on to the first message meanwhile. */
static weir_status compare_headers(streamed_transfer *work, weir_stream *stream)
{
    WR_TRY(weir_stream_wait_event(stream, work->link->header_arrived));
    return call(work, stream, "compare headers", set_gate);
}

/* The sender has no use for the gate, so its first message is packed while the headers travel. */
static weir_status send_messages(streamed_transfer *work, weir_stream *stream,
                                 const wr_payload *payload, size_t step)
{
    if (payload->size > 0)
        WR_TRY(send_message(work->link, stream, payload, 0, step));
    WR_TRY(compare_headers(work, stream));
    for (size_t offset = step; offset < payload->size; offset += step)
        WR_TRY(send_message(work->link, stream, payload, offset, step));
    return WEIR_OK;
}

static weir_status receive_messages(streamed_transfer *work, weir_stream *stream,
                                    const wr_payload *payload, size_t step)
{
    const size_t gate = offsetof(mailbox, gate);
    WR_TRY(compare_headers(work, stream));
    WR_TRY(weir_stream_copy(stream, work->link->headers, gate, work->pinned, gate,
                            sizeof work->mail->gate));
    for (size_t offset = 0; offset < payload->size; offset += step)
        WR_TRY(receive_message(work->link, stream, payload, offset, step));
    return WEIR_OK;
}

/* The trailer is written after the last message, since an abort may end that without its bytes. */
static weir_status close_transfer(streamed_transfer *work, weir_stream *stream, const char *name)
{
    weir_link *link = work->link;
    WR_TRY(weir_stream_wait_stream(stream, link->wire));
    WR_TRY(call(work, stream, "write trailer", write_trailer));
    WR_TRY(weir_stream_wait_stream(link->wire, stream));
    WR_TRY(exchange_headers(work));
    WR_TRY(weir_stream_wait_stream(stream, link->wire));
    WR_TRY(call(work, stream, name, conclude));
    return weir_stream_record_event(stream, link->tail);
}

static weir_status enqueue_transfer(streamed_transfer *work, weir_stream *stream,
                                    const wr_payload *payload, size_t step)
{
    WR_TRY(open_transfer(work, stream));
    WR_TRY((payload->receiving ? receive_messages : send_messages)(work, stream, payload, step));
    return close_transfer(work, stream, payload->receiving ? "receive" : "send");
}

weir_status wr_transfer_streamed(weir_link *link, weir_stream *stream, const wr_payload *payload,
                                 const wr_header *header)
{
    streamed_transfer *work;
    weir_status status = create_transfer(link, header, &work);
    if (status != WEIR_OK)
        return wr_link_note(link, status);
    link->transfers++;
    status = enqueue_transfer(work, stream, payload, header->message_size);
    if (status != WEIR_OK) {
        /* The wire may be reading the caller's memory. */
        (void)wr_link_note(link, status);
        (void)weir_stream_wait_stream(stream, link->wire);
        (void)weir_stream_record_event(stream, link->tail);
    }
    release_transfer(work);
    return status == WEIR_OK ? status : wr_link_note(link, status);
}

weir_status wr_link_prepare_wire(weir_link *link, weir_stream *stream)
{
    const weir_stream_options options = {sizeof options, "link", WEIR_PRIORITY_HIGHEST};
    WR_TRY(weir_stream_create(link->device, &options, &link->wire));
    link->wire->serves_peer = true; /* The caller's streams report its failures. */
    WR_TRY(weir_event_create(link->device, 0, &link->tail));
    WR_TRY(weir_event_create(link->device, 0, &link->header_arrived));
    WR_TRY(weir_buffer_allocate(link->device, WEIR_MEMORY_DEVICE, sizeof(mailbox), &link->headers));
    WR_TRY(weir_stream_zero(stream, link->headers, 0, sizeof(mailbox)));
    WR_TRY(wr_link_prepare_staging(link, stream, WEIR_MEMORY_DEVICE));
    return wr_watchdog_start(link);
}
