#include "bindings/python/borrow.h"

#include "bindings/python/dlpack.h"
#include "bindings/python/producer.h"
#include "bindings/python/proxy.h"

/* The attributes that each call looks up. */
enum {
    TABLE,
    PROTOCOL,
    FLAGS,
    LOCATE,
    NOTE_WORK,
    OWNER_OF,
    NAMES
};

/* A tensor of another library, while it is being borrowed. */
typedef struct foreign_tensor {
    PyObject *object;
    const wp_stream *offered;
    bool for_work;
    wp_torch_tensor torch;
    wp_storage_range storage;
    PyObject *owner; /* NULL for a capsule, and for PyTorch if its table has given the tensor. */
    long flags;
    const weir_dlpack_type *type; /* What its integers stand for, or NULL. */
} foreign_tensor;

static PyObject *names[NAMES];

bool wp_borrow_prepare(void)
{
    static const char *const texts[NAMES] = {[TABLE] = "__dlpack_c_exchange_api__",
                                             [PROTOCOL] = "__dlpack__",
                                             [FLAGS] = "flags",
                                             [LOCATE] = "locate",
                                             [NOTE_WORK] = "note_work",
                                             [OWNER_OF] = "owner_of"};
    return wp_intern(texts, NAMES, names) && wp_producer_prepare() && wp_torch_prepare();
}

bool wp_is_tensor_like(PyObject *object)
{
    return wp_is(object, &wp_tensor_class) || wp_torch_is_tensor(object) ||
           PyCapsule_CheckExact(object) || PyObject_HasAttr(object, names[PROTOCOL]);
}

bool wp_require_tensor_like(PyObject *object)
{
    return wp_is_tensor_like(object) ||
           wp_fail(PyExc_TypeError, "expected a tensor with __dlpack__, not %R", Py_TYPE(object));
}

static bool is_host_label(weir_dlpack_device label)
{
    return label.type == WP_DL_CPU || label.type == WP_DL_CUDA_HOST ||
           label.type == WP_DL_ROCM_HOST;
}

static bool open_capsule(PyObject *capsule, weir_dlpack *out_managed)
{
    *out_managed = (weir_dlpack){0};
    if (PyCapsule_IsValid(capsule, WP_DL_VERSIONED_CAPSULE)) {
        out_managed->versioned = PyCapsule_GetPointer(capsule, WP_DL_VERSIONED_CAPSULE);
        return PyCapsule_SetName(capsule, WP_DL_USED(WP_DL_VERSIONED_CAPSULE)) == 0;
    }
    if (PyCapsule_IsValid(capsule, WP_DL_LEGACY_CAPSULE)) {
        out_managed->legacy = PyCapsule_GetPointer(capsule, WP_DL_LEGACY_CAPSULE);
        return PyCapsule_SetName(capsule, WP_DL_USED(WP_DL_LEGACY_CAPSULE)) == 0;
    }
    return wp_fail(PyExc_BufferError, "%R is not a DLPack capsule that is unused", capsule);
}

/* Owns `original`, also if it fails. It is the host that will wait for work on the tensor, unless
 * the caller then finds a stream of the tensor's library that can. */
static wp_tensor *import(const foreign_tensor *given, weir_dlpack original, bool freed_in_order)
{
    PyObject *holder = given->flags & WP_OWNER_KEEPS_BYTES ? given->owner : NULL;
    if (given->torch.storage)
        holder = given->torch.storage;
    const wp_keeper otherwise = holder ? WP_KEPT_BY_OBJECT : WP_KEPT_BY_STRUCT;
    wp_tensor *tensor =
        wp_proxy_import(original, freed_in_order ? WP_KEPT_BY_STREAM : otherwise, holder);
    if (!tensor)
        return NULL;
    const bool immutable = given->flags & WP_OWNER_IMMUTABLE;
    tensor->torch = wp_torch_retain(given->torch);
    tensor->owner = Py_XNewRef(given->owner);
    tensor->owner_flags = given->flags;
    tensor->read_only |= immutable;
    tensor->is_plain = true;
    tensor->sharing = immutable ? WEIR_SHARING_NONE : WEIR_SHARING_HOST;
    if (given->torch.tensor && !(wp_torch_require_values(given->torch, tensor->info.shape.type) &&
                                 wp_torch_require_within(tensor->info.view.buffer, given->storage)))
        Py_CLEAR(tensor);
    return tensor;
}

