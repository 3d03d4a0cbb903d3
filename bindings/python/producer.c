#include "bindings/python/producer.h"

#include "bindings/python/dlpack.h"

static PyObject *current_stream; /* The name of the Owner's method. */

bool wp_producer_prepare(void)
{
    return (current_stream = PyUnicode_InternFromString("current_stream")) != NULL;
}

static wp_device *device_of(const wp_tensor *tensor)
{
    return wp_device_of(weir_buffer_device(tensor->info.view.buffer));
}

bool wp_find_table_stream(const wp_tensor *tensor, weir_stream **out_stream)
{
    wp_device *device = device_of(tensor);
    weir_dlpack_device label;
    void *native;
    if (!device || device->is_host)
        return device != NULL;
    return wp_check(weir_device_to_dlpack(device->handle, WEIR_MEMORY_DEVICE, &label)) &&
           tensor->table->current_stream(label.type, label.id, &native) == 0 &&
           (*out_stream = wp_native_stream(device, native));
}

PyObject *wp_ask_for_capsule(PyObject *owner, weir_stream *stream)
{
    const weir_dlpack_version version = weir_dlpack_current_version();
    int64_t number = 0;
    if (stream && !wp_check(weir_stream_to_dlpack(stream, &number)))
        return NULL;
    return PyObject_CallMethod(owner, "export", "N(II)",
                               stream ? PyLong_FromLongLong(number) : Py_NewRef(Py_None),
                               version.major, version.minor);
}

weir_stream *wp_choose_producer_stream(PyObject *owner, wp_device *device, const wp_stream *offered,
                                       bool *out_is_its_own)
{
    PyObject *current = PyObject_CallMethodObjArgs(owner, current_stream, NULL);
    size_t native = 0;
    weir_stream *stream;
    *out_is_its_own = current != Py_None;
    const bool asked = current && (current == Py_None || wp_to_size(current, &native));
    Py_XDECREF(current);
    if (!asked)
        return NULL;
    if (*out_is_its_own)
        return wp_native_stream(device, (void *)native);
    if (offered && offered->device == device)
        return weir_stream_retain(offered->handle);
    return WP_CALL(weir_device_external_stream(device->handle, &stream)) ? stream : NULL;
}

bool wp_find_producer(const wp_tensor *tensor, const wp_stream *offered, weir_stream **out_stream)
{
    *out_stream = weir_stream_retain(tensor->producer);
    if (!tensor->is_kept)
        return true;
    if (tensor->table)
        return wp_find_table_stream(tensor, out_stream);
    if (!tensor->owner || wp_tensor_is_on_host(tensor))
        return true;
    bool is_its_own;
    wp_device *device = device_of(tensor);
    if (!device ||
        !(*out_stream = wp_choose_producer_stream(tensor->owner, device, offered, &is_its_own)))
        return false;
    if (is_its_own)
        return true;
    /* Only __dlpack__ makes a stream wait for a library whose own stream is unknown. */
    return wp_drop(wp_ask_for_capsule(tensor->owner, *out_stream));
}
