/*
 * NCCL for two ranks, over a stand-in driver and a local socket. As in the real one, a message is a
 * kernel that waits for the peer, the first message of a communicator makes the host wait for it,
 * after an error kernels wait until the communicator is aborted, and the end of a communicator
 * frees memory, and so waits for the kernels of all others.
 */
#include "hal/link/nccl.h"
#include "tests/drivers/stand_in/controls.h"

#include <dlfcn.h>
#include <errno.h>
#include <poll.h>
#include <stdatomic.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#ifndef DRIVER
#define DRIVER "libcuda.so.1"
#endif

enum {
    SYSTEM_ERROR = 2,
    INVALID_USAGE = 5,
    REMOTE_ERROR = 6,
    NAP_MS = 1,
    CONNECT_TRIES = 20000
};

typedef struct unique_id {
    char name[128];
} unique_id;

typedef struct communicator {
    int socket, rank, ordinal;
    bool connected;
    atomic_uint error;
    atomic_bool aborted;
} communicator;

typedef struct kernel {
    communicator *over;
    void *stream;
    const void *send;
    size_t send_size;
    void *receive;
    size_t receive_size;
} kernel;

#define DECLARE(name, result, ...) __attribute__((visibility("default"))) result name(__VA_ARGS__);
WR_NCCL_FUNCTIONS(DECLARE, communicator *, void *, unique_id, unsigned, unsigned)

static _Thread_local kernel group;
static atomic_int kernels;

static const stand_in_controls *driver(void)
{
    return dlsym(dlopen(DRIVER, RTLD_NOW), "stand_in");
}

static bool move(communicator *over, bool out, void *bytes, size_t size)
{
    for (size_t done = 0; done < size && !over->aborted && over->error == 0;) {
        if (poll(&(struct pollfd){over->socket, out ? POLLOUT : POLLIN}, 1, NAP_MS) <= 0)
            continue;
        char *rest = (char *)bytes + done;
        const ssize_t moved =
            out ? send(over->socket, rest, size - done, MSG_DONTWAIT | MSG_NOSIGNAL)
                : recv(over->socket, rest, size - done, MSG_DONTWAIT);
        if (moved > 0)
            done += (size_t)moved;
        else if (moved == 0 || errno != EAGAIN)
            over->error = REMOTE_ERROR;
    }
    return !over->aborted && over->error == 0;
}

static void run_kernel(void *argument)
{
    kernel *work = argument;
    communicator *over = work->over;
    size_t size = 0;
    if (work->send && move(over, true, &work->send_size, sizeof size))
        move(over, true, driver()->device_bytes(work->send, work->send_size), work->send_size);
    if (work->receive && move(over, false, &size, sizeof size)) {
        if (size != work->receive_size)
            over->error = INVALID_USAGE;
        move(over, false, driver()->device_bytes(work->receive, work->receive_size), size);
    }
    while (over->error != 0 && !over->aborted)
        poll(NULL, 0, NAP_MS);
    kernels--;
    free(work);
}

unsigned ncclGetUniqueId(unique_id *out)
{
    static atomic_int count;
    snprintf(out->name, sizeof out->name, "stand-in-nccl-%d-%d", getpid(), count++);
    return 0;
}

static int join(const unique_id *id, int rank)
{
    struct sockaddr_un address = {AF_UNIX};
    const struct sockaddr *name = (const struct sockaddr *)&address;
    const int first = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
    int joined = -1;
    memcpy(address.sun_path + 1, id->name, strnlen(id->name, sizeof address.sun_path - 1));
    if (rank == 0 && bind(first, name, sizeof address) == 0 && listen(first, 1) == 0 &&
        poll(&(struct pollfd){first, POLLIN}, 1, CONNECT_TRIES * NAP_MS) == 1)
        joined = accept4(first, NULL, NULL, SOCK_CLOEXEC);
    for (int i = 0; rank == 1 && i < CONNECT_TRIES; i++, poll(NULL, 0, NAP_MS))
        if (connect(first, name, sizeof address) == 0)
            return first;
    close(first);
    return joined;
}

unsigned ncclCommInitRank(communicator **out, int ranks, unique_id id, int rank)
{
    int ordinal = -1;
    if (ranks != 2 || driver()->get_device(&ordinal) != RESULT_OK || ordinal < 0)
        return INVALID_USAGE;
    const int joined = join(&id, rank);
    if (joined < 0 || !(*out = calloc(1, sizeof **out)))
        return SYSTEM_ERROR;
    **out = (communicator){joined, rank, ordinal};
    return 0;
}

unsigned ncclCommDestroy(communicator *ended)
{
    while (kernels > 0)
        poll(NULL, 0, NAP_MS);
    close(ended->socket);
    free(ended);
    return 0;
}

unsigned ncclCommAbort(communicator *ended)
{
    ended->aborted = true;
    return ncclCommDestroy(ended);
}

unsigned ncclCommCount(communicator *asked, int *out)
{
    (void)asked;
    *out = 2;
    return 0;
}

unsigned ncclCommCuDevice(communicator *asked, int *out)
{
    *out = asked->ordinal;
    return 0;
}

unsigned ncclCommUserRank(communicator *asked, int *out)
{
    *out = asked->rank;
    return 0;
}

unsigned ncclCommGetAsyncError(communicator *asked, unsigned *out)
{
    *out = asked->error;
    return 0;
}

const char *ncclGetErrorString(unsigned result)
{
    return result == REMOTE_ERROR ? "remote process exited or there was a network error"
                                  : "simulated error";
}

const char *ncclGetLastError(communicator *asked)
{
    (void)asked;
    return "";
}

unsigned ncclGroupStart(void)
{
    group = (kernel){0};
    return 0;
}

static unsigned add_to_group(unsigned type, int peer, communicator *over, void *stream)
{
    group.over = over;
    group.stream = stream;
    return type == WR_NCCL_BYTE && peer == 1 - over->rank ? 0 : INVALID_USAGE;
}

unsigned ncclSend(const void *bytes, size_t count, unsigned type, int peer, communicator *over,
                  void *stream)
{
    group.send = bytes;
    group.send_size = count;
    return add_to_group(type, peer, over, stream);
}

unsigned ncclRecv(void *bytes, size_t count, unsigned type, int peer, communicator *over,
                  void *stream)
{
    group.receive = bytes;
    group.receive_size = count;
    return add_to_group(type, peer, over, stream);
}

unsigned ncclGroupEnd(void)
{
    communicator *over = group.over;
    char hello = 0;
    kernels++;
    over->connected =
        over->connected || (move(over, true, &hello, 1) && move(over, false, &hello, 1));
    kernel *work = over->connected ? malloc(sizeof *work) : NULL;
    if (work)
        *work = group;
    if (work && driver()->launch_function(group.stream, run_kernel, work) == RESULT_OK)
        return 0;
    free(work);
    kernels--;
    return SYSTEM_ERROR;
}
