/*
 * A HIP event points to the stream that recorded it, and most calls look at that stream as it is
 * now. hipEventQuery ruins the stream's capture, and follows the pointer even if the stream is
 * destroyed. hipEventElapsedTime does neither, and it too tells whether an event is complete. So
 * all our events have timing, and are polled with that.
 *
 * In a capture, each wait makes the waiting stream a child of the event's. If two forked streams
 * wait for each other, hipStreamEndCapture recurses for ever. So a stream that is in the capture
 * already is given the graph nodes that the event stands for, in place of a wait.
 */
#include "backends/hip/event.h"

#include "backends/hip/library.h"
#include "hal/base/map.h"
#include "hal/base/memory.h"
#include "hal/base/thread.h"
#include <sched.h>
#include <time.h>

enum {
    SPIN_NS = 500000, /* A wait spins for this long, and then sleeps between polls. */
    NAP_NS = 50000
};

/* The end of a stream that is being captured: the nodes that its next work would depend on. */
typedef struct capture_tail {
    uint64_t capture;
    const void **nodes;
    size_t count;
} capture_tail;

/* From each event that we created to a tail, which has its own nodes if the event was recorded
 * in a capture. Such an event is not recorded again. The program's events are not listed, since it
 * may record them unseen. */
static wr_map events;
static pthread_mutex_t events_lock = PTHREAD_MUTEX_INITIALIZER;

static capture_tail *tail_of_event(void *event, bool forget)
{
    pthread_mutex_lock(&events_lock);
    const uint64_t found = wr_map_get(&events, (uintptr_t)event);
    if (forget)
        wr_map_remove(&events, (uintptr_t)event);
    pthread_mutex_unlock(&events_lock);
    return found == WR_MAP_NONE ? NULL : (capture_tail *)(uintptr_t)found;
}

/* Its `capture` is 0 outside one. Its nodes are the stream's, until the next call on that. */
static hipError_t tail_of_stream(void *stream, capture_tail *out)
{
    unsigned state = WR_GPU_CAPTURE_NONE;
    void *const *nodes = NULL;
    *out = (capture_tail){0};
    const hipError_t result =
        wr_hip_driver.capture_info(stream, &state, &out->capture, NULL, &nodes, &out->count);
    out->capture = state == WR_GPU_CAPTURE_ACTIVE ? out->capture + 1 : 0;
    out->nodes = (const void **)nodes;
    return result;
}

wr_gpu_result wr_hip_event_create(void **out_event, unsigned flags)
{
    hipEvent_t event;
    const hipError_t result =
        wr_hip.event_create(&event, flags & ~(unsigned)WR_GPU_EVENT_NO_TIMING);
    if (result != hipSuccess)
        return result;
    capture_tail *none = wr_allocate(1, sizeof *none);
    pthread_mutex_lock(&events_lock);
    const bool listed = none && wr_map_add(&events, (uintptr_t)event, (uintptr_t)none) == WEIR_OK;
    pthread_mutex_unlock(&events_lock);
    if (!listed) {
        free(none);
        (void)wr_hip.event_destroy(event);
        return hipErrorOutOfMemory;
    }
    *out_event = event;
    return hipSuccess;
}

wr_gpu_result wr_hip_event_destroy(void *event)
{
    capture_tail *kept = tail_of_event(event, true);
    if (kept)
        free((void *)kept->nodes);
    free(kept);
    return wr_hip.event_destroy(event);
}

wr_gpu_result wr_hip_event_record(void *event, void *stream)
{
    capture_tail now;
    const hipError_t result = tail_of_stream(stream, &now);
    if (result != hipSuccess)
        return result;
    capture_tail *kept = now.capture != 0 ? tail_of_event(event, false) : NULL;
    if (kept) {
        now.nodes = wr_duplicate((const void *)now.nodes, now.count, sizeof *now.nodes);
        if (!now.nodes)
            return hipErrorOutOfMemory;
        free((void *)kept->nodes);
        *kept = now;
    }
    return wr_hip.event_record(event, stream);
}

/* Answers hipErrorInvalidHandle for an event without timing, or that was never recorded. */
static hipError_t poll_by_time(void *event)
{
    float milliseconds;
    return wr_hip_driver.event_elapsed(&milliseconds, event, event);
}

wr_gpu_result wr_hip_event_query(void *event)
{
    const hipError_t result = poll_by_time(event);
    if (result != hipErrorInvalidHandle)
        return result;
    (void)wr_hip.take_last_error();
    return wr_hip.event_query(event);
}

/* hipEventSynchronize holds the event's lock, so other threads' polls and waits would block. */
wr_gpu_result wr_hip_event_synchronize(void *event)
{
    const uint64_t start = wr_now();
    while (!wr_hip_shut_down) {
        const hipError_t result = wr_hip_event_query(event);
        if (result != hipErrorNotReady)
            return result;
        if (wr_now() - start < SPIN_NS)
            sched_yield();
        else
            nanosleep(&(struct timespec){0, NAP_NS}, NULL);
    }
    return hipErrorDeinitialized;
}

wr_gpu_result wr_hip_stream_wait_event(void *stream, void *event, unsigned flags)
{
    capture_tail now;
    hipError_t result = tail_of_stream(stream, &now);
    if (result != hipSuccess)
        return result;
    const capture_tail *kept = now.capture != 0 ? tail_of_event(event, false) : NULL;
    if (kept && kept->capture == now.capture)
        return wr_hip.capture_add_dependencies(stream, (hipGraphNode_t *)kept->nodes, kept->count,
                                               hipStreamAddCaptureDependencies);
    result = wr_hip.stream_wait_event(stream, event, flags);
    if (result != hipErrorStreamCaptureIsolation)
        return result;
    /* The event's stream has begun a capture since. That has done no harm. */
    (void)wr_hip.take_last_error();
    return poll_by_time(event) == hipSuccess ? hipSuccess : hipErrorNotSupported;
}
