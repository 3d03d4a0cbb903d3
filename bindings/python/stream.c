/* weir.Stream: creating and wrapping one, its waits and its callbacks. */
#include "bindings/python/link.h"
#include "bindings/python/proxy.h"
#include "bindings/python/wait.h"

wp_stream *wp_stream_from_handle(weir_stream *handle)
{
    wp_device *device = wp_device_of(weir_stream_device(handle));
    wp_stream *stream = device ? wp_new(wp_stream_class.type) : NULL;
    if (!stream) {
        WP_RELEASE(weir_stream_release(handle));
        return NULL;
    }
    stream->handle = handle;
    stream->device = device;
    return stream;
}

wp_stream *wp_stream_from_object(PyObject *object, PyObject *device)
{
    if (wp_is(object, &wp_stream_class))
        return (wp_stream *)Py_NewRef(object);
    PyObject *found = PyObject_CallMethod(wp_frameworks, "native_stream", "OO", object, device);
    size_t native;
    wp_device *owner;
    const bool known =
        found && PyArg_ParseTuple(found, "O&O&", wp_to_size, &native, wp_to_device, &owner);
    Py_XDECREF(found);
    if (known && owner->is_host) {
        PyErr_Format(PyExc_ValueError, "the host has no native stream such as %R", object);
        return NULL;
    }
    weir_stream *handle = known ? wp_native_stream(owner, (void *)native) : NULL;
    wp_stream *stream = handle ? wp_stream_from_handle(handle) : NULL;
    if (stream)
        stream->owner = Py_NewRef(object);
    return stream;
}

static PyObject *create(PyTypeObject *Py_UNUSED(type), PyObject *args, PyObject *kwargs)
{
    weir_stream_options options = {sizeof options, .priority = WEIR_PRIORITY_NUMBER};
    PyObject *name = Py_None;
    wp_device *device;
    weir_stream *handle;
    if (!wp_parse(args, kwargs, "|O$iz:Stream", WP_KEYWORDS("device", "priority", "name"), &name,
                  &options.priority_number, &options.name) ||
        !wp_to_device(name, &device) ||
        !WP_CALL(weir_stream_create(device->handle, &options, &handle)))
        return NULL;
    wp_stream *stream = wp_stream_from_handle(handle);
    if (stream)
        stream->is_created = true;
    return (PyObject *)stream;
}

static PyObject *wrap(PyObject *Py_UNUSED(class), PyObject *args, PyObject *kwargs)
{
    PyObject *object;
    PyObject *device = Py_None;
    return wp_parse(args, kwargs, "O|O:wrap", WP_KEYWORDS("", "device"), &object, &device)
               ? (PyObject *)wp_stream_from_object(object, device)
               : NULL;
}

static void postpone(void *chore, weir_status Py_UNUSED(status))
{
    wp_postpone(chore);
}

/* Marks the end of weir's work on a native stream, and keeps its owner until then. Where that
 * cannot be done, as in a capture, the owner is kept for good. */
static void outlive_work(const wp_stream *stream)
{
    PyObject *type;
    PyObject *value;
    PyObject *traceback;
    PyErr_Fetch(&type, &value, &traceback);
    wp_chore *chore = wp_keep(stream->owner);
    if (!chore || !WP_CALL(weir_stream_on_completion(stream->handle, postpone, chore))) {
        Py_INCREF(stream->owner);
        if (chore)
            wp_postpone(chore);
    }
    PyErr_Restore(type, value, traceback);
}

static void destroy(wp_stream *stream)
{
    wp_native_withdraw(stream);
    if (stream->owner && stream->has_worked)
        outlive_work(stream);
    WP_RELEASE(weir_stream_release(stream->handle));
    Py_XDECREF(stream->owner);
    Py_XDECREF(stream->recorded);
    wp_free(stream);
}

static weir_stream *handle_of(PyObject *self)
{
    return ((wp_stream *)self)->handle;
}

static PyObject *wait_stream(PyObject *self, PyObject *object)
{
    wp_stream *other = wp_stream_from_object(object, Py_None);
    const bool waits = other && WP_CALL(weir_stream_wait_stream(handle_of(self), other->handle));
    Py_XDECREF((PyObject *)other);
    return wp_none_if(waits);
}

