/* The transport over NCCL, and over RCCL, which has the same interface. Each backend names its own
 * library. tests/link/nccl_abi.c compares these declarations with nccl.h. */
#include "hal/link/nccl.h"

#include "hal/base/arithmetic.h"
#include "hal/base/memory.h"
#include "hal/core/hold.h"
#include "hal/link/link.h"

#include <dlfcn.h>
#include <string.h>

enum {
    /* How long a link's release waits for NCCL, and how long for holds to end. */
    DESTROY_PATIENCE_NS = 2000000000,
    HOLD_PATIENCE_NS = 50000000
};

typedef struct nccl_functions {
    WR_NCCL_FUNCTIONS(WR_NCCL_MEMBER, void *, void *, weir_nccl_id, unsigned, unsigned)
} nccl_functions;

typedef struct nccl_transport {
    nccl_functions nccl;
    weir_device *device;
    void *communicator;
    int peer;
    atomic_bool aborted;
    wr_job destruction;
    wr_references references; /* Once it is released: the releasing thread's and the job's. */
} nccl_transport;

/* A library that the program has loaded has this name too, so it is the one that is found. It is
 * never closed, since its threads outlive communicators. */
static weir_status load(const weir_device *device, nccl_functions *out)
{
#define SYMBOL(name, ...) {#name, &out->name},
    const struct {
        const char *name;
        void *destination;
    } symbols[] = {WR_NCCL_FUNCTIONS(SYMBOL, , , , , )};
    const char *name = device->backend->nccl_library;
    WR_TRY(wr_device_check(device));
    if (!name)
        return wr_fail(WEIR_UNSUPPORTED, "%s has neither NCCL nor RCCL", device->name);
    void *library = dlopen(name, RTLD_NOW | RTLD_LOCAL);
    if (!library)
        return wr_fail(WEIR_UNAVAILABLE, "%s", dlerror());
    for (size_t i = 0; i < WR_COUNT(symbols); i++) {
        void *function = dlsym(library, symbols[i].name);
        if (!function)
            return wr_fail(WEIR_UNAVAILABLE, "%s is too old: it lacks %s", name, symbols[i].name);
        memcpy(symbols[i].destination, &function, sizeof function);
    }
    return WEIR_OK;
}

static weir_status check_result(const nccl_functions *nccl, unsigned result, const char *action)
{
    if (result == 0 || result == WR_NCCL_IN_PROGRESS)
        return WEIR_OK;
    const char *detail = nccl->ncclGetLastError(NULL);
    return wr_fail_native(WEIR_DRIVER_ERROR, result, "NCCL cannot %s: %s (%u)%s%s", action,
                          nccl->ncclGetErrorString(result), result, detail && *detail ? ": " : "",
                          detail ? detail : "");
}

static unsigned state_of(const nccl_transport *self)
{
    unsigned state = 0;
    const unsigned result = self->nccl.ncclCommGetAsyncError(self->communicator, &state);
    return result != 0 ? result : state;
}

static weir_status exchange(void *user, const weir_exchange *messages)
{
    const nccl_transport *self = user;
    const nccl_functions *nccl = &self->nccl;
    WR_TRY(check_result(nccl, nccl->ncclGroupStart(), "begin a group"));
    unsigned result = 0;
    if (messages->send_size > 0)
        result = nccl->ncclSend(messages->send, messages->send_size, WR_NCCL_BYTE, self->peer,
                                self->communicator, messages->stream);
    if (messages->receive_size > 0 && (result == 0 || result == WR_NCCL_IN_PROGRESS))
        result = nccl->ncclRecv(messages->receive, messages->receive_size, WR_NCCL_BYTE, self->peer,
                                self->communicator, messages->stream);
    const unsigned ended = nccl->ncclGroupEnd();
    if (result == 0 || result == WR_NCCL_IN_PROGRESS)
        result = ended;
    /* A communicator that does not block enqueues on a thread of its own. */
    for (const uint64_t start = wr_now();
         result == WR_NCCL_IN_PROGRESS && wr_pause(start, WR_FOREVER) && !self->aborted;)
        result = state_of(self);
    return check_result(nccl, result, "enqueue a message");
}

static weir_status check(void *user)
{
    const nccl_transport *self = user;
    return check_result(&self->nccl, state_of(self), "reach the peer");
}

/* Both of NCCL's calls make the communicator's device current themselves. */
static void abort_communicator(void *user)
{
    nccl_transport *self = user;
    self->aborted = true;
    wr_device_relax_thread(self->device);
    (void)self->nccl.ncclCommAbort(self->communicator);
}

static void destroy_communicator(wr_job *job)
{
    nccl_transport *self = WR_CONTAINER(job, nccl_transport, destruction);
    weir_device *device = self->device;
    wr_device_scope scope;
    if (wr_device_enter_to_free(device, &scope)) {
        (void)self->nccl.ncclCommDestroy(self->communicator);
        (void)wr_device_leave(&scope, WEIR_OK);
    }
    if (wr_reference_drop(&self->references))
        free(self);
    wr_device_drop(device);
}

