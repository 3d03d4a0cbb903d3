/* Finds the functions of CUDA's or HIP's driver at run time. On the host, memcpy stands in. */
#include "tools/bench/driver.h"

#include "tools/bench/bench.h"

#include <dlfcn.h>
#include <string.h>

enum {
    CUDA,
    HIP
};

static const struct vendor {
    const char *backend;
    const char *libraries[4];
} vendors[] = {
    [CUDA] = {"cuda", {"libcuda.so.1"}},
    [HIP] = {"hip", {"libamdhip64.so.7", "libamdhip64.so.6", "libamdhip64.so.5"}},
};

#define SLOT(name) offsetof(driver, name)

static const struct symbol {
    size_t slot;
    const char *names[COUNT(vendors)];
    int cuda_version; /* By default, 12.0. */
} symbols[] = {
    {SLOT(copy_on_device), {"cuMemcpyDtoDAsync", NULL}},
    {SLOT(copy_up), {"cuMemcpyHtoDAsync", NULL}},
    {SLOT(copy_down), {"cuMemcpyDtoHAsync", NULL}},
    {SLOT(synchronize), {"cuStreamSynchronize", "hipStreamSynchronize"}},
    {SLOT(copy_batch), {"cuMemcpyBatchAsync", NULL}, .cuda_version = 13000},
    {SLOT(launch), {"cuLaunchKernel", "hipModuleLaunchKernel"}},
    {SLOT(event_create), {"cuEventCreate", "hipEventCreateWithFlags"}},
    {SLOT(event_record), {"cuEventRecord", "hipEventRecord"}},
    {SLOT(event_destroy), {"cuEventDestroy", "hipEventDestroy"}},
    {SLOT(begin_capture), {"cuStreamBeginCapture", "hipStreamBeginCapture"}},
    {SLOT(end_capture), {"cuStreamEndCapture", "hipStreamEndCapture"}},
    {SLOT(graph_instantiate), {"cuGraphInstantiateWithFlags", "hipGraphInstantiateWithFlags"}},
    {SLOT(graph_launch), {"cuGraphLaunch", "hipGraphLaunch"}},
    {SLOT(graph_destroy), {"cuGraphDestroy", "hipGraphDestroy"}},
    {SLOT(executable_destroy), {"cuGraphExecDestroy", "hipGraphExecDestroy"}},
    {SLOT(set_device), {NULL, "hipSetDevice"}},
    {SLOT(context_retain), {"cuDevicePrimaryCtxRetain", NULL}},
    {SLOT(context_set), {"cuCtxSetCurrent", NULL}},
    {SLOT(context_release), {"cuDevicePrimaryCtxRelease", NULL}},
};

void *open_library(const char *const *names)
{
    void *library = NULL;
    for (; *names && !library; names++)
        library = dlopen(*names, RTLD_NOW | RTLD_LOCAL);
    return library;
}

bool find_function(void *library, const char *name, void *slot)
{
    void *function = name ? dlsym(library, name) : NULL;
    memcpy(slot, &function, sizeof function);
    return function != NULL;
}

weir_status driver_status(int result, const char *what)
{
    if (result == 0)
        return WEIR_OK;
    return fail(WEIR_DRIVER_ERROR, "the driver could not %s: error %d", what, result);
}

static int copy_on_host(void *dst, const void *src, size_t size, void *stream)
{
    (void)stream;
    memcpy(dst, src, size);
    return 0;
}

static weir_status make_current(driver *d)
{
    if (d->set_device)
        return driver_status(d->set_device(d->ordinal), "set the device");
    if (!d->context_retain || !d->context_set || !d->context_release)
        return fail(WEIR_UNAVAILABLE, "the driver has no primary contexts");
    TRY(driver_status(d->context_retain(&d->context, d->ordinal), "retain a context"));
    return driver_status(d->context_set(d->context), "set a context");
}

/* CUDA hands out its functions by the version whose signature is wanted. */
static void find_cuda_functions(driver *d, void *library, int64_t driver_version)
{
    enum {
        LEGACY_STREAM = 1
    };
    int (*look_up)(const char *name, void *slot, int version, uint64_t flags, int *why) = NULL;
    if (!find_function(library, "cuGetProcAddress_v2", &look_up))
        return;
    for (const struct symbol *s = symbols; s < symbols + COUNT(symbols); s++) {
        const int version = s->cuda_version ? s->cuda_version : 12000;
        if (s->names[CUDA] && version <= driver_version)
            look_up(s->names[CUDA], (char *)d + s->slot, version, LEGACY_STREAM, NULL);
    }
}

/* HIP has one copy for all directions. */
enum {
    HIP_UP = 1,
    HIP_DOWN = 2,
    HIP_ON_DEVICE = 3
};
static int (*hip_copy)(void *dst, const void *src, size_t size, int direction, void *stream);

