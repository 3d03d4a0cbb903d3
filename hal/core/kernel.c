/* Loading modules, and making kernels. */
#include "hal/core/kernel.h"

#include "hal/base/file.h"
#include "hal/base/memory.h"
#include "hal/core/buffer.h"

#include <string.h>

static void unload(wr_resource *resource)
{
    weir_module *module = WR_CONTAINER(resource, weir_module, resource);
    weir_device *device = resource->device;
    WR_FREE_ON(device, device->backend->module_unload(device->native, module->native));
    free(module);
}

static weir_status load(weir_device *device, const void *image, size_t size, void **out_native)
{
    char *terminated = wr_allocate(size + 1, 1);
    if (!terminated)
        return WEIR_OUT_OF_MEMORY;
    memcpy(terminated, image, size);
    wr_device_scope scope;
    weir_status status = wr_device_enter(device, &scope);
    if (status == WEIR_OK)
        status = wr_device_leave(
            &scope, device->backend->module_load(device->native, terminated, size, out_native));
    free(terminated);
    return status;
}

weir_status weir_module_load(weir_device *device, const void *image, size_t size,
                             weir_module **out_module)
{
    WR_REQUIRE(device);
    WR_REQUIRE(image);
    WR_REQUIRE(out_module);
    if (!wr_device_has(device, WEIR_DEVICE_HAS_MODULES))
        return wr_fail(WEIR_UNSUPPORTED, "%s cannot load modules", device->name);
    if (size == 0 || size >= PTRDIFF_MAX)
        return wr_fail(WEIR_INVALID_ARGUMENT, "a module cannot have %zu bytes", size);
    weir_module *module = wr_allocate(1, sizeof *module);
    if (!module)
        return WEIR_OUT_OF_MEMORY;
    const weir_status status = load(device, image, size, &module->native);
    if (status != WEIR_OK) {
        free(module);
        return status;
    }
    wr_resource_init(&module->resource, device, WR_DISPOSE_BY_DRIVER, unload);
    *out_module = module;
    return WEIR_OK;
}

weir_module *weir_module_retain(weir_module *module)
{
    if (module)
        wr_reference_add(&module->resource.references);
    return module;
}

void weir_module_release(weir_module *module)
{
    if (module)
        wr_resource_release(&module->resource);
}

static void free_kernel(wr_resource *resource)
{
    weir_kernel *kernel = WR_CONTAINER(resource, weir_kernel, resource);
    weir_module_release(kernel->module);
    free(kernel->parameters);
    free(kernel);
}

weir_status wr_kernel_check_count(const weir_kernel *kernel, size_t count)
{
    const wr_parameters *known = kernel->parameters;
    if (!known || known->count == count)
        return WEIR_OK;
    return wr_fail(WEIR_INVALID_ARGUMENT, "the kernel takes %zu argument%s, not %zu", known->count,
                   known->count == 1 ? "" : "s", count);
}

weir_status wr_kernel_check_size(const weir_kernel *kernel, size_t index, size_t size)
{
    const wr_parameters *known = kernel->parameters;
    if (!known || index >= known->count || known->sizes[index] == size)
        return WEIR_OK;
    return wr_fail(WEIR_INVALID_ARGUMENT,
                   "argument %zu: it has %zu byte%s, and the kernel takes %zu", index, size,
                   size == 1 ? "" : "s", known->sizes[index]);
}

static weir_status set_parameters(weir_kernel *kernel, const size_t *sizes, size_t count)
{
    wr_parameters *declared = wr_allocate(1, sizeof *declared + count * sizeof *sizes);
    if (!declared)
        return WEIR_OUT_OF_MEMORY;
    for (; declared->count < count; declared->count++)
        declared->sizes[declared->count] = sizes[declared->count];
    if (atomic_compare_exchange_strong(&kernel->parameters, &(wr_parameters *){NULL}, declared))
        return WEIR_OK;
    free(declared);
    WR_TRY(wr_kernel_check_count(kernel, count));
    for (size_t i = 0; i < count; i++)
        WR_TRY(wr_kernel_check_size(kernel, i, sizes[i]));
    return WEIR_OK;
}

weir_status weir_kernel_declare_parameters(weir_kernel *kernel, const size_t *sizes, size_t count)
{
    WR_REQUIRE(kernel);
    if (count > 0)
        WR_REQUIRE(sizes);
    for (size_t i = 0; i < count; i++)
        if (sizes[i] == 0)
            return wr_fail(WEIR_INVALID_ARGUMENT, "parameter %zu of \"%s\" cannot have 0 bytes", i,
                           kernel->name);
    const weir_status status = set_parameters(kernel, sizes, count);
    return status == WEIR_OK ? WEIR_OK : wr_fail_in(status, "declaring \"%s\"", kernel->name);
}

