#include "bindings/python/borrow.h"

#include "bindings/python/dlpack.h"
#include "bindings/python/proxy.h"

/* The attributes that each call looks up. */
enum {
    TABLE,
    PROTOCOL,
    FLAGS,
    LOCATE,
    CURRENT_STREAM,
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
                                             [CURRENT_STREAM] = "current_stream",
                                             [NOTE_WORK] = "note_work",
                                             [OWNER_OF] = "owner_of"};
    return wp_intern(texts, NAMES, names) && wp_torch_prepare();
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

static uintptr_t address_of(const weir_buffer *buffer)
{
    void *host = weir_buffer_host_address(buffer);
    return (uintptr_t)(host ? host : weir_buffer_device_address(buffer));
}

static bool require_within(const weir_buffer *buffer, wp_storage_range storage)
{
    const size_t offset = address_of(buffer) - storage.address;
    const size_t size = weir_buffer_size(buffer);
    return size == 0 || (offset < storage.size && size <= storage.size - offset) ||
           wp_fail(PyExc_BufferError,
                   "the tensor's storage has been freed, resized or moved by PyTorch");
}

bool wp_tensor_check_again(const wp_tensor *tensor, wp_seen_storage *seen)
{
    if (!tensor->torch.storage)
        return true;
    if (tensor->torch.storage != seen->storage &&
        !wp_torch_find_storage(tensor->torch, &seen->range))
        return false;
    seen->storage = tensor->torch.storage;
    return require_within(tensor->info.view.buffer, seen->range);
}

bool wp_tensor_check(const wp_tensor *tensor)
{
    return wp_tensor_check_again(tensor, &(wp_seen_storage){0});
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

/* Owns `original`, also if it fails. The host waits for the tensor, until a stream is found. */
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
                                 require_within(tensor->info.view.buffer, given->storage)))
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

/* weir knows pinned memory under the CPU's label only if a GPU is open to be given. */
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

static wp_device *device_of(const wp_tensor *tensor)
{
    return wp_device_of(weir_buffer_device(tensor->info.view.buffer));
}

static bool find_table_stream(const wp_tensor *tensor, weir_stream **out_stream)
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
    if (!find_table_stream(tensor, &tensor->producer))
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

/* Calls __dlpack__, which is told of `stream` unless that is NULL. */
static PyObject *ask_for_capsule(PyObject *owner, weir_stream *stream)
{
    const weir_dlpack_version version = weir_dlpack_current_version();
    int64_t number = 0;
    if (stream && !wp_check(weir_stream_to_dlpack(stream, &number)))
        return NULL;
    return PyObject_CallMethod(owner, "export", "N(II)",
                               stream ? PyLong_FromLongLong(number) : Py_NewRef(Py_None),
                               version.major, version.minor);
}

/* Gives the stream to tell a producer on a GPU of: its own if we know that, which costs no wait. */
static weir_stream *choose_stream(PyObject *owner, wp_device *device, const wp_stream *offered,
                                  bool *out_is_its_own)
{
    PyObject *current = PyObject_CallMethodObjArgs(owner, names[CURRENT_STREAM], NULL);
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

static wp_tensor *import_by_protocol(const foreign_tensor *given, weir_stream *stream,
                                     bool freed_in_order)
{
    weir_dlpack original;
    PyObject *capsule = ask_for_capsule(given->owner, stream);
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
        device ? choose_stream(given->owner, device, given->offered, &is_its_own) : NULL;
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

static weir_status record_first_values(wp_tensor *tensor)
{
    const weir_shared_tensor shared = {tensor->handle, NULL, WEIR_SHARING_NEW};
    const weir_status status =
        weir_stream_enqueue_shared(tensor->producer, &shared, 1, NULL, NULL, NULL);
    weir_stream_release(tensor->producer);
    tensor->producer = NULL;
    return status;
}

static bool hold_bytes(wp_tensor *tensor)
{
    PyObject *holder = wp_torch_hold_bytes(tensor->torch);
    if (!holder)
        return false;
    tensor->may_be_resized = holder == Py_None;
    if (holder != Py_None)
        wp_proxy_hold(tensor->proxy, holder);
    return wp_drop(holder);
}

bool wp_adopt(wp_tensor *tensor)
{
    if (!tensor->is_plain)
        return wp_tensor_check(tensor);
    tensor->is_plain = false;
    tensor->sharing = WEIR_SHARING_NONE;
    return (!tensor->torch.tensor || (wp_torch_detach(&tensor->torch) && hold_bytes(tensor))) &&
           (!tensor->producer || WP_CALL(record_first_values(tensor)));
}

wp_tensor *wp_import(PyObject *object)
{
    wp_tensor *tensor = wp_borrow(object, NULL);
    if (tensor && !wp_adopt(tensor))
        Py_CLEAR(tensor);
    return tensor;
}

/* It has first values too, for those who take it out of its Pages. */
bool wp_keep_plain(wp_tensor *tensor)
{
    const weir_sharing sharing = tensor->sharing;
    if (!wp_adopt(tensor))
        return false;
    tensor->sharing = sharing;
    tensor->is_plain = tensor->is_kept = sharing != WEIR_SHARING_NONE;
    return true;
}

bool wp_find_producer(const wp_tensor *tensor, const wp_stream *offered, weir_stream **out_stream)
{
    *out_stream = weir_stream_retain(tensor->producer);
    if (!tensor->is_kept)
        return true;
    if (tensor->table)
        return find_table_stream(tensor, out_stream);
    if (!tensor->owner || wp_tensor_is_on_host(tensor))
        return true;
    bool is_its_own;
    wp_device *device = device_of(tensor);
    if (!device || !(*out_stream = choose_stream(tensor->owner, device, offered, &is_its_own)))
        return false;
    if (is_its_own)
        return true;
    /* Only __dlpack__ makes a stream wait for a library whose own stream is unknown. */
    return wp_drop(ask_for_capsule(tensor->owner, *out_stream));
}
