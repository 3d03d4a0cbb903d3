#include "bindings/python/pytorch.h"

enum {
    TORCH,
    UNTYPED_STORAGE,
    DATA_PTR,
    NBYTES,
    NUMEL,
    IS_CONJ,
    IS_NEG,
    DETACH,
    RESIZABLE,
    RECORD_STREAM,
    NAMES
};

static PyObject *names[NAMES];

/* Found once the program has imported PyTorch. */
PyObject *wp_pytorch;
static PyTypeObject *tensor_type;
static PyObject *increment_version;
static PyObject *is_gpu_initialized;

/* The latest answer of weir._pytorch.allocator_stream(). */
static struct {
    int32_t index;
    void *native;
    PyObject *stream;
} latest;

bool wp_torch_prepare(void)
{
    static const char *const texts[NAMES] = {
        [TORCH] = "torch",         [UNTYPED_STORAGE] = "untyped_storage",
        [DATA_PTR] = "data_ptr",   [NBYTES] = "nbytes",
        [NUMEL] = "numel",         [IS_CONJ] = "is_conj",
        [IS_NEG] = "is_neg",       [DETACH] = "detach",
        [RESIZABLE] = "resizable", [RECORD_STREAM] = "record_stream"};
    return wp_intern(texts, NAMES, names);
}

static bool find_torch(void)
{
    if (tensor_type || !PyDict_GetItem(PyImport_GetModuleDict(), names[TORCH]))
        return true;
    PyObject *module = PyImport_ImportModule("weir._pytorch");
    PyObject *found = module ? PyObject_CallMethod(module, "find_torch", NULL) : NULL;
    if (found && found != Py_None && !tensor_type) {
        wp_pytorch = Py_NewRef(module);
        increment_version = Py_NewRef(PyTuple_GetItem(found, 1));
        is_gpu_initialized = Py_NewRef(PyTuple_GetItem(found, 2));
        tensor_type = (PyTypeObject *)Py_NewRef(PyTuple_GetItem(found, 0));
    }
    Py_XDECREF(module);
    return wp_drop(found);
}

/* The C function behind a method of one type, or NULL if the method is of another kind. */
typedef struct known_method {
    PyObject *type;
    PyCFunction function;
} known_method;

static PyObject *learn_and_call(PyObject *object, size_t name, known_method *known)
{
    PyObject *method = PyObject_GetAttr(object, names[name]);
    if (!method)
        return NULL;
    const bool is_direct = PyCFunction_Check(method) && PyCFunction_GetSelf(method) == object &&
                           PyCFunction_GetFlags(method) == METH_NOARGS;
    PyObject *forgotten = known[1].type;
    known[1] = known[0];
    known[0] = (known_method){Py_NewRef((PyObject *)Py_TYPE(object)),
                              is_direct ? PyCFunction_GetFunction(method) : NULL};
    Py_XDECREF(forgotten);
    PyObject *answer = PyObject_CallNoArgs(method);
    Py_DECREF(method);
    return answer;
}

/* Each tensor of a call is asked several things, so a method is looked up once for a type. The
 * latest two types are remembered, since a load of weights has Parameter and Tensor in turn. */
static PyObject *call_method(PyObject *object, size_t name)
{
    static known_method known[NAMES][2];
    for (const known_method *each = known[name]; each < known[name] + 2; each++)
        if (each->type == (PyObject *)Py_TYPE(object))
            return each->function ? each->function(object, NULL)
                                  : PyObject_CallMethodObjArgs(object, names[name], NULL);
    return learn_and_call(object, name, known[name]);
}

static bool ask_size(PyObject *object, size_t method, size_t *out_size)
{
    PyObject *answer = call_method(object, method);
    *out_size = answer ? PyLong_AsSize_t(answer) : SIZE_MAX;
    Py_XDECREF(answer);
    return *out_size != SIZE_MAX || !PyErr_Occurred();
}

static bool ask_whether(PyObject *object, size_t method, bool *out_answer)
{
    PyObject *answer = call_method(object, method);
    *out_answer = answer == Py_True;
    Py_XDECREF(answer);
    return answer != NULL;
}

bool wp_torch_find_storage(wp_torch_tensor tensor, wp_storage_range *out_range)
{
    return ask_size(tensor.storage, DATA_PTR, &out_range->address) &&
           ask_size(tensor.storage, NBYTES, &out_range->size);
}

bool wp_torch_require_within(const weir_buffer *buffer, wp_storage_range storage)
{
    const size_t offset = (uintptr_t)wp_buffer_address(buffer) - storage.address;
    const size_t size = weir_buffer_size(buffer);
    return size == 0 || (offset < storage.size && size <= storage.size - offset) ||
           wp_fail(PyExc_BufferError,
                   "the tensor's storage has been freed, resized or moved by PyTorch");
}

