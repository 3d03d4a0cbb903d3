/* Copying a tensor whose device, layout or alignment does not suit an import or an export. */
#ifndef WEIR_DLPACK_CONVERT_H
#define WEIR_DLPACK_CONVERT_H

#include "hal/dlpack/tensor.h"

/* What the result of an import or an export has to be. */
typedef struct wr_needs {
    wr_location location;
    weir_copy_policy policy;
    size_t alignment; /* 0 for any. */
    bool dense;
    bool writable;
} wr_needs;

/* Decides whether to copy, and fails, saying why one is needed, if the policy forbids it. */
weir_status wr_tensor_must_copy(const weir_tensor *tensor, const wr_needs *needs, bool *out_copy);

/* Enqueues a copy that meets the needs on `stream`, unless that is NULL or on another device. */
weir_status wr_tensor_copy(weir_tensor *tensor, const wr_needs *needs, weir_stream *stream,
                           weir_tensor **out_copy);

#endif
