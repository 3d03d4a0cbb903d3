/* Drivers that are missing, old, or lack something: the reason is given, and the rest works. */
#include "config.h"
#include "hal/core/device.h"
#include "tests/drivers/isolated.h"
#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>

enum {
    WORDS = 64,
    SIZE = WORDS * sizeof(uint32_t)
};

static void check_unavailable(const char *reason)
{
    int count;
    weir_device *device;
    CHECK_FAILS(weir_backend_count_devices(backend_name, &count), WEIR_UNAVAILABLE, reason);
    CHECK_FAILS(weir_device_open(backend_name, NULL, &device), WEIR_UNAVAILABLE, reason);
    weir_device_release(open_device("host"));
}

static int64_t query(weir_device *device, weir_device_key key)
{
    int64_t value;
    CHECK_OK(weir_device_query(device, key, &value));
    return value;
}

static const char *query_text(weir_device *device, weir_device_text_key key)
{
    const char *text;
    CHECK_OK(weir_device_query_text(device, key, &text));
    return text;
}

static void check_real_driver(void)
{
    int count;
    const bool cuda = strcmp(backend_name, "cuda") == 0;
    if (weir_backend_count_devices(backend_name, &count) == WEIR_OK)
        return;
    /* If weir has loaded a library, then every function that it requires was there. */
    const char *names[] = {"libamdhip64.so.5", "libamdhip64.so.6", "libamdhip64.so.7"};
    bool loaded = cuda && dlopen("libcuda.so.1", RTLD_NOW | RTLD_NOLOAD);
    for (size_t i = 0; !cuda && i < 3; i++)
        loaded |= dlopen(names[i], RTLD_NOW) != NULL;
    check_unavailable(!loaded ? "no driver" : cuda ? "" : "no device");
}

static void this_machines_driver_works_or_says_why_not(void *backend)
{
    backend_name = backend;
    in_child(check_real_driver);
}

static void nothing_starts_before_first_use(void)
{
    weir_device_release(open_device("host"));
    CHECK(weir_backend_count() >= 3);
    controls->start_result = RESULT_NO_DEVICE;
    check_unavailable("no device");
    CHECK_EQUAL(controls->calls("device_count"), 0);
}

static void a_driver_that_does_not_start(void)
{
    controls->start_result = RESULT_UNKNOWN;
    check_unavailable("does not start");
    int count;
    CHECK(weir_backend_count_devices(backend_name, &count) != WEIR_OK);
    CHECK_EQUAL(weir_error_native_code(), RESULT_UNKNOWN);
}

static void a_stub(void)
{
    controls->start_result = RESULT_STUB;
    check_unavailable("stub");
}

static void too_old_a_driver(void)
{
    controls->version = 11080;
    check_unavailable("CUDA 11.8");
}

static void a_required_function_is_missing(void)
{
    controls->missing = strcmp(backend_name, "cuda") == 0 ? "cuEventQuery" : "hipEventQuery";
    check_unavailable(controls->missing);
}

static void describes_its_devices(void)
{
    int count;
    CHECK_OK(weir_backend_count_devices(backend_name, &count));
    CHECK_EQUAL(count, STAND_IN_DEVICES);
    weir_device *device = open_device(backend_name);
    const bool cuda = is_cuda(device);
    CHECK_TEXT(query_text(device, WEIR_DEVICE_ARCHITECTURE), cuda ? "sm_90" : "gfx90a");
    CHECK_TEXT(query_text(device, WEIR_DEVICE_PCI_ID), "0000:1b:00.0");
    CHECK_EQUAL(query(device, WEIR_DEVICE_WARP_SIZE), cuda ? 32 : 64);
    CHECK_EQUAL(query(device, WEIR_DEVICE_HIGHEST_PRIORITY), cuda ? -5 : -1);
    CHECK_EQUAL(query(device, WEIR_DEVICE_LOWEST_PRIORITY), cuda ? 0 : 1);
    CHECK_EQUAL(query(device, WEIR_DEVICE_HAS_CLUSTERS), cuda);
    CHECK_EQUAL(query(device, WEIR_DEVICE_HAS_COPY_KERNELS), 0);
    CHECK(strncmp(query_text(device, WEIR_DEVICE_COPY_KERNELS), "none: ", 6) == 0);
    const int64_t before = query(device, WEIR_DEVICE_FREE_MEMORY);
    weir_buffer *buffer = new_buffer(device, WEIR_MEMORY_DEVICE, SIZE);
    CHECK_EQUAL(query(device, WEIR_DEVICE_FREE_MEMORY), before - SIZE);
    weir_buffer_release(buffer);
    weir_device_release(device);
    check_nothing_is_left();
}

