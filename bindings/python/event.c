/* weir.Event. */
#include "bindings/python/objects.h"
#include "bindings/python/wait.h"

static PyObject *create(PyTypeObject *type, PyObject *args, PyObject *kwargs)
{
    int timing = false;
    if (!wp_parse(args, kwargs, "|p:Event", WP_KEYWORDS("enable_timing"), &timing))
        return NULL;
    wp_event *event = wp_new(type);
    if (event)
        event->timing = timing;
    return (PyObject *)event;
}

static void destroy(wp_event *event)
{
    WP_RELEASE(weir_event_release(event->handle));
    wp_free(event);
}

static weir_event *handle_of(PyObject *self)
{
    return ((wp_event *)self)->handle;
}

bool wp_event_record(wp_event *event, weir_stream *stream)
{
    /* With the GIL, so that two threads do not both create it. */
    if (!event->handle &&
        !wp_check(weir_event_create(weir_stream_device(stream),
                                    event->timing ? WEIR_EVENT_TIMING : 0, &event->handle)))
        return false;
    return WP_CALL(weir_stream_record_event(stream, event->handle));
}

static PyObject *record(PyObject *self, PyObject *object)
{
    wp_stream *stream = wp_stream_from_object(object, Py_None);
    const bool recorded = stream && wp_event_record((wp_event *)self, stream->handle);
    Py_XDECREF((PyObject *)stream);
    return wp_none_if(recorded);
}

static PyObject *make_wait(PyObject *self, PyObject *object)
{
    wp_stream *stream = wp_stream_from_object(object, Py_None);
    weir_event *event = handle_of(self);
    const bool waits = stream && (!event || WP_CALL(weir_stream_wait_event(stream->handle, event)));
    Py_XDECREF((PyObject *)stream);
    return wp_none_if(waits);
}

static PyObject *query(PyObject *self, PyObject *Py_UNUSED(unused))
{
    return wp_query((wp_awaited){.event = handle_of(self)});
}

static PyObject *synchronize(PyObject *self, PyObject *args, PyObject *kwargs)
{
    return wp_synchronize((wp_awaited){.event = handle_of(self)}, args, kwargs);
}

static PyObject *elapsed_time(PyObject *self, PyObject *args)
{
    wp_event *end;
    int64_t ns;
    if (!PyArg_ParseTuple(args, "O!:elapsed_time", wp_event_class.type, &end))
        return NULL;
    if (!((wp_event *)self)->timing || !end->timing || !handle_of(self) || !end->handle)
        return PyErr_Format(PyExc_ValueError, "both events need enable_timing and a record");
    return WP_CALL(weir_event_elapsed(handle_of(self), end->handle, &ns))
               ? PyFloat_FromDouble((double)ns / 1e6)
               : NULL;
}

static PyMethodDef methods[] = {
    {"record", record, METH_O,
     "record($self, stream, /)\n--\n\n"
     "Stand for the work now on a Stream, or on one that Stream.wrap() takes."},
    {"wait", make_wait, METH_O,
     "wait($self, stream, /)\n--\n\n"
     "Make later work on a Stream, or on one that Stream.wrap() takes, wait for the event."},
    {"query", query, METH_NOARGS,
     "query($self, /)\n--\n\nReturn whether the event is complete, or raise the work's failure."},
    WP_METHOD("synchronize", synchronize, WP_SYNCHRONIZE_DOC("the event is complete")),
    {"elapsed_time", elapsed_time, METH_VARARGS,
     "elapsed_time($self, end, /)\n--\n\n"
     "Return the device's milliseconds from this event to `end`. Both must be complete."},
    {NULL},
};

static const char documentation[] =
    "Event(enable_timing=False)\n--\n\n"
    "A point in a stream that other streams, or the host, can wait for.\n\n"
    "It belongs to the device on which it is first recorded, and is complete until then.";

static PyType_Slot slots[] = {
    {Py_tp_doc, (void *)documentation},
    {Py_tp_new, create},
    {Py_tp_dealloc, destroy},
    {Py_tp_methods, methods},
    {0},
};

wp_class wp_event_class = {{"weir.Event", sizeof(wp_event), 0, WP_TYPE_FLAGS, slots}};
