/* Once it is warm, everyday work takes no more memory, streams or threads, however much is queued.
 */
#include "hal/base/error.h"
#include "hal/core/stream.h"
#include "tests/copy/world.h"
#include "tests/prepare/rig.h"

enum {
    CALLS = 80,
    FEW_CALLS = 4, /* Any driver's queue has room for these. */
    LAYERS = 2,
    PAGES = 512,
    PAGE_SIZE = 256,
    LAYER_SIZE = PAGES * PAGE_SIZE,
    SIZE = LAYERS * LAYER_SIZE,
    FEW_PAGES = 8,
    ROOM_FOR_LISTS = 4 << 20 /* Those of each queued call need pinned memory of their own. */
};

typedef struct scene {
    rig plan;
    world place;
    weir_stream *stream;
    weir_buffer *buffers[MEMORY_KINDS], *second;
    weir_pages *on_device, *pinned;
    weir_event *events[LAYERS], *wrapped;
    weir_pool *pool;
    weir_tensor *tensor;
    int32_t table[PAGES];
    unsigned char bytes[2 * SIZE];
} scene;

static atomic_uint threads_started, wrappers;

/* NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp): the linker's names. */
__typeof__(wr_thread_start) __real_wr_thread_start, __wrap_wr_thread_start;
__typeof__(weir_stream_wrap) __real_weir_stream_wrap, __wrap_weir_stream_wrap;

weir_status __wrap_wr_thread_start(pthread_t *thread, const char *name, void *(*function)(void *),
                                   void *argument)
{
    threads_started++;
    return __real_wr_thread_start(thread, name, function, argument);
}

weir_status __wrap_weir_stream_wrap(weir_device *device, void *native, weir_stream **out_stream)
{
    wrappers++;
    return __real_weir_stream_wrap(device, native, out_stream);
}
/* NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */

/* Without kernels, each piece or page takes a place in the driver's queue. */
static size_t page_count(const scene *at)
{
    return wr_device_has(at->place.device, WEIR_DEVICE_HAS_COPY_KERNELS) ? PAGES : FEW_PAGES;
}

static weir_status copy_batch(scene *at)
{
    weir_piece pieces[PAGES];
    for (size_t i = 0; i < PAGES; i++)
        pieces[i] = (weir_piece){at->second, (size_t)at->table[i] * PAGE_SIZE,
                                 at->buffers[ON_DEVICE], i * PAGE_SIZE, PAGE_SIZE};
    return weir_stream_copy_batch(at->stream, pieces, page_count(at), NULL);
}

static weir_status copy_layers(scene *at, size_t first, size_t count)
{
    const weir_page_table table = {.entries = at->table, .type = WEIR_S32};
    const weir_page_copy copy = {sizeof copy,         .dst = at->on_device, .src = at->pinned,
                                 .dst_table = table,  .src_table = table,   .count = page_count(at),
                                 .first_view = first, .view_count = count};
    return weir_stream_copy_pages(at->stream, &copy, NULL);
}

static weir_status copy_pages(scene *at)
{
    return copy_layers(at, 0, LAYERS);
}

static weir_status copy_pages_by_layer(scene *at)
{
    for (size_t layer = 0; layer < LAYERS; layer++) {
        WR_TRY(copy_layers(at, layer, 1));
        WR_TRY(weir_stream_record_event(at->stream, at->events[layer]));
    }
    return WEIR_OK;
}

static weir_status swap_layers_in_place(scene *at)
{
    const weir_view dst = {at->second, 0, LAYER_SIZE, 1, {LAYERS}, {LAYER_SIZE}};
    const weir_view src = {at->second, SIZE - LAYER_SIZE, LAYER_SIZE, 1, {LAYERS}, {-LAYER_SIZE}};
    return weir_stream_copy_view(at->stream, &dst, &src, NULL);
}

static weir_status copy_in_lanes(scene *at, memory_kind kind)
{
    const weir_piece piece = {at->second, 0, at->buffers[kind], 0, SIZE};
    const weir_copy_options options = {sizeof options, .staging_bytes = SIZE + SIZE / 8};
    return weir_stream_copy_batch(at->stream, &piece, 1, &options);
}

static weir_status copy_from_pageable(scene *at)
{
    return copy_in_lanes(at, PAGEABLE);
}

static weir_status copy_from_stranger(scene *at)
{
    return copy_in_lanes(at, ON_STRANGER);
}

static weir_status copy_to_other_devices(scene *at)
{
    WR_TRY(weir_stream_copy(at->stream, at->buffers[ON_SIBLING], 0, at->second, 0, SIZE));
    return weir_stream_copy(at->stream, at->buffers[ON_STRANGER], 0, at->buffers[PAGEABLE], 0,
                            SIZE);
}