/* Tells the library that its current stream, `native`, will wait for work on the tensor. */
static bool announce_work(const foreign_tensor *given, int32_t index, void *native,
                          bool *out_freed_in_order)
{
    *out_freed_in_order = false;
    if (!given->for_work)
        return true;
    if (given->torch.tensor)
        return wp_torch_free_in_order(given->torch, index, native, out_freed_in_order);
    return wp_drop(PyObject_CallMethodObjArgs(given->owner, names[NOTE_WORK], NULL));
}

/* PyTorch labels pinned memory as the CPU's. weir can tell that it is pinned only by asking a GPU,
 * so one has to be open. */
static bool open_gpu_if_pinned(const foreign_tensor *given)
{
    bool may_be_pinned = true;
    if (wp_any_gpu_is_open())
        return true;
    if (given->torch.tensor && !wp_torch_may_have_pinned(&may_be_pinned))
        return false;
    if (!may_be_pinned)
        return true;
    PyObject *name = PyObject_CallMethod(wp_frameworks, "pinning_device", "(O)", given->object);
    wp_device *device;
    if (name && name != Py_None && !wp_to_device(name, &device) &&
        PyErr_ExceptionMatches(PyExc_RuntimeError))
        PyErr_Clear(); /* Without that backend, it is ordinary memory to us. */
    Py_XDECREF(name);
    return !PyErr_Occurred();
}

/* Gives NULL, with no exception, if the type has no table of our major version. */
static const wp_dl_table *find_table(PyObject *object)
{
    PyObject *capsule = PyObject_GetAttr((PyObject *)Py_TYPE(object), names[TABLE]);
    const wp_dl_table *table = capsule ? PyCapsule_GetPointer(capsule, WP_DL_TABLE_CAPSULE) : NULL;
    Py_XDECREF(capsule);
    PyErr_Clear();
    while (table && table->version.major != weir_dlpack_current_version().major)
        table = table->previous;
    return table;
}

static wp_tensor *take_from_host(const foreign_tensor *given, const wp_dl_table *table,
                                 weir_dlpack original)
{
    if (!open_gpu_if_pinned(given)) {
        wp_delete_struct(original);
        return NULL;
    }
    wp_tensor *tensor = import(given, original, false);
    if (!tensor)
        return NULL;
    tensor->table = table;
    if (!wp_find_table_stream(tensor, &tensor->producer))
        Py_CLEAR(tensor);
    return tensor;
}

static wp_tensor *take_from_gpu(const foreign_tensor *given, const wp_dl_table *table,
                                weir_dlpack original)
{
    const weir_dlpack_device label = original.versioned->tensor.device;
    wp_device *device = wp_device_of_label(label);
    bool freed_in_order;
    void *native;
    if (!device || table->current_stream(label.type, label.id, &native) != 0 ||
        !announce_work(given, label.id, native, &freed_in_order)) {
        wp_delete_struct(original);
        return NULL;
    }
    wp_tensor *tensor = import(given, original, freed_in_order);
    if (!tensor)
        return NULL;
    tensor->table = table;
    if (tensor->sharing == WEIR_SHARING_HOST)
        tensor->sharing = WEIR_SHARING_STREAM;
    if (!(tensor->producer = wp_native_stream(device, native)))
        Py_CLEAR(tensor);
    return tensor;
}

static wp_tensor *import_by_protocol(const foreign_tensor *given, weir_stream *stream,
                                     bool freed_in_order)
{
    weir_dlpack original;
    PyObject *capsule = wp_ask_for_capsule(given->owner, stream);
    const bool opened = capsule && open_capsule(capsule, &original);
    Py_XDECREF(capsule);
    if (opened && given->type)
        (original.versioned ? &original.versioned->tensor : &original.legacy->tensor)->type =
            *given->type;
    return opened ? import(given, original, freed_in_order) : NULL;
}

static wp_tensor *borrow_from_gpu(const foreign_tensor *given, weir_dlpack_device label)
{
    wp_device *device = wp_device_of_label(label);
    bool is_its_own;
    bool freed_in_order = false;
    weir_stream *stream =
        device ? wp_choose_producer_stream(given->owner, device, given->offered, &is_its_own)
               : NULL;
    if (!stream)
        return NULL;
    wp_tensor *tensor =
        !is_its_own || announce_work(given, label.id, weir_stream_native(stream), &freed_in_order)
            ? import_by_protocol(given, stream, freed_in_order)
            : NULL;
    if (!tensor) {
        WP_RELEASE(weir_stream_release(stream));
        return NULL;
    }
    tensor->producer = stream;
    if (is_its_own)
        tensor->sharing = WEIR_SHARING_STREAM;
    return tensor;
}

