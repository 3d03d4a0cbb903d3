/* A trace in the Trace Event format: a thread for each stream, and an arrow for each wait. */
#include "hal/debug/trace.h"

#include "hal/base/arithmetic.h"

#include <inttypes.h>

enum {
    NS_PER_US = 1000
};

/* In microseconds, and without %f, whose decimal point follows the program's locale. */
static void write_time(wr_text *json, const char *key, int64_t ns)
{
    ns = WR_MAX(ns, 0);
    wr_text_format(json, ",\"%s\":%" PRId64 ".%03" PRId64, key, ns / NS_PER_US, ns % NS_PER_US);
}

/* Begins an event. Thread 0 would be taken for the kernel's idle task. */
static void open_event(wr_text *json, const char *phase, size_t track, const char *name)
{
    wr_text_format(json, ",\n{\"ph\":\"%s\",\"pid\":1,\"tid\":%zu,\"name\":", phase, track + 2);
    wr_text_json_string(json, name);
}

static void write_name(wr_text *json, const char *name)
{
    wr_text_format(json, ",\"args\":{\"name\":");
    wr_text_json_string(json, name);
    wr_text_format(json, "}}");
}

/* Native work that declares nothing only marks where the next begins. */
static bool is_shown(const wr_traced_span *span)
{
    return span->end != WR_TRACE_NONE &&
           (span->kind != WR_WORK_NATIVE || span->bytes_read + span->bytes_written > 0);
}

static void write_span(const weir_trace *trace, const wr_traced_span *span, wr_text *json)
{
    static const char *const categories[] = {
        [WR_WORK_COPY] = "copy",         [WR_WORK_FILL] = "fill",     [WR_WORK_LAUNCH] = "launch",
        [WR_WORK_CALLBACK] = "callback", [WR_WORK_NATIVE] = "native",
    };
    const int64_t start = trace->marks.items[span->start].ns;
    open_event(json, "X", span->track, span->name);
    write_time(json, "ts", start);
    write_time(json, "dur", trace->marks.items[span->end].ns - start);
    wr_text_format(json,
                   ",\"cat\":\"%s\",\"args\":{\"bytes read\":%" PRIu64 ",\"bytes written\":%" PRIu64
                   "}}",
                   categories[span->kind], span->bytes_read, span->bytes_written);
}

static void write_wait(const weir_trace *trace, size_t number, wr_text *json)
{
    const wr_traced_wait *wait = &trace->waits.items[number];
    const wr_traced_span *source = &trace->spans.items[wait->source];
    if (!is_shown(source))
        return;
    const int64_t start = trace->marks.items[source->start].ns;
    open_event(json, "s", source->track, "wait");
    write_time(json, "ts", start + (trace->marks.items[source->end].ns - start) / 2);
    wr_text_format(json, ",\"cat\":\"wait\",\"id\":%zu}", number);
    open_event(json, "f", wait->track, "wait");
    write_time(json, "ts", trace->marks.items[wait->mark].ns);
    wr_text_format(json, ",\"cat\":\"wait\",\"id\":%zu}", number);
}

void wr_trace_write(const weir_trace *trace, wr_text *json)
{
    wr_text_format(json, "{\"traceEvents\":[\n{\"ph\":\"M\",\"pid\":1,\"name\":\"process_name\"");
    write_name(json, weir_device_name(trace->device));
    for (size_t track = 0; track < trace->tracks.count; track++) {
        open_event(json, "M", track, "thread_name");
        write_name(json, trace->tracks.items[track].name);
    }
    for (size_t i = 0; i < trace->waits.count; i++)
        write_wait(trace, i, json);
    for (size_t i = 0; i < trace->spans.count; i++)
        if (is_shown(&trace->spans.items[i]))
            write_span(trace, &trace->spans.items[i], json);
    wr_text_format(json, "\n]}\n");
}
