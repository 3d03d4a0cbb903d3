/* The messages of weir.proto as structs. That file says what their fields mean. */
#ifndef WEIR_PLAN_WIRE_SCHEMA_H
#define WEIR_PLAN_WIRE_SCHEMA_H

#include "hal/plan/wire/protobuf.h"

enum {
    WR_PB_PINNED_MEMORY_SPACE = 5
};

/* The members of ThunkProto's oneof. */
enum {
    WR_PB_SEQUENTIAL_THUNK = 2,
    WR_PB_COPY_THUNK = 3,
    WR_PB_DEVICE_TO_HOST_THUNK = 4,
    WR_PB_HOST_TO_DEVICE_THUNK = 5,
    WR_PB_CONDITIONAL_THUNK = 6,
    WR_PB_WHILE_THUNK = 7,
    WR_PB_DEVICE_TO_DEVICE_THUNK = 13,
    WR_PB_MEMZERO_THUNK = 19,
    WR_PB_MEMSET32_THUNK = 28,
    WR_PB_DYNAMIC_MEMCPY_THUNK = 48,
    WR_PB_FIRST_OWN_FIELD = 1000,
    WR_PB_MOVE = 1000,
    WR_PB_LOOP = 1001,
    WR_PB_CONDITIONAL = 1002,
    WR_PB_LAUNCH = 1003,
    WR_PB_FOREIGN_CALL = 1004,
    WR_PB_HOST_CALLBACK = 1005,
    WR_PB_ASYNC_START = 1006,
    WR_PB_ASYNC_DONE = 1007
};

/* The members of Definition's. */
enum {
    WR_PB_INDEX = 1,
    WR_PB_SLICE = 2
};

typedef struct wr_pb_layout {
    wr_pb_integers minor_to_major;
    int64_t memory_space;
} wr_pb_layout;

typedef struct wr_pb_shape {
    int64_t element_type;
    wr_pb_integers dimensions;
    wr_pb_layout *layout;
} wr_pb_shape;

typedef struct wr_pb_allocation_slice {
    int64_t offset, size, allocation;
} wr_pb_allocation_slice;

typedef struct wr_pb_shaped_slice {
    wr_pb_allocation_slice *slice;
    wr_pb_shape *shape;
} wr_pb_shaped_slice;

typedef struct wr_pb_offsets {
    int64_t depends_on_loop;
    wr_pb_integers src, dst;
} wr_pb_offsets;

/* CopyThunkProto and, with its offsets, DynamicMemcpyThunkProto. */
typedef struct wr_pb_copy {
    wr_pb_shaped_slice *source, *destination;
    int64_t mem_size;
    wr_pb_offsets *offsets;
} wr_pb_copy;

typedef struct wr_pb_directed_copy {
    wr_pb_copy *copy;
} wr_pb_directed_copy;

typedef struct wr_pb_memzero {
    wr_pb_shaped_slice *destination;
} wr_pb_memzero;

typedef struct wr_pb_memset32 {
    wr_pb_allocation_slice *destination;
    int64_t value;
} wr_pb_memset32;

typedef struct wr_pb_sequence {
    wr_pb_messages thunks;
} wr_pb_sequence;

typedef struct wr_pb_while {
    wr_pb_allocation_slice *condition_result;
    wr_pb_sequence *condition, *body;
    wr_pb_optional trip_count;
} wr_pb_while;

typedef struct wr_pb_xla_conditional {
    wr_pb_shaped_slice *branch_index;
    wr_pb_messages branches;
} wr_pb_xla_conditional;

typedef struct wr_pb_thunk_info {
    wr_pb_bytes annotation;
    int64_t stream, id, pinned;
} wr_pb_thunk_info;

typedef struct wr_pb_thunk {
    wr_pb_thunk_info *info;
    wr_pb_choice impl;
} wr_pb_thunk;

typedef struct wr_pb_move {
    int64_t dst, src, value;
    wr_pb_bytes pattern;
    int64_t item, when, unique, dst_array, src_array;
} wr_pb_move;

typedef struct wr_pb_loop {
    int64_t trip_count, test;
    wr_pb_sequence *condition, *body;
} wr_pb_loop;

typedef struct wr_pb_conditional {
    int64_t selector;
    wr_pb_messages branches;
} wr_pb_conditional;

typedef struct wr_pb_operand {
    int64_t slice, access, index;
    wr_pb_bytes data;
} wr_pb_operand;

typedef struct wr_pb_call {
    wr_pb_bytes name, payload;
    wr_pb_messages operands;
    int64_t independent, shared_bytes;
    wr_pb_integers grid, block, cluster;
} wr_pb_call;

typedef struct wr_pb_async_done {
    int64_t start;
} wr_pb_async_done;

typedef struct wr_pb_index {
    int64_t opcode, type, value;
    wr_pb_integers operands;
} wr_pb_index;

typedef struct wr_pb_term {
    int64_t index, limit, stride;
} wr_pb_term;

typedef struct wr_pb_slice {
    int64_t buffer, type, offset;
    wr_pb_integers shape, strides;
    wr_pb_messages terms;
} wr_pb_slice;

typedef struct wr_pb_definition {
    wr_pb_choice kind;
} wr_pb_definition;

typedef struct wr_pb_table {
    wr_pb_integers entries;
} wr_pb_table;

typedef struct wr_pb_parameter {
    wr_pb_bytes name;
    int64_t min, max;
} wr_pb_parameter;

typedef struct wr_pb_buffer {
    wr_pb_bytes name, data;
    int64_t role, may_overlap;
    wr_pb_shape *shape;
} wr_pb_buffer;

typedef struct wr_pb_plan {
    wr_pb_messages buffers, parameters, tables, definitions;
    wr_pb_integers results;
    wr_pb_sequence *thunks;
} wr_pb_plan;

typedef struct wr_pb_saved_plan {
    wr_pb_bytes magic, plan;
    int64_t version, checksum;
} wr_pb_saved_plan;

extern const wr_pb_schema wr_pb_offsets_schema;
extern const wr_pb_schema wr_pb_thunk_schema;
extern const wr_pb_schema wr_pb_plan_schema;
extern const wr_pb_schema wr_pb_saved_plan_schema;

#endif
