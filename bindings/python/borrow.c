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
    FREES_IN_ORDER,
    KEEP,
    CHECK,
    NOTE_WRITE,
    NAMES
};

/* A tensor of another library, while it is being borrowed. */
typedef struct request {
    PyObject *object;
    const wp_stream *offered;
    bool for_work;
    PyObject *owner;
    long flags;
} request;

static PyObject *names[NAMES];
static PyObject *owner_of;

bool wp_borrow_prepare(void)
{
    static const char *const texts[NAMES] = {[TABLE] = "__dlpack_c_exchange_api__",
                                             [PROTOCOL] = "__dlpack__",
                                             [FLAGS] = "flags",
                                             [LOCATE] = "locate",
                                             [CURRENT_STREAM] = "current_stream",
                                             [FREES_IN_ORDER] = "frees_in_order",
                                             [KEEP] = "keep",
                                             [CHECK] = "check",
                                             [NOTE_WRITE] = "note_write"};
    for (size_t i = 0; i < NAMES; i++)
        if (!(names[i] = PyUnicode_InternFromString(texts[i])))
            return false;
    PyObject *module = PyImport_ImportModule("weir._owners");
    owner_of = module ? PyObject_GetAttrString(module, "owner_of") : NULL;
    Py_XDECREF(module);
    return owner_of != NULL;
}

bool wp_is_tensor_like(PyObject *object)
{
    return wp_is(object, &wp_tensor_class) || PyCapsule_CheckExact(object) ||
           PyObject_HasAttr(object, names[PROTOCOL]);
}

bool wp_require_tensor_like(PyObject *object)
{
    return wp_is_tensor_like(object) ||
           wp_fail(PyExc_TypeError, "expected a tensor with __dlpack__, not %R", Py_TYPE(object));
}

/* Calls a method of the owner, if there is one, and drops the result. */
static bool tell_owner(PyObject *owner, size_t method, PyObject *first, PyObject *second)
{
    if (!owner)
        return true;
    PyObject *result = PyObject_CallMethodObjArgs(owner, names[method], first, second, NULL);
    Py_XDECREF(result);
    return result != NULL;
}

bool wp_tensor_check(const wp_tensor *tensor)
{
    const weir_buffer *buffer = tensor->info.view.buffer;
    if (!tensor->owner || weir_buffer_size(buffer) == 0)
        return true;
    void *host = weir_buffer_host_address(buffer);
    PyObject *address = PyLong_FromVoidPtr(host ? host : weir_buffer_device_address(buffer));
    PyObject *size = address ? PyLong_FromSize_t(weir_buffer_size(buffer)) : NULL;
    const bool intact = size && tell_owner(tensor->owner, CHECK, address, size);
    Py_XDECREF(address);
    Py_XDECREF(size);
    return intact;
}

