/* Buffers of memory that the caller owns: wrapped as it is, or registered with the driver. */
#include "hal/base/arithmetic.h"
#include "hal/base/memory.h"
#include "hal/base/options.h"
#include "hal/core/buffer.h"
#include "hal/core/observer.h"

typedef struct wrapper {
    weir_buffer buffer;
    weir_release_fn deleter;
    void *user;
    bool quick;
    size_t registered; /* Bytes, from the start. */
} wrapper;

static weir_status query_pointer(weir_device *device, const void *address, weir_pointer_info *out)
{
    void *same = (void *)address;
    const bool is_host = wr_device_has(device, WEIR_DEVICE_HAS_HOST_MEMORY);
    *out = (weir_pointer_info){.struct_size = sizeof *out,
                               .memory = is_host ? WEIR_MEMORY_DEVICE : WEIR_MEMORY_PAGEABLE,
                               .ordinal = is_host ? device->ordinal : -1,
                               .host_address = same,
                               .device_address = is_host ? same : NULL};
    if (!device->backend->memory_query)
        return wr_device_check(device);
    wr_device_scope scope;
    WR_TRY(wr_device_enter(device, &scope));
    return wr_device_leave(&scope, device->backend->memory_query(device->native, address, out));
}

weir_status weir_device_describe_pointer(weir_device *device, const void *address,
                                         weir_pointer_info *out_info)
{
    WR_REQUIRE(device);
    WR_REQUIRE(out_info);
    weir_pointer_info info;
    WR_TRY(query_pointer(device, address, &info));
    return WR_WRITE_STRUCT(out_info, &info);
}

/* The device is current. */
static void unregister_chunks(const wrapper *wrapped, const weir_device *device)
{
    const weir_buffer *buffer = &wrapped->buffer;
    for (size_t at = 0; at < wrapped->registered;
         at += wr_buffer_run(buffer, at, buffer->size - at))
        device->backend->memory_unregister(device->native, buffer->host_address + at);
}

static void free_wrapper(wr_resource *resource)
{
    wrapper *wrapped = WR_CONTAINER(resource, wrapper, buffer.resource);
    weir_device *device = resource->device;
    wr_device_scope scope;
    if (!wrapped->buffer.borrowed)
        WR_NOTIFY(device, WR_NOTICE_MEMORY_ENDED, .buffer = &wrapped->buffer);
    if (wrapped->registered > 0 && wr_device_enter_to_free(device, &scope)) {
        unregister_chunks(wrapped, device);
        (void)wr_device_leave(&scope, WEIR_OK);
    }
    if (resource->disposal == WR_DISPOSE_BY_DRIVER)
        wr_resource_leave_driver(device);
    if (wrapped->deleter)
        wrapped->deleter(wrapped->user);
    wr_buffer_free(&wrapped->buffer);
}

static weir_status locate(wrapper *wrapped, weir_device *device)
{
    weir_buffer *buffer = &wrapped->buffer;
    char *address = buffer->host_address;
    weir_pointer_info info;
    WR_TRY(query_pointer(device, address, &info));
    const bool on_device = info.memory == WEIR_MEMORY_DEVICE;
    if (on_device && info.ordinal != device->ordinal && buffer->size > 0)
        return wr_fail(WEIR_INVALID_ARGUMENT, "%p is memory of %s:%d, not of %s", (void *)address,
                       device->backend->name, (int)info.ordinal, device->name);
    /* The caller may know pinned memory by either address, and so may the driver. */
    const size_t offset = (uintptr_t)address - (uintptr_t)info.base;
    if (offset < info.size && buffer->size > info.size - offset) {
        if (info.memory != WEIR_MEMORY_PINNED)
            return wr_fail(WEIR_OUT_OF_RANGE,
                           "%zu bytes at offset %zu leave their allocation, which has %zu bytes",
                           buffer->size, offset, info.size);
        /* A driver's copy fails on a range that is not within one registration. */
        info.memory = WEIR_MEMORY_PAGEABLE;
        info.device_address = NULL;
    }
    buffer->memory = info.memory;
    buffer->host_address = info.host_address;
    buffer->device_address = info.device_address;
    return WEIR_OK;
}

