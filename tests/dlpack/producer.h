/* Another library's side of a hand-over: it lends tensors and counts their return. */
#ifndef WEIR_TESTS_DLPACK_PRODUCER_H
#define WEIR_TESTS_DLPACK_PRODUCER_H

#include "hal/dlpack/abi.h"

#include <stdatomic.h>

enum {
    PRODUCER_NUMBERS = 64
};

/* It lends the int32s 0, 1, 2 and so on. Change `managed` to lend a view of them, or nonsense. */
typedef struct producer {
    wr_dl_versioned managed;
    int64_t shape[WEIR_MAX_RANK];
    int64_t strides[WEIR_MAX_RANK];
    weir_device *device;
    weir_buffer *memory;
    atomic_int deletions;
} producer;

/* Skips the test if DLPack has no name for the device. NULL `strides` are passed on as NULL. */
producer *producer_create(weir_device *device, int32_t rank, const int64_t *shape,
                          const int64_t *strides);

weir_status producer_import(producer *lender, const weir_import_options *options,
                            weir_tensor **out);

/* Checks that the deleter has run exactly once, when the device is idle. */
void producer_finish(producer *lender);

weir_tensor_info describe(const weir_tensor *tensor);

/* Waits for a tensor, and compares its bytes in row-major order. */
void check_tensor(weir_tensor *tensor, const void *expected, size_t size);

#endif
