/* Ordering weir's streams against any plugin, through its stream extension. */
#include "bindings/pjrt/common.h"

#include <weir/pjrt.h>

enum {
    MOST_EXTENSIONS = 1024, /* A longer chain is a loop. */
    LONGEST_MESSAGE = 900
};

/* Gives NULL for a call that the plugin is too old for. */
static wr_pjrt_entry entry_of(const wr_pjrt_api *api, wr_pjrt_entry_number position)
{
    const size_t end =
        offsetof(wr_pjrt_api, entries) + ((size_t)position + 1) * sizeof *api->entries;
    return api->head.struct_size >= end ? api->entries[position] : NULL;
}

static void destroy_error(const wr_pjrt_api *api, void *error)
{
    wr_pjrt_object_args args = {{sizeof args}, error};
    if (error)
        (void)api->entries[WR_PJRT_Error_Destroy](&args);
}

static weir_status call(const wr_pjrt_api *api, wr_pjrt_entry entry, void *args, const char *name)
{
    void *error = entry(args);
    if (!error)
        return WEIR_OK;
    wr_pjrt_list_args message = {{sizeof message}, error, ""};
    wr_pjrt_int_args code = {{sizeof code}, error, WR_PJRT_INTERNAL};
    (void)api->entries[WR_PJRT_Error_Message](&message);
    destroy_error(api, api->entries[WR_PJRT_Error_GetCode](&code));
    const weir_status status = wr_pjrt_status_of(code.result);
    wr_pjrt_set_cause(status, code.result, "the PJRT plugin's %s failed: %.*s", name,
                      message.count < LONGEST_MESSAGE ? (int)message.count : LONGEST_MESSAGE,
                      (const char *)message.items);
    destroy_error(api, error);
    return status;
}

static weir_status check_table(const wr_pjrt_api *api)
{
    if (!api)
        return wr_pjrt_fail(WEIR_INVALID_ARGUMENT, "the PJRT_Api is NULL");
    if (api->head.struct_size >= WR_PJRT_END(wr_pjrt_api, minor) && api->major != WR_PJRT_MAJOR)
        return wr_pjrt_fail(WEIR_UNSUPPORTED, "the PJRT plugin has version %d.%d, not %d.x",
                            api->major, api->minor, WR_PJRT_MAJOR);
    if (!entry_of(api, WR_PJRT_Error_Destroy) || !entry_of(api, WR_PJRT_Error_Message) ||
        !entry_of(api, WR_PJRT_Error_GetCode) || !entry_of(api, WR_PJRT_Device_LocalHardwareId))
        return wr_pjrt_fail(WEIR_MALFORMED,
                            "the PJRT_Api, of %zu bytes, lacks calls that every plugin has",
                            api->head.struct_size);
    return WEIR_OK;
}

static weir_status find(const wr_pjrt_api *api, const wr_pjrt_stream_extension **out_extension)
{
    WR_PJRT_TRY(check_table(api));
    const wr_pjrt_extension *link = api->head.extensions;
    for (int seen = 0; link; link = link->next) {
        if (link->struct_size < sizeof *link || ++seen > MOST_EXTENSIONS)
            return wr_pjrt_fail(WEIR_MALFORMED, "the PJRT plugin's chain of extensions is broken");
        if (link->type == WR_PJRT_STREAM_EXTENSION)
            break;
    }
    if (!link)
        return wr_pjrt_fail(WEIR_UNSUPPORTED, "the PJRT plugin has no stream extension");
    const wr_pjrt_stream_extension *extension = (const wr_pjrt_stream_extension *)link;
    if (link->struct_size < sizeof *extension || !extension->get_stream || !extension->wait_stream)
        return wr_pjrt_fail(WEIR_UNSUPPORTED,
                            "the PJRT plugin's stream extension, of %zu bytes, lacks a call",
                            link->struct_size);
    *out_extension = extension;
    return WEIR_OK;
}

weir_status weir_pjrt_find_stream_extension(const struct PJRT_Api *api)
{
    const wr_pjrt_stream_extension *extension;
    return find((const wr_pjrt_api *)api, &extension);
}

weir_status weir_stream_wait_pjrt_buffer(weir_stream *stream, const struct PJRT_Api *api,
                                         struct PJRT_Buffer *buffer)
{
    const wr_pjrt_api *table = (const wr_pjrt_api *)api;
    const wr_pjrt_stream_extension *extension;
    wr_pjrt_wait_stream_args args = {sizeof args, .buffer = buffer};
    if (!stream || !buffer)
        return wr_pjrt_fail(WEIR_INVALID_ARGUMENT, "%s: stream or buffer is NULL", __func__);
    WR_PJRT_TRY(find(table, &extension));
    WR_PJRT_TRY(wr_pjrt_handle_of(stream, &args.stream));
    WR_PJRT_TRY(call(table, extension->wait_stream, &args, "wait_stream"));
    return weir_stream_record_use(stream, "wait for a PJRT buffer", NULL, 0);
}

/* A handle means nothing on another device. */
static weir_status check_device(const wr_pjrt_api *api, void *theirs, weir_device *ours)
{
    wr_pjrt_int_args id = {{sizeof id}, theirs};
    int64_t ordinal;
    WR_PJRT_TRY(weir_device_query(ours, WEIR_DEVICE_ORDINAL, &ordinal));
    WR_PJRT_TRY(call(api, api->entries[WR_PJRT_Device_LocalHardwareId], &id, "LocalHardwareId"));
    if (id.result != ordinal)
        return wr_pjrt_fail(WEIR_INVALID_ARGUMENT,
                            "the stream is on %s, but the PJRT device has the hardware id %d",
                            weir_device_name(ours), id.result);
    return WEIR_OK;
}

/* A handle carries no failure, so the view would be ready with whatever the memory holds. */
static weir_status check_health(weir_stream *stream)
{
    const weir_status status = weir_stream_query(stream);
    return status == WEIR_NOT_READY ? WEIR_OK : status;
}

weir_status weir_stream_signal_pjrt_device(weir_stream *stream, const struct PJRT_Api *api,
                                           struct PJRT_Device *device, intptr_t *out_handle)
{
    const wr_pjrt_api *table = (const wr_pjrt_api *)api;
    const wr_pjrt_stream_extension *extension;
    wr_pjrt_get_stream_args args = {sizeof args, device};
    weir_stream *theirs;
    if (!stream || !device || !out_handle)
        return wr_pjrt_fail(WEIR_INVALID_ARGUMENT, "%s: stream, device or out_handle is NULL",
                            __func__);
    WR_PJRT_TRY(find(table, &extension));
    WR_PJRT_TRY(check_device(table, device, weir_stream_device(stream)));
    WR_PJRT_TRY(check_health(stream));
    WR_PJRT_TRY(call(table, extension->get_stream, &args, "get_stream"));
    WR_PJRT_TRY(wr_pjrt_stream_of(weir_stream_device(stream), args.stream, &theirs));
    const weir_status status = weir_stream_wait_stream(theirs, stream);
    weir_stream_release(theirs);
    if (status == WEIR_OK)
        *out_handle = args.stream;
    return status;
}
