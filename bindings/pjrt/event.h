/* PJRT_Event: a point in a stream, and the callbacks that wait for it. */
#ifndef WEIR_PJRT_EVENT_H
#define WEIR_PJRT_EVENT_H

#include "bindings/pjrt/plugin.h"

typedef struct wr_pjrt_event wr_pjrt_event;

/* Makes an event for the work now on `stream`. */
weir_status wr_pjrt_event_record(weir_stream *stream, wr_pjrt_event **out_event);

/* Two events that are always there: one that has succeeded, and that of a deleted buffer. */
wr_pjrt_event *wr_pjrt_event_passed(void);
wr_pjrt_event *wr_pjrt_event_deleted(void);

wr_pjrt_event *wr_pjrt_event_retain(wr_pjrt_event *event);
void wr_pjrt_event_release(wr_pjrt_event *event);

/* Returns WEIR_OK, WEIR_NOT_READY or the failure. */
weir_status wr_pjrt_event_query(const wr_pjrt_event *event);

/* Blocks until the event is ready, and returns its failure, if any. */
weir_status wr_pjrt_event_await(const wr_pjrt_event *event);

/* Makes `stream` wait for the event, unless that is known to have failed. */
weir_status wr_pjrt_event_order(const wr_pjrt_event *event, weir_stream *stream);

/* Whether this is a thread of weir's, inside a client's callback for an event. */
bool wr_pjrt_in_announcement(void);

#endif
