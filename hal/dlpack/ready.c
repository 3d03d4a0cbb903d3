/* The events that a tensor waits for: adding them, and waiting for them. */
#include "hal/core/buffer.h"
#include "hal/core/event.h"
#include "hal/core/observer.h"
#include "hal/core/submit.h"
#include "hal/dlpack/tensor.h"

/* After a fork the lock may belong to a thread that is gone. */
static weir_status lock_points(weir_tensor *root)
{
    const weir_device *device = root->info.view.buffer->device;
    if (wr_device_is_inherited(device))
        return wr_device_refuse(device);
    pthread_mutex_lock(&root->lock);
    return WEIR_OK;
}

static void forget_point(wr_ready_points *points, size_t index)
{
    weir_event_release(points->items[index].event);
    points->items[index] = points->items[--points->count];
}

/* `live` is a capture that is known to go on, or 0. */
static bool capture_has_ended(const wr_ready_point *point, uint64_t live)
{
    uint64_t current = 0;
    if (point->capture == 0 || point->capture == live)
        return false;
    pthread_mutex_lock(&point->stream->lock);
    if (!point->stream->ended && wr_stream_capture(point->stream, &current) != WEIR_OK)
        current = point->capture;
    pthread_mutex_unlock(&point->stream->lock);
    return current != point->capture;
}

/* Whether the point failed, and its stream's failure has since been cleared. Clearing waits for the
 * stream's work, so the point can then be forgotten. */
static bool was_cleared(const wr_ready_point *point)
{
    if (!wr_has_failed(point->failure))
        return false;
    wr_lock();
    const bool cleared = point->stream->failure != point->failure;
    wr_unlock();
    return cleared;
}

/* Once a capture has ended, nothing waits for its points: whoever launches the graph orders it. */
static void forget_outdated_points(wr_ready_points *points, uint64_t live)
{
    for (size_t i = points->count; i-- > 0;)
        if (capture_has_ended(&points->items[i], live) || was_cleared(&points->items[i]))
            forget_point(points, i);
}

/* The race checker needs every wait, and would take a poll for a wait by the host. */
static bool has_passed(const wr_ready_point *point)
{
    return point->capture == 0 && !wr_device_is_observed(point->event->device) &&
           weir_event_query(point->event) == WEIR_OK;
}

/* Keeps the list as short as the streams that are busy with the tensor. */
static void forget_passed_points(wr_ready_points *points)
{
    forget_outdated_points(points, 0);
    for (size_t i = points->count; i-- > 0;)
        if (has_passed(&points->items[i]))
            forget_point(points, i);
}

static weir_status add_point(wr_ready_points *points, const wr_ready_point *point)
{
    for (size_t i = 0; i < points->count && !point->stream->per_thread; i++) {
        const wr_ready_point *old = &points->items[i];
        if (old->stream != point->stream || old->capture != point->capture)
            continue;
        if (old->position > point->position)
            return WEIR_OK;
        forget_point(points, i);
        break;
    }
    if (points->count == points->capacity && point->capture == 0)
        forget_passed_points(points);
    WR_TRY(WR_RESERVE(points, 1));
    points->items[points->count++] = *point;
    weir_event_retain(point->event);
    return WEIR_OK;
}

weir_status wr_ready_point_of(weir_event *event, wr_ready_point *out_point)
{
    WR_TRY(wr_device_check(event->device));
    wr_record record = wr_event_current(event);
    *out_point =
        (wr_ready_point){record.stream, record.position, record.capture, event, record.failure};
    wr_record_release(&record);
    if (!out_point->stream)
        return wr_fail(WEIR_FAILED_PRECONDITION, "weir has not recorded the event");
    return WEIR_OK;
}

weir_status wr_tensor_add_point(weir_tensor *tensor, const wr_ready_point *point, bool first_values)
{
    weir_tensor *root = tensor->root;
    WR_TRY(lock_points(root));
    weir_status status = add_point(&root->ready, point);
    if (status == WEIR_OK && first_values)
        status = add_point(&root->first_values, point);
    pthread_mutex_unlock(&root->lock);
    return status;
}

static weir_status add_event(weir_tensor *tensor, weir_event *event, bool first_values)
{
    wr_ready_point point;
    WR_TRY(wr_ready_point_of(event, &point));
    return wr_tensor_add_point(tensor, &point, first_values);
}

weir_status weir_tensor_add_event(weir_tensor *tensor, weir_event *event)
{
    WR_REQUIRE(tensor);
    WR_REQUIRE(event);
    return add_event(tensor, event, false);
}

