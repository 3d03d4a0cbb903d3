/* weir.empty, weir.empty_cache and weir.pin. */
#include "bindings/python/borrow.h"
#include "bindings/python/link.h"

#include <weir/pool.h>

static bool make_row_major(weir_tensor_info *layout)
{
    size_t size;
    const weir_status status = weir_shape_size(&layout->shape, &size);
    if (!wp_check(status == WEIR_OUT_OF_RANGE ? WEIR_LIMIT_EXCEEDED : status)) /* No IndexError. */
        return false;
    int64_t stride = 1;
    for (uint32_t axis = layout->shape.rank; axis-- > 0;) {
        layout->strides[axis] = stride;
        stride *= size > 0 ? layout->shape.dimensions[axis] : 1;
    }
    return true;
}

PyObject *wp_empty(PyObject *Py_UNUSED(module), PyObject *args, PyObject *kwargs)
{
    weir_tensor_info layout = {sizeof layout};
    PyObject *name = Py_None;
    int pinned = false;
    int packed = false;
    int shared = false;
    wp_device *device;
    if (!wp_parse(args, kwargs, "O&O&|$Oppp:empty",
                  WP_KEYWORDS("shape", "dtype", "device", "pinned", "packed", "shared"),
                  wp_to_extents, &layout.shape, wp_to_type, &layout, &name, &pinned, &packed,
                  &shared) ||
        !make_row_major(&layout))
        return NULL;
    if (shared && !pinned && name == Py_None)
        device = wp_host_device();
    else if (!wp_to_device(name, &device))
        device = NULL;
    if (!device)
        return NULL;
    if (packed && weir_type_bits(layout.shape.type) * layout.lanes % 8 != 0)
        layout.flags = WEIR_TENSOR_PACKED;
    const weir_memory memory = pinned ? WEIR_MEMORY_PINNED : WEIR_MEMORY_DEVICE;
    return (PyObject *)(shared ? wp_tensor_allocate_shared(device, memory, &layout)
                               : wp_tensor_allocate(device, memory, NULL, &layout));
}

PyObject *wp_empty_cache(PyObject *Py_UNUSED(module), PyObject *args, PyObject *kwargs)
{
    PyObject *name = Py_None;
    wp_device *only = NULL;
    if (!wp_parse(args, kwargs, "|O:empty_cache", WP_KEYWORDS("device"), &name) ||
        (name != Py_None && !wp_to_device(name, &only)))
        return NULL;
    for (const wp_device *device = wp_first_device(); device; device = device->next)
        if ((!only || device == only) && !WP_CALL(weir_device_empty_cache(device->handle)))
            return NULL;
    Py_RETURN_NONE;
}

/* A device's name is its backend's, a colon and a number. */
static bool have_one_backend(const weir_device *first, const weir_device *second)
{
    const char *name = weir_device_name(first);
    return strncmp(name, weir_device_name(second), strcspn(name, ":") + 1) == 0;
}

static wp_tensor *pin_tensor(const wp_device *device, wp_tensor *tensor)
{
    const weir_buffer *buffer = tensor->info.view.buffer;
    weir_tensor *handle;
    if (!wp_tensor_is_on_host(tensor)) {
        PyErr_Format(PyExc_ValueError, "only host memory can be pinned, not %R", tensor);
        return NULL;
    }
    if (weir_buffer_memory(buffer) == WEIR_MEMORY_PINNED &&
        (device->is_host || have_one_backend(device->handle, weir_buffer_device(buffer))))
        return (wp_tensor *)Py_NewRef((PyObject *)tensor);
    return WP_CALL(weir_tensor_pin(tensor->handle, device->handle, &handle))
               ? wp_tensor_from_alias(tensor, handle)
               : NULL;
}

/* Registers the bytes that `keeper` keeps alive. */
static wp_tensor *pin_bytes(const wp_device *device, PyObject *keeper, const Py_buffer *bytes)
{
    const weir_wrap_options options = {sizeof options, bytes->readonly ? WEIR_BUFFER_READ_ONLY : 0,
                                       wp_postpone, wp_keep(keeper)};
    weir_buffer *buffer;
    if (!options.user)
        return NULL;
    if (!WP_CALL(weir_buffer_register(device->handle, bytes->buf, (size_t)bytes->len, &options,
                                      &buffer))) {
        WP_RELEASE(wp_postpone(options.user));
        return NULL;
    }
    return wp_tensor_from_buffer(buffer);
}

/* The memoryview keeps the exporter from moving or unmapping its bytes. */
static wp_tensor *pin_exported(const wp_device *device, PyObject *memory_view)
{
    Py_buffer bytes;
    if (PyObject_GetBuffer(memory_view, &bytes, PyBUF_SIMPLE) != 0)
        return NULL;
    wp_tensor *tensor = pin_bytes(device, memory_view, &bytes);
    PyBuffer_Release(&bytes);
    return tensor;
}

PyObject *wp_pin(PyObject *Py_UNUSED(module), PyObject *args, PyObject *kwargs)
{
    PyObject *object;
    PyObject *name = Py_None;
    wp_device *device;
    if (!wp_parse(args, kwargs, "O|O:pin", WP_KEYWORDS("", "device"), &object, &name) ||
        !wp_to_device(name, &device))
        return NULL;
    const bool is_tensor = wp_is_tensor_like(object);
    PyObject *owner = is_tensor ? (PyObject *)wp_import(object) : PyMemoryView_FromObject(object);
    if (!owner)
        return NULL;
    wp_tensor *pinned =
        is_tensor ? pin_tensor(device, (wp_tensor *)owner) : pin_exported(device, owner);
    Py_DECREF(owner);
    return (PyObject *)pinned;
}
