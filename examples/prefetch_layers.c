/*
 * Runs a model of 32 layers on a device that has room for 10, with a prefetcher. The loop is what
 * it would be with all layers on the device, but for one call before each layer and one after it.
 * A copy of the layer's last byte stands in for its kernels.
 *
 *     prefetch_layers [DEVICE]
 */
#include "example.h"

#include <weir/prefetch.h>

enum {
    LAYERS = 32,
    LAYERS_THAT_FIT = 10,
    TOKENS = 8
};

static const size_t layer_size = (size_t)2 << 20;

static weir_prefetcher *load_model(weir_device *device)
{
    weir_buffer *memory;
    weir_prefetcher *prefetcher;
    size_t order[LAYERS];
    check(weir_buffer_allocate(device, WEIR_MEMORY_DEVICE, LAYERS_THAT_FIT * layer_size, &memory));
    check(weir_prefetcher_create(memory, &prefetcher));
    weir_buffer_release(memory);
    for (int layer = 0; layer < LAYERS; layer++) {
        weir_buffer *weights;
        check(weir_buffer_allocate(device, WEIR_MEMORY_PINNED, layer_size, &weights));
        memset(weir_buffer_host_address(weights), layer, layer_size);
        check(weir_prefetcher_add_item(prefetcher, &weights, 1, &order[layer]));
        weir_buffer_release(weights);
    }
    check(weir_prefetcher_expect(prefetcher, order, LAYERS));
    return prefetcher;
}

/* The uploads for the next token's first layers go on while this waits for its result. */
static void decode(weir_prefetcher *prefetcher, weir_stream *stream, weir_buffer *result)
{
    for (size_t layer = 0; layer < LAYERS; layer++) {
        weir_view weights;
        check(weir_prefetcher_acquire_item(prefetcher, layer, stream, &weights));
        check(weir_stream_copy(stream, result, layer, weights.buffer,
                               weights.offset + layer_size - 1, 1));
        check(weir_prefetcher_release_item(prefetcher, layer, stream));
    }
    char bytes[LAYERS];
    check(weir_stream_download(stream, bytes, result, 0, LAYERS));
    for (int layer = 0; layer < LAYERS; layer++)
        if (bytes[layer] != layer)
            fail("a layer ran with the wrong weights");
}

int main(int argc, char **argv)
{
    weir_device *device;
    weir_stream *stream;
    weir_buffer *result;
    check(weir_device_open(argc > 1 ? argv[1] : NULL, NULL, &device));
    check(weir_stream_create(device, NULL, &stream));
    check(weir_buffer_allocate(device, WEIR_MEMORY_DEVICE, LAYERS, &result));
    weir_prefetcher *prefetcher = load_model(device);

    const double start = seconds_now();
    for (int token = 0; token < TOKENS; token++)
        decode(prefetcher, stream, result);
    const double seconds = seconds_now() - start;

    weir_prefetcher_info info = {sizeof info};
    check(weir_prefetcher_describe(prefetcher, &info));
    printf("%d tokens on %s: %.1f of %d layers uploaded for each, at %.1f GB/s; %d came late\n",
           TOKENS, weir_device_name(device),
           (double)info.bytes_uploaded / (double)layer_size / TOKENS, LAYERS,
           (double)info.bytes_uploaded / seconds * 1e-9, (int)info.misses);

    weir_prefetcher_release(prefetcher);
    weir_buffer_release(result);
    weir_stream_release(stream);
    weir_device_release(device);
}
