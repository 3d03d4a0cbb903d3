#include "bindings/pjrt/device.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <weir/dlpack.h>

/* As XLA calls them. */
static const char *const memory_kinds[WR_PJRT_MEMORIES] = {
    [WEIR_MEMORY_DEVICE] = "device", [WEIR_MEMORY_PINNED] = "pinned_host"};

static void describe(wr_pjrt_device *device, const char *platform)
{
    const char *name = weir_device_name(device->device);
    device->is_cpu = wr_pjrt_is_host(device->device) && strcmp(platform, "cpu") == 0;
    if (weir_device_query_text(device->device, WEIR_DEVICE_PRODUCT, &device->product) != WEIR_OK)
        device->product = name;
    (void)snprintf(device->name, sizeof device->name, "WeirDevice(%s)", name);
    for (int kind = 0; kind < WR_PJRT_MEMORIES; kind++) {
        wr_pjrt_memory *memory = device->memory_list[kind] = &device->memories[kind];
        *memory = (wr_pjrt_memory){.device = device, .kind = (weir_memory)kind};
        (void)snprintf(memory->name, sizeof memory->name, "WeirMemory(%s, %s)", name,
                       memory_kinds[kind]);
    }
}

weir_status wr_pjrt_device_open(const char *backend, int ordinal, const char *platform,
                                wr_pjrt_device **out_device)
{
    const weir_stream_options options = {sizeof options, "PJRT"};
    char name[WR_PJRT_NAME_CAPACITY];
    wr_pjrt_device *device = wr_pjrt_allocate(1, sizeof *device);
    if (!device)
        return WEIR_OUT_OF_MEMORY;
    device->id = ordinal;
    (void)snprintf(name, sizeof name, "%s:%d", backend, ordinal);
    weir_status status = weir_device_open(name, NULL, &device->device);
    for (size_t i = 0; i < WR_PJRT_TRANSFER_KINDS && status == WEIR_OK; i++)
        status = weir_stream_create(device->device, &options, &device->streams[i]);
    if (status != WEIR_OK) {
        wr_pjrt_device_close(device);
        return status;
    }
    describe(device, platform);
    *out_device = device;
    return WEIR_OK;
}

void wr_pjrt_device_close(wr_pjrt_device *device)
{
    for (size_t i = 0; i < WR_PJRT_TRANSFER_KINDS; i++)
        weir_stream_release(device->streams[i]);
    weir_device_release(device->device);
    free(device);
}

weir_status wr_pjrt_choose_memory(wr_pjrt_device *device, wr_pjrt_memory *memory,
                                  wr_pjrt_memory **out_memory)
{
    if (!device && !memory)
        return wr_pjrt_fail(WEIR_INVALID_ARGUMENT, "the buffer needs a device or a memory");
    *out_memory = memory ? memory : &device->memories[WEIR_MEMORY_DEVICE];
    return WEIR_OK;
}

/* The device keeps the stream, so its handle stays good. */
weir_status wr_pjrt_get_stream(wr_pjrt_get_stream_args *args)
{
    const wr_pjrt_device *device = args->device;
    weir_stream *stream;
    WR_PJRT_TRY(weir_device_external_stream(device->device, &stream));
    const weir_status status = wr_pjrt_handle_of(stream, &args->stream);
    weir_stream_release(stream);
    return status;
}

weir_status wr_pjrt_DeviceDescription_Id(wr_pjrt_int_args *args)
{
    args->result = ((const wr_pjrt_device *)args->object)->id;
    return WEIR_OK;
}

weir_status wr_pjrt_DeviceDescription_ProcessIndex(wr_pjrt_int_args *args)
{
    return wr_pjrt_Client_ProcessIndex(args);
}

weir_status wr_pjrt_DeviceDescription_Attributes(wr_pjrt_description_attributes_args *args)
{
    args->items = NULL;
    args->count = 0;
    return WEIR_OK;
}

weir_status wr_pjrt_DeviceDescription_Kind(wr_pjrt_list_args *args)
{
    return wr_pjrt_give_text(args, ((const wr_pjrt_device *)args->object)->product);
}

weir_status wr_pjrt_DeviceDescription_ToString(wr_pjrt_list_args *args)
{
    return wr_pjrt_give_text(args, ((const wr_pjrt_device *)args->object)->name);
}

weir_status wr_pjrt_DeviceDescription_DebugString(wr_pjrt_list_args *args)
{
    return wr_pjrt_DeviceDescription_ToString(args);
}

weir_status wr_pjrt_Device_GetDescription(wr_pjrt_pointer_args *args)
{
    args->result = args->object;
    return WEIR_OK;
}

weir_status wr_pjrt_Device_GetAttributes(wr_pjrt_device_attributes_args *args)
{
    args->items = NULL;
    args->count = 0;
    args->owner = NULL;
    args->release = free; /* Clients insist on a function. */
    return WEIR_OK;
}

weir_status wr_pjrt_Device_IsAddressable(wr_pjrt_flag_args *args)
{
    args->result = true;
    return WEIR_OK;
}

weir_status wr_pjrt_Device_LocalHardwareId(wr_pjrt_int_args *args)
{
    return wr_pjrt_DeviceDescription_Id(args);
}

weir_status wr_pjrt_Device_AddressableMemories(wr_pjrt_list_args *args)
{
    const wr_pjrt_device *device = args->object;
    return wr_pjrt_give_list(args, device->memory_list, WR_PJRT_MEMORIES);
}

weir_status wr_pjrt_Device_DefaultMemory(wr_pjrt_pointer_args *args)
{
    args->result = &((wr_pjrt_device *)args->object)->memories[WEIR_MEMORY_DEVICE];
    return WEIR_OK;
}

weir_status wr_pjrt_Memory_Id(wr_pjrt_int_args *args)
{
    const wr_pjrt_memory *memory = args->object;
    args->result = memory->device->id * WR_PJRT_MEMORIES + (int)memory->kind;
    return WEIR_OK;
}

weir_status wr_pjrt_Memory_Kind(wr_pjrt_list_args *args)
{
    return wr_pjrt_give_text(args, memory_kinds[((const wr_pjrt_memory *)args->object)->kind]);
}

weir_status wr_pjrt_Memory_Kind_Id(wr_pjrt_int_args *args)
{
    args->result = (int)((const wr_pjrt_memory *)args->object)->kind;
    return WEIR_OK;
}

weir_status wr_pjrt_Memory_ToString(wr_pjrt_list_args *args)
{
    return wr_pjrt_give_text(args, ((const wr_pjrt_memory *)args->object)->name);
}

weir_status wr_pjrt_Memory_DebugString(wr_pjrt_list_args *args)
{
    return wr_pjrt_Memory_ToString(args);
}

weir_status wr_pjrt_Memory_AddressableByDevices(wr_pjrt_list_args *args)
{
    return wr_pjrt_give_list(args, &((const wr_pjrt_memory *)args->object)->device, 1);
}
