/** weir_builder - writing a plan by hand
 *
 * Declare buffers, cut slices from them, and add thunks in the order in which they are to run:
 *
 *     weir_index i = weir_builder_begin_loop(b, weir_index_constant(b, 40));
 *     weir_builder_copy(b, weir_slice_at(b, ring, 0, weir_index_modulo(b, i, 8)),
 *                       weir_slice_at(b, rows, 0, i), NULL);
 *     weir_builder_end(b);
 *
 * The first failure stays in the builder. Every later call then does nothing, and returns that
 * status or a zero handle, so it is enough to check weir_builder_finish(). Whatever the values of
 * its indices, a plan that was built touches nothing outside its buffers.
 *
 * No call here blocks. One thread at a time may use a builder. Slices and indices belong to it.
 */
#ifndef WEIR_BUILDER_H
#define WEIR_BUILDER_H

#include <weir/call.h>
#include <weir/index.h>
#include <weir/plan.h>

#ifdef __cplusplus
extern "C" {
#endif

/** More about a plan's buffer. */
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

/** How a thunk is known. */
typedef struct weir_thunk_options {
    size_t struct_size;
    const char *annotation; /**< Its name in traces and errors. */
    int64_t id;             /**< By default, one more than the highest so far. */
    uint32_t stream;        /**< 0 is the caller's. By default, that of the enclosing thunk. */
    uint32_t flags;         /**< WEIR_THUNK_* flags. */
} weir_thunk_options;

/** Flags of weir_move_options. */
enum {
    WEIR_MOVE_UNIQUE = 1 << 0 /**< A promise that no two items write the same byte. */
};

/** Makes a copy, fill or store indexed. It then reads all that it needs before it writes, and where
 * items write the same bytes the last wins. */
typedef struct weir_move_options {
    size_t struct_size;
    weir_index item; /**< From weir_builder_items(): do it for each. */
    weir_index when; /**< Do it only where this is not 0. */
    uint64_t flags;  /**< WEIR_MOVE_* flags. */
} weir_move_options;

/** One dimension's share of an offset: `clamp(index, 0, size - slice_size) * byte_stride`. */
typedef struct weir_dynamic_offset {
    weir_index index;
    int64_t size;       /**< The dimension's extent. */
    int64_t slice_size; /**< The extent of the part that is copied. */
    int64_t byte_stride;
} weir_dynamic_offset;

/** Where one side of a dynamic memcpy is: within `slice`, at the sum of its offsets. */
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
    /** By default, all that the slice's role allows. WEIR_WRITE on scratch promises to write all of
     * it. */
    weir_access access;
    weir_index index;
    const void *bytes; /**< Copied. */
    size_t size;
} weir_operand;

/** Flags of weir_call_options. */
enum {
    /** The call shares no state with other calls beyond its operands, so it may be reordered. */
    WEIR_CALL_INDEPENDENT = 1 << 0
};

