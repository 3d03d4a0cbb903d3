#include "hal/core/progress.h"

#include "hal/base/arithmetic.h"
#include "hal/base/memory.h"
#include "hal/core/failure.h"

/* After this many failed polls in a row, the device counts as lost. */
enum {
    MAX_QUERY_ERRORS = 16
};

/* An event after the work up to a position. */
typedef struct wr_marker {
    struct wr_marker *next;
    uint64_t position;
    void *event;
} wr_marker;

static weir_stream *watched;

static void watch(weir_stream *stream)
{
    if (stream->watched)
        return;
    stream->watched = true;
    stream->next_watched = watched;
    watched = stream;
    wr_threads_wake_watcher(false);
}

static void want(weir_stream *stream, uint64_t position)
{
    if (wr_stream_reached(stream, position))
        return;
    stream->wanted = WR_MAX(stream->wanted, position);
    watch(stream);
}

static void advance(weir_stream *stream, uint64_t position)
{
    if (wr_stream_reached(stream, position))
        return;
    wr_failures_collect(); /* No work is seen to be over before its failure is seen. */
    while (stream->first_waiter && stream->first_waiter->position <= position) {
        wr_waiter *waiter = stream->first_waiter;
        stream->first_waiter = waiter->next;
        waiter->reached(waiter, stream->device);
    }
    /* Last, so that a thread which sees it without the lock knows that the waiters have run. */
    wr_happens_before(&stream->completed);
    atomic_store_explicit(&stream->completed, position, memory_order_release);
    wr_announce();
}

void wr_stream_advance(weir_stream *stream, uint64_t position)
{
    if (wr_stream_reached(stream, position))
        return;
    wr_lock();
    advance(stream, position);
    wr_unlock();
}

void wr_stream_add_waiter(weir_stream *stream, wr_waiter *waiter)
{
    if (wr_stream_reached(stream, waiter->position)) {
        waiter->reached(waiter, NULL);
        return;
    }
    waiter->next = NULL;
    if (stream->first_waiter) {
        /* This keeps the list sorted. It delays nothing: the next marker is not before the last
         * waiter. */
        waiter->position = WR_MAX(waiter->position, stream->last_waiter->position);
        stream->last_waiter->next = waiter;
    } else {
        stream->first_waiter = waiter;
    }
    stream->last_waiter = waiter;
    want(stream, waiter->position);
}

void wr_stream_add_urgent_waiter(weir_stream *stream, wr_waiter *waiter)
{
    stream->urgent = WR_MAX(stream->urgent, waiter->position);
    wr_stream_add_waiter(stream, waiter);
    wr_threads_wake_watcher(true);
}

static void free_marker(weir_device *device, wr_marker *marker)
{
    device->backend->event_destroy(device->native, marker->event);
    free(marker);
}

static wr_marker *take_marker(weir_device *device)
{
    wr_lock();
    wr_marker *marker = device->spare_markers;
    if (marker)
        device->spare_markers = marker->next;
    wr_unlock();
    if (marker)
        return marker;
    marker = wr_allocate(1, sizeof *marker);
    if (marker && device->backend->event_create(device->native, false, &marker->event) != WEIR_OK) {
        free(marker);
        return NULL;
    }
    return marker;
}

static void append_marker(weir_stream *stream, wr_marker *marker, uint64_t position)
{
    marker->next = NULL;
    marker->position = position;
    wr_lock();
    *(stream->first_marker ? &stream->last_marker->next : &stream->first_marker) = marker;
    stream->last_marker = marker;
    watch(stream);
    wr_unlock();
}

/* A default stream is refused while a stream that is ordered with it is being captured. */
static weir_status require_no_capture(const weir_stream *stream)
{
    uint64_t capture;
    const weir_status status = wr_stream_ask_capture(stream, &capture);
    return status == WEIR_FAILED_PRECONDITION || capture != 0 ? WEIR_NOT_READY : status;
}

/* Answers WEIR_NOT_READY during a capture. */
static weir_status record_marker(weir_stream *stream, uint64_t position)
{
    weir_device *device = stream->device;
    WR_TRY(require_no_capture(stream));
    wr_marker *marker = take_marker(device);
    if (!marker)
        return WEIR_OUT_OF_MEMORY;
    weir_status status =
        device->backend->event_record(device->native, stream->native, marker->event);
    /* Another thread may have begun a capture meanwhile, which polling this event would ruin. */
    if (status == WEIR_OK)
        status = require_no_capture(stream);
    if (status == WEIR_OK)
        append_marker(stream, marker, position);
    else
        free_marker(device, marker);
    return status;
}

/* Waits for the stream when no marker could be recorded and the watcher cannot try later: the
 * handle means another stream on its thread, or the program is about to destroy it. */
static weir_status wait_instead_of_marking(weir_stream *stream, uint64_t position)
{
    weir_device *device = stream->device;
    weir_status status = WEIR_DRIVER_ERROR;
    for (unsigned i = 0; i < MAX_QUERY_ERRORS && status != WEIR_OK; i++)
        status = device->backend->stream_synchronize(device->native, stream->native);
    if (status != WEIR_OK)
        return WEIR_DEVICE_LOST;
    wr_lock();
    if (stream->first_marker)
        stream->last_marker->position = position;
    else
        advance(stream, position);
    wr_unlock();
    return WEIR_OK;
}

