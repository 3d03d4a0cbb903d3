#include "hal/core/failure.h"

#include "hal/base/memory.h"
#include "hal/core/capture.h"
#include "hal/core/progress.h"
#include "hal/core/word.h"

/*
 * A way in which a stream may yet fail: it waits for work that can, or a kernel may set a word.
 * Risks are listed as they arise, which puts causes before effects, so one pass settles them all.
 */
typedef struct risk {
    struct risk *next, **link;
    wr_failure_site site; /* With a weak reference. */
    bool spent;

    weir_buffer *word;

    wr_waiter waiter; /* Ends the risk once the source is past the work. */
    const weir_device *source_device;
    wr_failure_state *source_failure;
    uint64_t source_position;
} risk;

static risk *risks;
static risk **risks_end = &risks;
static atomic_size_t word_count;

wr_failure_state *wr_failure_state_create(void)
{
    wr_failure_state *failure = wr_allocate(1, sizeof *failure);
    if (failure) {
        atomic_init(&failure->references, 1);
        atomic_init(&failure->failed_at, WR_NEVER);
    }
    return failure;
}

void wr_failure_state_release(wr_failure_state *failure)
{
    if (failure && wr_reference_drop(&failure->references))
        free(failure);
}

static void latch(const wr_failure_site *site, const wr_error *error)
{
    if (site->position == 0 && site->stream->retiring) {
        wr_error *stray = &site->stream->device->stray_failure; /* The graph keeps it open. */
        if (stray->status == WEIR_OK)
            *stray = *error;
        return;
    }
    wr_failure_state *failure = site->stream->failure;
    const uint64_t position = site->position != 0 ? site->position : site->stream->completed + 1;
    if (position < failure->failed_at) {
        failure->error = *error;
        failure->failed_at = position;
    }
}

/* The failure that the risk has turned into, or NULL. */
static const wr_error *examine(const risk *entry)
{
    static const wr_error bad_index = {WEIR_OUT_OF_RANGE, 0,
                                       "a copy met an index that is out of range, and skipped it"};
    if (entry->word) {
        if (wr_word_read(entry->word) == 0)
            return NULL;
        wr_word_write(entry->word, 0); /* A graph can be replayed. */
        return &bad_index;
    }
    if (entry->source_failure->failed_at <= entry->source_position)
        return &entry->source_failure->error;
    return entry->source_device->lost ? &entry->source_device->loss : NULL;
}

static void settle(risk *entry)
{
    const wr_error *error = entry->spent ? NULL : examine(entry);
    if (error) {
        latch(&entry->site, error);
        entry->spent = entry->site.position != 0;
    }
}

void wr_failures_spread(void)
{
    for (risk *entry = risks; entry; entry = entry->next)
        settle(entry);
}

void wr_failures_collect(void)
{
    if (word_count > 0)
        wr_failures_spread();
}

weir_status wr_failure_up_to(const wr_failure_state *failure, uint64_t position)
{
    if (word_count == 0 && !wr_has_failed(failure))
        return WEIR_OK;
    wr_lock();
    wr_failures_collect();
    const weir_status status =
        failure->failed_at <= position ? wr_error_raise(&failure->error) : WEIR_OK;
    wr_unlock();
    return status;
}