static int hip_copy_up(void *dst, const void *src, size_t size, void *stream)
{
    return hip_copy(dst, src, size, HIP_UP, stream);
}

static int hip_copy_down(void *dst, const void *src, size_t size, void *stream)
{
    return hip_copy(dst, src, size, HIP_DOWN, stream);
}

static int hip_copy_on_device(void *dst, const void *src, size_t size, void *stream)
{
    return hip_copy(dst, src, size, HIP_ON_DEVICE, stream);
}

static void find_hip_functions(driver *d, void *library)
{
    for (const struct symbol *s = symbols; s < symbols + COUNT(symbols); s++)
        find_function(library, s->names[HIP], (char *)d + s->slot);
    if (!find_function(library, "hipMemcpyAsync", &hip_copy))
        return;
    d->copy_up = hip_copy_up;
    d->copy_down = hip_copy_down;
    d->copy_on_device = hip_copy_on_device;
}

static weir_status open_vendor(driver *d, weir_device *device, size_t vendor)
{
    int64_t version = 0;
    TRY(weir_device_query(device, WEIR_DEVICE_DRIVER_VERSION, &version));
    void *library = open_library(vendors[vendor].libraries);
    if (!library)
        return fail(WEIR_UNAVAILABLE, "cannot open the driver for the peers: %s", dlerror());
    if (vendor == CUDA)
        find_cuda_functions(d, library, version);
    else
        find_hip_functions(d, library);
    if (!d->copy_on_device || !d->copy_up || !d->copy_down || !d->synchronize)
        return fail(WEIR_UNAVAILABLE, "the driver lacks the copies that the peers use");
    return make_current(d);
}

weir_status driver_open(driver *d, weir_stream *stream)
{
    weir_device *device = weir_stream_device(stream);
    const char *backend = NULL;
    int64_t ordinal = 0;
    TRY(weir_device_query_text(device, WEIR_DEVICE_BACKEND, &backend));
    if (strcmp(backend, "host") == 0) {
        d->copy_on_device = d->copy_up = d->copy_down = copy_on_host;
        return WEIR_OK;
    }
    TRY(weir_device_query(device, WEIR_DEVICE_ORDINAL, &ordinal));
    d->ordinal = (int)ordinal;
    d->stream = weir_stream_native(stream);
    for (size_t i = 0; i < COUNT(vendors); i++)
        if (strcmp(backend, vendors[i].backend) == 0)
            return open_vendor(d, device, i);
    return fail(WEIR_UNSUPPORTED, "there are no peers for the backend '%s'", backend);
}

void driver_close(driver *d)
{
    if (!d->context)
        return;
    d->context_set(NULL);
    d->context_release(d->ordinal);
}

weir_status driver_synchronize(const driver *d)
{
    return d->synchronize ? driver_status(d->synchronize(d->stream), "synchronise") : WEIR_OK;
}

weir_status driver_copy_batch(const driver *d, const raw_batch *batch)
{
    enum {
        BEST_BATCH = 256 /* The driver starts on a batch only when it has read all of it. */
    };
    /* CUmemcpyAttributes, for sources that are read in the order of the stream. */
    struct {
        int access_order;
        int location_hints[4];
        unsigned flags;
    } attributes = {.access_order = 1};
    size_t first = 0;
    int result = 0;
    for (size_t at = 0; result == 0 && at < batch->count; at += BEST_BATCH) {
        const size_t count = batch->count - at < BEST_BATCH ? batch->count - at : BEST_BATCH;
        result = d->copy_batch(batch->dsts + at, batch->srcs + at, batch->sizes + at, count,
                               &attributes, &first, 1, d->stream);
    }
    return driver_status(result, "copy a batch");
}

static bool is_on_device(const weir_buffer *buffer)
{
    return weir_buffer_memory(buffer) == WEIR_MEMORY_DEVICE;
}

static char *raw_address(const weir_buffer *buffer)
{
    return is_on_device(buffer) ? weir_buffer_device_address(buffer)
                                : weir_buffer_host_address(buffer);
}

void set_raw_piece(raw_batch *batch, size_t index, const weir_piece *piece)
{
    batch->dsts[index] = raw_address(piece->dst) + piece->dst_offset;
    batch->srcs[index] = raw_address(piece->src) + piece->src_offset;
    batch->sizes[index] = piece->size;
}

raw_copy raw_copy_between(const driver *d, weir_buffer *dst, weir_buffer *src, size_t size)
{
    const driver_copy_fn function = !is_on_device(src)   ? d->copy_up
                                    : !is_on_device(dst) ? d->copy_down
                                                         : d->copy_on_device;
    return (raw_copy){function, raw_address(dst), raw_address(src), size};
}
