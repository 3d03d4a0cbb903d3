/* Whole plans in their envelope, as bytes and as files. */
#include "hal/base/file.h"
#include "hal/plan/wire/crc32.h"
#include "hal/plan/wire/reader.h"
#include "hal/plan/wire/writer.h"

#include <inttypes.h>
#include <weir/wire.h>

/* Raise it for any addition that an older reader must not skip. */
enum {
    FORMAT_VERSION = 1
};

static const char magic[] = "weir plan";

static weir_status encode_payload(const weir_plan *plan, void **out_bytes, size_t *out_size)
{
    wr_wire_writer writer = {plan};
    weir_status status = wr_wire_write_plan(&writer);
    if (status == WEIR_OK)
        status = wr_pb_encode(&wr_pb_plan_schema, &writer.message, out_bytes, out_size);
    wr_wire_writer_free(&writer);
    return status;
}

weir_status weir_plan_encode(const weir_plan *plan, void **out_bytes, size_t *out_size)
{
    void *payload;
    size_t size;
    WR_REQUIRE(plan);
    WR_REQUIRE(out_bytes);
    WR_REQUIRE(out_size);
    WR_TRY(encode_payload(plan, &payload, &size));
    const wr_pb_saved_plan envelope = {
        .magic = wr_wire_write_string(magic),
        .version = FORMAT_VERSION,
        .checksum = wr_crc32(payload, size),
        .plan = {payload, size},
    };
    const weir_status status =
        wr_pb_encode(&wr_pb_saved_plan_schema, &envelope, out_bytes, out_size);
    free(payload);
    return status;
}

/* Reads as much of an envelope as there is. Its fields point into `bytes`. */
static weir_status read_envelope(const void *bytes, size_t size, wr_pb_saved_plan *out)
{
    wr_arena unused = {0};
    *out = (wr_pb_saved_plan){0};
    return wr_pb_decode(&wr_pb_saved_plan_schema, bytes, size, &unused, out);
}

static bool has_magic(const wr_pb_saved_plan *envelope)
{
    return envelope->magic.size == strlen(magic) &&
           memcmp(envelope->magic.data, magic, strlen(magic)) == 0;
}

bool weir_plan_recognize(const void *bytes, size_t size)
{
    wr_pb_saved_plan envelope;
    (void)read_envelope(bytes, size, &envelope);
    return has_magic(&envelope);
}

static weir_status open_envelope(const void *bytes, size_t size, wr_pb_bytes *out_payload)
{
    wr_pb_saved_plan envelope;
    const weir_status status = read_envelope(bytes, size, &envelope);
    if (!has_magic(&envelope) && (status == WEIR_OK || status == WEIR_MALFORMED))
        return wr_fail(WEIR_MALFORMED, "it does not begin as one does");
    if (envelope.version > FORMAT_VERSION)
        return wr_fail(WEIR_UNSUPPORTED,
                       "it has format version %" PRId64 ", and weir %s reads up to version %d",
                       envelope.version, weir_version(), FORMAT_VERSION);
    WR_TRY(status);
    if (envelope.version < 1 || envelope.plan.size == 0)
        return wr_fail(WEIR_MALFORMED, "its version or its content is missing");
    if (envelope.checksum != wr_crc32(envelope.plan.data, envelope.plan.size))
        return wr_fail(WEIR_MALFORMED, "it is damaged: the checksum does not match");
    *out_payload = envelope.plan;
    return WEIR_OK;
}

static weir_status build_from(wr_wire_reader *reader, const void *bytes, size_t size)
{
    wr_pb_bytes payload;
    WR_TRY(open_envelope(bytes, size, &payload));
    WR_TRY(wr_pb_decode(&wr_pb_plan_schema, payload.data, payload.size, &reader->arena,
                        &reader->message));
    WR_TRY(weir_builder_create(&reader->builder));
    reader->builder->is_loading = true;
    return wr_wire_read_plan(reader);
}

weir_status weir_plan_decode(const void *bytes, size_t size, weir_plan **out_plan)
{
    wr_wire_reader reader = {0};
    WR_REQUIRE(out_plan);
    if (size > 0)
        WR_REQUIRE(bytes);
    weir_status status = build_from(&reader, bytes, size);
    wr_wire_reader_free(&reader);
    if (status == WEIR_OK)
        return weir_builder_finish(reader.builder, out_plan);
    weir_builder_release(reader.builder);
    /* The builder's arguments came from the file, so a wrong one means a malformed file. */
    if (status == WEIR_INVALID_ARGUMENT || status == WEIR_OUT_OF_RANGE ||
        status == WEIR_FAILED_PRECONDITION)
        status = WEIR_MALFORMED;
    return wr_fail_in(status, "cannot read the saved plan");
}

weir_status weir_plan_save(const weir_plan *plan, const char *path)
{
    void *bytes;
    size_t size;
    WR_REQUIRE(path);
    WR_TRY(weir_plan_encode(plan, &bytes, &size));
    const weir_status status = wr_file_replace(path, bytes, size);
    free(bytes);
    return status;
}

weir_status weir_plan_load(const char *path, weir_plan **out_plan)
{
    char *bytes;
    size_t size;
    WR_REQUIRE(path);
    WR_TRY(wr_file_read(path, WR_PB_MAX_BYTES, &bytes, &size));
    const weir_status status = weir_plan_decode(bytes, size, out_plan);
    free(bytes);
    return status == WEIR_OK ? status : wr_fail_in(status, "%s", path);
}
