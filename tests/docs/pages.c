/* The C code in the README and the manual, each block with what it takes for granted. */
#include "hal/base/file.h"
#include "tests/support/devices.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>
#include <weir/weir.h>

int readme_main(void);
#define main readme_main
#include "tests/docs/README-1.inc"
#undef main

/* The other blocks are excerpts, which leave out the checks. */
#pragma GCC diagnostic ignored "-Wunused-result"

static void the_whole_program_succeeds(void)
{
    CHECK_EQUAL(readme_main(), 0);
}

static void one_stream_reads_what_another_uploaded(weir_device *device)
{
    static const char expected[] = "weights";
    const size_t size = sizeof expected;
    weir_stream *upload = new_stream(device), *compute = new_stream(device);
    weir_buffer *pinned = new_buffer(device, WEIR_MEMORY_PINNED, size);
    weir_buffer *weights = new_buffer(device, WEIR_MEMORY_DEVICE, size);
    char result[sizeof expected] = "";
    write_buffer(pinned, 0, expected, size);

#include "tests/docs/streams-1.inc"

    CHECK_BYTES(result, expected, size);
    weir_buffer_release(weights);
    weir_stream_release(compute);
    weir_stream_release(upload);
}

static void the_swap_moves_the_chosen_blocks(weir_device *device)
{
    enum {
        LAYERS = 2,
        VIEWS = 2 * LAYERS,
        BLOCKS = 3
    };
    const size_t layers = LAYERS, block_count = 2;
    const size_t pool_blocks = BLOCKS;
    const int32_t gpu_blocks[] = {0, 2}, host_blocks[] = {1, 0};
    weir_stream *stream = new_stream(device);
    weir_buffer *cache = new_buffer(device, WEIR_MEMORY_DEVICE, VIEWS * BLOCKS);
    weir_view gpu_views[VIEWS], store;
    weir_event *loaded[LAYERS];
    char result[VIEWS * BLOCKS];
    write_buffer(cache, 0, "............", sizeof result);
    for (size_t i = 0; i < VIEWS; i++)
        gpu_views[i] = (weir_view){cache, i * BLOCKS, 1, 1, {BLOCKS}, {1}};
    for (size_t i = 0; i < LAYERS; i++)
        CHECK_OK(weir_event_create(device, 0, &loaded[i]));

    gate *held = close_gate(stream);

#include "tests/docs/copies-1.inc"

    CHECK_OK(weir_pages_view(host, 0, &store));
    memcpy(weir_buffer_host_address(store.buffer), "adgjbehkcfil", sizeof result);
    open_gate(held);
    CHECK_OK(weir_event_synchronize(loaded[LAYERS - 1]));
    read_buffer(cache, 0, result, sizeof result);
    CHECK_BYTES(result, "b.ae.dh.gk.j", sizeof result);
    for (size_t i = 0; i < LAYERS; i++)
        weir_event_release(loaded[i]);
    weir_pages_release(gpu);
    weir_pages_release(host);
    weir_buffer_release(cache);
    weir_stream_release(stream);
}

static void the_weights_are_dequantized(weir_device *device)
{
    weir_stream *stream = new_stream(device);
    weir_buffer *buffer = new_buffer(device, WEIR_MEMORY_DEVICE, 20);
    const weir_view weights = {buffer, 0, 2, 2, {2, 2}, {4, 2}};
    const weir_view factors = {buffer, 8, 4, 2, {2, 1}, {4, 4}};
    const weir_view quantized = {buffer, 16, 1, 2, {2, 2}, {2, 1}};
    const uint16_t expected[] = {0x3f00, 0xbf80, 0x40c0, 0x4100}; /* 0.5, -1, 6 and 8. */
    uint16_t result[4];
    write_buffer(buffer, factors.offset, (float[]){0.5F, 2}, 8);
    write_buffer(buffer, quantized.offset, (int8_t[]){1, -2, 3, 4}, 4);

#include "tests/docs/conversion-1.inc"

    CHECK_OK(weir_stream_synchronize(stream));
    read_buffer(buffer, 0, result, sizeof result);
    CHECK_BYTES(result, expected, sizeof result);
    weir_buffer_release(buffer);
    weir_stream_release(stream);
}

static void the_kernel_in_a_file_adds(weir_device *device)
{
    NEED(device, WEIR_DEVICE_HAS_MODULES);
    const bool is_cuda = strncmp(weir_device_name(device), "cuda", strlen("cuda")) == 0;
    const char *path =
        tap_build_path(is_cuda ? "examples/add_to_words.fatbin" : "examples/add_to_words.hsaco");
    if (access(path, R_OK) != 0)
        tap_skip("there is no compiler for it");
    unsigned result[512];
    const uint32_t count = sizeof result / sizeof *result;
    weir_stream *stream = new_stream(device);
    weir_buffer *words = new_buffer(device, WEIR_MEMORY_DEVICE, sizeof result);
    CHECK_OK(weir_stream_fill32(stream, words, 0, sizeof result, 35));

#include "tests/docs/kernels-1.inc"

    CHECK_OK(status);
    CHECK_OK(weir_stream_download(stream, result, words, 0, sizeof result));
    for (size_t i = 0; i < count; i++)
        CHECK_EQUAL(result[i], 42);
    CHECK_FAILS(weir_kernel_load(device, path, "absent", &kernel), WEIR_NOT_FOUND, "absent");
    CHECK_FAILS(weir_kernel_load(device, "absent.ptx", "f", &kernel), WEIR_IO_ERROR, "absent.ptx");
    weir_buffer_release(words);
    weir_stream_release(stream);
}

