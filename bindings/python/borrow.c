#include "bindings/python/borrow.h"

#include "bindings/python/dlpack.h"

enum {
    IMMUTABLE = -1 /* As in weir._frameworks. */
};

/* Stands for a producer's struct, whose deleter may need the GIL, with a deleter that does not. */
typedef struct proxy {
    wp_chore chore;
    weir_dlpack original;
    struct DLManagedTensorVersioned managed;
} proxy;

static PyObject *table_name;
static PyObject *protocol_name;
static PyObject *lazy_bit_names[2];

bool wp_borrow_prepare(void)
{
    return (table_name = PyUnicode_InternFromString("__dlpack_c_exchange_api__")) &&
           (protocol_name = PyUnicode_InternFromString("__dlpack__")) &&
           (lazy_bit_names[0] = PyUnicode_InternFromString("is_conj")) &&
           (lazy_bit_names[1] = PyUnicode_InternFromString("is_neg"));
}

bool wp_is_tensor_like(PyObject *object)
{
    return PyCapsule_CheckExact(object) || PyObject_HasAttr(object, protocol_name);
}

bool wp_require_tensor_like(PyObject *object)
{
    return wp_is_tensor_like(object) ||
           wp_fail(PyExc_TypeError, "expected a tensor with __dlpack__, not %R", Py_TYPE(object));
}

static void give_back(wp_chore *chore)
{
    wp_dl_delete(((proxy *)chore)->original);
    free(chore);
}

static void delete_later(struct DLManagedTensorVersioned *managed)
{
    wp_postpone(managed->context);
}

/* Owns `original`, also if it fails. */
static wp_tensor *import(weir_dlpack original)
{
    proxy *stand_in = wp_allocate(1, sizeof *stand_in);
    if (!stand_in) {
        wp_dl_delete(original);
        return NULL;
    }
    *stand_in = (proxy){{.run = give_back}, original, {{1, 0}, stand_in, delete_later}};
    struct DLManagedTensorVersioned *managed = &stand_in->managed;
    if (original.legacy) {
        managed->tensor = original.legacy->tensor;
    } else if (original.versioned) {
        managed->version = original.versioned->version;
        if (managed->version.major == weir_dlpack_current_version().major) {
            managed->flags = original.versioned->flags;
            managed->tensor = original.versioned->tensor;
        }
    }
    const weir_import_options options = {sizeof options, .flags = WEIR_IMPORT_QUICK_DELETER};
    weir_tensor *handle;
    if (!WP_EXCHANGE(weir_tensor_import((weir_dlpack){.versioned = managed}, &options, &handle)))
        return NULL;
    wp_tensor *tensor = wp_tensor_from_handle(handle);
    if (tensor)
        tensor->loan = WP_LOAN_HOST;
    return tensor;
}

static wp_tensor *import_capsule(PyObject *capsule)
{
    weir_dlpack managed = {0};
    if (PyCapsule_IsValid(capsule, WP_DL_VERSIONED_CAPSULE)) {
        managed.versioned = PyCapsule_GetPointer(capsule, WP_DL_VERSIONED_CAPSULE);
        PyCapsule_SetName(capsule, WP_DL_USED(WP_DL_VERSIONED_CAPSULE));
    } else if (PyCapsule_IsValid(capsule, WP_DL_LEGACY_CAPSULE)) {
        managed.legacy = PyCapsule_GetPointer(capsule, WP_DL_LEGACY_CAPSULE);
        PyCapsule_SetName(capsule, WP_DL_USED(WP_DL_LEGACY_CAPSULE));
    } else {
        PyErr_Format(PyExc_BufferError, "%R is not a DLPack capsule that is unused", capsule);
        return NULL;
    }
    return import(managed);
}

/* PyTorch conjugates and negates lazily, and DLPack would hand over the values from before. */
static bool has_its_values(PyObject *object)
{
    for (size_t i = 0; i < WP_COUNT(lazy_bit_names); i++) {
        if (!PyObject_HasAttr((PyObject *)Py_TYPE(object), lazy_bit_names[i]))
            continue;
        PyObject *answer = PyObject_CallMethodObjArgs(object, lazy_bit_names[i], NULL);
        const bool lazy = answer == Py_True;
        Py_XDECREF(answer);
        if (!answer)
            return false;
        if (lazy)
            return wp_fail(PyExc_BufferError,
                           "the tensor's %U() is true; take resolve_conj().resolve_neg()",
                           lazy_bit_names[i]);
    }
    return true;
}

