/* The builder's state, and what lowering and loading need beyond <weir/builder.h>. */
#ifndef WEIR_PLAN_BUILDER_H
#define WEIR_PLAN_BUILDER_H

#include "hal/base/error.h"
#include "hal/plan/plan.h"

/* A thunk that was begun and has not ended. Its children so far are `pending` from `first_child`.
 */
typedef struct wr_open_thunk {
    weir_thunk *thunk;
    size_t first_child;
    bool implied; /* A sequence that the builder opened by itself. */
} wr_open_thunk;

struct weir_builder {
    weir_plan *plan;
    wr_error failure;
    WR_ARRAY(wr_open_thunk) open;
    WR_ARRAY(const weir_thunk *) pending;
    const weir_thunk *loops[WR_MAX_LOOP_DEPTH];
    uint32_t loop_depth;
    uint32_t nesting;
    weir_thunk_options next; /* For the next thunk. */
    int64_t highest_id;
    bool results_given;
};

/* Keeps `status`, with the thread's cause, if it is the first failure. Returns the first. */
weir_status wr_builder_note(weir_builder *builder, weir_status status);

/* Turns what a constructor of the plan's pool returned into a handle, and notes its failure. */
weir_index wr_builder_index(weir_builder *builder, wr_index index);

/* Refuse a handle that is not the builder's, or that uses the counter of a loop that has ended. */
weir_status wr_builder_check_index(const weir_builder *builder, weir_index index, const char *name);
weir_status wr_builder_check_slice(const weir_builder *builder, weir_slice slice, const char *name);

/* Refuses an index that uses any item but `item`, which may be WR_NO_INDEX. */
weir_status wr_builder_check_item(const weir_builder *builder, wr_index index, wr_index item,
                                  const char *name);

/* Refuses a slice of a read-only buffer, and marks the buffer as written. */
weir_status wr_builder_check_write(weir_builder *builder, weir_slice slice, const char *name);

/*
 * Makes any slice that stays within its buffer. The arrays are copied; `position` and the terms'
 * `clamped` are ignored. A term whose index is constant joins the offset.
 */
weir_slice wr_builder_slice(weir_builder *builder, const wr_slice *description);

/* Appends a thunk to the innermost sequence. The caller fills in what belongs to its kind. */
weir_status wr_builder_append(weir_builder *builder, weir_thunk_kind kind, weir_thunk **out_thunk);

/* Opens the root; and closes it, unless another thunk is still open. */
weir_status wr_builder_open_root(weir_builder *builder);
weir_status wr_builder_close_root(weir_builder *builder);

/* Orders the plan's results. Each is the number of a bound buffer. */
weir_status wr_builder_set_results(weir_builder *builder, const size_t *buffers, size_t count);

#endif
