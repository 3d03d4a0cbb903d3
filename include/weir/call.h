/** weir_call - the caller's kernels and functions within a plan
 *
 * A plan can launch the caller's kernels, and call the caller's functions in two ways. A foreign
 * call enqueues work itself, such as a cuBLAS GEMM, on a stream that weir gives it. A host callback
 * runs on the host in stream order, as with cudaLaunchHostFunc.
 *
 * A plan knows each by a name, so that it can be saved. The kernel or function behind a name is its
 * target, which is given when the thunk is built or when the plan is prepared.
 *
 * Guide: plans.md. Examples: weight_streaming.c, all_reduce.c.
 */
#ifndef WEIR_CALL_H
#define WEIR_CALL_H

#include <weir/kernel.h>
#include <weir/view.h>

#ifdef __cplusplus
extern "C" {
#endif

/** An operand, as one call sees it. */
typedef struct weir_call_operand {
    /** A slice, at its offset in this iteration. In a foreign call, the buffer of a slice that is
     * only read is read-only. The buffer is NULL for an empty slice, an index or bytes. */
    weir_view view;
    /** The address of a slice's first element: for the device in a foreign call, and for the host
     * in a host callback. For an operand of bytes, their address. */
    void *address;
    int64_t value;  /**< An index's value. */
    weir_type type; /**< Of a slice's elements, or of an index. */
} weir_call_operand;

/** One call from a running plan. All of it is borrowed until the function returns. */
typedef struct weir_call {
    size_t struct_size;
    const char *name;
    weir_stream *stream; /**< Where a foreign call must enqueue. NULL in a host callback. */
    void *native_stream; /**< The same as a CUstream or hipStream_t. */
    const weir_call_operand *operands;
    size_t operand_count;
    const int64_t *counters; /**< Of the enclosing loops, the outermost first. */
    size_t counter_count;
    const void *payload;
    size_t payload_size;
    void *run_user; /**< weir_run.user. */
} weir_call;

/** A foreign call or a host callback. A foreign call runs inside weir_stream_run(), with the device
 * current and no lock held. It enqueues its work on `call->stream`, through weir or the driver, and
 * need not wait for it. A host callback runs later, in stream order, under the rules of
 * weir_callback_fn. If either returns a failure, the run fails with it. */
typedef weir_status (*weir_call_fn)(void *user, const weir_call *call);

/** The kernel of a launch, or the function of a foreign call or a host callback. */
typedef struct weir_target {
    weir_kernel *kernel; /**< Retained by whatever keeps the target. */
    weir_call_fn function;
    void *user;              /**< The function's first argument. */
    weir_release_fn release; /**< If given, called with `user` when no more calls can come. */
} weir_target;

#ifdef __cplusplus
}
#endif

#endif
