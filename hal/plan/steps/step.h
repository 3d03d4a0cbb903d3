/*
 * The prepared form of a plan. A step is one launch of moves, one call, a loop or a branch; steps
 * form a tree over numbered storage. Translation makes the tree, fusion and scheduling rewrite it,
 * and compiling adds what a run needs. After that it never changes.
 */
#ifndef WEIR_PLAN_STEPS_STEP_H
#define WEIR_PLAN_STEPS_STEP_H

#include "hal/base/error.h"
#include "hal/copy/move_list.h"
#include "hal/plan/plan.h"

#include <weir/event.h>
#include <weir/executable.h>

enum {
    WR_MAX_RUN_STREAMS = 16,
    WR_MAX_COPIES = 8,
    WR_MAX_LISTED = 1 << 20, /* Items whose offsets are worked out one by one. */
    WR_FEW_LISTED = 1 << 14, /* So few items that they are listed even if little is gained. */
    WR_MAX_GUARDED =
        1 << 20 /* Items launched under a condition, if their count is on the device. */
};

/* A flag beside WEIR_PREPARE_*: rewrite no index, since that could take it past a limit. */
#define WR_PREPARE_INDICES_AS_WRITTEN (UINT64_C(1) << 63)

/* Of a buffer or a heap. No memory is this large, and a few such sizes add up without overflow. */
#define WR_MAX_STORAGE_SIZE (INT64_C(1) << 56)

typedef struct wr_step wr_step;

/* Memory that is not bound is part of one of these allocations. */
typedef enum wr_heap_kind {
    WR_HEAP_SCRATCH,
    WR_HEAP_PINNED_SCRATCH,
    WR_HEAP_CONSTANTS,
    WR_HEAP_PINNED_CONSTANTS,
    WR_HEAP_COUNT
} wr_heap_kind;

/* Steps that run in order. */
typedef struct wr_sequence {
    wr_step *first;
    wr_step *last;
    wr_step *parent; /* NULL for the root. */
    uint32_t depth;  /* The loops around it. */
    bool spread;     /* Its steps run on their own streams, and not on that of the parent. */
    bool forks;      /* A step on another stream waits for the start of the sequence. */
    uint32_t joins;  /* A bit for each stream that stream 0 waits for at its exit. */
} wr_sequence;

/* One of the plan's buffers, under the same number, or one that preparing added. */
typedef struct wr_plan_storage {
    const char *name;
    weir_role role;
    weir_memory memory;
    int64_t size;
    const void *data;
    bool may_overlap;
    bool written;
    bool accumulated; /* A launch of items accumulates in it. */
    bool needs_device_address;
    bool needs_host_address;

    /* Of scratch; see wr_find_lifetimes(). */
    const wr_sequence *home; /* The innermost sequence around all its uses, or NULL. */
    bool carried;            /* It may hold something from one pass through `home` to the next. */
    uint64_t born; /* The numbers of the first and the last step during which it is alive. */
    uint64_t dies;

    /* Where its bytes are. Iteration i of the loop around `home` uses copy `i % copies`. */
    uint32_t binding; /* If a run binds it. Otherwise it is in `heap`. */
    wr_heap_kind heap;
    int64_t offset;
    uint32_t copies;
    int64_t pitch;
} wr_plan_storage;

/* One side of a move. The position is in bytes from the start of the storage. */
typedef struct wr_block_location {
    uint32_t storage;
    wr_index position;
    const int64_t *strides;
} wr_block_location;

/* A strided block to copy, fill or store, whose offsets are still expressions. Compiling turns it
 * into a task of the copy engine. */
typedef struct wr_symbolic_move {
    struct wr_symbolic_move *next;
    const weir_thunk *thunk;
    const char *note; /* How it was fused, or NULL. */
    weir_descriptor_kind kind;
    weir_descriptor_order order;
    unsigned flags;
    uint32_t element_size;
    uint32_t rank;
    const int64_t *shape;
    wr_block_location dst;
    wr_block_location src; /* Of a copy. */
    const unsigned char *pattern;
    wr_index value;
    wr_index when;         /* A pred, or none. */
    wr_index item;         /* A variable that takes each value below `count`, or none. */
    wr_index count;        /* With an item. */
    bool accumulates;      /* See accumulation.h. */
    bool reads_count_back; /* A count with loads is read back, never made a condition. */
} wr_symbolic_move;

