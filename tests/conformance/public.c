/* What the tests usually get from inside the library, made here from its public calls, or skipped.
 */
#include "tests/copy/discrete.h"
#include "tests/support/devices.h"
#include "tests/support/graphs.h"

#include <string.h>
#include <weir/copy.h>

/* A test asks for "minimal" as a device of another backend. Here the host is that. */
weir_status try_to_open_device(const char *name, weir_device **out_device)
{
    const bool is_minimal = strcmp(name, "minimal") == 0 || strstr(name, "minimal:") == name;
    return weir_device_open(is_minimal ? "host" : name, NULL, out_device);
}

void write_buffer(weir_buffer *buffer, size_t offset, const void *bytes, size_t size)
{
    weir_stream *stream = new_stream(weir_buffer_device(buffer));
    CHECK_OK(weir_stream_upload(stream, buffer, offset, bytes, size));
    CHECK_OK(weir_stream_synchronize(stream));
    weir_stream_release(stream);
}

void read_buffer(weir_buffer *buffer, size_t offset, void *bytes, size_t size)
{
    weir_stream *stream = new_stream(weir_buffer_device(buffer));
    CHECK_OK(weir_stream_download(stream, bytes, buffer, offset, size));
    weir_stream_release(stream);
}

weir_device *open_discrete(const char *name)
{
    tap_skip("%s is not part of the suite", name);
}

void begin_capture(weir_device *device, void *stream)
{
    (void)stream;
    tap_skip("only the driver of %s can begin a capture", weir_device_name(device));
}

void discard_capture(weir_device *device, void *stream)
{
    begin_capture(device, stream);
}
