/* Conformance: C functions as kernels, and what a launch refuses. */
#include "tests/core/common.h"

#include <fenv.h>
#include <string.h>

/* Writes the sum of its values, plus the block's number, by way of shared memory. */
static weir_status number_blocks(const weir_block *block, void *const *arguments)
{
    uint32_t *out = *(uint32_t **)arguments[0];
    volatile uint32_t *shared = block->shared;
    const uint32_t number =
        block->index[0] + block->grid[0] * (block->index[1] + block->grid[1] * block->index[2]);
    if (block->struct_size != sizeof *block)
        return WEIR_INVALID_ARGUMENT;
    *shared = number;
    for (uint32_t i = 1; i <= block->size[0]; i++)
        *shared += *(const uint32_t *)arguments[i];
    out[number] = *shared;
    return WEIR_OK;
}

static weir_status fail_in_block_two(const weir_block *block, void *const *arguments)
{
    return block->index[0] == 2 ? fail_call((void *)arguments) : WEIR_OK;
}

static weir_kernel *new_kernel(weir_device *device, weir_host_kernel_fn function)
{
    weir_kernel *kernel;
    NEED(device, WEIR_DEVICE_HAS_HOST_KERNELS);
    CHECK_OK(weir_kernel_create_host(device, "mine", function, &kernel));
    return kernel;
}

static void every_block_runs_with_copied_arguments(weir_device *device)
{
    enum {
        BLOCKS = 5 * 4 * 3,
        MOST_VALUES = 100
    };
    for (uint32_t count = 1; count <= MOST_VALUES; count += MOST_VALUES - 1) {
        weir_kernel *kernel = new_kernel(device, number_blocks);
        weir_stream *stream = new_stream(device);
        weir_buffer *out = new_buffer(device, WEIR_MEMORY_DEVICE, (BLOCKS + 1) * sizeof count);
        uint32_t value = 1000;
        weir_argument arguments[MOST_VALUES + 1] = {{out, sizeof count}};
        for (size_t i = 1; i <= count; i++)
            arguments[i] = (weir_argument){.value = &value, .size = sizeof value};
        const weir_launch launch = {sizeof launch, {5, 4, 3}, {count}, {0}, 4,
                                    arguments,     count + 1};
        gate *closed = close_gate(stream);
        CHECK_OK(weir_stream_launch(stream, kernel, &launch));
        memset(&value, 0, sizeof value);
        weir_kernel_release(kernel);
        open_gate(closed);
        CHECK_OK(weir_stream_synchronize(stream));
        uint32_t numbers[BLOCKS];
        read_buffer(out, sizeof count, numbers, sizeof numbers);
        for (uint32_t i = 0; i < BLOCKS; i++)
            CHECK_EQUAL(numbers[i], 1000 * count + i);
        weir_buffer_release(out);
        weir_stream_release(stream);
    }
}

static weir_status store_seven(const weir_block *block, void *const *arguments)
{
    (*(uint8_t **)arguments[0])[block->index[0]] = 7;
    return WEIR_OK;
}

static void an_empty_grid_launches_nothing(weir_device *device)
{
    weir_kernel *kernel = new_kernel(device, store_seven);
    weir_stream *stream = new_stream(device);
    weir_buffer *whole = new_buffer(device, WEIR_MEMORY_DEVICE, 8);
    weir_buffer *empty;
    CHECK_OK(weir_buffer_slice(whole, 4, 0, &empty));
    CHECK_OK(weir_stream_zero(stream, whole, 0, 8));
    const weir_launch launch = {sizeof launch, {0, 3}, .arguments = &(weir_argument){empty}, 1};
    CHECK_OK(weir_stream_launch(stream, kernel, &launch));
    CHECK_OK(weir_stream_synchronize(stream));
    check_filled(whole, 0, 8, 0);
    weir_buffer_release(empty);
    weir_buffer_release(whole);
    weir_stream_release(stream);
    weir_kernel_release(kernel);
}