static weir_status upload_a_page(scene *at)
{
    return weir_stream_upload(at->stream, at->second, 0, at->bytes, PAGE_SIZE);
}

static weir_status upload_and_download(scene *at)
{
    WR_TRY(weir_stream_upload(at->stream, at->plan.bindings[2], 0, at->bytes, sizeof at->bytes));
    return weir_stream_download(at->stream, at->bytes, at->plan.bindings[2], 0, sizeof at->bytes);
}

static weir_status run_plan(scene *at)
{
    return weir_stream_run(at->stream, at->plan.executable, &at->plan.run);
}

static weir_status use_pooled_memory(scene *at)
{
    weir_buffer *buffer;
    WR_TRY(weir_pool_allocate(at->pool, at->stream, SIZE, &buffer));
    const weir_status status =
        weir_stream_copy(at->stream, buffer, 0, at->buffers[ON_SIBLING], 0, SIZE);
    weir_buffer_release(buffer);
    return status;
}

static weir_status wait_for_wrapped_event(scene *at)
{
    return weir_stream_wait_event(at->stream, at->wrapped);
}

static weir_status pass_tensor(scene *at)
{
    int64_t number;
    weir_dlpack managed;
    weir_tensor *imported;
    WR_TRY(weir_stream_to_dlpack(at->plan.stream, &number));
    const weir_export_options out = {sizeof out, &number, {1, 0}};
    const weir_import_options in = {sizeof in, at->plan.stream};
    WR_TRY(weir_stream_record_tensor(at->stream, at->tensor));
    WR_TRY(weir_tensor_export(at->tensor, &out, &managed));
    WR_TRY(weir_tensor_import(managed, &in, &imported));
    const weir_status status = weir_stream_wait_tensor(at->stream, imported);
    weir_tensor_release(imported);
    return status;
}

static weir_status do_nothing(void *user, const weir_call *call)
{
    (void)user, (void)call;
    return WEIR_OK;
}

/* Each layer is uploaded, worked on, downloaded and looked at, on four streams. */
static void prepare_plan(rig *r)
{
    const int64_t words = SIZE / sizeof(int32_t);
    const weir_slice weights = rig_pinned(r, WEIR_ROLE_INPUT, LAYERS, words);
    const weir_slice results = rig_pinned(r, WEIR_ROLE_OUTPUT, LAYERS, words);
    const weir_slice kept = rig_array(r, WEIR_ROLE_OUTPUT, LAYERS, words);
    const weir_slice in = rig_array(r, WEIR_ROLE_SCRATCH, 1, words);
    const weir_index i = rig_loop(r, LAYERS);
    const weir_operand result = {rig_row(r, results, i, 1, 0), WEIR_READ};
    const weir_call_options look = {sizeof look, "look", {.function = do_nothing}, &result, 1};
    weir_builder_copy(r->b, in, rig_row(r, weights, i, 1, 0), NULL);
    rig_foreign_copy(r, rig_row(r, kept, i, 1, 0), in, WEIR_CALL_INDEPENDENT);
    weir_builder_copy(r->b, result.slice, rig_row(r, kept, i, 1, 0), NULL);
    weir_builder_host_callback(r->b, &look);
    weir_builder_end(r->b);
    rig_prepare(r, 0);
    CHECK_EQUAL(r->info.stream_count, 4);
}

static weir_pages *new_pages(weir_buffer *buffer)
{
    weir_view views[LAYERS];
    weir_pages *pages;
    for (size_t i = 0; i < LAYERS; i++)
        views[i] = (weir_view){buffer, i * LAYER_SIZE, PAGE_SIZE, 1, {PAGES}, {PAGE_SIZE}};
    CHECK_OK(weir_pages_create(views, LAYERS, 0, WEIR_NO_AXIS, &pages));
    return pages;
}

static void set_scene(scene *at, weir_device *device)
{
    world_begin(&at->place, device, 1);
    rig_begin(&at->plan, device);
    prepare_plan(&at->plan);
    at->stream = at->place.stream;
    for (memory_kind kind = 0; kind < MEMORY_KINDS; kind++)
        at->buffers[kind] = world_add(&at->place, kind, SIZE)->buffer;
    at->second = world_add(&at->place, ON_DEVICE, SIZE)->buffer;
    at->on_device = new_pages(at->second);
    at->pinned = new_pages(at->buffers[PINNED]);
    for (int32_t i = 0; i < PAGES; i++)
        at->table[i] = 5 * i % PAGES;
    for (size_t i = 0; i < LAYERS; i++)
        CHECK_OK(weir_event_create(device, 0, &at->events[i]));
    CHECK_OK(weir_pool_create(device, NULL, &at->pool));
    const weir_view whole = {at->second, 0, 1, 1, {SIZE}, {1}};
    if (wr_device_has(device, WEIR_DEVICE_HAS_HOST_MEMORY) ||
        weir_tensor_create(&whole, WEIR_U8, &at->tensor) != WEIR_OK)
        at->tensor = NULL; /* DLPack has streams only for GPUs. */
}