/* The stream that a thunk asks for. */
typedef struct wr_stream_request {
    uint32_t number; /* In the plan's numbering, which is not the run's. */
    bool pinned;
    bool asynchronous;
} wr_stream_request;

/* A wait for an event of another stream. */
typedef struct wr_wait {
    const wr_step *step; /* Records the event. NULL is the start of the sequence, in iteration 0. */
    uint32_t stream;
    uint32_t back;     /* 1 for the stream's latest record, 2 for the one before, and so on. */
    uint32_t distance; /* In iterations. It is skipped while there was no such iteration. */
} wr_wait;

typedef enum wr_step_kind {
    WR_STEP_MOVES, /* Moves that do not depend on each other. */
    WR_STEP_CALL,  /* A launch, a foreign call or a host callback. */
    WR_STEP_LOOP,  /* One body, `control` times. */
    WR_STEP_WHILE, /* A condition, and a body while `control` holds. */
    WR_STEP_BRANCH /* The body whose number is `control`. */
} wr_step_kind;

struct wr_step {
    wr_step *next;
    wr_step *previous;
    wr_sequence *sequence;
    wr_step_kind kind;
    const weir_thunk *thunk;
    const char *note; /* Why it was not fused, or NULL. */
    wr_stream_request request;
    wr_symbolic_move *moves;
    wr_index control;
    wr_index counter;
    wr_sequence *bodies;
    size_t body_count;

    /* Its steps, and itself, have the numbers from `number` to `last_number`. */
    uint64_t number;
    uint64_t last_number;

    /* Where and when it runs. Stream 0 of a run is the caller's. */
    uint32_t stream;
    bool fences; /* It uses several streams, which join before it and fork after it. */
    bool records;
    uint32_t wait_count;
    wr_wait *waits;

    union {
        const struct wr_batch *batch;
        const struct wr_call_site *site;
        const struct wr_formula *formula; /* Of `control`. */
    };
};

/* A thunk that takes no part in a run. */
typedef struct wr_omission {
    const weir_thunk *thunk;
    const char *reason;
} wr_omission;

typedef enum wr_stream_purpose {
    WR_STREAM_NUMBERED, /* By the plan. Number 0 is the caller's stream. */
    WR_STREAM_UPLOADS,
    WR_STREAM_DOWNLOADS,
    WR_STREAM_CALLBACKS,
    WR_STREAM_ASYNCHRONOUS
} wr_stream_purpose;

/* What a stream is for, and which of a run's events it cycles through. */
typedef struct wr_planned_stream {
    wr_stream_purpose purpose;
    uint32_t number;
    uint32_t first_event;
    uint32_t event_count;
} wr_planned_stream;

struct weir_executable {
    wr_references references;
    weir_plan *plan;
    weir_device *device;
    uint64_t flags;
    uint32_t copies;
    bool copies_asked; /* The caller chose `copies`. Otherwise it is an upper bound. */
    weir_copy_options copy_options;

    wr_arena arena;
    wr_indices indices; /* The plan's, and more. A pass fails if it leaves a failure here. */
    bool loads_change;  /* Some index loads from storage that the plan writes. */
    WR_ARRAY(wr_plan_storage) storage;
    WR_ARRAY(uint32_t) bound; /* The storage of each binding. */
    wr_sequence root;
    WR_ARRAY(wr_omission) omissions;

    wr_planned_stream streams[WR_MAX_RUN_STREAMS];
    uint32_t stream_count;
    uint32_t event_count;
    /* The events of a run that is over, for the next one to take. Nothing else ever changes. */
    _Atomic(weir_event **) spare_events;

    int64_t heap_sizes[WR_HEAP_COUNT];
    weir_buffer *heaps[WR_HEAP_COUNT]; /* Only those of constants. */
    WR_ARRAY(wr_move_list *) move_lists;
    WR_ARRAY(weir_target) targets;
    uint64_t table_entries;
    double evaluated;    /* Instructions run so far to work offsets out ahead. */
    uint64_t total_work; /* Steps and iterations in a run, or 0 if that varies. */
    bool blocks;         /* A run may wait for device data. */
};

