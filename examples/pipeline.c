/* pipeline [DEVICE MODULE]: four streams upload chunks, add to them and download them, so that the
 * three steps overlap. MODULE is add_to_words.cu, compiled. With neither, it runs on the host. */
#include "example.h"

static weir_status add_on_host(const weir_block *block, void *const *args)
{
    unsigned *words = *(unsigned **)args[0] + (size_t)block->index[0] * block->size[0];
    for (size_t i = 0; i < block->size[0]; i++)
        words[i] += *(unsigned *)args[1];
    return WEIR_OK;
}

int main(int argc, char **argv)
{
    const unsigned streams = 4, chunks = 16, count = 1 << 18, addend = 7;
    const size_t size = count * sizeof(unsigned);
    weir_device *device;
    weir_kernel *kernel;
    weir_buffer *host, *chunk;
    weir_stream *stream;
    check(weir_device_open(argc > 2 ? argv[1] : "host", NULL, &device));
    check(argc > 2 ? weir_kernel_load(device, argv[2], "add_to_words", &kernel)
                   : weir_kernel_create_host(device, "add_to_words", add_on_host, &kernel));
    check(weir_buffer_allocate(device, WEIR_MEMORY_PINNED, chunks * size, &host));
    unsigned *words = weir_buffer_host_address(host);
    for (unsigned i = 0; i < chunks * count; i++)
        words[i] = i;
    for (size_t first = 0; first < streams; first++) {
        check(weir_stream_create(device, NULL, &stream));
        check(weir_buffer_allocate_cached(device, WEIR_MEMORY_DEVICE, stream, size, &chunk));
        const weir_argument args[] = {{chunk}, {.value = &addend, .size = sizeof addend}};
        const weir_launch launch = {sizeof launch, {count / 256}, {256}, .arguments = args, 2};
        for (size_t i = first; i < chunks; i += streams) {
            check(weir_stream_copy(stream, chunk, 0, host, i * size, size));
            check(weir_stream_launch(stream, kernel, &launch));
            check(weir_stream_copy(stream, host, i * size, chunk, 0, size));
        }
        weir_buffer_release(chunk); /* The queued work keeps what it needs. */
        weir_stream_release(stream);
    }
    check(weir_device_drain(device));
    for (unsigned i = 0; i < chunks * count; i++)
        if (words[i] != i + addend)
            fail("a word is wrong");
    weir_buffer_release(host);
    weir_kernel_release(kernel);
    weir_device_release(device);
}