/* Stands in for a product: it puts the layer's one weight in that layer's place. */
static weir_status multiply(void *user, const weir_call *call)
{
    const weir_view *weight = &call->operands[0].view, *result = &call->operands[1].view;
    (void)user;
    return weir_stream_copy(call->stream, result->buffer,
                            result->offset + (size_t)call->counters[0], weight->buffer,
                            weight->offset, 1);
}

static void the_plan_streams_each_layer(weir_device *device)
{
    static const char expected[] = "thirty-two layers, a byte apiece";
    const weir_shape all = {WEIR_U8, 1, {32}};
    const weir_plan_buffer_options pinned = {sizeof pinned, .memory = WEIR_MEMORY_PINNED};
    weir_stream *stream = new_stream(device);
    weir_buffer *buffers[] = {new_buffer(device, WEIR_MEMORY_PINNED, 32),
                              new_buffer(device, WEIR_MEMORY_DEVICE, 32)};
    weir_builder *b;
    weir_plan *plan = NULL;
    weir_executable *executable = NULL;
    char result[32];
    write_buffer(buffers[0], 0, expected, 32);
    CHECK_OK(weir_builder_create(&b));
    const weir_slice weights = weir_builder_buffer(b, "weights", WEIR_ROLE_INPUT, &all, &pinned);
    const weir_slice activations =
        weir_builder_buffer(b, "activations", WEIR_ROLE_IN_OUT, &all, NULL);
    const weir_slice layer =
        weir_builder_buffer(b, "layer", WEIR_ROLE_SCRATCH, &(weir_shape){WEIR_U8}, NULL);

#include "tests/docs/plans-1.inc"

    CHECK_OK(weir_stream_download(stream, result, buffers[1], 0, 32));
    CHECK_BYTES(result, expected, 32);
    weir_executable_release(executable);
    weir_plan_release(plan);
    weir_buffer_release(buffers[0]);
    weir_buffer_release(buffers[1]);
    weir_stream_release(stream);
}

static void a_module_is_lowered(void)
{
    weir_hlo_module *module = NULL;
    weir_plan *plan = NULL;
    char *text;
    size_t size;
    CHECK_OK(wr_file_read(tap_source_path("examples/scattered_rows.hlo"), 1 << 20, &text, &size));

#include "tests/docs/hlo-1.inc"

    CHECK_EQUAL(weir_plan_buffer_count(plan), 2);
    weir_plan_release(plan);
    weir_hlo_module_release(module);
    free(text);
}

static const weir_call_fn call_gemm = multiply;
static const weir_resolve_fn resolve = NULL;
#include "tests/docs/hlo-2.inc"
#include "tests/docs/hlo-3.inc"

static weir_status lower_with_binder(const char *text)
{
    weir_binder binder = {sizeof binder};
    weir_hlo_module *module;
    weir_plan *plan = NULL;
    CHECK_OK(weir_binder_open_v1(NULL, &binder));
    CHECK_OK(weir_hlo_read(text, strlen(text), "f.hlo", &module));
    const weir_lower_options options = {sizeof options, binder.bind};
    const weir_status status = weir_hlo_lower(module, &options, &plan);
    weir_plan_release(plan);
    weir_hlo_module_release(module);
    return status;
}

static void the_binder_takes_a_dot_and_nothing_else(void)
{
    CHECK_OK(lower_with_binder(
        "HloModule m\nENTRY e {\n x = f32[2] parameter(0)\n ROOT y = f32[] dot(x, x), "
        "lhs_contracting_dims={0}, rhs_contracting_dims={0}\n}"));
    CHECK_FAILS(
        lower_with_binder(
            "HloModule m\nENTRY e {\n x = f32[2] parameter(0)\n ROOT y = f32[2] tanh(x)\n}"),
        WEIR_UNSUPPORTED, "tanh");
}

int main(void)
{
    RUN(the_whole_program_succeeds);
    RUN_ON_DEVICES(one_stream_reads_what_another_uploaded);
    RUN_ON_DEVICES(the_swap_moves_the_chosen_blocks);
    RUN_ON_DEVICES(the_weights_are_dequantized);
    RUN_ON_DEVICES(the_plan_streams_each_layer);
    RUN_ON_DEVICES(the_kernel_in_a_file_adds);
    RUN(a_module_is_lowered);
    RUN(the_binder_takes_a_dot_and_nothing_else);
    return tap_finish();
}
