/* The parts of devices.h that reach inside the library. tests/conformance has its own. */
#include "hal/base/arithmetic.h"
#include "hal/core/buffer.h"
#include "tests/support/devices.h"
#include "tests/support/minimal.h"

#include <string.h>

weir_status try_to_open_device(const char *name, weir_device **out_device)
{
    minimal_register();
    return weir_device_open(name, NULL, out_device);
}

static void copy_directly(weir_device *device, weir_direction direction, void *dst, const void *src,
                          size_t size)
{
    const weir_backend *backend = device->backend;
    wr_device_scope scope;
    void *stream;
    CHECK_OK(wr_device_enter(device, &scope));
    CHECK_OK(backend->stream_create(device->native, 0, &stream));
    CHECK_OK(backend->copy(device->native, stream, direction, dst, src, size));
    CHECK_OK(backend->stream_synchronize(device->native, stream));
    backend->stream_destroy(device->native, stream);
    CHECK_OK(wr_device_leave(&scope, WEIR_OK));
}

void write_buffer(weir_buffer *buffer, size_t offset, const void *bytes, size_t size)
{
    CHECK(wr_range_fits(offset, size, buffer->size));
    if (size > 0 && buffer->host_address)
        memcpy(buffer->host_address + offset, bytes, size);
    else if (size > 0)
        copy_directly(buffer->device, WEIR_HOST_TO_DEVICE, buffer->device_address + offset, bytes,
                      size);
}

void read_buffer(weir_buffer *buffer, size_t offset, void *bytes, size_t size)
{
    CHECK(wr_range_fits(offset, size, buffer->size));
    if (size > 0 && buffer->host_address)
        memcpy(bytes, buffer->host_address + offset, size);
    else if (size > 0)
        copy_directly(buffer->device, WEIR_DEVICE_TO_HOST, bytes, buffer->device_address + offset,
                      size);
}
