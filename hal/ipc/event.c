/*
 * Events that several processes share. The drivers' own would leave a stream waiting for ever for a
 * process that was killed, and would not pass on a failure. So each record is numbered in a
 * segment, where its process marks it when the work is over. For another process's record, a stream
 * of the host device waits for that mark, and an ordinary event of that stream stands in.
 */
#include "hal/core/event.h"

#include "hal/base/memory.h"
#include "hal/core/synchronize.h"
#include "hal/ipc/ledger.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

enum {
    RECORDS = 1024, /* That can be pending at once. One more waits for the oldest. */
    LIVENESS_NS = 20000000
};

/* Identifies a record of this process. The stream is only compared. */
typedef struct record_point {
    const weir_stream *stream;
    uint64_t position;
} record_point;

/* Records take these in turn, so each field has the number of the last that it holds for. */
typedef struct shared_record {
    _Atomic uint64_t over;
    _Atomic uint64_t failed;
    _Atomic int32_t process;
    char cause[236];
} shared_record;

typedef struct record_table {
    _Atomic uint64_t issued;
    _Atomic uint64_t latest; /* What a wait is for, or 0. */
    shared_record records[RECORDS];
} record_table;

typedef struct shared_event {
    wr_event_sharing sharing;
    wr_segment *segment;
    pthread_mutex_t lock;
    uint64_t own;           /* The latest record by this handle, */
    record_point own_point; /* and where it was made. */
    weir_device *host;      /* Once it has waited for another's. */
    weir_stream *waiter;    /* The stream that `stand_in` was last recorded on. */
    weir_event *stand_in;
    uint64_t stood_for;
} shared_event;

/* A record, for a callback. It has a reference to the segment. */
typedef struct record_ticket {
    wr_segment *segment;
    uint64_t number;
} record_ticket;

static record_table *table_of(const wr_segment *segment)
{
    return (record_table *)(void *)segment->bytes;
}

static shared_record *record_of(const wr_segment *segment, uint64_t number)
{
    return &table_of(segment)->records[number % RECORDS];
}

static record_ticket *create_ticket(wr_segment *segment, uint64_t number)
{
    record_ticket *ticket = wr_allocate(1, sizeof *ticket);
    if (ticket)
        *ticket = (record_ticket){wr_segment_retain(segment), number};
    return ticket;
}

static void free_ticket(void *ticket)
{
    wr_segment_release(((record_ticket *)ticket)->segment);
    free(ticket);
}

/* False if the record's process ends first. */
static bool await_mark(const shared_record *record, uint64_t number)
{
    const uint64_t start = wr_now();
    while (record->over < number) {
        const uint64_t deadline = wr_deadline(LIVENESS_NS);
        while (record->over < number && wr_pause(start, deadline)) {
        }
        if (record->over < number && wr_process_has_ended(record->process))
            return record->over >= number;
    }
    return true;
}

static weir_status await_ticket(void *argument)
{
    const record_ticket *ticket = argument;
    const shared_record *record = record_of(ticket->segment, ticket->number);
    if (!await_mark(record, ticket->number))
        return wr_fail(WEIR_IO_ERROR, "process %" PRId32 " ended before the event that it recorded",
                       (int32_t)record->process);
    if (record->failed != ticket->number)
        return WEIR_OK;
    return wr_fail(WEIR_IO_ERROR, "the work before the event failed in its own process: %.*s",
                   (int)sizeof record->cause, record->cause);
}

static void set_over(shared_record *record, uint64_t number)
{
    uint64_t old = record->over;
    while (old < number && !atomic_compare_exchange_weak(&record->over, &old, number)) {
    }
}

static void confirm(wr_event_sharing *sharing, uint64_t own)
{
    set_over(record_of(WR_CONTAINER(sharing, shared_event, sharing)->segment, own), own);
}

static void mark(void *argument, weir_status status)
{
    const record_ticket *ticket = argument;
    shared_record *record = record_of(ticket->segment, ticket->number);
    if (status != WEIR_OK) {
        (void)snprintf(record->cause, sizeof record->cause, "%s", weir_error_message());
        record->failed = ticket->number;
    }
    set_over(record, ticket->number);
    free_ticket(argument);
}

/* Numbers the record at `point`, which `stream` has reached or waits for. One from before the event
 * was shared gives way to any other. */
static weir_status publish_on(shared_event *self, weir_stream *stream, record_point point,
                              bool earlier)
{
    record_table *table = table_of(self->segment);
    record_ticket *ticket = create_ticket(self->segment, 0);
    if (!ticket)
        return WEIR_OUT_OF_MEMORY;
    const uint64_t number = ticket->number = ++table->issued;
    shared_record *record = record_of(self->segment, number);
    if (number > RECORDS)
        (void)await_mark(record, number - RECORDS);
    record->process = getpid();
    const weir_status status = weir_stream_on_completion(stream, mark, ticket);
    if (status != WEIR_OK) {
        mark(ticket, status);
        return status;
    }
    pthread_mutex_lock(&self->lock);
    uint64_t none = 0;
    if (!earlier)
        table->latest = number;
    if (!earlier || atomic_compare_exchange_strong(&table->latest, &none, number)) {
        self->own = number;
        self->own_point = point;
    }
    pthread_mutex_unlock(&self->lock);
    return WEIR_OK;
}

static weir_status publish(wr_event_sharing *sharing, weir_stream *stream, uint64_t position)
{
    return publish_on(WR_CONTAINER(sharing, shared_event, sharing), stream,
                      (record_point){stream, position}, false);
}