bool wp_tensor_note_write(const wp_tensor *tensor)
{
    return tell_owner(tensor->owner, NOTE_WRITE, NULL, NULL);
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
static wp_tensor *import(const request *asked, weir_dlpack original, bool freed_in_order)
{
    const wp_keeper keeper = freed_in_order                        ? WP_KEPT_BY_STREAM
                             : asked->flags & WP_OWNER_KEEPS_BYTES ? WP_KEPT_BY_OWNER
                                                                   : WP_KEPT_BY_STRUCT;
    wp_tensor *tensor = wp_proxy_import(original, keeper, asked->owner);
    if (!tensor)
        return NULL;
    const bool immutable = asked->flags & WP_OWNER_IMMUTABLE;
    tensor->owner = Py_XNewRef(asked->owner);
    tensor->owner_flags = asked->flags;
    tensor->read_only |= immutable;
    tensor->is_plain = true;
    tensor->sharing = immutable ? WEIR_SHARING_NONE : WEIR_SHARING_HOST;
    return tensor;
}

static bool ask_frees_in_order(const request *asked, void *native, bool *out_answer)
{
    *out_answer = false;
    if (!asked->for_work)
        return true;
    PyObject *handle = PyLong_FromVoidPtr(native);
    PyObject *answer =
        handle ? PyObject_CallMethodObjArgs(asked->owner, names[FREES_IN_ORDER], handle, NULL)
               : NULL;
    *out_answer = answer == Py_True;
    Py_XDECREF(handle);
    Py_XDECREF(answer);
    return answer != NULL;
}

/* weir knows pinned memory under the CPU's label only if a GPU is open to be asked. */
static bool open_gpu_if_pinned(PyObject *object)
{
    if (wp_any_gpu_is_open())
        return true;
    PyObject *name = PyObject_CallMethod(wp_frameworks, "pinning_device", "(O)", object);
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

static wp_tensor *borrow_by_table(const request *asked, const wp_dl_table *table,
                                  struct DLManagedTensorVersioned *managed)
{
    const weir_dlpack original = {.versioned = managed};
    const weir_dlpack_device label = managed->tensor.device;
    bool freed_in_order = false;
    void *native;
    if (is_host_label(label) ? !open_gpu_if_pinned(asked->object)
                             : !wp_device_of_label(label) ||
                                   table->current_stream(label.type, label.id, &native) != 0 ||
                                   !ask_frees_in_order(asked, native, &freed_in_order)) {
        wp_delete_struct(original);
        return NULL;
    }
    wp_tensor *tensor = import(asked, original, freed_in_order);
    if (!tensor)
        return NULL;
    tensor->table = table;
    if (!find_table_stream(tensor, &tensor->producer))
        Py_CLEAR(tensor);
    else if (tensor->producer && !wp_tensor_is_on_host(tensor) &&
             tensor->sharing == WEIR_SHARING_HOST)
        tensor->sharing = WEIR_SHARING_STREAM;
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

static wp_tensor *import_by_protocol(const request *asked, weir_stream *stream, bool freed_in_order)
{
    weir_dlpack original;
    PyObject *capsule = ask_for_capsule(asked->owner, stream);
    const bool opened = capsule && open_capsule(capsule, &original);
    Py_XDECREF(capsule);
    return opened ? import(asked, original, freed_in_order) : NULL;
}

static wp_tensor *borrow_from_gpu(const request *asked, wp_device *device)
{
    bool is_its_own;
    bool freed_in_order = false;
    weir_stream *stream = choose_stream(asked->owner, device, asked->offered, &is_its_own);
    if (!stream)
        return NULL;
    wp_tensor *tensor =
        !is_its_own || ask_frees_in_order(asked, weir_stream_native(stream), &freed_in_order)
            ? import_by_protocol(asked, stream, freed_in_order)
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

static wp_tensor *borrow_by_protocol(const request *asked)
{
    weir_dlpack_device label;
    PyObject *found = PyObject_CallMethodObjArgs(asked->owner, names[LOCATE], NULL);
    const bool located = found && PyArg_ParseTuple(found, "ii", &label.type, &label.id);
    Py_XDECREF(found);
    if (!located)
        return NULL;
    if (is_host_label(label))
        return label.type == WP_DL_CPU || open_gpu_if_pinned(asked->object)
                   ? import_by_protocol(asked, NULL, false)
                   : NULL;
    wp_device *device = wp_device_of_label(label);
    return device ? borrow_from_gpu(asked, device) : NULL;
}

static wp_tensor *borrow_from_owner(request *asked)
{
    PyObject *flags = PyObject_GetAttr(asked->owner, names[FLAGS]);
    if (!flags)
        return NULL;
    asked->flags = PyLong_AsLong(flags);
    Py_DECREF(flags);
    const wp_dl_table *table = find_table(asked->object);
    struct DLManagedTensorVersioned *managed = NULL;
    if (table && table->export_tensor(asked->object, &managed) == 0 && managed)
        return borrow_by_table(asked, table, managed);
    PyErr_Clear(); /* The protocol raises what the standard asks for. */
    return borrow_by_protocol(asked);
}

static wp_tensor *borrow(request asked)
{
    weir_dlpack original;
    if (wp_is(asked.object, &wp_tensor_class))
        return (wp_tensor *)Py_NewRef(asked.object);
    if (PyCapsule_CheckExact(asked.object))
        return open_capsule(asked.object, &original) ? import(&asked, original, false) : NULL;
    asked.owner = PyObject_CallFunctionObjArgs(owner_of, asked.object, NULL);
    wp_tensor *tensor = asked.owner ? borrow_from_owner(&asked) : NULL;
    Py_XDECREF(asked.owner);
    return tensor;
}

wp_tensor *wp_borrow(PyObject *object, const wp_stream *offered)
{
    return borrow((request){object, offered});
}

wp_tensor *wp_borrow_for_work(PyObject *object, const wp_stream *offered)
{
    return borrow((request){object, offered, .for_work = true});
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

bool wp_adopt(wp_tensor *tensor)
{
    if (!tensor->is_plain)
        return wp_tensor_check(tensor);
    tensor->is_plain = false;
    tensor->sharing = WEIR_SHARING_NONE;
    return tell_owner(tensor->owner, KEEP, NULL, NULL) && wp_tensor_check(tensor) &&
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
    if (!tensor->is_kept || !tensor->owner)
        return true;
    if (tensor->table)
        return find_table_stream(tensor, out_stream);
    if (wp_tensor_is_on_host(tensor))
        return true;
    bool is_its_own;
    wp_device *device = device_of(tensor);
    if (!device || !(*out_stream = choose_stream(tensor->owner, device, offered, &is_its_own)))
        return false;
    if (is_its_own)
        return true;
    /* Only __dlpack__ makes a stream wait for a library whose own stream is unknown. */
    PyObject *capsule = ask_for_capsule(tensor->owner, *out_stream);
    Py_XDECREF(capsule);
    return capsule != NULL;
}
