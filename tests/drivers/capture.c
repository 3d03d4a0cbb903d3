/*
 * A caller's graph, in the strictest mode of capture. Each operation that can be captured is
 * replayed twice after its handles are released. Each other one fails, and the capture stays valid.
 */
#include "hal/base/arithmetic.h"
#include "tests/drivers/caller.h"
#include <string.h>

enum {
    WORDS = 256,
    SIZE = WORDS * sizeof(uint32_t)
};

/* Handles that are all released before the first replay. */
typedef struct scene {
    weir_device *device;
    weir_stream *stream, *side;
    weir_buffer *src; /* Word i is i. */
    weir_buffer *dst; /* Wraps `result`, and counts in `releases`. */
    weir_buffer *pinned;
    weir_kernel *kernel;
    weir_event *event;
    weir_event *outside; /* Recorded outside the capture. */
    weir_pool *pool;

    weir_buffer *result;
    atomic_int releases;
    int releases_due;
} scene;

typedef struct operation {
    const char *name;
    weir_status (*enqueue)(scene *);
    uint32_t first; /* With `step`, what a replay makes of a `dst` whose word i is i. */
    int32_t step;
} operation;

static weir_status zero(scene *s)
{
    return weir_stream_zero(s->stream, s->dst, 0, SIZE);
}

static weir_status fill8(scene *s)
{
    return weir_stream_fill8(s->stream, s->dst, 0, SIZE, 0x21);
}

static weir_status fill32(scene *s)
{
    return weir_stream_fill32(s->stream, s->dst, 0, SIZE, 77);
}

static weir_status launch(scene *s)
{
    return add_to_words(s->stream, s->kernel, s->dst, 5);
}

static weir_status copy(scene *s)
{
    WR_TRY(zero(s));
    return weir_stream_copy(s->stream, s->dst, 0, s->src, 0, SIZE);
}

static weir_status copy_through(scene *s, weir_buffer *middle)
{
    WR_TRY(weir_stream_copy(s->stream, middle, 0, s->src, 0, SIZE));
    WR_TRY(zero(s));
    return weir_stream_copy(s->stream, s->dst, 0, middle, 0, SIZE);
}

static weir_status copy_through_the_host(scene *s)
{
    return copy_through(s, s->pinned);
}

static weir_status copy_through_new_memory(scene *s)
{
    weir_buffer *middle;
    WR_TRY(weir_buffer_allocate(s->device, WEIR_MEMORY_DEVICE, SIZE, &middle));
    const weir_status status = copy_through(s, middle);
    weir_buffer_release(middle);
    return status;
}

static weir_status copy_through_pooled_memory(scene *s)
{
    weir_buffer *middle;
    WR_TRY(weir_pool_allocate(s->pool, s->stream, SIZE, &middle));
    const weir_status status = copy_through(s, middle);
    weir_buffer_release(middle);
    return status;
}

static weir_status copy_batch(scene *s)
{
    weir_piece pieces[WORDS];
    for (size_t i = 0; i < WORDS; i++)
        pieces[i] = (weir_piece){s->dst, 4 * i, s->src, 4 * (WORDS - 1 - i), 4};
    return weir_stream_copy_batch(s->stream, pieces, WORDS, NULL);
}

static weir_status copy_view_onto_itself(scene *s)
{
    const weir_view forwards = {s->dst, 0, 4, 1, {WORDS}, {4}};
    const weir_view backwards = {s->dst, SIZE - 4, 4, 1, {WORDS}, {-4}};
    return weir_stream_copy_view(s->stream, &forwards, &backwards, NULL);
}

static weir_status copy_pages(scene *s)
{
    int32_t entries[WORDS];
    for (int32_t i = 0; i < WORDS; i++)
        entries[i] = WORDS - 1 - i;
    weir_page_copy pages = {sizeof pages, .src_table = {entries, .type = WEIR_S32}, .count = WORDS};
    CHECK_OK(weir_pages_create(&(weir_view){s->dst, 0, 4, 1, {WORDS}, {4}}, 1, 0, WEIR_NO_AXIS,
                               &pages.dst));
    CHECK_OK(weir_pages_create(&(weir_view){s->src, 0, 4, 1, {WORDS}, {4}}, 1, 0, WEIR_NO_AXIS,
                               &pages.src));
    const weir_status status = weir_stream_copy_pages(s->stream, &pages, NULL);
    weir_pages_release(pages.dst);
    weir_pages_release(pages.src);
    return status;
}

typedef struct host_write {
    void *address;
    atomic_int *releases;
} host_write;

static weir_status write_on_host(void *argument)
{
    const host_write *job = argument;
    memset(job->address, 0x42, SIZE);
    return WEIR_OK;
}

static void end_host_write(void *argument)
{
    const host_write *job = argument;
    count_call(job->releases);
}

static weir_status callback(scene *s)
{
    static host_write job;
    job = (host_write){weir_buffer_host_address(s->pinned), &s->releases};
    s->releases_due++;
    WR_TRY(weir_stream_add_callback(s->stream, write_on_host, &job, end_host_write));
    WR_TRY(weir_stream_copy(s->stream, s->dst, 0, s->pinned, 0, SIZE));
    return weir_stream_copy(s->stream, s->pinned, 0, s->src, 0, SIZE);
}

