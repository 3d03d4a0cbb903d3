/* The tracer: a timed event before and after each operation, and after each wait. */
#include "hal/debug/trace.h"

#include "hal/base/file.h"
#include "hal/core/observer.h"
#include "hal/core/stream.h"
#include "hal/tensor/view.h"

#include <string.h>

enum {
    MOST_MARKS = 1 << 21
};

/* It stays with the device, since an observer cannot be removed. */
typedef struct wr_tracer {
    wr_observer observer;
    pthread_mutex_t lock; /* Of `trace` and, while that is set, of what it points to. */
    weir_trace *_Atomic trace;
} tracer;

/* The device is current. */
static weir_status record_mark(const weir_device *device, void *stream, void **out_event)
{
    WR_TRY(device->backend->event_create(device->native, true, out_event));
    return device->backend->event_record(device->native, stream, *out_event);
}

static weir_status find_track(weir_trace *trace, const weir_stream *stream, wr_track **out_track)
{
    const char *name = weir_stream_name(stream);
    if (wr_map_get(&trace->tracks_by_stream, stream->id) == WR_MAP_NONE) {
        WR_TRY(WR_APPEND(&trace->tracks, (wr_track){"", WR_TRACE_NONE, WR_TRACE_NONE}));
        WR_TRY(wr_map_add(&trace->tracks_by_stream, stream->id, trace->tracks.count - 1));
    }
    wr_track *track = &trace->tracks.items[wr_map_get(&trace->tracks_by_stream, stream->id)];
    if (strcmp(track->name, name) != 0) {
        name = wr_arena_string(&trace->names, name, strlen(name));
        if (!name)
            return WEIR_OUT_OF_MEMORY;
        track->name = name;
    }
    *out_track = track;
    return WEIR_OK;
}

/* Native work is declared after it is enqueued, so it starts at the mark that was there before. */
static weir_status begin_span(weir_trace *trace, wr_track *track, const wr_notice *notice,
                              size_t before)
{
    const wr_submission *work = notice->submission;
    const wr_traced_span span = {
        .name = wr_arena_string(&trace->names, work->name, strlen(work->name)),
        .kind = work->kind,
        .track = (size_t)(track - trace->tracks.items),
        .start =
            work->kind == WR_WORK_NATIVE && before != WR_TRACE_NONE ? before : track->last_mark,
        .end = WR_TRACE_NONE,
        .previous = track->last_span,
        .position = notice->position,
    };
    WR_TRY(span.name ? WR_APPEND(&trace->spans, span) : WEIR_OUT_OF_MEMORY);
    track->last_span = trace->spans.count - 1;
    return WEIR_OK;
}

static void count_bytes(wr_traced_span *span, const weir_use *use)
{
    const uint64_t bytes =
        (uint64_t)wr_element_count(use->view.rank, use->view.shape) * use->view.element_size;
    span->bytes_read += use->access != WEIR_WRITE ? bytes : 0;
    span->bytes_written += use->access != WEIR_READ ? bytes : 0;
}

static weir_status add_wait(weir_trace *trace, const wr_track *track, const wr_notice *notice)
{
    const uint64_t from =
        notice->source ? wr_map_get(&trace->tracks_by_stream, notice->source->id) : WR_MAP_NONE;
    size_t source = from == WR_MAP_NONE ? WR_TRACE_NONE : trace->tracks.items[from].last_span;
    while (source != WR_TRACE_NONE && trace->spans.items[source].position > notice->source_position)
        source = trace->spans.items[source].previous;
    if (source == WR_TRACE_NONE)
        return WEIR_OK;
    return WR_APPEND(&trace->waits, (wr_traced_wait){source, (size_t)(track - trace->tracks.items),
                                                     track->last_mark});
}

/* Clears `*event` if it takes the event over. */
static weir_status collect(weir_trace *trace, const wr_notice *notice, void **event)
{
    wr_track *track;
    WR_TRY(find_track(trace, notice->stream, &track));
    const size_t before = track->last_mark;
    if (notice->kind != WR_NOTICE_TOUCH) {
        if (trace->marks.count == MOST_MARKS)
            return wr_fail(WEIR_LIMIT_EXCEEDED, "a trace has room for %d operations",
                           MOST_MARKS / 2);
        WR_TRY(WR_APPEND(&trace->marks, (wr_mark){*event}));
        *event = NULL;
        track->last_mark = trace->marks.count - 1;
    }
    if (notice->kind == WR_NOTICE_BEGIN)
        return begin_span(trace, track, notice, before);
    if (notice->kind == WR_NOTICE_WAITED)
        return add_wait(trace, track, notice);

    wr_traced_span *span =
        track->last_span == WR_TRACE_NONE ? NULL : &trace->spans.items[track->last_span];
    if (!span || span->position != notice->position)
        return WEIR_OK; /* It began before the trace did. */
    if (notice->kind == WR_NOTICE_END)
        span->end = track->last_mark;
    else if (notice->exact)
        count_bytes(span, notice->use);
    return WEIR_OK;
}

