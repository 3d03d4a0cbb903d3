/*
 * Events that several processes share. The drivers' own would leave a stream waiting for ever for a
 * process that was killed, and would not pass on a failure. So each record is listed in shared
 * memory (records.h).
 *
 * A record is listed under the event's lock, in the same step that makes it or, if it is older,
 * that shares the event. It is ended by whichever thread first learns that its stream has reached
 * it, before any wait for that stream returns, so the process may then exit at once. For another
 * process's record, the host polls the shared memory, and a stream has a bridge do so.
 */
#include "hal/core/event.h"

#include "hal/base/memory.h"
#include "hal/core/bridge.h"
#include "hal/core/progress.h"
#include "hal/ipc/ledger.h"
#include "hal/ipc/records.h"

typedef struct shared_event {
    wr_event_sharing sharing;
    wr_memfd *memfd;
    wr_record_id own; /* Of the event's `record`, and under the event's lock. */
} shared_event;

/* A record, for a callback. It has a reference to the memfd. */
typedef struct record_ticket {
    wr_memfd *memfd;
    wr_record_id id;
} record_ticket;

/* A record of this process that its stream has yet to reach. */
typedef struct pending_record {
    wr_waiter waiter;
    wr_job job;
    record_ticket ticket;
    weir_device *device;
    wr_failure_state *failure;
    uint64_t position;
} pending_record;

static shared_event *shared_of(wr_event_sharing *sharing)
{
    return WR_CONTAINER(sharing, shared_event, sharing);
}

static record_ticket *create_ticket(wr_memfd *memfd, wr_record_id id)
{
    record_ticket *ticket = wr_allocate(1, sizeof *ticket);
    if (ticket)
        *ticket = (record_ticket){wr_memfd_retain(memfd), id};
    return ticket;
}

static void free_ticket(void *ticket)
{
    wr_memfd_release(((record_ticket *)ticket)->memfd);
    free(ticket);
}

static void free_pending(wr_job *job)
{
    pending_record *pending = WR_CONTAINER(job, pending_record, job);
    wr_memfd_release(pending->ticket.memfd);
    wr_failure_state_release(pending->failure);
    free(pending);
}

/* It runs under the core lock. */
static void end_pending(wr_waiter *waiter, weir_device *unused)
{
    (void)unused;
    pending_record *pending = WR_CONTAINER(waiter, pending_record, waiter);
    const wr_failure_state *failure = pending->failure;
    const char *cause = failure->failed_at <= pending->position ? failure->error.message
                        : pending->device->lost                 ? "its device was lost"
                                                                : NULL;
    wr_records_end(pending->ticket.memfd, pending->ticket.id, cause);
    wr_job_queue_post(&pending->device->cleanups, &pending->job, pending->device);
}

/* Lists the event's record. Needs the event's lock. */
static weir_status publish(wr_event_sharing *sharing, const wr_record *record)
{
    shared_event *self = shared_of(sharing);
    pending_record *pending = wr_allocate(1, sizeof *pending);
    self->own = 0;
    const weir_status status =
        pending ? wr_records_add(self->memfd, &self->own) : WEIR_OUT_OF_MEMORY;
    if (status != WEIR_OK) {
        free(pending);
        return status;
    }
    *pending = (pending_record){{.position = record->position, .reached = end_pending},
                                {.run = free_pending},
                                {wr_memfd_retain(self->memfd), self->own},
                                record->native->device,
                                wr_failure_state_retain(record->failure),
                                record->position};
    wr_lock();
    wr_stream_add_urgent_waiter(record->stream, &pending->waiter);
    wr_unlock();
    return WEIR_OK;
}

/* Finds the latest record by any process. If it is this handle's, it also takes that record. */
static bool latest_is_own(weir_event *event, wr_record_id *out_id, wr_record *out_record)
{
    const shared_event *self = shared_of(event->sharing);
    pthread_mutex_lock(&event->lock);
    *out_id = wr_records_latest(self->memfd);
    const bool is_own = *out_id == self->own;
    if (is_own)
        *out_record = wr_record_copy(&event->record);
    pthread_mutex_unlock(&event->lock);
    return is_own;
}

/* A wait for an event does not advance every kind of stream, so this ends the record itself. */
static weir_status await(weir_event *event, uint64_t deadline)
{
    const wr_memfd *memfd = shared_of(event->sharing)->memfd;
    wr_record_id id;
    wr_record record;
    if (!latest_is_own(event, &id, &record))
        return wr_records_await(memfd, id, deadline);
    const weir_status status = wr_record_await(&record, deadline);
    if (status == WEIR_OK && id != 0)
        wr_records_end(memfd, id, NULL);
    wr_record_release(&record);
    return status;
}

static weir_status await_ticket(void *argument)
{
    const record_ticket *ticket = argument;
    return wr_records_await(ticket->memfd, ticket->id, WR_FOREVER);
}

static weir_status submit_wait(wr_submission *submission, wr_memfd *memfd, wr_record_id id)
{
    if (wr_records_await(memfd, id, 0) == WEIR_OK)
        return WEIR_OK;
    if (submission->capture != 0)
        return wr_refuse_capture(submission->stream, "waiting for another process");
    record_ticket *ticket = create_ticket(memfd, id);
    submission->name = "wait for another process";
    return ticket ? wr_submit_bridge_to(submission, await_ticket, ticket, free_ticket)
                  : WEIR_OUT_OF_MEMORY;
}

