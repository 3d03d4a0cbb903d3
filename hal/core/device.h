/* An open device: its backend, what it can do, and the state that other layers keep with it. */
#ifndef WEIR_CORE_DEVICE_H
#define WEIR_CORE_DEVICE_H

#include "hal/base/error.h"
#include "hal/core/job.h"

#include <weir/backend.h>
#include <weir/event.h>
#include <weir/pool.h>

enum {
    WR_DEVICE_KEY_COUNT = WEIR_DEVICE_HAS_BATCHED_COPIES + 1,
    WR_BACKEND_NAME_CAPACITY = 32
};

struct weir_device {
    /* Fixed while the device is open. */
    const weir_backend *backend; /* Of full size: a function that it lacks is NULL. */
    void *native;
    int ordinal;
    int64_t numbers[WR_DEVICE_KEY_COUNT]; /* By key; 0 where the device has no answer. */
    char name[WR_BACKEND_NAME_CAPACITY + sizeof ":2147483647"];

    /* The rest is core's own. */
    uint32_t answered;   /* A bit for each key that has an answer. */
    uint64_t id;         /* Never used again in this process. */
    unsigned generation; /* The wr_generation that opened it. */
    weir_pool *cache[WEIR_MEMORY_PINNED + 1];
    wr_references references; /* Handles, and objects that are not yet released. */
    atomic_size_t objects;    /* Whatever must be destroyed before it can close. */
    atomic_bool lost;
    wr_error loss; /* Fixed once `lost` is set. */
    struct wr_observer *_Atomic observers;
    struct wr_attachment *_Atomic attachments;
    struct wr_peer *_Atomic peers;
    pthread_mutex_t attaching;

    /* Under the core lock. */
    weir_device *next;
    weir_stream *streams;
    weir_stream *peer_substreams; /* Spare ones, for the streams of other devices. */
    struct wr_marker *spare_markers;
    struct wr_callback *abandoned_callbacks;
    size_t jobs;              /* Queued or running. */
    size_t awaited_frees;     /* Resources that are released but not yet back with the driver. */
    size_t deferred_frees;    /* Of those, the ones that wait until no stream is held. */
    size_t awaited_unpins;    /* Registrations to be undone, of which it was the last user. */
    size_t ended_streams;     /* Released, but not yet destroyed. */
    size_t lingering_streams; /* Of those, the ones that a wait has given up on. */
    wr_error stray_failure;   /* Of a replay whose stream is released; the next drain takes it. */
    wr_job_queue deleters;    /* Jobs that run a user's code. */
    wr_job_queue frees;       /* Jobs that the driver blocks until the device's work is over. */
    wr_job_queue cleanups;    /* Jobs that do neither. */
    wr_job closing;
};

/* Whether a WEIR_DEVICE_HAS_* key answers 1. The functions that it needs are then there. */
static inline bool wr_device_has(const weir_device *device, weir_device_key key)
{
    return device->numbers[key] != 0;
}

/* Whether frees wait for queued work, as they do in a GPU's driver. */
static inline bool wr_device_has_driver(const weir_device *device)
{
    return !(device->backend->flags & WEIR_BACKEND_DRIVERLESS);
}

/* A time during which the backend's functions may be called. A submission is one already. */
typedef struct wr_device_scope {
    weir_device *device;
    void *previous;
    int capture_mode;
} wr_device_scope;

/*
 * Makes the device current, and lets the thread allocate and wait without harm to a capture. Fails
 * if the device is lost or was inherited through fork().
 */
weir_status wr_device_enter(weir_device *device, wr_device_scope *scope);

/* Ends the scope, and returns `status`, the outcome of its calls. WEIR_DEVICE_LOST latches. */
weir_status wr_device_leave(wr_device_scope *scope, weir_status status);