/* A stream that is still waiting, or has failed, would pass that on to this record. */
static weir_status stand_in_for(shared_event *self, uint64_t number)
{
    if (!self->host)
        WR_TRY(weir_device_open("host", NULL, &self->host));
    if (!self->stand_in)
        WR_TRY(weir_event_create(self->host, 0, &self->stand_in));
    if (!self->waiter || weir_stream_query(self->waiter) != WEIR_OK) {
        const weir_stream_options options = {sizeof options, "shared event"};
        weir_stream_release(self->waiter);
        self->waiter = NULL;
        WR_TRY(weir_stream_create(self->host, &options, &self->waiter));
        self->waiter->serves_peer = true; /* The event reports its failures, so a drain need not. */
    }
    record_ticket *ticket = create_ticket(self->segment, number);
    if (!ticket)
        return WEIR_OUT_OF_MEMORY;
    const weir_status status =
        weir_stream_add_callback(self->waiter, await_ticket, ticket, free_ticket);
    if (status != WEIR_OK)
        free_ticket(ticket);
    WR_TRY(status);
    WR_TRY(weir_stream_record_event(self->waiter, self->stand_in));
    self->stood_for = number;
    /* Else a query could find pending what another process has seen complete. */
    if (record_of(self->segment, number)->over >= number)
        (void)wr_stream_finish(self->waiter);
    return WEIR_OK;
}

static weir_status find_latest(wr_event_sharing *sharing, weir_event *event, wr_record *out_record,
                               uint64_t *out_own)
{
    shared_event *self = WR_CONTAINER(sharing, shared_event, sharing);
    pthread_mutex_lock(&self->lock);
    const uint64_t latest = table_of(self->segment)->latest;
    const bool is_own = latest == self->own;
    const weir_status status =
        is_own || latest == self->stood_for ? WEIR_OK : stand_in_for(self, latest);
    if (status == WEIR_OK)
        *out_record = wr_event_current(is_own ? event : self->stand_in);
    /* Another thread may have made a record that it has yet to publish. */
    const bool published = is_own && out_record->stream == self->own_point.stream &&
                           out_record->position == self->own_point.position;
    *out_own = published ? latest : 0;
    pthread_mutex_unlock(&self->lock);
    return status;
}

static void end_sharing(wr_event_sharing *sharing)
{
    shared_event *self = WR_CONTAINER(sharing, shared_event, sharing);
    weir_event_release(self->stand_in);
    weir_stream_release(self->waiter);
    if (self->host)
        wr_device_drop(self->host);
    wr_segment_release(self->segment);
    pthread_mutex_destroy(&self->lock);
    free(self);
}

/* Takes the segment. */
static weir_status create_sharing(wr_segment *segment, shared_event **out_self)
{
    shared_event *self = *out_self = wr_allocate(1, sizeof *self);
    if (!self) {
        wr_segment_release(segment);
        return WEIR_OUT_OF_MEMORY;
    }
    *self = (shared_event){{publish, find_latest, confirm, end_sharing}, segment};
    pthread_mutex_init(&self->lock, NULL);
    return WEIR_OK;
}

/* Publishes the record that an event had before it was shared. */
static weir_status publish_earlier(shared_event *self, weir_event *event)
{
    weir_stream *stream;
    if (table_of(self->segment)->latest != 0 || wr_event_await(event, 0) == WEIR_OK)
        return WEIR_OK;
    wr_record record = wr_event_current(event);
    const record_point point = {record.stream, record.position};
    wr_record_release(&record);
    WR_TRY(weir_stream_create(event->device, NULL, &stream));
    weir_status status = weir_stream_wait_event(stream, event);
    if (status == WEIR_OK)
        status = publish_on(self, stream, point, true);
    weir_stream_release(stream);
    return status;
}

static weir_status share(weir_event *event)
{
    wr_segment *segment;
    shared_event *self;
    wr_event_sharing *none = NULL;
    WR_TRY(wr_segment_create(sizeof(record_table), &segment));
    WR_TRY(create_sharing(segment, &self));
    if (!atomic_compare_exchange_strong(&event->sharing, &none, &self->sharing))
        end_sharing(&self->sharing);
    return WEIR_OK;
}

/* The event is shared first, so a record meanwhile is published by its own thread or by this. */
weir_status weir_event_export(weir_event *event, weir_export *out_export)
{
    WR_REQUIRE(event);
    WR_REQUIRE(out_export);
    WR_TRY(wr_device_check(event->device));
    if (!event->sharing)
        WR_TRY(share(event));
    wr_event_sharing *sharing = event->sharing;
    shared_event *self = WR_CONTAINER(sharing, shared_event, sharing);
    WR_TRY(publish_earlier(self, event));
    return wr_ledger_offer(&(wr_offer){WR_OFFER_EVENT, .segment = self->segment->name},
                           wr_segment_release, wr_segment_retain(self->segment), out_export);
}

weir_device *weir_event_device(const weir_event *event)
{
    return event->device;
}

static weir_status import(weir_device *device, const wr_offer *offer, weir_event **out_event)
{
    wr_segment *segment;
    shared_event *self;
    if (offer->kind != WR_OFFER_EVENT)
        return wr_fail(WEIR_INVALID_ARGUMENT, "the export is of a buffer, not of an event");
    WR_TRY(wr_segment_open(&offer->segment, &segment));
    if (segment->size != sizeof(record_table)) {
        wr_segment_release(segment);
        return wr_fail(WEIR_MALFORMED, "the export's memory is not an event's");
    }
    WR_TRY(create_sharing(segment, &self));
    const weir_status status = weir_event_create(device, 0, out_event);
    if (status == WEIR_OK)
        (*out_event)->sharing = &self->sharing;
    else
        end_sharing(&self->sharing);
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
