/* A caller's kernels on a GPU: the formats, shared memory and clusters. */
#include "tests/drivers/caller.h"
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum {
    WORDS = 256
};

/* Runs add_to_words, and releases the kernel while that is queued. */
static void check_adds(weir_device *device, weir_kernel *kernel)
{
    weir_stream *stream = new_stream(device);
    weir_buffer *buffer = new_counting_buffer(device, WORDS);
    gate *closed = close_gate(stream);
    const weir_status status = add_to_words(stream, kernel, buffer, 1000);
    weir_kernel_release(kernel);
    open_gate(closed);
    CHECK_OK(status);
    CHECK_OK(weir_stream_synchronize(stream));
    check_words(buffer, 1000, 1);
    weir_buffer_release(buffer);
    weir_stream_release(stream);
}

static void check_refuses_wrong_arguments(weir_device *device, weir_kernel *add)
{
    weir_stream *stream = new_stream(device);
    weir_buffer *buffer = new_counting_buffer(device, WORDS);
    const uint64_t wide = 1;
    const weir_argument arguments[] = {{buffer}, {.value = &wide, .size = sizeof wide}, {buffer}};
    const char *const causes[] = {"takes 2 arguments, not 0", "takes 2 arguments, not 1",
                                  "argument 1: it has 8 bytes, and the kernel takes 4",
                                  "takes 2 arguments, not 3"};
    for (size_t count = 0; count <= 3; count++) {
        const weir_launch launch = {sizeof launch, {1}, .arguments = arguments, count};
        CHECK_FAILS(weir_stream_launch(stream, add, &launch), WEIR_INVALID_ARGUMENT, causes[count]);
    }
    CHECK_OK(weir_stream_synchronize(stream));
    check_words(buffer, 0, 1);
    weir_buffer_release(buffer);
    weir_stream_release(stream);
}

static void check_format(weir_device *device, const char *suffix, bool for_cuda)
{
    const bool native = is_cuda(device) == for_cuda;
    const wr_gpu_image image = read_image(suffix);
    if (!image.bytes)
        tap_skip("there is no compiler for it");
    wr_gpu_format format;
    CHECK_OK(wr_gpu_image_check(image, &format));
    /* At an odd address, with no NUL after it, and gone once it is loaded. */
    char *odd = malloc(image.size + 1);
    CHECK(odd);
    memcpy(odd + 1, image.bytes, image.size);
    weir_module *module;
    const weir_status status = weir_module_load(device, odd + 1, image.size, &module);
    free(odd);
    free((void *)image.bytes);
    if (!native) {
        CHECK_FAILS(status, WEIR_UNSUPPORTED, "cannot load");
        return;
    }
    if (status == WEIR_UNSUPPORTED)
        tap_skip("%s", weir_error_message());
    CHECK_OK(status);

    weir_kernel *kernel;
    CHECK_FAILS(weir_module_find_kernel(module, "absent", &kernel), WEIR_NOT_FOUND, "absent");
    CHECK_OK(weir_module_find_kernel(module, "add_to_words", &kernel));
    weir_module_release(module);
    const bool driver_tells = for_cuda && gpu_of(device)->driver->version >= 12040;
    if (driver_tells || format == WR_GPU_PTX || format == WR_GPU_BUNDLE)
        check_refuses_wrong_arguments(device, kernel);
    check_adds(device, kernel);
}

static void loads_ptx(weir_device *device)
{
    check_format(device, "ptx", true);
}

static void loads_a_cubin(weir_device *device)
{
    char own[sizeof gpu_of(device)->architecture + sizeof ".cubin"];
    (void)snprintf(own, sizeof own, "%s.cubin", gpu_of(device)->architecture);
    const wr_gpu_image image = read_image(own);
    const bool is_built = image.bytes != NULL;
    free((void *)image.bytes);
    check_format(device, is_built ? own : "cubin", true);
}

static void loads_a_fatbin(weir_device *device)
{
    check_format(device, "fatbin", true);
}

static void loads_hip_code_objects(weir_device *device)
{
    check_format(device, "hsaco", false);
}