static weir_status wait_for_native(weir_stream *stream, void *native)
{
    weir_event *event;
    WP_TRY(weir_event_wrap(weir_stream_device(stream), native, &event));
    const weir_status status = weir_stream_wait_event(stream, event);
    weir_event_release(event);
    return status;
}

static PyObject *wait_event(PyObject *self, PyObject *object)
{
    if (wp_is(object, &wp_event_class))
        return PyObject_CallMethod(object, "wait", "(O)", self);
    if (((wp_stream *)self)->device->is_host)
        return PyErr_Format(PyExc_TypeError,
                            "a host stream waits only for a weir.Event, not for %R", object);
    PyObject *found = PyObject_CallMethod(wp_frameworks, "native_event", "(O)", object);
    size_t native;
    const bool known = found && wp_to_size(found, &native);
    Py_XDECREF(found);
    return wp_none_if(known &&
                      (native == 0 || WP_CALL(wait_for_native(handle_of(self), (void *)native))));
}

static PyObject *wait_tensor(PyObject *self, PyObject *args)
{
    wp_tensor *tensor;
    return wp_none_if(PyArg_ParseTuple(args, "O!:wait_tensor", wp_tensor_class.type, &tensor) &&
                      WP_CALL(weir_stream_wait_tensor(handle_of(self), tensor->handle)));
}

static PyObject *record_event(PyObject *self, PyObject *args, PyObject *kwargs)
{
    PyObject *event = Py_None;
    if (!wp_parse(args, kwargs, "|O:record_event", WP_KEYWORDS("event"), &event))
        return NULL;
    if (event != Py_None && !wp_is(event, &wp_event_class))
        return PyErr_Format(PyExc_TypeError, "%R is not a weir.Event", event);
    event = event == Py_None ? wp_new(wp_event_class.type) : Py_NewRef(event);
    if (event && !wp_event_record((wp_event *)event, handle_of(self)))
        Py_CLEAR(event);
    return event;
}

static PyObject *query(PyObject *self, PyObject *Py_UNUSED(unused))
{
    return wp_query((wp_awaited){.stream = handle_of(self)});
}

static PyObject *synchronize(PyObject *self, PyObject *args, PyObject *kwargs)
{
    return wp_synchronize((wp_awaited){.stream = handle_of(self)}, args, kwargs);
}

static PyObject *clear_failure(PyObject *self, PyObject *Py_UNUSED(unused))
{
    if (wp_wait((wp_awaited){.stream = handle_of(self)}, WP_FOREVER))
        Py_RETURN_NONE;
    if (!PyErr_ExceptionMatches(PyExc_Exception)) /* Such as KeyboardInterrupt. */
        return NULL;
    PyErr_Clear();
    wp_native_forget(((wp_stream *)self)->device);
    return wp_none_if(WP_CALL(weir_stream_clear_failure(handle_of(self))));
}

static void call_back(void *function, weir_status status)
{
    PyGILState_STATE state;
    if (!wp_enter(&state))
        return;
    PyObject *error = status == WEIR_OK ? Py_NewRef(Py_None) : wp_exception(status, "from_status");
    if (error)
        wp_proxies_delete_ended();
    PyObject *result = error ? PyObject_CallFunctionObjArgs(function, error, NULL) : NULL;
    if (!result)
        PyErr_WriteUnraisable(function);
    Py_XDECREF(result);
    Py_XDECREF(error);
    Py_DECREF((PyObject *)function);
    wp_leave(state);
}

static PyObject *on_completion(PyObject *self, PyObject *function)
{
    if (!PyCallable_Check(function))
        return PyErr_Format(PyExc_TypeError, "%R is not callable", function);
    Py_INCREF(function);
    const bool queued = WP_CALL(weir_stream_on_completion(handle_of(self), call_back, function));
    if (!queued)
        Py_DECREF(function);
    return wp_none_if(queued);
}

static PyObject *get_device(PyObject *self, void *Py_UNUSED(closure))
{
    return Py_NewRef((PyObject *)((wp_stream *)self)->device);
}

static PyObject *get_name(PyObject *self, void *Py_UNUSED(closure))
{
    return wp_from_text(weir_stream_name(handle_of(self)));
}

static PyObject *get_priority(PyObject *self, void *Py_UNUSED(closure))
{
    return PyLong_FromLong(weir_stream_priority(handle_of(self)));
}

static PyObject *get_native(PyObject *self, void *Py_UNUSED(closure))
{
    return wp_native_expose((wp_stream *)self)
               ? PyLong_FromVoidPtr(weir_stream_native(handle_of(self)))
               : NULL;
}

