/* `weir bench`: runs the cases that a filter selects. One that fails is reported, and the others
 * still run. */
#include "tools/bench/bench.h"

#include <stdarg.h>
#include <string.h>

static const char about[] =
    "Times weir beside the driver's own ways and beside one plain copy, and checks the bytes.\n"
    "Times are medians of the wall clock, from the call to the end of a synchronise. Wrong bytes\n"
    "are a failure. A case's name begins with its group:\n\n"
    "  loop      1,024 scattered rows as one plan\n"
    "  enqueue   the cost of a call, and memory over ten million\n"
    "  batch     scattered pieces to and from pinned memory\n"
    "  swap      a KV cache's blocks to and from pinned memory\n"
    "  decode    a swap that the thread of a decoding step starts\n"
    "  gemm      a swap beside a cuBLAS GEMM\n"
    "  layout    eight common transposes\n"
    "  small     twelve of 64 KiB to 16 MiB, replayed as a graph\n"
    "  permute   50 random transposes for each size of element\n"
    "  convert   copies that change the type, on the device and in a swap\n"
    "  pageable  ordinary memory to and from the device\n"
    "  prepare   preparing a long loop\n"
    "  read      reading, numbering, lowering and scheduling large modules";

static void (*const groups[])(bench *) = {
    bench_loop,     bench_enqueue, bench_batch, bench_swap,    bench_decode,
    bench_gemm,     bench_layout,  bench_small, bench_permute, bench_convert,
    bench_pageable, bench_prepare, bench_read,
};

size_t bench_scale(const bench *b, size_t on_gpu, size_t on_host)
{
    const size_t amount = (b->on_host ? on_host : on_gpu) / b->divisor;
    return amount ? amount : 1;
}

static bool is_selected(const char *filter, const char *name)
{
    if (!filter)
        return true;
    while (*filter) {
        const size_t length = strcspn(filter, ",");
        if (length > 0 && strncmp(filter, name, length) == 0)
            return true;
        filter += length + (filter[length] == ',');
    }
    return false;
}

weir_status bench_skip(bench *b, const char *reason)
{
    report_outcome(&b->report, SKIPPED, reason);
    return WEIR_OK;
}

void bench_case(bench *b, case_fn run, void *given, const char *name_format, ...)
{
    char name[REPORT_NAME_CAPACITY];
    va_list arguments;
    va_start(arguments, name_format);
    vsnprintf(name, sizeof name, name_format, arguments);
    va_end(arguments);
    if (!is_selected(b->filter, name))
        return;

    report_begin_case(&b->report, name);
    if (run(b, given) != WEIR_OK)
        report_outcome(&b->report, FAILED, weir_error_message());
    bench_release_all(b);
    report_end_case(&b->report);
}

static weir_status set_up(bench *b)
{
    int64_t has_host_memory = 0;
    TRY(weir_device_query(b->device, WEIR_DEVICE_HAS_HOST_MEMORY, &has_host_memory));
    b->on_host = has_host_memory;
    TRY(weir_stream_create(b->device, NULL, &b->stream));
    TRY(weir_stream_create(b->device, NULL, &b->peer_stream));
    if (!b->on_host)
        TRY(weir_buffer_allocate(b->device, WEIR_MEMORY_PINNED, 64 * MIB, &b->window));
    return driver_open(&b->driver, b->peer_stream);
}

static weir_status run_groups(bench *b, bool json)
{
    report_start(&b->report, json, b->device);
    for (size_t i = 0; i < COUNT(groups); i++)
        groups[i](b);
    if (b->report.case_count == 0)
        return WEIR_OK;
    report_finish(&b->report);
    if (b->report.failed_count == 0)
        return WEIR_OK;
    return fail(WEIR_INTERNAL, "%zu of %zu cases failed", b->report.failed_count,
                b->report.case_count);
}

weir_status bench_main(int argc, char **argv)
{
    bench b = {0};
    const char *device = NULL, *shrink = "1";
    bool json = false;
    const argument arguments[] = {
        {"FILTER", NULL, "run the cases whose names begin so, such as loop,swap/whole/up",
         .value = &b.filter},
        DEVICE_ARGUMENT(&device),
        {"--json", NULL, "print the figures as JSON", .flag = &json},
        {"--shrink", "N", "do an Nth of the work: a quick check, whose figures mean little",
         .value = &shrink},
    };
    parse_arguments(argc, argv, about, arguments, COUNT(arguments));
    b.divisor = (size_t)parse_count("bench", "--shrink", shrink, 1024);

    TRY(open_device(device, NULL, &b.device));
    weir_status status = set_up(&b);
    if (status == WEIR_OK)
        status = run_groups(&b, json);
    driver_close(&b.driver);
    weir_buffer_release(b.window);
    weir_stream_release(b.peer_stream);
    weir_stream_release(b.stream);
    weir_device_release(b.device);
    if (status == WEIR_OK && b.report.case_count == 0)
        usage_error("bench", "no case's name begins with '%s'", b.filter);
    return status;
}
