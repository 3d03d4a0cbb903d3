/* A link's life, and the checks that every transfer begins with. */
#include "hal/link/link.h"

#include "hal/base/arithmetic.h"
#include "hal/base/options.h"
#include "hal/core/callback.h"
#include "hal/core/event.h"
#include "hal/core/synchronize.h"

#include <string.h>

enum {
    MIN_STAGING_BYTES = 4096,
    /* The defaults. A blocking transport idles while the host packs the first message and unpacks
     * the last, so its messages are shorter. */
    STREAMED_STAGING_BYTES = 32 << 20,
    BLOCKING_STAGING_BYTES = 8 << 20,
    MAX_MESSAGE_SIZE = 1 << 30 /* MPI counts in an int. */
};

#define DEFAULT_TIMEOUT_NS (600 * UINT64_C(1000000000))
#define LEAST_GREETING_NS (60 * UINT64_C(1000000000)) /* NCCL connects during it. */

static bool is_streamed(const weir_link *link)
{
    return (link->transport.flags & WEIR_TRANSPORT_IN_STREAM) != 0;
}

weir_status wr_link_note(weir_link *link, weir_status status)
{
    pthread_mutex_lock(&link->lock);
    if (status != WEIR_OK && link->failure.status == WEIR_OK) {
        wr_error_save(&link->failure, status);
        pthread_cond_signal(&link->changed);
    }
    status = wr_error_raise(&link->failure);
    pthread_mutex_unlock(&link->lock);
    return status;
}

/* A blocking link needs no device to tell the peer that its device is lost. */
static weir_status check_device(const weir_link *link)
{
    const bool matters = is_streamed(link) || wr_device_is_inherited(link->device);
    return matters ? wr_device_check(link->device) : WEIR_OK;
}

weir_status weir_link_query(weir_link *link)
{
    WR_REQUIRE(link);
    WR_TRY(check_device(link));
    const weir_status status = wr_link_note(link, WEIR_OK);
    return status == WEIR_OK ? status : wr_fail_in(status, "the link is broken");
}

weir_status wr_link_judge(weir_link *link, const wr_header *ours, const wr_header *theirs)
{
    WR_TRY(wr_header_judge(ours, theirs));
    if (ours->role == WR_GREETING && !ours->ended)
        link->message_size = WR_MIN(ours->message_size, theirs->message_size);
    return WEIR_OK;
}

static void release_staging(weir_link *link)
{
    for (size_t i = 0; i < WR_LINK_BUFFERS; i++) {
        weir_buffer_release(link->staging[i].buffer);
        weir_event_release(link->staging[i].handed_over);
        link->staging[i] = (wr_link_staging){0};
    }
}

/* It is zeroed, since the gaps between types are sent as they are. */
static weir_status create_staging(wr_link_staging *staging, weir_stream *stream, weir_memory memory,
                                  size_t size)
{
    WR_TRY(weir_event_create(stream->device, 0, &staging->handed_over));
    WR_TRY(weir_buffer_allocate(stream->device, memory, size, &staging->buffer));
    WR_TRY(weir_buffer_set_name(staging->buffer, "a link's staging"));
    if (memory == WEIR_MEMORY_PINNED) /* A caller's stream may have failed, and take no work. */
        memset(weir_buffer_host_address(staging->buffer), 0, size);
    else
        WR_TRY(weir_stream_zero(stream, staging->buffer, 0, size));
    return weir_stream_record_event(stream, staging->handed_over);
}

weir_status wr_link_prepare_staging(weir_link *link, weir_stream *stream, weir_memory memory)
{
    if (link->staging->buffer && weir_buffer_device(link->staging->buffer) == stream->device)
        return WEIR_OK;
    release_staging(link);
    weir_status status = WEIR_OK;
    for (size_t i = 0; status == WEIR_OK && i < WR_LINK_BUFFERS; i++)
        status = create_staging(&link->staging[i], stream, memory, link->message_size);
    if (status != WEIR_OK)
        release_staging(link);
    return status;
}

void wr_link_release(weir_link *link)
{
    if (!wr_reference_drop(&link->references))
        return;
    pthread_cond_destroy(&link->changed);
    pthread_mutex_destroy(&link->lock);
    pthread_mutex_destroy(&link->exchanging);
    pthread_mutex_destroy(&link->turn);
    wr_device_drop(link->device);
    free(link);
}

