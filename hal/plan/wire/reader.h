/*
 * Makes a plan of decoded messages, any of which may be absent. Everything goes through the
 * builder, which checks what running relies on. The reader checks only that what it needs is there.
 */
#ifndef WEIR_PLAN_WIRE_READER_H
#define WEIR_PLAN_WIRE_READER_H

#include "hal/plan/builder/builder.h"
#include "hal/plan/wire/schema.h"

typedef struct wr_wire_reader {
    weir_builder *builder;
    wr_arena arena;
    wr_pb_plan message;         /* Empty for a lone thunk. */
    WR_ARRAY(uint32_t) defined; /* The index or slice that each definition so far became. */
    WR_ARRAY(const weir_thunk *) starts;
} wr_wire_reader;

/* For a number that goes into a 32-bit field. One that does not fit becomes one that is refused. */
static inline uint32_t wr_wire_read_small(int64_t number)
{
    return number >= 0 && number < UINT32_MAX ? (uint32_t)number : UINT32_MAX;
}

static inline weir_offsets wr_wire_read_offsets(const wr_pb_offsets *saved)
{
    return (weir_offsets){saved->depends_on_loop != 0, saved->src.items, saved->src.count,
                          saved->dst.items, saved->dst.count};
}

void wr_wire_reader_free(wr_wire_reader *reader);

/* Builds the reader's `message`. */
weir_status wr_wire_read_plan(wr_wire_reader *reader);

weir_status wr_wire_read_thunk(wr_wire_reader *reader, const wr_pb_thunk *thunk);
weir_status wr_wire_read_sequence(wr_wire_reader *reader, const wr_pb_sequence *sequence);

/* Builds one of XLA's copies or fills; anything else is WEIR_UNSUPPORTED. */
weir_status wr_wire_read_xla_move(wr_wire_reader *reader, wr_pb_choice impl);

/* Each gives what a definition stands for, making it and all before it; the zero handle for 0. */
weir_status wr_wire_read_index(wr_wire_reader *reader, int64_t number, weir_index *out_index);
weir_status wr_wire_read_slice(wr_wire_reader *reader, int64_t number, weir_slice *out_slice);

weir_status wr_wire_read_string(wr_wire_reader *reader, wr_pb_bytes bytes, const char **out_string);

/* `out_minor_to_major` has WEIR_MAX_RANK entries. */
weir_status wr_wire_read_shape(const wr_pb_shape *shape, weir_shape *out_shape,
                               uint32_t *out_minor_to_major);

/* Gives the bytes of a slice as a row of `type`. */
weir_status wr_wire_read_allocation_slice(wr_wire_reader *reader,
                                          const wr_pb_allocation_slice *slice, weir_type type,
                                          weir_slice *out_slice);

weir_status wr_wire_read_shaped_slice(wr_wire_reader *reader, const wr_pb_shaped_slice *shaped,
                                      weir_slice *out_slice);

#endif
