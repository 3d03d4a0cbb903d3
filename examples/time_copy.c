/* Copies 64 MiB within a device, and times it there:  time_copy [DEVICE] */
#include "example.h"

int main(int argc, char **argv)
{
    const size_t size = 64 << 20;
    weir_device *device;
    weir_stream *stream;
    weir_buffer *from, *to;
    weir_timer *timer;
    int64_t ns;
    check(weir_device_open(argc > 1 ? argv[1] : NULL, NULL, &device));
    check(weir_stream_create(device, NULL, &stream));
    check(weir_buffer_allocate(device, WEIR_MEMORY_DEVICE, size, &from));
    check(weir_buffer_allocate(device, WEIR_MEMORY_DEVICE, size, &to));
    check(weir_stream_fill8(stream, from, 0, size, 42));

    check(weir_timer_start(stream, WEIR_TIMER_DELAY, &timer));
    check(weir_stream_copy(stream, to, 0, from, 0, size));
    check(weir_timer_stop(timer, &ns));
    printf("%s: %.1f GB/s\n", weir_device_name(device), (double)size / (double)ns);

    weir_timer_release(timer);
    weir_buffer_release(to);
    weir_buffer_release(from);
    weir_stream_release(stream);
    weir_device_release(device);
}