static void declared_parameters_are_checked_and_let_an_array_be_copied(weir_device *device)
{
    weir_kernel *kernel = new_kernel(device, number_blocks);
    weir_stream *stream = new_stream(device);
    weir_buffer *out = new_buffer(device, WEIR_MEMORY_DEVICE, 8);
    void *address = weir_buffer_device_address(out);
    uint32_t value = 40;
    void *args[] = {(void *)&address, &value};
    const size_t sizes[] = {sizeof address, sizeof value};
    weir_launch launch = {sizeof launch, {2}, .shared_bytes = 4};
    CHECK_FAILS(weir_stream_launch_args(stream, kernel, &launch, args), WEIR_FAILED_PRECONDITION,
                "weir_kernel_declare_parameters");
    CHECK_OK(weir_kernel_declare_parameters(kernel, sizes, 2));
    CHECK_OK(weir_kernel_declare_parameters(kernel, sizes, 2));
    CHECK_FAILS(weir_kernel_declare_parameters(kernel, sizes, 1), WEIR_INVALID_ARGUMENT, "not 1");
    CHECK_FAILS(weir_stream_launch_args(stream, kernel, &launch, NULL), WEIR_INVALID_ARGUMENT,
                "args is NULL");
    gate *closed = close_gate(stream);
    CHECK_OK(weir_stream_launch_args(stream, kernel, &launch, args));
    memset(&value, 0, sizeof value);
    open_gate(closed);

    CHECK_FAILS(weir_stream_launch(stream, kernel, &launch), WEIR_INVALID_ARGUMENT,
                "takes 2 arguments, not 0");
    launch.argument_count = 3;
    CHECK_FAILS(weir_stream_launch_args(stream, kernel, &launch, args), WEIR_INVALID_ARGUMENT,
                "takes 2 arguments, not 3");
    launch.arguments = (weir_argument[]){{out}, {out}};
    launch.argument_count = 2;
    CHECK_FAILS(weir_stream_launch(stream, kernel, &launch), WEIR_INVALID_ARGUMENT,
                "argument 1: it has 8 bytes, and the kernel takes 4");
    CHECK_FAILS(weir_stream_launch_args(stream, kernel, &launch, args), WEIR_INVALID_ARGUMENT,
                "both");
    uint32_t numbers[2];
    CHECK_OK(weir_stream_download(stream, numbers, out, 0, sizeof numbers));
    CHECK(numbers[0] == 40 && numbers[1] == 41);
    weir_buffer_release(out);
    weir_stream_release(stream);
    weir_kernel_release(kernel);
}

/* One result depends on the rounding mode, and the other on flushing to zero. */
static void divide(float out[2])
{
    static const volatile float operands[] = {1, 3, 1e-39F};
    out[0] = operands[0] / operands[1];
    out[1] = operands[2] / operands[1];
}

/* It is slow enough for every thread to get some blocks. */
static weir_status divide_slowly(const weir_block *block, void *const *arguments)
{
    sleep_for(1);
    divide(*(float **)arguments[0] + 2 * (size_t)block->index[0]);
    return WEIR_OK;
}

static void round_down_and_flush_to_zero(void)
{
    fenv_t modes;
    CHECK(fesetround(FE_DOWNWARD) == 0 && fegetenv(&modes) == 0);
#if defined(__x86_64__)
    modes.__mxcsr |= 1U << 15;
#elif defined(__aarch64__)
    modes.__fpcr |= 1U << 24;
#endif
    CHECK(fesetenv(&modes) == 0);
}

static void blocks_compute_as_the_thread_that_enqueued_them(weir_device *device)
{
    enum {
        BLOCKS = 32
    };
    weir_kernel *kernel = new_kernel(device, divide_slowly);
    weir_stream *stream = new_stream(device);
    weir_buffer *out = new_buffer(device, WEIR_MEMORY_DEVICE, sizeof(float[BLOCKS][2]));
    const weir_launch launch = {sizeof launch, {BLOCKS}, .arguments = &(weir_argument){out}, 1};
    for (int round = 0; round < 3; round++) {
        float expected[2], results[BLOCKS][2];
        if (round == 1)
            round_down_and_flush_to_zero();
        divide(expected);
        const weir_status status = weir_stream_launch(stream, kernel, &launch);
        CHECK(fesetenv(FE_DFL_ENV) == 0);
        CHECK_OK(status);
        CHECK_OK(weir_stream_download(stream, results, out, 0, sizeof results));
        for (size_t i = 0; i < BLOCKS; i++)
            CHECK_BYTES(results[i], expected, sizeof expected);
    }
    weir_buffer_release(out);
    weir_stream_release(stream);
    weir_kernel_release(kernel);
}

static void a_failed_block_fails_the_stream(weir_device *device)
{
    weir_kernel *kernel = new_kernel(device, fail_in_block_two);
    weir_stream *stream = new_stream(device);
    CHECK_OK(weir_stream_launch(stream, kernel, &(weir_launch){sizeof(weir_launch), {100}}));
    weir_kernel_release(kernel);
    CHECK_FAILS(weir_stream_synchronize(stream), WEIR_IO_ERROR, "the kernel \"mine\" failed");
    weir_stream_release(stream);
}

