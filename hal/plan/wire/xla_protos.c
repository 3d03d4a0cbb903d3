/* Single thunks and tables as XLA's own messages: its ToProto and FromProto. */
#include "hal/plan/offsets.h"
#include "hal/plan/wire/reader.h"
#include "hal/plan/wire/writer.h"

#include <weir/wire.h>

weir_status weir_thunk_to_proto(const weir_thunk *thunk, void **out_bytes, size_t *out_size)
{
    WR_REQUIRE(thunk);
    WR_REQUIRE(out_bytes);
    WR_REQUIRE(out_size);
    wr_wire_writer writer = {thunk->plan, .xla_only = true};
    wr_pb_thunk message = {0};
    weir_status status = wr_wire_write_thunk(&writer, thunk, &message);
    if (status == WEIR_OK)
        status = wr_pb_encode(&wr_pb_thunk_schema, &message, out_bytes, out_size);
    wr_wire_writer_free(&writer);
    return status;
}

static weir_status add_thunk(weir_builder *builder, const void *bytes, size_t size)
{
    wr_wire_reader reader = {builder};
    wr_pb_thunk message = {0};
    weir_status status = wr_pb_decode(&wr_pb_thunk_schema, bytes, size, &reader.arena, &message);
    if (status == WEIR_OK)
        status = wr_wire_read_thunk(&reader, &message);
    wr_wire_reader_free(&reader);
    return status == WEIR_OK ? status : wr_fail_in(status, "cannot read the ThunkProto");
}

weir_status weir_builder_thunk_from_proto(weir_builder *builder, const void *bytes, size_t size)
{
    return WR_BUILD(builder, add_thunk(builder, bytes, size));
}

weir_status weir_offsets_to_proto(const weir_offsets *offsets, void **out_bytes, size_t *out_size)
{
    WR_REQUIRE(offsets);
    if (offsets->src_count > 0)
        WR_REQUIRE(offsets->src);
    if (offsets->dst_count > 0)
        WR_REQUIRE(offsets->dst);
    WR_REQUIRE(out_bytes);
    WR_REQUIRE(out_size);
    const wr_pb_offsets message = {offsets->depends_on_loop,
                                   {offsets->src, offsets->src_count},
                                   {offsets->dst, offsets->dst_count}};
    return wr_pb_encode(&wr_pb_offsets_schema, &message, out_bytes, out_size);
}

weir_status weir_offsets_from_proto(const void *bytes, size_t size, weir_offsets **out_offsets)
{
    wr_arena arena = {0};
    wr_pb_offsets message = {0};
    WR_REQUIRE(out_offsets);
    weir_status status = wr_pb_decode(&wr_pb_offsets_schema, bytes, size, &arena, &message);
    if (status == WEIR_OK) {
        const weir_offsets table = wr_wire_read_offsets(&message);
        status = wr_offsets_duplicate(&table, out_offsets);
    }
    wr_arena_free(&arena);
    return status == WEIR_OK ? status : wr_fail_in(status, "cannot read the offsets");
}
