/* A program outside the project, in what C and C++ have in common: a round trip through a device.
 */
#include <stdio.h>
#include <weir/weir.h>

int main(void)
{
    const char sent[] = "there and back";
    char received[sizeof sent] = "";
    weir_device *device = NULL;
    weir_stream *stream = NULL;
    weir_buffer *buffer = NULL;
    const bool failed = weir_device_open("host", NULL, &device) ||
                        weir_stream_create(device, NULL, &stream) ||
                        weir_buffer_allocate(device, WEIR_MEMORY_DEVICE, sizeof sent, &buffer) ||
                        weir_stream_upload(stream, buffer, 0, sent, sizeof sent) ||
                        weir_stream_download(stream, received, buffer, 0, sizeof received);
    printf("%s: %s\n", weir_version(), failed ? weir_error_message() : received);
    weir_buffer_release(buffer);
    weir_stream_release(stream);
    weir_device_release(device);
    return failed;
}
