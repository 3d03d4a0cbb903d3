/* Finding a driver's functions, and turning its results into ours. */
#include "backends/gpu/gpu.h"
#include <dlfcn.h>
#include <string.h>

_Static_assert(sizeof(void *) == sizeof(uint64_t), "device addresses are passed as pointers");

void *wr_gpu_find_exported(void *library, const wr_gpu_symbol *symbol)
{
    return dlsym(library, symbol->name);
}

weir_status wr_gpu_bind(const wr_gpu_symbol *symbols, size_t count, const char *library_name,
                        void *library, void *(*find)(void *library, const wr_gpu_symbol *symbol))
{
    for (size_t i = 0; i < count; i++) {
        void *function = find(library, &symbols[i]);
        if (!function && !symbols[i].optional)
            return wr_fail(WEIR_UNAVAILABLE, "the driver is too old: %s lacks %s", library_name,
                           symbols[i].name);
        memcpy(symbols[i].destination, &function, sizeof function);
    }
    return WEIR_OK;
}

weir_status wr_gpu_unavailable(const wr_gpu_driver *driver, wr_gpu_result result)
{
    const bool absent = driver->classify(result) == WEIR_UNAVAILABLE;
    return wr_fail_native(WEIR_UNAVAILABLE, result, "%s: %s (%u)",
                          absent ? "no device" : "the driver does not start",
                          driver->result_name(result), result);
}

weir_status wr_gpu_check(const wr_gpu *gpu, wr_gpu_result result, const char *action, ...)
{
    if (result == 0)
        return WEIR_OK;
    const wr_gpu_driver *driver = gpu->driver;
    const weir_status status = driver->classify(result);
    if (status == WEIR_NOT_READY)
        return status;

    va_list arguments;
    va_start(arguments, action);
    wr_error_vformat(result, action, arguments);
    va_end(arguments);
    return wr_fail_native(status, result, "%s:%d cannot %s: %s (%u)", driver->name, gpu->ordinal,
                          weir_error_message(), driver->result_name(result), result);
}

void wr_gpu_ignore(const wr_gpu *gpu, wr_gpu_result result)
{
    if (result != 0)
        gpu->driver->classify(result);
}
