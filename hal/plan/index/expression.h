/*
 * Index expressions, as a pool of shared nodes. Equal expressions are one node, a node's operands
 * come before it, and each is simplified by what is known of its operands' ranges as it is made.
 *
 * A constructor that fails records the cause, sets the pool's status, and returns WR_NO_INDEX.
 * Given WR_NO_INDEX it returns that, so only the last result of a nest needs a check.
 */
#ifndef WEIR_PLAN_INDEX_EXPRESSION_H
#define WEIR_PLAN_INDEX_EXPRESSION_H

#include "hal/base/map.h"
#include "hal/base/memory.h"

#include <weir/index_program.h>

typedef uint32_t wr_index;

enum {
    WR_NO_INDEX = 0,
    WR_MAX_INDEX_DEPTH = 1024, /* Bounds every recursion over an expression. */
    WR_MAX_INDEX_NODES = 1 << 22,
    WR_MAX_TABLE_ENTRIES = 1 << 24,
    WR_MAX_LOOP_DEPTH = 64
};

/* A node's opcode is a weir_operator, one of these, or a WEIR_OPCODE_* other than SCALAR. */
enum {
    WR_OPCODE_PARAMETER = 80,
    WR_OPCODE_COUNTER = 81,
    WR_OPCODE_TABLE = 82
};

/* Bounds on a register's value, as a signed number. A u64 that may be large has all of them. */
typedef struct wr_range {
    int64_t low;
    int64_t high;
} wr_range;

typedef struct wr_node {
    uint8_t opcode;
    weir_type type;
    /* A load's first is its offset in the buffer, in bytes; a table's is its position. */
    wr_index operands[3];
    /*
     * A constant's value, a parameter's or a table's number, a counter's depth (0 is outermost), an
     * item's count as a wr_index, or the number of the slice that a load reads.
     */
    int64_t value;

    /* The rest follows from the above. */
    wr_range range;
    bool exact; /* The operation never wraps, so the laws of the integers hold for it. */
    bool uses_parameter;
    bool uses_load;
    uint16_t depth;
    uint32_t cost;    /* Its size as a tree, saturated: a bound on its instructions. */
    uint64_t loops;   /* A bit for the depth of each counter in it. */
    wr_index counter; /* The deepest of those, if any. */
    wr_index item;    /* The item in it, if any. */
} wr_node;

typedef struct wr_table {
    const int64_t *entries; /* Borrowed: they outlive the pool. */
    size_t count;
    wr_range range;
    bool even; /* Each entry is the same step from the one before. */
} wr_table;

/* Zero is an empty pool. */
typedef struct wr_indices {
    WR_ARRAY(wr_node) nodes;
    WR_ARRAY(wr_table) tables;
    wr_map known;
    weir_status status; /* Of the latest constructor that failed. */
} wr_indices;

/* Valid until the next node is made. */
static inline const wr_node *wr_index_node(const wr_indices *pool, wr_index index)
{
    return &pool->nodes.items[index];
}

/* Whether the index has one value only, which it then gives. `out_value` may be NULL. */
bool wr_index_is_constant(const wr_indices *pool, wr_index index, int64_t *out_value);

/* Copies a pool into an empty one, with the same numbers. Free the copy even after a failure. */
weir_status wr_indices_clone(const wr_indices *pool, wr_indices *copy);
void wr_indices_free(wr_indices *pool);

/* The bits of an integer type in a register: 1 for WEIR_PRED. */
unsigned wr_index_bits(weir_type type);

/* Whether a chain of it gives the same result for its operands in any order. */
static inline bool wr_operator_is_associative(unsigned op)
{
    return op == WEIR_OP_ADD || op == WEIR_OP_MULTIPLY ||
           (op >= WEIR_OP_MINIMUM && op <= WEIR_OP_XOR);
}

/* `value` is wrapped to `type`. */
wr_index wr_index_constant(wr_indices *pool, weir_type type, int64_t value);

/* A new parameter, counter or item of type s64, unlike any other. */
wr_index wr_index_variable(wr_indices *pool, unsigned opcode, int64_t value, wr_range range);

wr_index wr_index_convert(wr_indices *pool, wr_index x, weir_type type);
wr_index wr_index_unary(wr_indices *pool, weir_operator op, wr_index x);
wr_index wr_index_binary(wr_indices *pool, weir_operator op, wr_index x, wr_index y);
wr_index wr_index_select(wr_indices *pool, wr_index condition, wr_index if_true, wr_index if_false);

/* `x op value`, in the type of `x`. */
wr_index wr_index_with(wr_indices *pool, weir_operator op, wr_index x, int64_t value);

/* `x`, of any integer type, as an s64 within [0, limit]. */
wr_index wr_index_clamp(wr_indices *pool, wr_index x, int64_t limit);

/* Adds a table, whose number is the count of those before it. */
weir_status wr_indices_add_table(wr_indices *pool, const int64_t *entries, size_t count);

/* Entry `position`, clamped, of a table. For an even table that is arithmetic. */
wr_index wr_index_entry(wr_indices *pool, size_t table, wr_index position);

/* Both of those at once. */
wr_index wr_index_table(wr_indices *pool, const int64_t *entries, size_t count, wr_index position);

/* A load of `type` at byte `offset`, an s64, of the buffer of a plan's slice. */
wr_index wr_index_load(wr_indices *pool, weir_type type, uint32_t slice, wr_index offset);

/* The operation of `index`, which has operands, on others of the same types. */
wr_index wr_index_rebuild(wr_indices *pool, wr_index index, const wr_index operands[3]);

#endif
