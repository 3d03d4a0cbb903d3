/** weir_plan - work that is described once and run many times
 *
 * A plan is like a CUDA graph that may hold loops and branches, and that names its memory by
 * number, so that each run can use other buffers. It is a tree of thunks. A thunk, as in XLA, is
 * one operation: a copy, a fill, a launch, a call, a loop or a branch. A plan's result is what its
 * thunks would give if they ran in order on one stream.
 *
 * A plan comes from <weir/builder.h>, <weir/lower.h> or <weir/wire.h>, and runs through
 * <weir/executable.h>. The calls here inspect one. It belongs to no device and never changes, so
 * any number of threads may read it at once, and no call here blocks. Thunks, and the strings and
 * arrays in descriptions, are valid for as long as the plan is.
 *
 * Guide: plans.md. Examples: ring_buffer.c.
 */
#ifndef WEIR_PLAN_H
#define WEIR_PLAN_H

#include <weir/view.h>

#ifdef __cplusplus
extern "C" {
#endif

/** Work that is described once, and then prepared for a device and run many times. */
typedef struct weir_plan weir_plan;

/** One node of a plan. */
typedef struct weir_thunk weir_thunk;

/** What a plan uses a buffer for. Each run supplies, or binds, the memory of the inputs, outputs
 * and in-outs, in the order of their numbers. weir supplies the rest. */
typedef enum weir_role {
    WEIR_ROLE_INPUT = 0,   /**< Only read. */
    WEIR_ROLE_OUTPUT = 1,  /**< Its content before the run does not matter. */
    WEIR_ROLE_IN_OUT = 2,  /**< Updated in place. */
    WEIR_ROLE_SCRATCH = 3, /**< Temporary memory. It keeps nothing from one run to the next. */
    WEIR_ROLE_CONSTANT = 4 /**< Its bytes are part of the plan. */
} weir_role;

/** Flags of a plan's buffer. */
enum {
    /** The memory that a run binds to it may overlap that of other buffers with this flag.
     * Otherwise a run is refused if two bindings overlap and the plan writes either. */
    WEIR_PLAN_BUFFER_MAY_OVERLAP = 1 << 0
};

/** One of a plan's buffers: a dense array. */
typedef struct weir_plan_buffer_info {
    size_t struct_size;
    const char *name;
    weir_role role;
    weir_memory memory;
    uint64_t flags; /**< WEIR_PLAN_BUFFER_* flags. */
    size_t size;    /**< In bytes. */
    weir_shape shape;
    int64_t strides[WEIR_MAX_RANK]; /**< In bytes. They follow the buffer's layout. */
} weir_plan_buffer_info;

/** An integer that each run supplies. */
typedef struct weir_plan_parameter_info {
    size_t struct_size;
    const char *name;
    int64_t min;
    int64_t max;
} weir_plan_parameter_info;

/** What a thunk does. */
typedef enum weir_thunk_kind {
    WEIR_THUNK_SEQUENCE = 0,       /**< Its children, in order. */
    WEIR_THUNK_WHILE = 1,          /**< Two sequences: the condition and the body. */
    WEIR_THUNK_CONDITIONAL = 2,    /**< A sequence for each branch. */
    WEIR_THUNK_COPY = 3,           /**< Contiguous bytes at fixed offsets. */
    WEIR_THUNK_DYNAMIC_MEMCPY = 4, /**< Contiguous bytes at offsets that follow indices. */
    WEIR_THUNK_STRIDED_COPY = 5,   /**< Any slice to any other. */
    WEIR_THUNK_INDEXED_COPY = 6,   /**< A gather, a scatter, or a conditional copy. */
    WEIR_THUNK_FILL = 7,           /**< Sets each element to a constant. */
    WEIR_THUNK_STORE = 8,          /**< Sets each element to the value of an index. */
    WEIR_THUNK_LAUNCH = 9,         /**< A kernel. */
    WEIR_THUNK_FOREIGN_CALL = 10,  /**< A function that enqueues work itself. */
    WEIR_THUNK_HOST_CALLBACK = 11, /**< A function run as by cudaLaunchHostFunc. */
    WEIR_THUNK_ASYNC_START = 12,   /**< One sequence, which may overlap what follows. */
    WEIR_THUNK_ASYNC_DONE = 13     /**< Where the results of a start are first needed. */
} weir_thunk_kind;

/** A thunk's description. */
typedef struct weir_thunk_info {
    size_t struct_size;
    const char *annotation; /**< Its name in traces and errors; never NULL. */
    int64_t id;
    weir_thunk_kind kind;
    uint32_t stream; /**< Its stream number: see weir_thunk_options. */
    size_t child_count;
    size_t
        size; /**< Bytes that a copy, fill or store writes (per item, if it has items); else 0. */
} weir_thunk_info;

/** A dense array within one of a plan's buffers. */
typedef struct weir_shaped_slice {
    size_t buffer; /**< The buffer's number. */
    size_t offset; /**< In bytes. */
    size_t size;   /**< In bytes. */
    weir_shape shape;
} weir_shaped_slice;

/** The bytes that a thunk may read or write, over all values of its indices. */
typedef struct weir_thunk_use {
    size_t buffer; /**< The buffer's number. */
    weir_access access;
    weir_view view; /**< The bytes, as a view with no buffer. */
} weir_thunk_use;

/** The byte offsets of a dynamic memcpy within its source and its destination. */
typedef struct weir_offsets {
    /** If true, iteration i of the innermost loop uses entry i. If false, entry 0 is always
     * used. */
    bool depends_on_loop;
    const int64_t *src;
    size_t src_count;
    const int64_t *dst;
    size_t dst_count;
} weir_offsets;

/** Adds a reference and returns `plan`. */
WEIR_API weir_plan *weir_plan_retain(weir_plan *plan);

/** Drops a reference. Executables that were prepared from the plan stay usable. */
WEIR_API void weir_plan_release(weir_plan *plan);

/** Returns the number of buffers, of all roles. */
WEIR_API size_t weir_plan_buffer_count(const weir_plan *plan);

/** Describes the buffer of that number. The caller sets `out_info->struct_size`. It returns
 * WEIR_OUT_OF_RANGE if there is no such buffer. */
WEIR_NODISCARD
WEIR_API weir_status weir_plan_describe_buffer(const weir_plan *plan, size_t buffer,
                                               weir_plan_buffer_info *out_info);

/** Returns an array of the numbers of the buffers that hold the plan's results, and sets
 * `*out_count` to its length. For a plan from an HLO module they are in the order of the module's
 * result. For any other they are all the outputs and in-outs, in the order of their numbers. */
WEIR_API const size_t *weir_plan_results(const weir_plan *plan, size_t *out_count);

/** Returns the number of parameters. */
WEIR_API size_t weir_plan_parameter_count(const weir_plan *plan);

/** Describes the parameter of that number. The caller sets `out_info->struct_size`. It returns
 * WEIR_OUT_OF_RANGE if there is no such parameter. */
WEIR_NODISCARD
WEIR_API weir_status weir_plan_describe_parameter(const weir_plan *plan, size_t parameter,
                                                  weir_plan_parameter_info *out_info);

/** Returns the sequence that holds all other thunks. */
WEIR_API const weir_thunk *weir_plan_root(const weir_plan *plan);

/** Describes a thunk. The caller sets `out_info->struct_size`. */
WEIR_NODISCARD
WEIR_API weir_status weir_thunk_describe(const weir_thunk *thunk, weir_thunk_info *out_info);

/** Returns a child, or NULL past the last. */
WEIR_API const weir_thunk *weir_thunk_child(const weir_thunk *thunk, size_t index);

/** Gives the array that a copy reads from. The copy's source offsets count from its start. It
 * returns WEIR_INVALID_ARGUMENT for a thunk that is not a copy. */
WEIR_NODISCARD
WEIR_API weir_status weir_thunk_source(const weir_thunk *thunk, weir_shaped_slice *out_slice);

/** Gives the array that a copy, fill or store writes to. It returns WEIR_INVALID_ARGUMENT for any
 * other thunk. */
WEIR_NODISCARD
WEIR_API weir_status weir_thunk_destination(const weir_thunk *thunk, weir_shaped_slice *out_slice);

/** Lists the bytes that a thunk and its children may read and write, including those that their
 * indices load. The caller frees the list with weir_free(). */
WEIR_NODISCARD
WEIR_API weir_status weir_thunk_uses(const weir_thunk *thunk, weir_thunk_use **out_uses,
                                     size_t *out_count);

/** Gives the offsets of a copy or a dynamic memcpy as a table, which the caller frees with
 * weir_free(). Unless the thunk was built from a table, its offsets may depend only on the counter
 * of the innermost loop, and that loop's trip count must be a constant; otherwise it returns
 * WEIR_FAILED_PRECONDITION. It returns WEIR_LIMIT_EXCEEDED if the table would be too long. */
WEIR_NODISCARD
WEIR_API weir_status weir_thunk_offsets(const weir_thunk *thunk, weir_offsets **out_offsets);

/** Returns whether two tables are the same in every field and entry. */
WEIR_API bool weir_offsets_equal(const weir_offsets *a, const weir_offsets *b);

#ifdef __cplusplus
}
#endif

#endif