/* Gives NULL, with no exception, if the type has no table of our major version. */
static const wp_dl_table *find_table(PyObject *object)
{
    PyObject *capsule = PyObject_GetAttr((PyObject *)Py_TYPE(object), table_name);
    const wp_dl_table *table = capsule ? PyCapsule_GetPointer(capsule, WP_DL_TABLE_CAPSULE) : NULL;
    Py_XDECREF(capsule);
    PyErr_Clear();
    while (table && table->version.major != weir_dlpack_current_version().major)
        table = table->previous;
    return table;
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

static bool follow_table(wp_tensor *tensor, const wp_dl_table *table)
{
    wp_device *device = wp_device_of(weir_buffer_device(tensor->info.view.buffer));
    weir_dlpack_device label;
    void *native;
    if (!device || device->is_host)
        return device != NULL;
    if (!wp_check(weir_device_to_dlpack(device->handle, WEIR_MEMORY_DEVICE, &label)) ||
        table->current_stream(label.type, label.id, &native) != 0)
        return false;
    if (!wp_tensor_is_on_host(tensor))
        tensor->loan = WP_LOAN_STREAM;
    return (tensor->producer = wp_native_stream(device, native)) != NULL;
}

static wp_tensor *borrow_by_table(PyObject *object, const wp_dl_table *table,
                                  struct DLManagedTensorVersioned *managed)
{
    const weir_dlpack original = {.versioned = managed};
    if (managed->tensor.device.type == WP_DL_CPU && !open_gpu_if_pinned(object)) {
        wp_dl_delete(original);
        return NULL;
    }
    wp_tensor *tensor = import(original);
    if (tensor && !follow_table(tensor, table))
        Py_CLEAR(tensor);
    return tensor;
}

/* Calls __dlpack__, which is told of `stream` unless that is NULL. */
static wp_tensor *ask_for_capsule(PyObject *object, weir_stream *stream)
{
    const weir_dlpack_version version = weir_dlpack_current_version();
    int64_t number = 0;
    if (stream && !wp_check(weir_stream_to_dlpack(stream, &number)))
        return NULL;
    PyObject *capsule = PyObject_CallMethod(
        wp_frameworks, "export", "ON(II)", object,
        stream ? PyLong_FromLongLong(number) : Py_NewRef(Py_None), version.major, version.minor);
    wp_tensor *tensor = capsule ? import_capsule(capsule) : NULL;
    Py_XDECREF(capsule);
    return tensor;
}

/* Gives the stream to tell a producer on a GPU of: its own if we know that, which costs no wait. */
static weir_stream *choose_stream(wp_device *device, PyObject *current, const wp_stream *offered)
{
    int64_t native = IMMUTABLE;
    weir_stream *stream;
    if (current != Py_None && !wp_to_integer(current, &native))
        return NULL;
    if (native != IMMUTABLE)
        return wp_native_stream(device, (void *)(uintptr_t)native);
    if (offered && offered->device == device)
        return weir_stream_retain(offered->handle);
    return WP_CALL(weir_device_external_stream(device->handle, &stream)) ? stream : NULL;
}

static wp_tensor *borrow_from(PyObject *object, weir_dlpack_device label, PyObject *current,
                              const wp_stream *offered)
{
    const bool on_host =
        label.type == WP_DL_CPU || label.type == WP_DL_CUDA_HOST || label.type == WP_DL_ROCM_HOST;
    wp_device *device = on_host ? NULL : wp_device_of_label(label);
    weir_stream *stream = device ? choose_stream(device, current, offered) : NULL;
    if (on_host ? label.type != WP_DL_CPU && !open_gpu_if_pinned(object) : !stream)
        return NULL;
    wp_tensor *tensor = ask_for_capsule(object, stream);
    if (!tensor) {
        WP_RELEASE(weir_stream_release(stream));
        return NULL;
    }
    tensor->producer = stream;
    if (current != Py_None && PyLong_AsLongLong(current) == IMMUTABLE)
        tensor->loan = WP_LOAN_IMMUTABLE;
    else if (current != Py_None && stream)
        tensor->loan = WP_LOAN_STREAM;
    return tensor;
}

static wp_tensor *borrow_by_protocol(PyObject *object, const wp_stream *offered)
{
    PyObject *found = PyObject_CallMethod(wp_frameworks, "locate", "(O)", object);
    weir_dlpack_device label;
    PyObject *current;
    wp_tensor *tensor = found && PyArg_ParseTuple(found, "iiO", &label.type, &label.id, &current)
                            ? borrow_from(object, label, current, offered)
                            : NULL;
    Py_XDECREF(found);
    return tensor;
}

wp_tensor *wp_borrow(PyObject *object, const wp_stream *offered)
{
    if (wp_is(object, &wp_tensor_class))
        return (wp_tensor *)Py_NewRef(object);
    if (PyCapsule_CheckExact(object))
        return import_capsule(object);
    if (!has_its_values(object))
        return NULL;
    const wp_dl_table *table = find_table(object);
    struct DLManagedTensorVersioned *managed = NULL;
    if (table && table->export_tensor(object, &managed) == 0 && managed)
        return borrow_by_table(object, table, managed);
    PyErr_Clear(); /* The protocol raises what the standard asks for. */
    return borrow_by_protocol(object, offered);
}

static weir_status record_arrival(wp_tensor *tensor)
{
    weir_event *event;
    WP_TRY(weir_event_create(weir_stream_device(tensor->producer), 0, &event));
    weir_status status = weir_stream_record_event(tensor->producer, event);
    if (status == WEIR_OK)
        status = wp_tensor_set_arrival(tensor, event);
    weir_event_release(event);
    weir_stream_release(tensor->producer);
    tensor->producer = NULL;
    return status;
}

bool wp_adopt(wp_tensor *tensor)
{
    tensor->loan = WP_LOAN_NONE;
    return !tensor->producer || WP_CALL(record_arrival(tensor));
}
