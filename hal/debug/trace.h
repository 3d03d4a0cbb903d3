/* What the tracer collects, and writes out. */
#ifndef WEIR_DEBUG_TRACE_H
#define WEIR_DEBUG_TRACE_H

#include "hal/base/arena.h"
#include "hal/base/map.h"
#include "hal/base/text.h"
#include "hal/core/submit.h"

#include <weir/debug.h>

/* Marks, spans and tracks refer to each other by their number, with this for none. */
#define WR_TRACE_NONE SIZE_MAX

/* A timed event of the backend's. */
typedef struct wr_mark {
    void *event;
    int64_t ns; /* From the first mark, once that is known. */
} wr_mark;

typedef struct wr_traced_span {
    const char *name;
    wr_work_kind kind;
    size_t track;
    size_t start, end; /* Marks. */
    size_t previous;   /* On its track. */
    uint64_t position;
    uint64_t bytes_read, bytes_written;
} wr_traced_span;

/* A wait, from the last span that was waited for to the mark after the wait. */
typedef struct wr_traced_wait {
    size_t source;
    size_t track;
    size_t mark;
} wr_traced_wait;

/* One stream's line in the trace. */
typedef struct wr_track {
    const char *name;
    size_t last_mark;
    size_t last_span;
} wr_track;

struct weir_trace {
    weir_device *device;
    struct wr_tracer *tracer;
    wr_arena names;
    WR_ARRAY(wr_mark) marks;
    WR_ARRAY(wr_traced_span) spans;
    WR_ARRAY(wr_traced_wait) waits;
    WR_ARRAY(wr_track) tracks;
    wr_map tracks_by_stream;
    wr_error failure; /* The first, after which nothing more is collected. */
};

/* Appends the trace, whose marks have their times, in the Trace Event format. */
void wr_trace_write(const weir_trace *trace, wr_text *json);

#endif