bool wp_torch_is_tensor(PyObject *object)
{
    return tensor_type && PyObject_TypeCheck(object, tensor_type);
}

bool wp_torch_open(PyObject *object, wp_torch_tensor *out_tensor, wp_storage_range *out_range)
{
    size_t elements = 0;
    if (!find_torch())
        return false;
    if (!wp_torch_is_tensor(object))
        return true;
    out_tensor->tensor = Py_NewRef(object);
    out_tensor->storage = call_method(object, UNTYPED_STORAGE);
    if (out_tensor->storage && wp_torch_find_storage(*out_tensor, out_range) &&
        (out_range->address != 0 || (ask_size(object, NUMEL, &elements) && elements == 0)))
        return true;
    if (PyErr_Occurred() && !PyErr_ExceptionMatches(PyExc_RuntimeError))
        return false;
    PyErr_Clear();
    PyObject *name = PyType_GetName(Py_TYPE(object));
    if (name)
        PyErr_Format(
            PyExc_BufferError,
            "the %U has no storage: it is sparse, on the meta device or a wrapper of other "
            "tensors, or its storage has been freed",
            name);
    Py_XDECREF(name);
    return false;
}

wp_torch_tensor wp_torch_retain(wp_torch_tensor tensor)
{
    return (wp_torch_tensor){Py_XNewRef(tensor.tensor), Py_XNewRef(tensor.storage)};
}

void wp_torch_release(wp_torch_tensor tensor)
{
    Py_XDECREF(tensor.tensor);
    Py_XDECREF(tensor.storage);
}

bool wp_torch_require_values(wp_torch_tensor tensor, weir_type type)
{
    bool is_negated;
    bool is_conjugated = false;
    if (!ask_whether(tensor.tensor, IS_NEG, &is_negated) ||
        ((type == WEIR_C64 || type == WEIR_C128) &&
         !ask_whether(tensor.tensor, IS_CONJ, &is_conjugated)))
        return false;
    return !(is_negated || is_conjugated) ||
           wp_fail(PyExc_BufferError,
                   "the tensor's %U() is true; take resolve_conj().resolve_neg()",
                   names[is_negated ? IS_NEG : IS_CONJ]);
}

bool wp_torch_detach(wp_torch_tensor *tensor)
{
    PyObject *original = tensor->tensor;
    PyObject *detached = PyObject_CallMethodObjArgs(original, names[DETACH], NULL);
    if (!detached)
        return false;
    tensor->tensor = detached;
    Py_DECREF(original);
    return true;
}

bool wp_torch_may_have_pinned(bool *out_may)
{
    PyObject *answer = PyObject_CallNoArgs(is_gpu_initialized);
    *out_may = answer == Py_True;
    Py_XDECREF(answer);
    return answer != NULL;
}

bool wp_torch_note_writes(PyObject *tensors)
{
    return wp_drop(PyObject_CallFunctionObjArgs(increment_version, tensors, NULL));
}

PyObject *wp_torch_hold_bytes(wp_torch_tensor tensor)
{
    return PyObject_CallMethod(wp_pytorch, "hold_bytes", "OO", tensor.tensor, tensor.storage);
}

bool wp_torch_forbid_resizing(wp_torch_tensor tensor)
{
    bool resizable;
    return ask_whether(tensor.storage, RESIZABLE, &resizable) &&
           (!resizable ||
            wp_drop(PyObject_CallMethod(wp_pytorch, "forbid_resizing", "(O)", tensor.storage)));
}

bool wp_torch_record_stream(wp_torch_tensor tensor, PyObject *stream)
{
    return wp_drop(PyObject_CallMethodObjArgs(tensor.tensor, names[RECORD_STREAM], stream, NULL));
}

/* Gives a borrowed reference to a torch.cuda.Stream, which weir._pytorch keeps, or to None. */
static PyObject *allocator_stream(int32_t index, void *native)
{
    if (latest.stream && latest.index == index && latest.native == native)
        return latest.stream;
    PyObject *stream = PyObject_CallMethod(wp_pytorch, "allocator_stream", "iN", (int)index,
                                           PyLong_FromVoidPtr(native));
    if (!stream)
        return NULL;
    latest.index = index;
    latest.native = native;
    latest.stream = stream;
    Py_DECREF(stream);
    return stream;
}

bool wp_torch_free_in_order(wp_torch_tensor tensor, int32_t index, void *native, bool *out_can)
{
    PyObject *stream = allocator_stream(index, native);
    *out_can = false;
    /* Only a storage that PyTorch's allocator made is resizable. */
    if (!stream || (stream != Py_None && !ask_whether(tensor.storage, RESIZABLE, out_can)))
        return false;
    /* The tensor may have been allocated on another stream, which does not wait for the work. */
    return !*out_can || wp_torch_record_stream(tensor, stream);
}
