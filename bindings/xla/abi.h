/*
 * The part of XLA's foreign function interface (FFI) that weir uses, as of version 0.3.
 * tests/jax/abi.c compares all this with the header that jaxlib ships.
 */
#ifndef WEIR_XLA_ABI_H
#define WEIR_XLA_ABI_H

#include <stddef.h>
#include <stdint.h>

enum {
    WR_XLA_MAJOR = 0,
    WR_XLA_MINOR = 3,
    WR_XLA_METADATA_EXTENSION = 1,
    WR_XLA_STRING_ATTRIBUTE = 4,
    WR_XLA_INVALID_ARGUMENT = 3,
    WR_XLA_RESOURCE_EXHAUSTED = 8,
    WR_XLA_INTERNAL = 13
};

typedef struct wr_xla_extension {
    size_t struct_size;
    int type;
    struct wr_xla_extension *next;
} wr_xla_extension;

/* How most structs begin. */
typedef struct wr_xla_head {
    size_t struct_size;
    wr_xla_extension *extensions;
} wr_xla_head;

typedef struct wr_xla_version {
    wr_xla_head head;
    int major;
    int minor;
} wr_xla_version;

/* What a handler says of itself when it is registered. */
typedef struct wr_xla_metadata {
    size_t struct_size;
    wr_xla_version version;
    uint32_t traits;
} wr_xla_metadata;

typedef struct wr_xla_metadata_extension {
    wr_xla_extension base;
    wr_xla_metadata *metadata;
} wr_xla_metadata_extension;

/* It has no terminator. */
typedef struct wr_xla_string {
    const char *text;
    size_t size;
} wr_xla_string;

typedef struct wr_xla_array {
    wr_xla_head head;
    int type;
    void *data;
    int64_t rank;
    int64_t *dimensions;
} wr_xla_array;

/* A call's operands, or its results. */
typedef struct wr_xla_arrays {
    wr_xla_head head;
    int64_t count;
    int *kinds;
    wr_xla_array **items;
} wr_xla_arrays;

typedef struct wr_xla_attributes {
    wr_xla_head head;
    int64_t count;
    int *kinds;
    wr_xla_string **names;
    void **values;
} wr_xla_attributes;

typedef struct wr_xla_error_args {
    wr_xla_head head;
    const char *message;
    int code;
} wr_xla_error_args;

typedef struct wr_xla_stream_args {
    wr_xla_head head;
    void *context;
    void *stream;
} wr_xla_stream_args;

typedef struct wr_xla_ordinal_args {
    wr_xla_head head;
    void *context;
    int32_t ordinal;
} wr_xla_ordinal_args;

/* XLA's functions. Each returns an error, which a handler may return in turn, or NULL. */
typedef struct wr_xla_api {
    wr_xla_head head;
    wr_xla_version version;
    const void *internal;
    void *(*create_error)(wr_xla_error_args *args);
    void (*unused_1_to_3[3])(void);
    void *(*get_stream)(wr_xla_stream_args *args);
    void (*unused_5_to_16[12])(void);
    void *(*get_ordinal)(wr_xla_ordinal_args *args);
} wr_xla_api;

/* One call of a handler. */
typedef struct wr_xla_frame {
    wr_xla_head head;
    const wr_xla_api *api;
    void *context;
    int stage;
    wr_xla_arrays operands;
    wr_xla_arrays results;
    wr_xla_attributes attributes;
} wr_xla_frame;

#endif
