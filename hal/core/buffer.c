/* Allocated buffers and slices, and the properties of any buffer. */
#include "hal/core/buffer.h"

#include "hal/base/arithmetic.h"
#include "hal/base/memory.h"
#include "hal/core/cache.h"
#include "hal/core/observer.h"

#include <stdio.h>

void wr_buffer_init(weir_buffer *buffer, weir_device *device, wr_disposal disposal,
                    void (*destroy)(wr_resource *))
{
    buffer->device = device;
    buffer->root = buffer;
    wr_resource_init(&buffer->resource, device, disposal, destroy);
}

void wr_buffer_free(weir_buffer *buffer)
{
    wr_name_free(&buffer->name);
    free(buffer);
}

wr_disposal wr_driver_disposal(const weir_device *device)
{
    return wr_device_has_driver(device) ? WR_DISPOSE_BY_DRIVER : WR_DISPOSE_ANYWHERE;
}

void wr_buffer_point_into(weir_buffer *buffer, const weir_buffer *whole, size_t offset, size_t size)
{
    buffer->size = size;
    buffer->host_address = whole->host_address ? whole->host_address + offset : NULL;
    buffer->device_address = whole->device_address ? whole->device_address + offset : NULL;
    buffer->file_position = whole->file_position ? whole->file_position + offset : 0;
    buffer->memory = whole->memory;
    buffer->read_only = whole->read_only;
    buffer->chunked = whole->chunked;
}

static void free_allocation(wr_resource *resource)
{
    weir_buffer *buffer = WR_CONTAINER(resource, weir_buffer, resource);
    weir_device *device = buffer->device;
    const weir_backend_memory allocation = {buffer->host_address, buffer->device_address};
    WR_NOTIFY(device, WR_NOTICE_MEMORY_ENDED, .buffer = buffer);
    if (buffer->memory == WEIR_MEMORY_PAGEABLE)
        free(buffer->host_address);
    else if (buffer->size > 0)
        WR_FREE_ON(device,
                   device->backend->memory_free(device->native, buffer->memory, allocation));
    wr_buffer_free(buffer);
}

static weir_status obtain(weir_device *device, weir_memory memory, size_t size,
                          weir_backend_memory *out)
{
    if (size == 0)
        return WEIR_OK;
    if (memory != WEIR_MEMORY_PAGEABLE) {
        WR_TRY_ON(device, device->backend->memory_allocate(device->native, memory, size, out));
        return WEIR_OK;
    }
    if (posix_memalign(&out->host_address, WR_BUFFER_ALIGNMENT, size) != 0)
        return wr_fail(WEIR_OUT_OF_MEMORY, "cannot allocate %zu bytes of pageable memory", size);
    if (wr_device_has(device, WEIR_DEVICE_HAS_HOST_MEMORY))
        out->device_address = out->host_address;
    return WEIR_OK;
}

weir_status wr_buffer_allocate(weir_device *device, weir_memory memory, size_t size,
                               weir_buffer **out_buffer)
{
    weir_buffer *buffer = wr_allocate(1, sizeof *buffer);
    if (!buffer)
        return WEIR_OUT_OF_MEMORY;
    weir_backend_memory allocation = {0};
    const weir_status status = obtain(device, memory, size, &allocation);
    if (status != WEIR_OK) {
        free(buffer);
        return status;
    }
    const bool by_driver = memory != WEIR_MEMORY_PAGEABLE && size > 0;
    wr_buffer_init(buffer, device, by_driver ? wr_driver_disposal(device) : WR_DISPOSE_ANYWHERE,
                   free_allocation);
    buffer->size = size;
    buffer->memory = memory;
    buffer->host_address = allocation.host_address;
    buffer->device_address = allocation.device_address;
    *out_buffer = buffer;
    return WEIR_OK;
}

weir_status weir_buffer_allocate(weir_device *device, weir_memory memory, size_t size,
                                 weir_buffer **out_buffer)
{
    WR_REQUIRE(device);
    WR_REQUIRE(out_buffer);
    WR_TRY(wr_device_check(device));
    if ((unsigned)memory > WEIR_MEMORY_PAGEABLE)
        return wr_fail(WEIR_INVALID_ARGUMENT,
                       "memory of kind %d cannot be allocated: only device, pinned and pageable",
                       (int)memory);
    if (size > PTRDIFF_MAX)
        return wr_fail(WEIR_OUT_OF_MEMORY, "%zu bytes are more than an address space", size);
    const weir_status status = wr_buffer_allocate(device, memory, size, out_buffer);
    if (status != WEIR_OUT_OF_MEMORY)
        return status;
    wr_cache_make_room(device, memory);
    return wr_buffer_allocate(device, memory, size, out_buffer);
}

