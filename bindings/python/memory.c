/* weir.empty and weir.pin. */
#include "bindings/python/borrow.h"
#include "bindings/python/wait.h"

wp_tensor *wp_tensor_allocate(wp_device *device, weir_memory memory, const weir_shape *shape,
                              const int64_t *strides)
{
    size_t size;
    weir_buffer *buffer;
    weir_view view;
    const weir_status sized = weir_shape_size(shape, &size);
    if (!wp_check(sized == WEIR_OUT_OF_RANGE ? WEIR_LIMIT_EXCEEDED : sized) || /* No IndexError. */
        !WP_CALL(weir_buffer_allocate(device->handle, memory, size, &buffer)))
        return NULL;
    const bool described = wp_check(weir_view_dense(buffer, 0, weir_type_size(shape->type),
                                                    shape->rank, shape->dimensions, &view));
    if (strides)
        memcpy(view.strides, strides, shape->rank * sizeof *strides);
    wp_tensor *tensor = described ? wp_tensor_create(&view, shape->type) : NULL;
    WP_RELEASE(weir_buffer_release(buffer));
    return tensor;
}

PyObject *wp_empty(PyObject *Py_UNUSED(module), PyObject *args, PyObject *kwargs)
{
    weir_shape shape;
    PyObject *name = Py_None;
    int pinned = false;
    wp_device *device;
    if (!wp_parse(args, kwargs, "O&O&|$Op:empty", WP_KEYWORDS("shape", "dtype", "device", "pinned"),
                  wp_to_extents, &shape, wp_to_type, &shape.type, &name, &pinned) ||
        !wp_to_device(name, &device))
        return NULL;
    return (PyObject *)wp_tensor_allocate(device, pinned ? WEIR_MEMORY_PINNED : WEIR_MEMORY_DEVICE,
                                          &shape, NULL);
}

/* Registers the bytes that `owner` keeps alive, and gives a tensor of `view` within them. */
static wp_tensor *pin_bytes(const wp_device *device, PyObject *owner, void *address, size_t size,
                            bool read_only, weir_view view, weir_type type)
{
    const weir_wrap_options options = {sizeof options, read_only ? WEIR_BUFFER_READ_ONLY : 0,
                                       wp_postpone, wp_keep(owner)};
    if (!options.user)
        return NULL;
    if (!WP_CALL(weir_buffer_register(device->handle, address, size, &options, &view.buffer))) {
        WP_RELEASE(wp_postpone(options.user));
        return NULL;
    }
    wp_tensor *tensor = wp_tensor_create(&view, type);
    WP_RELEASE(weir_buffer_release(view.buffer));
    return tensor;
}

static wp_tensor *pin_tensor(const wp_device *device, wp_tensor *tensor)
{
    const weir_tensor_info *info = &tensor->info;
    const weir_buffer *buffer = info->view.buffer;
    if (!wp_tensor_is_on_host(tensor) || info->lanes != 1 || info->flags & WEIR_TENSOR_PACKED) {
        PyErr_Format(PyExc_ValueError, "only host memory of a plain type can be pinned, not %R",
                     tensor);
        return NULL;
    }
    if (!wp_adopt(tensor))
        return NULL;
    if (weir_buffer_memory(buffer) == WEIR_MEMORY_PINNED &&
        (device->is_host || !wp_device_of(weir_buffer_device(buffer))->is_host))
        return (wp_tensor *)Py_NewRef((PyObject *)tensor);
    if (!wp_wait((wp_awaited){.tensor = tensor->handle}, WP_FOREVER))
        return NULL;
    return pin_bytes(device, (PyObject *)tensor, weir_buffer_host_address(buffer),
                     weir_buffer_size(buffer), weir_buffer_is_read_only(buffer), info->view,
                     info->shape.type);
}

/* The memoryview keeps the exporter from moving or unmapping its bytes. */
static wp_tensor *pin_exported(const wp_device *device, PyObject *memory_view)
{
    Py_buffer bytes;
    if (PyObject_GetBuffer(memory_view, &bytes, PyBUF_SIMPLE) != 0)
        return NULL;
    const weir_view view = {.element_size = 1, .rank = 1, .shape = {bytes.len}, .strides = {1}};
    wp_tensor *tensor =
        pin_bytes(device, memory_view, bytes.buf, (size_t)bytes.len, bytes.readonly, view, WEIR_U8);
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
    PyObject *owner =
        is_tensor ? (PyObject *)wp_borrow(object, NULL) : PyMemoryView_FromObject(object);
    if (!owner)
        return NULL;
    wp_tensor *pinned =
        is_tensor ? pin_tensor(device, (wp_tensor *)owner) : pin_exported(device, owner);
    Py_DECREF(owner);
    return (PyObject *)pinned;
}
