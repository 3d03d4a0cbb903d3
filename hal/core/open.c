/* Opening and closing devices. */
#include "hal/base/memory.h"
#include "hal/core/cache.h"
#include "hal/core/callback.h"
#include "hal/core/hold.h"
#include "hal/core/observer.h"
#include "hal/core/progress.h"
#include "hal/core/registry.h"

#include <limits.h>
#include <stdio.h>
#include <string.h>

/* The outermost lock, so that a device is opened once. */
static pthread_mutex_t opening = PTHREAD_MUTEX_INITIALIZER;
static uint64_t last_id;
static weir_device *open_devices; /* Under the core lock. */

static bool has_jobs(const weir_device *device)
{
    return device->jobs > 0 || device->deleters.busy || device->frees.busy || device->cleanups.busy;
}

static bool has_objects(const weir_device *device)
{
    return device->objects > 0 || device->awaited_unpins > 0 || has_jobs(device);
}

static bool waits_for_a_hold(const weir_device *device)
{
    return !has_jobs(device) &&
           (device->deferred_frees > 0 || (device->awaited_unpins > 0 && wr_frees_are_deferred()));
}

static void free_device(wr_job *closing)
{
    weir_device *device = WR_CONTAINER(closing, weir_device, closing);
    wr_lock();
    while (has_objects(device))
        wr_await(WR_FOREVER);
    wr_unlock();
    wr_happens_after(&device->objects);
    wr_observers_destroy(device);
    if (device->spare_markers)
        WR_FREE_ON(device, wr_progress_free_markers(device));
    device->backend->device_close(device->native);
    wr_callbacks_free_abandoned(device);
    pthread_mutex_destroy(&device->attaching);
    free(device);
    wr_threads_release();
}

/* Waits for the device's objects to end. Frees can be stuck behind a held stream of another device,
 * which may be waiting for the caller. Then it leaves the rest to a job, and returns true. */
static bool leave_to_job(weir_device *device)
{
    wr_lock();
    wr_threads_wake_watcher(true);
    while (has_objects(device) && !waits_for_a_hold(device))
        wr_await(WR_FOREVER);
    const bool left = has_objects(device);
    if (left) {
        device->closing.run = free_device;
        wr_job_post(&device->closing);
    }
    wr_unlock();
    return left;
}

/* Also takes a device that was opened only in part. */
static void destroy_device(weir_device *device)
{
    wr_device_end_peer_substreams(device, false);
    (void)wr_device_settle(device);
    wr_device_detach_all(device);
    wr_cache_destroy(device);
    if (!leave_to_job(device))
        free_device(&device->closing);
}

/* Keeps the thread's error message, since callers often clean up before they read it. */
static void destroy_keeping_cause(weir_device *device)
{
    wr_error cause;
    wr_error_save(&cause, WEIR_INTERNAL);
    destroy_device(device);
    (void)wr_error_raise(&cause);
}

static void close_in_job(wr_job *closing)
{
    destroy_device(WR_CONTAINER(closing, weir_device, closing));
}

static void drop(weir_device *device, bool may_block)
{
    if (!wr_reference_drop(&device->references) || wr_device_is_inherited(device))
        return;
    wr_lock();
    weir_device **link = &open_devices;
    while (*link != device)
        link = &(*link)->next;
    *link = device->next;
    device->references = 1; /* Closing has it, so that jobs can still retain and release. */
    device->closing.run = close_in_job;
    if (!may_block)
        wr_job_post(&device->closing);
    wr_unlock();
    if (may_block)
        destroy_keeping_cause(device);
}

void wr_device_drop(weir_device *device)
{
    drop(device, false);
}

void weir_device_release(weir_device *device)
{
    if (device)
        drop(device, !wr_in_job() && !wr_in_callback());
}

weir_device *weir_device_retain(weir_device *device)
{
    return WR_RETAIN(device);
}

bool wr_device_revive(weir_device *device)
{
    size_t count = device->closing.run ? 0 : device->references;
    while (count > 0 && !atomic_compare_exchange_weak(&device->references, &count, count + 1)) {
    }
    return count > 0;
}

