/*
 * A backend of one's own, with only the required slots. It does each piece of work at once, on the
 * caller's thread, so its streams and events have nothing to hold. weir supplies all the rest:
 * here, a transposing copy that the backend knows nothing of.
 */
#include "example.h"

#include <weir/backend.h>

enum {
    ALIGNMENT = 256
};

static weir_status count_devices(int *out_count)
{
    *out_count = 1;
    return WEIR_OK;
}

/* A device, a stream and an event need no state, only to differ from each other. */
static weir_status new_handle(void **out_handle)
{
    *out_handle = malloc(1);
    return *out_handle ? WEIR_OK : weir_error_set(WEIR_OUT_OF_MEMORY, 0, "no memory for a handle");
}

static void free_handle(void *device, void *handle)
{
    (void)device;
    free(handle);
}

static weir_status device_open(int ordinal, void **out_device)
{
    (void)ordinal;
    return new_handle(out_device);
}

static weir_status device_query(void *device, weir_device_key key, int64_t *out_value)
{
    (void)device, (void)key, (void)out_value;
    return weir_error_set(WEIR_UNSUPPORTED, 0, "this device has no figures");
}

static weir_status memory_allocate(void *device, weir_memory memory, size_t size,
                                   weir_backend_memory *out_memory)
{
    void *bytes;
    (void)device;
    if (posix_memalign(&bytes, ALIGNMENT, size) != 0)
        return weir_error_set(WEIR_OUT_OF_MEMORY, 0, "the device is full");
    *out_memory = (weir_backend_memory){memory == WEIR_MEMORY_PINNED ? bytes : NULL, bytes};
    return WEIR_OK;
}

static void memory_free(void *device, weir_memory memory, weir_backend_memory allocation)
{
    (void)device, (void)memory;
    free(allocation.device_address);
}

static weir_status stream_create(void *device, int32_t priority, void **out_stream)
{
    (void)device, (void)priority;
    return new_handle(out_stream);
}

static weir_status event_create(void *device, bool timing, void **out_event)
{
    (void)device, (void)timing;
    return new_handle(out_event);
}

static weir_status already_done(void *device, void *handle)
{
    (void)device, (void)handle;
    return WEIR_OK;
}

static weir_status already_in_order(void *device, void *stream, void *event)
{
    (void)device, (void)stream, (void)event;
    return WEIR_OK;
}

static weir_status copy(void *device, void *stream, weir_direction direction, void *dst,
                        const void *src, size_t size)
{
    (void)device, (void)stream, (void)direction;
    memcpy(dst, src, size);
    return WEIR_OK;
}

static weir_status fill(void *device, void *stream, void *dst, size_t size, uint32_t value,
                        uint32_t width)
{
    (void)device, (void)stream;
    for (size_t at = 0; at < size; at += width)
        memcpy((char *)dst + at, &value, width);
    return WEIR_OK;
}

static weir_status callback(void *device, void *stream, void (*function)(void *), void *argument)
{
    (void)device, (void)stream;
    function(argument);
    return WEIR_OK;
}

static const weir_backend eager = {
    .struct_size = sizeof(weir_backend),
    .name = "eager",
    .flags = WEIR_BACKEND_DRIVERLESS,
    .count_devices = count_devices,
    .device_open = device_open,
    .device_close = free,
    .device_query = device_query,
    .memory_allocate = memory_allocate,
    .memory_free = memory_free,
    .stream_create = stream_create,
    .stream_destroy = free_handle,
    .stream_synchronize = already_done,
    .stream_wait_event = already_in_order,
    .event_create = event_create,
    .event_destroy = free_handle,
    .event_record = already_in_order,
    .event_query = already_done,
    .event_synchronize = already_done,
    .copy = copy,
    .fill = fill,
    .callback = callback,
};

int main(void)
{
    char text[] = "abcdef";
    weir_device *device;
    weir_stream *stream;
    weir_buffer *matrix;
    weir_view from, to;
    check(weir_backend_register(&eager));
    check(weir_device_open("eager:0", NULL, &device));
    check(weir_stream_create(device, NULL, &stream));
    check(weir_buffer_allocate(device, WEIR_MEMORY_DEVICE, 6, &matrix));

    check(weir_view_dense(matrix, 0, 1, 2, (int64_t[]){2, 3}, &from));
    check(weir_view_permute(&from, (uint32_t[]){1, 0}));
    check(weir_view_dense(matrix, 0, 1, 2, (int64_t[]){3, 2}, &to));
    check(weir_stream_upload(stream, matrix, 0, text, 6));
    check(weir_stream_copy_view(stream, &to, &from, NULL));
    check(weir_stream_download(stream, text, matrix, 0, 6));
    if (strcmp(text, "adbecf") != 0)
        fail("the transpose is wrong");
    printf("abcdef, transposed in place on %s: %s\n", weir_device_name(device), text);

    weir_buffer_release(matrix);
    weir_stream_release(stream);
    weir_device_release(device);
}
