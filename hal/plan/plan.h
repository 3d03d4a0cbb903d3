/*
 * A plan as the library sees it. Only the builder makes one, and it checks all that running relies
 * on: slices lie within their buffers for any values of their indices, no destination overlaps
 * itself or is read-only, and each counter and item is used only where it has a value.
 */
#ifndef WEIR_PLAN_PLAN_H
#define WEIR_PLAN_PLAN_H

#include "hal/base/arena.h"
#include "hal/base/thread.h"
#include "hal/plan/index/expression.h"

#include <weir/builder.h>

enum {
    WR_MAX_NESTING = 256, /* Of begun thunks. It bounds every recursion over a plan. */
    WR_MAX_SLICE_TERMS = 64,
    WR_MAX_STREAM_ID = 1 << 16,
    WR_MAX_OPERANDS = 1 << 16,
    WR_MAX_ELEMENT_SIZE = 16
};

typedef struct wr_plan_buffer {
    const char *name;
    weir_role role;
    weir_memory memory;
    uint64_t flags;
    int64_t size;
    uint32_t whole;                 /* The slice that is all of it. */
    const uint32_t *minor_to_major; /* NULL for row-major. */
    const void *data;               /* Of a constant. */
    bool written;                   /* By some thunk. */
} wr_plan_buffer;

typedef struct wr_parameter {
    const char *name;
    wr_index index; /* Its range is the one that was declared. */
} wr_parameter;

/* `clamp(index, 0, limit) * stride` bytes. */
typedef struct wr_term {
    wr_index index;
    wr_index clamped; /* An s64, never constant. */
    int64_t limit;
    int64_t stride;
} wr_term;

/* A strided array whose first element is at `offset` plus its terms. */
typedef struct wr_slice {
    uint32_t buffer;
    weir_type type;
    uint32_t rank;
    uint32_t term_count;
    const int64_t *shape;
    const int64_t *strides;
    const wr_term *terms;
    int64_t offset;
    wr_index position; /* That sum, as an s64. */
    wr_index counter;  /* The deepest in any term's index, even one that the sum has lost. */
    wr_index item;     /* Likewise. */
} wr_slice;

/* A copy of any kind, a fill or a store. Slices are given by number; 0 is none. */
typedef struct wr_move_thunk {
    uint32_t dst;
    uint32_t src;
    uint32_t dst_array; /* The dense, fixed slices that the two lie within. */
    uint32_t src_array;
    wr_index value; /* Of a store. Its low bytes are the element. */
    wr_index item;  /* If indexed. Its node's value is the count, an s64 that is not negative. */
    wr_index when;  /* If conditional: a pred. */
    bool unique;
    unsigned char pattern[WR_MAX_ELEMENT_SIZE]; /* Of a fill. */
    const weir_offsets *table;                  /* If it was built from one. */
} wr_move_thunk;

/* A loop has either a trip count, and then its condition is empty, or a test. */
typedef struct wr_loop_thunk {
    wr_index counter;
    wr_index trip_count; /* An s64 that is not negative. */
    wr_index test;       /* A pred. */
} wr_loop_thunk;

typedef struct wr_conditional_thunk {
    wr_index selector; /* As it was given. */
    wr_index branch;   /* The number of the child that runs, an s64 that is in range. */
} wr_conditional_thunk;

enum {
    WR_LOOP_CONDITION = 0,
    WR_LOOP_BODY = 1
};

struct weir_thunk {
    const weir_plan *plan;
    weir_thunk_kind kind;
    uint32_t stream;
    bool pinned;
    uint32_t loop_depth;    /* The loops around it. */
    const weir_thunk *loop; /* The innermost of them, or NULL. */
    int64_t id;
    const char *annotation;
    const weir_thunk *const *children;
    size_t child_count;
    union {
        wr_move_thunk move;
        wr_loop_thunk repeat;
        wr_conditional_thunk conditional;
        /* Owned by the plan, with every default filled in and a grid of s64s that fit 32 bits. */
        const weir_call_options *call;
        const weir_thunk *start; /* Of an async done. */
    };
};

struct weir_plan {
    wr_references references;
    wr_arena arena;
    wr_indices indices;
    WR_ARRAY(wr_plan_buffer) buffers;
    WR_ARRAY(wr_parameter) parameters;
    WR_ARRAY(wr_slice) slices; /* Entry 0 is not used. */
    WR_ARRAY(size_t) results;
    WR_ARRAY(weir_target) targets; /* To release. */
    const weir_thunk *root;
};

/* While the plan is being built, valid until the next slice is made. */
static inline const wr_slice *wr_plan_slice(const weir_plan *plan, uint32_t slice)
{
    return &plan->slices.items[slice];
}

static inline bool wr_role_is_bound(weir_role role)
{
    return role <= WEIR_ROLE_IN_OUT;
}

static inline bool wr_thunk_is_copy(const weir_thunk *thunk)
{
    return thunk->kind >= WEIR_THUNK_COPY && thunk->kind <= WEIR_THUNK_INDEXED_COPY;
}

static inline bool wr_thunk_is_move(const weir_thunk *thunk)
{
    return thunk->kind >= WEIR_THUNK_COPY && thunk->kind <= WEIR_THUNK_STORE;
}

static inline bool wr_thunk_is_call(const weir_thunk *thunk)
{
    return thunk->kind >= WEIR_THUNK_LAUNCH && thunk->kind <= WEIR_THUNK_HOST_CALLBACK;
}

/* Such as "dynamic memcpy". */
const char *wr_thunk_kind_name(weir_thunk_kind kind);

/* Puts "thunk 7 (its annotation): " before the thread's cause, and returns `status`. */
weir_status wr_fail_in_thunk(weir_status status, const weir_thunk *thunk);

/* The bytes in a slice's elements. */
int64_t wr_slice_size(const wr_slice *slice);

weir_shape wr_slice_shape(const wr_slice *slice);

/* Whether its elements follow each other in row-major order. */
bool wr_slice_is_contiguous(const wr_slice *slice);

/* Whether two arrays of one shape have the same strides. Axes of one entry do not count. */
bool wr_same_strides(uint32_t rank, const int64_t *shape, const int64_t *a, const int64_t *b);

/* The slice itself if it is contiguous and at a fixed offset, else the whole of its buffer. */
uint32_t wr_slice_array(const weir_plan *plan, uint32_t number);

/* Gives back a target's kernel and its user pointer. */
void wr_target_release(const weir_target *target);

#endif
