/* Memory, and the driver's own copies and fills. */
#include "backends/gpu/gpu.h"
#include "backends/gpu/huge_pages.h"
#include "hal/base/arithmetic.h"
#include <errno.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

/* Finds where the device sees pinned memory, which need not be where the host does. */
static weir_status map_pinned(const wr_gpu *gpu, void *host_address,
                              weir_backend_memory *out_memory)
{
    void *device_address;
    WR_TRY(wr_gpu_check(gpu, gpu->driver->host_device_address(&device_address, host_address, 0),
                        "reach the pinned memory at %p", host_address));
    *out_memory = (weir_backend_memory){host_address, device_address};
    return WEIR_OK;
}

weir_status wr_gpu_memory_allocate(void *device, weir_memory memory, size_t size,
                                   weir_backend_memory *out_memory)
{
    const wr_gpu *gpu = device;
    const wr_gpu_driver *driver = gpu->driver;
    void *address;
    if (memory == WEIR_MEMORY_DEVICE) {
        WR_TRY(
            wr_gpu_check(gpu, driver->device_allocate(&address, size), "allocate %zu bytes", size));
        *out_memory = (weir_backend_memory){.device_address = address};
        return WEIR_OK;
    }
    if (!(address = wr_gpu_pin_huge_pages(gpu, size)))
        WR_TRY(wr_gpu_check(gpu, driver->host_allocate(&address, size, WR_GPU_HOST_PORTABLE_MAPPED),
                            "allocate %zu pinned bytes", size));
    const weir_status status = map_pinned(gpu, address, out_memory);
    if (status != WEIR_OK)
        wr_gpu_memory_free(device, memory, (weir_backend_memory){address});
    return status;
}

void wr_gpu_memory_free(void *device, weir_memory memory, weir_backend_memory allocation)
{
    const wr_gpu *gpu = device;
    if (memory == WEIR_MEMORY_DEVICE)
        wr_gpu_ignore(gpu, gpu->driver->device_free(allocation.device_address));
    else if (!wr_gpu_free_huge_pages(gpu, allocation.host_address))
        wr_gpu_ignore(gpu, gpu->driver->host_free(allocation.host_address));
}

weir_status wr_gpu_memory_register(void *device, void *host_address, size_t size, bool read_only,
                                   weir_backend_memory *out_memory)
{
    const wr_gpu *gpu = device;
    const wr_gpu_driver *driver = gpu->driver;
    const unsigned flags = WR_GPU_HOST_PORTABLE_MAPPED;
    wr_gpu_result result = driver->host_register(host_address, size,
                                                 read_only ? flags | WR_GPU_HOST_READ_ONLY : flags);
    /* Some NVIDIA devices lack the flag, and HIP 7 rejects it. Pages that are writable can be
     * pinned without it. */
    if (result != 0 && read_only && driver->host_register(host_address, size, flags) == 0) {
        wr_gpu_ignore(gpu, result);
        result = 0;
    }
    WR_TRY(wr_gpu_check(gpu, result, "pin %zu bytes at %p for %s", size, host_address,
                        read_only ? "reading" : "reading and writing"));
    const weir_status status = map_pinned(gpu, host_address, out_memory);
    if (status != WEIR_OK)
        wr_gpu_memory_unregister(device, host_address);
    return status;
}

void wr_gpu_memory_unregister(void *device, void *host_address)
{
    const wr_gpu *gpu = device;
    wr_gpu_ignore(gpu, gpu->driver->host_unregister(host_address));
}

/* Whether the process has set the address aside, but cannot read it. */
static bool is_only_reserved(const void *address)
{
    /* The cheapest probe: the kernel reads the signal set before it rejects the operation. */
    const uintptr_t word = (uintptr_t)address & ~(sizeof(uint64_t) - 1);
    if (syscall(SYS_rt_sigprocmask, -1, word, NULL, sizeof(uint64_t)) == 0 || errno != EFAULT)
        return false;
    const uintptr_t page = word & ~((uintptr_t)getpagesize() - 1);
    unsigned char resident;
    return mincore((void *)page, 1, &resident) == 0;
}

