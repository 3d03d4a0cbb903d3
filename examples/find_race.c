/*
 * A block of a KV cache is reloaded while attention may still read it. The race checker finds
 * that whatever the timing, and names the wait that is missing.
 *
 *     find_race [DEVICE]
 */
#include "example.h"

enum {
    BLOCK = 4096
};

static weir_buffer *allocate(weir_device *device, const char *name, weir_memory memory, size_t size)
{
    weir_buffer *buffer;
    check(weir_buffer_allocate(device, memory, size, &buffer));
    check(weir_buffer_set_name(buffer, name));
    return buffer;
}

static weir_status attend_then_reload(weir_device *device, bool wait)
{
    weir_stream *compute, *load;
    check(weir_stream_create(device, &(weir_stream_options){sizeof(weir_stream_options), "compute"},
                             &compute));
    check(weir_stream_create(device, &(weir_stream_options){sizeof(weir_stream_options), "load"},
                             &load));
    weir_buffer *cache = allocate(device, "kv cache", WEIR_MEMORY_DEVICE, 8 * BLOCK);
    weir_buffer *saved = allocate(device, "saved block", WEIR_MEMORY_PINNED, BLOCK);

    /* An engine would launch its kernel on weir_stream_native(compute), and then declare it. */
    weir_use blocks = {.access = WEIR_READ};
    check(weir_view_dense(cache, 0, BLOCK, 1, (int64_t[]){4}, &blocks.view));
    check(weir_stream_record_use(compute, "attention", &blocks, 1));
    if (wait)
        check(weir_stream_wait_stream(load, compute));
    check(weir_stream_copy(load, cache, 2 * BLOCK, saved, 0, BLOCK));

    weir_buffer_release(saved);
    weir_buffer_release(cache);
    weir_stream_release(load);
    weir_stream_release(compute);
    return weir_device_drain(device);
}

int main(int argc, char **argv)
{
    /* WEIR_CHECK=1 in the environment does the same for any program. */
    const weir_device_options options = {sizeof options, WEIR_DEVICE_CHECK_RACES};
    weir_device *device;
    check(weir_device_open(argc > 1 ? argv[1] : NULL, &options, &device));

    if (attend_then_reload(device, false) != WEIR_RACE)
        fail("the race was missed");
    printf("Without the wait: %s\n", weir_error_message());
    check(attend_then_reload(device, true));
    puts("With it: no race.");
    weir_device_release(device);
}