static wp_tensor *borrow_by_protocol(const foreign_tensor *given)
{
    weir_dlpack_device label;
    PyObject *found = PyObject_CallMethodObjArgs(given->owner, names[LOCATE], NULL);
    const bool located = found && PyArg_ParseTuple(found, "ii", &label.type, &label.id);
    Py_XDECREF(found);
    if (!located)
        return NULL;
    if (is_host_label(label))
        return label.type == WP_DL_CPU || open_gpu_if_pinned(given)
                   ? import_by_protocol(given, NULL, false)
                   : NULL;
    return borrow_from_gpu(given, label);
}

static bool find_owner(foreign_tensor *given)
{
    given->owner = PyObject_CallMethodObjArgs(wp_owners, names[OWNER_OF], given->object, NULL);
    PyObject *flags = given->owner ? PyObject_GetAttr(given->owner, names[FLAGS]) : NULL;
    given->flags = flags ? PyLong_AsLong(flags) : 0;
    Py_XDECREF(flags);
    return flags != NULL;
}

static wp_tensor *borrow_object(foreign_tensor *given)
{
    if (!wp_torch_open(given->object, &given->torch, &given->storage) ||
        (!given->torch.tensor && !find_owner(given)))
        return NULL;
    const wp_dl_table *table = find_table(given->object);
    weir_dlpack managed = {0};
    if (table && table->export_tensor(given->object, &managed.versioned) == 0 && managed.versioned)
        return is_host_label(managed.versioned->tensor.device)
                   ? take_from_host(given, table, managed)
                   : take_from_gpu(given, table, managed);
    PyErr_Clear(); /* The protocol raises what the standard asks for. */
    return given->owner || find_owner(given) ? borrow_by_protocol(given) : NULL;
}

static wp_tensor *borrow(foreign_tensor given);

/* NumPy refuses to export the types that ml_dtypes adds to it, such as bfloat16, but exports their
 * bits. For anything else this keeps the exception that is set. */
static wp_tensor *borrow_bits(const foreign_tensor *refused)
{
    PyObject *kind;
    PyObject *value;
    PyObject *traceback;
    PyErr_Fetch(&kind, &value, &traceback);
    PyObject *found = PyObject_CallMethod(wp_frameworks, "numpy_bits", "(O)", refused->object);
    if (found == Py_None) {
        Py_DECREF(found);
        PyErr_Restore(kind, value, traceback);
        return NULL;
    }
    Py_XDECREF(kind);
    Py_XDECREF(value);
    Py_XDECREF(traceback);
    weir_tensor_info element;
    weir_dlpack_type type;
    foreign_tensor bits = {NULL, refused->offered, refused->for_work, .type = &type};
    const bool known = found &&
                       PyArg_ParseTuple(found, "OO&", &bits.object, wp_to_type, &element) &&
                       wp_check(weir_type_to_dlpack(element.shape.type, &type));
    wp_tensor *tensor = known ? borrow(bits) : NULL;
    Py_XDECREF(found);
    return tensor;
}

static wp_tensor *borrow(foreign_tensor given)
{
    weir_dlpack original;
    if (wp_is(given.object, &wp_tensor_class))
        return (wp_tensor *)Py_NewRef(given.object);
    if (PyCapsule_CheckExact(given.object))
        return open_capsule(given.object, &original) ? import(&given, original, false) : NULL;
    wp_tensor *tensor = borrow_object(&given);
    wp_torch_release(given.torch);
    Py_XDECREF(given.owner);
    return !tensor && PyErr_ExceptionMatches(PyExc_BufferError) ? borrow_bits(&given) : tensor;
}

wp_tensor *wp_borrow(PyObject *object, const wp_stream *offered)
{
    return borrow((foreign_tensor){object, offered});
}

wp_tensor *wp_borrow_for_work(PyObject *object, const wp_stream *offered)
{
    return borrow((foreign_tensor){object, offered, .for_work = true});
}
