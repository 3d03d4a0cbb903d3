#include "backends/hip/memory.h"

#include "backends/gpu/gpu.h"
#include "backends/hip/library.h"
#include <string.h>

static weir_memory kind_of_memory(const hipPointerAttribute_t *attributes)
{
    /* 6.0 renamed this first member, and put "unregistered" before "host" and "device". */
    int type;
    memcpy(&type, attributes, sizeof type);
    const int host = wr_hip_driver.version < WR_HIP_VERSION(6, 0) ? 0 : 1;
    if (attributes->isManaged)
        return WEIR_MEMORY_MANAGED;
    if (type == host)
        return WEIR_MEMORY_PINNED;
    return type == host + 1 ? WEIR_MEMORY_DEVICE : WEIR_MEMORY_PAGEABLE;
}

static hipError_t describe(const void *address, weir_pointer_info *out_info)
{
    hipPointerAttribute_t attributes = {0};
    const hipError_t result = wr_hip.pointer_attributes(&attributes, address);
    *out_info = (weir_pointer_info){
        .memory = result == hipSuccess ? kind_of_memory(&attributes) : WEIR_MEMORY_PAGEABLE,
        .ordinal = attributes.device,
        .host_address = attributes.hostPointer,
        .device_address = attributes.devicePointer,
    };
    if (result != hipErrorInvalidValue)
        return result;
    /* That is how HIP 5 answers for memory that it does not know. */
    (void)wr_hip.take_last_error();
    return hipSuccess;
}

/* Gives the access that `gpu` has to a virtual mapping. False for any other memory. */
static bool find_mapping(const wr_gpu *gpu, const void *address, unsigned long long *out_access)
{
    const hipMemLocation location = {hipMemLocationTypeDevice, gpu->ordinal};
    const hipError_t result = wr_hip.mapping_access(out_access, &location, (void *)address);
    wr_gpu_ignore(gpu, result);
    return result == hipSuccess;
}

weir_status wr_hip_memory_query(void *device, const void *address, weir_pointer_info *out_info)
{
    const wr_gpu *gpu = device;
    weir_pointer_info info;
    unsigned long long access;
    void *base = NULL;
    size_t size = 0;
    WR_TRY(wr_gpu_check(gpu, describe(address, &info), "tell what %p points to", address));
    /* For a mapping HIP gives only its own range, though an array may span thousands. */
    if (info.memory != WEIR_MEMORY_PAGEABLE && !find_mapping(gpu, address, &access))
        wr_gpu_ignore(gpu, gpu->driver->address_range(&base, &size, (void *)address));
    /* For registered memory it gives a size, but no base. */
    if (size > 0 && !base)
        wr_gpu_ignore(gpu, wr_hip.pointer_attribute(&base, HIP_POINTER_ATTRIBUTE_RANGE_START_ADDR,
                                                    (void *)address));
    *out_info = wr_gpu_complete_info(gpu, info, address, base, size);
    return WEIR_OK;
}

/* A pool may be made of mappings too. HIP's own peer copy cannot use one that has not granted
 * access. */
weir_reach wr_hip_reach(const wr_gpu *gpu, const void *address)
{
    unsigned long long access;
    weir_pointer_info info;
    if (find_mapping(gpu, address, &access))
        return access == hipMemAccessFlagsProtReadWrite ? WEIR_REACH_BY_KERNELS : WEIR_REACH_NONE;
    wr_gpu_ignore(gpu, describe(address, &info));
    return info.memory == WEIR_MEMORY_DEVICE ? WEIR_REACH_BY_KERNELS : WEIR_REACH_NONE;
}

/* Refuses a range that is pinned already, as CUDA does. HIP would register it again, and
 * unregistering either range would then remove the other. */
wr_gpu_result wr_hip_host_register(void *address, size_t size, unsigned flags)
{
    const char *ends[] = {address, (char *)address + size - 1};
    for (size_t i = 0; i < 2; i++) {
        weir_pointer_info info;
        const hipError_t result = describe(ends[i], &info);
        if (result != hipSuccess)
            return result;
        if (info.memory != WEIR_MEMORY_PAGEABLE)
            return hipErrorHostMemoryAlreadyRegistered;
    }
    return wr_hip.host_register(address, size, flags);
}
