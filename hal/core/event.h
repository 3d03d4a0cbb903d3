/*
 * Events, inside core. A record is one recording of an event: the driver's event, the stream and
 * the position. A wait copies the latest record, so recording the event again does not disturb it.
 */
#ifndef WEIR_CORE_EVENT_H
#define WEIR_CORE_EVENT_H

#include "hal/core/failure.h"

/* The driver's event. While a wait has a reference to it, a new record uses a new one. */
typedef struct wr_native_event {
    wr_references references;
    weir_device *device;
    void *handle;
    bool wrapped; /* The program created it, and may record it without weir's knowledge. */
} wr_native_event;

/* It keeps what it points to alive. */
typedef struct wr_record {
    wr_native_event *native;
    weir_stream *stream; /* NULL if weir has not recorded it. */
    wr_failure_state *failure;
    uint64_t position;
    uint64_t capture;
} wr_record;

/* How an event that other processes share learns of their records, and tells them of its own. */
typedef struct wr_event_sharing {
    /* Follows each record, within its submission and under the event's lock. */
    weir_status (*publish)(struct wr_event_sharing *self, const wr_record *record);
    /* They take the place of wr_event_await() and weir_stream_wait_event(). */
    weir_status (*await)(weir_event *event, uint64_t deadline);
    weir_status (*enqueue_wait)(weir_event *event, weir_stream *stream);
    void (*end)(struct wr_event_sharing *self);
} wr_event_sharing;

struct weir_event {
    wr_references references;
    weir_device *device;
    bool keeps_open;
    bool timing;
    pthread_mutex_t lock;
    wr_record record;
    wr_event_sharing *_Atomic sharing; /* Set under `lock`, by an export or an import. */
};

/* Takes the current record. Its device must stay open until wr_record_release(). */
wr_record wr_event_current(weir_event *event);

wr_record wr_record_copy(const wr_record *record);
void wr_record_release(wr_record *record);

/* Records within wr_order_begin(). `out_record`, if given, receives this very record. */
weir_status wr_event_record(wr_submission *submission, weir_event *event, wr_record *out_record);

/* Whether the record stands for no work at all. */
static inline bool wr_record_is_empty(const wr_record *record)
{
    return !record->stream && !record->native->wrapped;
}

/* Asks the driver whether a record outside any capture is complete, or has it wait for that. */
weir_status wr_record_poll(const wr_record *record, bool block);

/* As weir_event_synchronize(), but it leaves a race that the checker found to a later call, and
 * answers WEIR_NOT_READY once the deadline has passed. */
weir_status wr_event_await(weir_event *event, uint64_t deadline);

/* The same for one record. */
weir_status wr_record_await(const wr_record *record, uint64_t deadline);

/* Raises the failure of the work before a record that is complete. */
weir_status wr_record_outcome(const wr_record *record);

/* Makes `stream` wait for the work now on `other`, only so as to reuse its memory: no failure is
 * passed on, and no capture joined. A weak reference to `other` is enough. False if the device
 * cannot do it. */
bool wr_stream_follow(weir_stream *stream, weir_stream *other);

#endif
