/* Stream capture, the caller's and our own. */
#include "backends/gpu/gpu.h"
#include "hal/base/memory.h"

/* What a graph calls when it is done. A failed attachment disarms it. */
typedef struct attachment {
    weir_release_fn release;
    void *user;
} attachment;

int wr_gpu_exchange_capture_mode(void *device, int mode)
{
    /* Our number differs from the driver's so that the relaxed mode is 0. */
    const wr_gpu *gpu = device;
    unsigned native = (unsigned)mode ^ WR_GPU_CAPTURE_RELAXED;
    wr_gpu_ignore(gpu, gpu->driver->capture_exchange_mode(&native));
    return (int)(native ^ WR_GPU_CAPTURE_RELAXED);
}

static weir_status capture_info(const wr_gpu *gpu, void *stream, unsigned *out_state,
                                uint64_t *out_id, void **out_graph)
{
    const wr_gpu_result result = gpu->driver->capture_info(wr_gpu_stream_handle(stream), out_state,
                                                           out_id, out_graph, NULL, NULL);
    return wr_gpu_check(gpu, result, "use a stream, or tell whether it is being captured");
}

weir_status wr_gpu_capture_query(void *device, void *stream, uint64_t *out_capture)
{
    unsigned state;
    uint64_t id = 0;
    WR_TRY(capture_info(device, stream, &state, &id, NULL));
    if (state == WR_GPU_CAPTURE_NONE)
        *out_capture = 0;
    else /* The driver may count from 0, and gives a broken capture no number. */
        *out_capture = state == WR_GPU_CAPTURE_ACTIVE ? id + 1 : UINT64_MAX;
    return WEIR_OK;
}

static weir_status require_capture(const wr_gpu *gpu)
{
    if (gpu->no_capture)
        return wr_fail(WEIR_UNSUPPORTED, "%s:%d cannot be captured: %s", gpu->driver->name,
                       gpu->ordinal, gpu->no_capture);
    return WEIR_OK;
}

static void release_attachment(void *argument)
{
    attachment *attached = argument;
    if (attached->release)
        attached->release(attached->user);
    free(attached);
}

weir_status wr_gpu_capture_attach(void *device, void *stream, weir_release_fn release, void *user)
{
    const wr_gpu *gpu = device;
    const wr_gpu_driver *driver = gpu->driver;
    unsigned state;
    void *graph;
    WR_TRY(require_capture(gpu));
    WR_TRY(capture_info(gpu, stream, &state, NULL, &graph));
    if (state != WR_GPU_CAPTURE_ACTIVE)
        return wr_fail(WEIR_FAILED_PRECONDITION, "the stream's capture has failed or ended");

    attachment *attached = wr_duplicate(&(attachment){release, user}, 1, sizeof *attached);
    if (!attached)
        return WEIR_OUT_OF_MEMORY;
    void *object;
    wr_gpu_result result =
        driver->object_create(&object, attached, release_attachment, 1, WR_GPU_OBJECT_NO_SYNC);
    if (result != 0) {
        free(attached);
    } else if ((result = driver->graph_retain_object(graph, object, 1, WR_GPU_OBJECT_MOVE)) != 0) {
        attached->release = NULL;
        wr_gpu_ignore(gpu, driver->object_release(object, 1));
    }
    return wr_gpu_check(gpu, result, "have a graph keep what it uses alive");
}

weir_status wr_gpu_graph_begin(void *device, void *stream)
{
    const wr_gpu *gpu = device;
    WR_TRY(require_capture(gpu));
    return wr_gpu_check(
        gpu, gpu->driver->capture_begin(wr_gpu_stream_handle(stream), WR_GPU_CAPTURE_RELAXED),
        "begin a capture");
}

weir_status wr_gpu_graph_end(void *device, void *stream, void **out_graph)
{
    const wr_gpu *gpu = device;
    const wr_gpu_driver *driver = gpu->driver;
    void *graph;
    WR_TRY(wr_gpu_check(gpu, driver->capture_end(stream, &graph), "end a capture"));
    const wr_gpu_result result = driver->graph_instantiate(out_graph, graph, 0);
    wr_gpu_ignore(gpu, driver->graph_destroy(graph));
    return wr_gpu_check(gpu, result, "make a graph ready to launch");
}

weir_status wr_gpu_graph_launch(void *device, void *stream, void *graph)
{
    const wr_gpu *gpu = device;
    return wr_gpu_check(gpu, gpu->driver->executable_launch(graph, wr_gpu_stream_handle(stream)),
                        "launch a graph");
}

void wr_gpu_graph_destroy(void *device, void *graph)
{
    const wr_gpu *gpu = device;
    wr_gpu_ignore(gpu, gpu->driver->executable_destroy(graph));
}
