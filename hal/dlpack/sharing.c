/* Ordering weir's work on tensors with the other libraries that use them. */
#include "hal/base/arithmetic.h"
#include "hal/core/stream.h"
#include "hal/core/submit.h"
#include "hal/dlpack/tensor.h"

/* The latest few streams that were dealt with. Many tensors nearly always share one or two. */
typedef struct recent_streams {
    const weir_stream *streams[4];
    size_t count;
} recent_streams;

static bool is_new(recent_streams *recent, const weir_stream *stream)
{
    for (size_t i = 0; i < WR_COUNT(recent->streams); i++)
        if (recent->streams[i] == stream)
            return false;
    recent->streams[recent->count++ % WR_COUNT(recent->streams)] = stream;
    return true;
}

/* In a capture the host cannot wait, so the stream of the tensor's library does, if it has one. */
static weir_sharing sharing_of(const weir_shared_tensor *shared, bool captured)
{
    return captured && shared->sharing == WEIR_SHARING_HOST && shared->stream ? WEIR_SHARING_STREAM
                                                                              : shared->sharing;
}

static bool any_has(const weir_shared_tensor *tensors, size_t count, weir_sharing sharing)
{
    for (size_t i = 0; i < count; i++)
        if (tensors[i].sharing == sharing)
            return true;
    return false;
}

static weir_status check_entries(const weir_shared_tensor *tensors, size_t count)
{
    for (size_t i = 0; i < count; i++)
        if (!tensors[i].tensor || (unsigned)tensors[i].sharing > WEIR_SHARING_HOST ||
            (tensors[i].sharing == WEIR_SHARING_STREAM && !tensors[i].stream))
            return wr_fail(WEIR_INVALID_ARGUMENT,
                           "entry %zu needs a tensor, a weir_sharing and, for "
                           "WEIR_SHARING_STREAM, a stream",
                           i);
    return WEIR_OK;
}

/* Whether an entry adds nothing to the one before, as the layers of one pool do not. */
static bool repeats(const weir_shared_tensor *tensors, const weir_shared_tensor *entry)
{
    return entry > tensors && entry->tensor->root == entry[-1].tensor->root &&
           entry->sharing == entry[-1].sharing && entry->stream == entry[-1].stream;
}

static weir_status wait_for_producers(weir_stream *stream, const weir_shared_tensor *tensors,
                                      size_t count)
{
    recent_streams awaited = {{stream}, 1};
    for (const weir_shared_tensor *each = tensors; each < tensors + count; each++) {
        if (repeats(tensors, each))
            continue;
        if (each->stream && is_new(&awaited, each->stream))
            WR_TRY(weir_stream_wait_stream(stream, each->stream));
        WR_TRY(wr_stream_wait_first_values(stream, each->tensor));
    }
    return WEIR_OK;
}

static weir_status check_capturable(weir_stream *stream, const weir_shared_tensor *tensors,
                                    size_t count)
{
    for (const weir_shared_tensor *each = tensors; each < tensors + count; each++) {
        if (sharing_of(each, true) == WEIR_SHARING_HOST)
            return wr_refuse_capture(stream, "work that the host has to wait for");
        if (sharing_of(each, true) == WEIR_SHARING_STREAM)
            WR_TRY(wr_stream_may_join_capture(each->stream));
    }
    return WEIR_OK;
}

/* Keeps the first failure in `outcome`, with its message. */
static void note(wr_error *outcome, weir_status status)
{
    if (status != WEIR_OK && outcome->status == WEIR_OK)
        wr_error_save(outcome, status);
}

/*
 * This follows a failure too: some of the work may be enqueued, and a stream that joined a capture
 * has to be joined back for the capture to end.
 */
static void make_streams_wait(weir_stream *stream, const weir_shared_tensor *tensors, size_t count,
                              bool captured, wr_error *outcome)
{
    recent_streams joined = {{stream}, 1};
    for (const weir_shared_tensor *each = tensors; each < tensors + count; each++)
        if (sharing_of(each, captured) == WEIR_SHARING_STREAM && is_new(&joined, each->stream) &&
            (!captured || wr_stream_may_join_capture(each->stream) == WEIR_OK))
            note(outcome, wr_stream_join(each->stream, stream));
}

static weir_status record_end(weir_stream *stream, const weir_shared_tensor *tensors, size_t count,
                              weir_event **out_end)
{
    wr_ready_point end;
    WR_TRY(weir_event_create(stream->device, 0, out_end));
    WR_TRY(weir_stream_record_event(stream, *out_end));
    WR_TRY(wr_ready_point_of(*out_end, &end));
    for (const weir_shared_tensor *each = tensors; each < tensors + count; each++)
        if ((each->sharing == WEIR_SHARING_NONE || each->sharing == WEIR_SHARING_NEW) &&
            !repeats(tensors, each))
            WR_TRY(wr_tensor_add_point(each->tensor, &end, each->sharing == WEIR_SHARING_NEW));
    return WEIR_OK;
}

weir_status weir_stream_enqueue_shared(weir_stream *stream, const weir_shared_tensor *tensors,
                                       size_t count, weir_enqueue_fn function, void *user,
                                       weir_event **out_end)
{
    wr_error outcome;
    uint64_t capture = 0;
    weir_event *end = NULL;
    WR_REQUIRE(stream);
    if (count > 0)
        WR_REQUIRE(tensors);
    WR_TRY(check_entries(tensors, count));

    outcome.status = WEIR_OK;
    note(&outcome, wait_for_producers(stream, tensors, count));
    note(&outcome, wr_stream_capture(stream, &capture)); /* A wait can have made it join one. */
    if (outcome.status == WEIR_OK && capture != 0)
        note(&outcome, check_capturable(stream, tensors, count));
    if (outcome.status == WEIR_OK && function)
        note(&outcome, function(stream, user));

    const bool host_waits = capture == 0 && any_has(tensors, count, WEIR_SHARING_HOST);
    if (host_waits || out_end || any_has(tensors, count, WEIR_SHARING_NONE) ||
        any_has(tensors, count, WEIR_SHARING_NEW))
        note(&outcome, record_end(stream, tensors, count, &end));
    make_streams_wait(stream, tensors, count, capture != 0, &outcome);
    if (outcome.status == WEIR_OK && out_end)
        *out_end = capture == 0 ? weir_event_retain(end) : NULL;
    else if (outcome.status == WEIR_OK && host_waits)
        note(&outcome, weir_event_synchronize(end));
    weir_event_release(end);
    return outcome.status == WEIR_OK ? WEIR_OK : wr_error_raise(&outcome);
}
