/* XLA's ToProto and FromProto, against bytes that are written out from its schema. */
#include "tests/support/tap.h"

#include <string.h>
#include <weir/wire.h>

/* Offsets {depends_on_loop: true, src_offsets: [0, 8], dst_offsets: [4, 0]} */
#define OFFSETS "\x08\x01\x12\x02\x00\x08\x1a\x02\x04\x00"
/* ShapeProto s32[4]{0} */
#define SHAPE "\x12\x0a\x10\x04\x1a\x01\x04\x2a\x03\x0a\x01\x00"

/* A ThunkProto "m", id 7, with field 48: 8 bytes from 16 of allocation 0 to 16 of allocation 1. */
static const char thunk_bytes[] =
    "\x0a\x05\x0a\x01m\x18\x07"
    "\x82\x03\x34"
    "\x0a\x10\x0a\x02\x10\x10" SHAPE "\x12\x12\x0a\x04\x10\x10\x18\x01" SHAPE
    "\x18\x08\x22\x0a" OFFSETS;

static const int64_t src_offsets[] = {0, 8};
static const int64_t dst_offsets[] = {4, 0};
static const weir_offsets table = {true, src_offsets, 2, dst_offsets, 2};

static void offsets_are_xlas_message(void)
{
    static const char unpacked[] = "\x18\x04\x10\x00\xf8\x07\x05\x18\x00\x10\x08\x08\x01";
    weir_offsets *read;
    void *bytes;
    size_t size;
    CHECK_OK(weir_offsets_to_proto(&table, &bytes, &size));
    CHECK_EQUAL(size, sizeof OFFSETS - 1);
    CHECK_BYTES(bytes, OFFSETS, size);
    weir_free(bytes);
    CHECK_OK(weir_offsets_from_proto(unpacked, sizeof unpacked - 1, &read));
    CHECK(weir_offsets_equal(read, &table));
    weir_free(read);
    CHECK_FAILS(weir_offsets_from_proto(OFFSETS, 5, &read), WEIR_MALFORMED, "cut short");
}

/* Reads the thunk within a loop, given allocations of `elements` s32s. */
static weir_status read_thunk(int allocations, int64_t elements, int64_t trips,
                              weir_plan **out_plan)
{
    weir_builder *b;
    CHECK_OK(weir_builder_create(&b));
    for (int i = 0; i < allocations; i++)
        weir_builder_buffer(b, "a", WEIR_ROLE_IN_OUT, &(weir_shape){WEIR_S32, 1, {elements}}, NULL);
    weir_builder_begin_loop(b, weir_index_constant(b, trips));
    weir_builder_thunk_from_proto(b, thunk_bytes, sizeof thunk_bytes - 1);
    weir_builder_end(b);
    return weir_builder_finish(b, out_plan);
}

static void a_dynamic_memcpy_round_trips_as_field_48(void)
{
    weir_plan *plan;
    weir_offsets *offsets;
    void *bytes;
    size_t size;
    CHECK_OK(read_thunk(2, 4, 2, &plan));
    const weir_thunk *loop = weir_thunk_child(weir_plan_root(plan), 0);
    const weir_thunk *copy = weir_thunk_child(weir_thunk_child(loop, 1), 0);
    CHECK_OK(weir_thunk_offsets(copy, &offsets));
    CHECK(weir_offsets_equal(offsets, &table));
    CHECK_OK(weir_thunk_to_proto(copy, &bytes, &size));
    CHECK_EQUAL(size, sizeof thunk_bytes - 1);
    CHECK_BYTES(bytes, thunk_bytes, size);
    weir_free(bytes);
    weir_free(offsets);
    weir_plan_release(plan);
}

static void slices_and_tables_are_checked(void)
{
    weir_plan *plan;
    CHECK_FAILS(read_thunk(1, 4, 2, &plan), WEIR_OUT_OF_RANGE, "allocation 1, but there are 1");
    CHECK_FAILS(read_thunk(2, 3, 2, &plan), WEIR_OUT_OF_RANGE, "which has 12");
    CHECK_FAILS(read_thunk(2, 4, 3, &plan), WEIR_INVALID_ARGUMENT, "has 2 offsets, but needs 3");
}

static void what_xla_cannot_say_is_an_error(void)
{
    weir_builder *b;
    weir_plan *plan;
    void *bytes;
    size_t size;
    CHECK_OK(weir_builder_create(&b));
    const weir_slice a =
        weir_builder_buffer(b, "a", WEIR_ROLE_IN_OUT, &(weir_shape){WEIR_U8, 1, {4}}, NULL);
    const weir_slice one = weir_slice_at(b, a, 0, weir_builder_parameter(b, "n", 0, 3));
    weir_builder_copy(b, one, one, NULL);
    weir_builder_copy(b, a, weir_slice_range(b, a, 0, 3, 4, -1), NULL);
    CHECK_OK(weir_builder_finish(b, &plan));
    CHECK_FAILS(weir_thunk_to_proto(weir_thunk_child(weir_plan_root(plan), 0), &bytes, &size),
                WEIR_FAILED_PRECONDITION, "follow a parameter");
    CHECK_FAILS(weir_thunk_to_proto(weir_thunk_child(weir_plan_root(plan), 1), &bytes, &size),
                WEIR_FAILED_PRECONDITION, "strided copy");
    weir_plan_release(plan);

    CHECK_OK(weir_builder_create(&b));
    CHECK_FAILS(weir_builder_thunk_from_proto(b, "\x4a\x00", 2), WEIR_UNSUPPORTED, "kind of thunk");
    weir_builder_release(b);
}

int main(void)
{
    RUN(offsets_are_xlas_message);
    RUN(a_dynamic_memcpy_round_trips_as_field_48);
    RUN(slices_and_tables_are_checked);
    RUN(what_xla_cannot_say_is_an_error);
    return tap_finish();
}
