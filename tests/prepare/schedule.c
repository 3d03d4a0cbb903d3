/* Which streams a plan gets, what then overlaps, and runs from threads and within captures. */
#include "hal/core/stream.h"
#include "tests/prepare/rig.h"
#include "tests/support/graphs.h"

#include <pthread.h>

enum {
    LAYERS = 8,
    LAYER_WORDS = 1 << 16,
    LAYER_SIZE = LAYER_WORDS * 4
};

static const weir_index NONE = {0};

/* Each layer is uploaded, worked on and downloaded: in a loop, or written out. */
static void add_streaming(rig *r, int64_t words, bool looped)
{
    const weir_slice weights = rig_pinned(r, WEIR_ROLE_INPUT, LAYERS, words);
    const weir_slice results = rig_pinned(r, WEIR_ROLE_OUTPUT, LAYERS, words);
    const weir_index i = looped ? rig_loop(r, LAYERS) : NONE;
    for (int64_t layer = 0; layer < (looped ? 1 : LAYERS); layer++) {
        const weir_slice in = rig_array(r, WEIR_ROLE_SCRATCH, 1, words);
        const weir_slice out = rig_array(r, WEIR_ROLE_SCRATCH, 1, words);
        weir_builder_copy(r->b, in, rig_row(r, weights, i, 1, layer), NULL);
        rig_foreign_copy(r, out, in, 0);
        weir_builder_copy(r->b, rig_row(r, results, i, 1, layer), out, NULL);
    }
    if (looped)
        weir_builder_end(r->b);
}

static void scratch_rotates_within_its_bound(weir_device *device)
{
    rig r;
    rig_begin(&r, device);
    add_streaming(&r, LAYER_WORDS, true);
    rig_compare(&r, 0);
    CHECK_EQUAL(r.info.stream_count, 3);
    CHECK_EQUAL(r.info.scratch_size, 2 * 2 * LAYER_SIZE);
    /* Two for each layer's data, two for each reuse of scratch, one fork and one join. */
    CHECK_EQUAL(r.info.waits, 2 * LAYERS + 2 * (LAYERS - 2) + 2);
    CHECK(rig_says(&r, WEIR_EXPLAIN_TEXT, "waits for step 3 on stream 0, 2 iterations back"));
    CHECK(rig_says(&r, WEIR_EXPLAIN_DOT, "n3 -> n2 [style=dashed"));
    for (uint64_t copies = 1; copies <= 8; copies++) {
        rig_prepare_with(
            &r, &(weir_prepare_options){sizeof(weir_prepare_options), .scratch_copies = copies});
        CHECK_EQUAL(r.info.scratch_size, 2 * copies * LAYER_SIZE);
        rig_run(&r);
        for (int64_t layer = 0; layer < LAYERS; layer++)
            CHECK_EQUAL(rig_read(&r, 1, layer * LAYER_WORDS + 5),
                        rig_word(0, layer * LAYER_WORDS + 5));
    }
    rig_end(&r);
}

static void scratch_has_a_copy_for_each_of_its_streams(weir_device *device)
{
    rig r;
    rig_begin(&r, device);
    const weir_slice weights = rig_pinned(&r, WEIR_ROLE_INPUT, LAYERS, LAYER_WORDS);
    const weir_slice results = rig_pinned(&r, WEIR_ROLE_OUTPUT, LAYERS, LAYER_WORDS);
    const weir_slice kept = rig_array(&r, WEIR_ROLE_OUTPUT, LAYERS, LAYER_WORDS);
    const weir_slice layer = rig_array(&r, WEIR_ROLE_SCRATCH, 1, LAYER_WORDS);
    const weir_index i = rig_loop(&r, LAYERS);
    weir_builder_copy(r.b, layer, rig_row(&r, weights, i, 1, 0), NULL);
    rig_foreign_copy(&r, rig_row(&r, kept, i, 1, 0), layer, 0);
    weir_builder_copy(r.b, rig_row(&r, results, i, 1, 0), layer, NULL);
    weir_builder_end(r.b);
    rig_compare(&r, WEIR_PREPARE_NO_FUSION);
    CHECK_EQUAL(r.info.stream_count, 3);
    CHECK_EQUAL(r.info.scratch_size, 3 * LAYER_SIZE);
    rig_end(&r);
}

