/*
 * Makes messages of a plan, for encoding. They live in the writer's arena, and may point into the
 * plan.
 */
#ifndef WEIR_PLAN_WIRE_WRITER_H
#define WEIR_PLAN_WIRE_WRITER_H

#include "hal/base/error.h"
#include "hal/plan/plan.h"
#include "hal/plan/wire/schema.h"

#include <string.h>

typedef struct wr_wire_writer {
    const weir_plan *plan;
    bool xla_only; /* A lone thunk, which has no definitions to refer to. */
    wr_arena arena;
    wr_pb_plan message;
    wr_map indices;                   /* The definition of each index that has one. */
    wr_map slices;                    /* Likewise. */
    wr_map tables;                    /* The saved number of each table. */
    wr_map starts;                    /* The number of each async start, by its address. */
    int64_t tabulated;                /* Iterations whose offsets were written out. */
    WR_ARRAY(weir_offsets *) offsets; /* Those tables, which messages point into. */
} wr_wire_writer;

/* Points `pointer` at a new, zeroed message, or returns from the calling function. */
#define WR_NEW_MESSAGE(writer, pointer)                                                            \
    do {                                                                                           \
        (pointer) = wr_arena_allocate(&(writer)->arena, 1, sizeof *(pointer));                     \
        if (!(pointer))                                                                            \
            return WEIR_OUT_OF_MEMORY;                                                             \
    } while (0)

/* The same for one that is appended to a list. */
#define WR_ADD_MESSAGE(writer, list, pointer)                                                      \
    do {                                                                                           \
        (pointer) = wr_pb_append_message(&(writer)->arena, (list), sizeof *(pointer));             \
        if (!(pointer))                                                                            \
            return WEIR_OUT_OF_MEMORY;                                                             \
    } while (0)

static inline wr_pb_bytes wr_wire_write_string(const char *string)
{
    return (wr_pb_bytes){string, strlen(string)};
}

void wr_wire_writer_free(wr_wire_writer *writer);

/* Fills in the writer's `message`. */
weir_status wr_wire_write_plan(wr_wire_writer *writer);

weir_status wr_wire_write_thunk(wr_wire_writer *writer, const weir_thunk *thunk, wr_pb_thunk *out);

/* Sets `*out` to XLA's message for a copy or a fill, or leaves it if there is none. */
weir_status wr_wire_write_xla_move(wr_wire_writer *writer, const weir_thunk *thunk,
                                   wr_pb_choice *out);

/* Each gives the number of a definition, which it adds on first use; 0 for none. */
weir_status wr_wire_write_index(wr_wire_writer *writer, wr_index index, int64_t *out_number);
weir_status wr_wire_write_slice(wr_wire_writer *writer, uint32_t slice, int64_t *out_number);

/* These take a dense slice at a fixed offset. */
weir_status wr_wire_write_shape(wr_wire_writer *writer, uint32_t array, wr_pb_shape **out);
weir_status wr_wire_write_allocation_slice(wr_wire_writer *writer, uint32_t array,
                                           wr_pb_allocation_slice **out);
weir_status wr_wire_write_shaped_slice(wr_wire_writer *writer, uint32_t array,
                                       wr_pb_shaped_slice **out);

#endif
