/* weir.Tensor: creating and destroying one, and its attributes. */
#include "bindings/python/dlpack.h"
#include "bindings/python/proxy.h"
#include "bindings/python/wait.h"

wp_tensor *wp_tensor_from_handle(weir_tensor *handle)
{
    wp_tensor *tensor = wp_new(wp_tensor_class.type);
    if (!tensor) {
        WP_RELEASE(weir_tensor_release(handle));
        return NULL;
    }
    tensor->handle = handle;
    tensor->info.struct_size = sizeof tensor->info;
    if (!wp_check(weir_tensor_describe(handle, &tensor->info)) ||
        !wp_device_of(weir_buffer_device(tensor->info.view.buffer))) {
        Py_DECREF((PyObject *)tensor);
        return NULL;
    }
    tensor->read_only = weir_buffer_is_read_only(tensor->info.view.buffer);
    return tensor;
}

wp_tensor *wp_tensor_from_alias(const wp_tensor *whole, weir_tensor *handle)
{
    wp_tensor *part = wp_tensor_from_handle(handle);
    if (part) {
        part->info.device = whole->info.device;
        part->proxy = wp_proxy_add_tensor(whole->proxy);
        part->torch = wp_torch_retain(whole->torch);
        part->owner = Py_XNewRef(whole->owner);
        part->owner_flags = whole->owner_flags;
        part->read_only = whole->read_only;
        part->may_be_resized = whole->may_be_resized;
        part->exports_copies = whole->exports_copies;
    }
    return part;
}

wp_tensor *wp_tensor_reinterpret(const wp_tensor *whole, const weir_view *view, weir_type type,
                                 uint32_t lanes)
{
    weir_tensor *handle;
    return wp_check(weir_tensor_reinterpret(whole->handle, view, type, lanes, &handle))
               ? wp_tensor_from_alias(whole, handle)
               : NULL;
}

/* PyTorch takes pinned memory under no label but the CPU's, and weir knows it under that too. */
static wp_tensor *from_new_handle(weir_tensor *handle)
{
    wp_tensor *tensor = wp_tensor_from_handle(handle);
    if (tensor && wp_tensor_is_on_host(tensor))
        tensor->info.device = (weir_dlpack_device){WP_DL_CPU, 0};
    return tensor;
}

wp_tensor *wp_tensor_create(const weir_view *view, weir_type type)
{
    weir_tensor *handle;
    return wp_check(weir_tensor_create(view, type, &handle)) ? from_new_handle(handle) : NULL;
}

wp_tensor *wp_tensor_from_buffer(weir_buffer *buffer)
{
    const weir_view all = {buffer, 0, 1, 1, {(int64_t)weir_buffer_size(buffer)}, {1}};
    wp_tensor *tensor = wp_tensor_create(&all, WEIR_U8);
    WP_RELEASE(weir_buffer_release(buffer));
    return tensor;
}

wp_tensor *wp_tensor_allocate(const wp_device *device, weir_memory memory, weir_stream *stream,
                              const weir_tensor_info *layout)
{
    weir_tensor *handle;
    return WP_CALL(weir_tensor_allocate(device->handle, memory, stream, layout, &handle))
               ? from_new_handle(handle)
               : NULL;
}

static void release(const wp_tensor *tensor)
{
    weir_stream_release(tensor->producer);
    weir_tensor_release(tensor->handle);
}

static void destroy(wp_tensor *tensor)
{
    wp_proxy_drop_tensor(tensor->proxy);
    if (tensor->is_plain && !tensor->proxy)
        release(tensor); /* It has no events and no deleter, so it needs nothing of the driver. */
    else
        WP_RELEASE(release(tensor));
    wp_torch_release(tensor->torch);
    Py_XDECREF(tensor->owner);
    wp_free(tensor);
}

bool wp_tensor_check_again(const wp_tensor *tensor, wp_seen_storage *seen)
{
    if (!tensor->torch.storage)
        return true;
    if (tensor->torch.storage != seen->storage &&
        !wp_torch_find_storage(tensor->torch, &seen->range))
        return false;
    seen->storage = tensor->torch.storage;
    return wp_torch_require_within(tensor->info.view.buffer, seen->range);
}

