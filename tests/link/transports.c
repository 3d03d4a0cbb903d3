#include "tests/link/transports.h"

#include "hal/base/memory.h"
#include "hal/core/device.h"

#include <errno.h>
#include <poll.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

enum {
    MOST_TEST_MESSAGE = 4096
};

/* The transport has a socket of its own, so that the pair's stays free. */
typedef struct socket_transport {
    weir_device *device;
    weir_buffer *pinned;
    int socket;
    atomic_bool failed;
    atomic_bool aborted;
} socket_transport;

typedef struct queued_exchange {
    socket_transport *over;
    weir_exchange messages;
} queued_exchange;

/* A message in both directions is short, and fits in the socket. */
static weir_status exchange(void *user, const weir_exchange *messages)
{
    const socket_transport *self = user;
    if ((messages->send_size == 0 || send(self->socket, messages->send, messages->send_size,
                                          MSG_NOSIGNAL) == (ssize_t)messages->send_size) &&
        (messages->receive_size == 0 ||
         recv(self->socket, messages->receive, messages->receive_size, MSG_WAITALL) ==
             (ssize_t)messages->receive_size))
        return WEIR_OK;
    return weir_error_set(WEIR_IO_ERROR, ECONNRESET, "the remote process has gone");
}

static void run_queued(void *argument)
{
    queued_exchange *queued = argument;
    socket_transport *over = queued->over;
    if (exchange(over, &queued->messages) != WEIR_OK)
        over->failed = true;
    while (over->failed && !over->aborted)
        poll(NULL, 0, 1);
    free(queued);
}

/* The callback cannot reach device memory, so both messages pass through pinned memory. */
static weir_status enqueue(void *user, const weir_exchange *messages)
{
    socket_transport *self = user;
    const weir_backend *backend = self->device->backend;
    void *device = self->device->native;
    char *out = weir_buffer_host_address(self->pinned);
    char *in = out + MOST_TEST_MESSAGE;
    const queued_exchange queued = {self, {out, messages->send_size, in, messages->receive_size}};
    if (messages->send_size > 0)
        WR_TRY(backend->copy(device, messages->stream, WEIR_DEVICE_TO_HOST, out, messages->send,
                             messages->send_size));
    WR_TRY(backend->callback(device, messages->stream, run_queued,
                             wr_duplicate(&queued, 1, sizeof queued)));
    if (messages->receive_size == 0)
        return WEIR_OK;
    return backend->copy(device, messages->stream, WEIR_HOST_TO_DEVICE, messages->receive, in,
                         messages->receive_size);
}

static weir_status check(void *user)
{
    return ((socket_transport *)user)->failed
               ? weir_error_set(WEIR_DRIVER_ERROR, 0, "the remote process has gone")
               : WEIR_OK;
}

static void abort_queued(void *user)
{
    socket_transport *self = user;
    self->aborted = true;
    shutdown(self->socket, SHUT_RDWR);
}

static void release(void *user)
{
    socket_transport *self = user;
    close(self->socket);
    weir_buffer_release(self->pinned);
    free(self);
}

/* Rank 0 makes a pair of sockets, and passes one on. */
static int share_socket(const pairing *pair)
{
    union {
        struct cmsghdr header;
        char bytes[CMSG_SPACE(sizeof(int))];
    } control = {
        {.cmsg_len = CMSG_LEN(sizeof(int)), .cmsg_level = SOL_SOCKET, .cmsg_type = SCM_RIGHTS}};
    struct msghdr message = {.msg_iov = &(struct iovec){&(char){0}, 1},
                             .msg_iovlen = 1,
                             .msg_control = &control,
                             .msg_controllen = sizeof control};
    int ends[2];
    if (pair->rank == 1) {
        CHECK_EQUAL(recvmsg(pair->socket, &message, 0), 1);
        memcpy(ends, control.bytes + CMSG_LEN(0), sizeof *ends);
        return ends[0];
    }
    CHECK(socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) == 0);
    memcpy(control.bytes + CMSG_LEN(0), &ends[1], sizeof *ends);
    CHECK_EQUAL(sendmsg(pair->socket, &message, 0), 1);
    close(ends[1]);
    return ends[0];
}

/* Gives NULL if the device has no such library. */
static weir_link *new_nccl_link(const pairing *pair, const weir_link_options *options)
{
    struct {
        weir_status status;
        weir_nccl_id id;
    } offer = {0};
    weir_link *link;
    if (pair->rank == 0) {
        offer.status = weir_nccl_create_id(pair->device, &offer.id);
        tell_peer(pair, &offer, sizeof offer);
    } else {
        hear_peer(pair, &offer, sizeof offer);
    }
    if (offer.status == WEIR_UNAVAILABLE || offer.status == WEIR_UNSUPPORTED)
        return NULL;
    CHECK_OK(offer.status);
    CHECK_OK(weir_link_connect_nccl(pair->device, &offer.id, pair->rank, options, &link));
    return link;
}

weir_link *new_link(const pairing *pair, size_t staging_bytes, uint64_t timeout_ns)
{
    const weir_link_options options = {sizeof options, staging_bytes, timeout_ns};
    const bool streamed = pair->variant == STREAMED;
    meet_peer(pair);
    weir_link *link = streamed ? new_nccl_link(pair, &options) : NULL;
    if (streamed && pair->rank == 0 && pair->device->backend->nccl_library)
        printf("# over %s\n", link ? pair->device->backend->nccl_library : "a socket");
    if (link)
        return link;
    const socket_transport state = {
        pair->device, new_buffer(pair->device, WEIR_MEMORY_PINNED, 2 * (size_t)MOST_TEST_MESSAGE),
        share_socket(pair)};
    const weir_transport table = {sizeof table,
                                  streamed ? WEIR_TRANSPORT_IN_STREAM : 0,
                                  wr_duplicate(&state, 1, sizeof state),
                                  streamed ? enqueue : exchange,
                                  check,
                                  abort_queued,
                                  release};
    CHECK_OK(weir_link_create(pair->device, &table, &options, &link));
    return link;
}