/** A launch, a foreign call or a host callback. */
typedef struct weir_call_options {
    size_t struct_size;
    const char *name;
    /** Left zero, it is found by name when the plan is prepared. The builder takes over its `user`,
     * even on failure, and retains its kernel. */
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
WEIR_API weir_status weir_builder_create(weir_builder **out_builder);

/** Frees a builder that will not be finished. */
WEIR_API void weir_builder_release(weir_builder *builder);

/** Returns the builder's first failure, if any, and makes its cause the thread's. */
WEIR_API weir_status weir_builder_status(const weir_builder *builder);

/** Gives the plan, or the first failure. Frees the builder either way. */
WEIR_API weir_status weir_builder_finish(weir_builder *builder, weir_plan **out_plan);

/** Declares the next buffer, and returns the whole of it. */
WEIR_API weir_slice weir_builder_buffer(weir_builder *builder, const char *name, weir_role role,
                                        const weir_shape *shape,
                                        const weir_plan_buffer_options *options);

/** Declares the next parameter, of type WEIR_S64. A run with a value outside [min, max] is refused.
 * A tight range lets more be fused. */
WEIR_API weir_index weir_builder_parameter(weir_builder *builder, const char *name, int64_t min,
                                           int64_t max);

/** Returns an index of type WEIR_S64 that takes each value from 0 to `count` - 1 within one indexed
 * thunk; see weir_move_options. */
WEIR_API weir_index weir_builder_items(weir_builder *builder, weir_index count);

/** Returns `size` entries of an axis, from `start`, which is clamped so that they fit. */
WEIR_API weir_slice weir_slice_window(weir_builder *builder, weir_slice slice, uint32_t axis,
                                      weir_index start, int64_t size);

/** Returns one entry of an axis, clamped, and drops the axis. */
WEIR_API weir_slice weir_slice_at(weir_builder *builder, weir_slice slice, uint32_t axis,
                                  weir_index index);

/** Returns what weir_view_range() makes of a view. */
WEIR_API weir_slice weir_slice_range(weir_builder *builder, weir_slice slice, uint32_t axis,
                                     int64_t start, int64_t count, int64_t step);

/** Returns what weir_view_permute() makes of a view. */
WEIR_API weir_slice weir_slice_permute(weir_builder *builder, weir_slice slice,
                                       const uint32_t *order);

/** Returns what weir_view_broadcast() makes of a view. */
WEIR_API weir_slice weir_slice_broadcast(weir_builder *builder, weir_slice slice, uint32_t axis,
                                         int64_t count);

/** Returns what weir_view_reshape() makes of a view. */
WEIR_API weir_slice weir_slice_reshape(weir_builder *builder, weir_slice slice, uint32_t rank,
                                       const int64_t *shape);

/** Returns any array in the same buffer that begins `offset` bytes from the first element of
 * `slice`. NULL `strides`, which are in bytes, mean row-major. */
WEIR_API weir_slice weir_slice_reinterpret(weir_builder *builder, weir_slice slice, int64_t offset,
                                           const weir_shape *shape, const int64_t *strides);

/** Describes the next thunk that is added or begun. */
WEIR_API weir_status weir_builder_annotate(weir_builder *builder,
                                           const weir_thunk_options *options);

/** Adds a copy between slices of the same extents and element size. If they overlap, it reads
 * before it writes. */
WEIR_API weir_status weir_builder_copy(weir_builder *builder, weir_slice dst, weir_slice src,
                                       const weir_move_options *options);

/** Adds a copy of `size` contiguous bytes, whose offsets may follow any indices. */
WEIR_API weir_status weir_builder_dynamic_memcpy(weir_builder *builder, const weir_memcpy_side *dst,
                                                 const weir_memcpy_side *src, size_t size);

/** Adds such a copy with its offsets as a table, which must have an entry for each iteration. */
WEIR_API weir_status weir_builder_dynamic_memcpy_table(weir_builder *builder, weir_slice dst,
                                                       weir_slice src, size_t size,
                                                       const weir_offsets *offsets);

/** Lets the caller's own loop drive dynamic memcpy thunks, as a while loop in XLA does. From now
 * on, a table that depends on a loop, but is added outside every loop of the plan, uses its entry
 * number `iteration`. That is usually a parameter from 0 to the trip count less 1, which each run
 * supplies. It also applies to the tables that weir_builder_thunk_from_proto() reads. */
WEIR_API weir_status weir_builder_set_iteration(weir_builder *builder, weir_index iteration);

/** Adds a fill of every element with the one at `element`, or with zero bytes if that is NULL. */
WEIR_API weir_status weir_builder_fill(weir_builder *builder, weir_slice dst, const void *element,
                                       const weir_move_options *options);

/** Adds a store of `value`, converted, into every element of a slice of integers. */
WEIR_API weir_status weir_builder_store(weir_builder *builder, weir_slice dst, weir_index value,
                                        const weir_move_options *options);

/** Adds a launch of a kernel. */
WEIR_API weir_status weir_builder_launch(weir_builder *builder, const weir_call_options *options);

/** Adds a call of a function that enqueues work on the stream that it is given. */
WEIR_API weir_status weir_builder_foreign_call(weir_builder *builder,
                                               const weir_call_options *options);

/** Adds a call of a function in the stream. Its slices must be in pinned memory. */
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

/** Begins a conditional and its first branch. An integer runs the branch of its number, or the last
 * if there is no such branch. A WEIR_PRED runs the first if true, else the second if there is one.
 */
WEIR_API weir_status weir_builder_begin_conditional(weir_builder *builder, weir_index selector);

/** Ends a branch and begins the next. */
WEIR_API weir_status weir_builder_next_branch(weir_builder *builder);

/** Begins work that may overlap what follows it, and returns its start, or NULL on failure. It is a
 * hint, and changes no result. */
WEIR_API const weir_thunk *weir_builder_begin_async(weir_builder *builder);

/** Marks where the work of `start`, which has ended, is first needed. */
WEIR_API weir_status weir_builder_async_done(weir_builder *builder, const weir_thunk *start);

/** Ends the innermost sequence, loop, conditional or asynchronous work. */
WEIR_API weir_status weir_builder_end(weir_builder *builder);

#ifdef __cplusplus
}
#endif

#endif
