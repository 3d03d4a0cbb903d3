/*
 * A link inside. link.c checks a call, and one of two files carries out the transfer (header.h):
 * blocking.c on the calling thread, or streamed.c in queued work, which watchdog.c looks after.
 */
#ifndef WEIR_LINK_LINK_H
#define WEIR_LINK_LINK_H

#include "hal/base/error.h"
#include "hal/base/thread.h"
#include "hal/link/header.h"
#include "hal/link/payload.h"

#include <weir/event.h>

enum {
    WR_LINK_BUFFERS = 2 /* One message travels while the next is packed, or the last unpacked. */
};

typedef struct wr_link_staging {
    weir_buffer *buffer;
    weir_event *handed_over; /* Follows the latest queued work on the buffer. */
} wr_link_staging;

struct weir_link {
    /* Fixed. */
    wr_references references; /* The caller's, and one for each transfer that is queued. */
    weir_device *device;
    weir_transport transport;

    /* Fixed after the greeting. */
    _Atomic uint64_t timeout_ns;
    size_t message_size;

    /* Under `turn`, which a call has from start to end. */
    pthread_mutex_t turn;
    uint64_t transfers;
    wr_link_staging staging[WR_LINK_BUFFERS];

    /* The stream that the transport enqueues on. With one that blocks, it is idle and only shows
     * the messages to the race checker and the tracer, if there are any. */
    weir_stream *wire;

    /* For WEIR_TRANSPORT_IN_STREAM. */
    weir_event *tail;           /* Follows the latest transfer. */
    weir_event *header_arrived; /* Follows the peer's header of that transfer. */
    weir_buffer *headers;       /* On the device: ours, theirs and the gate. */
    pthread_mutex_t exchanging; /* Keeps `exchange` and `abort` apart. */
    pthread_t watchdog;
    bool watched;

    /* Under `lock`, which is taken last and never held for long. */
    pthread_mutex_t lock;
    pthread_cond_t changed;
    wr_error failure;  /* Why it is broken. */
    uint64_t deadline; /* Of the transfer that its stream has reached, or 0 if there is none. */
    bool closing;
};

/* Checks a caller's options, and fills in the default time-out. */
weir_status wr_link_read_options(const weir_link_options *options, weir_link_options *out_options);

/* Breaks the link if `status` is a failure. Raises the first that it has had, if any. */
weir_status wr_link_note(weir_link *link, weir_status status);

/* Does not block. */
void wr_link_release(weir_link *link);

/* Gives the link staging of such memory, for streams of the device that `stream` is on. */
weir_status wr_link_prepare_staging(weir_link *link, weir_stream *stream, weir_memory memory);

/* Judges the peer's header or trailer, and takes the size of messages from a greeting. */
weir_status wr_link_judge(weir_link *link, const wr_header *ours, const wr_header *theirs);

/* The two ways to make a transfer. Each either counts it or breaks the link. */
weir_status wr_transfer_blocking(weir_link *link, weir_stream *stream, const wr_payload *payload,
                                 const wr_header *header);
weir_status wr_transfer_streamed(weir_link *link, weir_stream *stream, const wr_payload *payload,
                                 const wr_header *header);

/* Makes what streamed transfers need. `stream` is one of the link's device. */
weir_status wr_link_prepare_wire(weir_link *link, weir_stream *stream);

weir_status wr_watchdog_start(weir_link *link);

/* Has the watchdog time the transfer that is under way, or tells it that there is none. */
void wr_watchdog_set(weir_link *link, bool under_way);

/* Returns once it has ended, having aborted the transport if the link is broken. */
void wr_watchdog_stop(weir_link *link);

#endif