/* NCCL frees device memory, which would wait for another link's receive. So it runs as one of
 * weir's frees. Unless that is put off, this waits for it, since the program may exit next and NCCL
 * has yet to flush the last message. */
static void destroy_when_unheld(nccl_transport *self)
{
    const uint64_t for_nccl = wr_deadline(DESTROY_PATIENCE_NS);
    const uint64_t for_holds = wr_deadline(HOLD_PATIENCE_NS);
    atomic_init(&self->references, 2);
    weir_device_retain(self->device);
    wr_lock();
    self->device->awaited_frees++;
    wr_free_post(&self->destruction, destroy_communicator, self->device);
    while (self->references > 1 && wr_await(wr_frees_are_deferred() ? for_holds : for_nccl)) {
    }
    wr_unlock();
    if (wr_reference_drop(&self->references))
        free(self);
}

static void release(void *user)
{
    nccl_transport *self = user;
    if (self->aborted)
        free(self);
    else
        destroy_when_unheld(self);
}

static weir_status check_communicator(const nccl_transport *self)
{
    const nccl_functions *nccl = &self->nccl;
    void *communicator = self->communicator;
    int ordinal = 0;
    int count = 0;
    int rank = 0;
    WR_TRY(check_result(nccl, nccl->ncclCommCuDevice(communicator, &ordinal), "name its device"));
    WR_TRY(check_result(nccl, nccl->ncclCommCount(communicator, &count), "count its ranks"));
    WR_TRY(check_result(nccl, nccl->ncclCommUserRank(communicator, &rank), "name its rank"));
    if (ordinal != self->device->ordinal)
        return wr_fail(WEIR_INVALID_ARGUMENT, "the communicator is on device %d, not on %s",
                       ordinal, self->device->name);
    if (self->peer < 0 || self->peer >= count || self->peer == rank)
        return wr_fail(WEIR_INVALID_ARGUMENT, "rank %d of %d cannot have the peer %d", rank, count,
                       self->peer);
    return WEIR_OK;
}

/* Takes the communicator, even if `status` is a failure already. */
static weir_status create_link(const nccl_transport *state, weir_status status,
                               const weir_link_options *options, weir_link **out_link)
{
    nccl_transport *self = status == WEIR_OK ? wr_duplicate(state, 1, sizeof *state) : NULL;
    const weir_transport table = {sizeof table, WEIR_TRANSPORT_IN_STREAM, self,   exchange,
                                  check,        abort_communicator,       release};
    if (self)
        return weir_link_create(self->device, &table, options, out_link);
    if (state->communicator)
        (void)state->nccl.ncclCommAbort(state->communicator);
    return status == WEIR_OK ? WEIR_OUT_OF_MEMORY : status;
}

weir_status weir_link_create_nccl(weir_device *device, void *communicator, int peer,
                                  const weir_link_options *options, weir_link **out_link)
{
    nccl_transport state = {.device = device, .communicator = communicator, .peer = peer};
    weir_link_options chosen;
    WR_REQUIRE(device);
    WR_REQUIRE(communicator);
    WR_REQUIRE(out_link);
    WR_TRY(wr_link_read_options(options, &chosen));
    WR_TRY(load(device, &state.nccl));
    const weir_status status = check_communicator(&state);
    return status == WEIR_INVALID_ARGUMENT ? status
                                           : create_link(&state, status, &chosen, out_link);
}

weir_status weir_nccl_create_id(weir_device *device, weir_nccl_id *out_id)
{
    nccl_functions nccl;
    WR_REQUIRE(device);
    WR_REQUIRE(out_id);
    WR_TRY(load(device, &nccl));
    return check_result(&nccl, nccl.ncclGetUniqueId(out_id), "make an id");
}

static weir_status join(nccl_transport *self, const weir_nccl_id *id, int rank)
{
    wr_device_scope scope;
    WR_TRY(wr_device_enter(self->device, &scope));
    unsigned result = self->nccl.ncclCommInitRank(&self->communicator, 2, *id, rank);
    for (const uint64_t start = wr_now(); result == WR_NCCL_IN_PROGRESS;) {
        (void)wr_pause(start, WR_FOREVER);
        result = state_of(self);
    }
    return wr_device_leave(&scope, check_result(&self->nccl, result, "connect to the peer"));
}

weir_status weir_link_connect_nccl(weir_device *device, const weir_nccl_id *id, int rank,
                                   const weir_link_options *options, weir_link **out_link)
{
    weir_link_options chosen;
    WR_REQUIRE(device);
    WR_REQUIRE(id);
    WR_REQUIRE(out_link);
    WR_TRY(wr_link_read_options(options, &chosen));
    if (rank != 0 && rank != 1)
        return wr_fail(WEIR_INVALID_ARGUMENT, "the ends of a link are ranks 0 and 1, not %d", rank);
    nccl_transport state = {.device = device, .peer = 1 - rank};
    WR_TRY(load(device, &state.nccl));
    return create_link(&state, join(&state, id, rank), &chosen, out_link);
}
