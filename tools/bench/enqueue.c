/* The group "enqueue": what a copy, a launch and an event cost the calling thread, beside the
 * driver's own calls, and whether memory grows over millions of them. */
#include "tools/bench/measure.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum {
    WORD_SIZE = 8,
    CALLS = 200 /* In one turn: too few to fill a driver's queue. */
};

static const char copy_word_ptx[] = ".version 6.0\n"
                                    ".target sm_50\n"
                                    ".address_size 64\n"
                                    ".visible .entry copy_word(.param .u64 dst, .param .u64 src)\n"
                                    "{\n"
                                    "    .reg .u64 to, from, word;\n"
                                    "    ld.param.u64 to, [dst];\n"
                                    "    ld.param.u64 from, [src];\n"
                                    "    ld.u64 word, [from];\n"
                                    "    st.u64 [to], word;\n"
                                    "    ret;\n"
                                    "}\n";

/* What the operations work on. Both the copy and the kernel move one word. */
typedef struct operands {
    const driver *driver;
    weir_buffer *dst, *src;
    content result;
    raw_copy raw;
    weir_kernel *kernel; /* NULL where we have no code for the device. */
    void *native_kernel;
    /* Recorded in rotation, since HIP does not define recording an event that is pending. */
    weir_event *events[CALLS];
    void *native_events[CALLS];
    size_t records;
} operands;

DEFINE_RELEASE(kernel)
DEFINE_RELEASE(module)

static weir_status copy_word(const weir_block *block, void *const *arguments)
{
    (void)block;
    memcpy(*(void **)arguments[0], *(void **)arguments[1], WORD_SIZE);
    return WEIR_OK;
}

static weir_status make_kernel(bench *b, operands *o)
{
    const char *backend = NULL;
    TRY(weir_device_query_text(b->device, WEIR_DEVICE_BACKEND, &backend));
    if (b->on_host) {
        TRY(weir_kernel_create_host(b->device, "copy_word", copy_word, &o->kernel));
    } else if (strcmp(backend, "cuda") == 0) {
        weir_module *module = NULL;
        TRY(weir_module_load(b->device, copy_word_ptx, sizeof copy_word_ptx - 1, &module));
        TRY(bench_own(b, module, release_module));
        TRY(weir_module_find_kernel(module, "copy_word", &o->kernel));
        o->native_kernel = weir_kernel_native(o->kernel);
    }
    return bench_own(b, o->kernel, release_kernel);
}

static weir_status make_operands(bench *b, operands **out_operands)
{
    operands *o = *out_operands = bench_array(b, 1, sizeof *o);
    if (!o)
        return WEIR_OUT_OF_MEMORY;
    TRY(random_buffer(b, WEIR_MEMORY_DEVICE, WORD_SIZE, &o->src));
    TRY(bench_buffer(b, WEIR_MEMORY_DEVICE, WORD_SIZE, &o->dst));
    o->driver = &b->driver;
    o->result = (content){&o->dst, 1, generate_random, NULL};
    o->raw = raw_copy_between(&b->driver, o->dst, o->src, WORD_SIZE);
    for (size_t i = 0; i < CALLS; i++)
        TRY(bench_event(b, 0, &o->events[i]));
    return WEIR_OK;
}

static weir_status enqueue_copy(bench *b, void *work)
{
    const operands *o = work;
    return weir_stream_copy(b->stream, o->dst, 0, o->src, 0, WORD_SIZE);
}

static weir_status enqueue_launch(bench *b, void *work)
{
    const operands *o = work;
    const weir_argument arguments[] = {{o->dst, .access = WEIR_WRITE},
                                       {o->src, .access = WEIR_READ}};
    const weir_launch launch = {sizeof launch, .grid = {1}, .arguments = arguments,
                                .argument_count = COUNT(arguments)};
    return weir_stream_launch(b->stream, o->kernel, &launch);
}

static weir_status enqueue_raw_launch(bench *b, void *work)
{
    operands *o = work;
    void *arguments[] = {&o->raw.dst, &o->raw.src};
    return driver_status(
        b->driver.launch(o->native_kernel, 1, 1, 1, 1, 1, 1, 0, b->driver.stream, arguments, NULL),
        "launch");
}

static weir_status enqueue_event(bench *b, void *work)
{
    operands *o = work;
    return weir_stream_record_event(b->stream, o->events[o->records++ % CALLS]);
}