static void loads_all_our_kernels_on_opening(void)
{
    controls->finds_any_kernel = true;
    CHECK(setenv("CUDA_LAUNCH_BLOCKING", "1", 1) == 0 &&
          setenv("HIP_LAUNCH_BLOCKING", "1", 1) == 0);
    weir_device *device = open_device(backend_name);
    const bool built = gpu_of(device)->driver->kernels != NULL;
    CHECK_EQUAL(query(device, WEIR_DEVICE_HAS_COPY_KERNELS), built);
    CHECK_EQUAL(controls->calls("module_function"), built ? WR_KERNEL_COUNT : 0);

    /* A launch that blocks could not be let go, so the timer does without. */
    weir_stream *stream = new_stream(device);
    weir_timer *timer;
    CHECK_OK(weir_timer_start(stream, WEIR_TIMER_DELAY, &timer));
    CHECK_OK(weir_timer_stop(timer, &(int64_t){0}));
    CHECK_EQUAL(controls->calls("launch_clusters"), 0);
    weir_timer_release(timer);
    weir_stream_release(stream);
    weir_device_release(device);
    check_nothing_is_left();
}

static void check_batches(int version, long expected_calls)
{
    controls->version = version;
    weir_device *device = open_device("cuda");
    weir_stream *stream = new_stream(device);
    weir_buffer *src = new_counting_buffer(device, WORDS);
    weir_buffer *dst = new_buffer(device, WEIR_MEMORY_PINNED, SIZE);
    weir_piece pieces[WORDS];
    for (size_t i = 0; i < WORDS; i++)
        pieces[i] = (weir_piece){dst, 4 * i, src, 4 * (WORDS - 1 - i), 4};
    CHECK_OK(weir_stream_copy_batch(stream, pieces, WORDS, NULL));
    CHECK_OK(weir_stream_synchronize(stream));
    check_words(dst, WORDS - 1, -1);
    CHECK_EQUAL(controls->calls("copy_batch"), expected_calls);
    weir_buffer_release(dst);
    weir_buffer_release(src);
    weir_stream_release(stream);
    weir_device_release(device);
}

static void no_batches_in_12_0(void)
{
    check_batches(12000, 0);
}

static void batches_of_12_8(void)
{
    check_batches(12080, 2);
}

static void batches_of_13_0(void)
{
    check_batches(13000, 2);
}

/* HIP 5 ends the process when it is given a bundle without code for the card. */
static void hip_5_is_not_given_foreign_code(void)
{
    controls->version = 50700000;
    controls->architecture = "gfx000:xnack-";
    controls->finds_any_kernel = true;
    weir_device *device = open_device("hip");
    CHECK_EQUAL(query(device, WEIR_DEVICE_HAS_COPY_KERNELS), 0);
    CHECK_EQUAL(query(device, WEIR_DEVICE_HAS_CAPTURE), 0);
    weir_device_release(device);
}

