/*
 * weir's declarations of XLA's FFI against jaxlib's header. Point to it with
 *
 *     make check XLA_INCLUDE="$(python3 -c 'import jax; print(jax.ffi.include_dir())')"
 */
#include "bindings/xla/abi.h"
#include "tests/support/tap.h"

#if __has_include(<xla/ffi/api/c_api.h>)
#pragma GCC diagnostic ignored "-Wstrict-prototypes"
#include <xla/ffi/api/c_api.h>
#endif

#if defined(XLA_FFI_API_MINOR) && XLA_FFI_API_MINOR >= 3

#define SAME(ours, our_field, theirs, their_field)                                                 \
    CHECK(offsetof(wr_xla_##ours, our_field) == offsetof(XLA_FFI_##theirs, their_field) &&         \
          sizeof(__typeof__(((wr_xla_##ours *)0)->our_field)) ==                                   \
              sizeof(__typeof__(((XLA_FFI_##theirs *)0)->their_field)))

static void the_frame_matches(void)
{
    SAME(frame, head.extensions, CallFrame, extension_start);
    SAME(frame, api, CallFrame, api);
    SAME(frame, context, CallFrame, ctx);
    SAME(frame, operands, CallFrame, args);
    SAME(frame, results, CallFrame, rets);
    SAME(frame, attributes, CallFrame, attrs);
    SAME(arrays, count, Args, size);
    SAME(arrays, items, Args, args);
    SAME(arrays, count, Rets, size);
    SAME(arrays, items, Rets, rets);
    SAME(array, data, Buffer, data);
    SAME(array, rank, Buffer, rank);
    SAME(array, dimensions, Buffer, dims);
    SAME(attributes, count, Attrs, size);
    SAME(attributes, kinds, Attrs, types);
    SAME(attributes, names, Attrs, names);
    SAME(attributes, values, Attrs, attrs);
    SAME(string, text, ByteSpan, ptr);
    SAME(string, size, ByteSpan, len);
    CHECK_EQUAL(sizeof(XLA_FFI_AttrType), sizeof(int));
    CHECK_EQUAL(WR_XLA_STRING_ATTRIBUTE, XLA_FFI_AttrType_STRING);
}

static void the_calls_match(void)
{
    SAME(api, create_error, Api, XLA_FFI_Error_Create);
    SAME(api, get_stream, Api, XLA_FFI_Stream_Get);
    SAME(api, get_ordinal, Api, XLA_FFI_DeviceOrdinal_Get);
    SAME(error_args, message, Error_Create_Args, message);
    SAME(error_args, code, Error_Create_Args, errc);
    SAME(stream_args, context, Stream_Get_Args, ctx);
    SAME(stream_args, stream, Stream_Get_Args, stream);
    SAME(ordinal_args, context, DeviceOrdinal_Get_Args, ctx);
    SAME(ordinal_args, ordinal, DeviceOrdinal_Get_Args, device_ordinal);
    CHECK_EQUAL(sizeof(wr_xla_error_args), sizeof(XLA_FFI_Error_Create_Args));
    CHECK_EQUAL(sizeof(wr_xla_stream_args), sizeof(XLA_FFI_Stream_Get_Args));
    CHECK_EQUAL(sizeof(wr_xla_ordinal_args), sizeof(XLA_FFI_DeviceOrdinal_Get_Args));
    CHECK_EQUAL(WR_XLA_INVALID_ARGUMENT, XLA_FFI_Error_Code_INVALID_ARGUMENT);
    CHECK_EQUAL(WR_XLA_RESOURCE_EXHAUSTED, XLA_FFI_Error_Code_RESOURCE_EXHAUSTED);
    CHECK_EQUAL(WR_XLA_INTERNAL, XLA_FFI_Error_Code_INTERNAL);
}

static void the_metadata_matches(void)
{
    SAME(metadata_extension, base.type, Metadata_Extension, extension_base.type);
    SAME(metadata_extension, metadata, Metadata_Extension, metadata);
    SAME(metadata, version, Metadata, api_version);
    SAME(metadata, traits, Metadata, traits);
    SAME(version, major, Api_Version, major_version);
    SAME(version, minor, Api_Version, minor_version);
    CHECK_EQUAL(WR_XLA_METADATA_EXTENSION, XLA_FFI_Extension_Metadata);
    CHECK_EQUAL(WR_XLA_MAJOR, XLA_FFI_API_MAJOR);
}

int main(void)
{
    RUN(the_frame_matches);
    RUN(the_calls_match);
    RUN(the_metadata_matches);
    return tap_finish();
}

#else

static void declarations_match(void)
{
    tap_skip("XLA_INCLUDE names no directory with XLA's FFI of version 0.3 or later");
}

int main(void)
{
    RUN(declarations_match);
    return tap_finish();
}

#endif