static PyObject *describe_to_cuda(PyObject *self, PyObject *Py_UNUSED(unused))
{
    if (((wp_stream *)self)->device->is_host)
        return PyErr_Format(PyExc_TypeError, "%R is not a GPU's stream", self);
    return Py_BuildValue("iN", 0, get_native(self, NULL));
}

static PyObject *represent(PyObject *self)
{
    return PyUnicode_FromFormat("<weir.Stream '%s' on %S>", weir_stream_name(handle_of(self)),
                                ((wp_stream *)self)->device);
}

static PyGetSetDef properties[] = {
    {"device", get_device, NULL, "The Device that does the work."},
    {"name", get_name, NULL, "Its name in profiles, race reports and traces."},
    {"priority", get_priority, NULL, "Lower is more urgent."},
    {"native", get_native, NULL, "The CUstream or hipStream_t, valid while this object is."},
    {NULL},
};

#define CASTING "convert=False, scale=None, saturate=False, "
#define LIMITS "kernels=True, max_multiprocessors=0, max_bytes_per_second=0"

static PyMethodDef methods[] = {
    {"wrap", WP_FUNCTION(wrap), METH_VARARGS | METH_KEYWORDS | METH_STATIC,
     "wrap(stream, /, device=None)\n--\n\n"
     "Return a Stream that enqueues on another library's stream, and keeps that alive.\n\n"
     "`stream` is PyTorch's, CuPy's, any object with __cuda_stream__, or a native handle. The\n"
     "last two need `device` unless they are on the first GPU."},
    WP_METHOD(
        "copy", wp_stream_copy,
        "copy($self, dst, src, /, *, " CASTING LIMITS ")\n--\n\n"
        "Enqueue dst[...] = src, for any strides and devices. `src` broadcasts as in NumPy.\n\n"
        "With `convert` the types may differ: values are rounded to nearest even, to a\n"
        "floating-point type. `scale` multiplies them first, in float32; it is a number, or\n"
        "a float32 tensor that broadcasts. With `saturate`, no value becomes an infinity.\n"
        "`kernels=False` keeps to the copy engines; the two caps leave room for other work."),
    WP_METHOD(
        "copy_batch", wp_stream_copy_batch,
        "copy_batch($self, dst, src, /, dst_offsets=None, src_offsets=None, sizes=None, *, "
        "unique=False, " CASTING LIMITS ")\n--\n\n"
        "Enqueue many copies, with the result of making them in order.\n\n"
        "`dst` and `src` are two lists of tensors with any strides, which are copied pair by\n"
        "pair. Or they are two contiguous tensors, and the other three give each piece in\n"
        "bytes: as lists or arrays, or one number for all. `unique` promises that no byte\n"
        "is written twice, or both read and written. The rest is as for copy(); where pieces\n"
        "are converted, `sizes` count the bytes of `dst`."),
    WP_METHOD("copy_pages", wp_stream_copy_pages,
              "copy_pages($self, dst, src, /, dst_pages=None, src_pages=None, *, dst_slots=None, "
              "src_slots=None, count=None, layers=None, dst_layers=None, src_layers=None, "
              "unique=False, " CASTING LIMITS ")\n--\n\n"
              "Enqueue dst[dst_pages] = src[src_pages] in each layer.\n\n"
              "A side is Pages, or what Pages() takes. Its table lists pages, or single slots as\n"
              "page * slots_per_page + slot; without one, pages follow in order. A table that is\n"
              "a Tensor or on a GPU is read in the order of the stream, any other at once. A pair\n"
              "with a negative entry is skipped. `count` moves only the first slots that are\n"
              "listed. `layers` is an index or a slice for both sides, and `dst_layers` and\n"
              "`src_layers` for one each. `scale` broadcasts to (the layers of dst, *the shape of\n"
              "a slot). The rest is as for copy_batch()."),
    WP_METHOD("send", wp_stream_send,
              "send($self, link, src, /, pages=None, *, slots=None, count=None, layers=None, "
              "convert=None)\n--\n\n"
              "Send a tensor, a list of them, or Pages over a weir.torch.Link.\n\n"
              "`pages`, `slots`, `count` and `layers` select as for one side of copy_pages().\n"
              "Elements go tensor by tensor in row-major order, and the peer's receive() must\n"
              "take as many, of the same type. `convert` is a type for them to travel in. Over\n"
              "NCCL the call only enqueues, and synchronize() raises a failure; over Gloo it\n"
              "blocks."),
    WP_METHOD("receive", wp_stream_receive,
              "receive($self, link, dst, /, pages=None, *, slots=None, count=None, layers=None, "
              "convert=None)\n--\n\n"
              "Receive what the peer's send() sends, in any layout. The arguments are as there."),
    {"fill", wp_stream_fill, METH_VARARGS,
     "fill($self, dst, value, /)\n--\n\n"
     "Enqueue dst[...] = value, for any strides. `value` is a number that the type can hold."},
    WP_METHOD(
        "run", wp_stream_run,
        "run($self, executable, /, *inputs, out=None, parameters=(), **keywords)\n--\n\n"
        "Enqueue a run, and return a tuple of its results, with tuples flattened.\n\n"
        "Results are new Tensors, or those in `out`, or the inputs that the module aliases\n"
        "them to. An aliased input that is NumPy's, JAX's or read-only is left alone, and its\n"
        "result is a new Tensor. `parameters` are the integers of a saved plan.\n\n"
        "If it was compiled from JAX's own object, it takes the function's arguments instead,\n"
        "and the results and `out` have the function's structure."),
    WP_METHOD(
        "record_use", wp_stream_record_use,
        "record_use($self, /, reads=(), writes=(), name=None)\n--\n\n"
        "Declare the tensors that work just enqueued on the native stream touches.\n\n"
        "They stay alive until it is done, and the race checker and traces see it as `name`.\n"
        "The consumers of a Tensor wait for it; other tensors get no waits."),
    {"wait_stream", wait_stream, METH_O,
     "wait_stream($self, stream, /)\n--\n\n"
     "Make later work wait for the work now on a Stream, or on one that wrap() takes."},
    {"wait_event", wait_event, METH_O,
     "wait_event($self, event, /)\n--\n\n"
     "Make later work wait for an Event, or for one of PyTorch or CuPy."},
    {"wait_tensor", wait_tensor, METH_VARARGS,
     "wait_tensor($self, tensor, /)\n--\n\n"
     "Make later work wait for all that weir has enqueued on a Tensor."},
    WP_METHOD("record_event", record_event,
              "record_event($self, /, event=None)\n--\n\n"
              "Make `event`, or a new one, stand for the work now on the stream, and return it."),
    {"on_completion", on_completion, METH_O,
     "on_completion($self, callback, /)\n--\n\n"
     "Call callback(error) on a thread of weir's once the work queued so far is over.\n\n"
     "`error` is None or the work's exception. A stream's callbacks run in order, and do not\n"
     "hold it up. What they raise goes to sys.unraisablehook. None starts once Python exits."},
    {"query", query, METH_NOARGS,
     "query($self, /)\n--\n\nReturn whether all work is done, or raise its failure."},
    WP_METHOD("synchronize", synchronize,
              WP_SYNCHRONIZE_DOC("the work queued so far is done, and its callbacks have run")),
    {"clear_failure", clear_failure, METH_NOARGS,
     "clear_failure($self, /)\n--\n\n"
     "Block until the queued work is over, then let a stream that has failed take work again."},
    {"__cuda_stream__", describe_to_cuda, METH_NOARGS,
     "__cuda_stream__($self, /)\n--\n\nReturn (0, native), by the CUDA stream protocol."},
    {NULL},
};

static const char documentation[] =
    "Stream(device=None, *, priority=0, name=None)\n--\n\n"
    "A queue of work that runs in order, beside that of other streams.\n\n"
    "Its calls take Tensors, which add no waits, or any DLPack object. The work on such an object\n"
    "follows its framework's current stream, which then follows the work; if it is in host "
    "memory,\n"
    "the call returns when the work is done.\n\n"
    "A lower `priority` is more urgent, and is clamped to the device's range.";

static PyType_Slot slots[] = {
    {Py_tp_doc, (void *)documentation},
    {Py_tp_new, create},
    {Py_tp_dealloc, destroy},
    {Py_tp_repr, represent},
    {Py_tp_getset, properties},
    {Py_tp_methods, methods},
    {0},
};

wp_class wp_stream_class = {{"weir.Stream", sizeof(wp_stream), 0, WP_TYPE_FLAGS, slots}};