/* It would take the bytes for an ELF file. */
static void hip_6_1_is_not_given_a_compressed_bundle(void)
{
    controls->version = 60100000;
    const unsigned char bundle[32] = {'C', 'C', 'O', 'B', 2, 0, 1, 0, sizeof bundle};
    weir_device *device = open_device("hip");
    weir_module *module;
    CHECK_FAILS(weir_module_load(device, bundle, sizeof bundle, &module), WEIR_UNSUPPORTED, "6.2");
    weir_device_release(device);
}

static void hip_keeps_no_error_of_ours(void)
{
    controls->version = 50700000; /* It answers an unknown address with an error. */
    weir_device *device = open_device("hip");
    weir_pointer_info info = {.struct_size = sizeof info};
    weir_buffer *buffer;
    CHECK_OK(weir_device_describe_pointer(device, &info, &info));
    CHECK_FAILS(weir_buffer_allocate(device, WEIR_MEMORY_DEVICE, (size_t)1 << 40, &buffer),
                WEIR_OUT_OF_MEMORY, "1099511627776");
    unsigned (*last_error)(void);
    void *symbol = dlsym(dlopen("libamdhip64.so.7", RTLD_NOW | RTLD_NOLOAD), "hipGetLastError");
    memcpy(&last_error, &symbol, sizeof symbol);
    CHECK_EQUAL(last_error(), RESULT_OK);
    weir_device_release(device);
}

static void devices_out_of_reach(void)
{
    controls->unlinked = true;
    weir_device *first = open_device(backend_name);
    weir_device *second = open_device(is_cuda(first) ? "cuda:1" : "hip:1");
    CHECK_FAILS(weir_device_enable_peer(first, second), WEIR_UNSUPPORTED, "cannot reach");
    weir_device_release(second);
    weir_device_release(first);
}

static void pins_writable_pages_without_the_read_only_flag(void)
{
    controls->no_read_only = true;
    static uint32_t writable[WORDS];
    static const uint32_t constant[WORDS] = {1};
    weir_device *device = open_device(backend_name);
    const weir_wrap_options options = {sizeof options, WEIR_BUFFER_READ_ONLY};
    weir_buffer *buffer;
    CHECK_FAILS(weir_buffer_register(device, (void *)constant, SIZE, &options, &buffer),
                WEIR_UNSUPPORTED, "for reading");
    CHECK_OK(weir_buffer_register(device, writable, SIZE, &options, &buffer));
    weir_buffer_release(buffer);
    weir_device_release(device);
    check_nothing_is_left();
}

int main(void)
{
#ifdef WEIR_WITH_CUDA
    tap_run_with("the real CUDA driver", this_machines_driver_works_or_says_why_not,
                 (char[]){"cuda"});
#endif
#ifdef WEIR_WITH_HIP
    tap_run_with("the real HIP runtime", this_machines_driver_works_or_says_why_not,
                 (char[]){"hip"});
#endif
    RUN_ON_STAND_INS(nothing_starts_before_first_use);
    RUN_ON_STAND_INS(a_driver_that_does_not_start);
    RUN_ON_STAND_IN("cuda", a_stub);
    RUN_ON_STAND_IN("cuda", too_old_a_driver);
    RUN_ON_STAND_INS(a_required_function_is_missing);
    RUN_ON_STAND_INS(describes_its_devices);
    RUN_ON_STAND_INS(loads_all_our_kernels_on_opening);
    RUN_ON_STAND_IN("cuda", no_batches_in_12_0);
    RUN_ON_STAND_IN("cuda", batches_of_12_8);
    RUN_ON_STAND_IN("cuda", batches_of_13_0);
    RUN_ON_STAND_IN("hip", hip_5_is_not_given_foreign_code);
    RUN_ON_STAND_IN("hip", hip_6_1_is_not_given_a_compressed_bundle);
    RUN_ON_STAND_IN("hip", hip_keeps_no_error_of_ours);
    RUN_ON_STAND_INS(devices_out_of_reach);
    RUN_ON_STAND_IN("cuda", pins_writable_pages_without_the_read_only_flag);
    return tap_finish();
}