static bool enqueue_marker(weir_stream *stream, uint64_t position)
{
    wr_device_scope scope;
    if (stream->device->lost || !wr_device_enter_to_free(stream->device, &scope))
        return false;
    weir_status status = record_marker(stream, position);
    const bool last_chance = stream->per_thread || (stream->wrapped && stream->ended);
    if (last_chance && status != WEIR_OK && status != WEIR_NOT_READY)
        status = wait_instead_of_marking(stream, position);
    return wr_device_leave(&scope, status) == WEIR_OK;
}

void wr_stream_mark(weir_stream *stream)
{
    const uint64_t position = stream->submitted;
    if (stream->marked >= position)
        return;
    if (wr_stream_reached(stream, position) || enqueue_marker(stream, position)) {
        atomic_store_explicit(&stream->marked, position, memory_order_relaxed);
        return;
    }
    wr_lock();
    want(stream, position);
    wr_unlock();
}

void wr_stream_try_mark(weir_stream *stream)
{
    if (stream->wanted > stream->marked && pthread_mutex_trylock(&stream->lock) == 0) {
        wr_stream_mark(stream);
        pthread_mutex_unlock(&stream->lock);
    }
}

void wr_stream_expect(weir_stream *stream, uint64_t position)
{
    wr_lock();
    want(stream, position);
    wr_unlock();
    wr_stream_try_mark(stream);
}

void wr_stream_retire(weir_stream *stream)
{
    stream->retiring = true;
    watch(stream);
}

static weir_status query_marker(const weir_device *device, const wr_marker *marker)
{
    return device->backend->event_query(device->native, marker->event);
}

/* Finds the newest marker up to `last` before which all is done, or NULL. */
static weir_status find_done(const weir_stream *stream, wr_marker *first, wr_marker *last,
                             wr_marker **out_done)
{
    if (first != last && !stream->per_thread && query_marker(stream->device, last) == WEIR_OK)
        *out_done = last;
    while (*out_done != last) {
        wr_marker *next = *out_done ? (*out_done)->next : first;
        WR_TRY(query_marker(stream->device, next));
        *out_done = next;
    }
    return WEIR_OK;
}

static wr_marker *poll_markers(weir_stream *stream, wr_marker *first, wr_marker *last)
{
    wr_marker *done = NULL;
    wr_device_scope scope;
    weir_status status = wr_device_enter(stream->device, &scope);
    if (status == WEIR_OK)
        status = wr_device_leave(&scope, find_done(stream, first, last, &done));
    if (status == WEIR_OK || status == WEIR_NOT_READY)
        stream->query_errors = 0;
    else if (++stream->query_errors == MAX_QUERY_ERRORS)
        (void)wr_device_note(stream->device, WEIR_DEVICE_LOST);
    return done;
}

static void pass_markers(weir_stream *stream, wr_marker *done)
{
    wr_marker *first = stream->first_marker;
    stream->first_marker = done->next;
    done->next = stream->device->spare_markers;
    stream->device->spare_markers = first;
    advance(stream, done->position);
}

static void poll_stream(weir_stream *stream)
{
    wr_marker *first = stream->first_marker;
    wr_marker *last = stream->last_marker;
    wr_unlock();
    wr_stream_try_mark(stream);
    wr_marker *done = first ? poll_markers(stream, first, last) : NULL;
    wr_lock();
    if (done)
        pass_markers(stream, done);
    if (!stream->device->lost || stream->calls > 0)
        return;
    if (stream->first_marker)
        pass_markers(stream, stream->last_marker);
    advance(stream, stream->submitted);
}

/* Whether the watcher is done with the stream. A released one's destruction is then queued. */
static bool stop_watching(weir_stream *stream)
{
    if (stream->first_marker || !wr_stream_reached(stream, stream->wanted))
        return false;
    if (!stream->retiring)
        return true;
    /* Holding the lock shows that no thread is recording a marker. None will once `completed` is
     * set. */
    if (!wr_stream_reached(stream, stream->submitted) || stream->completions.busy ||
        stream->host_work.busy || pthread_mutex_trylock(&stream->lock) != 0)
        return false;
    wr_happens_before(&stream->completed);
    stream->completed = WR_NEVER;
    pthread_mutex_unlock(&stream->lock);
    wr_stream_post_destruction(stream);
    wr_announce();
    return true;
}

bool wr_progress_pending(void)
{
    return watched != NULL;
}

bool wr_progress_poll(void)
{
    bool urgent = false;
    weir_stream *next = watched;
    watched = NULL;
    while (next) {
        weir_stream *stream = next;
        next = stream->next_watched;
        poll_stream(stream);
        stream->watched = false;
        if (!stop_watching(stream)) {
            urgent |= !wr_stream_reached(stream, stream->urgent);
            watch(stream);
        }
    }
    return urgent;
}

void wr_progress_free_markers(weir_device *device)
{
    while (device->spare_markers) {
        wr_marker *marker = device->spare_markers;
        device->spare_markers = marker->next;
        free_marker(device, marker);
    }
}

void wr_progress_forget_after_fork(void)
{
    watched = NULL;
}