static inline const wr_node *wr_node_of(const weir_executable *executable, wr_index index)
{
    return wr_index_node(&executable->indices, index);
}

static inline bool wr_uses_load(const weir_executable *executable, wr_index index)
{
    return index != WR_NO_INDEX && wr_node_of(executable, index)->uses_load;
}

static inline wr_plan_storage *wr_storage_of(const weir_executable *executable, uint32_t storage)
{
    return &executable->storage.items[storage];
}

/* Whether launches load indices where they are. If not, the host must wait for them. */
bool wr_loads_in_place(const weir_executable *executable);

/* A zeroed step, with `body_count` empty bodies, that is to stand within `depth` loops. */
wr_step *wr_step_create(weir_executable *executable, wr_step_kind kind, const weir_thunk *thunk,
                        uint32_t depth, size_t body_count);

/* Puts a step before `next`, or last if that is NULL. */
void wr_sequence_insert(wr_sequence *sequence, wr_step *next, wr_step *step);

/* Its own links stay, so a walk can go on from it. */
void wr_step_unlink(wr_step *step);

/* Moves all steps of `from` to before `next`, or to the end if that is NULL. */
void wr_sequence_splice(wr_sequence *sequence, wr_step *next, wr_sequence *from);

/* Appends a step of one move, which is copied. A condition that the host can decide becomes a
 * branch, and a count in device memory a condition if it has a low enough bound. */
weir_status wr_sequence_add_move(weir_executable *executable, wr_sequence *sequence,
                                 const wr_symbolic_move *move, wr_stream_request request);

/* The step after `step` in a walk that takes each step before those within it, or NULL. */
wr_step *wr_step_following(const wr_step *step);

/* Likewise for sequences, from the root. */
wr_sequence *wr_sequence_following(const wr_sequence *sequence);

/* Sets `number` and `last_number`, from 1. */
void wr_steps_number(weir_executable *executable);

typedef struct wr_stream_label {
    char text[40];
} wr_stream_label;

/* For people: `wr_planned_stream_name(stream).text`. */
wr_stream_label wr_planned_stream_name(wr_planned_stream stream);

/* Releases the `event_count` events of a run, and frees the array. It and they may be NULL. */
void wr_events_free(const weir_executable *executable, weir_event **events);

/* Notes, for the explanation, that a thunk was left out. */
weir_status wr_omit(weir_executable *executable, const weir_thunk *thunk, const char *reason);

/* Takes from the allowance for working offsets out ahead, which is never required. False if too
 * little is left. */
bool wr_budget_evaluate(weir_executable *executable, double instructions);

/* The bytes that one item writes. */
int64_t wr_move_size(const wr_symbolic_move *move);

/* Whether each item writes one element. Its indices are then worked out once, before it writes. */
static inline bool wr_move_is_scalar(const wr_symbolic_move *move)
{
    return wr_move_size(move) == move->element_size;
}

/* The axis with the longest or the shortest steps in the destination, among those with several
 * entries; or the rank, if there is none. */
uint32_t wr_move_axis(const wr_symbolic_move *move, bool longest);

/* The most items that it can have. */
int64_t wr_move_max_count(const weir_executable *executable, const wr_symbolic_move *move);

/* Gives a move a new item, which counts up to `count`. */
void wr_move_set_count(wr_indices *pool, wr_symbolic_move *move, wr_index count);

/* Which way bytes go, by the memory that the plan declares. */
typedef enum wr_direction {
    WR_DIRECTION_LOCAL,
    WR_DIRECTION_UP,  /* From the host's memory. */
    WR_DIRECTION_DOWN /* To it, from elsewhere. */
} wr_direction;

wr_direction wr_move_direction(const weir_executable *executable, const wr_symbolic_move *move);

/* `a && b`, where either may be none. */
wr_index wr_both(wr_indices *pool, wr_index a, wr_index b);

/* Replaces nodes in all of a move's indices, as wr_index_substitute() does. */
void wr_move_substitute(wr_indices *pool, wr_symbolic_move *move, const wr_index *from,
                        const wr_index *to, size_t count);

#endif
