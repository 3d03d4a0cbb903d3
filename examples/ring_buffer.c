/*
 * A plan written by hand. It appends `count` rows to a ring of 8, starting at row `head`. Both
 * numbers are parameters, so it is prepared once and serves every run.
 *
 *     ring_buffer [DEVICE]
 */
#include "example.h"

enum {
    RING = 8,
    ROWS = 40,
    WIDTH = 256
};

static weir_plan *build_plan(void)
{
    weir_builder *b;
    weir_plan *plan;
    check(weir_builder_create(&b));
    const weir_slice rows = weir_builder_buffer(b, "rows", WEIR_ROLE_INPUT,
                                                &(weir_shape){WEIR_S32, 2, {ROWS, WIDTH}}, NULL);
    const weir_slice ring = weir_builder_buffer(b, "ring", WEIR_ROLE_IN_OUT,
                                                &(weir_shape){WEIR_S32, 2, {RING, WIDTH}}, NULL);
    const weir_index head = weir_builder_parameter(b, "head", 0, RING - 1);
    const weir_index count = weir_builder_parameter(b, "count", 0, ROWS);

    /* for (i = 0; i < count; i++) ring[(head + i) % RING] = rows[i]; */
    const weir_index i = weir_builder_begin_loop(b, count);
    const weir_index row = weir_index_modulo(b, weir_index_binary(b, WEIR_OP_ADD, head, i), RING);
    weir_builder_copy(b, weir_slice_at(b, ring, 0, row), weir_slice_at(b, rows, 0, i), NULL);
    weir_builder_end(b);

    check(weir_builder_finish(b, &plan)); /* It reports the first failure of any call above. */
    return plan;
}

int main(int argc, char **argv)
{
    static int32_t rows[ROWS][WIDTH], ring[RING][WIDTH];
    weir_plan *plan = build_plan();
    weir_device *device;
    weir_stream *stream;
    weir_executable *append;
    weir_buffer *buffers[2];
    check(weir_device_open(argc > 1 ? argv[1] : NULL, NULL, &device));
    check(weir_stream_create(device, NULL, &stream));
    check(weir_plan_prepare(plan, device, NULL, &append));
    check(weir_buffer_allocate(device, WEIR_MEMORY_DEVICE, sizeof rows, &buffers[0]));
    check(weir_buffer_allocate(device, WEIR_MEMORY_DEVICE, sizeof ring, &buffers[1]));
    for (int row = 0; row < ROWS; row++)
        rows[row][0] = row;
    check(weir_stream_upload(stream, buffers[0], 0, rows, sizeof rows));

    const int64_t head = 3, count = 21;
    const weir_run run = {sizeof run, buffers, 2, (int64_t[]){head, count}, 2};
    check(weir_stream_run(stream, append, &run));
    check(weir_stream_download(stream, ring, buffers[1], 0, sizeof ring));
    for (int64_t row = count - RING; row < count; row++)
        if (ring[(head + row) % RING][0] != row)
            fail("the ring does not hold the last rows");

    char *explanation;
    check(weir_executable_explain(append, WEIR_EXPLAIN_TEXT, &explanation));
    fputs(explanation, stdout);
    weir_free(explanation);
    weir_buffer_release(buffers[0]);
    weir_buffer_release(buffers[1]);
    weir_executable_release(append);
    weir_plan_release(plan);
    weir_stream_release(stream);
    weir_device_release(device);
}
