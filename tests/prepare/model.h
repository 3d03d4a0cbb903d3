/*
 * A plan as plain data, which knows nothing of the library's insides. A seed gives a model; a model
 * gives a plan through the public builder, and the right bytes through a naive interpreter.
 */
#ifndef WEIR_TESTS_PREPARE_MODEL_H
#define WEIR_TESTS_PREPARE_MODEL_H

#include <weir/builder.h>
#include <weir/executable.h>

enum {
    MODEL_MAX_BUFFERS = 24,
    MODEL_MAX_TERMS = 2048,
    MODEL_MAX_NODES = 128,
    MODEL_MAX_DEPTH = 3, /* Of loops. */
    MODEL_PARAMETERS = 2,
    MODEL_MAX_PARAMETER = 9,
    MODEL_TABLE_SIZE = 8
};

typedef enum term_kind {
    TERM_CONSTANT,  /* a */
    TERM_PARAMETER, /* Number a. */
    TERM_COUNTER,   /* Of depth a. */
    TERM_ITEM,
    TERM_AFFINE, /* x * a + b */
    TERM_MODULO, /* x modulo a */
    TERM_DIVIDE, /* x / a */
    TERM_ADD,
    TERM_MINIMUM,
    TERM_LESS,
    TERM_SELECT, /* x ? y : a */
    TERM_TABLE,  /* table[x] */
    TERM_LOAD    /* Element x of buffer a. */
} term_kind;

/* An index of 64 bits. */
typedef struct model_term {
    term_kind kind;
    const struct model_term *x;
    const struct model_term *y;
    int64_t a;
    int64_t b;
    int64_t table[MODEL_TABLE_SIZE];
} model_term;

typedef struct model_buffer {
    weir_role role;
    weir_memory memory;
    int64_t rows;
    int64_t columns;
    bool may_overlap;
    bool is_operand; /* Of a call, so its memory must be as declared. */
} model_buffer;

/* A window of a buffer, with its node's shape. */
typedef struct model_slice {
    int buffer;
    const model_term *row;
    const model_term *column;
    bool flat;       /* The buffer is one long row. */
    bool transposed; /* The window has the other shape. */
    bool reversed;   /* Along the node's columns. */
    bool repeated;   /* The window is one row, for all. */
} model_slice;

typedef enum node_kind {
    NODE_COPY,
    NODE_FILL,
    NODE_STORE,
    NODE_LAUNCH,   /* Adds `value` to each byte of `dst`. */
    NODE_CALLBACK, /* Adds that, the counters and the number of callbacks before it. */
    NODE_FOREIGN,  /* Copies; then swaps the first element of `dst` with one that calls share. */
    NODE_LOOP,     /* `bodies[0]`, `value` times. */
    NODE_WHILE,    /* `bodies[0]` is the condition; goes on while the counter is below `value`. */
    NODE_BRANCH,
    NODE_ASYNC
} node_kind;

typedef struct model_node {
    node_kind kind;
    const struct model_node *next;
    const struct model_node *bodies[3];
    int body_count;
    int64_t rows;
    int64_t columns;
    model_slice dst;
    model_slice src;
    const model_term *value;
    const model_term *items; /* Their count, or NULL. */
    const model_term *when;
    bool unique;
    unsigned char pattern[8];
    uint32_t stream;
    bool pinned;
} model_node;

typedef struct model {
    weir_type type; /* Of all buffers: a signed integer. */
    int64_t element_size;
    int buffer_count;
    model_buffer buffers[MODEL_MAX_BUFFERS];
    const model_node *first;
    model_term terms[MODEL_MAX_TERMS];
    model_node nodes[MODEL_MAX_NODES];
} model;

/* What a model may have beside moves and control flow. */
enum {
    MODEL_CALLS = 1 << 0,    /* Foreign calls and host callbacks. */
    MODEL_LAUNCHES = 1 << 1, /* Of a host kernel. */
    MODEL_STREAMS = 1 << 2   /* Numbers, pins and asynchronous pairs. */
};

/* The caller frees it. */
model *model_generate(uint64_t seed, unsigned features);

static inline size_t model_buffer_size(const model *plan, int buffer)
{
    return (size_t)(plan->buffers[buffer].rows * plan->buffers[buffer].columns *
                    plan->element_size);
}

/* The bytes of a constant. */
void model_constant(const model *plan, int buffer, unsigned char *out_bytes);

/* Its calls have no targets; model_resolve() finds them. It fails the running test on an error. */
weir_plan *model_build(const model *plan);

/* What a run's user pointer must point to: what calls share beyond their operands. */
typedef struct model_shared {
    weir_buffer *element; /* Twice the size of one, with the element first. */
    unsigned callbacks;
} model_shared;

/* A weir_resolve_fn. `user` is the address of a kernel, NULL at first, that the caller releases. */
weir_status model_resolve(void *user, weir_device *device, weir_thunk_kind kind, const char *name,
                          const void *payload, size_t payload_size, weir_target *out_target);

/* A byte, or this. It is what scratch holds at first, and what is copied from there. */
enum {
    MODEL_UNDEFINED = -1
};

/* Runs a model on the memory of each bound buffer, with a shared element of zeros. False if an
 * index was undefined, and so the result is. */
bool model_interpret(const model *plan, int16_t *const *bound, const int64_t *parameters);

#endif
