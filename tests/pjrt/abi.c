/*
 * weir's declarations of PJRT against XLA's headers, of version 0.104 or later. Point to them with
 *
 *     make check PJRT_INCLUDE=DIR
 *
 * where DIR holds xla/pjrt/c/pjrt_c_api.h and, beside it, the stream extension's header.
 */
#include "bindings/pjrt/layout.h"
#include "tests/support/tap.h"

#if __has_include(<xla/pjrt/c/pjrt_c_api_stream_extension.h>)
#include <xla/pjrt/c/pjrt_c_api_stream_extension.h>
#endif

#if defined(PJRT_API_MINOR) && PJRT_API_MINOR >= 104

#define SAME(ours, our_field, theirs, their_field)                                                 \
    CHECK(offsetof(ours, our_field) == offsetof(theirs, their_field) &&                            \
          sizeof((ours *)0)->our_field == sizeof((theirs *)0)->their_field)
#define ARG(shape, our_field, name, their_field)                                                   \
    SAME(wr_pjrt_##shape##_args, our_field, PJRT_##name##_Args, their_field)

/* We use all of a struct, but for three of which we read nothing or only the start. */
#define CHECK_CALL(position, name, shape, last)                                                    \
    SAME(wr_pjrt_api, entries[position], PJRT_Api, PJRT_##name);                                   \
    check_size(WR_PJRT_##name, WR_PJRT_END(wr_pjrt_##shape##_args, last),                          \
               PJRT_##name##_Args_STRUCT_SIZE);

static void check_size(wr_pjrt_entry_number position, size_t ours, size_t theirs)
{
    tap_context("position %d", (int)position);
    if (position == WR_PJRT_Client_Create || position == WR_PJRT_Client_Compile ||
        position == WR_PJRT_Error_ForEachPayload)
        CHECK(ours <= theirs);
    else
        CHECK_EQUAL(ours, theirs);
}

static void entries_and_sizes_match(void)
{
    WR_PJRT_CALLS(CHECK_CALL)
    CHECK(sizeof(wr_pjrt_api) <= PJRT_Api_STRUCT_SIZE);
    SAME(wr_pjrt_api, head.extensions, PJRT_Api, extension_start);
    SAME(wr_pjrt_api, major, PJRT_Api, pjrt_api_version.major_version);
    SAME(wr_pjrt_api, minor, PJRT_Api, pjrt_api_version.minor_version);
}

static void the_stream_extension_matches(void)
{
    CHECK_EQUAL(WR_PJRT_STREAM_EXTENSION, PJRT_Extension_Type_Stream);
    SAME(wr_pjrt_stream_extension, base.type, PJRT_Stream_Extension, base.type);
    SAME(wr_pjrt_stream_extension, base.next, PJRT_Stream_Extension, base.next);
    SAME(wr_pjrt_stream_extension, get_stream, PJRT_Stream_Extension, get_stream);
    SAME(wr_pjrt_stream_extension, wait_stream, PJRT_Stream_Extension, wait_stream);
    ARG(get_stream, device, Get_Stream_For_External_Ready_Events, device);
    ARG(get_stream, stream, Get_Stream_For_External_Ready_Events, stream);
    ARG(wait_stream, stream, Wait_Until_Buffer_Ready_On_Stream, stream);
    ARG(wait_stream, buffer, Wait_Until_Buffer_Ready_On_Stream, buffer);
}

#define UPLOAD(ours, theirs) ARG(upload, ours, Client_BufferFromHostBuffer, theirs)
#define VIEW(ours, theirs) ARG(view, ours, Client_CreateViewOfDeviceBuffer, theirs)

static void the_arguments_of_transfers_match(void)
{
    UPLOAD(data, data);
    UPLOAD(type, type);
    UPLOAD(dimensions, dims);
    UPLOAD(rank, num_dims);
    UPLOAD(strides, byte_strides);
    UPLOAD(stride_count, num_byte_strides);
    UPLOAD(semantics, host_buffer_semantics);
    UPLOAD(device, device);
    UPLOAD(memory, memory);
    UPLOAD(layout, device_layout);
    UPLOAD(done_with_data, done_with_host_buffer);
    VIEW(address, device_buffer_ptr);
    VIEW(dimensions, dims);
    VIEW(rank, num_dims);
    VIEW(type, element_type);
    VIEW(layout, layout);
    VIEW(device, device);
    VIEW(on_delete, on_delete_callback);
    VIEW(user, on_delete_callback_arg);
    VIEW(stream, stream);
    VIEW(result, buffer);
    ARG(download, layout, Buffer_ToHostBuffer, host_layout);
    ARG(download, data, Buffer_ToHostBuffer, dst);
    ARG(download, size, Buffer_ToHostBuffer, dst_size);
    ARG(raw_download, data, Buffer_CopyRawToHost, dst);
    ARG(raw_download, offset, Buffer_CopyRawToHost, offset);
    ARG(raw_download, size, Buffer_CopyRawToHost, transfer_size);
    ARG(copy, target, Buffer_CopyToDevice, dst_device);
    ARG(copy, target, Buffer_CopyToMemory, dst_memory);
}

static void other_structs_match(void)
{
    ARG(list, items, Client_Devices, devices);
    ARG(plugin_attributes, items, Plugin_Attributes, attributes);
    ARG(description_attributes, count, DeviceDescription_Attributes, num_attributes);
    ARG(device_attributes, items, Device_GetAttributes, attributes);
    ARG(device_attributes, count, Device_GetAttributes, num_attributes);
    ARG(on_ready, callback, Event_OnReady, callback);
    ARG(create, options, Client_Create, create_options);
    ARG(create, option_count, Client_Create, num_options);
    ARG(create, result, Client_Create, client);
    ARG(lookup, id, Client_LookupDevice, id);
    SAME(wr_pjrt_option, name, PJRT_NamedValue, name);
    SAME(wr_pjrt_option, type, PJRT_NamedValue, type);
    SAME(wr_pjrt_option, string, PJRT_NamedValue, string_value);
    SAME(wr_pjrt_option, count, PJRT_NamedValue, value_size);
    CHECK_EQUAL(sizeof(wr_pjrt_option), sizeof(PJRT_NamedValue));
    SAME(wr_pjrt_layout, numbers, PJRT_Buffer_MemoryLayout, tiled.minor_to_major);
    SAME(wr_pjrt_layout, numbers, PJRT_Buffer_MemoryLayout, strides.byte_strides);
    SAME(wr_pjrt_layout, count, PJRT_Buffer_MemoryLayout, tiled.minor_to_major_size);
    SAME(wr_pjrt_layout, tile_count, PJRT_Buffer_MemoryLayout, tiled.num_tiles);
    SAME(wr_pjrt_layout, kind, PJRT_Buffer_MemoryLayout, type);
}

#define CODE(name) CHECK_EQUAL(WR_PJRT_##name, PJRT_Error_Code_##name)
#define TYPE(name) CHECK_EQUAL(wr_pjrt_type_number(WEIR_##name), PJRT_Buffer_Type_##name)

static void numbers_match(void)
{
    CODE(CANCELLED), CODE(INVALID_ARGUMENT), CODE(DEADLINE_EXCEEDED), CODE(NOT_FOUND);
    CODE(RESOURCE_EXHAUSTED), CODE(FAILED_PRECONDITION), CODE(OUT_OF_RANGE), CODE(UNIMPLEMENTED);
    CODE(INTERNAL), CODE(UNAVAILABLE);
    TYPE(PRED), TYPE(S1), TYPE(S2), TYPE(S4), TYPE(S8), TYPE(S16), TYPE(S32), TYPE(S64);
    TYPE(U1), TYPE(U2), TYPE(U4), TYPE(U8), TYPE(U16), TYPE(U32), TYPE(U64);
    TYPE(F16), TYPE(BF16), TYPE(F32), TYPE(F64), TYPE(C64), TYPE(C128), TYPE(F4E2M1FN);
    TYPE(F8E5M2), TYPE(F8E4M3FN), TYPE(F8E4M3B11FNUZ), TYPE(F8E5M2FNUZ), TYPE(F8E4M3FNUZ);
    TYPE(F8E4M3), TYPE(F8E3M4), TYPE(F8E8M0FNU);
#if PJRT_API_MINOR >= 114
    TYPE(F6E2M3FN), TYPE(F6E3M2FN);
#endif
    CHECK_EQUAL(WR_PJRT_ONLY_DURING_CALL, PJRT_HostBufferSemantics_kImmutableOnlyDuringCall);
    CHECK_EQUAL(WR_PJRT_MUTABLE_ZERO_COPY, PJRT_HostBufferSemantics_kMutableZeroCopy);
    CHECK_EQUAL(WR_PJRT_STRING, PJRT_NamedValue_kString);
    CHECK_EQUAL(WR_PJRT_INTEGERS, PJRT_NamedValue_kInt64List);
    CHECK_EQUAL(WR_PJRT_ORDERED, PJRT_Buffer_MemoryLayout_Type_Tiled);
    CHECK_EQUAL(WR_PJRT_STRIDED, PJRT_Buffer_MemoryLayout_Type_Strides);
}

int main(void)
{
    RUN(entries_and_sizes_match);
    RUN(the_stream_extension_matches);
    RUN(the_arguments_of_transfers_match);
    RUN(other_structs_match);
    RUN(numbers_match);
    return tap_finish();
}

#else

static void declarations_match(void)
{
    tap_skip("PJRT_INCLUDE names no directory with XLA's headers of version 0.104 or later");
}

int main(void)
{
    RUN(declarations_match);
    return tap_finish();
}

#endif