/* Makes a call in a scope of its own, and returns from the calling function if either fails. */
#define WR_TRY_ON(device, call)                                                                    \
    do {                                                                                           \
        wr_device_scope wr_scope;                                                                  \
        WR_TRY(wr_device_enter((device), &wr_scope));                                              \
        WR_TRY(wr_device_leave(&wr_scope, (call)));                                                \
    } while (0)

/* Whether kernels on `device` can address the device memory of `peer`, which may be itself. */
bool wr_device_reaches(const weir_device *device, const weir_device *peer);

/* State that a layer keeps with each device. The address of this struct is its key. */
typedef struct wr_attachment_kind {
    weir_status (*create)(weir_device *device, void **out_state);
    void (*destroy)(void *state); /* Optional. On closing, after queued work, before the backend. */
} wr_attachment_kind;

/* Finds the state, without a lock, or creates it once. `create` must not ask for another. */
weir_status wr_device_attachment(weir_device *device, const wr_attachment_kind *kind,
                                 void **out_state);

/*
 * An object that an attachment keeps would keep its device open for ever. Each of these, called
 * once on a new object, stops that; `destroy` must then release it. Scratch needs no such call.
 * Further references to such a stream do keep the device open, so users can be given one.
 */
void wr_buffer_give_to_device(weir_buffer *buffer);
void wr_stream_give_to_device(weir_stream *stream);
void wr_event_give_to_device(weir_event *event);

/* The rest is core's own. */

/* 0 in the process that first used weir, and one more in each child of fork(). */
extern unsigned wr_generation;

/* Whether the device belongs to a parent process. Nothing of it may then be locked or freed. */
static inline bool wr_device_is_inherited(const weir_device *device)
{
    return device->generation != wr_generation;
}

/* Says why a device is lost or inherited. */
weir_status wr_device_refuse(const weir_device *device);

static inline weir_status wr_device_check(const weir_device *device)
{
    const bool usable = !wr_device_is_inherited(device) &&
                        !atomic_load_explicit(&device->lost, memory_order_acquire);
    return usable ? WEIR_OK : wr_device_refuse(device);
}

/* Returns the outcome of a backend's function, having latched it if it is WEIR_DEVICE_LOST. */
weir_status wr_device_note(weir_device *device, weir_status status);

/* As wr_device_enter(), for a release, which cannot fail: it works on a lost device too. */
bool wr_device_enter_to_free(weir_device *device, wr_device_scope *scope);

/* Makes a call that frees something in such a scope. */
#define WR_FREE_ON(device, call)                                                                   \
    do {                                                                                           \
        wr_device_scope wr_scope;                                                                  \
        if (wr_device_enter_to_free((device), &wr_scope)) {                                        \
            (call);                                                                                \
            (void)wr_device_leave(&wr_scope, WEIR_OK);                                             \
        }                                                                                          \
    } while (0)

/* Leaves the thread in the relaxed capture mode, so that a deleter cannot invalidate a capture. */
void wr_device_relax_thread(weir_device *device);

/* Drops a reference without blocking: one of our threads does the closing. */
void wr_device_drop(weir_device *device);

/* Adds a reference unless the device has begun to close. Needs the core lock. */
bool wr_device_revive(weir_device *device);

/* Waits for queued work, and for the jobs that follow from it. */
weir_status wr_device_settle(weir_device *device);

/* Fills in `numbers`. */
weir_status wr_device_learn(weir_device *device);

/* Destroys the attachments, and forgets the peers. */
void wr_device_detach_all(weir_device *device);

/* As weir_device_open() with no options. That call is in hal/debug, which may add its checker. */
weir_status wr_device_open(const char *name, weir_device **out_device);

/* Gives a reference to a device if it is open, else NULL. A negative `ordinal` means any. */
weir_device *wr_device_find_open(const weir_backend *backend, int ordinal);

void wr_devices_forget_after_fork(void);

/* Counts a stream or a resource as destroyed. The device may be gone on return. */
void wr_device_object_ended(weir_device *device);

#endif