static weir_status enqueue_wait(weir_event *event, weir_stream *stream)
{
    wr_record_id id;
    wr_record record;
    wr_submission submission;
    if (latest_is_own(event, &id, &record)) {
        const weir_status status = wr_stream_wait_record(stream, &record);
        wr_record_release(&record);
        return status;
    }
    WR_TRY(wr_order_begin(&submission, stream));
    return wr_order_end(&submission,
                        submit_wait(&submission, shared_of(event->sharing)->memfd, id));
}

static void end_sharing(wr_event_sharing *sharing)
{
    shared_event *self = shared_of(sharing);
    wr_memfd_release(self->memfd);
    free(self);
}

/* Takes the memfd. Needs the event's lock, unless no other thread knows the event yet. */
static weir_status attach(weir_event *event, wr_memfd *memfd)
{
    shared_event *self = wr_allocate(1, sizeof *self);
    if (!self) {
        wr_memfd_release(memfd);
        return WEIR_OUT_OF_MEMORY;
    }
    *self = (shared_event){{publish, await, enqueue_wait, end_sharing}, memfd};
    const weir_status status =
        event->record.stream ? publish(&self->sharing, &event->record) : WEIR_OK;
    if (status == WEIR_OK)
        event->sharing = &self->sharing;
    else
        end_sharing(&self->sharing);
    return status;
}

/* Needs the event's lock. */
static weir_status share(weir_event *event)
{
    wr_memfd *memfd;
    if (event->record.native->wrapped)
        return wr_fail(WEIR_UNSUPPORTED, "a wrapped event cannot be shared, since other processes "
                                         "would miss the records that are made without weir");
    if (event->record.capture != 0)
        return wr_fail(WEIR_FAILED_PRECONDITION,
                       "an event that was recorded in a capture cannot be shared");
    WR_TRY(wr_records_create(&memfd));
    return attach(event, memfd);
}

static void end_ticket(void *argument, weir_status status)
{
    const record_ticket *ticket = argument;
    wr_records_end(ticket->memfd, ticket->id, status == WEIR_OK ? NULL : weir_error_message());
    free_ticket(argument);
}

/* The watcher would see an older record only with the work that has been queued behind it since,
 * which may wait for the importer. So a new stream waits for just that record. */
static weir_status watch_alone(const shared_event *self, const wr_record *record, wr_record_id id)
{
    weir_stream *stream;
    WR_TRY(weir_stream_create(record->native->device, NULL, &stream));
    record_ticket *ticket = create_ticket(self->memfd, id);
    weir_status status = ticket ? wr_stream_wait_record(stream, record) : WEIR_OUT_OF_MEMORY;
    if (status == WEIR_OK)
        status = weir_stream_on_completion(stream, end_ticket, ticket);
    if (ticket && status != WEIR_OK)
        free_ticket(ticket);
    weir_stream_release(stream);
    return status;
}

/* Has this handle's record ended as soon as its work is over. */
static weir_status watch_own(shared_event *self, weir_event *event)
{
    pthread_mutex_lock(&event->lock);
    wr_record record = wr_record_copy(&event->record);
    const wr_record_id id = self->own;
    pthread_mutex_unlock(&event->lock);
    weir_status status = WEIR_OK;
    if (id != 0 && wr_record_poll(&record, false) != WEIR_OK)
        status = watch_alone(self, &record, id);
    else if (id != 0)
        wr_records_end(self->memfd, id,
                       wr_record_outcome(&record) == WEIR_OK ? NULL : weir_error_message());
    wr_record_release(&record);
    return status;
}

weir_status weir_event_export(weir_event *event, weir_export *out_export)
{
    WR_REQUIRE(event);
    WR_REQUIRE(out_export);
    WR_TRY(wr_device_check(event->device));
    pthread_mutex_lock(&event->lock);
    const weir_status status = event->sharing ? WEIR_OK : share(event);
    pthread_mutex_unlock(&event->lock);
    WR_TRY(status);
    shared_event *self = shared_of(event->sharing);
    WR_TRY(watch_own(self, event));
    return wr_ledger_offer(&(wr_offer){WR_OFFER_EVENT, .memfd = self->memfd->name},
                           wr_memfd_release, wr_memfd_retain(self->memfd), out_export);
}

weir_device *weir_event_device(const weir_event *event)
{
    return event->device;
}

static weir_status import(weir_device *device, const wr_offer *offer, weir_event **out_event)
{
    wr_memfd *memfd;
    weir_event *event;
    if (offer->kind != WR_OFFER_EVENT)
        return wr_fail(WEIR_INVALID_ARGUMENT, "the export is of a buffer, not of an event");
    WR_TRY(weir_event_create(device, 0, &event));
    weir_status status = wr_records_open(&offer->memfd, &memfd);
    if (status == WEIR_OK)
        status = attach(event, memfd);
    if (status == WEIR_OK)
        *out_event = event;
    else
        weir_event_release(event);
    return status;
}

weir_status weir_event_import(weir_device *device, const weir_export *exported,
                              weir_event **out_event)
{
    wr_claim claim;
    WR_REQUIRE(device);
    WR_REQUIRE(exported);
    WR_REQUIRE(out_event);
    WR_TRY(wr_ledger_claim(exported, &claim));
    return wr_claim_end(&claim, import(device, &claim.offer, out_event));
}