static size_t reserved_scratch(weir_device *device)
{
    weir_pool_info info = {sizeof info};
    CHECK_OK(weir_pool_describe(device->cache[WEIR_MEMORY_DEVICE], &info));
    return info.reserved;
}

/* The scratch was last used on other streams than the caller's, but the run has joined those. */
static void queued_runs_share_their_scratch(weir_device *device)
{
    rig r;
    rig_begin(&r, device);
    add_streaming(&r, LAYER_WORDS, true);
    rig_prepare(&r, 0);
    rig_run(&r);
    const size_t for_one_run = reserved_scratch(device);
    rig_reset(&r);
    gate *closed = close_gate(r.stream);
    weir_status status = WEIR_OK;
    for (int run = 0; status == WEIR_OK && run < 6; run++)
        status = weir_stream_run(r.stream, r.executable, &r.run);
    open_gate(closed);
    CHECK_OK(status);
    CHECK_OK(weir_stream_synchronize(r.stream));
    CHECK_EQUAL(reserved_scratch(device), for_one_run);
    for (int64_t layer = 0; layer < LAYERS; layer++)
        CHECK_EQUAL(rig_read(&r, 1, layer * LAYER_WORDS), rig_word(0, layer * LAYER_WORDS));
    rig_end(&r);
}

static void a_pool_reuses_what_a_queued_run_uploaded_to(weir_device *device)
{
    rig r;
    weir_pool *pool;
    weir_pool_info info = {sizeof info};
    rig_begin(&r, device);
    const weir_slice weights = rig_pinned(&r, WEIR_ROLE_INPUT, 1, LAYER_WORDS);
    const weir_slice layer = rig_array(&r, WEIR_ROLE_OUTPUT, 1, LAYER_WORDS);
    rig_on_stream(&r, 1, 0);
    weir_builder_copy(r.b, layer, weights, NULL);
    rig_prepare(&r, WEIR_PREPARE_NUMBERED_STREAMS);
    CHECK_EQUAL(r.info.stream_count, 2);
    CHECK_OK(weir_pool_create(device, NULL, &pool));
    weir_buffer *bindings[] = {r.bindings[0], NULL};
    const weir_run run = {.struct_size = sizeof run, .buffers = bindings, .buffer_count = 2};
    gate *closed = close_gate(r.stream);
    weir_status status = WEIR_OK;
    for (int step = 0; status == WEIR_OK && step < 20; step++) {
        status = weir_pool_allocate(pool, r.stream, LAYER_SIZE, &bindings[1]);
        if (status != WEIR_OK)
            break;
        status = weir_stream_run(r.stream, r.executable, &run);
        weir_buffer_release(bindings[1]);
    }
    open_gate(closed);
    CHECK_OK(status);
    CHECK_OK(weir_pool_describe(pool, &info));
    weir_pool_release(pool);
    rig_end(&r);
    CHECK(info.reserved < 20 * (size_t)LAYER_SIZE / 2);
}

static void a_join_covers_no_later_work_on_its_substream(weir_device *device)
{
    rig r;
    weir_pool *pool;
    weir_stream *side;
    weir_buffer *first, *second;
    rig_begin(&r, device);
    add_streaming(&r, LAYER_WORDS, true);
    rig_prepare(&r, 0);
    rig_run(&r);
    CHECK_OK(weir_stream_substream(r.stream, &side));
    CHECK(side->joined > 0);
    CHECK_OK(weir_pool_create(device, NULL, &pool));
    CHECK_OK(weir_pool_allocate(pool, side, LAYER_SIZE, &first));
    const void *in_use = weir_buffer_device_address(first);
    gate *closed = close_gate(side);
    const weir_status zeroed = weir_stream_zero(side, first, 0, LAYER_SIZE);
    weir_buffer_release(first);
    const weir_status allocated = weir_pool_allocate(pool, r.stream, LAYER_SIZE, &second);
    open_gate(closed);
    CHECK(zeroed == WEIR_OK && allocated == WEIR_OK);
    CHECK(weir_buffer_device_address(second) != in_use);
    weir_buffer_release(second);
    weir_pool_release(pool);
    weir_stream_release(side);
    rig_end(&r);
}