static void wraps_a_native_function(weir_device *device)
{
    weir_kernel *owner = new_kernel(device, "add_to_words");
    weir_kernel *wrapper;
    CHECK_OK(weir_kernel_wrap(device, "wrapped", weir_kernel_native(owner), &wrapper));
    if (is_cuda(device) && gpu_of(device)->driver->version >= 12040)
        check_refuses_wrong_arguments(device, wrapper);
    check_adds(device, wrapper);
    weir_kernel_release(owner);
}

/* On HIP and on CUDA before 12.4, weir does not know the parameters of a wrapped function. */
static void forwards_an_array_of_arguments(weir_device *device)
{
    weir_kernel *owner = new_kernel(device, "add_to_words");
    weir_kernel *wrapper;
    CHECK_OK(weir_kernel_wrap(device, "wrapped", weir_kernel_native(owner), &wrapper));
    weir_stream *stream = new_stream(device);
    weir_buffer *buffer = new_counting_buffer(device, WORDS);
    void *address = weir_buffer_device_address(buffer);
    uint32_t addend = 7;
    void *args[] = {(void *)&address, &addend};
    const weir_launch launch = {sizeof launch, {WORDS / 32}, {32}};
    CHECK_OK(weir_stream_launch_args(stream, wrapper, &launch, args));
    addend = 100;
    CHECK_OK(weir_stream_launch_args(stream, owner, &launch, args));
    CHECK_OK(weir_stream_synchronize(stream));
    check_words(buffer, 107, 1);
    weir_buffer_release(buffer);
    weir_stream_release(stream);
    weir_kernel_release(wrapper);
    weir_kernel_release(owner);
}

static void gives_the_compilers_log(weir_device *device)
{
    if (!is_cuda(device))
        tap_skip("HIP compiles nothing");
    const char text[] = ".version 7.0\nnonsense\n";
    weir_module *module;
    CHECK_FAILS(weir_module_load(device, text, strlen(text), &module), WEIR_MALFORMED, "line 2");
    CHECK(weir_error_native_code() != 0);
}

static weir_status reverse(weir_stream *stream, weir_kernel *kernel, weir_buffer *buffer,
                           uint32_t shared_bytes)
{
    const uint32_t count = (uint32_t)(weir_buffer_size(buffer) / sizeof count);
    const weir_argument arguments[] = {{.buffer = buffer}, {.value = &count, .size = sizeof count}};
    const weir_launch launch = {sizeof launch,          .grid = {1},
                                .block = {WORDS},       .shared_bytes = shared_bytes,
                                .arguments = arguments, .argument_count = 2};
    return weir_stream_launch(stream, kernel, &launch);
}

static void uses_all_shared_memory(weir_device *device)
{
    weir_kernel *kernel = new_kernel(device, "reverse_words");
    int64_t limit;
    CHECK_OK(weir_device_query(device, WEIR_DEVICE_MAX_SHARED_MEMORY, &limit));
    CHECK(limit >= (is_cuda(device) ? 64 : 48) << 10);
    const uint32_t words = (uint32_t)limit / sizeof words;
    weir_stream *stream = new_stream(device);
    weir_buffer *buffer = new_counting_buffer(device, words);

    CHECK(reverse(stream, kernel, buffer, (uint32_t)limit + 1) != WEIR_OK);
    CHECK_OK(reverse(stream, kernel, buffer, (uint32_t)limit));
    CHECK_OK(weir_stream_synchronize(stream));
    check_words(buffer, words - 1, -1);
    weir_buffer_release(buffer);
    weir_stream_release(stream);
    weir_kernel_release(kernel);
}

static void makes_clusters_or_refuses(weir_device *device)
{
    weir_kernel *kernel = new_kernel(device, "store_cluster_size");
    weir_stream *stream = new_stream(device);
    weir_buffer *buffer = new_counting_buffer(device, 16);
    weir_launch launch = {sizeof launch, .grid = {16},
                          .arguments = &(weir_argument){.buffer = buffer}, .argument_count = 1};
    CHECK_OK(weir_stream_launch(stream, kernel, &launch));
    uint32_t compiled_for_clusters;
    CHECK_OK(weir_stream_download(stream, &compiled_for_clusters, buffer, 0, sizeof(uint32_t)));

    for (uint32_t blocks = 2; blocks <= 8; blocks *= 2) {
        launch.cluster[0] = blocks;
        const weir_status status = weir_stream_launch(stream, kernel, &launch);
        if (!gpu_of(device)->has_clusters) {
            CHECK_FAILS(status, WEIR_UNSUPPORTED, "cluster");
            continue;
        }
        CHECK_OK(status);
        CHECK_OK(weir_stream_synchronize(stream));
        check_words(buffer, compiled_for_clusters ? blocks : 0, 0);
    }
    weir_buffer_release(buffer);
    weir_stream_release(stream);
    weir_kernel_release(kernel);
}