weir_status wr_stream_outcome(weir_stream *stream)
{
    WR_TRY(wr_device_check(stream->device));
    wr_lock();
    wr_failures_collect();
    const weir_status status = wr_error_raise(&stream->failure->error);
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

weir_status wr_submit_fallible(wr_submission *submission, wr_failure_site *out_site)
{
    *out_site = (wr_failure_site){submission->stream, submission->position};
    if (submission->capture == 0) {
        atomic_store_explicit(&submission->stream->last_fallible, submission->position,
                              memory_order_release);
        return WEIR_OK;
    }
    WR_TRY(wr_capture_origin(submission, &out_site->stream));
    out_site->stream->replays_can_fail = true;
    return WEIR_OK;
}

void wr_failure_latch(const wr_failure_site *site, weir_status status, const char *what,
                      const char *name)
{
    if (weir_error_message()[0] == '\0')
        (void)weir_error_set(status, 0, NULL);
    wr_error_prefix("%s \"%s\" failed on %s", what, name, weir_stream_name(site->stream));
    /* Whoever polls the stream would take these two for a reason to go on waiting. */
    const bool is_state = status == WEIR_NOT_READY || status == WEIR_TIMED_OUT;
    wr_error error;
    wr_error_save(&error, is_state ? WEIR_FAILED_PRECONDITION : status);
    (void)weir_error_set(WEIR_OK, 0, ""); /* Or the next callback to fail would inherit it. */
    wr_lock();
    latch(site, &error);
    wr_failures_spread();
    wr_unlock();
}

static weir_status create_risk(wr_submission *submission, risk **out_risk)
{
    wr_failure_site site;
    WR_TRY(wr_submit_fallible(submission, &site));
    *out_risk = wr_allocate(1, sizeof **out_risk);
    if (!*out_risk)
        return WEIR_OUT_OF_MEMORY;
    (*out_risk)->site = site;
    wr_stream_weak_retain(site.stream);
    return WEIR_OK;
}

static void list_risk(risk *entry)
{
    entry->link = risks_end;
    *risks_end = entry;
    risks_end = &entry->next;
    word_count += entry->word != NULL;
}

static void unlist_risk(risk *entry)
{
    *entry->link = entry->next;
    *(entry->next ? &entry->next->link : &risks_end) = entry->link;
    word_count -= entry->word != NULL;
}

static void free_risk(risk *entry)
{
    weir_buffer_release(entry->word);
    wr_failure_state_release(entry->source_failure);
    wr_stream_weak_release(entry->site.stream);
    free(entry);
}

static void end_dependence(wr_waiter *waiter, weir_device *device)
{
    (void)device;
    risk *dependence = WR_CONTAINER(waiter, risk, waiter);
    unlist_risk(dependence);
    free_risk(dependence);
}

/* Whether the source's work up to `position` can no longer fail, as is usual on a GPU. */
static bool cannot_fail(const weir_stream *waiter, const weir_stream *source,
                        const wr_failure_state *failure, uint64_t position)
{
    const bool settled = wr_stream_reached(source, position) ||
                         (source->device == waiter->device && !source->replays_can_fail &&
                          wr_stream_reached(source, source->last_fallible));
    return settled && failure->failed_at > position;
}

weir_status wr_submit_depend(wr_submission *submission, weir_stream *source,
                             wr_failure_state *failure, uint64_t position)
{
    if (cannot_fail(submission->stream, source, failure, position))
        return WEIR_OK;
    risk *dependence;
    WR_TRY(create_risk(submission, &dependence));
    dependence->waiter = (wr_waiter){.position = position, .reached = end_dependence};
    dependence->source_device = source->device;
    dependence->source_failure = wr_failure_state_retain(failure);
    dependence->source_position = position;
    wr_lock();
    list_risk(dependence);
    settle(dependence);
    wr_stream_add_waiter(source, &dependence->waiter);
    wr_unlock();
    wr_stream_try_mark(source);
    return WEIR_OK;
}

static void end_fault_word(void *argument)
{
    risk *fault = argument;
    wr_lock();
    if (wr_word_read(fault->word) != 0) /* A graph may be destroyed straight after a replay. */
        wr_failures_spread();
    unlist_risk(fault);
    wr_unlock();
    free_risk(fault);
}

weir_status wr_submit_watch_fault(wr_submission *submission, weir_buffer *word)
{
    risk *fault;
    WR_TRY(create_risk(submission, &fault));
    fault->word = weir_buffer_retain(word);
    const weir_status status = wr_submit_defer(submission, end_fault_word, fault);
    if (status != WEIR_OK) {
        free_risk(fault);
        return status;
    }
    wr_lock();
    list_risk(fault);
    wr_unlock();
    return WEIR_OK;
}

void wr_failures_forget_after_fork(void)
{
    risks = NULL;
    risks_end = &risks;
    word_count = 0;
}
