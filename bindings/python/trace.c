/* weir.Trace. */
#include "bindings/python/objects.h"

#include <weir/debug.h>

typedef struct wp_trace {
    PyObject base;
    weir_trace *handle;
} wp_trace;

static PyObject *create(PyTypeObject *type, PyObject *args, PyObject *kwargs)
{
    PyObject *name = Py_None;
    wp_device *device;
    if (!wp_parse(args, kwargs, "|O:Trace", WP_KEYWORDS("device"), &name) ||
        !wp_to_device(name, &device))
        return NULL;
    wp_trace *trace = wp_new(type);
    if (trace && !WP_CALL(weir_trace_start(device->handle, &trace->handle)))
        Py_CLEAR(trace);
    return (PyObject *)trace;
}

static void destroy(wp_trace *trace)
{
    WP_RELEASE(weir_trace_release(trace->handle));
    wp_free(trace);
}

static PyObject *save(PyObject *self, PyObject *path)
{
    PyObject *encoded;
    if (!PyUnicode_FSConverter(path, &encoded))
        return NULL;
    const char *text = PyBytes_AsString(encoded);
    const bool saved = WP_CALL(weir_trace_save(((wp_trace *)self)->handle, text));
    Py_DECREF(encoded);
    return wp_none_if(saved);
}

static PyMethodDef methods[] = {
    {"save", save, METH_O,
     "save($self, path, /)\n--\n\n"
     "Stop tracing, block until the traced work is done, and write JSON that Perfetto opens."},
    {NULL},
};

static const char documentation[] =
    "Trace(device=None)\n--\n\n"
    "A record of the work that is enqueued on a device from now on, with the device's own times.";

static PyType_Slot slots[] = {
    {Py_tp_doc, (void *)documentation},
    {Py_tp_new, create},
    {Py_tp_dealloc, destroy},
    {Py_tp_methods, methods},
    {0},
};

wp_class wp_trace_class = {{"weir.Trace", sizeof(wp_trace), 0, WP_TYPE_FLAGS, slots}};
