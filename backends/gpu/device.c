/* Opening a GPU, what is known of it, and making it current. */
#include "backends/gpu/gpu.h"
#include "hal/base/arithmetic.h"
#include "hal/base/memory.h"
#include <ctype.h>
#include <string.h>

weir_status wr_gpu_count_devices(const wr_gpu_driver *driver, int *out_count)
{
    int count = 0;
    const wr_gpu_result result = driver->device_count(&count);
    if (result != 0)
        return wr_gpu_unavailable(driver, result);
    if (count == 0)
        return wr_fail(WEIR_UNAVAILABLE, "no device");
    *out_count = count;
    return WEIR_OK;
}

weir_status wr_gpu_enter(void *device, void **out_previous)
{
    const wr_gpu *gpu = device;
    wr_gpu_result result = gpu->driver->get_context(out_previous);
    if (result == 0 && *out_previous != gpu->context)
        result = gpu->driver->set_context(gpu->context);
    if (result == 0) /* Every enqueueing comes here, and would pay for a variadic call. */
        return WEIR_OK;
    return wr_gpu_check(gpu, result, "become the current device");
}

void wr_gpu_leave(void *device, void *previous)
{
    const wr_gpu *gpu = device;
    if (previous != gpu->context)
        wr_gpu_ignore(gpu, gpu->driver->set_context(previous));
}

static weir_status read_attributes(wr_gpu *gpu)
{
    const wr_gpu_attributes *keys = &gpu->driver->attributes;
    const struct {
        int *value;
        unsigned key;
    } wanted[] = {
        {&gpu->multiprocessors, keys->multiprocessors},
        {&gpu->warp_size, keys->warp_size},
        {&gpu->max_block_threads, keys->max_block_threads},
        {&gpu->max_shared_bytes, keys->max_shared_bytes},
    };
    for (size_t i = 0; i < WR_COUNT(wanted); i++) {
        const wr_gpu_result result =
            gpu->driver->device_attribute(wanted[i].value, wanted[i].key, gpu->ordinal);
        WR_TRY(wr_gpu_check(gpu, result, "give attribute %u", wanted[i].key));
    }
    return WEIR_OK;
}

static weir_status describe(wr_gpu *gpu)
{
    const wr_gpu_driver *driver = gpu->driver;
    const int room = WR_GPU_TEXT_CAPACITY - 1;
    size_t available;
    WR_TRY(read_attributes(gpu));
    WR_TRY(
        wr_gpu_check(gpu, driver->device_name(gpu->product, room, gpu->ordinal), "give its name"));
    WR_TRY(wr_gpu_check(gpu, driver->device_pci_id(gpu->pci_id, room, gpu->ordinal),
                        "give its PCI id"));
    WR_TRY(wr_gpu_check(gpu, driver->memory_info(&available, &gpu->total_memory),
                        "give the size of its memory"));
    WR_TRY(wr_gpu_check(gpu, driver->priority_range(&gpu->lowest_priority, &gpu->highest_priority),
                        "give its priorities"));

    /* As in /sys/bus/pci/devices. */
    for (char *c = gpu->pci_id; *c; c++)
        *c = (char)tolower((unsigned char)*c);
    const char *blocking = getenv(driver->blocking_variable);
    gpu->launches_block = blocking && *blocking && strcmp(blocking, "0") != 0;
    return WEIR_OK;
}

static weir_status start(wr_gpu *gpu)
{
    void *previous;
    WR_TRY(wr_gpu_enter(gpu, &previous));
    const int mode = wr_gpu_exchange_capture_mode(gpu, 0);
    weir_status status = describe(gpu);
    if (status == WEIR_OK)
        status = wr_gpu_load_kernels(gpu);
    wr_gpu_exchange_capture_mode(gpu, mode);
    wr_gpu_leave(gpu, previous);
    return status;
}

weir_status wr_gpu_device_open(const wr_gpu_driver *driver, int ordinal, void **out_device)
{
    wr_gpu *gpu = wr_allocate(1, sizeof *gpu);
    if (!gpu)
        return WEIR_OUT_OF_MEMORY;
    gpu->driver = driver;
    gpu->ordinal = ordinal;
    weir_status status = driver->attach(gpu);
    if (status != WEIR_OK) {
        free(gpu);
        return status;
    }
    status = start(gpu);
    if (status != WEIR_OK) {
        wr_gpu_device_close(gpu);
        return status;
    }
    *out_device = gpu;
    return WEIR_OK;
}