bool wp_tensor_check(const wp_tensor *tensor)
{
    return wp_tensor_check_again(tensor, &(wp_seen_storage){0});
}

static size_t count_elements(const weir_shape *shape)
{
    size_t count = 1;
    for (uint32_t axis = 0; axis < shape->rank; axis++)
        count *= (size_t)shape->dimensions[axis];
    return count;
}

bool wp_tensor_is_dense(const wp_tensor *tensor)
{
    const weir_shape *shape = &tensor->info.shape;
    int64_t expected = 1;
    if (count_elements(shape) == 0)
        return true;
    for (uint32_t axis = shape->rank; axis-- > 0; expected *= shape->dimensions[axis])
        if (shape->dimensions[axis] > 1 && tensor->info.strides[axis] != expected)
            return false;
    return true;
}

size_t wp_tensor_size(const wp_tensor *tensor)
{
    const weir_tensor_info *info = &tensor->info;
    const size_t count = count_elements(&info->shape);
    if (info->flags & WEIR_TENSOR_PACKED)
        return (count * weir_type_bits(info->shape.type) * info->lanes + 7) / 8;
    return count * info->view.element_size;
}

bool wp_tensor_is_on_host(const wp_tensor *tensor)
{
    const weir_memory memory = weir_buffer_memory(tensor->info.view.buffer);
    if (memory == WEIR_MEMORY_FILE)
        return false;
    return tensor->info.device.type == WP_DL_CPU || memory == WEIR_MEMORY_PINNED ||
           memory == WEIR_MEMORY_PAGEABLE;
}

static const weir_tensor_info *info_of(PyObject *self)
{
    return &((wp_tensor *)self)->info;
}

static PyObject *get_dtype(PyObject *self, void *Py_UNUSED(closure))
{
    return wp_from_type(info_of(self)->shape.type, info_of(self)->lanes);
}

/* Where its rows do not fill bytes, the view of a packed tensor is of all bytes that it spans. */
bool wp_require_whole_bytes(const wp_tensor *tensor)
{
    const weir_tensor_info *info = &tensor->info;
    return !(info->flags & WEIR_TENSOR_PACKED) || wp_tensor_is_dense(tensor) ||
           info->view.rank > 1 ||
           wp_fail(PyExc_ValueError, "the elements of %R share bytes with others", tensor);
}

static PyObject *get_shape(PyObject *self, void *Py_UNUSED(closure))
{
    return wp_from_integers(info_of(self)->shape.dimensions, info_of(self)->shape.rank);
}

static PyObject *get_strides(PyObject *self, void *Py_UNUSED(closure))
{
    return wp_from_integers(info_of(self)->strides, info_of(self)->shape.rank);
}

static PyObject *get_rank(PyObject *self, void *Py_UNUSED(closure))
{
    return PyLong_FromUnsignedLong(info_of(self)->shape.rank);
}

static PyObject *get_size(PyObject *self, void *Py_UNUSED(closure))
{
    return PyLong_FromSize_t(wp_tensor_size((wp_tensor *)self));
}

static PyObject *get_device(PyObject *self, void *Py_UNUSED(closure))
{
    return Py_XNewRef((PyObject *)wp_device_of(weir_buffer_device(info_of(self)->view.buffer)));
}

static PyObject *get_memory(PyObject *self, void *Py_UNUSED(closure))
{
    static const char *const names[] = {[WEIR_MEMORY_DEVICE] = "device",
                                        [WEIR_MEMORY_PINNED] = "pinned",
                                        [WEIR_MEMORY_PAGEABLE] = "pageable",
                                        [WEIR_MEMORY_MANAGED] = "managed",
                                        [WEIR_MEMORY_FILE] = "file"};
    return PyUnicode_FromString(names[weir_buffer_memory(info_of(self)->view.buffer)]);
}

