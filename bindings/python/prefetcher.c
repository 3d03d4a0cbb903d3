/* weir._weir.Prefetcher, on which weir.torch and weir.transformers stand. */
#include "bindings/python/objects.h"

#include <weir/prefetch.h>

typedef struct wp_prefetcher {
    PyObject base;
    weir_prefetcher *handle;
} wp_prefetcher;

static weir_prefetcher *handle_of(PyObject *self)
{
    return ((wp_prefetcher *)self)->handle;
}

/* Gives a reference to the bytes of a contiguous Tensor. */
static bool to_buffer(PyObject *object, weir_buffer **out_buffer)
{
    const wp_tensor *tensor = (wp_tensor *)object;
    if (!wp_is(object, &wp_tensor_class) || !wp_tensor_is_dense(tensor))
        return wp_fail(PyExc_TypeError, "expected a contiguous weir.Tensor, not %R", object);
    const weir_view *view = &tensor->info.view;
    return wp_check(
        weir_buffer_slice(view->buffer, view->offset, wp_tensor_size(tensor), out_buffer));
}

static int to_stream(PyObject *object, void *out_stream)
{
    if (object != Py_None && !wp_is(object, &wp_stream_class))
        return wp_fail(PyExc_TypeError, "expected a weir.Stream or None, not %R", object);
    wp_stream *stream = object == Py_None ? NULL : (wp_stream *)object;
    if (stream)
        stream->has_worked = true;
    *(weir_stream **)out_stream = stream ? stream->handle : NULL;
    return true;
}

static void destroy(PyObject *self)
{
    WP_RELEASE(weir_prefetcher_release(handle_of(self)));
    wp_free(self);
}

static PyObject *create(PyTypeObject *type, PyObject *args, PyObject *kwargs)
{
    PyObject *tensor;
    weir_buffer *memory = NULL;
    if (!wp_parse(args, kwargs, "O:Prefetcher", WP_KEYWORDS(""), &tensor) ||
        !to_buffer(tensor, &memory))
        return NULL;
    wp_prefetcher *self = wp_new(type);
    if (self && !WP_CALL(weir_prefetcher_create(memory, &self->handle)))
        Py_CLEAR(self);
    WP_RELEASE(weir_buffer_release(memory));
    return (PyObject *)self;
}

static PyObject *set_memory(PyObject *self, PyObject *tensor)
{
    weir_buffer *memory = NULL;
    const bool set =
        to_buffer(tensor, &memory) && WP_CALL(weir_prefetcher_set_memory(handle_of(self), memory));
    WP_RELEASE(weir_buffer_release(memory));
    return wp_none_if(set);
}

static PyObject *add(PyObject *self, PyObject *tensor)
{
    weir_buffer *buffer = NULL;
    size_t item = 0;
    const bool added = (tensor == Py_None || to_buffer(tensor, &buffer)) &&
                       WP_CALL(weir_prefetcher_add_item(handle_of(self), &buffer, !!buffer, &item));
    WP_RELEASE(weir_buffer_release(buffer));
    return added ? PyLong_FromSize_t(item) : NULL;
}

static PyObject *extend(PyObject *self, PyObject *args)
{
    size_t item;
    PyObject *tensor;
    weir_buffer *buffer = NULL;
    const bool extended = PyArg_ParseTuple(args, "O&O:extend", wp_to_size, &item, &tensor) &&
                          to_buffer(tensor, &buffer) &&
                          WP_CALL(weir_prefetcher_extend_item(handle_of(self), item, buffer));
    WP_RELEASE(weir_buffer_release(buffer));
    return wp_none_if(extended);
}

static PyObject *truncate_item(PyObject *self, PyObject *args)
{
    size_t item;
    size_t size;
    return wp_none_if(
        PyArg_ParseTuple(args, "O&O&:truncate", wp_to_size, &item, wp_to_size, &size) &&
        WP_CALL(weir_prefetcher_truncate_item(handle_of(self), item, size)));
}

static PyObject *invalidate(PyObject *self, PyObject *number)
{
    size_t item;
    return wp_none_if(wp_to_size(number, &item) &&
                      WP_CALL(weir_prefetcher_invalidate_item(handle_of(self), item)));
}

static PyObject *expect(PyObject *self, PyObject *iterable)
{
    PyObject *numbers = PySequence_Tuple(iterable);
    const Py_ssize_t count = numbers ? PyTuple_Size(numbers) : 0;
    size_t *items = numbers ? wp_allocate((size_t)count, sizeof *items) : NULL;
    bool read = items != NULL;
    for (Py_ssize_t i = 0; read && i < count; i++)
        read = wp_to_size(PyTuple_GetItem(numbers, i), &items[i]);
    const bool expected =
        read && WP_CALL(weir_prefetcher_expect(handle_of(self), items, (size_t)count));
    free(items);
    Py_XDECREF(numbers);
    return wp_none_if(expected);
}

