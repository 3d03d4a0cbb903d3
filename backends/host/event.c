/* An event is a point of a stream, so that recording one takes no room in the queue. */
#include "backends/host/event.h"

#include "backends/host/stream.h"
#include "hal/base/error.h"
#include "hal/base/memory.h"
#include "hal/base/thread.h"

/* When a stream reached a record. The event and the operation that fills it in share it. */
typedef struct stamp {
    wr_references references;
    _Atomic uint64_t time; /* 0 until then. */
} stamp;

typedef struct stamp_payload {
    stamp *stamp;
} stamp_payload;

typedef struct host_event {
    bool timing;
    pthread_mutex_t lock;
    wr_host_point point;
    stamp *stamp;
} host_event;

static void release_stamp(stamp *shared)
{
    if (shared && wr_reference_drop(&shared->references))
        free(shared);
}

static void take_time(void *payload)
{
    stamp *shared = ((stamp_payload *)payload)->stamp;
    shared->time = wr_now();
    release_stamp(shared);
}

weir_status wr_host_event_create(void *device, bool timing, void **out_event)
{
    (void)device;
    host_event *event = wr_allocate(1, sizeof *event);
    if (!event)
        return WEIR_OUT_OF_MEMORY;
    event->timing = timing;
    pthread_mutex_init(&event->lock, NULL);
    *out_event = event;
    return WEIR_OK;
}

void wr_host_event_destroy(void *device, void *event)
{
    (void)device;
    host_event *self = event;
    wr_host_point_release(self->point);
    release_stamp(self->stamp);
    pthread_mutex_destroy(&self->lock);
    free(self);
}

weir_status wr_host_event_record(void *device, void *stream, void *event)
{
    (void)device;
    host_event *self = event;
    stamp *fresh = NULL;
    if (self->timing) {
        fresh = wr_allocate(1, sizeof *fresh);
        if (!fresh)
            return WEIR_OUT_OF_MEMORY;
        atomic_init(&fresh->references, 2);
        WR_HOST_ENQUEUE(stream, take_time, (stamp_payload){fresh});
    }
    pthread_mutex_lock(&self->lock);
    wr_host_point_release(self->point);
    release_stamp(self->stamp);
    self->point = wr_host_stream_tail(stream);
    self->stamp = fresh;
    pthread_mutex_unlock(&self->lock);
    return WEIR_OK;
}

static wr_host_point current_point(host_event *event)
{
    pthread_mutex_lock(&event->lock);
    const wr_host_point point = wr_host_point_copy(event->point);
    pthread_mutex_unlock(&event->lock);
    return point;
}

static void await_and_release(void *payload)
{
    const wr_host_point *point = payload;
    wr_host_point_await(*point);
    wr_host_point_release(*point);
}

weir_status wr_host_event_query(void *device, void *event)
{
    (void)device;
    host_event *self = event;
    pthread_mutex_lock(&self->lock);
    const bool reached = wr_host_point_reached(self->point);
    pthread_mutex_unlock(&self->lock);
    return reached ? WEIR_OK : WEIR_NOT_READY;
}

weir_status wr_host_event_synchronize(void *device, void *event)
{
    (void)device;
    wr_host_point point = current_point(event);
    await_and_release(&point);
    return WEIR_OK;
}

weir_status wr_host_stream_wait_event(void *device, void *stream, void *event)
{
    (void)device;
    const wr_host_point point = current_point(event);
    if (point.stream == stream || wr_host_point_reached(point))
        wr_host_point_release(point);
    else
        WR_HOST_ENQUEUE(stream, await_and_release, point);
    return WEIR_OK;
}

static uint64_t time_of(host_event *event)
{
    pthread_mutex_lock(&event->lock);
    const uint64_t time = event->stamp ? event->stamp->time : 0;
    pthread_mutex_unlock(&event->lock);
    return time;
}

weir_status wr_host_event_elapsed(void *device, void *start, void *stop, int64_t *out_ns)
{
    (void)device;
    const uint64_t from = time_of(start);
    const uint64_t to = time_of(stop);
    if (from == 0 || to == 0)
        return wr_fail(WEIR_FAILED_PRECONDITION, "an event has no timing, or is not complete");
    *out_ns = (int64_t)(to - from);
    return WEIR_OK;
}
