#include "tests/link/transports.h"

#include "hal/base/memory.h"
#include "hal/core/device.h"

#include <errno.h>
#include <poll.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

/* The transport has a socket of its own, so that the pair's stays free. */
typedef struct socket_transport {
    weir_device *device;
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

static weir_status enqueue(void *user, const weir_exchange *messages)
{
    socket_transport *self = user;
    return self->device->backend->callback(
        self->device->native, messages->stream, run_queued,
        wr_duplicate(&(queued_exchange){self, *messages}, 1, sizeof(queued_exchange)));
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
    close(((socket_transport *)user)->socket);
    free(user);
}

/* Rank 0 makes a pair of sockets, and passes one on. */
static int share_socket(const pairing *pair)
{
    union {
        struct cmsghdr header;
        char bytes[CMSG_SPACE(sizeof(int))];
    } control = {{CMSG_LEN(sizeof(int)), SOL_SOCKET, SCM_RIGHTS}};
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

static weir_link *new_nccl_link(const pairing *pair, const weir_link_options *options)
{
    weir_nccl_id id;
    weir_link *link;
    if (pair->rank == 0) {
        const weir_status status = weir_nccl_create_id(pair->device, &id);
        if (status == WEIR_UNAVAILABLE || status == WEIR_UNSUPPORTED)
            tap_skip("%s", weir_error_message());
        CHECK_OK(status);
        tell_peer(pair, &id, sizeof id);
    } else {
        hear_peer(pair, &id, sizeof id);
    }
    CHECK_OK(weir_link_connect_nccl(pair->device, &id, pair->rank, options, &link));
    return link;
}

weir_link *new_link(const pairing *pair, size_t staging_bytes, uint64_t timeout_ns)
{
    const weir_link_options options = {sizeof options, staging_bytes, timeout_ns};
    const bool streamed = pair->variant == STREAMED;
    weir_link *link;
    meet_peer(pair);
    if (streamed && !wr_device_has(pair->device, WEIR_DEVICE_HAS_HOST_MEMORY))
        return new_nccl_link(pair, &options);
    const socket_transport state = {pair->device, share_socket(pair)};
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