static PyObject *get_read_only(PyObject *self, void *Py_UNUSED(closure))
{
    return PyBool_FromLong(((wp_tensor *)self)->read_only);
}

static PyObject *get_packed(PyObject *self, void *Py_UNUSED(closure))
{
    return PyBool_FromLong(info_of(self)->flags & WEIR_TENSOR_PACKED);
}

static PyObject *get_address(PyObject *self, PyObject *Py_UNUSED(unused))
{
    const wp_tensor *tensor = (wp_tensor *)self;
    return wp_tensor_check(tensor) ? PyLong_FromVoidPtr(weir_tensor_address(tensor->handle)) : NULL;
}

static Py_ssize_t get_length(PyObject *self)
{
    if (info_of(self)->shape.rank > 0)
        return (Py_ssize_t)info_of(self)->shape.dimensions[0];
    PyErr_Format(PyExc_TypeError, "%R has no axes, and so no len()", self);
    return -1;
}

/* Otherwise Python would ask for the length. */
static int is_true(PyObject *Py_UNUSED(self))
{
    return 1;
}

static PyObject *is_contiguous(PyObject *self, PyObject *Py_UNUSED(unused))
{
    return PyBool_FromLong(wp_tensor_is_dense((wp_tensor *)self));
}

static PyObject *set_name(PyObject *self, PyObject *args)
{
    const char *name;
    return wp_none_if(PyArg_ParseTuple(args, "s:set_name", &name) &&
                      wp_check(weir_buffer_set_name(info_of(self)->view.buffer, name)));
}

static PyObject *get_label(PyObject *self, PyObject *Py_UNUSED(unused))
{
    /* Each import asks for it, and Py_BuildValue() is slow. */
    const weir_dlpack_device label = info_of(self)->device;
    return wp_from_integers((const int64_t[]){label.type, label.id}, 2);
}

/* Without it, numpy.asarray() would put the tensor itself in an array of objects. */
static PyObject *to_numpy(PyObject *self, PyObject *args, PyObject *kwargs)
{
    PyObject *dtype = Py_None;
    PyObject *copy = Py_None;
    if (!wp_parse(args, kwargs, "|OO:__array__", WP_KEYWORDS("dtype", "copy"), &dtype, &copy))
        return NULL;
    return PyObject_CallMethod(wp_frameworks, "to_numpy", "OOO", self, dtype, copy);
}

static PyObject *to_jax(PyObject *self, PyObject *Py_UNUSED(unused))
{
    return PyObject_CallMethod(wp_frameworks, "to_jax", "(O)", self);
}

static PyObject *query(PyObject *self, PyObject *Py_UNUSED(unused))
{
    return wp_query((wp_awaited){.tensor = ((wp_tensor *)self)->handle});
}

static PyObject *synchronize(PyObject *self, PyObject *args, PyObject *kwargs)
{
    return wp_synchronize((wp_awaited){.tensor = ((wp_tensor *)self)->handle}, args, kwargs);
}

static PyObject *represent(PyObject *self)
{
    PyObject *dtype = get_dtype(self, NULL);
    PyObject *shape = dtype ? get_shape(self, NULL) : NULL;
    const weir_buffer *buffer = info_of(self)->view.buffer;
    const bool pinned = weir_buffer_memory(buffer) == WEIR_MEMORY_PINNED;
    const char *where = weir_buffer_memory(buffer) == WEIR_MEMORY_FILE ? "in a file of" : "on";
    PyObject *text = shape ? PyUnicode_FromFormat("<weir.Tensor %U%R %s %s>", dtype, shape,
                                                  pinned ? "pinned for" : where,
                                                  weir_device_name(weir_buffer_device(buffer)))
                           : NULL;
    Py_XDECREF(dtype);
    Py_XDECREF(shape);
    return text;
}