weir_pointer_info wr_gpu_complete_info(const wr_gpu *gpu, weir_pointer_info info,
                                       const void *address, void *base, size_t size)
{
    info.struct_size = sizeof info;
    /* Neither driver knows memory that was allocated in a capture until its graph has run. */
    if (info.memory == WEIR_MEMORY_PAGEABLE && is_only_reserved(address)) {
        info.memory = WEIR_MEMORY_DEVICE;
        info.ordinal = gpu->ordinal;
    }
    if (info.memory == WEIR_MEMORY_DEVICE) {
        /* Also for another device's memory, to which the driver gives no address here. */
        info.host_address = NULL;
        info.device_address = (void *)address;
    } else {
        info.ordinal = -1;
    }
    if (info.memory == WEIR_MEMORY_PAGEABLE) {
        info.host_address = (void *)address;
        info.device_address = NULL;
    } else if (base && (uintptr_t)address - (uintptr_t)base < size) {
        /* Pinned memory has two addresses, and the driver may have given the other's range. */
        info.base = base;
        info.size = size;
    }
    return info;
}

/* How many of `size` bytes lie in the same allocation or virtual mapping as the first. */
static size_t within_mapping(const wr_gpu *gpu, const void *address, size_t size)
{
    void *base = NULL;
    size_t length = 0;
    wr_gpu_ignore(gpu, gpu->driver->address_range(&base, &length, (void *)address));
    const size_t offset = (uintptr_t)address - (uintptr_t)base;
    return offset < length ? WR_MIN(size, length - offset) : size;
}

/* Each virtual mapping grants access by itself, so the range is as reachable as its worst. */
weir_reach wr_gpu_memory_reach(void *device, const void *address, size_t size)
{
    const wr_gpu *gpu = device;
    const char *bytes = address;
    weir_reach least = WEIR_REACH_BY_KERNELS;
    for (size_t at = 0; at < size; at += within_mapping(gpu, bytes + at, size - at)) {
        const weir_reach reach = gpu->driver->reach(gpu, bytes + at);
        least = WR_MIN(least, reach);
    }
    return least;
}

weir_status wr_gpu_copy(void *device, void *stream, weir_direction direction, void *dst,
                        const void *src, size_t size)
{
    const wr_gpu *gpu = device;
    const wr_gpu_result result =
        gpu->driver->copy(wr_gpu_stream_handle(stream), direction, dst, src, size);
    return wr_gpu_check(gpu, result, "copy %zu bytes from %p to %p", size, src, dst);
}

/* Measured on NVIDIA's H100 and H200. No other card has figures of its own yet. */
const weir_backend_thresholds *wr_gpu_copy_thresholds(void *device)
{
    static const weir_backend_thresholds hopper = {.batch_extent = 256 << 10,
                                                   .call_extent = 4 << 20,
                                                   .local_extent = 32 << 20,
                                                   .short_extent = 16 << 10,
                                                   .packed_copy = 8 << 20,
                                                   .host_copy = 2 << 20};
    (void)device;
    return &hopper;
}

weir_status wr_gpu_copy_peer(void *device, void *stream, void *dst_device, void *dst,
                             void *src_device, const void *src, size_t size)
{
    const wr_gpu *gpu = device;
    const wr_gpu *to = dst_device;
    const wr_gpu *from = src_device;
    /* The peer call cannot be captured. A plain copy can, and finds its ends by their addresses. */
    uint64_t capture;
    WR_TRY(wr_gpu_capture_query(device, stream, &capture));
    if (capture)
        return wr_gpu_copy(device, stream, WEIR_DEVICE_TO_DEVICE, dst, src, size);
    const wr_gpu_result result =
        gpu->driver->copy_peer(wr_gpu_stream_handle(stream), to, dst, from, src, size);
    return wr_gpu_check(gpu, result, "copy %zu bytes from device %d to device %d", size,
                        from->ordinal, to->ordinal);
}

static wr_gpu_result fill(const wr_gpu_driver *driver, void *stream, void *dst, size_t size,
                          uint32_t value, uint32_t width)
{
    if (width == sizeof(uint32_t))
        return driver->fill32(dst, value, size / width, stream);
    if (width == sizeof(uint16_t))
        return driver->fill16(dst, (uint16_t)value, size / width, stream);
    return driver->fill8(dst, (uint8_t)value, size, stream);
}

weir_status wr_gpu_fill(void *device, void *stream, void *dst, size_t size, uint32_t value,
                        uint32_t width)
{
    const wr_gpu *gpu = device;
    for (size_t at = 0, length; at < size; at += length) {
        char *start = (char *)dst + at;
        length = gpu->fills_one_mapping ? within_mapping(gpu, start, size - at) : size;
        const wr_gpu_result result =
            fill(gpu->driver, wr_gpu_stream_handle(stream), start, length, value, width);
        WR_TRY(wr_gpu_check(gpu, result, "fill %zu bytes at %p", length, (void *)start));
    }
    return WEIR_OK;
}
