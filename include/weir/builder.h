/** weir_builder - writing a plan by hand
 *
 * Declare buffers, cut slices from them, and add thunks in the order in which they are to run:
 *
 *     weir_index i = weir_builder_begin_loop(b, weir_index_constant(b, 40));
 *     weir_builder_copy(b, weir_slice_at(b, ring, 0, weir_index_modulo(b, i, 8)),
 *                       weir_slice_at(b, rows, 0, i), NULL);
 *     weir_builder_end(b);
 *
 * A builder remembers its first failure. Every later call then does nothing, and returns that
 * status or a handle of zero, so it is enough to check weir_builder_finish(). Offsets are clamped
 * as in XLA's dynamic-slice, so whatever values its indices take, a plan touches nothing outside
 * its buffers.
 *
 * No call here blocks or touches a device. Names, arrays and bytes are copied before a call
 * returns. One thread at a time may use a builder. Slices and indices belong to it, and need no
 * release.
 *
 * Guide: plans.md. Examples: ring_buffer.c, weight_streaming.c.
 */
#ifndef WEIR_BUILDER_H
#define WEIR_BUILDER_H

#include <weir/call.h>
#include <weir/index.h>
#include <weir/plan.h>

#ifdef __cplusplus
extern "C" {
#endif

/** The optional properties of a plan's buffer. */
typedef struct weir_plan_buffer_options {
    size_t struct_size;
    uint64_t flags;                 /**< WEIR_PLAN_BUFFER_* flags. */
    const uint32_t *minor_to_major; /**< Its axes, the fastest first. By default, row-major. */
    const void *data;               /**< The bytes of a constant, which are copied. */
    weir_memory memory;             /**< WEIR_MEMORY_DEVICE or WEIR_MEMORY_PINNED. */
    uint32_t reserved;              /**< Zero. */
} weir_plan_buffer_options;

/** Flags of weir_thunk_options. */
enum {
    WEIR_THUNK_PINNED = 1 << 0 /**< Run on `stream`, however the rest is scheduled. */
};

/** A thunk's name, id and stream number. A stream number is only a label, as in XLA, unless the
 * thunk has WEIR_THUNK_PINNED or the plan is prepared with WEIR_PREPARE_NUMBERED_STREAMS. */
typedef struct weir_thunk_options {
    size_t struct_size;
    const char *annotation; /**< Its name in traces and errors. */
    int64_t id;             /**< By default, one more than the highest so far. */
    uint32_t stream;        /**< 0 is the caller's. By default, that of the enclosing thunk. */
    uint32_t flags;         /**< WEIR_THUNK_* flags. */
} weir_thunk_options;

/** Flags of weir_move_options. */
enum {
    WEIR_MOVE_UNIQUE = 1 << 0 /**< No two items write the same byte, like XLA's unique_indices. */
};

/** Repeats a copy, fill or store for each of several items, as a gather or a scatter does, or makes
 * it conditional. All items read before any writes. Where several write the same bytes, the last
 * one wins; with WEIR_MOVE_UNIQUE, any of them may. */
typedef struct weir_move_options {
    size_t struct_size;
    weir_index item; /**< From weir_builder_items(). The slices may depend on it. */
    weir_index when; /**< An item is skipped where this is 0. */
    uint64_t flags;  /**< WEIR_MOVE_* flags. */
} weir_move_options;

/** What one dimension adds to an offset: `clamp(index, 0, size - slice_size) * byte_stride`. */
typedef struct weir_dynamic_offset {
    weir_index index;
    int64_t size;       /**< The dimension's size. */
    int64_t slice_size; /**< The size of the part that is copied. */
    int64_t byte_stride;
} weir_dynamic_offset;

/** The source or the destination of a dynamic memcpy. It begins within `slice`, at `static_offset`
 * plus all the dynamic offsets, in bytes. */
typedef struct weir_memcpy_side {
    weir_slice slice; /**< Dense, and at a fixed offset. */
    int64_t static_offset;
    const weir_dynamic_offset *dynamic_offsets;
    size_t dynamic_offset_count;
} weir_memcpy_side;

/** An operand of a launch or a call: a slice, or else an index, or else `size` bytes. A kernel
 * receives a slice as the address of its first element, and an index in the width of its type. */
typedef struct weir_operand {
    weir_slice slice;
    /** What the call does to the slice. By default it reads an input or a constant, and reads and
     * writes any other buffer, which is always safe. WEIR_WRITE says that the call overwrites all
     * of the slice without reading it. Scratch can then use other memory in each iteration of a
     * loop, so that iterations overlap. */
    weir_access access;
    weir_index index;
    const void *bytes; /**< Copied. */
    size_t size;
} weir_operand;

/** Flags of weir_call_options. */
enum {
    /** The call depends on other calls only through its operands, so weir may reorder it. Without
     * this flag, foreign calls and host callbacks keep their order among themselves, as those that
     * share a cuBLAS handle or an NCCL communicator need. */
    WEIR_CALL_INDEPENDENT = 1 << 0
};

/** A launch, a foreign call or a host callback. */
typedef struct weir_call_options {
    size_t struct_size;
    const char *name;
    /** The kernel or function. If it is left zero, weir_prepare_options.resolve finds it by `name`.
     * The builder retains the kernel. It calls the target's `release` when `user` is no longer
     * needed, even if adding the call fails. */
    weir_target target;
    const weir_operand *operands;
    size_t operand_count;
    const void *payload; /**< Copied, saved with the plan, and shown to the function. */
    size_t payload_size;
    uint64_t flags;        /**< WEIR_CALL_* flags. */
    weir_index grid[3];    /**< Of a launch. By default 1; where one is 0, nothing is launched. */
    uint32_t block[3];     /**< Of a launch, as in weir_launch. */
    uint32_t cluster[3];   /**< Likewise. */
    uint32_t shared_bytes; /**< Likewise. */
} weir_call_options;

/** Creates an empty builder. */
WEIR_NODISCARD
WEIR_API weir_status weir_builder_create(weir_builder **out_builder);

/** Frees a builder that will not be finished. */
WEIR_API void weir_builder_release(weir_builder *builder);

/** Returns the builder's first failure, or WEIR_OK. weir_error_message() then gives its cause. */
WEIR_NODISCARD
WEIR_API weir_status weir_builder_status(const weir_builder *builder);

/** Gives the plan, which the caller releases, or returns the builder's first failure. It returns
 * WEIR_FAILED_PRECONDITION if something that was begun has not ended, and WEIR_LIMIT_EXCEEDED if
 * the indices exceed the limits in formats.md. It frees the builder either way. */
WEIR_NODISCARD
WEIR_API weir_status weir_builder_finish(weir_builder *builder, weir_plan **out_plan);

/** Declares a buffer, and returns a slice of all of it. Buffers are numbered from 0, in the order
 * in which they are declared. `options` may be NULL. */
WEIR_API weir_slice weir_builder_buffer(weir_builder *builder, const char *name, weir_role role,
                                        const weir_shape *shape,
                                        const weir_plan_buffer_options *options);

/** Declares an integer that each run supplies, and returns it as an index of type WEIR_S64. A run
 * with a value outside [min, max] is refused. A tight range lets more be fused. */
WEIR_API weir_index weir_builder_parameter(weir_builder *builder, const char *name, int64_t min,
                                           int64_t max);

/** Returns an index of type WEIR_S64 for weir_move_options.item. The thunk that is given it is
 * repeated with each value from 0 to `count` - 1, much as a kernel is for each threadIdx. */
WEIR_API weir_index weir_builder_items(weir_builder *builder, weir_index count);

/** Returns the slice with only `size` entries of an axis, from `start`. `start` is clamped so that
 * they fit. */
WEIR_API weir_slice weir_slice_window(weir_builder *builder, weir_slice slice, uint32_t axis,
                                      weir_index start, int64_t size);

/** Returns the slice at one entry of an axis, without that axis. `index` is clamped to the axis. */
WEIR_API weir_slice weir_slice_at(weir_builder *builder, weir_slice slice, uint32_t axis,
                                  weir_index index);

/** Returns the slice with only `count` entries of an axis: `start`, `start + step` and so on. */
WEIR_API weir_slice weir_slice_range(weir_builder *builder, weir_slice slice, uint32_t axis,
                                     int64_t start, int64_t count, int64_t step);

/** Returns the slice with its axes reordered: new axis i is old axis `order[i]`. */
WEIR_API weir_slice weir_slice_permute(weir_builder *builder, weir_slice slice,
                                       const uint32_t *order);

/** Returns the slice repeated `count` times along a new axis, inserted before `axis`. */
WEIR_API weir_slice weir_slice_broadcast(weir_builder *builder, weir_slice slice, uint32_t axis,
                                         int64_t count);

/** Returns the same elements in another shape, as weir_view_reshape() does for a view. */
WEIR_API weir_slice weir_slice_reshape(weir_builder *builder, weir_slice slice, uint32_t rank,
                                       const int64_t *shape);

/** Returns a slice of the same buffer with any type, shape and strides. It begins `offset` bytes
 * from the first element of `slice`, and must stay within the buffer. `strides` are in bytes, and
 * NULL means row-major. */
WEIR_API weir_slice weir_slice_reinterpret(weir_builder *builder, weir_slice slice, int64_t offset,
                                           const weir_shape *shape, const int64_t *strides);

/** Sets the name, id and stream number of the next thunk that is added or begun. */
WEIR_API weir_status weir_builder_annotate(weir_builder *builder,
                                           const weir_thunk_options *options);

/** Adds a copy between slices of the same shape and element size. If they overlap, it reads
 * before it writes. */
WEIR_API weir_status weir_builder_copy(weir_builder *builder, weir_slice dst, weir_slice src,
                                       const weir_move_options *options);

/** Adds a copy of `size` contiguous bytes, at offsets that may depend on any indices. This is XLA's
 * DynamicMemcpyThunk, made from a descriptor. */
WEIR_API weir_status weir_builder_dynamic_memcpy(weir_builder *builder, const weir_memcpy_side *dst,
                                                 const weir_memcpy_side *src, size_t size);

/** Adds a copy of `size` contiguous bytes, at offsets from a table. If those depend on a loop, the
 * table needs an entry for each iteration of the innermost loop, or for each value of the index
 * given to weir_builder_set_iteration(). An entry that leaves its slice is WEIR_OUT_OF_RANGE. */
WEIR_API weir_status weir_builder_dynamic_memcpy_table(weir_builder *builder, weir_slice dst,
                                                       weir_slice src, size_t size,
                                                       const weir_offsets *offsets);

/** Lets the caller's own loop drive dynamic memcpy thunks, as a while loop in XLA does. From now
 * on, a table that depends on a loop, but is added outside every loop of the plan, uses its entry
 * number `iteration`. That is usually a parameter from 0 to the trip count less 1, which each run
 * supplies. It also applies to the tables that weir_builder_thunk_from_proto() reads. */
WEIR_API weir_status weir_builder_set_iteration(weir_builder *builder, weir_index iteration);

/** Adds a fill, which sets every element of `dst` to the one at `element`, or to zero bytes if that
 * is NULL. */
WEIR_API weir_status weir_builder_fill(weir_builder *builder, weir_slice dst, const void *element,
                                       const weir_move_options *options);

/** Adds a store, which sets every element of `dst`, a slice of integers, to `value` converted to
 * their type. */
WEIR_API weir_status weir_builder_store(weir_builder *builder, weir_slice dst, weir_index value,
                                        const weir_move_options *options);

/** Adds a launch of a kernel. Its operands are the kernel's arguments. */
WEIR_API weir_status weir_builder_launch(weir_builder *builder, const weir_call_options *options);

/** Adds a call of a function that enqueues work itself, such as cuBLAS or NCCL, on the stream that
 * it is given. See weir_call_fn. */
WEIR_API weir_status weir_builder_foreign_call(weir_builder *builder,
                                               const weir_call_options *options);

/** Adds a call of a function on the host in stream order, as cudaLaunchHostFunc makes. Its slices
 * must be in pinned memory. */
WEIR_API weir_status weir_builder_host_callback(weir_builder *builder,
                                                const weir_call_options *options);

/** Begins a sequence, which only groups thunks. */
WEIR_API weir_status weir_builder_begin_sequence(weir_builder *builder);

/** Begins a loop, and returns its counter: 0, 1 and so on, of type WEIR_S64. `trip_count` is
 * evaluated once, before the loop; below 1 the body does not run. */
WEIR_API weir_index weir_builder_begin_loop(weir_builder *builder, weir_index trip_count);

/** Begins the condition of a loop whose end is not known ahead, and returns its counter. */
WEIR_API weir_index weir_builder_begin_while(weir_builder *builder);

/** Ends the condition and begins the body. The loop stops as soon as `test`, evaluated after the
 * condition's thunks, is 0. */
WEIR_API weir_status weir_builder_begin_body(weir_builder *builder, weir_index test);

/** Begins a conditional and its first branch. If `selector` is an integer, the branch of that
 * number runs, or the last one if there is no such branch. If it is a WEIR_PRED, the first branch
 * runs if it is true, and otherwise the second, if there is one. */
WEIR_API weir_status weir_builder_begin_conditional(weir_builder *builder, weir_index selector);

/** Ends a branch and begins the next. */
WEIR_API weir_status weir_builder_next_branch(weir_builder *builder);

/** Begins work that may overlap what follows it, as XLA's async-start does. It returns the thunk to
 * give to weir_builder_async_done(), or NULL on failure. It is a hint, and changes no result. */
WEIR_API const weir_thunk *weir_builder_begin_async(weir_builder *builder);

/** Marks where the results of `start` are first needed, as XLA's async-done does.
 * weir_builder_end() must have ended `start` already. */
WEIR_API weir_status weir_builder_async_done(weir_builder *builder, const weir_thunk *start);

/** Ends the innermost sequence, loop, conditional or asynchronous work. */
WEIR_API weir_status weir_builder_end(weir_builder *builder);

#ifdef __cplusplus
}
#endif

#endif
