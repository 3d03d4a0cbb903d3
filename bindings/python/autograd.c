/*
 * A tensor from torch.from_dlpack() has a version counter of its own, and an exporter never sees
 * that tensor. So the first export replaces torch._C._from_dlpack, which makes it, by a wrapper.
 */
#include "bindings/python/autograd.h"

/* The offsets in a buffer between which a tensor lies. */
typedef struct byte_range {
    long long start;
    long long end;
} byte_range;

/* {buffer: {weak reference to a storage: (start, end, a tensor with its version counter)}} */
static PyObject *consumers;
static PyObject *empty_tensor;

static byte_range range_of(const wp_tensor *tensor)
{
    const weir_view *view = &tensor->info.view;
    byte_range range = {(long long)view->offset, (long long)view->offset + view->element_size};
    if (wp_tensor_size(tensor) == 0)
        return (byte_range){0};
    for (uint32_t axis = 0; axis < view->rank; axis++) {
        const long long reach = (view->shape[axis] - 1) * view->strides[axis];
        *(reach < 0 ? &range.start : &range.end) += reach;
    }
    return range;
}

static PyObject *forget_consumer(PyObject *buffer, PyObject *storage)
{
    PyObject *known = Py_XNewRef(PyDict_GetItem(consumers, buffer));
    bool forgotten = known && PyDict_DelItem(known, storage) == 0;
    if (forgotten && PyDict_Size(known) == 0 && PyDict_GetItem(consumers, buffer) == known)
        forgotten = PyDict_DelItem(consumers, buffer) == 0;
    return wp_none_if(wp_drop(known) && forgotten);
}

/* Gives a tensor that shares the version counter of `tensor`, and not its memory. */
static PyObject *counter_of(PyObject *tensor)
{
    PyObject *counter = PyObject_CallMethod(tensor, "detach", NULL);
    if (counter && PyObject_SetAttrString(counter, "data", empty_tensor) != 0)
        Py_CLEAR(counter);
    return counter;
}

static PyObject *watch_storage(PyObject *tensor, PyObject *buffer)
{
    static PyMethodDef forget = {"forget_consumer", forget_consumer, METH_O};
    PyObject *storage = PyObject_CallMethod(tensor, "untyped_storage", NULL);
    PyObject *callback = storage ? PyCFunction_New(&forget, buffer) : NULL;
    PyObject *reference = callback ? PyWeakref_NewRef(storage, callback) : NULL;
    Py_XDECREF(storage);
    Py_XDECREF(callback);
    return reference;
}

static bool add_consumer(PyObject *tensor, PyObject *context)
{
    PyObject *buffer = PyTuple_GetItem(context, 0);
    PyObject *entry = Py_BuildValue("OON", PyTuple_GetItem(context, 1), PyTuple_GetItem(context, 2),
                                    counter_of(tensor));
    PyObject *storage = entry ? watch_storage(tensor, buffer) : NULL;
    PyObject *known =
        storage ? PyObject_CallMethod(consumers, "setdefault", "ON", buffer, PyDict_New()) : NULL;
    const bool added = known && PyDict_SetItem(known, storage, entry) == 0;
    Py_XDECREF(entry);
    Py_XDECREF(storage);
    Py_XDECREF(known);
    return added;
}

static PyObject *import_to_torch(PyObject *original, PyObject *capsule)
{
    PyObject *tensor = PyObject_CallFunctionObjArgs(original, capsule, NULL);
    PyObject *context = tensor ? wp_capsule_context(capsule) : NULL;
    if (!context)
        return tensor;
    PyObject *has_no_counter = PyObject_CallMethod(tensor, "is_inference", NULL);
    const bool watched = has_no_counter == Py_False ? add_consumer(tensor, context) : true;
    if (wp_drop(has_no_counter) && watched)
        return tensor;
    if (PyErr_ExceptionMatches(PyExc_RuntimeError))
        PyErr_Clear(); /* torch.func forbids assigning to `data`. */
    else
        Py_CLEAR(tensor);
    return tensor;
}

static bool watch_imports(void)
{
    static PyMethodDef wrapper = {"_from_dlpack", import_to_torch, METH_O};
    PyObject *module = (consumers = PyDict_New()) ? PyImport_ImportModule("torch._C") : NULL;
    PyObject *original = module ? PyObject_GetAttrString(module, wrapper.ml_name) : NULL;
    empty_tensor = original ? PyObject_CallMethod(wp_pytorch, "empty_tensor", NULL) : NULL;
    PyObject *wrapped = empty_tensor ? PyCFunction_NewEx(&wrapper, original, NULL) : NULL;
    const bool watches = wrapped && PyObject_SetAttrString(module, wrapper.ml_name, wrapped) == 0;
    Py_XDECREF(module);
    Py_XDECREF(original);
    Py_XDECREF(wrapped);
    return watches;
}

bool wp_autograd_note_export(PyObject *capsule, const wp_tensor *tensor)
{
    if (!wp_torch_find() || (wp_pytorch && !consumers && !watch_imports()))
        return false;
    if (!consumers || tensor->read_only)
        return true;
    const byte_range range = range_of(tensor);
    PyObject *context =
        Py_BuildValue("NLL", PyLong_FromVoidPtr(tensor->origin), range.start, range.end);
    return context && PyCapsule_SetContext(capsule, context) == 0;
}

static bool tell_consumers(PyObject *known, byte_range written)
{
    PyObject *entries = PyDict_Values(known); /* A storage may end meanwhile. */
    bool told = entries != NULL;
    for (Py_ssize_t i = 0; told && i < PyList_Size(entries); i++) {
        PyObject *entry = PyList_GetItem(entries, i);
        if (PyLong_AsLongLong(PyTuple_GetItem(entry, 0)) < written.end &&
            written.start < PyLong_AsLongLong(PyTuple_GetItem(entry, 1)))
            told = wp_torch_note_write(PyTuple_GetItem(entry, 2));
    }
    Py_XDECREF(entries);
    return told;
}

bool wp_autograd_note_write(const wp_tensor *tensor)
{
    if (tensor->torch.tensor && !wp_torch_note_write(tensor->torch.tensor))
        return false;
    if (tensor->is_plain || !consumers)
        return true;
    PyObject *buffer = PyLong_FromVoidPtr(tensor->origin);
    PyObject *known = buffer ? Py_XNewRef(PyDict_GetItem(consumers, buffer)) : NULL;
    const bool told = !known || tell_consumers(known, range_of(tensor));
    Py_XDECREF(known);
    return wp_drop(buffer) && told;
}
