/* What a program that uses the driver itself does around weir, on either vendor. */
#ifndef WEIR_TESTS_CALLER_H
#define WEIR_TESTS_CALLER_H

#include "backends/gpu/gpu.h"
#include "tests/support/devices.h"
#include "tests/support/graphs.h"
#include <stdatomic.h>
#include <weir/weir.h>

/* Calls a function of wr_gpu_driver with the device current. It must succeed. */
#define NATIVE(device, function, ...)                                                              \
    do {                                                                                           \
        void *previous_context;                                                                    \
        CHECK_OK(wr_gpu_enter(gpu_of(device), &previous_context));                                 \
        const wr_gpu_result native_result = gpu_of(device)->driver->function(__VA_ARGS__);         \
        wr_gpu_leave(gpu_of(device), previous_context);                                            \
        tap_check_equal(__FILE__, __LINE__, #function, native_result, 0);                          \
    } while (0)

/* The same for any function of the driver, of type `type`; see driver_function(). */
#define CALL_DRIVER(device, type, stem, ...)                                                       \
    do {                                                                                           \
        void *previous_context;                                                                    \
        type *const native_function = (type *)driver_function(device, stem);                       \
        CHECK_OK(wr_gpu_enter(gpu_of(device), &previous_context));                                 \
        const wr_gpu_result native_result = native_function(__VA_ARGS__);                          \
        wr_gpu_leave(gpu_of(device), previous_context);                                            \
        tap_check_equal(__FILE__, __LINE__, stem, native_result, 0);                               \
    } while (0)

/* Skips the test unless the device is a GPU. */
wr_gpu *gpu_of(weir_device *device);

bool is_cuda(weir_device *device);
bool is_stand_in(weir_device *device);

/* Another device of the same backend, or a skip. */
weir_device *open_second(weir_device *device);

/* Reads tests/drivers/kernels.SUFFIX, to be freed. Its bytes are NULL if it was not built. */
wr_gpu_image read_image(const char *suffix);

/* Loads kernels.cu. Without a kernel compiler that works only on a stand-in. */
weir_status load_test_kernels(weir_device *device, weir_module **out_module);

/* One of those kernels, or a skip. */
weir_kernel *new_kernel(weir_device *device, const char *name);

/* Launches add_to_words on the whole of a buffer, of a multiple of 32 words. */
weir_status add_to_words(weir_stream *stream, weir_kernel *kernel, weir_buffer *buffer,
                         uint32_t addend);

/* A device buffer whose word i is i. */
weir_buffer *new_counting_buffer(weir_device *device, size_t words);

/* Checks that word i of an idle buffer is `first + step * i`. */
void check_words(weir_buffer *buffer, uint32_t first, int32_t step);

/* A deleter or a release that adds one to the atomic_int at `counter`. */
void count_call(void *counter);

/* Drains the device until the counter is `expected`, which a driver's thread may be late with. */
void await_count(weir_device *device, const atomic_int *counter, int expected);

/* Sleeps a little. False once it has been called for ten seconds with the same `*naps`. */
bool nap(unsigned *naps);

#endif
