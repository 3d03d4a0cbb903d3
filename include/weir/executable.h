/** weir_executable - preparing a plan for a device, and running it
 *
 * Preparing fuses and schedules a plan, which changes only the time that it takes. An executable
 * never changes, so any number of threads may run it at once.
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
 * uploads, downloads and kernels overlap. Whatever the streams, weir places the waits. */
enum {
    /** Enqueue each thunk as it is written. */
    WEIR_PREPARE_NO_FUSION = 1 << 0,
    /** Use only the caller's stream, also for pinned thunks. */
    WEIR_PREPARE_ONE_STREAM = 1 << 1,
    /** Both: what the plan means, with nothing clever. */
    WEIR_PREPARE_IN_ORDER = WEIR_PREPARE_NO_FUSION | WEIR_PREPARE_ONE_STREAM,
    /** Put each thunk on the stream of its number, as XLA does. 0 is the caller's. */
    WEIR_PREPARE_NUMBERED_STREAMS = 1 << 2
};

/** Finds the target of a thunk that has none, on the thread that prepares. On success the
 * executable takes over the target's `user`, and retains its kernel. */
typedef weir_status (*weir_resolve_fn)(void *user, weir_device *device, weir_thunk_kind kind,
                                       const char *name, const void *payload, size_t payload_size,
                                       weir_target *out_target);

/** How to prepare a plan. */
typedef struct weir_prepare_options {
    size_t struct_size;
    uint64_t flags;                /**< WEIR_PREPARE_* flags. */
    weir_resolve_fn resolve;       /**< Called only while preparing. */
    void *user;                    /**< Its first argument. */
    const weir_copy_options *copy; /**< Limits on the plan's copies. It must have no report. */
    /** The most copies that are kept of scratch that each iteration of a loop fills anew, so that
     * iterations can overlap: from 1 to 8. By default it is one for each stream that uses the
     * scratch, up to 3. With 1, fusion adds no copies either. */
    uint64_t scratch_copies;
} weir_prepare_options;

/** Told, on the thread that runs a plan, how much of it is enqueued. `total` is 0 if unknown. A
 * failure stops the enqueueing, and is returned by the run. */
typedef weir_status (*weir_progress_fn)(void *user, uint64_t done, uint64_t total);

/** What one run works on. */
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
} weir_executable_info;

/** Forms of an explanation. */
typedef enum weir_explain_format {
    WEIR_EXPLAIN_TEXT = 0,
    WEIR_EXPLAIN_DOT = 1 /**< A graph for Graphviz. */
} weir_explain_format;

/** Checks, fuses and schedules a plan for a device. May block. */
WEIR_API weir_status weir_plan_prepare(weir_plan *plan, weir_device *device,
                                       const weir_prepare_options *options,
                                       weir_executable **out_executable);

/** Adds a reference and returns `executable`. Does not block. */
WEIR_API weir_executable *weir_executable_retain(weir_executable *executable);

/** Drops a reference. Does not block, and is safe while runs are queued or captured. */
WEIR_API void weir_executable_release(weir_executable *executable);

/** Counts the work of one run. The caller sets `out_info->struct_size`. Does not block. */
WEIR_API weir_status weir_executable_describe(const weir_executable *executable,
                                              weir_executable_info *out_info);

/** Says what will be enqueued, what was fused, and why the rest was not. The caller frees the text
 * with weir_free(). Does not block. */
WEIR_API weir_status weir_executable_explain(const weir_executable *executable,
                                             weir_explain_format format, char **out_text);

/** Enqueues a run, which starts after the work now on `stream` and ends on it. Each binding has at
 * least the size of its buffer. It may be host memory of any kind, unless a kernel or a foreign
 * call must reach it. The call blocks only for the read-backs that weir_executable_info counts or,
 * without weir's own kernels, for any index in device memory; such a run cannot be captured. Bad
 * arguments enqueue nothing. After another failure, what was enqueued still ends on `stream`, and
 * the outputs are undefined. */
WEIR_API weir_status weir_stream_run(weir_stream *stream, weir_executable *executable,
                                     const weir_run *run);

#ifdef __cplusplus
}
#endif

#endif