static void free_slice(wr_resource *resource)
{
    weir_buffer *slice = WR_CONTAINER(resource, weir_buffer, resource);
    weir_buffer *root = slice->root;
    wr_buffer_free(slice);
    weir_buffer_release(root);
}

weir_status weir_buffer_slice(weir_buffer *buffer, size_t offset, size_t size,
                              weir_buffer **out_buffer)
{
    WR_REQUIRE(out_buffer);
    WR_TRY(wr_buffer_check(buffer, offset, size, WEIR_READ, "the slice"));
    weir_buffer *slice = wr_allocate(1, sizeof *slice);
    if (!slice)
        return WEIR_OUT_OF_MEMORY;
    wr_buffer_init(slice, buffer->device, WR_DISPOSE_ANYWHERE, free_slice);
    wr_buffer_give_to_device(slice); /* Whether the device stays open is up to the root. */
    wr_buffer_point_into(slice, buffer, offset, size);
    slice->root = weir_buffer_retain(buffer->root);
    slice->root_offset = buffer->root_offset + offset;
    *out_buffer = slice;
    return WEIR_OK;
}

weir_buffer *weir_buffer_retain(weir_buffer *buffer)
{
    if (buffer)
        wr_reference_add(&buffer->resource.references);
    return buffer;
}

void weir_buffer_release(weir_buffer *buffer)
{
    if (buffer)
        wr_resource_release(&buffer->resource);
}

void wr_buffer_give_to_device(weir_buffer *buffer)
{
    wr_resource_give_to_device(&buffer->resource);
}

weir_status weir_buffer_set_name(weir_buffer *buffer, const char *name)
{
    WR_REQUIRE(buffer);
    WR_REQUIRE(name);
    return wr_name_set(&buffer->name, name);
}

wr_label wr_buffer_label(const weir_buffer *buffer)
{
    static const char *const kinds[] = {[WEIR_MEMORY_DEVICE] = "device",
                                        [WEIR_MEMORY_PINNED] = "pinned",
                                        [WEIR_MEMORY_PAGEABLE] = "pageable",
                                        [WEIR_MEMORY_MANAGED] = "managed",
                                        [WEIR_MEMORY_FILE] = "file"};
    const char *name = wr_name_get(&buffer->name, wr_name_get(&buffer->root->name, NULL));
    wr_label label;
    if (name)
        (void)snprintf(label.text, sizeof label.text, "%s", name);
    else
        (void)snprintf(
            label.text, sizeof label.text, "%s buffer at %p", kinds[buffer->memory],
            (void *)(buffer->host_address ? buffer->host_address : buffer->device_address));
    return label;
}

weir_device *weir_buffer_device(const weir_buffer *buffer)
{
    return buffer->device;
}

size_t weir_buffer_size(const weir_buffer *buffer)
{
    return buffer->size;
}

weir_memory weir_buffer_memory(const weir_buffer *buffer)
{
    return buffer->memory;
}

bool weir_buffer_is_read_only(const weir_buffer *buffer)
{
    return buffer->read_only;
}

void *weir_buffer_host_address(const weir_buffer *buffer)
{
    return buffer->host_address;
}

void *weir_buffer_device_address(const weir_buffer *buffer)
{
    return buffer->device_address;
}

/* A copy asks for each of its pieces, so the driver's answer is kept. */
weir_reach wr_buffer_reach(const weir_buffer *buffer, const weir_device *device)
{
    const uint64_t answers = WEIR_REACH_BY_KERNELS + 1;
    const bool enabled = wr_device_reaches(device, buffer->device);
    const weir_reach most = enabled ? WEIR_REACH_BY_KERNELS : WEIR_REACH_BY_COPY;
    weir_buffer *root = buffer->root;
    if (!root->wrapped || root->device == device || !device->backend->memory_reach)
        return most;
    const uint64_t asker = 2 * device->id + enabled;
    uint64_t known = root->last_reach;
    if (known / answers != asker) {
        wr_device_scope scope;
        if (wr_device_enter((weir_device *)device, &scope) != WEIR_OK)
            return WEIR_REACH_NONE;
        known = asker * answers +
                device->backend->memory_reach(device->native, root->device_address, root->size);
        (void)wr_device_leave(&scope, WEIR_OK);
        root->last_reach = known;
    }
    return WR_MIN((weir_reach)(known % answers), most);
}

char *wr_buffer_address_for(const weir_buffer *buffer, const weir_device *device)
{
    if (buffer->device == device)
        return buffer->device_address;
    if (wr_device_has(device, WEIR_DEVICE_HAS_HOST_MEMORY))
        return buffer->host_address;
    if (buffer->device->backend != device->backend ||
        (buffer->memory == WEIR_MEMORY_DEVICE &&
         wr_buffer_reach(buffer, device) != WEIR_REACH_BY_KERNELS))
        return NULL;
    return buffer->device_address;
}