/* A backend that cannot tell leaves them unknown. */
static weir_status query_parameters(weir_kernel *kernel)
{
    weir_device *device = kernel->resource.device;
    if (!kernel->native || !device->backend->function_parameters)
        return WEIR_OK;
    size_t *sizes = NULL;
    size_t count = 0;
    wr_device_scope scope;
    WR_TRY(wr_device_enter(device, &scope));
    weir_status status = wr_device_leave(
        &scope, device->backend->function_parameters(
                    device->native, kernel->module ? kernel->module->native : NULL,
                    kernel->module ? kernel->name : NULL, kernel->native, &sizes, &count));
    if (status == WEIR_OK)
        status = set_parameters(kernel, sizes, count);
    free(sizes);
    return status == WEIR_UNSUPPORTED ? WEIR_OK : status;
}

static weir_status create_kernel(weir_device *device, const char *name, weir_module *module,
                                 void *native, weir_host_kernel_fn host_function,
                                 weir_kernel **out_kernel)
{
    WR_TRY(wr_device_check(device));
    if (!name)
        name = "kernel";
    const size_t name_size = strlen(name) + 1;
    weir_kernel *kernel = wr_allocate(1, sizeof *kernel + name_size);
    if (!kernel)
        return WEIR_OUT_OF_MEMORY;
    wr_resource_init(&kernel->resource, device, WR_DISPOSE_ANYWHERE, free_kernel);
    kernel->module = weir_module_retain(module);
    kernel->native = native;
    kernel->host_function = host_function;
    memcpy(kernel->name, name, name_size);
    const weir_status status = query_parameters(kernel);
    if (status == WEIR_OK)
        *out_kernel = kernel;
    else
        weir_kernel_release(kernel);
    return status;
}

weir_status weir_module_find_kernel(weir_module *module, const char *name, weir_kernel **out_kernel)
{
    WR_REQUIRE(module);
    WR_REQUIRE(name);
    WR_REQUIRE(out_kernel);
    weir_device *device = module->resource.device;
    void *native = NULL;
    WR_TRY_ON(device, device->backend->module_find(device->native, module->native, name, &native));
    return create_kernel(device, name, module, native, NULL, out_kernel);
}

weir_status weir_kernel_load(weir_device *device, const char *path, const char *name,
                             weir_kernel **out_kernel)
{
    WR_REQUIRE(device);
    WR_REQUIRE(path);
    WR_REQUIRE(name);
    WR_REQUIRE(out_kernel);
    char *image;
    size_t size;
    weir_module *module = NULL;
    WR_TRY(wr_file_read(path, INT32_MAX, &image, &size));
    weir_status status = weir_module_load(device, image, size, &module);
    free(image);
    if (status == WEIR_OK)
        status = weir_module_find_kernel(module, name, out_kernel);
    weir_module_release(module);
    return status == WEIR_OK ? WEIR_OK : wr_fail_in(status, "loading %s", path);
}

weir_status weir_kernel_wrap(weir_device *device, const char *name, void *native,
                             weir_kernel **out_kernel)
{
    WR_REQUIRE(device);
    WR_REQUIRE(native);
    WR_REQUIRE(out_kernel);
    if (!wr_device_has(device, WEIR_DEVICE_HAS_MODULES))
        return wr_fail(WEIR_UNSUPPORTED, "%s has no native functions", device->name);
    return create_kernel(device, name, NULL, native, NULL, out_kernel);
}

weir_status weir_kernel_create_host(weir_device *device, const char *name,
                                    weir_host_kernel_fn function, weir_kernel **out_kernel)
{
    WR_REQUIRE(device);
    WR_REQUIRE(function);
    WR_REQUIRE(out_kernel);
    if (!wr_device_has(device, WEIR_DEVICE_HAS_HOST_KERNELS))
        return wr_fail(WEIR_UNSUPPORTED, "%s cannot run a C function as a kernel", device->name);
    return create_kernel(device, name, NULL, NULL, function, out_kernel);
}

weir_kernel *weir_kernel_retain(weir_kernel *kernel)
{
    if (kernel)
        wr_reference_add(&kernel->resource.references);
    return kernel;
}

void weir_kernel_release(weir_kernel *kernel)
{
    if (kernel)
        wr_resource_release(&kernel->resource);
}

void *weir_kernel_native(const weir_kernel *kernel)
{
    return kernel->native;
}
