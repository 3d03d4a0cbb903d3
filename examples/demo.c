/*
 * An XLA program copies 1,024 scattered rows in a loop. This reads it, runs it as it is written and
 * then fused, checks both results, and compares the times.
 *
 *     demo scattered_rows.hlo [DEVICE]
 */
#include "example.h"

enum {
    ROWS = 1024,
    COLUMNS = 1024,
    RUNS = 21
};

static float x[ROWS][COLUMNS], y[ROWS][COLUMNS];

/* A plan is work that belongs to no device yet. It can also be built in C, or loaded. */
static weir_plan *read_plan(const char *path)
{
    static char text[1 << 16];
    FILE *file = fopen(path, "r");
    if (!file) {
        perror(path);
        exit(EXIT_FAILURE);
    }
    const size_t size = fread(text, 1, sizeof text, file);
    if (!feof(file))
        fail("cannot read all of the module");
    fclose(file);

    weir_hlo_module *module;
    weir_plan *plan;
    check(weir_hlo_read(text, size, path, &module));
    check(weir_hlo_lower(module, NULL, &plan));
    weir_hlo_module_release(module);
    return plan;
}

static void check_result(weir_stream *stream, weir_buffer *output)
{
    check(weir_stream_download(stream, y, output, 0, sizeof y));
    for (int row = 0; row < ROWS; row++)
        for (int column = 0; column < COLUMNS; column++)
            if (y[row][column] != x[(389 * row + 3) % ROWS][column])
                fail("the result is wrong");
}

/* Prepares the plan once, runs it many times, and returns the median time of a run. */
static double time_plan(weir_plan *plan, uint64_t flags, weir_stream *stream, weir_buffer *input)
{
    weir_device *device = weir_stream_device(stream);
    const weir_prepare_options options = {.struct_size = sizeof options, .flags = flags};
    weir_executable *executable;
    weir_buffer *output;
    check(weir_plan_prepare(plan, device, &options, &executable));
    check(weir_buffer_allocate(device, WEIR_MEMORY_DEVICE, sizeof y, &output));
    check(weir_stream_fill8(stream, output, 0, sizeof y, 0xff)); /* No stale result can pass. */

    weir_buffer *const buffers[] = {input, output};
    const weir_run run = {.struct_size = sizeof run, .buffers = buffers, .buffer_count = 2};
    double seconds[RUNS];
    for (int i = 0; i < RUNS; i++) {
        const double start = seconds_now();
        check(weir_stream_run(stream, executable, &run));
        check(weir_stream_synchronize(stream));
        seconds[i] = seconds_now() - start;
    }
    check_result(stream, output);

    weir_buffer_release(output);
    weir_executable_release(executable);
    return median(seconds, RUNS);
}

int main(int argc, char **argv)
{
    if (argc < 2 || argc > 3) {
        fputs("usage: demo scattered_rows.hlo [DEVICE]\n", stderr);
        return 2;
    }
    weir_plan *plan = read_plan(argv[1]);

    /* Without a name this is the first GPU, or else the host. */
    weir_device *device;
    weir_stream *stream;
    check(weir_device_open(argc > 2 ? argv[2] : NULL, NULL, &device));
    check(weir_stream_create(device, NULL, &stream));

    for (int row = 0; row < ROWS; row++)
        for (int column = 0; column < COLUMNS; column++)
            x[row][column] = (float)(row * COLUMNS + column);
    weir_buffer *input;
    check(weir_buffer_allocate(device, WEIR_MEMORY_DEVICE, sizeof x, &input));
    check(weir_stream_upload(stream, input, 0, x, sizeof x));

    const double unfused = time_plan(plan, WEIR_PREPARE_IN_ORDER, stream, input);
    const double fused = time_plan(plan, 0, stream, input);
    printf("1,024 scattered rows of 4 KiB on %s; both results are right.\n",
           weir_device_name(device));
    printf("  unfused %8.1f us\n", unfused * 1e6);
    printf("  fused   %8.1f us, %.1f times as fast\n", fused * 1e6, unfused / fused);

    weir_buffer_release(input);
    weir_stream_release(stream);
    weir_device_release(device);
    weir_plan_release(plan);
    return 0;
}
