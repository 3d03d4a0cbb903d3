/** weir_call - the caller's kernels and functions within a plan
 *
 * A plan knows them by name, so that it can be saved. What a name stands for is its target, which
 * is given when the thunk is built or when the plan is prepared.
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
    weir_view view; /**< A slice, at this call's offset. Its buffer is NULL for other operands. */
    /** A slice's first element: its device address in a foreign call, its host address in a host
     * callback. For an operand of bytes, those. */
    void *address;
    int64_t value;  /**< An index's value. */
    weir_type type; /**< Of a slice's elements, or of an index. */
} weir_call_operand;

/** One call from a running plan. All of it is borrowed until the function returns. */
typedef struct weir_call {
    size_t struct_size;
    const char *name;
    weir_stream *stream; /**< Where a foreign call must enqueue. NULL in a host callback. */
    void *native_stream; /**< Its native handle. */
    const weir_call_operand *operands;
    size_t operand_count;
    const int64_t *counters; /**< Of the enclosing loops, the outermost first. */
    size_t counter_count;
    const void *payload;
    size_t payload_size;
    void *run_user; /**< The run's pointer. */
} weir_call;

/** A foreign call or a host callback. A foreign call runs on the thread that runs the plan, with
 * the device current and no lock held; it enqueues its work, through weir or natively, and does not
 * wait for it. A host callback runs in the stream, under the rules of weir_callback_fn. */
typedef weir_status (*weir_call_fn)(void *user, const weir_call *call);

/** What a name stands for: a kernel for a launch, else a function. */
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
