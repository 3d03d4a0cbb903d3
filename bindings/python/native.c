/*
 * The streams of other libraries. Each native handle is wrapped once: wrapping is slow, and the
 * race checker must see one stream as one.
 *
 * Nobody tells us when such a stream is destroyed, so a wrapper may touch its handle only while the
 * owner is known to have it. Wrappers are therefore never released, and devices never drained,
 * since both record an event. What weir has queued is marked before Stream.wrap() lets go of the
 * owner, and all other calls merely order a stream that the owner has just named.
 */
#include "bindings/python/objects.h"

/* Gives the key of a handle. The default stream has two handles on CUDA. */
static PyObject *key_of(wp_device *device, void **native)
{
    if ((!device->wrappers && !(device->wrappers = PyDict_New())) ||
        (!device->exposed && !(device->exposed = PyDict_New())))
        return NULL;
    if (!*native && !wp_check(weir_stream_native_from_dlpack(device->handle, NULL, native)))
        return NULL;
    return PyLong_FromVoidPtr(*native);
}

/* Ours come first: a wrapper of the same handle is of a stream that is gone. */
static weir_stream *look_up(const wp_device *device, PyObject *key)
{
    PyObject *address = PyDict_GetItem(device->exposed, key);
    if (!address)
        address = PyDict_GetItem(device->wrappers, key);
    return address ? PyLong_AsVoidPtr(address) : NULL;
}

static bool remember(PyObject *streams, PyObject *key, weir_stream *stream)
{
    PyObject *address = PyLong_FromVoidPtr(stream);
    const bool remembered = address && PyDict_SetItem(streams, key, address) == 0;
    Py_XDECREF(address);
    return remembered;
}

static weir_stream *wrap(const wp_device *device, PyObject *key, void *native)
{
    weir_stream *stream;
    if (!WP_CALL(weir_stream_wrap(device->handle, native, &stream)))
        return NULL;
    if (!look_up(device, key) && remember(device->wrappers, key, stream))
        return stream;
    WP_RELEASE(weir_stream_release(stream)); /* Another thread was quicker, or memory ran out. */
    return PyErr_Occurred() ? NULL : look_up(device, key);
}

weir_stream *wp_native_stream(wp_device *device, void *native)
{
    if (device->latest_stream && device->latest_native == native)
        return weir_stream_retain(device->latest_stream);
    void *const given = native;
    PyObject *key = key_of(device, &native);
    if (!key)
        return NULL;
    weir_stream *stream = look_up(device, key);
    if (!stream)
        stream = wrap(device, key, native);
    Py_DECREF(key);
    device->latest_native = given;
    device->latest_stream = stream;
    return weir_stream_retain(stream);
}

/* A run makes further objects of a stream for its calls. Only the first to expose it withdraws it.
 */
bool wp_native_expose(wp_stream *stream)
{
    if (stream->owner || stream->is_exposed)
        return true;
    stream->device->latest_stream = NULL;
    void *native = weir_stream_native(stream->handle);
    PyObject *key = key_of(stream->device, &native);
    const bool known = key && look_up(stream->device, key) == stream->handle;
    stream->is_exposed = key && !known && remember(stream->device->exposed, key, stream->handle);
    Py_XDECREF(key);
    return known || stream->is_exposed;
}

/* It searches so as to allocate nothing, and so cannot fail. */
void wp_native_withdraw(wp_stream *stream)
{
    PyObject *key;
    PyObject *address;
    Py_ssize_t position = 0;
    while (stream->is_exposed && PyDict_Next(stream->device->exposed, &position, &key, &address)) {
        if (PyLong_AsVoidPtr(address) == stream->handle) {
            stream->device->latest_stream = NULL;
            (void)PyDict_DelItem(stream->device->exposed, key);
            return;
        }
    }
}

void wp_native_forget(wp_device *device)
{
    device->latest_stream = NULL;
    if (device->wrappers)
        PyDict_Clear(device->wrappers);
}