static weir_status write_counter(void *user, const weir_call *call)
{
    (void)user;
    *(int32_t *)call->operands[0].address = (int32_t)call->counters[0] + 1;
    return WEIR_OK;
}

/* The operand has as many elements as the scratch, but they are all one word. */
static void scratch_that_is_written_in_part_does_not_rotate(weir_device *device)
{
    rig r;
    rig_begin(&r, device);
    const weir_slice x = rig_array(&r, WEIR_ROLE_OUTPUT, 4, 1);
    const weir_slice words = rig_pinned(&r, WEIR_ROLE_SCRATCH, 4, 1);
    const weir_index i = rig_loop(&r, 4);
    const weir_operand word = {weir_slice_broadcast(r.b, weir_slice_at(r.b, words, 0, i), 0, 4),
                               WEIR_WRITE};
    rig_on_stream(&r, 1, WEIR_THUNK_PINNED);
    weir_builder_host_callback(
        r.b, &(weir_call_options){
                 sizeof(weir_call_options), "count", {.function = write_counter}, &word, 1});
    weir_builder_copy(r.b, x, words, NULL);
    weir_builder_end(r.b);
    rig_prepare(&r, 0);
    rig_run(&r);
    for (int64_t at = 0; at < 4; at++)
        CHECK_EQUAL(rig_read(&r, 0, at), at + 1);
    rig_end(&r);
}

static void layers_that_are_written_out_overlap_too(weir_device *device)
{
    rig r;
    rig_begin(&r, device);
    add_streaming(&r, LAYER_WORDS, false);
    rig_compare(&r, 0);
    CHECK_EQUAL(r.info.stream_count, 3);
    CHECK(r.info.scratch_size <= (uint64_t)2 * 3 * LAYER_SIZE);
    rig_end(&r);
}

static void a_double_buffer_by_hand_overlaps(weir_device *device)
{
    rig r;
    rig_begin(&r, device);
    const weir_slice weights = rig_pinned(&r, WEIR_ROLE_INPUT, LAYERS, LAYER_WORDS);
    const weir_slice results = rig_array(&r, WEIR_ROLE_OUTPUT, LAYERS, LAYER_WORDS);
    const weir_slice two = rig_array(&r, WEIR_ROLE_IN_OUT, 2, LAYER_WORDS);
    const weir_index i = rig_loop(&r, LAYERS);
    const weir_slice half = rig_row(&r, two, weir_index_modulo(r.b, i, 2), 1, 0);
    weir_builder_copy(r.b, half, rig_row(&r, weights, i, 1, 0), NULL);
    rig_foreign_copy(&r, rig_row(&r, results, i, 1, 0), half, 0);
    weir_builder_end(r.b);
    rig_compare(&r, 0);
    CHECK(rig_says(&r, WEIR_EXPLAIN_TEXT, "waits for step 3 on stream 0, 2 iterations back"));
    rig_end(&r);
}

static void small_plans_and_plain_chains_stay_on_one_stream(weir_device *device)
{
    rig r;
    rig_begin(&r, device);
    add_streaming(&r, 256, true);
    rig_compare(&r, 0);
    CHECK_EQUAL(r.info.stream_count, 1);
    rig_end(&r);

    rig_begin(&r, device);
    const weir_slice layer = rig_array(&r, WEIR_ROLE_SCRATCH, 1, LAYER_WORDS);
    weir_builder_copy(r.b, layer, rig_pinned(&r, WEIR_ROLE_INPUT, 1, LAYER_WORDS), NULL);
    rig_foreign_copy(&r, rig_array(&r, WEIR_ROLE_OUTPUT, 1, LAYER_WORDS), layer, 0);
    rig_compare(&r, 0);
    CHECK_EQUAL(r.info.stream_count, 1);
    CHECK_EQUAL(r.info.scratch_size, LAYER_SIZE);
    rig_end(&r);
}

/* Three calls on their own rows; the first two are on streams 1 and 2, and the first is pinned. */
static void add_numbered_calls(rig *r, uint64_t flags)
{
    const weir_slice x = rig_array(r, WEIR_ROLE_IN_OUT, 6, 4);
    for (uint32_t call = 0; call < 3; call++) {
        rig_on_stream(r, (call + 1) % 3, call == 0 ? WEIR_THUNK_PINNED : 0);
        rig_foreign_copy(r, rig_row(r, x, NONE, 0, call), rig_row(r, x, NONE, 0, call + 3), flags);
    }
}

