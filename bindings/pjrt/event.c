#include "bindings/pjrt/event.h"

#include <pthread.h>
#include <stdlib.h>
#include <weir/event.h>

typedef struct waiter {
    void (*callback)(void *error, void *user);
    void *user;
    struct waiter *next;
} waiter;

struct wr_pjrt_event {
    weir_event *point; /* NULL in the two events that are always there. */
    pthread_mutex_t lock;
    int references;
    bool announced; /* The waiters have been taken. */
    waiter *waiters;
    waiter **end;
};

static wr_pjrt_event passed;
static wr_pjrt_event deleted;
static _Thread_local bool announcing;

wr_pjrt_event *wr_pjrt_event_passed(void)
{
    return &passed;
}

wr_pjrt_event *wr_pjrt_event_deleted(void)
{
    return &deleted;
}

/* Returns the new count. It takes a lock since a program's ThreadSanitizer sees the locks in a
 * library that was built without it, but not the atomics. */
static int add_references(wr_pjrt_event *event, int count)
{
    pthread_mutex_lock(&event->lock);
    const int references = event->references += count;
    pthread_mutex_unlock(&event->lock);
    return references;
}

wr_pjrt_event *wr_pjrt_event_retain(wr_pjrt_event *event)
{
    if (event->point)
        (void)add_references(event, 1);
    return event;
}

static void destroy(wr_pjrt_event *event)
{
    weir_event_release(event->point);
    pthread_mutex_destroy(&event->lock);
    free(event);
}

void wr_pjrt_event_release(wr_pjrt_event *event)
{
    if (event && event->point && add_references(event, -1) == 0)
        destroy(event);
}

weir_status wr_pjrt_event_query(const wr_pjrt_event *event)
{
    if (event == &deleted)
        return wr_pjrt_fail(WEIR_FAILED_PRECONDITION, "the buffer has been deleted");
    return event->point ? weir_event_query(event->point) : WEIR_OK;
}

weir_status wr_pjrt_event_await(const wr_pjrt_event *event)
{
    return event->point ? weir_event_synchronize(event->point) : wr_pjrt_event_query(event);
}

weir_status wr_pjrt_event_order(const wr_pjrt_event *event, weir_stream *stream)
{
    const weir_status status = wr_pjrt_event_query(event);
    return status == WEIR_NOT_READY ? weir_stream_wait_event(stream, event->point) : status;
}

bool wr_pjrt_in_announcement(void)
{
    return announcing;
}

/* The event's own outcome counts: the stream's can be that of later work. */
static void announce(void *user, weir_status stream_status)
{
    wr_pjrt_event *event = user;
    (void)stream_status;
    pthread_mutex_lock(&event->lock);
    event->announced = true;
    waiter *next = event->waiters;
    pthread_mutex_unlock(&event->lock);
    announcing = true;
    while (next) {
        const waiter told = *next;
        free(next);
        next = told.next;
        told.callback(wr_pjrt_error_of(wr_pjrt_event_await(event)), told.user);
    }
    announcing = false;
    wr_pjrt_event_release(event);
}

weir_status wr_pjrt_event_record(weir_stream *stream, wr_pjrt_event **out_event)
{
    wr_pjrt_event *event = wr_pjrt_allocate(1, sizeof *event);
    if (!event)
        return WEIR_OUT_OF_MEMORY;
    event->references = 2; /* The caller's, and that of announce(). */
    pthread_mutex_init(&event->lock, NULL);
    event->end = &event->waiters;
    weir_status status = weir_event_create(weir_stream_device(stream), 0, &event->point);
    if (status == WEIR_OK)
        status = weir_stream_record_event(stream, event->point);
    if (status == WEIR_OK)
        status = weir_stream_on_completion(stream, announce, event);
    if (status == WEIR_OK)
        *out_event = event;
    else
        destroy(event);
    return status;
}

/* Takes `added`, unless it comes too late. */
static bool add_waiter(wr_pjrt_event *event, waiter *added)
{
    pthread_mutex_lock(&event->lock);
    const bool in_time = !event->announced;
    if (in_time) {
        *event->end = added;
        event->end = &added->next;
    }
    pthread_mutex_unlock(&event->lock);
    return in_time;
}

weir_status wr_pjrt_Event_OnReady(wr_pjrt_on_ready_args *args)
{
    wr_pjrt_event *event = args->object;
    if (!args->callback)
        return wr_pjrt_fail(WEIR_INVALID_ARGUMENT, "Event_OnReady: the callback is NULL");
    if (wr_pjrt_event_query(event) == WEIR_NOT_READY) {
        waiter *added = wr_pjrt_allocate(1, sizeof *added);
        if (!added)
            return WEIR_OUT_OF_MEMORY;
        *added = (waiter){args->callback, args->user};
        if (add_waiter(event, added))
            return WEIR_OK;
        free(added);
    }
    args->callback(wr_pjrt_error_of(wr_pjrt_event_await(event)), args->user);
    return WEIR_OK;
}

weir_status wr_pjrt_Event_IsReady(wr_pjrt_flag_args *args)
{
    args->result = wr_pjrt_event_query(args->object) != WEIR_NOT_READY;
    return WEIR_OK;
}

weir_status wr_pjrt_Event_Error(wr_pjrt_object_args *args)
{
    const weir_status status = wr_pjrt_event_query(args->object);
    if (status == WEIR_NOT_READY)
        return wr_pjrt_fail(WEIR_FAILED_PRECONDITION, "Event_Error: the event is not ready");
    return status;
}

weir_status wr_pjrt_Event_Await(wr_pjrt_object_args *args)
{
    return wr_pjrt_event_await(args->object);
}

weir_status wr_pjrt_Event_Destroy(wr_pjrt_object_args *args)
{
    wr_pjrt_event_release(args->object);
    return WEIR_OK;
}