weir_status wr_stream_record_tensor(weir_stream *stream, weir_tensor *tensor, bool first_values)
{
    weir_event *event;
    WR_TRY(weir_event_create(stream->device, 0, &event));
    weir_status status = weir_stream_record_event(stream, event);
    if (status == WEIR_OK)
        status = add_event(tensor, event, first_values);
    weir_event_release(event);
    return status;
}

weir_status weir_stream_record_tensor(weir_stream *stream, weir_tensor *tensor)
{
    WR_REQUIRE(stream);
    WR_REQUIRE(tensor);
    return wr_stream_record_tensor(stream, tensor, false);
}

weir_status wr_stream_may_join_capture(const weir_stream *stream)
{
    const weir_backend *backend = stream->device->backend;
    void *default_stream = NULL;
    if (backend->dlpack_stream)
        WR_TRY(backend->dlpack_stream(NULL, &default_stream));
    if (!stream->wrapped || (stream->native && stream->native != default_stream))
        return WEIR_OK;
    return wr_fail(WEIR_FAILED_PRECONDITION,
                   "the default stream cannot wait for work in a capture; use the stream that is "
                   "being captured");
}

static weir_status wait_for_points(weir_stream *stream, wr_ready_points *points)
{
    uint64_t capture = 0;
    if (points->count > 0)
        WR_TRY(wr_stream_capture(stream, &capture));
    forget_outdated_points(points, capture);
    for (size_t i = points->count; i-- > 0;) {
        wr_ready_point *point = &points->items[i];
        const bool follows =
            point->stream == stream || (point->follower == stream->id && capture == 0);
        if (follows && !stream->per_thread)
            continue;
        if (has_passed(point)) {
            forget_point(points, i);
            continue;
        }
        if (point->capture != 0)
            WR_TRY(wr_stream_may_join_capture(stream));
        WR_TRY(weir_stream_wait_event(stream, point->event));
        if (capture == 0 && point->capture == 0)
            point->follower = stream->id;
    }
    return WEIR_OK;
}

static weir_status lock_and_wait(weir_stream *stream, weir_tensor *root, wr_ready_points *points)
{
    WR_TRY(lock_points(root));
    const weir_status status = wait_for_points(stream, points);
    pthread_mutex_unlock(&root->lock);
    return status;
}

weir_status weir_stream_wait_tensor(weir_stream *stream, weir_tensor *tensor)
{
    WR_REQUIRE(stream);
    WR_REQUIRE(tensor);
    return lock_and_wait(stream, tensor->root, &tensor->root->ready);
}

weir_status wr_stream_wait_first_values(weir_stream *stream, weir_tensor *tensor)
{
    return lock_and_wait(stream, tensor->root, &tensor->root->first_values);
}

weir_status weir_tensor_query(weir_tensor *tensor)
{
    weir_status status = WEIR_OK;
    WR_REQUIRE(tensor);
    weir_tensor *root = tensor->root;
    WR_TRY(lock_points(root));
    forget_outdated_points(&root->ready, 0);
    for (size_t i = 0; i < root->ready.count && status == WEIR_OK; i++)
        status = weir_event_query(root->ready.items[i].event);
    pthread_mutex_unlock(&root->lock);
    return status;
}

/* Gives references to the events, so that they can be waited for without the lock. */
static weir_status list_events(weir_tensor *root, weir_event ***out_events, size_t *out_count)
{
    WR_TRY(lock_points(root));
    forget_outdated_points(&root->ready, 0);
    weir_event **events = wr_allocate(root->ready.count, sizeof *events);
    *out_count = events ? root->ready.count : 0;
    for (size_t i = 0; i < *out_count; i++)
        events[i] = weir_event_retain(root->ready.items[i].event);
    pthread_mutex_unlock(&root->lock);
    *out_events = events;
    return events ? WEIR_OK : WEIR_OUT_OF_MEMORY;
}

static weir_status wait_until(weir_event *event, uint64_t deadline)
{
    if (deadline == WR_FOREVER)
        return weir_event_synchronize(event);
    const uint64_t now = wr_now();
    return weir_event_synchronize_for(event, deadline > now ? deadline - now : 0);
}

weir_status weir_tensor_synchronize_for(weir_tensor *tensor, uint64_t timeout_ns)
{
    const uint64_t deadline = wr_deadline(timeout_ns);
    weir_event **events = NULL;
    size_t count = 0;
    WR_REQUIRE(tensor);
    weir_status status = list_events(tensor->root, &events, &count);
    for (size_t i = 0; i < count; i++) {
        if (status == WEIR_OK)
            status = wait_until(events[i], deadline);
        weir_event_release(events[i]);
    }
    free(events);
    WR_TRY(status);
    return wr_observers_report(tensor->info.view.buffer->device);
}

weir_status weir_tensor_synchronize(weir_tensor *tensor)
{
    return weir_tensor_synchronize_for(tensor, WR_FOREVER);
}
