/** weir_plan - a tree of thunks over numbered buffers
 *
 * A plan means what it would do if its thunks ran in order on one stream. It belongs to no device
 * and never changes. No call here blocks, and any number of threads may read a plan at once.
 * Thunks, and the strings and arrays in descriptions, belong to the plan and are valid while it is.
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

/** What a buffer is to a plan. A run binds the first three kinds, in the order of their numbers. */
typedef enum weir_role {
    WEIR_ROLE_INPUT = 0,   /**< Only read. */
    WEIR_ROLE_OUTPUT = 1,  /**< Its content before the run does not matter. */
    WEIR_ROLE_IN_OUT = 2,  /**< Updated in place. */
    WEIR_ROLE_SCRATCH = 3, /**< Belongs to the run, and is undefined at its start and end. */
    WEIR_ROLE_CONSTANT = 4 /**< Its bytes are part of the plan. */
} weir_role;

/** Flags of a plan's buffer. */
enum {
    /** Its binding may overlap those of other buffers with this flag. Without it, only bindings
     * that the plan never writes may overlap. */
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
    WEIR_THUNK_INDEXED_COPY = 6,   /**< A slice for each item, or under a condition. */
    WEIR_THUNK_FILL = 7,           /**< A constant into each element. */
    WEIR_THUNK_STORE = 8,          /**< An index into each element. */
    WEIR_THUNK_LAUNCH = 9,         /**< A kernel. */
    WEIR_THUNK_FOREIGN_CALL = 10,  /**< The caller's code, which enqueues on the stream. */
    WEIR_THUNK_HOST_CALLBACK = 11, /**< The caller's code, run in the stream. */
    WEIR_THUNK_ASYNC_START = 12,   /**< One sequence, which may overlap what follows. */
    WEIR_THUNK_ASYNC_DONE = 13     /**< Where the results of a start are first needed. */
} weir_thunk_kind;

/** A thunk's description. */
typedef struct weir_thunk_info {
    size_t struct_size;
    const char *annotation; /**< Its name in traces and errors; never NULL. */
    int64_t id;
    weir_thunk_kind kind;
    uint32_t stream; /**< Its stream in XLA's numbering, or the one that it is pinned to. */
    size_t child_count;
    size_t size; /**< The bytes that a copy, fill or store writes for one item; else 0. */
} weir_thunk_info;

/** A dense array within one of a plan's buffers. */
typedef struct weir_shaped_slice {
    size_t buffer; /**< The buffer's number. */
    size_t offset; /**< In bytes. */
    size_t size;   /**< In bytes. */
    weir_shape shape;
} weir_shaped_slice;

/** Bytes that a thunk may touch, for any values of its indices. */
typedef struct weir_thunk_use {
    size_t buffer; /**< The buffer's number. */
    weir_access access;
    weir_view view; /**< The bytes, as a view with no buffer. */
} weir_thunk_use;

/** The byte offsets of a dynamic memcpy within its source and its destination. */
typedef struct weir_offsets {
    /** Whether entry i is for iteration i of the innermost loop. If not, entry 0 always holds. */
    bool depends_on_loop;
    const int64_t *src;
    size_t src_count;
    const int64_t *dst;
    size_t dst_count;
} weir_offsets;

/** Adds a reference and returns `plan`. */
WEIR_API weir_plan *weir_plan_retain(weir_plan *plan);

/** Drops a reference. What was prepared from the plan stays usable. */
WEIR_API void weir_plan_release(weir_plan *plan);

/** Returns the number of buffers, of all roles. */
WEIR_API size_t weir_plan_buffer_count(const weir_plan *plan);

/** Describes a buffer. The caller sets `out_info->struct_size`. */
WEIR_API weir_status weir_plan_describe_buffer(const weir_plan *plan, size_t buffer,
                                               weir_plan_buffer_info *out_info);

/** Returns the numbers of the buffers that hold the plan's results, and gives their count. They are
 * its outputs and in-outs, in the order of a module's result, or else of their numbers. */
WEIR_API const size_t *weir_plan_results(const weir_plan *plan, size_t *out_count);

/** Returns the number of parameters. */
WEIR_API size_t weir_plan_parameter_count(const weir_plan *plan);

/** Describes a parameter. The caller sets `out_info->struct_size`. */
WEIR_API weir_status weir_plan_describe_parameter(const weir_plan *plan, size_t parameter,
                                                  weir_plan_parameter_info *out_info);

/** Returns the sequence that holds all other thunks. */
WEIR_API const weir_thunk *weir_plan_root(const weir_plan *plan);

/** Describes a thunk. The caller sets `out_info->struct_size`. */
WEIR_API weir_status weir_thunk_describe(const weir_thunk *thunk, weir_thunk_info *out_info);

/** Returns a child, or NULL past the last. */
WEIR_API const weir_thunk *weir_thunk_child(const weir_thunk *thunk, size_t index);

/** Gives the array that a copy reads from: the one that its offsets count within. */
WEIR_API weir_status weir_thunk_source(const weir_thunk *thunk, weir_shaped_slice *out_slice);

/** Gives the array that a copy, fill or store writes to. */
WEIR_API weir_status weir_thunk_destination(const weir_thunk *thunk, weir_shaped_slice *out_slice);

/** Lists what a thunk and its children read and write, loads of indices included. The caller frees
 * the list with weir_free(). */
WEIR_API weir_status weir_thunk_uses(const weir_thunk *thunk, weir_thunk_use **out_uses,
                                     size_t *out_count);

/** Resolves the offsets of a copy or a dynamic memcpy to a table, which the caller frees with
 * weir_free(). It is WEIR_FAILED_PRECONDITION if they follow anything but an innermost loop with a
 * constant trip count, and WEIR_LIMIT_EXCEEDED if the table would be too long. */
WEIR_API weir_status weir_thunk_offsets(const weir_thunk *thunk, weir_offsets **out_offsets);

/** Returns whether two tables are the same in every field and entry. */
WEIR_API bool weir_offsets_equal(const weir_offsets *a, const weir_offsets *b);

#ifdef __cplusplus
}
#endif

#endif