static PyGetSetDef properties[] = {
    {"shape", get_shape, NULL, "The extent of each axis."},
    {"strides", get_strides, NULL, "The step along each axis, in elements."},
    {"ndim", get_rank, NULL, "The number of axes."},
    {"nbytes", get_size, NULL, "The bytes that a contiguous copy would take."},
    {"dtype", get_dtype, NULL, "The element type, by NumPy's and PyTorch's name: 'bfloat16'."},
    {"device", get_device, NULL, "The Device that has the memory, or has pinned it."},
    {"memory", get_memory, NULL, "'device', 'pinned', 'pageable', 'managed' or 'file'."},
    {"readonly", get_read_only, NULL, "Whether it is refused as a destination."},
    {"packed", get_packed, NULL, "Whether its elements are narrower than a byte, and share bytes."},
    {"T", wp_tensor_reverse_axes, NULL, "A view with the axes in reverse order."},
    {NULL},
};

static PyMethodDef methods[] = {
    {"__dlpack__", WP_FUNCTION(wp_tensor_export), METH_FASTCALL | METH_KEYWORDS,
     "__dlpack__($self, /, *, stream=None, max_version=None, dl_device=None, copy=None)"
     "\n--\n\n"
     "Export the tensor by the array API standard.\n\n"
     "The consumer's stream waits for all that weir has enqueued on the tensor or its\n"
     "views. The host waits only if it is the consumer."},
    {"__dlpack_device__", get_label, METH_NOARGS,
     "__dlpack_device__($self, /)\n--\n\nReturn DLPack's device type and id."},
    WP_METHOD("__array__", to_numpy,
              "__array__($self, /, dtype=None, copy=None)\n--\n\n"
              "Wait for a tensor in host memory, and return NumPy's view of it."),
    {"__jax_array__", to_jax, METH_NOARGS,
     "__jax_array__($self, /)\n--\n\nReturn a copy for jax.numpy.asarray()."},
    {"data_ptr", get_address, METH_NOARGS,
     "data_ptr($self, /)\n--\n\nReturn the address of the first element, or 0 if there is none."},
    {"is_contiguous", is_contiguous, METH_NOARGS,
     "is_contiguous($self, /)\n--\n\nReturn whether it is row-major, without gaps."},
    {"permute", wp_tensor_permute, METH_VARARGS,
     "permute($self, /, *axes)\n--\n\nReturn a view whose axis i is this one's axes[i]."},
    {"transpose", wp_tensor_transpose, METH_VARARGS,
     "transpose($self, first, second, /)\n--\n\nReturn a view with two axes swapped."},
    {"reshape", wp_tensor_reshape, METH_VARARGS,
     "reshape($self, /, *shape)\n--\n\n"
     "Return a view of another shape, in which one extent may be -1. It never copies."},
    {"view", wp_tensor_view, METH_O,
     "view($self, dtype, /)\n--\n\n"
     "Return a view of the bytes as another type. A change of size rescales the last axis."},
    {"set_name", set_name, METH_VARARGS,
     "set_name($self, name, /)\n--\n\nName the memory in errors, race reports and traces."},
    {"query", query, METH_NOARGS,
     "query($self, /)\n--\n\n"
     "Return whether weir's work on the tensor is done, or raise its failure."},
    WP_METHOD("synchronize", synchronize, WP_SYNCHRONIZE_DOC("weir's work on the tensor is done")),
    {NULL},
};

static const char documentation[] =
    "A strided array that keeps its memory alive, from from_dlpack(), empty(), pin() or a run.\n\n"
    "Work on it waits for its first values and for nothing else: order later uses yourself, with\n"
    "events. Indexing with integers, slices, None and ... gives a view.";

static PyType_Slot slots[] = {
    {Py_tp_doc, (void *)documentation}, {Py_tp_dealloc, destroy},           {Py_tp_repr, represent},
    {Py_tp_getset, properties},         {Py_tp_methods, methods},           {Py_nb_bool, is_true},
    {Py_mp_length, get_length},         {Py_mp_subscript, wp_tensor_index}, {0},
};

wp_class wp_tensor_class = {{"weir.Tensor", sizeof(wp_tensor), 0,
                             WP_TYPE_FLAGS | Py_TPFLAGS_DISALLOW_INSTANTIATION, slots}};
