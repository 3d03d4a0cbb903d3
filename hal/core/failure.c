#include "hal/core/failure.h"

#include "hal/base/memory.h"
#include "hal/core/capture.h"
#include "hal/core/progress.h"
#include "hal/core/word.h"

/*
 * A way in which a stream may yet fail: it waits for work that can, or a kernel may set a word.
 * Doubts are listed as they arise, which puts causes before effects, so one pass settles them all.
 */
typedef struct wr_doubt {
    struct wr_doubt *next, **link;
    wr_blame victim; /* Held. */
    bool spent;

    weir_buffer *word;

    wr_waiter waiter; /* Ends the doubt once the source is past the work. */
    const weir_device *source_device;
    wr_fate *source_fate;
    uint64_t source_position;
} wr_doubt;

static wr_doubt *doubts;
static wr_doubt **doubts_end = &doubts;
static atomic_size_t word_count;

wr_fate *wr_fate_create(void)
{
    wr_fate *fate = wr_allocate(1, sizeof *fate);
    if (fate) {
        atomic_init(&fate->references, 1);
        atomic_init(&fate->failed_at, WR_NEVER);
    }
    return fate;
}

void wr_fate_release(wr_fate *fate)
{
    if (fate && wr_reference_drop(&fate->references))
        free(fate);
}

static void latch(const wr_blame *blame, const wr_error *error)
{
    if (blame->position == 0 && blame->stream->retiring) {
        wr_error *stray = &blame->stream->device->stray_failure; /* The graph keeps it open. */
        if (stray->status == WEIR_OK)
            *stray = *error;
        return;
    }
    wr_fate *fate = blame->stream->fate;
    const uint64_t position = blame->position != 0 ? blame->position : blame->stream->completed + 1;
    if (position < fate->failed_at) {
        fate->error = *error;
        fate->failed_at = position;
    }
}

/* The failure that the doubt has turned into, or NULL. */
static const wr_error *examine(const wr_doubt *doubt)
{
    static const wr_error bad_index = {WEIR_OUT_OF_RANGE, 0,
                                       "a copy met an index that is out of range, and skipped it"};
    if (doubt->word) {
        if (wr_word_read(doubt->word) == 0)
            return NULL;
        wr_word_write(doubt->word, 0); /* A graph can be replayed. */
        return &bad_index;
    }
    if (doubt->source_fate->failed_at <= doubt->source_position)
        return &doubt->source_fate->error;
    return doubt->source_device->lost ? &doubt->source_device->loss : NULL;
}

static void settle(wr_doubt *doubt)
{
    const wr_error *error = doubt->spent ? NULL : examine(doubt);
    if (error) {
        latch(&doubt->victim, error);
        doubt->spent = doubt->victim.position != 0;
    }
}

void wr_failures_spread(void)
{
    for (wr_doubt *doubt = doubts; doubt; doubt = doubt->next)
        settle(doubt);
}

void wr_failures_collect(void)
{
    if (word_count > 0)
        wr_failures_spread();
}

weir_status wr_fate_outcome(const wr_fate *fate, uint64_t position)
{
    if (word_count == 0 && !wr_fate_failed(fate))
        return WEIR_OK;
    wr_lock();
    wr_failures_collect();
    const weir_status status = fate->failed_at <= position ? wr_error_raise(&fate->error) : WEIR_OK;
    wr_unlock();
    return status;
}

weir_status wr_stream_outcome(weir_stream *stream)
{
    WR_TRY(wr_device_check(stream->device));
    wr_lock();
    wr_failures_collect();
    const weir_status status = wr_error_raise(&stream->fate->error);
    wr_unlock();
    return status;
}

weir_status wr_device_take_stray_failure(weir_device *device)
{
    wr_lock();
    wr_failures_collect();
    const weir_status status = wr_error_raise(&device->stray_failure);
    device->stray_failure.status = WEIR_OK;
    wr_unlock();
    return status;
}

weir_status wr_submit_blame(wr_submission *submission, wr_blame *out_blame)
{
    *out_blame = (wr_blame){submission->stream, submission->position};
    if (submission->capture == 0) {
        atomic_store_explicit(&submission->stream->doubtful, submission->position,
                              memory_order_release);
        return WEIR_OK;
    }
    WR_TRY(wr_capture_origin(submission, &out_blame->stream));
    out_blame->stream->replays_can_fail = true;
    return WEIR_OK;
}

