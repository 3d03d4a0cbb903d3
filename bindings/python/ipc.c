/* Shared memory for weir.empty, and the exports and imports behind weir._ipc. */
#include "bindings/python/link.h"
#include "bindings/python/wait.h"

#include <weir/ipc.h>

/* A Tensor on its way to another process. */
typedef struct tensor_export {
    weir_export memory;
    weir_view view; /* Without its buffer. */
    weir_type type;
    uint32_t lanes;
} tensor_export;

static bool refuse_packed(const weir_tensor_info *info)
{
    return !(info->flags & WEIR_TENSOR_PACKED) ||
           wp_fail(PyExc_TypeError, "elements that share bytes cannot be shared; use uint8");
}

/* Takes the view's buffer. The view is checked, so it may come from anywhere. */
static wp_tensor *adopt(const weir_view *view, weir_type type, uint32_t lanes)
{
    wp_tensor *bytes = wp_tensor_from_buffer(view->buffer);
    wp_tensor *tensor = bytes ? wp_tensor_reinterpret(bytes, view, type, lanes) : NULL;
    Py_XDECREF((PyObject *)bytes);
    return tensor;
}

wp_tensor *wp_tensor_allocate_shared(const wp_device *device, weir_memory memory,
                                     const weir_tensor_info *layout)
{
    const weir_shape *shape = &layout->shape;
    weir_view view = {.element_size = wp_element_size(layout), .rank = shape->rank};
    size_t size = view.element_size;
    for (uint32_t axis = view.rank; axis-- > 0;) {
        view.shape[axis] = shape->dimensions[axis];
        view.strides[axis] = (int64_t)size;
        if (__builtin_mul_overflow(size, view.shape[axis], &size))
            size = SIZE_MAX;
    }
    return refuse_packed(layout) &&
                   WP_CALL(weir_buffer_allocate_shared(device->handle, memory, size, &view.buffer))
               ? adopt(&view, shape->type, layout->lanes)
               : NULL;
}

/* A tensor's buffer need not keep another library's memory alive, so the export keeps the Tensor.
 */
static bool export_memory(wp_tensor *tensor, weir_export *out_export)
{
    const weir_buffer *buffer = tensor->info.view.buffer;
    const weir_wrap_options options = {sizeof options,
                                       tensor->read_only ? WEIR_BUFFER_READ_ONLY : 0, wp_postpone,
                                       wp_keep((PyObject *)tensor)};
    weir_buffer *keeper;
    if (!options.user)
        return false;
    if (!WP_CALL(weir_buffer_wrap(weir_buffer_device(buffer), wp_buffer_address(buffer),
                                  weir_buffer_size(buffer), &options, &keeper))) {
        WP_RELEASE(wp_postpone(options.user));
        return false;
    }
    const bool exported = WP_EXCHANGE(weir_buffer_export(keeper, out_export));
    WP_RELEASE(weir_buffer_release(keeper));
    return exported;
}

static PyObject *export_tensor(PyObject *Py_UNUSED(module), PyObject *args)
{
    wp_tensor *tensor;
    if (!PyArg_ParseTuple(args, "O!", wp_tensor_class.type, &tensor) || !wp_tensor_check(tensor) ||
        !refuse_packed(&tensor->info) ||
        !wp_wait((wp_awaited){.tensor = tensor->handle}, WP_FOREVER))
        return NULL;
    tensor_export state = {
        .view = tensor->info.view, .type = tensor->info.shape.type, .lanes = tensor->info.lanes};
    state.view.buffer = NULL;
    return export_memory(tensor, &state.memory)
               ? PyBytes_FromStringAndSize((const char *)&state, sizeof state)
               : NULL;
}

static bool parse_import(PyObject *args, wp_device **out_device, void *out_state, size_t size)
{
    const char *bytes;
    Py_ssize_t length;
    if (!PyArg_ParseTuple(args, "O&y#", wp_to_device, out_device, &bytes, &length))
        return false;
    if ((size_t)length != size)
        return wp_fail(PyExc_ValueError, "an export has %zu bytes, not %zd", size, length);
    memcpy(out_state, bytes, size);
    return true;
}

static PyObject *import_tensor(PyObject *Py_UNUSED(module), PyObject *args)
{
    wp_device *device;
    tensor_export state = {0};
    return parse_import(args, &device, &state, sizeof state) &&
                   WP_CALL(weir_buffer_import(device->handle, &state.memory, &state.view.buffer))
               ? (PyObject *)adopt(&state.view, state.type, state.lanes)
               : NULL;
}

/* An event that has no device yet is given the default one. */
static PyObject *export_event(PyObject *Py_UNUSED(module), PyObject *args)
{
    wp_event *event;
    wp_device *device;
    weir_export exported;
    if (!PyArg_ParseTuple(args, "O!", wp_event_class.type, &event) ||
        (!event->handle && !wp_to_device(Py_None, &device)) ||
        (!event->handle &&
         !wp_check(weir_event_create(device->handle, event->timing ? WEIR_EVENT_TIMING : 0,
                                     &event->handle))) ||
        !WP_CALL(weir_event_export(event->handle, &exported)))
        return NULL;
    return Py_BuildValue("sy#", weir_device_name(weir_event_device(event->handle)), exported.bytes,
                         (Py_ssize_t)sizeof exported);
}

static PyObject *import_event(PyObject *Py_UNUSED(module), PyObject *args)
{
    wp_device *device;
    weir_export exported;
    wp_event *event = parse_import(args, &device, &exported, sizeof exported)
                          ? wp_new(wp_event_class.type)
                          : NULL;
    if (event && !WP_CALL(weir_event_import(device->handle, &exported, &event->handle)))
        Py_CLEAR(event);
    return (PyObject *)event;
}

PyMethodDef wp_ipc_functions[] = {
    {"_export_tensor", export_tensor, METH_VARARGS,
     "_export_tensor(tensor, /)\n--\n\nWait for a Tensor, and return bytes for one import."},
    {"_import_tensor", import_tensor, METH_VARARGS,
     "_import_tensor(device, exported, /)\n--\n\nReturn the Tensor that was exported."},
    {"_export_event", export_event, METH_VARARGS,
     "_export_event(event, /)\n--\n\nReturn its device's name, and bytes for one import."},
    {"_import_event", import_event, METH_VARARGS,
     "_import_event(device, exported, /)\n--\n\nReturn the Event that was exported."},
    {NULL},
};