static weir_status enqueue_raw_event(bench *b, void *work)
{
    operands *o = work;
    void *event = o->native_events[o->records++ % CALLS];
    return driver_status(b->driver.event_record(event, b->driver.stream), "record an event");
}

static void release_native_events(void *work)
{
    const operands *o = work;
    for (size_t i = 0; i < CALLS && o->native_events[i]; i++)
        o->driver->event_destroy(o->native_events[i]);
}

static weir_status compare_calls(bench *b, contender ours, contender raw)
{
    contender ways[] = {ours, raw};
    TRY(measure(b, &(timing){.calls = CALLS, .enqueue_only = true}, ways, COUNT(ways)));
    report_ratio(&b->report, "time over the raw call", ways[0].seconds / ways[1].seconds);
    report_ratio(&b->report, "ns more than the raw call",
                 (ways[0].seconds - ways[1].seconds) * 1e9);
    return WEIR_OK;
}

static weir_status run_copy(bench *b, void *unused)
{
    (void)unused;
    operands *o = NULL;
    TRY(make_operands(b, &o));
    return compare_calls(b, (contender){"weir", enqueue_copy, o, .result = &o->result},
                         plain_copy("raw call", &o->raw));
}

static weir_status run_launch(bench *b, void *unused)
{
    (void)unused;
    operands *o = NULL;
    TRY(make_operands(b, &o));
    TRY(make_kernel(b, o));
    if (!o->kernel)
        return bench_skip(b, "the kernel is in PTX, which this device cannot load");
    return compare_calls(b, (contender){"weir", enqueue_launch, o, .result = &o->result},
                         (contender){"raw call", b->driver.launch ? enqueue_raw_launch : NULL, o,
                                     .is_raw = true, .result = &o->result});
}

static weir_status run_event(bench *b, void *unused)
{
    enum {
        DISABLE_TIMING = 2
    };
    (void)unused;
    operands *o = NULL;
    TRY(make_operands(b, &o));
    TRY(bench_own(b, o, release_native_events));
    for (size_t i = 0; b->driver.event_create && i < CALLS; i++)
        TRY(driver_status(b->driver.event_create(&o->native_events[i], DISABLE_TIMING),
                          "create an event"));
    return compare_calls(b, (contender){"weir", enqueue_event, o},
                         (contender){"raw call", b->driver.event_create ? enqueue_raw_event : NULL,
                                     o, .is_raw = true});
}

static weir_status read_resident_bytes(double *out_bytes)
{
    char line[128] = "";
    FILE *file = fopen("/proc/self/statm", "r");
    const char *resident = file && fgets(line, sizeof line, file) ? strchr(line, ' ') : NULL;
    if (file)
        fclose(file);
    if (!resident)
        return fail(WEIR_IO_ERROR, "cannot read /proc/self/statm");
    *out_bytes = strtod(resident, NULL) * (double)sysconf(_SC_PAGESIZE);
    return WEIR_OK;
}

/* Enqueues `count` operations with no wait between them, and reads the memory before the wait that
 * would tidy up. Most are events, since ten million copies take a driver most of a minute. */
static weir_status enqueue_many(bench *b, operands *o, size_t count, double *out_resident)
{
    for (size_t i = 0; i < count; i++) {
        if (i % 32 == 0)
            TRY(enqueue_copy(b, o));
        else if (i % 32 == 16 && o->kernel)
            TRY(enqueue_launch(b, o));
        else
            TRY(enqueue_event(b, o));
    }
    TRY(read_resident_bytes(out_resident));
    return weir_stream_synchronize(b->stream);
}

static weir_status run_memory(bench *b, void *unused)
{
    (void)unused;
    const size_t count = bench_scale(b, 10000000, 10000000);
    operands *o = NULL;
    double warm = 0, last = 0;
    TRY(make_operands(b, &o));
    TRY(make_kernel(b, o));
    TRY(poison_content(b, &o->result));
    TRY(enqueue_many(b, o, count / 50, &warm));
    TRY(enqueue_many(b, o, count, &last));
    TRY(check_content(b, &o->result));
    b->report.current.calls = count;
    report_ratio(&b->report, "MiB more resident after all calls", (last - warm) / (double)MIB);
    return WEIR_OK;
}

void bench_enqueue(bench *b)
{
    bench_case(b, run_copy, NULL, "enqueue/copy");
    bench_case(b, run_launch, NULL, "enqueue/launch");
    bench_case(b, run_event, NULL, "enqueue/event");
    bench_case(b, run_memory, NULL, "enqueue/memory");
}