static void the_caller_chooses_the_streams(weir_device *device)
{
    rig r;
    rig_begin(&r, device);
    add_numbered_calls(&r, WEIR_CALL_INDEPENDENT);
    rig_compare(&r, WEIR_PREPARE_ONE_STREAM);
    CHECK_EQUAL(r.info.stream_count, 1);
    rig_compare(&r, 0);
    CHECK_EQUAL(r.info.stream_count, 2);
    rig_compare(&r, WEIR_PREPARE_NUMBERED_STREAMS);
    CHECK_EQUAL(r.info.stream_count, 3);
    CHECK(!rig_says(&r, WEIR_EXPLAIN_TEXT, "waits for step"));
    rig_end(&r);
}

static void calls_keep_their_order_with_no_wait_to_spare(weir_device *device)
{
    rig r;
    rig_begin(&r, device);
    add_numbered_calls(&r, 0);
    rig_compare(&r, WEIR_PREPARE_NUMBERED_STREAMS);
    CHECK(rig_says(&r, WEIR_EXPLAIN_TEXT, "waits for step 1 on stream 1"));
    CHECK(rig_says(&r, WEIR_EXPLAIN_TEXT, "waits for step 2 on stream 2"));
    CHECK_EQUAL(r.info.waits, 3);
    rig_end(&r);
}

static void more_numbers_than_streams_share_them(weir_device *device)
{
    rig r;
    rig_begin(&r, device);
    const weir_slice x = rig_array(&r, WEIR_ROLE_IN_OUT, 64, 4);
    for (uint32_t stream = 1; stream < 40; stream++) {
        rig_on_stream(&r, stream * 1000, 0);
        weir_builder_copy(r.b, rig_row(&r, x, NONE, 0, stream), rig_row(&r, x, NONE, 0, stream / 2),
                          NULL);
    }
    rig_compare(&r, WEIR_PREPARE_NUMBERED_STREAMS);
    CHECK_EQUAL(r.info.stream_count, 16);
    rig_end(&r);
}

typedef struct worker {
    rig own;
    weir_executable *executable;
    weir_status status;
} worker;

static void *run_often(void *argument)
{
    worker *work = argument;
    for (int i = 0; i < 10 && work->status == WEIR_OK; i++)
        work->status = weir_stream_run(work->own.stream, work->executable, &work->own.run);
    if (work->status == WEIR_OK)
        work->status = weir_stream_synchronize(work->own.stream);
    return NULL;
}

static void two_threads_run_one_executable(weir_device *device)
{
    worker workers[2] = {0};
    pthread_t threads[2];
    for (int i = 0; i < 2; i++) {
        rig_begin(&workers[i].own, device);
        add_streaming(&workers[i].own, LAYER_WORDS, true);
        for (int64_t layer = 0; layer < LAYERS; layer++)
            workers[i].own.words[0][layer * LAYER_WORDS] = (int32_t)(100 * layer + i);
        rig_reset(&workers[i].own);
    }
    rig_prepare(&workers[0].own, 0);
    for (int i = 0; i < 2; i++) {
        workers[i].executable = workers[0].own.executable;
        CHECK_EQUAL(pthread_create(&threads[i], NULL, run_often, &workers[i]), 0);
    }
    for (int i = 0; i < 2; i++)
        CHECK_EQUAL(pthread_join(threads[i], NULL), 0);
    for (int i = 0; i < 2; i++) {
        CHECK_EQUAL(workers[i].status, WEIR_OK);
        for (int64_t layer = 0; layer < LAYERS; layer++)
            CHECK_EQUAL(rig_read(&workers[i].own, 1, layer * LAYER_WORDS), 100 * layer + i);
        rig_end(&workers[i].own);
    }
}

