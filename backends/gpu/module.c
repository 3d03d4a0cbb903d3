/* Loading and launching kernels, the caller's and our own. */
#include "backends/gpu/gpu.h"
#include "backends/gpu/signature.h"
#include "hal/base/memory.h"
#include <inttypes.h>
#include <stdio.h>

/* A caller's module. HIP keeps pointers into the image, and both drivers want it aligned. */
typedef struct loaded_module {
    void *native;
    unsigned char *image;
    wr_signatures signatures;
} loaded_module;

static weir_status load_image(const wr_gpu *gpu, wr_gpu_image image, void **out_module)
{
    wr_gpu_format format;
    WR_TRY(wr_gpu_image_check(image, &format));
    return gpu->driver->load_module(gpu, image, format, out_module);
}

/* Finding a function also loads it, in a driver that is lazy about that. */
static weir_status find_function(const wr_gpu *gpu, void *module, const char *name,
                                 void **out_function)
{
    return wr_gpu_check(gpu, gpu->driver->module_function(out_function, module, name),
                        "find the kernel \"%s\"", name);
}

static weir_status load_module(const wr_gpu *gpu, loaded_module *module, size_t size)
{
    const wr_gpu_image image = {module->image, size};
    wr_gpu_format format;
    WR_TRY(wr_gpu_image_check(image, &format));
    WR_TRY(wr_signatures_read(&module->signatures, image, format, gpu->architecture));
    return gpu->driver->load_module(gpu, image, format, &module->native);
}

static void free_module(loaded_module *module)
{
    wr_signatures_free(&module->signatures);
    free(module->image);
    free(module);
}

weir_status wr_gpu_module_load(void *device, const void *image, size_t size, void **out_module)
{
    loaded_module *module = wr_allocate(1, sizeof *module);
    if (!module)
        return WEIR_OUT_OF_MEMORY;
    module->image = wr_duplicate(image, size + 1, 1); /* With the NUL that core has added. */
    const weir_status status =
        module->image ? load_module(device, module, size) : WEIR_OUT_OF_MEMORY;
    if (status != WEIR_OK) {
        free_module(module);
        return status;
    }
    *out_module = module;
    return WEIR_OK;
}

void wr_gpu_module_unload(void *device, void *module)
{
    const wr_gpu *gpu = device;
    loaded_module *loaded = module;
    wr_gpu_ignore(gpu, gpu->driver->module_unload(loaded->native));
    free_module(loaded);
}

weir_status wr_gpu_module_find(void *device, void *module, const char *name, void **out_function)
{
    const loaded_module *loaded = module;
    return find_function(device, loaded->native, name, out_function);
}

weir_status wr_gpu_function_parameters(void *device, void *module, const char *name, void *function,
                                       size_t **out_sizes, size_t *out_count)
{
    const wr_gpu *gpu = device;
    const loaded_module *loaded = module;
    const weir_status status =
        gpu->driver->function_parameters
            ? gpu->driver->function_parameters(gpu, function, out_sizes, out_count)
            : WEIR_UNSUPPORTED;
    const wr_signature *stated = loaded ? wr_signatures_find(&loaded->signatures, name) : NULL;
    if (status != WEIR_UNSUPPORTED || !stated)
        return status;
    if (!(*out_sizes = wr_allocate(stated->count, sizeof **out_sizes)))
        return WEIR_OUT_OF_MEMORY;
    for (*out_count = 0; *out_count < stated->count; ++*out_count)
        (*out_sizes)[*out_count] = loaded->signatures.sizes.items[stated->first + *out_count];
    return WEIR_OK;
}

weir_status wr_gpu_check_launch(const wr_gpu *gpu, wr_gpu_result result,
                                const weir_backend_launch *launch)
{
    if (result == 0)
        return WEIR_OK;
    return wr_gpu_check(gpu, result,
                        "launch %" PRIu32 "x%" PRIu32 "x%" PRIu32 " blocks of %" PRIu32 "x%" PRIu32
                        "x%" PRIu32 " threads with %" PRIu32 " bytes of shared memory",
                        launch->grid[0], launch->grid[1], launch->grid[2], launch->block[0],
                        launch->block[1], launch->block[2], launch->shared_bytes);
}

weir_status wr_gpu_launch_plain(const wr_gpu *gpu, void *stream, const weir_backend_launch *launch)
{
    const wr_gpu_result result =
        gpu->driver->launch(launch->function, launch->grid[0], launch->grid[1], launch->grid[2],
                            launch->block[0], launch->block[1], launch->block[2],
                            launch->shared_bytes, stream, (void **)launch->arguments, NULL);
    return wr_gpu_check_launch(gpu, result, launch);
}

weir_status wr_gpu_launch(void *device, void *stream, const weir_backend_launch *launch)
{
    const wr_gpu *gpu = device;
    return gpu->driver->launch_kernel(gpu, wr_gpu_stream_handle(stream), launch);
}

static weir_status load_own_kernels(wr_gpu *gpu)
{
    gpu->kernels = (wr_kernels){
        .device = gpu,
        .launch = wr_gpu_launch,
        .has_clusters = gpu->has_clusters,
        .multiprocessors = (uint32_t)gpu->multiprocessors,
        .clock_khz = (uint32_t)gpu->clock_khz,
    };
    void *module;
    WR_TRY(load_image(gpu, gpu->driver->kernels(), &module));
    gpu->kernels_module = module;
    /* All of them now: loading one later would wait for a held stream, or break a capture. */
    for (size_t i = 0; i < WR_KERNEL_COUNT; i++)
        WR_TRY(find_function(gpu, module, wr_kernel_name(i), &gpu->kernels.functions[i]));
    return WEIR_OK;
}

weir_status wr_gpu_load_kernels(wr_gpu *gpu)
{
    const char *built = gpu->driver->kernels_text;
    char *text = gpu->kernels_text;
    const size_t room = sizeof gpu->kernels_text;
    if (!gpu->driver->kernels) {
        snprintf(text, room, "none: %s", built);
        return WEIR_OK;
    }
    const weir_status status = load_own_kernels(gpu);
    if (status == WEIR_OUT_OF_MEMORY || status == WEIR_DEVICE_LOST)
        return status;
    gpu->has_kernels = status == WEIR_OK;
    if (gpu->has_kernels)
        snprintf(text, room, "built for %s", built);
    else
        snprintf(text, room, "none: built for %s, and %s", built, weir_error_message());
    return WEIR_OK;
}

static weir_status require_kernels(const wr_gpu *gpu)
{
    if (!gpu->has_kernels)
        return wr_fail(WEIR_UNSUPPORTED, "weir's kernels on %s:%d: %s", gpu->driver->name,
                       gpu->ordinal, gpu->kernels_text);
    return WEIR_OK;
}

weir_status wr_gpu_copy_descriptor(void *device, void *stream, const weir_descriptor *descriptor)
{
    const wr_gpu *gpu = device;
    WR_TRY(require_kernels(gpu));
    return wr_kernels_copy(&gpu->kernels, stream, descriptor);
}

weir_status wr_gpu_stream_delay(void *device, void *stream, weir_backend_memory flag,
                                uint64_t timeout_ns)
{
    const wr_gpu *gpu = device;
    WR_TRY(require_kernels(gpu));
    if (gpu->launches_block)
        return wr_fail(WEIR_UNSUPPORTED, "a stream cannot be held while %s is set",
                       gpu->driver->blocking_variable);
    return wr_kernels_delay(&gpu->kernels, stream, flag.device_address, timeout_ns);
}
