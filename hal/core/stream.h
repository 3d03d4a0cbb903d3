/*
 * A stream inside core. This comment also states how lifetimes and locks work in all of core.
 *
 * POSITIONS. A stream numbers its submissions. `submitted` is the last number given out, and
 * `completed` the last that the host knows to be over. A resource notes its last position on each
 * stream, which costs no driver call.
 *
 * WAITERS. What must happen at a position (a free, a completion callback) is a waiter on the
 * stream. Only then is an event recorded, as a marker. One thread, the watcher, polls markers and
 * never blocks, so no stream holds up another and a lost device ends every wait. Whoever learns of
 * progress, the watcher or a caller that synchronises, posts the waiters' jobs (job.h).
 *
 * JOINS. A call may borrow substreams as side streams, and then makes the caller's stream, the
 * joiner, wait for them. A pool counts memory that they used as used by the joiner, so that the
 * next call on that stream can have it at once.
 *
 * COUNTS. A `reference` is a user's: the last one starts an object's end, which waits for its
 * queued work in the background. A weak reference only keeps a stream's struct in memory, so that
 * positions can still be compared. A device stays open while it or any of its objects has a
 * reference, and closing waits until all its objects are destroyed.
 *
 * LOCKS, outermost first: a tensor's, a stream's, an event's, a pool's, a resource's, the core
 * lock. A thread takes one stream's lock at a time; any other it may only try, which it can do at
 * any depth. No user's code runs under any of them.
 */
#ifndef WEIR_CORE_STREAM_H
#define WEIR_CORE_STREAM_H

#include "hal/core/device.h"
#include "hal/core/name.h"
#include "hal/core/resource.h"

/* `completed` of a stream that is being destroyed, and `failed_at` of one that has not failed. */
#define WR_NEVER UINT64_MAX

struct weir_stream {
    /* Fixed. */
    weir_device *device; /* Gone once `completed` is WR_NEVER. */
    void *native;
    uint64_t id; /* Never used again in this process. */
    int32_t priority;
    bool wrapped;
    bool per_thread; /* Its work is not in one order, so each submission gets a marker. */
    /* If set, the stream has one reference to the device. If not, the device owns the stream, and
     * each further reference to the stream comes with one to the device. */
    bool keeps_open;
    weir_stream *parent; /* The stream that lends it, with a weak reference. */
    char default_name[sizeof "stream 18446744073709551615"];

    wr_references references;
    wr_references weak_references;
    wr_name name;
    atomic_bool exposed;     /* Others can reach the native stream, so it may be in a capture. */
    atomic_bool serves_peer; /* Lent to another device's stream, which reports its failures. */

    /* Written by wr_stream_note_join(), `joined` last. */
    weir_stream *joiner;        /* With a weak reference. It is set once. */
    _Atomic uint64_t joined_at; /* The position of `joiner` that follows `joined`. */
    _Atomic uint64_t joined;

    /* Written under the stream's lock. */
    pthread_mutex_t lock;
    _Atomic uint64_t submitted;
    _Atomic uint64_t marked;        /* Of the newest marker. */
    _Atomic uint64_t last_fallible; /* Of the newest submission that can fail once it is queued. */
    struct wr_failure_state *failure; /* Replaced under the core lock too. */
    weir_event *tail;                 /* What other streams wait for. */
    bool ended;                       /* Its last reference is gone. */

    /* Written under the core lock. */
    _Atomic uint64_t completed;
    _Atomic uint64_t wanted;      /* What a marker has to cover. */
    atomic_bool replays_can_fail; /* A graph reports its failures here. */
    wr_waiter *first_waiter, *last_waiter;
    uint64_t urgent; /* The position of the last waiter that somebody waits for. */
    struct wr_marker *first_marker, *last_marker;
    size_t calls; /* Callbacks in the stream that are running. */
    bool watched;
    bool retiring; /* The watcher destroys it once it is idle. */
    weir_stream *next_watched;
    weir_stream *next, **link;        /* Among the device's streams. */
    weir_stream *spares, *next_spare; /* Substreams that nobody has. */
    bool lends;                       /* It still takes substreams back. */
    _Atomic uint64_t completions_queued;
    wr_job_queue completions;
    wr_job_queue host_work; /* What the stream waits for: bridges, and the host's copies. */

    unsigned query_errors; /* The watcher's own. */
    wr_job destruction;
};

static inline weir_stream *wr_stream_weak_retain(weir_stream *stream)
{
    wr_reference_add(&stream->weak_references);
    return stream;
}

/* Takes no lock. NULL is ignored. */
void wr_stream_weak_release(weir_stream *stream);

/* Lends a substream for work that will follow that of `parent`, into its capture too. On another
 * device it serves no other parent, since that would tie the two together. */
weir_status wr_stream_borrow(weir_stream *parent, weir_device *device, weir_stream **out_side);

/* Makes a substream without references a spare. False if it has to end instead. */
bool wr_stream_return_to_parent(weir_stream *stream);

/* Needs the stream's lock, unless no other thread knows the stream yet. */
weir_status wr_stream_create_tail(weir_stream *stream);

struct wr_record;

/* As weir_stream_wait_event(), for a record (event.h) of an event that is not wrapped. */
weir_status wr_stream_wait_record(weir_stream *stream, const struct wr_record *record);

/* Makes `joiner` wait for `side`. If that fails, it blocks until `side` is idle and then fails. */
weir_status wr_stream_join(weir_stream *joiner, weir_stream *side);

/* Says that `joiner` has been made to wait for all that is on `side`, which the caller has to
 * itself. A side stream always has the same joiner. Not within a submission. */
void wr_stream_note_join(weir_stream *joiner, weir_stream *side);

/* Ends the substreams that `parent` has been given back. */
void wr_stream_end_spares(weir_stream *parent);

/* Ends the spare substreams that the device has for streams of other devices: all of them, or those
 * whose parents have ended. */
void wr_device_end_peer_substreams(weir_device *device, bool orphans_only);

/* Whether the work up to `position` is known to be over. */
static inline bool wr_stream_reached(const weir_stream *stream, uint64_t position)
{
    if (atomic_load_explicit(&stream->completed, memory_order_acquire) < position)
        return false;
    wr_happens_after(&stream->completed);
    return true;
}

/* Has a job destroy a stream, which is idle. Needs the core lock. */
void wr_stream_post_destruction(weir_stream *stream);

/* Gives the capture that the stream is in, or 0. The device is current. */
static inline weir_status wr_stream_ask_capture(const weir_stream *stream, uint64_t *out_capture)
{
    const weir_device *device = stream->device;
    *out_capture = 0;
    if (!atomic_load_explicit(&stream->exposed, memory_order_relaxed) ||
        !device->backend->capture_query)
        return WEIR_OK;
    return device->backend->capture_query(device->native, stream->native, out_capture);
}

/* Fails because `what` cannot be done during a capture. */
static inline weir_status wr_refuse_capture(const weir_stream *stream, const char *what)
{
    return wr_fail(WEIR_FAILED_PRECONDITION, "%s is not possible while a graph captures %s", what,
                   weir_stream_name(stream));
}

#endif