static void a_scheduled_run_is_captured_and_replayed(weir_device *device)
{
    NEED(device, WEIR_DEVICE_HAS_CAPTURE);
    rig r;
    rig_begin(&r, device);
    add_streaming(&r, LAYER_WORDS, true);
    rig_prepare(&r, 0);
    rig_run(&r); /* So that the streams have a past. */
    void *native = weir_stream_native(r.stream);
    begin_capture(device, native);
    const weir_status status = weir_stream_run(r.stream, r.executable, &r.run);
    void *graph = end_capture(device, native);
    CHECK_OK(status);
    rig_prepare(&r, WEIR_PREPARE_IN_ORDER); /* The graph must not need the executable. */
    for (int32_t replay = 0; replay < 3; replay++) {
        for (int64_t layer = 0; layer < LAYERS; layer++)
            r.words[0][layer * LAYER_WORDS] = (int32_t)layer * 10 + replay;
        rig_reset(&r);
        replay_graph(device, graph, native);
        for (int64_t layer = 0; layer < LAYERS; layer++)
            CHECK_EQUAL(rig_read(&r, 1, layer * LAYER_WORDS), layer * 10 + replay);
    }
    destroy_graph(device, graph);
    rig_end(&r);
}

static void runs_in_one_capture_share_their_streams(weir_device *device)
{
    NEED(device, WEIR_DEVICE_HAS_CAPTURE);
    rig r;
    rig_begin(&r, device);
    add_streaming(&r, LAYER_WORDS, true);
    rig_prepare(&r, 0);
    void *native = weir_stream_native(r.stream);
    begin_capture(device, native);
    weir_status status = WEIR_OK;
    for (int run = 0; status == WEIR_OK && run < 3; run++)
        status = weir_stream_run(r.stream, r.executable, &r.run);
    discard_capture(device, native);
    CHECK_OK(status);
    size_t streams = 1;
    for (const weir_stream *spare = r.stream->spares; spare; spare = spare->next_spare)
        streams++;
    CHECK_EQUAL(streams, r.info.stream_count);
    rig_end(&r);
}

static void a_run_that_reads_back_leaves_a_capture_empty(weir_device *device)
{
    NEED(device, WEIR_DEVICE_HAS_CAPTURE);
    rig r;
    rig_begin(&r, device);
    const weir_slice x = rig_array(&r, WEIR_ROLE_IN_OUT, 1, 1);
    weir_builder_fill(r.b, x, NULL, NULL);
    weir_builder_begin_while(r.b);
    weir_builder_begin_body(r.b, rig_load(&r, x));
    weir_builder_end(r.b);
    rig_prepare(&r, 0);
    rig_reset(&r);
    void *native = weir_stream_native(r.stream);
    begin_capture(device, native);
    CHECK_FAILS(weir_stream_run(r.stream, r.executable, &r.run), WEIR_FAILED_PRECONDITION,
                "cannot be captured");
    void *graph = end_capture(device, native);
    replay_graph(device, graph, native);
    CHECK_EQUAL(rig_read(&r, 0, 0), rig_word(0, 0));
    destroy_graph(device, graph);
    rig_end(&r);
}

int main(void)
{
    RUN_ON_DEVICES(scratch_rotates_within_its_bound);
    RUN_ON_DEVICES(scratch_has_a_copy_for_each_of_its_streams);
    RUN_ON_DEVICES(queued_runs_share_their_scratch);
    RUN_ON_DEVICES(a_pool_reuses_what_a_queued_run_uploaded_to);
    RUN_ON_DEVICES(a_join_covers_no_later_work_on_its_substream);
    RUN_ON_DEVICES(scratch_that_is_written_in_part_does_not_rotate);
    RUN_ON_DEVICES(layers_that_are_written_out_overlap_too);
    RUN_ON_DEVICES(a_double_buffer_by_hand_overlaps);
    RUN_ON_DEVICES(small_plans_and_plain_chains_stay_on_one_stream);
    RUN_ON_DEVICES(the_caller_chooses_the_streams);
    RUN_ON_DEVICES(calls_keep_their_order_with_no_wait_to_spare);
    RUN_ON_DEVICES(more_numbers_than_streams_share_them);
    RUN_ON_DEVICES(two_threads_run_one_executable);
    RUN_ON_DEVICES(a_scheduled_run_is_captured_and_replayed);
    RUN_ON_DEVICES(runs_in_one_capture_share_their_streams);
    RUN_ON_DEVICES(a_run_that_reads_back_leaves_a_capture_empty);
    return tap_finish();
}