static weir_status fork_and_join(scene *s)
{
    WR_TRY(fill32(s));
    WR_TRY(weir_stream_record_event(s->stream, s->event));
    WR_TRY(weir_stream_wait_event(s->side, s->event));
    WR_TRY(add_to_words(s->side, s->kernel, s->dst, 3));
    WR_TRY(weir_stream_wait_stream(s->stream, s->side));
    return launch(s);
}

static weir_status native_work(scene *s)
{
    NATIVE(s->device, fill32, weir_buffer_device_address(s->dst), 11, WORDS,
           weir_stream_native(s->stream));
    const weir_use use = {{s->dst, 0, 4, 1, {WORDS}, {4}}, WEIR_WRITE};
    return weir_stream_record_use(s->stream, "fill", &use, 1);
}

static const operation capturable[] = {
    {"zero", zero, 0, 0},
    {"fill8", fill8, 0x21212121, 0},
    {"fill32", fill32, 77, 0},
    {"launch", launch, 5, 1},
    {"copy", copy, 0, 1},
    {"pinned copies", copy_through_the_host, 0, 1},
    {"allocation", copy_through_new_memory, 0, 1},
    {"pooled allocation", copy_through_pooled_memory, 0, 1},
    {"batch", copy_batch, WORDS - 1, -1},
    {"view", copy_view_onto_itself, WORDS - 1, -1},
    {"pages", copy_pages, WORDS - 1, -1},
    {"callback", callback, 0x42424242, 0},
    {"fork and join", fork_and_join, 85, 0},
    {"native work", native_work, 11, 0},
};

static void ignore_completion(void *user, weir_status status)
{
    (void)user;
    (void)status;
}

static void expect_refusals(scene *s)
{
    const weir_status refused = WEIR_FAILED_PRECONDITION;
    uint32_t word = 0;
    weir_timer *timer;
    CHECK_FAILS(weir_stream_query(s->stream), refused, "captur");
    CHECK_FAILS(weir_stream_synchronize(s->stream), refused, "captur");
    CHECK_FAILS(weir_stream_synchronize_for(s->stream, 1), refused, "captur");
    CHECK_FAILS(weir_stream_clear_failure(s->stream), refused, "captur");
    CHECK_FAILS(weir_stream_on_completion(s->stream, ignore_completion, NULL), refused, "captur");
    CHECK_FAILS(weir_stream_upload(s->stream, s->dst, 0, &word, sizeof word), refused, "captur");
    CHECK_FAILS(weir_stream_download(s->stream, &word, s->dst, 0, sizeof word), refused, "captur");
    CHECK_FAILS(weir_timer_start(s->stream, 0, &timer), refused, "captur");
    CHECK_OK(weir_stream_record_event(s->stream, s->event));
    CHECK_FAILS(weir_event_query(s->event), refused, "captur");
    CHECK_FAILS(weir_event_synchronize(s->event), refused, "captur");
}

/* A graph cannot depend on work outside it, until that work is over. */
static void wait_for_outside_work(scene *s)
{
    gate *closed = close_gate(s->side);
    CHECK_OK(weir_stream_record_event(s->side, s->outside));
    const weir_status for_event = weir_stream_wait_event(s->stream, s->outside);
    const weir_status for_stream = weir_stream_wait_stream(s->stream, s->side);
    open_gate(closed);
    CHECK_FAILS(for_event, WEIR_FAILED_PRECONDITION, "captur");
    CHECK_FAILS(for_stream, WEIR_FAILED_PRECONDITION, "captur");
    CHECK_OK(weir_event_synchronize(s->outside));
    CHECK_OK(weir_stream_wait_event(s->stream, s->outside));
}

/* Work elsewhere goes on, though the driver forbids such calls to a thread that captures. */
static void use_another_stream(scene *s)
{
    weir_buffer *buffer = new_buffer(s->device, WEIR_MEMORY_PINNED, SIZE);
    CHECK_OK(weir_stream_copy(s->side, buffer, 0, s->src, 0, SIZE));
    CHECK_OK(weir_stream_synchronize(s->side));
    CHECK_OK(weir_stream_query(s->side));
    CHECK_OK(weir_event_query(s->outside));
    weir_buffer_release(buffer);
}

static weir_status all_that_cannot(scene *s)
{
    WR_TRY(launch(s));
    expect_refusals(s);
    wait_for_outside_work(s);
    use_another_stream(s);
    return launch(s);
}

