/* A loop whose moves write what their own indices load takes time in step with its iterations. */
#include "tests/prepare/rig.h"

enum {
    TRIPS = 2000,
    WIDTH = 3,
    MOST_SCRATCH_PER_TRIP = 256
};

static size_t scratch_taken;

/* NOLINTBEGIN(bugprone-reserved-identifier) */
weir_status __real_wr_stream_scratch(weir_stream *, weir_memory, size_t, weir_buffer **);
weir_status __wrap_wr_stream_scratch(weir_stream *, weir_memory, size_t, weir_buffer **);

weir_status __wrap_wr_stream_scratch(weir_stream *stream, weir_memory memory, size_t size,
                                     weir_buffer **out_buffer)
{
    scratch_taken += size;
    return __real_wr_stream_scratch(stream, memory, size, out_buffer);
}
/* NOLINTEND(bugprone-reserved-identifier) */

static weir_slice element(rig *r, weir_slice array, weir_index row, weir_index column)
{
    return weir_slice_at(r->b, weir_slice_at(r->b, array, 0, row), 0, column);
}

static void run_unfused(rig *r)
{
    weir_builder_end(r->b);
    rig_prepare(r, WEIR_PREPARE_IN_ORDER);
    scratch_taken = 0;
    rig_run(r);
    CHECK(scratch_taken > 0 && scratch_taken < TRIPS * MOST_SCRATCH_PER_TRIP);
}

/* total[k] ^= rows[order[i]][k] */
static void a_table_that_is_not_written_is_not_copied(weir_device *device)
{
    NEED(device, WEIR_DEVICE_HAS_COPY_KERNELS);
    rig r;
    rig_begin(&r, device);
    const weir_slice rows = rig_array(&r, WEIR_ROLE_INPUT, TRIPS, WIDTH);
    const weir_slice order = rig_array(&r, WEIR_ROLE_INPUT, TRIPS, 1);
    const weir_slice total = rig_array(&r, WEIR_ROLE_IN_OUT, 1, WIDTH);
    const weir_index row = rig_load(&r, rig_row(&r, order, rig_loop(&r, TRIPS), 1, 0));
    const weir_index k = weir_builder_items(r.b, weir_index_constant(r.b, WIDTH));
    const weir_slice own = element(&r, total, weir_index_constant(r.b, 0), k);
    weir_builder_store(r.b, own,
                       weir_index_binary(r.b, WEIR_OP_XOR, weir_index_load(r.b, own),
                                         weir_index_load(r.b, element(&r, rows, row, k))),
                       &(weir_move_options){sizeof(weir_move_options), k});
    int32_t expected = rig_word(2, 1);
    for (int32_t i = 0; i < TRIPS; i++) {
        r.words[1][i] = i * i % TRIPS;
        expected ^= rig_word(0, r.words[1][i] * WIDTH + 1);
    }
    run_unfused(&r);
    CHECK_EQUAL(rig_read(&r, 2, 1), expected);
    rig_end(&r);
}

/* x[i][k] = x[i][WIDTH - 1 - k] */
static void only_the_part_that_an_iteration_loads_is_copied(weir_device *device)
{
    rig r;
    rig_begin(&r, device);
    const weir_slice x = rig_array(&r, WEIR_ROLE_IN_OUT, TRIPS, WIDTH);
    const weir_index i = rig_loop(&r, TRIPS);
    const weir_index k = weir_builder_items(r.b, weir_index_constant(r.b, WIDTH));
    const weir_slice mirror = element(&r, x, i, weir_index_affine(r.b, k, -1, WIDTH - 1));
    weir_builder_store(r.b, element(&r, x, i, k), weir_index_load(r.b, mirror),
                       &(weir_move_options){sizeof(weir_move_options), k});
    run_unfused(&r);
    for (int64_t word = 0; word < TRIPS * WIDTH; word += 7)
        CHECK_EQUAL(rig_read(&r, 0, word), rig_word(0, word + WIDTH - 1 - 2 * (word % WIDTH)));
    rig_end(&r);
}

int main(void)
{
    RUN_ON_DEVICES(a_table_that_is_not_written_is_not_copied);
    RUN_ON_DEVICES(only_the_part_that_an_iteration_loads_is_copied);
    return tap_finish();
}