/* Recording can block on a full queue, so it is done before the lock is taken. */
static void notify(wr_observer *observer, const wr_notice *notice)
{
    tracer *owner = (tracer *)observer;
    const wr_submission *work = notice->submission;
    weir_status status = WEIR_OK;
    void *event = NULL;
    wr_error cause; /* The caller may be on its way out with a failure of its own. */
    if (!owner->trace || !work || work->capture != 0 || notice->kind == WR_NOTICE_RECORDED)
        return;
    wr_error_save(&cause, WEIR_INTERNAL);
    if (notice->kind != WR_NOTICE_TOUCH)
        status = record_mark(notice->stream->device, work->native_stream, &event);

    pthread_mutex_lock(&owner->lock);
    weir_trace *trace = owner->trace;
    if (trace && trace->failure.status == WEIR_OK) {
        status = status == WEIR_OK ? collect(trace, notice, &event) : status;
        if (status != WEIR_OK)
            wr_error_save(&trace->failure, status);
    }
    pthread_mutex_unlock(&owner->lock);
    if (event)
        work->backend->event_destroy(work->native_device, event);
    (void)wr_error_raise(&cause);
}

static void destroy_tracer(wr_observer *observer)
{
    pthread_mutex_destroy(&((tracer *)observer)->lock);
    free(observer);
}

static weir_status create_tracer(weir_device *device, void **out_state)
{
    tracer *added = wr_allocate(1, sizeof *added);
    if (!added)
        return WEIR_OUT_OF_MEMORY;
    added->observer = (wr_observer){notify, .destroy = destroy_tracer};
    pthread_mutex_init(&added->lock, NULL);
    wr_device_observe(device, &added->observer);
    *out_state = added;
    return WEIR_OK;
}

/* Makes the first mark, from which all times count. The device is current. */
static weir_status mark_origin(weir_trace *trace)
{
    const weir_device *device = trace->device;
    void *stream;
    void *event = NULL;
    WR_TRY(WR_RESERVE(&trace->marks, 1));
    WR_TRY(device->backend->stream_create(device->native, 0, &stream));
    weir_status status = record_mark(device, stream, &event);
    if (event)
        trace->marks.items[trace->marks.count++] = (wr_mark){event};
    if (status == WEIR_OK)
        status = device->backend->stream_synchronize(device->native, stream);
    device->backend->stream_destroy(device->native, stream);
    return status;
}

static weir_status start(weir_trace *trace)
{
    static const wr_attachment_kind kind = {create_tracer}; /* It ends as an observer, later. */
    weir_trace *none = NULL;
    void *state;
    WR_TRY_ON(trace->device, mark_origin(trace));
    WR_TRY(wr_device_attachment(trace->device, &kind, &state));
    trace->tracer = state;
    if (!atomic_compare_exchange_strong(&trace->tracer->trace, &none, trace))
        return wr_fail(WEIR_FAILED_PRECONDITION, "%s is being traced already", trace->device->name);
    return WEIR_OK;
}

weir_status weir_trace_start(weir_device *device, weir_trace **out_trace)
{
    WR_REQUIRE(device);
    WR_REQUIRE(out_trace);
    if (!wr_device_has(device, WEIR_DEVICE_HAS_TIMING))
        return wr_fail(WEIR_UNSUPPORTED, "%s cannot time its work", device->name);
    weir_trace *trace = wr_allocate(1, sizeof *trace);
    if (!trace)
        return WEIR_OUT_OF_MEMORY;
    trace->device = weir_device_retain(device);
    const weir_status status = start(trace);
    if (status == WEIR_OK)
        *out_trace = trace;
    else
        weir_trace_release(trace);
    return status;
}

static void stop(weir_trace *trace)
{
    if (!trace->tracer || wr_device_is_inherited(trace->device))
        return;
    pthread_mutex_lock(&trace->tracer->lock);
    if (trace->tracer->trace == trace)
        trace->tracer->trace = NULL;
    pthread_mutex_unlock(&trace->tracer->lock);
}

static weir_status read_marks(weir_trace *trace)
{
    const weir_backend *backend = trace->device->backend;
    wr_mark *marks = trace->marks.items;
    for (size_t i = 1; i < trace->marks.count; i++) {
        WR_TRY(backend->event_synchronize(trace->device->native, marks[i].event));
        WR_TRY(backend->event_elapsed(trace->device->native, marks[0].event, marks[i].event,
                                      &marks[i].ns));
    }
    return WEIR_OK;
}

weir_status weir_trace_save(weir_trace *trace, const char *path)
{
    wr_text text = {0};
    char *json;
    size_t size;
    WR_REQUIRE(trace);
    WR_REQUIRE(path);
    stop(trace);
    WR_TRY_ON(trace->device, read_marks(trace));
    wr_trace_write(trace, &text);
    WR_TRY(wr_text_finish(&text, &json, &size));
    const weir_status status = wr_file_replace(path, json, size);
    free(json);
    WR_TRY(status);
    if (wr_error_raise(&trace->failure) != WEIR_OK)
        return wr_fail_in(trace->failure.status, "%s has only the first %zu operations", path,
                          trace->spans.count);
    return wr_observers_report(trace->device);
}

static void destroy_marks(const weir_trace *trace)
{
    const weir_device *device = trace->device;
    for (size_t i = 0; i < trace->marks.count; i++)
        device->backend->event_destroy(device->native, trace->marks.items[i].event);
}

void weir_trace_release(weir_trace *trace)
{
    if (!trace)
        return;
    stop(trace);
    if (!wr_device_is_inherited(trace->device))
        WR_FREE_ON(trace->device, destroy_marks(trace));
    wr_device_drop(trace->device);
    wr_arena_free(&trace->names);
    wr_map_free(&trace->tracks_by_stream);
    free(trace->marks.items);
    free(trace->spans.items);
    free(trace->waits.items);
    free(trace->tracks.items);
    free(trace);
}
