/* Taking part in a caller's capture of a stream. */
#include "backends/gpu/gpu.h"
#include "hal/base/memory.h"

/* What a graph calls when it is destroyed. `release` is NULL if the graph never took it. */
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
    if (gpu->no_capture)
        return wr_fail(WEIR_UNSUPPORTED, "%s:%d cannot be captured: %s", driver->name, gpu->ordinal,
                       gpu->no_capture);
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
