#include "hal/core/registration.h"

#include "hal/base/arithmetic.h"
#include "hal/base/memory.h"
#include "hal/core/hold.h"

#include <search.h>

/* How long to wait for a registration to go. Its work may be waiting for the caller. */
static const uint64_t patience_ns = 2000000000;

typedef struct registration {
    weir_buffer range; /* Only the fields that describe memory. */
    bool has_deleter;  /* The memory stays mapped for as long as it is registered. */

    /* Under the core lock. */
    bool in_driver; /* It is being registered or unregistered. */
    size_t pins;
    size_t unreleased;      /* Pins whose buffers have references. */
    wr_job *deleters;       /* Of pins that have ended, to run once it is unregistered. */
    weir_device *last_user; /* Set while `job` is posted. */
    wr_job job;
} registration;

struct wr_pin {
    wr_job job;
    registration *shared;
    bool registered_it;
    weir_device *kept_open; /* The registration's device, if the buffer is another's. */
    weir_release_fn deleter;
    void *user;
};

static void *tree; /* Of tsearch(), under the core lock. */
static _Atomic uint64_t ended;

/* Ranges of one backend that overlap are equal. None in the tree do. */
static int compare(const void *left, const void *right)
{
    const weir_buffer *a = left, *b = right;
    const uintptr_t backend_a = (uintptr_t)a->device->backend;
    const uintptr_t backend_b = (uintptr_t)b->device->backend;
    if (backend_a != backend_b)
        return backend_a < backend_b ? -1 : 1;
    if ((uintptr_t)a->host_address + a->size <= (uintptr_t)b->host_address)
        return -1;
    return (uintptr_t)b->host_address + b->size <= (uintptr_t)a->host_address;
}

static registration *find_overlap(const weir_buffer *buffer)
{
    registration *const *node = tfind(buffer, &tree, compare);
    return node ? *node : NULL;
}

static size_t offset_in(const registration *found, const weir_buffer *buffer)
{
    return (uintptr_t)buffer->host_address - (uintptr_t)found->range.host_address;
}

/* Why the registration cannot serve the buffer, or NULL. */
static const char *mismatch(const registration *found, const weir_buffer *buffer)
{
    if (!wr_range_fits(offset_in(found, buffer), buffer->size, found->range.size))
        return "a part of them is pinned already; pin the whole first";
    if (found->range.read_only && !buffer->read_only)
        return "they are pinned already, for reading alone";
    return NULL;
}

/* Once its buffers are released, a program may have mapped other pages at the same address. */
static bool is_surely_mapped(const registration *found)
{
    return found->unreleased > 0 || found->has_deleter;
}

static bool share(registration *found, weir_buffer *buffer, wr_pin *pin)
{
    weir_device *owner = found->range.device;
    if (found->in_driver || mismatch(found, buffer))
        return false;
    if (owner != buffer->device) {
        if (!wr_device_revive(owner))
            return false;
        pin->kept_open = owner;
    }
    const bool read_only = buffer->read_only;
    wr_buffer_point_into(buffer, &found->range, offset_in(found, buffer), buffer->size);
    buffer->read_only = read_only;
    pin->shared = found;
    found->pins++;
    found->unreleased++;
    return true;
}

static void remove_from_tree(registration *gone)
{
    tdelete(gone, &tree, compare);
    ended++;
    wr_announce();
}

/* The device is current. */
static void unregister_chunks(const weir_buffer *range, size_t size)
{
    const weir_device *device = range->device;
    for (size_t at = 0; at < size; at += wr_buffer_extent(range, at, range->size - at))
        device->backend->memory_unregister(device->native, range->host_address + at);
}

static weir_status register_chunks(weir_buffer *range)
{
    const weir_device *device = range->device;
    for (size_t at = 0, size; at < range->size; at += size) {
        weir_backend_memory chunk = {0};
        size = wr_buffer_extent(range, at, range->size - at);
        const weir_status status = device->backend->memory_register(
            device->native, range->host_address + at, size, range->read_only, &chunk);
        if (status != WEIR_OK) {
            unregister_chunks(range, at);
            return status;
        }
        /* Kernels can use the range only if the chunks adjoin on the device too. */
        if (at == 0)
            range->device_address = chunk.device_address;
        else if ((uintptr_t)chunk.device_address != (uintptr_t)range->device_address + at)
            range->device_address = NULL;
    }
    return WEIR_OK;
}

/* Needs the core lock, and lets go of it around the driver's work. */
static weir_status create(weir_buffer *buffer, wr_pin *pin)
{
    registration *made = wr_allocate(1, sizeof *made);
    if (!made)
        return WEIR_OUT_OF_MEMORY;
    made->range.device = buffer->device;
    wr_buffer_point_into(&made->range, buffer, 0, buffer->size);
    made->range.memory = WEIR_MEMORY_PINNED;
    made->range.chunked = buffer->size > WR_REGISTRATION_CHUNK;
    made->has_deleter = pin->deleter != NULL;
    made->in_driver = true;
    /* Without a driver, registrations cannot get in each other's way. */
    if (wr_device_has_driver(buffer->device) && !tsearch(made, &tree, compare)) {
        free(made);
        return wr_fail(WEIR_OUT_OF_MEMORY, "out of memory for the list of registrations");
    }
    wr_unlock();
    wr_device_scope scope;
    weir_status status = wr_device_enter(buffer->device, &scope);
    if (status == WEIR_OK)
        status = wr_device_leave(&scope, register_chunks(&made->range));
    wr_lock();
    if (status != WEIR_OK) {
        remove_from_tree(made);
        free(made);
        return status;
    }
    wr_reference_add(&buffer->device->objects);
    made->in_driver = false;
    pin->registered_it = share(made, buffer, pin);
    wr_announce();
    return WEIR_OK;
}