void wr_device_object_ended(weir_device *device)
{
    if (!wr_reference_drop(&device->objects))
        return;
    wr_lock();
    wr_announce();
    wr_unlock();
}

static weir_status create_device(const weir_backend *backend, int ordinal, weir_device **out_device)
{
    weir_device *device = wr_allocate(1, sizeof *device);
    if (!device)
        return WEIR_OUT_OF_MEMORY;
    weir_status status = wr_threads_retain();
    if (status == WEIR_OK && (status = backend->device_open(ordinal, &device->native)) != WEIR_OK)
        wr_threads_release();
    if (status != WEIR_OK) {
        free(device);
        return status;
    }
    device->backend = backend;
    device->ordinal = ordinal;
    device->id = ++last_id;
    device->generation = wr_generation;
    (void)snprintf(device->name, sizeof device->name, backend == &wr_host_backend ? "%s" : "%s:%d",
                   backend->name, ordinal);
    atomic_init(&device->references, 1);
    pthread_mutex_init(&device->attaching, NULL);
    *out_device = device;
    return WEIR_OK;
}

weir_device *wr_device_find_open(const weir_backend *backend, int ordinal)
{
    wr_lock();
    weir_device *device = open_devices;
    while (device && !(device->backend == backend && (ordinal < 0 || device->ordinal == ordinal) &&
                       wr_device_revive(device)))
        device = device->next;
    wr_unlock();
    return device;
}

static weir_status find_or_open(const weir_backend *backend, int ordinal, weir_device **out_device)
{
    weir_device *device = wr_device_find_open(backend, ordinal);
    if (!device) {
        WR_TRY(create_device(backend, ordinal, &device));
        weir_status status = wr_device_learn(device);
        if (status == WEIR_OK)
            status = wr_cache_create(device);
        if (status != WEIR_OK) {
            destroy_keeping_cause(device);
            return status;
        }
        wr_lock();
        device->next = open_devices;
        open_devices = device;
        wr_unlock();
    }
    *out_device = device;
    return WEIR_OK;
}

static weir_status open_device(const char *backend_name, int ordinal, weir_device **out_device)
{
    const weir_backend *backend;
    int count;
    WR_TRY(wr_backend_start(backend_name, &backend, &count));
    if (ordinal >= count)
        return wr_fail(WEIR_NOT_FOUND, "there is no %s:%d; the backend has %d device%s",
                       backend_name, ordinal, count, count == 1 ? "" : "s");
    pthread_mutex_lock(&opening);
    const weir_status status = find_or_open(backend, ordinal, out_device);
    pthread_mutex_unlock(&opening);
    return status;
}

/* The host is listed after the GPUs, and always has a device. */
static const char *default_backend(void)
{
    int count;
    size_t index = 0;
    while (strcmp(weir_backend_name(index), wr_host_backend.name) != 0 &&
           weir_backend_count_devices(weir_backend_name(index), &count) != WEIR_OK)
        index++;
    return weir_backend_name(index);
}

weir_status wr_device_open(const char *name, weir_device **out_device)
{
    if (!name)
        name = default_backend();
    char backend[WR_BACKEND_NAME_CAPACITY];
    const size_t length = strcspn(name, ":");
    const char *digits = name[length] == ':' ? name + length + 1 : "0";
    const unsigned long ordinal = strtoul(digits, NULL, 10);
    if (length == 0 || length >= sizeof backend || *digits == '\0' ||
        digits[strspn(digits, "0123456789")] != '\0' || ordinal > INT_MAX)
        return wr_fail(WEIR_INVALID_ARGUMENT,
                       "\"%s\" does not name a device; the forms are host, cuda:N and hip:N", name);
    memcpy(backend, name, length);
    backend[length] = '\0';
    return open_device(backend, (int)ordinal, out_device);
}

void wr_devices_forget_after_fork(void)
{
    pthread_mutex_init(&opening, NULL);
    open_devices = NULL;
}
