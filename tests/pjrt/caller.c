#include "tests/pjrt/caller.h"

#include "bindings/pjrt/device.h"

#include <string.h>

enum {
    A_WHILE_NS = 30 * 1000 * 1000
};

const wr_pjrt_api *plugin;
_Thread_local bool has_deleted;

wr_pjrt_entry entry_at(size_t position)
{
    return (plugin ? plugin : GetPjrtApi())->entries[position];
}

weir_status take_error(void *error)
{
    if (!error)
        return WEIR_OK;
    wr_pjrt_list_args message = {{sizeof message}, error};
    wr_pjrt_object_args destroy = {{sizeof destroy}, error};
    const int code = ask_int(WR_PJRT_Error_GetCode, error);
    const weir_status status = wr_pjrt_status_of(code);
    (void)entry_at(WR_PJRT_Error_Message)(&message);
    wr_pjrt_set_cause(status, code, "%.*s", (int)message.count, (const char *)message.items);
    (void)entry_at(WR_PJRT_Error_Destroy)(&destroy);
    return status;
}

/* The cause is wiped first, so that a check can only see what came through the error. */
weir_status call_entry(wr_pjrt_entry entry, void *args, size_t size)
{
    memcpy(args, &size, sizeof size);
    void *error = entry(args);
    if (error)
        (void)weir_error_set(WEIR_INTERNAL, 0, "wiped");
    return take_error(error);
}

weir_status act(wr_pjrt_entry_number position, void *object)
{
    wr_pjrt_object_args args = {.object = object};
    return call_entry(entry_at(position), &args, sizeof args);
}

bool ask_flag(wr_pjrt_entry_number position, void *object)
{
    wr_pjrt_flag_args args = {.object = object};
    CHECK_OK(call_entry(entry_at(position), &args, sizeof args));
    return args.result;
}

int ask_int(wr_pjrt_entry_number position, void *object)
{
    wr_pjrt_int_args args = {{sizeof args}, object, -1};
    CHECK(!entry_at(position)(&args));
    return args.result;
}

void *ask_pointer(wr_pjrt_entry_number position, void *object)
{
    wr_pjrt_pointer_args args = {.object = object};
    CHECK_OK(call_entry(entry_at(position), &args, sizeof args));
    return args.result;
}

wr_pjrt_list_args ask_list(wr_pjrt_entry_number position, void *object)
{
    wr_pjrt_list_args args = {.object = object, .count = SIZE_MAX};
    CHECK_OK(call_entry(entry_at(position), &args, sizeof args));
    return args;
}

static const wr_pjrt_stream_extension *extension(void)
{
    return (const wr_pjrt_stream_extension *)GetPjrtApi()->head.extensions;
}

weir_status get_stream(void *device, intptr_t *out_handle)
{
    wr_pjrt_get_stream_args args = {.device = device};
    const weir_status status = call_entry(extension()->get_stream, &args, sizeof args);
    *out_handle = args.stream;
    return status;
}

weir_status wait_stream(intptr_t handle, void *buffer)
{
    wr_pjrt_wait_stream_args args = {.stream = handle, .buffer = buffer};
    return call_entry(extension()->wait_stream, &args, sizeof args);
}

wr_pjrt_option text_option(const char *name, const char *text)
{
    return (wr_pjrt_option){{sizeof(wr_pjrt_option)}, name,   strlen(name),
                            WR_PJRT_STRING,           {text}, strlen(text)};
}

session open_session(weir_device *device)
{
    const char *backend;
    int64_t ordinal;
    CHECK_OK(weir_device_query_text(device, WEIR_DEVICE_BACKEND, &backend));
    CHECK_OK(weir_device_query(device, WEIR_DEVICE_ORDINAL, &ordinal));
    const wr_pjrt_option option = text_option("backend", backend);
    /* Another plugin refuses our option, and wants the fields that follow those that we declare. */
    struct {
        wr_pjrt_create_args args;
        void *later[2];
    } create = {{.options = &option, .option_count = plugin ? 0 : 1}};
    CHECK_OK(CALL(Client_Create, create));
    wr_pjrt_lookup_args lookup = {.object = create.args.result, .id = (int)ordinal};
    CHECK_OK(CALL(Client_LookupAddressableDevice, lookup));
    return (session){create.args.result, lookup.result};
}

void close_session(session opened)
{
    CHECK_OK(act(WR_PJRT_Client_Destroy, opened.client));
}

weir_status finish_event(void *event)
{
    const weir_status status = act(WR_PJRT_Event_Await, event);
    CHECK_OK(act(WR_PJRT_Event_Destroy, event));
    return status;
}

bool is_ready(void *buffer)
{
    void *event = ask_pointer(WR_PJRT_Buffer_ReadyEvent, buffer);
    const bool ready = ask_flag(WR_PJRT_Event_IsReady, event);
    CHECK_OK(act(WR_PJRT_Event_Destroy, event));
    return ready;
}

void destroy_buffer(void *buffer)
{
    CHECK_OK(act(WR_PJRT_Buffer_Destroy, buffer));
}

void *upload_bytes(session in, const void *bytes, size_t size)
{
    const int64_t extent = (int64_t)size;
    wr_pjrt_upload_args args = {.object = in.client,
                                bytes,
                                TYPE_U8,
                                &extent,
                                1,
                                .semantics = WR_PJRT_UNTIL_TRANSFERRED,
                                .device = in.device};
    CHECK_OK(CALL(Client_BufferFromHostBuffer, args));
    CHECK_OK(act(WR_PJRT_Event_Destroy, args.done_with_data));
    return args.result;
}

void download(void *buffer, void *bytes, size_t size)
{
    wr_pjrt_download_args args = {.object = buffer, .data = bytes, .size = size};
    CHECK_OK(CALL(Buffer_ToHostBuffer, args));
    CHECK_OK(finish_event(args.done));
}

static void count_deletion(void *address, void *deletions)
{
    (void)address;
    has_deleted = true;
    atomic_fetch_add((atomic_int *)deletions, 1);
}

void *view_of(session in, weir_buffer *storage, intptr_t stream, atomic_int *deletions)
{
    const int64_t extent = (int64_t)weir_buffer_size(storage);
    wr_pjrt_view_args args = {.object = in.client,
                              .address = weir_buffer_device_address(storage),
                              .dimensions = &extent,
                              .rank = 1,
                              .type = TYPE_U8,
                              .on_delete = deletions ? count_deletion : NULL,
                              .user = deletions,
                              .stream = stream,
                              .memory = ask_pointer(WR_PJRT_Device_DefaultMemory, in.device)};
    CHECK_OK(CALL(Client_CreateViewOfDeviceBuffer, args));
    return args.result;
}

weir_stream *borrow_upload_stream(session in)
{
    weir_stream *stream;
    CHECK_OK(
        weir_stream_substream(((wr_pjrt_device *)in.device)->streams[WR_PJRT_UPLOADS], &stream));
    return stream;
}

gate *hold_uploads(session in)
{
    weir_stream *stream = borrow_upload_stream(in);
    gate *closed = close_gate(stream);
    weir_stream_release(stream);
    return closed;
}

bool is_held(weir_stream *stream)
{
    return weir_stream_synchronize_for(stream, A_WHILE_NS) == WEIR_TIMED_OUT;
}

intptr_t need_handle(weir_stream *stream)
{
    intptr_t handle;
    if (wr_pjrt_handle_of(stream, &handle) == WEIR_OK)
        return handle;
    weir_stream_release(stream);
    tap_skip("its streams have no handles");
}