/* A registration that is in the way, and whose buffers are all released, is waited for. */
static weir_status share_or_create(weir_buffer *buffer, wr_pin *pin)
{
    const uint64_t deadline = wr_deadline(patience_ns);
    bool patient = true;
    for (registration *found; (found = find_overlap(buffer));) {
        /* A program must not unmap pages that queued work uses, so those are still the same. */
        const bool same_pages = is_surely_mapped(found) || (!patient && found->pins > 0);
        if (same_pages && share(found, buffer, pin))
            return WEIR_OK;
        if (!found->in_driver && (found->unreleased > 0 || !patient)) {
            const char *reason = mismatch(found, buffer);
            return wr_fail(WEIR_FAILED_PRECONDITION, "cannot pin %zu bytes at %p: %s", buffer->size,
                           (void *)buffer->host_address,
                           reason ? reason
                                  : "their last pinning had no deleter, and so must end first, "
                                    "which it cannot while a callback holds a stream");
        }
        wr_threads_wake_watcher(true);
        if (!wr_await(found->in_driver ? WR_FOREVER : deadline))
            patient = false;
    }
    return create(buffer, pin);
}

static weir_status create_pin(const weir_wrap_options *options, wr_pin **out_pin)
{
    *out_pin = wr_allocate(1, sizeof **out_pin);
    if (!*out_pin)
        return WEIR_OUT_OF_MEMORY;
    (*out_pin)->deleter = options->deleter;
    (*out_pin)->user = options->user;
    return WEIR_OK;
}

/* Gives the pin if it has a registration, and frees it if not. */
static weir_status give_pin(wr_pin *pin, weir_status status, wr_pin **out_pin)
{
    if (pin->shared)
        *out_pin = pin;
    else
        free(pin);
    return status;
}

weir_status wr_pin_register(weir_buffer *buffer, const weir_wrap_options *options, wr_pin **out_pin)
{
    wr_pin *pin;
    WR_TRY(create_pin(options, &pin));
    wr_lock();
    const weir_status status = share_or_create(buffer, pin);
    wr_unlock();
    return give_pin(pin, status, out_pin);
}

weir_status wr_pin_share(weir_buffer *buffer, const weir_wrap_options *options,
                         uint64_t unregistered, wr_pin **out_pin)
{
    wr_pin *pin;
    WR_TRY(create_pin(options, &pin));
    wr_lock();
    registration *found = find_overlap(buffer);
    if (found && !(is_surely_mapped(found) && share(found, buffer, pin))) {
        buffer->memory = WEIR_MEMORY_PAGEABLE;
        buffer->device_address = NULL;
    }
    const bool outdated = !found && unregistered != ended;
    wr_unlock();
    return give_pin(pin, outdated ? WEIR_NOT_READY : WEIR_OK, out_pin);
}

uint64_t wr_registrations_ended(void)
{
    return ended;
}

static void run_deleter(wr_job *job)
{
    wr_pin *pin = WR_CONTAINER(job, wr_pin, job);
    if (pin->deleter)
        pin->deleter(pin->user);
    free(pin);
}

/* Needs the core lock, and lets go of it around the driver's work. */
static void unregister(registration *unused)
{
    weir_device *device = unused->range.device;
    unused->in_driver = true;
    wr_unlock();
    WR_FREE_ON(device, unregister_chunks(&unused->range, unused->range.size));
    wr_lock();
    remove_from_tree(unused);
    for (wr_job *job; (job = unused->deleters);) {
        unused->deleters = job->next;
        wr_job_queue_post(&device->deleters, job, unused->last_user);
    }
}

/* The memory may have been pinned again since the job was posted. */
static void unregister_if_unused(wr_job *job)
{
    registration *due = WR_CONTAINER(job, registration, job);
    weir_device *device = job->device;
    wr_lock();
    const bool unused = due->pins == 0;
    if (unused)
        unregister(due);
    due->last_user->awaited_unpins--;
    due->last_user = NULL;
    wr_unlock();
    if (unused) {
        free(due);
        wr_device_object_ended(device);
    }
}

void wr_pin_release(wr_pin *pin)
{
    wr_lock();
    pin->shared->unreleased--;
    wr_unlock();
}

void wr_pin_end(wr_pin *pin, weir_device *last_user)
{
    registration *shared = pin->shared;
    weir_device *kept_open = pin->kept_open;
    wr_lock();
    const bool last = --shared->pins == 0;
    const bool delete_later = pin->deleter && (last || pin->registered_it);
    if (delete_later) {
        pin->job = (wr_job){.next = shared->deleters, .run = run_deleter};
        shared->deleters = &pin->job;
    }
    if (last && !shared->last_user) {
        shared->last_user = last_user;
        last_user->awaited_unpins++;
        shared->range.device->awaited_frees++;
        wr_free_post(&shared->job, unregister_if_unused, shared->range.device);
    }
    wr_unlock();
    if (!delete_later)
        run_deleter(&pin->job);
    if (kept_open)
        wr_device_drop(kept_open);
}

void wr_registrations_forget_after_fork(void)
{
    tree = NULL;
}
