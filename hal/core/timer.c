/* Timers: two events, and the delay that keeps the cost of enqueueing out of the reading. */
#include "hal/base/memory.h"
#include "hal/base/options.h"
#include "hal/core/event.h"
#include "hal/core/hold.h"
#include "hal/core/progress.h"
#include "hal/core/word.h"

enum {
    LONGEST_DELAY_NS = 100000000
};

struct weir_timer {
    weir_stream *stream;
    weir_event *start;
    weir_event *stop;
    weir_buffer *flag; /* The word that lets a delayed stream go, or NULL. */
    atomic_bool stopped;
};

static void let_stream_go(const weir_timer *timer)
{
    if (timer->flag)
        wr_word_write(timer->flag, 1);
}

static void end_delay(wr_waiter *waiter, weir_device *device)
{
    wr_hold_end(device);
    free(waiter);
}

static weir_status enqueue_delay(wr_submission *submission, weir_timer *timer)
{
    weir_device *device = timer->stream->device;
    WR_TRY(wr_word_create(device, &timer->flag));
    WR_TRY(wr_submit_keep(submission, timer->flag));
    wr_waiter *end = wr_allocate(1, sizeof *end);
    if (!end)
        return WEIR_OUT_OF_MEMORY;
    *end = (wr_waiter){.position = submission->position, .reached = end_delay};
    wr_lock();
    wr_hold_begin(device);
    wr_stream_add_waiter(timer->stream, end);
    wr_unlock();
    const weir_status status =
        submission->backend->stream_delay(submission->native_device, submission->native_stream,
                                          wr_word_addresses(timer->flag), LONGEST_DELAY_NS);
    return status == WEIR_UNSUPPORTED ? WEIR_OK : status;
}

static weir_status mark_time(weir_timer *timer, weir_event *event, bool delay)
{
    wr_submission submission;
    WR_TRY(wr_order_begin(&submission, timer->stream));
    weir_status status = WEIR_OK;
    if (submission.capture != 0)
        status = wr_refuse_capture(timer->stream, "timing");
    else if (delay)
        status = enqueue_delay(&submission, timer);
    if (status == WEIR_OK)
        status = wr_event_record(&submission, event, NULL);
    return wr_order_end(&submission, status);
}

static weir_status start(weir_timer *timer, bool delay)
{
    weir_device *device = timer->stream->device;
    WR_TRY(weir_event_create(device, WEIR_EVENT_TIMING, &timer->start));
    WR_TRY(weir_event_create(device, WEIR_EVENT_TIMING, &timer->stop));
    return mark_time(timer, timer->start, delay && device->backend->stream_delay);
}

weir_status weir_timer_start(weir_stream *stream, uint32_t flags, weir_timer **out_timer)
{
    WR_REQUIRE(stream);
    WR_REQUIRE(out_timer);
    WR_TRY(wr_check_flags(flags, WEIR_TIMER_DELAY, "flags"));
    weir_timer *timer = wr_allocate(1, sizeof *timer);
    if (!timer)
        return WEIR_OUT_OF_MEMORY;
    timer->stream = weir_stream_retain(stream);
    const weir_status status = start(timer, (flags & WEIR_TIMER_DELAY) != 0);
    if (status == WEIR_OK)
        *out_timer = timer;
    else
        weir_timer_release(timer);
    return status;
}

weir_status weir_timer_stop(weir_timer *timer, int64_t *out_ns)
{
    WR_REQUIRE(timer);
    WR_REQUIRE(out_ns);
    if (atomic_exchange(&timer->stopped, true))
        return wr_fail(WEIR_FAILED_PRECONDITION, "the timer was stopped before");
    const weir_status status = mark_time(timer, timer->stop, false);
    let_stream_go(timer);
    WR_TRY(status);
    WR_TRY(weir_event_synchronize(timer->stop));
    return weir_event_elapsed(timer->start, timer->stop, out_ns);
}

void weir_timer_release(weir_timer *timer)
{
    if (!timer || wr_device_is_inherited(timer->stream->device))
        return;
    let_stream_go(timer);
    weir_buffer_release(timer->flag);
    weir_event_release(timer->start);
    weir_event_release(timer->stop);
    weir_stream_release(timer->stream);
    free(timer);
}
