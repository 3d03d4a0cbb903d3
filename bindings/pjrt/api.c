/* The table that the plugin exports, and the checks that all calls share. */
#include "bindings/pjrt/plugin.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>

static weir_status check_size(const void *args, size_t needed, const char *call)
{
    if (!args)
        return wr_pjrt_fail(WEIR_INVALID_ARGUMENT, "%s: the arguments are NULL", call);
    const size_t declared = *(const size_t *)args;
    if (declared < needed)
        return wr_pjrt_fail(WEIR_INVALID_ARGUMENT,
                            "%s: struct_size is %zu, and must be at least %zu", call, declared,
                            needed);
    return WEIR_OK;
}

static weir_status check_object(const void *object, const char *call)
{
    return object ? WEIR_OK : wr_pjrt_fail(WEIR_INVALID_ARGUMENT, "%s: its object is NULL", call);
}

#define DEFINE_ENTRY(name, shape, last, object)                                                    \
    static void *enter_##name(void *raw)                                                           \
    {                                                                                              \
        wr_pjrt_##shape##_args *args = raw;                                                        \
        weir_status status = check_size(raw, WR_PJRT_END(wr_pjrt_##shape##_args, last), #name);    \
        if (status == WEIR_OK)                                                                     \
            status = check_object(object, #name);                                                  \
        return wr_pjrt_error_of(status == WEIR_OK ? wr_pjrt_##name(args) : status);                \
    }
#define DEFINE_FREE_ENTRY(position, name, shape, last) DEFINE_ENTRY(name, shape, last, args)
#define DEFINE_OBJECT_ENTRY(position, name, shape, last)                                           \
    DEFINE_ENTRY(name, shape, last, args->object)
#define FILL_ENTRY(position, name, shape, last) [position] = enter_##name,

WR_PJRT_FREE_CALLS(DEFINE_FREE_ENTRY)
WR_PJRT_OBJECT_CALLS(DEFINE_OBJECT_ENTRY)
DEFINE_ENTRY(get_stream, get_stream, stream, args->device)
DEFINE_ENTRY(wait_stream, wait_stream, buffer, args->buffer)

static const wr_pjrt_stream_extension stream_extension = {
    {sizeof stream_extension, WR_PJRT_STREAM_EXTENSION}, enter_get_stream, enter_wait_stream};

static wr_pjrt_api api = {.head = {sizeof api, &stream_extension.base},
                          .version_head = {offsetof(wr_pjrt_api, entries) - sizeof api.head},
                          .major = WR_PJRT_MAJOR,
                          .minor = WR_PJRT_MINOR,
                          .entries = {WR_PJRT_CALLS(FILL_ENTRY)}};

static void *refuse(void *args)
{
    (void)args;
    return wr_pjrt_error_of(
        wr_pjrt_fail(WEIR_UNSUPPORTED, "weir's plugin only moves and shares buffers"));
}

/* Clients call an entry without checking it for NULL. */
static void fill_empty_entries(void)
{
    for (size_t i = 0; i < WR_PJRT_ENTRIES; i++)
        if (!api.entries[i])
            api.entries[i] = refuse;
}

const wr_pjrt_api *GetPjrtApi(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, fill_empty_entries);
    return &api;
}

weir_status wr_pjrt_Plugin_Initialize(wr_pjrt_object_args *args)
{
    (void)args;
    return WEIR_OK;
}

weir_status wr_pjrt_Plugin_Attributes(wr_pjrt_plugin_attributes_args *args)
{
    args->items = NULL;
    args->count = 0;
    return WEIR_OK;
}

void *wr_pjrt_allocate(size_t count, size_t size)
{
    void *memory = calloc(count, size);
    if (!memory)
        wr_pjrt_set_cause(WEIR_OUT_OF_MEMORY, 0, "no memory for %zu times %zu bytes", count, size);
    return memory;
}

weir_status wr_pjrt_give_list(wr_pjrt_list_args *args, const void *items, size_t count)
{
    args->items = items;
    args->count = count;
    return WEIR_OK;
}

weir_status wr_pjrt_give_text(wr_pjrt_list_args *args, const char *text)
{
    return wr_pjrt_give_list(args, text, strlen(text));
}
