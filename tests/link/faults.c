/* What an end tells its peer when it fails. The peer is a transport that agrees to everything. */
#include "hal/core/device.h"
#include "hal/link/header.h"
#include "tests/support/devices.h"
#include "tests/support/minimal.h"

#include <stdatomic.h>
#include <string.h>
#include <unistd.h>
#include <weir/link.h>

enum {
    SIZE = 1000,
    TIMEOUT_NS = 50000000,
    MOST_QUEUED = 8
};

typedef struct mirror mirror;

typedef struct queued_exchange {
    mirror *peer;
    weir_exchange messages;
} queued_exchange;

struct mirror {
    weir_device *device;
    wr_header last; /* That the end has sent. */
    atomic_bool aborted;
    size_t count;
    queued_exchange queued[MOST_QUEUED];
};

/* It answers a header with the same, as the receiver's. Other messages are dropped. */
static weir_status answer(void *user, const weir_exchange *messages)
{
    mirror *peer = user;
    if (messages->receive_size == 0)
        return WEIR_OK;
    memcpy(&peer->last, messages->send, sizeof peer->last);
    wr_header reply = peer->last;
    reply.role = reply.role == WR_GREETING ? WR_GREETING : WR_RECEIVING;
    reply.cause[0] = '\0';
    memcpy(messages->receive, &reply, sizeof reply);
    return WEIR_OK;
}

/* As in NCCL, an abort ends a stalled message without its bytes, and later ones may still travel.
 */
static void run_queued(void *argument)
{
    const queued_exchange *queued = argument;
    while (queued->messages.receive_size == 0 && !queued->peer->aborted)
        usleep(1000);
    (void)answer(queued->peer, &queued->messages);
}

static weir_status enqueue(void *user, const weir_exchange *messages)
{
    mirror *peer = user;
    queued_exchange *queued = &peer->queued[peer->count++ % MOST_QUEUED];
    *queued = (queued_exchange){peer, *messages};
    return peer->device->backend->callback(peer->device->native, messages->stream, run_queued,
                                           queued);
}

static void abort_queued(void *user)
{
    ((mirror *)user)->aborted = true;
}

static weir_link *new_link(mirror *peer, uint64_t flags)
{
    const weir_transport table = {sizeof table, flags, peer, flags ? enqueue : answer,
                                  .abort = abort_queued};
    const weir_link_options options = {sizeof options, 0, TIMEOUT_NS};
    weir_link *link;
    CHECK_OK(weir_link_create(peer->device, &table, &options, &link));
    return link;
}

static weir_status send_bytes(weir_stream *stream, weir_link *link, weir_buffer *buffer)
{
    const weir_view view = {buffer, 0, 1, 1, {SIZE}, {1}};
    const weir_payload payload = {sizeof payload, &view, .view_count = 1, .type = WEIR_U8};
    const weir_status status = weir_stream_send(stream, link, &payload);
    return status != WEIR_OK ? status : weir_stream_synchronize(stream);
}

static void a_trailer_tells_of_a_message_that_was_aborted(void)
{
    mirror peer = {open_device("host")};
    weir_stream *stream = new_stream(peer.device);
    weir_buffer *buffer = new_buffer(peer.device, WEIR_MEMORY_DEVICE, SIZE);
    weir_link *link = new_link(&peer, WEIR_TRANSPORT_IN_STREAM);
    CHECK_FAILS(send_bytes(stream, link, buffer), WEIR_IO_ERROR, "timed out");
    weir_link_destroy(link);
    CHECK(peer.last.sequence == 1 && peer.last.ended && strstr(peer.last.cause, "timed out"));
    weir_buffer_release(buffer);
    weir_stream_release(stream);
    weir_device_release(peer.device);
}

static void a_header_tells_of_a_lack_of_staging(void)
{
    mirror peer = {open_device("minimal")};
    weir_stream *stream = new_stream(peer.device);
    weir_buffer *buffer = new_buffer(peer.device, WEIR_MEMORY_PINNED, SIZE);
    weir_link *link = new_link(&peer, 0);
    (void)minimal_fail_call(1);
    CHECK_EQUAL(send_bytes(stream, link, buffer), WEIR_DRIVER_ERROR);
    CHECK(peer.last.sequence == 1 && !peer.last.ended && *peer.last.cause);
    CHECK_OK(send_bytes(stream, link, buffer));
    CHECK(peer.last.sequence == 2 && peer.last.ended && !*peer.last.cause);
    weir_link_destroy(link);
    weir_buffer_release(buffer);
    weir_stream_release(stream);
    weir_device_release(peer.device);
}

/* It comes last, since the device stays lost. */
static void a_header_tells_of_a_lost_device(void)
{
    mirror peer = {open_device("minimal")};
    weir_stream *stream = new_stream(peer.device);
    weir_buffer *buffer = new_buffer(peer.device, WEIR_MEMORY_PINNED, SIZE);
    weir_link *link = new_link(&peer, 0);
    (void)wr_device_note(peer.device, weir_error_set(WEIR_DEVICE_LOST, 0, "it fell off the bus"));
    CHECK_EQUAL(send_bytes(stream, link, buffer), WEIR_DEVICE_LOST);
    CHECK(peer.last.sequence == 1 && strstr(peer.last.cause, "it fell off the bus"));
    CHECK_OK(weir_stream_skip_transfer(stream, link, "giving up"));
    CHECK(peer.last.sequence == 2 && strstr(peer.last.cause, "giving up"));
    weir_link_destroy(link);
    weir_buffer_release(buffer);
    weir_stream_release(stream);
    weir_device_release(peer.device);
}

int main(void)
{
    RUN(a_trailer_tells_of_a_message_that_was_aborted);
    RUN(a_header_tells_of_a_lack_of_staging);
    RUN(a_header_tells_of_a_lost_device);
    return tap_finish();
}
