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

/** Flags of weir_prepare_options. */
enum {
    /** Enqueue each thunk as written, one after another, on the caller's stream. */
    WEIR_PREPARE_IN_ORDER = 1 << 0
};

/** Finds the target of a thunk that has none. On success the executable owns `*out_target`, and the
 * caller's reference to its kernel stays the caller's. */
typedef weir_status (*weir_resolve_fn)(void *user, weir_device *device, weir_thunk_kind kind,
                                       const char *name, const void *payload, size_t payload_size,
                                       weir_target *out_target);

/** How to prepare a plan. */
typedef struct weir_prepare_options {
    size_t struct_size;
    uint64_t flags;                /**< WEIR_PREPARE_* flags. */
    weir_resolve_fn resolve;       /**< Called only while preparing. */
    void *user;                    /**< Its first argument. */
    const weir_copy_options *copy; /**< Limits on the plan's copies. */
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

/** Says what will be enqueued, what was fused, and why the rest was not. The caller frees the text
 * with weir_free(). Does not block. */
WEIR_API weir_status weir_executable_explain(const weir_executable *executable,
                                             weir_explain_format format, char **out_text);

/** Enqueues a run, which starts after the work now on `stream` and ends on it. It blocks only where
 * a branch or a trip count depends on device data, and such a plan cannot be captured. */
WEIR_API weir_status weir_stream_run(weir_stream *stream, weir_executable *executable,
                                     const weir_run *run);

#ifdef __cplusplus
}
#endif

#endif
