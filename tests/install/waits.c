/* waits [racy]: reads what queued work has written, after each way of learning that the work is
 * over. The work is usually over beforehand, which is when a wait takes no lock. With an argument,
 * it reads without learning that, which ThreadSanitizer must still report. */
#define _POSIX_C_SOURCE 200809L
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <weir/weir.h>

enum {
    SIZE = 4 << 20 /* Enough for several threads to share a copy. */
};

static weir_device *device;
static weir_stream *stream, *other;
static weir_event *event;

static void check(weir_status status)
{
    if (status != WEIR_OK) {
        fprintf(stderr, "%s\n", weir_error_message());
        exit(EXIT_FAILURE);
    }
}

static weir_status synchronize_stream(void)
{
    return weir_stream_synchronize(stream);
}

static weir_status synchronize_event(void)
{
    return weir_event_synchronize(event);
}

static weir_status query_stream(void)
{
    return weir_stream_query(stream);
}

static weir_status query_event(void)
{
    return weir_event_query(event);
}

static weir_status wait_on_another_stream(void)
{
    check(weir_stream_wait_event(other, event));
    return weir_stream_synchronize(other);
}

static weir_status drain(void)
{
    return weir_device_drain(device);
}

static weir_status no_wait(void)
{
    return WEIR_OK;
}

static weir_status increment(const weir_block *block, void *const *args)
{
    (void)block;
    ++**(unsigned char **)args[0];
    return WEIR_OK;
}

static void read_after(weir_status (*wait)(void), weir_kernel *kernel)
{
    weir_buffer *dst, *src;
    check(weir_buffer_allocate(device, WEIR_MEMORY_PINNED, SIZE, &dst));
    check(weir_buffer_allocate(device, WEIR_MEMORY_PINNED, SIZE, &src));
    const unsigned char *result = weir_buffer_host_address(dst);
    const weir_launch launch = {sizeof launch, {1}, {1}, .arguments = &(weir_argument){dst}, 1};
    memset(weir_buffer_host_address(src), 7, SIZE);
    check(weir_stream_copy(stream, dst, 0, src, 0, SIZE));
    check(weir_stream_launch(stream, kernel, &launch));
    check(weir_stream_record_event(stream, event));
    weir_buffer_release(src);
    nanosleep(&(struct timespec){0, 30000000}, NULL);
    weir_status status;
    while ((status = wait()) == WEIR_NOT_READY)
        nanosleep(&(struct timespec){0, 1000000}, NULL);
    check(status);
    if (result[0] != 8 || result[SIZE - 1] != 7)
        check(weir_error_set(WEIR_INTERNAL, 0, "the bytes are wrong"));
    weir_buffer_release(dst);
}

int main(int argc, char **argv)
{
    weir_status (*const waits[])(void) = {synchronize_stream, synchronize_event,      query_stream,
                                          query_event,        wait_on_another_stream, drain};
    weir_kernel *kernel;
    (void)argv;
    check(weir_device_open("host", NULL, &device));
    check(weir_stream_create(device, NULL, &stream));
    check(weir_stream_create(device, NULL, &other));
    check(weir_event_create(device, 0, &event));
    check(weir_kernel_create_host(device, "increment", increment, &kernel));
    for (size_t i = 0; i < sizeof waits / sizeof *waits; i++)
        read_after(argc > 1 ? no_wait : waits[i], kernel);
    weir_kernel_release(kernel);
    weir_event_release(event);
    weir_stream_release(other);
    weir_stream_release(stream);
    weir_device_release(device);
}
