/* Protocol Buffers' wire format, between bytes and plain structs that a schema describes. */
#ifndef WEIR_PLAN_WIRE_PROTOBUF_H
#define WEIR_PLAN_WIRE_PROTOBUF_H

#include "hal/base/arena.h"

#include <weir/status.h>

enum {
    WR_PB_MAX_DEPTH = 800,
    /* A byte or two can decode to a hundred, so these bound the time and memory of reading. */
    WR_PB_MAX_MESSAGES = 1 << 23,
    WR_PB_MAX_INTEGERS = 1 << 26, /* In all lists. */
    WR_PB_MAX_BYTES = INT32_MAX   /* Protobuf's own limit. */
};

/* How a field is kept in its struct. Zero is an absent field of every kind. */
typedef enum wr_pb_kind {
    WR_PB_INTEGER,  /* int64_t, for every kind of varint. */
    WR_PB_OPTIONAL, /* wr_pb_optional */
    WR_PB_INTEGERS, /* wr_pb_integers */
    WR_PB_BYTES,    /* wr_pb_bytes */
    WR_PB_MESSAGE,  /* A pointer to its struct. */
    WR_PB_MESSAGES, /* wr_pb_messages */
    WR_PB_CHOICE    /* wr_pb_choice, shared by the members of a oneof. */
} wr_pb_kind;

typedef struct wr_pb_optional {
    bool present;
    int64_t value;
} wr_pb_optional;

typedef struct wr_pb_integers {
    const int64_t *items;
    size_t count;
    size_t capacity;
} wr_pb_integers;

typedef struct wr_pb_bytes {
    const void *data; /* Decoded, it points into the input. */
    size_t size;
} wr_pb_bytes;

typedef struct wr_pb_messages {
    void **items;
    size_t count;
    size_t capacity;
} wr_pb_messages;

typedef struct wr_pb_choice {
    uint32_t number; /* Of the member that is set. */
    void *message;
} wr_pb_choice;

typedef struct wr_pb_field {
    uint32_t number;
    wr_pb_kind kind;
    size_t offset;
    const struct wr_pb_schema *message;
} wr_pb_field;

typedef struct wr_pb_schema {
    const char *name;
    size_t size;
    const wr_pb_field *fields; /* By rising number. */
    size_t field_count;
} wr_pb_schema;

/*
 * Reads bytes into a zeroed struct, with what it points to in `arena`. As protobuf requires, fields
 * may come in any order and packed or not, a later value wins, the parts of a message merge, and
 * unknown fields are skipped. What was read before a failure stays in the struct.
 */
weir_status wr_pb_decode(const wr_pb_schema *schema, const void *bytes, size_t size,
                         wr_arena *arena, void *message);

/* Writes a struct as Google's encoder would. The caller frees the bytes. */
weir_status wr_pb_encode(const wr_pb_schema *schema, const void *message, void **out_bytes,
                         size_t *out_size);

weir_status wr_pb_append_integer(wr_arena *arena, wr_pb_integers *list, int64_t value);

/* Appends a zeroed message of `size` bytes and returns it, or NULL without memory. */
void *wr_pb_append_message(wr_arena *arena, wr_pb_messages *list, size_t size);

/* The low three bits of a field's tag. */
enum {
    WR_PB_WIRE_VARINT = 0,
    WR_PB_WIRE_FIXED64 = 1,
    WR_PB_WIRE_LENGTH = 2,
    WR_PB_WIRE_GROUP_START = 3,
    WR_PB_WIRE_GROUP_END = 4,
    WR_PB_WIRE_FIXED32 = 5
};

#endif
