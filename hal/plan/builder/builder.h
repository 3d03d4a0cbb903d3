/*
 * The state of a weir_builder, and the calls beyond <weir/builder.h> that lowering and loading use.
 */
#ifndef WEIR_PLAN_BUILDER_BUILDER_H
#define WEIR_PLAN_BUILDER_BUILDER_H

#include "hal/base/error.h"
#include "hal/plan/plan.h"

/* A thunk that has begun and not ended. Its children so far are in `pending`, from
 * `first_child`. */
typedef struct wr_open_thunk {
    weir_thunk *thunk;
    size_t first_child;
} wr_open_thunk;

struct weir_builder {
    weir_plan *plan;
    wr_error failure;
    WR_ARRAY(wr_open_thunk) open;
    WR_ARRAY(const weir_thunk *) pending;
    const weir_thunk *loops[WR_MAX_LOOP_DEPTH];
    uint32_t loop_depth;
    uint32_t nesting;
    wr_index iteration;      /* Of the caller's own loop, if it was given. */
    weir_thunk_options next; /* For the next thunk. */
    int64_t highest_id;
    wr_map merged; /* From a scratch buffer to the output that replaces it. */
    bool results_given;
    /* A saved plan must always open, so it is preparing that checks the limits on its indices. */
    bool is_loading;
};

/* Keeps `status`, with the thread's cause, if it is the first failure. Returns the first. */
weir_status wr_builder_note(weir_builder *builder, weir_status status);

/* The body of a public call. If the builder has failed, it yields that failure. Otherwise it
 * evaluates `call`, and keeps the failure of that, if any. */
#define WR_BUILD(builder, call)                                                                    \
    ((builder) && (builder)->failure.status == WEIR_OK ? wr_builder_note((builder), (call))        \
                                                       : weir_builder_status(builder))

/* Turns what a constructor of the plan's pool returned into a handle, and notes its failure. */
weir_index wr_builder_index(weir_builder *builder, wr_index index);

/* The pool's failure, if `index` is what a failed constructor returned. */
static inline weir_status wr_builder_made(const weir_builder *builder, wr_index index)
{
    return index ? WEIR_OK : builder->plan->indices.status;
}

/* Refuse a handle that is not the builder's, or that uses the counter of a loop that has ended. */
weir_status wr_builder_check_index(const weir_builder *builder, weir_index index, const char *name);
weir_status wr_builder_check_slice(const weir_builder *builder, weir_slice slice, const char *name);

/* The same for what a thunk uses. These also refuse a handle that depends on an item other than the
 * thunk's own, `item`, which may be WR_NO_INDEX. */
weir_status wr_builder_check_operand(const weir_builder *builder, weir_index index, wr_index item,
                                     const char *name);
weir_status wr_builder_check_slice_operand(const weir_builder *builder, weir_slice slice,
                                           wr_index item, const char *name);

/* Refuses a slice of a read-only buffer, and marks the buffer as written. */
weir_status wr_builder_check_write(weir_builder *builder, weir_slice slice, const char *name);

/*
 * Makes any slice that stays within its buffer. The arrays are copied; what follows `offset` and
 * the terms' `clamped` are ignored. A term whose index is constant joins the offset.
 */
weir_slice wr_builder_slice(weir_builder *builder, const wr_slice *description);

/* Appends a thunk to the innermost sequence. The caller fills in what belongs to its kind. */
weir_status wr_builder_append(weir_builder *builder, weir_thunk_kind kind, weir_thunk **out_thunk);

/* Copies a string into the plan. NULL becomes "". */
weir_status wr_builder_string(weir_builder *builder, const char *string, const char **out_copy);

/* Opens a sequence that has no id: the root, or a part of the thunk that has just begun. */
weir_status wr_builder_open_sequence(weir_builder *builder);

/* Closes the root, unless another thunk is still open. */
weir_status wr_builder_close_root(weir_builder *builder);

/* Puts a buffer in pinned memory, which every thunk accepts. */
weir_status wr_builder_pin_buffer(weir_builder *builder, uint32_t buffer);

/* Makes every thunk use `output`, which none has written, for the later buffer `scratch`, which has
 * the same size and memory. Finishing does that, and renumbers the buffers to close the gap. */
weir_status wr_builder_merge_buffers(weir_builder *builder, uint32_t output, uint32_t scratch);
weir_status wr_builder_apply_merges(weir_builder *builder);

/* Orders the plan's results. Each is the number of a bound buffer. */
weir_status wr_builder_set_results(weir_builder *builder, const size_t *buffers, size_t count);

#endif