static void set_up(scene *s, weir_device *device)
{
    *s = (scene){device, .kernel = new_kernel(device, "add_to_words"), .releases_due = 1};
    s->side = new_stream(device);
    s->src = new_counting_buffer(device, WORDS);
    s->result = new_counting_buffer(device, WORDS);
    s->pinned = new_buffer(device, WEIR_MEMORY_PINNED, SIZE);
    const weir_wrap_options options = {sizeof options, .deleter = count_call, .user = &s->releases};
    CHECK_OK(
        weir_buffer_wrap(device, weir_buffer_device_address(s->result), SIZE, &options, &s->dst));
    CHECK_OK(weir_pool_create(device, NULL, &s->pool));
    CHECK_OK(weir_event_create(device, 0, &s->event));
    CHECK_OK(weir_event_create(device, 0, &s->outside));
}

static void release_handles(scene *s)
{
    weir_pool_release(s->pool);
    weir_event_release(s->outside);
    weir_event_release(s->event);
    weir_kernel_release(s->kernel);
    weir_buffer_release(s->pinned);
    weir_buffer_release(s->dst);
    weir_buffer_release(s->src);
    weir_stream_release(s->side);
    weir_stream_release(s->stream);
}

/* The stream is wrapped, and all is released, while the capture is under way. */
static void *capture(scene *s, void *native, const operation *captured)
{
    begin_capture(s->device, native);
    CHECK_OK(weir_stream_wrap(s->device, native, &s->stream));
    const weir_status status = captured->enqueue(s);
    release_handles(s);
    void *graph = end_capture(s->device, native);
    CHECK_OK(status);
    return graph;
}

static void check_replays(weir_device *device, const operation *captured)
{
    static scene s;
    uint32_t counting[WORDS];
    for (uint32_t i = 0; i < WORDS; i++)
        counting[i] = i;
    void *native;
    tap_context("%s", captured->name);
    set_up(&s, device);
    NATIVE(device, stream_create, &native, WR_GPU_STREAM_NON_BLOCKING, 0);
    void *graph = capture(&s, native, captured);
    CHECK_OK(weir_device_drain(device));
    check_words(s.result, 0, 1);

    for (int replay = 0; replay < 2; replay++) {
        write_buffer(s.result, 0, counting, SIZE);
        replay_graph(device, graph, native);
        check_words(s.result, captured->first, captured->step);
        CHECK_OK(weir_device_drain(device));
        CHECK_EQUAL(s.releases, 0);
    }
    destroy_graph(device, graph);
    await_count(device, &s.releases, s.releases_due);
    NATIVE(device, stream_destroy, native);
    weir_buffer_release(s.result);
}

static void replays_what_can_be_captured(weir_device *device)
{
    NEED(device, WEIR_DEVICE_HAS_CAPTURE);
    for (size_t i = 0; i < WR_COUNT(capturable); i++)
        check_replays(device, &capturable[i]);
}

static void refuses_the_rest_and_stays_valid(weir_device *device)
{
    NEED(device, WEIR_DEVICE_HAS_CAPTURE);
    check_replays(device, &(operation){"refusals", all_that_cannot, 10, 1});
}

/* Another library's pinned memory, which its deleter gives straight back to the driver. */
typedef struct loan {
    weir_device *device;
    void *memory;
    atomic_int returned;
} loan;

static void free_natively(void *argument)
{
    loan *lent = argument;
    NATIVE(lent->device, host_free, lent->memory);
    lent->returned++;
}

static void a_deleter_leaves_a_capture_valid(weir_device *device)
{
    NEED(device, WEIR_DEVICE_HAS_CAPTURE);
    static loan lent;
    const weir_wrap_options options = {sizeof options, .deleter = free_natively, .user = &lent};
    weir_buffer *buffer;
    void *native;
    lent = (loan){device};
    NATIVE(device, host_allocate, &lent.memory, SIZE, WR_GPU_HOST_PORTABLE_MAPPED);
    NATIVE(device, stream_create, &native, WR_GPU_STREAM_NON_BLOCKING, 0);
    CHECK_OK(weir_buffer_wrap(device, lent.memory, SIZE, &options, &buffer));

    begin_capture(device, native);
    weir_buffer_release(buffer);
    for (unsigned naps = 0; lent.returned == 0;)
        CHECK(nap(&naps));
    discard_capture(device, native);
    NATIVE(device, stream_destroy, native);
}

static void refuses_all_where_graphs_keep_nothing(weir_device *device)
{
    if (!gpu_of(device)->no_capture)
        tap_skip("graphs here keep their buffers");
    weir_stream *stream = new_stream(device);
    weir_buffer *buffer = new_counting_buffer(device, WORDS);
    begin_capture(device, weir_stream_native(stream));
    CHECK_FAILS(weir_stream_zero(stream, buffer, 0, SIZE), WEIR_FAILED_PRECONDITION, "6.2");
    discard_capture(device, weir_stream_native(stream));
    CHECK_OK(weir_stream_zero(stream, buffer, 0, SIZE));
    weir_buffer_release(buffer);
    weir_stream_release(stream);
}

int main(void)
{
    RUN_ON_DEVICES(replays_what_can_be_captured);
    RUN_ON_DEVICES(refuses_the_rest_and_stays_valid);
    RUN_ON_DEVICES(a_deleter_leaves_a_capture_valid);
    RUN_ON_DEVICES(refuses_all_where_graphs_keep_nothing);
    return tap_finish();
}