static void end_scene(scene *at)
{
    weir_tensor_release(at->tensor);
    weir_pool_release(at->pool);
    for (size_t i = 0; i < LAYERS; i++)
        weir_event_release(at->events[i]);
    weir_pages_release(at->on_device);
    weir_pages_release(at->pinned);
    for (area *next = at->place.areas; next < at->place.areas + at->place.area_count; next++)
        read_buffer(next->buffer, 0, next->model, next->size);
    rig_end(&at->plan);
    world_end(&at->place);
}

static size_t reserved_by(weir_pool *pool)
{
    weir_pool_info info = {sizeof info};
    CHECK_OK(weir_pool_describe(pool, &info));
    return info.reserved;
}

typedef struct costs {
    size_t bytes;
    uint64_t streams;
    unsigned threads;
} costs;

/* Streams are numbered as they are created or wrapped. */
static costs costs_so_far(const scene *at)
{
    static uint64_t probes;
    weir_stream *probe = new_stream(at->place.device);
    costs all = {reserved_by(at->pool), probe->id - ++probes - wrappers, threads_started};
    weir_stream_release(probe);
    for (memory_kind kind = PAGEABLE; kind < MEMORY_KINDS; kind++) {
        weir_device *device = weir_buffer_device(at->buffers[kind]);
        if (kind == PAGEABLE || device != at->place.device)
            all.bytes += reserved_by(device->cache[WEIR_MEMORY_DEVICE]) +
                         reserved_by(device->cache[WEIR_MEMORY_PINNED]);
    }
    return all;
}

static void repeat(scene *at, weir_status (*call)(scene *), int count, bool queued)
{
    gate *closed = NULL;
    if (queued)
        closed = count > FEW_CALLS ? close_yielding_gate(at->stream) : close_gate(at->stream);
    weir_status status = WEIR_OK;
    for (int i = 0; status == WEIR_OK && i < count; i++)
        if ((status = call(at)) == WEIR_OK && !queued)
            status = weir_stream_synchronize(at->stream);
    if (closed)
        open_gate(closed);
    CHECK_OK(status);
    CHECK_OK(weir_stream_synchronize(at->stream));
}

#define CHECK_STEADY(at, call, may_queue) check_steady(at, #call, call, may_queue)

/* Threads come and go with the load, so only one for each few calls is wrong. */
static void check_steady(scene *at, const char *name, weir_status (*call)(scene *), bool may_queue)
{
    tap_context("%s", name);
    repeat(at, call, FEW_CALLS, false);
    const costs before = costs_so_far(at);
    repeat(at, call, CALLS, false);
    repeat(at, call, FEW_CALLS, may_queue);
    repeat(at, call, CALLS, may_queue);
    const costs after = costs_so_far(at);
    CHECK_EQUAL(after.streams, before.streams);
    CHECK(after.bytes <= before.bytes + ROOM_FOR_LISTS);
    CHECK(after.threads < before.threads + CALLS / 2);
}

static void everyday_work_has_no_growing_cost(weir_device *device)
{
    static scene at;
    weir_event *theirs;
    set_scene(&at, device);
    weir_device *stranger = weir_buffer_device(at.buffers[ON_STRANGER]);
    CHECK_OK(weir_event_create(stranger, 0, &theirs));
    CHECK_OK(weir_event_wrap(stranger, weir_event_native(theirs), &at.wrapped));
    CHECK_STEADY(&at, copy_batch, true);
    CHECK_STEADY(&at, copy_pages, true);
    CHECK_STEADY(&at, copy_pages_by_layer, true);
    CHECK_STEADY(&at, swap_layers_in_place, true);
    CHECK_STEADY(&at, copy_from_pageable, true);
    CHECK_STEADY(&at, upload_a_page, true);
    CHECK_STEADY(&at, upload_and_download, false);
    CHECK_STEADY(&at, run_plan, true);
    if (at.tensor)
        CHECK_STEADY(&at, pass_tensor, true);
    CHECK_STEADY(&at, use_pooled_memory, true);
    CHECK_STEADY(&at, copy_from_stranger, true);
    CHECK_STEADY(&at, copy_to_other_devices, true);
    CHECK_STEADY(&at, wait_for_wrapped_event, true);
    weir_event_release(at.wrapped);
    weir_event_release(theirs);
    end_scene(&at);
}

int main(void)
{
    RUN_EVERYWHERE(everyday_work_has_no_growing_cost);
    return tap_finish();
}
