/* Conformance: C functions as kernels, and what a launch refuses. */
#include "tests/core/common.h"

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

static void a_failed_block_fails_the_stream(weir_device *device)
{
    weir_kernel *kernel = new_kernel(device, fail_in_block_two);
    weir_stream *stream = new_stream(device);
    CHECK_OK(weir_stream_launch(stream, kernel, &(weir_launch){sizeof(weir_launch), {100}}));
    weir_kernel_release(kernel);
    CHECK_FAILS(weir_stream_synchronize(stream), WEIR_IO_ERROR, "the kernel \"mine\" failed");
    weir_stream_release(stream);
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
        {{size, .arguments = &(weir_argument){far}, 1}, WEIR_INVALID_ARGUMENT, "cannot reach"},
    };
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++)
        CHECK_FAILS(weir_stream_launch(stream, kernel, &cases[i].launch), cases[i].status,
                    cases[i].words);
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
    RUN_ON_DEVICES(a_failed_block_fails_the_stream);
    RUN_ON_DEVICES(bad_launches_are_refused);
    RUN(a_missing_capability_is_an_error);
    return tap_finish();
}
