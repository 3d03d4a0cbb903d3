/** weir_executable - preparing a plan for a device, and running it
 *
 * An executable is to a plan what a cudaGraphExec_t is to a graph. Preparing fuses loops of copies
 * into few launches, and spreads the work over streams. Neither changes the result. An executable
 * never changes, so any number of threads may run it at once.
 *
 * Guide: plans.md. Examples: weight_streaming.c, ring_buffer.c.
 */
#ifndef WEIR_EXECUTABLE_H
#define WEIR_EXECUTABLE_H

#include <weir/call.h>
#include <weir/copy.h>
#include <weir/plan.h>

#ifdef __cplusplus
extern "C" {
#endif

/** A plan that is ready to run on one device. It keeps the plan and the device alive. */
typedef struct weir_executable weir_executable;

/** Flags of weir_prepare_options. Without them, loops are fused and streams are chosen so that
 * uploads, downloads and kernels overlap. In every case weir adds the waits between streams. */
enum {
    /** Enqueue each thunk as it is written. */
    WEIR_PREPARE_NO_FUSION = 1 << 0,
    /** Use only the caller's stream, even for thunks with WEIR_THUNK_PINNED. */
    WEIR_PREPARE_ONE_STREAM = 1 << 1,
    /** Both of those: each thunk is enqueued in turn, on the caller's stream. */
    WEIR_PREPARE_IN_ORDER = WEIR_PREPARE_NO_FUSION | WEIR_PREPARE_ONE_STREAM,
    /** Put each thunk on the stream of its number, as XLA does. 0 is the caller's. */
    WEIR_PREPARE_NUMBERED_STREAMS = 1 << 2
};

/** Finds the kernel or function for a call that has only a name, as those of a saved plan do. It is
 * called on the thread that prepares. If it succeeds, the executable retains the target's kernel,
 * and calls its `release` when `user` is no longer needed. Its failure ends the preparing. */
typedef weir_status (*weir_resolve_fn)(void *user, weir_device *device, weir_thunk_kind kind,
                                       const char *name, const void *payload, size_t payload_size,
                                       weir_target *out_target);

/** How to prepare a plan. */
typedef struct weir_prepare_options {
    size_t struct_size;
    uint64_t flags;                /**< WEIR_PREPARE_* flags. */
    weir_resolve_fn resolve;       /**< Called only while preparing. */
    void *user;                    /**< Its first argument. */
    const weir_copy_options *copy; /**< For the plan's copies. Its `report` must be NULL. */
    /** How many buffers, from 1 to 8, may take turns as scratch that each iteration of a loop fills
     * anew, so that iterations can overlap. 2 is double buffering. By default there is one for each
     * stream that uses the scratch, up to 3. With 1, fusion does not enlarge scratch either. */
    uint64_t scratch_copies;
} weir_prepare_options;

/** Reports how much of a run has been enqueued, on the thread that runs it. `total` is 0 if it is
 * unknown. If it returns a failure, nothing more is enqueued, and weir_stream_run() returns
 * that. */
typedef weir_status (*weir_progress_fn)(void *user, uint64_t done, uint64_t total);

/** The buffers and parameters of one run. */
typedef struct weir_run {
    size_t struct_size;
    weir_buffer *const *buffers; /**< For the plan's inputs, outputs and in-outs, in order. */
    size_t buffer_count;
    const int64_t *parameters;
    size_t parameter_count;
    void *user;                /**< Shown to the plan's calls, and to `progress`. */
    weir_progress_fn progress; /**< Called now and then during a long run. */
} weir_run;

/** What one run enqueues. Counts stop at UINT64_MAX. */
typedef struct weir_executable_info {
    size_t struct_size;
    uint64_t launches;       /**< Of copies, fills and stores: kernels or the driver's copies. */
    uint64_t calls;          /**< Launches of the caller's kernels, foreign calls and callbacks. */
    uint64_t waits;          /**< Of one stream for another. */
    uint64_t read_backs;     /**< Times that the run blocks for a value in device memory. */
    uint64_t scratch_size;   /**< Bytes of device memory that the run borrows for its buffers. */
    uint64_t pinned_size;    /**< Likewise, of pinned memory. */
    uint64_t table_entries;  /**< Offsets that were worked out in preparing, and are kept. */
    uint32_t stream_count;   /**< With the caller's. */
    uint32_t counts_are_max; /**< 1 if parameters or data decide, and the counts are bounds. */
    uint64_t iterations;     /**< Of the loops that were not fused, which the host goes through. */
    uint64_t items;          /**< Strided blocks that the launches write, each at its own offset. */
    uint64_t bytes;          /**< In those blocks. */
    uint64_t serial_items;   /**< Those of the items that each wait for the one before. */
    uint64_t serial_bytes;   /**< In those. */
    /** Instructions of index arithmetic that the device runs for all those items. */
    uint64_t index_operations;
} weir_executable_info;

/** Forms of an explanation. */
typedef enum weir_explain_format {
    WEIR_EXPLAIN_TEXT = 0,
    WEIR_EXPLAIN_DOT = 1 /**< A graph for Graphviz. */
} weir_explain_format;

/** Prepares a plan for a device, and gives the executable, which the caller releases. `options` may
 * be NULL. It returns WEIR_NOT_FOUND if a call has no target, and WEIR_INVALID_ARGUMENT if the
 * operands of a launch differ from its kernel's parameters. It may block while it uploads
 * constants. */
WEIR_NODISCARD
WEIR_API weir_status weir_plan_prepare(weir_plan *plan, weir_device *device,
                                       const weir_prepare_options *options,
                                       weir_executable **out_executable);

/** Adds a reference and returns `executable`. Does not block. */
WEIR_API weir_executable *weir_executable_retain(weir_executable *executable);

/** Drops a reference. Does not block, and is safe while runs are queued or captured. */
WEIR_API void weir_executable_release(weir_executable *executable);

/** Counts the work of one run. The caller sets `out_info->struct_size`. Does not block. */
WEIR_NODISCARD
WEIR_API weir_status weir_executable_describe(const weir_executable *executable,
                                              weir_executable_info *out_info);

/** Gives a text that says what a run enqueues, what was fused, and why the rest was not. The caller
 * frees it with weir_free(). Does not block. */
WEIR_NODISCARD
WEIR_API weir_status weir_executable_explain(const weir_executable *executable,
                                             weir_explain_format format, char **out_text);

/** Enqueues a run. It starts after the work now on `stream`, and work that is enqueued there later
 * waits for all of it. The host may touch the buffers' memory again once the stream has reached
 * that point. The buffers and the executable may be released as soon as this returns.
 *
 * Each buffer needs at least the size that the plan declares. It may be host memory of any kind,
 * unless a kernel or a foreign call uses it: then the device must be able to address it.
 *
 * The call blocks only if the host needs a value that is in device memory, such as the test of a
 * while loop; weir_executable_info counts those as `read_backs`. On a device without weir's kernels
 * the host needs every index that is in device memory. A run that blocks cannot be captured in a
 * graph, and is refused there with WEIR_FAILED_PRECONDITION.
 *
 * If a buffer or a parameter does not suit the plan, it returns WEIR_INVALID_ARGUMENT or
 * WEIR_OUT_OF_RANGE, and enqueues nothing. After any other failure the outputs may be partly
 * written, and `stream` still waits for all that was enqueued. */
WEIR_NODISCARD
WEIR_API weir_status weir_stream_run(weir_stream *stream, weir_executable *executable,
                                     const weir_run *run);

#ifdef __cplusplus
}
#endif

#endif
