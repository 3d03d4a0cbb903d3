/* Buffers of memory that the caller owns: wrapped as it is, or registered with the driver. */
#include "hal/base/memory.h"
#include "hal/base/options.h"
#include "hal/core/cache.h"
#include "hal/core/observer.h"
#include "hal/core/registration.h"

typedef struct wrapper {
    weir_buffer buffer;
    weir_release_fn deleter;
    void *user;
    wr_pin *pin; /* If weir registered the memory. It then runs the deleter. */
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

static void free_wrapper(wr_resource *resource)
{
    wrapper *wrapped = WR_CONTAINER(resource, wrapper, buffer.resource);
    weir_device *device = resource->device;
    if (!wrapped->buffer.borrowed)
        WR_NOTIFY(device, WR_NOTICE_MEMORY_ENDED, .buffer = &wrapped->buffer);
    if (wrapped->pin)
        wr_pin_end(wrapped->pin, resource->job.device ? resource->job.device : device);
    else if (wrapped->deleter)
        wrapped->deleter(wrapped->user);
    wr_buffer_free(&wrapped->buffer);
}

static void release_pinned(wr_resource *resource)
{
    wr_pin_release(WR_CONTAINER(resource, wrapper, buffer.resource)->pin);
    wr_resource_retire(resource);
}

static weir_status locate(weir_buffer *buffer, char *address)
{
    weir_device *device = buffer->device;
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
    buffer->wrapped = true;
    buffer->memory = info.memory;
    buffer->host_address = info.host_address;
    buffer->device_address = info.device_address;
    return WEIR_OK;
}

static weir_status take_as_it_is(wrapper *wrapped, const weir_wrap_options *options)
{
    weir_buffer *buffer = &wrapped->buffer;
    char *address = buffer->host_address;
    weir_status status;
    do {
        const uint64_t unregistered = wr_registrations_ended();
        WR_TRY(locate(buffer, address));
        if (buffer->memory != WEIR_MEMORY_PINNED || buffer->size == 0)
            return WEIR_OK;
        status = wr_pin_share(buffer, options, unregistered, &wrapped->pin);
    } while (status == WEIR_NOT_READY);
    return status;
}

static weir_status pin(wrapper *wrapped, const weir_wrap_options *options)
{
    weir_buffer *buffer = &wrapped->buffer;
    if (!wr_device_has(buffer->device, WEIR_DEVICE_HAS_REGISTRATION))
        return wr_fail(WEIR_UNSUPPORTED, "%s cannot register host memory", buffer->device->name);
    buffer->memory = WEIR_MEMORY_PINNED;
    return buffer->size > 0 ? wr_pin_register(buffer, options, &wrapped->pin) : WEIR_OK;
}

static weir_status create_wrapper(weir_device *device, void *address, size_t size,
                                  const weir_wrap_options *options,
                                  weir_status (*introduce)(wrapper *, const weir_wrap_options *),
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
    wrapped->buffer.device = device;
    wrapped->buffer.host_address = address;
    wrapped->buffer.size = size;
    wrapped->buffer.read_only = (chosen.flags & WEIR_BUFFER_READ_ONLY) != 0;
    wrapped->buffer.borrowed = !chosen.deleter;
    wrapped->deleter = chosen.deleter;
    wrapped->user = chosen.user;
    const weir_status status = introduce(wrapped, &chosen);
    if (status != WEIR_OK) {
        free(wrapped);
        return status;
    }
    const bool may_block = chosen.deleter && !(chosen.flags & WEIR_BUFFER_QUICK_DELETER);
    wr_buffer_init(&wrapped->buffer, device, may_block ? WR_DISPOSE_BY_USER : WR_DISPOSE_ANYWHERE,
                   free_wrapper);
    wrapped->buffer.resource.recycle = wrapped->pin ? release_pinned : NULL;
    *out_buffer = &wrapped->buffer;
    return WEIR_OK;
}

weir_status weir_buffer_wrap(weir_device *device, void *address, size_t size,
                             const weir_wrap_options *options, weir_buffer **out_buffer)
{
    WR_REQUIRE(device);
    WR_REQUIRE(out_buffer);
    return create_wrapper(device, address, size, options, take_as_it_is, out_buffer);
}

weir_status weir_buffer_register(weir_device *device, void *address, size_t size,
                                 const weir_wrap_options *options, weir_buffer **out_buffer)
{
    WR_REQUIRE(device);
    WR_REQUIRE(out_buffer);
    WR_TRY(wr_device_check(device));
    const weir_status status = create_wrapper(device, address, size, options, pin, out_buffer);
    if (status != WEIR_OUT_OF_MEMORY && status != WEIR_DRIVER_ERROR)
        return status;
    /* The cache, or buffers that were just released, may have pinned all that the system allows. */
    wr_cache_make_room(device, WEIR_MEMORY_PINNED);
    return create_wrapper(device, address, size, options, pin, out_buffer);
}