void weir_link_destroy(weir_link *link)
{
    if (!link || wr_device_is_inherited(link->device))
        return;
    if (link->tail)
        (void)wr_event_await(link->tail, WR_FOREVER);
    if (link->watched)
        wr_watchdog_stop(link);
    if (link->transport.release)
        link->transport.release(link->transport.user);
    release_staging(link);
    weir_buffer_release(link->headers);
    weir_event_release(link->tail);
    weir_event_release(link->header_arrived);
    weir_stream_release(link->wire);
    wr_link_release(link);
}

/* With a `cause`, this end skips the transfer. */
static weir_status transfer_in_turn(weir_link *link, weir_stream *stream, const wr_payload *payload,
                                    wr_role role, const char *cause)
{
    WR_TRY(weir_link_query(link));
    wr_header header = wr_header_create(role, link->transfers, link->message_size);
    header.elements = payload->elements;
    header.digest = payload->digest;
    header.type = payload->type;
    if (cause)
        wr_header_set_cause(&header, cause);
    return (is_streamed(link) ? wr_transfer_streamed : wr_transfer_blocking)(link, stream, payload,
                                                                             &header);
}

static weir_status greet(weir_link *link)
{
    weir_stream *stream;
    const uint64_t timeout_ns = link->timeout_ns;
    WR_TRY(weir_stream_create(link->device, NULL, &stream));
    link->timeout_ns = WR_MAX(timeout_ns, LEAST_GREETING_NS);
    weir_status status = is_streamed(link) ? wr_link_prepare_wire(link, stream) : WEIR_OK;
    if (status == WEIR_OK)
        status = transfer_in_turn(link, stream, &(wr_payload){0}, WR_GREETING, NULL);
    if (status == WEIR_OK)
        status = wr_link_note(link, wr_stream_finish(stream));
    link->timeout_ns = timeout_ns;
    weir_stream_release(stream);
    return status;
}

weir_status wr_link_read_options(const weir_link_options *options, weir_link_options *out_options)
{
    WR_TRY(WR_READ_STRUCT(out_options, options));
    if (out_options->timeout_ns == 0)
        out_options->timeout_ns = DEFAULT_TIMEOUT_NS;
    if (out_options->staging_bytes > 0 && out_options->staging_bytes < MIN_STAGING_BYTES)
        return wr_fail(WEIR_INVALID_ARGUMENT, "a link needs %d bytes of staging, not %zu",
                       MIN_STAGING_BYTES, out_options->staging_bytes);
    return WEIR_OK;
}

static weir_status allocate_link(weir_device *device, const weir_transport *transport,
                                 const weir_link_options *options, weir_link **out_link)
{
    const bool streamed = (transport->flags & WEIR_TRANSPORT_IN_STREAM) != 0;
    weir_link_options chosen;
    WR_TRY(wr_refuse_in_callback("creating a link"));
    WR_TRY(wr_link_read_options(options, &chosen));
    WR_TRY(wr_check_flags(transport->flags, WEIR_TRANSPORT_IN_STREAM, "transport->flags"));
    if (!transport->exchange || (streamed && !transport->abort))
        return wr_fail(WEIR_INVALID_ARGUMENT, "the transport has no function `%s`",
                       transport->exchange ? "abort" : "exchange");
    if (chosen.staging_bytes == 0)
        chosen.staging_bytes = streamed ? STREAMED_STAGING_BYTES : BLOCKING_STAGING_BYTES;
    weir_link *link = wr_allocate(1, sizeof *link);
    if (!link)
        return WEIR_OUT_OF_MEMORY;
    atomic_init(&link->references, 1);
    link->device = weir_device_retain(device);
    link->transport = *transport;
    link->timeout_ns = chosen.timeout_ns;
    link->message_size = WR_MIN(chosen.staging_bytes / WR_LINK_BUFFERS, MAX_MESSAGE_SIZE) /
                         WR_MESSAGE_ALIGNMENT * WR_MESSAGE_ALIGNMENT;
    pthread_mutex_init(&link->turn, NULL);
    pthread_mutex_init(&link->exchanging, NULL);
    pthread_mutex_init(&link->lock, NULL);
    wr_condition_init(&link->changed);
    *out_link = link;
    return WEIR_OK;
}