void wr_blame_latch(const wr_blame *blame, weir_status status, const char *what, const char *name)
{
    if (weir_error_message()[0] == '\0')
        (void)weir_error_set(status, 0, NULL);
    wr_error_prefix("%s \"%s\" failed on %s", what, name, weir_stream_name(blame->stream));
    /* Whoever polls the stream would take these two for a reason to go on waiting. */
    const bool is_state = status == WEIR_NOT_READY || status == WEIR_TIMED_OUT;
    wr_error error;
    wr_error_save(&error, is_state ? WEIR_FAILED_PRECONDITION : status);
    (void)weir_error_set(WEIR_OK, 0, ""); /* The thread's next failure may give no cause. */
    wr_lock();
    latch(blame, &error);
    wr_failures_spread();
    wr_unlock();
}

static weir_status create_doubt(wr_submission *submission, wr_doubt **out_doubt)
{
    wr_blame victim;
    WR_TRY(wr_submit_blame(submission, &victim));
    *out_doubt = wr_allocate(1, sizeof **out_doubt);
    if (!*out_doubt)
        return WEIR_OUT_OF_MEMORY;
    (*out_doubt)->victim = victim;
    wr_stream_hold(victim.stream);
    return WEIR_OK;
}

static void list_doubt(wr_doubt *doubt)
{
    doubt->link = doubts_end;
    *doubts_end = doubt;
    doubts_end = &doubt->next;
    word_count += doubt->word != NULL;
}

static void unlist_doubt(wr_doubt *doubt)
{
    *doubt->link = doubt->next;
    *(doubt->next ? &doubt->next->link : &doubts_end) = doubt->link;
    word_count -= doubt->word != NULL;
}

static void free_doubt(wr_doubt *doubt)
{
    weir_buffer_release(doubt->word);
    wr_fate_release(doubt->source_fate);
    wr_stream_unhold(doubt->victim.stream);
    free(doubt);
}

static void end_dependence(wr_waiter *waiter, weir_device *device)
{
    (void)device;
    wr_doubt *dependence = WR_CONTAINER(waiter, wr_doubt, waiter);
    unlist_doubt(dependence);
    free_doubt(dependence);
}

/* Whether waiting for the source needs no further thought, as is usual on a GPU. */
static bool is_beyond_doubt(const weir_stream *waiter, const weir_stream *source,
                            const wr_fate *fate, uint64_t position)
{
    const bool settled = wr_stream_reached(source, position) ||
                         (source->device == waiter->device && !source->replays_can_fail &&
                          wr_stream_reached(source, source->doubtful));
    return settled && fate->failed_at > position;
}

weir_status wr_submit_depend(wr_submission *submission, weir_stream *source, wr_fate *fate,
                             uint64_t position)
{
    if (is_beyond_doubt(submission->stream, source, fate, position))
        return WEIR_OK;
    wr_doubt *dependence;
    WR_TRY(create_doubt(submission, &dependence));
    dependence->waiter = (wr_waiter){.position = position, .reached = end_dependence};
    dependence->source_device = source->device;
    dependence->source_fate = wr_fate_retain(fate);
    dependence->source_position = position;
    wr_lock();
    list_doubt(dependence);
    settle(dependence);
    wr_stream_add_waiter(source, &dependence->waiter);
    wr_unlock();
    wr_stream_try_mark(source);
    return WEIR_OK;
}

static void end_fault_word(void *argument)
{
    wr_doubt *fault = argument;
    wr_lock();
    if (wr_word_read(fault->word) != 0) /* A graph may be destroyed straight after a replay. */
        wr_failures_spread();
    unlist_doubt(fault);
    wr_unlock();
    free_doubt(fault);
}

weir_status wr_submit_watch_fault(wr_submission *submission, weir_buffer *word)
{
    wr_doubt *fault;
    WR_TRY(create_doubt(submission, &fault));
    fault->word = weir_buffer_retain(word);
    const weir_status status = wr_submit_defer(submission, end_fault_word, fault);
    if (status != WEIR_OK) {
        free_doubt(fault);
        return status;
    }
    wr_lock();
    list_doubt(fault);
    wr_unlock();
    return WEIR_OK;
}

void wr_failures_forget_after_fork(void)
{
    doubts = NULL;
    doubts_end = &doubts;
    word_count = 0;
}