static void refuses_too_many_threads_on_hip(weir_device *device)
{
    if (is_cuda(device))
        tap_skip("CUDA has no such limit");
    weir_kernel *kernel = new_kernel(device, "store_cluster_size");
    weir_stream *stream = new_stream(device);
    const weir_argument nowhere = {.value = &(void *){NULL}, .size = sizeof(void *)};
    const weir_launch launch = {sizeof launch, .grid = {1 << 24}, .block = {256},
                                .arguments = &nowhere, .argument_count = 1};
    CHECK_FAILS(weir_stream_launch(stream, kernel, &launch), WEIR_LIMIT_EXCEEDED, "4294967296");
    weir_stream_release(stream);
    weir_kernel_release(kernel);
}

static void a_refused_launch_leaves_the_device_usable(weir_device *device)
{
    weir_kernel *kernel = new_kernel(device, "store_cluster_size");
    weir_stream *stream = new_stream(device);
    weir_buffer *buffer = new_counting_buffer(device, WORDS);
    weir_launch launch = {sizeof launch, .grid = {1}, .block = {128},
                          .arguments = &(weir_argument){.buffer = buffer}, .argument_count = 1};
    CHECK_FAILS(weir_stream_launch(stream, kernel, &launch), WEIR_DRIVER_ERROR, "128x1x1 threads");
    launch.block[0] = 64; /* The kernel's bound. */
    CHECK_OK(weir_stream_launch(stream, kernel, &launch));
    CHECK_OK(weir_stream_synchronize(stream));
    weir_buffer_release(buffer);
    weir_stream_release(stream);
    weir_kernel_release(kernel);
}

/* A driver that loads lazily would wait for the gate at a kernel's first launch. */
static void our_kernels_launch_behind_a_held_stream(weir_device *device)
{
    if (!is_stand_in(device) && gpu_of(device)->driver->kernels && !gpu_of(device)->has_kernels)
        FAIL("our kernels: %s", gpu_of(device)->kernels_text);
    NEED(device, WEIR_DEVICE_HAS_COPY_KERNELS);
    weir_stream *stream = new_stream(device);
    weir_buffer *src = new_counting_buffer(device, WORDS);
    weir_buffer *dst = new_counting_buffer(device, WORDS);
    const weir_view forwards = {dst, 0, 4, 1, {WORDS}, {4}};
    const weir_view backwards = {src, 4 * (WORDS - 1), 4, 1, {WORDS}, {-4}};
    gate *closed = close_gate(stream);
    const weir_status status = weir_stream_copy_view(stream, &forwards, &backwards, NULL);
    open_gate(closed);
    CHECK_OK(status);
    CHECK_OK(weir_stream_synchronize(stream));
    check_words(dst, WORDS - 1, -1);
    weir_buffer_release(dst);
    weir_buffer_release(src);
    weir_stream_release(stream);
}

int main(void)
{
    RUN_ON_DEVICES(our_kernels_launch_behind_a_held_stream);
    RUN_ON_DEVICES(loads_ptx);
    RUN_ON_DEVICES(loads_a_cubin);
    RUN_ON_DEVICES(loads_a_fatbin);
    RUN_ON_DEVICES(loads_hip_code_objects);
    RUN_ON_DEVICES(wraps_a_native_function);
    RUN_ON_DEVICES(forwards_an_array_of_arguments);
    RUN_ON_DEVICES(gives_the_compilers_log);
    RUN_ON_DEVICES(uses_all_shared_memory);
    RUN_ON_DEVICES(makes_clusters_or_refuses);
    RUN_ON_DEVICES(refuses_too_many_threads_on_hip);
    RUN_ON_DEVICES(a_refused_launch_leaves_the_device_usable);
    return tap_finish();
}
