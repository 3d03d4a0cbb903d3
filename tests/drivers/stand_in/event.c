/* Events. Each record makes a new mark, and a wait holds the mark that is current. */
#include "tests/drivers/stand_in/simulator.h"
#include <stdlib.h>
#include <time.h>

enum {
    NO_TIMING = 2
};

static mark *hold(mark *point)
{
    point->references++;
    return point;
}

static void drop(mark *point)
{
    if (point && --point->references == 0)
        free(point);
}

static bool is_pending(const mark *point)
{
    return point && !point->reached;
}

static void reach_mark(const work *item)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    item->mark->time_ms = (double)now.tv_sec * 1e3 + (double)now.tv_nsec / 1e6;
    item->mark->reached = true;
    drop(item->mark);
}

static void await_mark(const work *item)
{
    while (is_pending(item->mark) && !is_lost(item->ordinal))
        await_change();
}

static void drop_mark(const work *item)
{
    drop(item->mark);
}

static event *as_event(void *handle)
{
    event *marker = as_object(OBJECT_EVENT, handle);
    while (marker->locked)
        await_change();
    return marker;
}

/* The capture that the event's stream is in now, or NULL. */
static capture *capture_of_stream(const event *marker)
{
    const stream *source = stream_by_id(marker->stream_id);
    return source ? source->capture : NULL;
}

unsigned event_create(void **out, unsigned flags)
{
    ENTER(0);
    event *marker = new_object(OBJECT_EVENT, sizeof *marker);
    marker->ordinal = current_device();
    marker->timing = !(flags & NO_TIMING);
    *out = marker;
    return leave(RESULT_OK);
}

unsigned event_destroy(void *handle)
{
    ENTER(GIVES_BACK);
    event *marker = as_event(handle);
    drop(marker->mark);
    end_object(marker);
    free(marker);
    return leave(RESULT_OK);
}

unsigned event_record(void *handle, void *stream_handle)
{
    ENTER(0);
    event *marker = as_event(handle);
    stream *queue = as_stream(stream_handle);
    if (marker->ordinal != queue->ordinal)
        return leave(RESULT_INVALID_HANDLE);
    RULE(vendor.records_pending_events || !is_pending(marker->mark), "the event is still pending");
    drop(marker->mark);
    marker->mark = NULL;
    marker->capture_id = 0;
    marker->stream_id = queue->id;
    if (queue->capture)
        return leave(capture_record(queue, marker));
    marker->mark = hold(allocate(sizeof(mark)));
    return leave(submit(queue, (work){.end = reach_mark, .mark = hold(marker->mark)}));
}

static unsigned poll(const event *marker)
{
    if (marker->capture_id)
        return break_capture(find_capture(marker->capture_id), RESULT_CAPTURED_EVENT);
    RULE(!has_quirk(POLL_NEEDS_STREAM) || !marker->stream_id || stream_by_id(marker->stream_id),
         "the stream that recorded the event is destroyed");
    if (has_quirk(POLL_RUINS_CAPTURE) && capture_of_stream(marker))
        return break_capture(capture_of_stream(marker), RESULT_CAPTURED_EVENT);
    return is_pending(marker->mark) ? RESULT_NOT_READY : RESULT_OK;
}

unsigned event_query(void *handle)
{
    ENTER(UNSAFE_IN_CAPTURE);
    return leave(poll(as_event(handle)));
}

unsigned event_synchronize(void *handle)
{
    ENTER(UNSAFE_IN_CAPTURE);
    event *marker = as_event(handle);
    const unsigned state = poll(marker);
    if (state != RESULT_NOT_READY)
        return leave(state);
    const work wait = {.ordinal = marker->ordinal, .mark = hold(marker->mark)};
    const bool locks = has_quirk(WAIT_LOCKS_EVENT);
    marker->locked = locks;
    await_mark(&wait);
    if (locks) {
        marker->locked = false;
        announce_change();
    }
    drop_mark(&wait);
    return leave(is_lost(wait.ordinal) ? RESULT_ILLEGAL_ADDRESS : RESULT_OK);
}

unsigned event_elapsed(float *out, void *start, void *stop)
{
    ENTER(0);
    const event *first = as_event(start);
    const event *second = as_event(stop);
    if (!first->timing || !second->timing || !first->mark || !second->mark)
        return leave(RESULT_INVALID_HANDLE);
    if (is_pending(first->mark) || is_pending(second->mark))
        return leave(RESULT_NOT_READY);
    *out = (float)(second->mark->time_ms - first->mark->time_ms);
    return leave(RESULT_OK);
}

unsigned stream_wait_event(void *stream_handle, void *handle, unsigned flags)
{
    ENTER(0);
    RULE(flags == 0, "the flags must be 0");
    const event *marker = as_event(handle);
    stream *queue = as_stream(stream_handle);
    if (marker->capture_id)
        return leave(capture_wait(queue, marker));
    if (!marker->mark)
        return leave(RESULT_OK);
    if (has_quirk(CAPTURE_HIDES_EVENTS) && capture_of_stream(marker))
        return leave(RESULT_CAPTURE_ISOLATION);
    if (queue->capture)
        return leave(break_capture(queue->capture, RESULT_CAPTURE_ISOLATION));
    return leave(
        submit(queue, (work){.run = await_mark, .end = drop_mark, .mark = hold(marker->mark)}));
}