static PyObject *acquire(PyObject *self, PyObject *args)
{
    size_t item;
    weir_stream *stream;
    weir_view view;
    return PyArg_ParseTuple(args, "O&O&:acquire", wp_to_size, &item, to_stream, &stream) &&
                   WP_CALL(weir_prefetcher_acquire_item(handle_of(self), item, stream, &view))
               ? PyLong_FromSize_t(view.offset)
               : NULL;
}

static PyObject *write_back(PyObject *self, PyObject *args)
{
    size_t item;
    size_t offset;
    size_t size;
    weir_stream *stream;
    return wp_none_if(
        PyArg_ParseTuple(args, "O&O&O&O&:write_back", wp_to_size, &item, to_stream, &stream,
                         wp_to_size, &offset, wp_to_size, &size) &&
        WP_CALL(weir_prefetcher_write_back(handle_of(self), item, stream, offset, size)));
}

static PyObject *release(PyObject *self, PyObject *args)
{
    size_t item;
    weir_stream *stream;
    return wp_none_if(
        PyArg_ParseTuple(args, "O&O&:release", wp_to_size, &item, to_stream, &stream) &&
        WP_CALL(weir_prefetcher_release_item(handle_of(self), item, stream)));
}

static PyObject *describe(PyObject *self, PyObject *Py_UNUSED(unused))
{
    weir_prefetcher_info info = {sizeof info};
    if (!WP_CALL(weir_prefetcher_describe(handle_of(self), &info)))
        return NULL;
    return Py_BuildValue("{sKsKsKsK}", "bytes_uploaded", (unsigned long long)info.bytes_uploaded,
                         "bytes_written_back", (unsigned long long)info.bytes_written_back,
                         "acquisitions", (unsigned long long)info.acquisitions, "misses",
                         (unsigned long long)info.misses);
}

/* Unlike weir.empty(), it pins no more than is asked for, and unpins it at the end. */
static PyObject *allocate_pinned(PyObject *Py_UNUSED(class), PyObject *args)
{
    size_t size;
    wp_device *device;
    weir_buffer *buffer;
    if (!PyArg_ParseTuple(args, "O&O&:allocate_pinned", wp_to_size, &size, wp_to_device, &device) ||
        !WP_CALL(weir_buffer_allocate(device->handle, WEIR_MEMORY_PINNED, size, &buffer)))
        return NULL;
    const size_t address = (uintptr_t)weir_buffer_device_address(buffer);
    wp_tensor *tensor = wp_tensor_from_buffer(buffer);
    return tensor ? Py_BuildValue("NK", tensor, (unsigned long long)address) : NULL;
}

static PyMethodDef methods[] = {
    {"set_memory", set_memory, METH_O,
     "set_memory($self, memory, /)\n--\n\nReplace the device memory."},
    {"add", add, METH_O,
     "add($self, contents, /)\n--\n\nAdd an item, which None leaves empty, and return its number."},
    {"extend", extend, METH_VARARGS,
     "extend($self, item, room, /)\n--\n\nAppend host memory for an item to grow into."},
    {"truncate", truncate_item, METH_VARARGS,
     "truncate($self, item, size, /)\n--\n\nCut an item's contents down to `size` bytes."},
    {"invalidate", invalidate, METH_O,
     "invalidate($self, item, /)\n--\n\nHave an item whose host memory changed uploaded again."},
    {"expect", expect, METH_O,
     "expect($self, items, /)\n--\n\nSay in which order items will be acquired."},
    {"acquire", acquire, METH_VARARGS,
     "acquire($self, item, stream, /)\n--\n\n"
     "Make a Stream, or with None the caller, wait for an item. Return its offset in bytes."},
    {"write_back", write_back, METH_VARARGS,
     "write_back($self, item, stream, offset, size, /)\n--\n\n"
     "Copy bytes that were written to an acquired item to the host."},
    {"release", release, METH_VARARGS,
     "release($self, item, stream, /)\n--\n\nLet an item go after the work now on the stream."},
    {"describe", describe, METH_NOARGS,
     "describe($self, /)\n--\n\nReturn the fields of weir_prefetcher_info."},
    {"allocate_pinned", allocate_pinned, METH_VARARGS | METH_STATIC,
     "allocate_pinned(size, device, /)\n--\n\n"
     "Return a Tensor of pinned bytes, and the address at which kernels reach them."},
    {NULL},
};

static const char documentation[] =
    "Prefetcher(memory, /)\n--\n\n"
    "The calls of weir_prefetch(3), over contiguous Tensors. It is internal to the package.";

static PyType_Slot slots[] = {
    {Py_tp_doc, (void *)documentation},
    {Py_tp_new, create},
    {Py_tp_dealloc, destroy},
    {Py_tp_methods, methods},
    {0},
};

wp_class wp_prefetcher_class = {
    {"weir._weir.Prefetcher", sizeof(wp_prefetcher), 0, WP_TYPE_FLAGS, slots}};