weir_status weir_link_create(weir_device *device, const weir_transport *transport,
                             const weir_link_options *options, weir_link **out_link)
{
    weir_transport table;
    weir_link *link = NULL;
    wr_error outcome;
    WR_REQUIRE(device);
    WR_REQUIRE(transport);
    WR_REQUIRE(out_link);
    WR_TRY(WR_READ_STRUCT(&table, transport));
    const weir_status status = allocate_link(device, &table, options, &link);
    wr_error_save(&outcome, status == WEIR_OK ? greet(link) : status);
    if (outcome.status == WEIR_OK)
        *out_link = link;
    else if (link)
        weir_link_destroy(link);
    else if (table.release)
        table.release(table.user);
    return wr_error_raise(&outcome);
}

/* A stream that has failed, or whose driver fails, is not refused. Its transfer counts, or the
 * ends would lose step. */
static weir_status check_stream(const weir_link *link, weir_stream *stream)
{
    uint64_t capture;
    WR_TRY(wr_refuse_in_callback("a transfer"));
    WR_TRY(check_device(link));
    if (is_streamed(link) && stream->device != link->device)
        return wr_fail(WEIR_INVALID_ARGUMENT, "the link serves streams of %s, not of %s",
                       link->device->name, stream->device->name);
    const weir_status status = wr_stream_capture(stream, &capture);
    if (status != WEIR_OK) /* That status is of a capture, or of a fork. */
        return status == WEIR_FAILED_PRECONDITION ? status : WEIR_OK;
    return capture == 0 ? WEIR_OK : wr_refuse_capture(stream, "a transfer over a link");
}

static weir_status take_turn(weir_link *link, weir_stream *stream, const wr_payload *payload,
                             wr_role role, const char *cause)
{
    pthread_mutex_lock(&link->turn);
    const weir_status status = transfer_in_turn(link, stream, payload, role, cause);
    pthread_mutex_unlock(&link->turn);
    return status;
}

/* Such a transfer always fails, so its result says nothing. The caller's stream may take no work,
 * so the wire stands in for it. */
static void skip(weir_link *link, weir_stream *stream, const char *cause)
{
    (void)take_turn(link, is_streamed(link) ? link->wire : stream, &(wr_payload){0}, WR_SENDING,
                    cause);
}

/* Counts a transfer that cannot begin through no fault of its arguments, and raises why again. */
static weir_status skip_for(weir_link *link, weir_stream *stream, weir_status status)
{
    wr_error cause;
    wr_error_save(&cause, status);
    skip(link, stream, cause.message);
    return wr_error_raise(&cause);
}

static weir_status transfer(weir_stream *stream, weir_link *link, const weir_payload *asked,
                            wr_role role)
{
    wr_payload payload;
    WR_TRY(check_stream(link, stream));
    WR_TRY(weir_link_query(link));
    weir_status status = wr_payload_read(asked, role == WR_RECEIVING, &payload);
    if (status == WEIR_OK) {
        status = wr_stream_admit(stream);
        status = status == WEIR_OK ? take_turn(link, stream, &payload, role, NULL)
                                   : skip_for(link, stream, status);
    } else if (status == WEIR_DEVICE_LOST || status == WEIR_OUT_OF_MEMORY) {
        status = skip_for(link, stream, status);
    }
    wr_payload_free(&payload);
    return status;
}

weir_status weir_stream_send(weir_stream *stream, weir_link *link, const weir_payload *src)
{
    WR_REQUIRE(stream);
    WR_REQUIRE(link);
    WR_REQUIRE(src);
    return transfer(stream, link, src, WR_SENDING);
}

weir_status weir_stream_receive(weir_stream *stream, weir_link *link, const weir_payload *dst)
{
    WR_REQUIRE(stream);
    WR_REQUIRE(link);
    WR_REQUIRE(dst);
    return transfer(stream, link, dst, WR_RECEIVING);
}

weir_status weir_stream_skip_transfer(weir_stream *stream, weir_link *link, const char *cause)
{
    WR_REQUIRE(stream);
    WR_REQUIRE(link);
    WR_REQUIRE(cause);
    wr_header kept; /* `cause` may be this thread's message, which the checks can overwrite. */
    wr_header_set_cause(&kept, cause);
    WR_TRY(check_stream(link, stream));
    WR_TRY(weir_link_query(link));
    skip(link, stream, kept.cause);
    return is_streamed(link) ? WEIR_OK : weir_link_query(link);
}