void wr_gpu_device_close(void *device)
{
    wr_gpu *gpu = device;
    void *previous;
    if (gpu->kernels_module && wr_gpu_enter(gpu, &previous) == WEIR_OK) {
        const int mode = wr_gpu_exchange_capture_mode(gpu, 0);
        wr_gpu_ignore(gpu, gpu->driver->module_unload(gpu->kernels_module));
        wr_gpu_exchange_capture_mode(gpu, mode);
        wr_gpu_leave(gpu, previous);
    }
    if (gpu->driver->detach)
        gpu->driver->detach(gpu);
    free(gpu);
}

static weir_status query_free_memory(const wr_gpu *gpu, int64_t *out_value)
{
    size_t available;
    size_t total;
    WR_TRY(wr_gpu_check(gpu, gpu->driver->memory_info(&available, &total), "give its free memory"));
    *out_value = (int64_t)available;
    return WEIR_OK;
}

weir_status wr_gpu_device_query(void *device, weir_device_key key, int64_t *out_value)
{
    const wr_gpu *gpu = device;
    const int64_t values[] = {
        [WEIR_DEVICE_ORDINAL] = gpu->ordinal,
        [WEIR_DEVICE_TOTAL_MEMORY] = (int64_t)gpu->total_memory,
        [WEIR_DEVICE_MULTIPROCESSORS] = gpu->multiprocessors,
        [WEIR_DEVICE_WARP_SIZE] = gpu->warp_size,
        [WEIR_DEVICE_MAX_BLOCK_THREADS] = gpu->max_block_threads,
        [WEIR_DEVICE_MAX_SHARED_MEMORY] = gpu->max_shared_bytes,
        [WEIR_DEVICE_LOWEST_PRIORITY] = gpu->lowest_priority,
        [WEIR_DEVICE_HIGHEST_PRIORITY] = gpu->highest_priority,
        [WEIR_DEVICE_DRIVER_VERSION] = gpu->driver->version,
        [WEIR_DEVICE_HAS_HOST_MEMORY] = false,
        [WEIR_DEVICE_HAS_HOST_KERNELS] = false,
        [WEIR_DEVICE_HAS_MODULES] = true,
        [WEIR_DEVICE_HAS_CLUSTERS] = gpu->has_clusters,
        [WEIR_DEVICE_HAS_TIMING] = true,
        [WEIR_DEVICE_HAS_CAPTURE] = !gpu->no_capture,
        [WEIR_DEVICE_HAS_REGISTRATION] = true,
        [WEIR_DEVICE_HAS_COPY_KERNELS] = gpu->has_kernels,
        [WEIR_DEVICE_HAS_BATCHED_COPIES] = gpu->has_batched_copies,
    };
    if (key == WEIR_DEVICE_FREE_MEMORY)
        return query_free_memory(gpu, out_value);
    if ((size_t)key >= WR_COUNT(values))
        return wr_fail(WEIR_UNSUPPORTED, "a GPU has no number with the key %d", (int)key);
    *out_value = values[key];
    return WEIR_OK;
}

weir_status wr_gpu_device_query_text(void *device, weir_device_text_key key, const char **out_text)
{
    const wr_gpu *gpu = device;
    const char *const texts[] = {
        [WEIR_DEVICE_BACKEND] = gpu->driver->name,      [WEIR_DEVICE_PRODUCT] = gpu->product,
        [WEIR_DEVICE_ARCHITECTURE] = gpu->architecture, [WEIR_DEVICE_PCI_ID] = gpu->pci_id,
        [WEIR_DEVICE_COPY_KERNELS] = gpu->kernels_text,
    };
    if ((size_t)key >= WR_COUNT(texts))
        return wr_fail(WEIR_UNSUPPORTED, "a GPU has no text with the key %d", (int)key);
    *out_text = texts[key];
    return WEIR_OK;
}

weir_status wr_gpu_device_enable_peer(void *device, void *peer)
{
    const wr_gpu *gpu = device;
    const wr_gpu *other = peer;
    const wr_gpu_driver *driver = gpu->driver;
    int reaches = 0;
    wr_gpu_result result = driver->device_reaches_peer(&reaches, gpu->ordinal, other->ordinal);
    if (result == 0 && !reaches)
        return wr_fail(WEIR_UNSUPPORTED, "%s:%d cannot reach the memory of %s:%d", driver->name,
                       gpu->ordinal, driver->name, other->ordinal);
    if (result == 0)
        result = driver->enable_peer(other);
    return wr_gpu_check(gpu, result, "reach the memory of %s:%d", driver->name, other->ordinal);
}