static weir_status register_chunks(wrapper *wrapped, const weir_device *device)
{
    weir_buffer *buffer = &wrapped->buffer;
    while (wrapped->registered < buffer->size) {
        const size_t at = wrapped->registered;
        const size_t size = wr_buffer_run(buffer, at, buffer->size - at);
        weir_backend_memory chunk = {0};
        WR_TRY(device->backend->memory_register(device->native, buffer->host_address + at, size,
                                                buffer->read_only, &chunk));
        wrapped->registered += size;
        /* Kernels can use the buffer only if the chunks adjoin on the device too. */
        if (at == 0)
            buffer->device_address = chunk.device_address;
        else if ((uintptr_t)chunk.device_address != (uintptr_t)buffer->device_address + at)
            buffer->device_address = NULL;
    }
    return WEIR_OK;
}

static weir_status pin(wrapper *wrapped, weir_device *device)
{
    if (!wr_device_has(device, WEIR_DEVICE_HAS_REGISTRATION))
        return wr_fail(WEIR_UNSUPPORTED, "%s cannot register host memory", device->name);
    wrapped->buffer.memory = WEIR_MEMORY_PINNED;
    wrapped->buffer.chunked = wrapped->buffer.size > WR_REGISTRATION_CHUNK;
    wr_device_scope scope;
    WR_TRY(wr_device_enter(device, &scope));
    const weir_status status = register_chunks(wrapped, device);
    if (status != WEIR_OK)
        unregister_chunks(wrapped, device);
    return wr_device_leave(&scope, status);
}

static wr_disposal disposal_of(const wrapper *wrapped, const weir_device *device)
{
    if (wrapped->registered > 0 && wr_driver_disposal(device) == WR_DISPOSE_BY_DRIVER)
        return WR_DISPOSE_BY_DRIVER;
    return wrapped->deleter && !wrapped->quick ? WR_DISPOSE_BY_USER : WR_DISPOSE_ANYWHERE;
}

static weir_status create_wrapper(weir_device *device, void *address, size_t size,
                                  const weir_wrap_options *options,
                                  weir_status (*introduce)(wrapper *, weir_device *),
                                  weir_buffer **out_buffer)
{
    weir_wrap_options chosen;
    WR_TRY(WR_READ_STRUCT(&chosen, options));
    WR_TRY(wr_check_flags(chosen.flags, WEIR_BUFFER_READ_ONLY | WEIR_BUFFER_QUICK_DELETER,
                          "options->flags"));
    if ((!address && size > 0) || size > PTRDIFF_MAX || size > UINTPTR_MAX - (uintptr_t)address)
        return wr_fail(WEIR_INVALID_ARGUMENT, "%zu bytes at %p are not a range of memory", size,
                       address);
    wrapper *wrapped = wr_allocate(1, sizeof *wrapped);
    if (!wrapped)
        return WEIR_OUT_OF_MEMORY;
    wrapped->buffer.host_address = address;
    wrapped->buffer.size = size;
    wrapped->buffer.read_only = (chosen.flags & WEIR_BUFFER_READ_ONLY) != 0;
    wrapped->buffer.borrowed = !chosen.deleter;
    wrapped->deleter = chosen.deleter;
    wrapped->user = chosen.user;
    wrapped->quick = (chosen.flags & WEIR_BUFFER_QUICK_DELETER) != 0;
    const weir_status status = introduce(wrapped, device);
    if (status != WEIR_OK) {
        free(wrapped);
        return status;
    }
    wr_buffer_init(&wrapped->buffer, device, disposal_of(wrapped, device), free_wrapper);
    *out_buffer = &wrapped->buffer;
    return WEIR_OK;
}

weir_status weir_buffer_wrap(weir_device *device, void *address, size_t size,
                             const weir_wrap_options *options, weir_buffer **out_buffer)
{
    WR_REQUIRE(device);
    WR_REQUIRE(out_buffer);
    return create_wrapper(device, address, size, options, locate, out_buffer);
}

weir_status weir_buffer_register(weir_device *device, void *address, size_t size,
                                 const weir_wrap_options *options, weir_buffer **out_buffer)
{
    WR_REQUIRE(device);
    WR_REQUIRE(out_buffer);
    WR_TRY(wr_device_check(device));
    const bool frees_pending = wr_resources_pending(device);
    const weir_status status = create_wrapper(device, address, size, options, pin, out_buffer);
    if (status == WEIR_OK || !frees_pending)
        return status;
    /* A buffer that was just released may still have these pages, or too many others. */
    wr_resources_reclaim(device);
    return create_wrapper(device, address, size, options, pin, out_buffer);
}