static weir_status wait_for_own_stream(const weir_block *block, void *const *arguments)
{
    (void)block;
    return weir_stream_synchronize(*(weir_stream **)arguments[0]);
}

static void a_block_cannot_wait_for_its_stream(weir_device *device)
{
    weir_kernel *kernel = new_kernel(device, wait_for_own_stream);
    weir_stream *stream = new_stream(device);
    const weir_argument argument = {.value = (void *)&stream, .size = sizeof(weir_stream *)};
    const weir_launch launch = {sizeof launch, {8}, .arguments = &argument, 1};
    CHECK_OK(weir_stream_launch(stream, kernel, &launch));
    CHECK_FAILS(weir_stream_synchronize(stream), WEIR_FAILED_PRECONDITION, "the kernel \"mine\"");
    weir_stream_release(stream);
    weir_kernel_release(kernel);
}

static void bad_launches_are_refused(weir_device *device)
{
    weir_kernel *kernel = new_kernel(device, fail_in_block_two);
    weir_stream *stream = new_stream(device);
    weir_device *other = open_device("minimal:1");
    weir_buffer *far = new_buffer(other, WEIR_MEMORY_DEVICE, 8);
    const size_t size = sizeof(weir_launch);
    const struct {
        weir_launch launch;
        weir_status status;
        const char *words;
    } cases[] = {
        {{size, {2}, .cluster = {2}}, WEIR_UNSUPPORTED, "clusters"},
        {{size, .block = {UINT32_MAX, UINT32_MAX, 2}}, WEIR_LIMIT_EXCEEDED, "threads"},
        {{size, {UINT32_MAX, UINT32_MAX, 2}}, WEIR_LIMIT_EXCEEDED, "blocks"},
        {{size, .shared_bytes = UINT32_MAX}, WEIR_LIMIT_EXCEEDED, "shared"},
        {{size, .argument_count = 1}, WEIR_INVALID_ARGUMENT, "NULL"},
        {{size, .arguments = &(weir_argument){0}, 1}, WEIR_INVALID_ARGUMENT, "argument 0"},
        {{size, .arguments = &(weir_argument){far, 9}, 1}, WEIR_OUT_OF_RANGE, "offset 9"},
    };
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++)
        CHECK_FAILS(weir_stream_launch(stream, kernel, &cases[i].launch), cases[i].status,
                    cases[i].words);
    const weir_launch unreachable = {size, .arguments = &(weir_argument){far}, 1};
    if (!weir_buffer_host_address(far))
        CHECK_FAILS(weir_stream_launch(stream, kernel, &unreachable), WEIR_INVALID_ARGUMENT,
                    "cannot reach");
    CHECK_OK(weir_stream_synchronize(stream));
    weir_buffer_release(far);
    weir_device_release(other);
    weir_kernel_release(kernel);
    weir_stream_release(stream);
}

static void a_missing_capability_is_an_error(void)
{
    weir_device *device = open_device("minimal");
    weir_module *module;
    weir_kernel *kernel;
    weir_event *event;
    weir_buffer *buffer;
    CHECK_FAILS(weir_module_load(device, "x", 1, &module), WEIR_UNSUPPORTED, "modules");
    CHECK_FAILS(weir_kernel_wrap(device, "x", device, &kernel), WEIR_UNSUPPORTED, "native");
    CHECK_FAILS(weir_kernel_create_host(device, "x", number_blocks, &kernel), WEIR_UNSUPPORTED,
                "C function");
    CHECK_FAILS(weir_event_create(device, WEIR_EVENT_TIMING, &event), WEIR_UNSUPPORTED, "time");
    CHECK_FAILS(weir_buffer_register(device, device, 1, NULL, &buffer), WEIR_UNSUPPORTED,
                "register");
    weir_device_release(device);
}

int main(void)
{
    RUN_ON_DEVICES(every_block_runs_with_copied_arguments);
    RUN_ON_DEVICES(an_empty_grid_launches_nothing);
    RUN_ON_DEVICES(declared_parameters_are_checked_and_let_an_array_be_copied);
    RUN_ON_DEVICES(blocks_compute_as_the_thread_that_enqueued_them);
    RUN_ON_DEVICES(a_failed_block_fails_the_stream);
    RUN_ON_DEVICES(a_block_cannot_wait_for_its_stream);
    RUN_ON_DEVICES(bad_launches_are_refused);
    RUN(a_missing_capability_is_an_error);
    return tap_finish();
}
