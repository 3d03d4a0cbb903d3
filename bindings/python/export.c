/* Tensor.__dlpack__. */
#include "bindings/python/dlpack.h"
#include "bindings/python/wait.h"

enum {
    STREAM,
    MAX_VERSION,
    DEVICE,
    COPY,
    KEYWORDS
};

static const int64_t no_ordering = -1;

/* A consumer that takes the tensor renames the capsule. */
static void delete_if_unused(PyObject *capsule)
{
    weir_dlpack managed = {0};
    if (PyCapsule_IsValid(capsule, WP_DL_VERSIONED_CAPSULE))
        managed.versioned = PyCapsule_GetPointer(capsule, WP_DL_VERSIONED_CAPSULE);
    else if (PyCapsule_IsValid(capsule, WP_DL_LEGACY_CAPSULE))
        managed.legacy = PyCapsule_GetPointer(capsule, WP_DL_LEGACY_CAPSULE);
    else
        return;
    WP_RELEASE(wp_dl_delete(managed));
}

static PyObject *enclose(weir_dlpack managed)
{
    PyObject *capsule =
        managed.versioned
            ? PyCapsule_New(managed.versioned, WP_DL_VERSIONED_CAPSULE, delete_if_unused)
            : PyCapsule_New(managed.legacy, WP_DL_LEGACY_CAPSULE, delete_if_unused);
    if (!capsule)
        WP_RELEASE(wp_dl_delete(managed));
    return capsule;
}

static bool read_int32(PyObject *object, int32_t *out_value)
{
    int64_t value;
    if (!wp_to_integer(object, &value))
        return false;
    *out_value = (int32_t)value;
    return *out_value == value || wp_fail(PyExc_OverflowError, "%R does not fit 32 bits", object);
}

static bool read_pair(PyObject *pair, const char *what, int32_t *first, int32_t *second)
{
    if (pair == Py_None)
        return true;
    if (!PyTuple_Check(pair) || PyTuple_Size(pair) != 2)
        return wp_fail(PyExc_TypeError, "%s must be a tuple of two integers, not %R", what, pair);
    return read_int32(PyTuple_GetItem(pair, 0), first) &&
           read_int32(PyTuple_GetItem(pair, 1), second) &&
           (*first >= 0 || wp_fail(PyExc_ValueError, "%R is no %s", pair, what));
}

/* Gives our one wrapper of the consumer's stream, if that is on the GPU that has the tensor. */
static bool find_consumer(const wp_tensor *tensor, weir_export_options *options)
{
    const weir_buffer *buffer = tensor->info.view.buffer;
    if (wp_tensor_is_on_host(tensor) || weir_buffer_memory(buffer) != WEIR_MEMORY_DEVICE ||
        options->device.type != tensor->info.device.type ||
        options->device.id != tensor->info.device.id ||
        (options->stream && *options->stream == no_ordering))
        return true;
    wp_device *device = wp_device_of(weir_buffer_device(buffer));
    void *native;
    return device &&
           wp_check(weir_stream_native_from_dlpack(device->handle, options->stream, &native)) &&
           (options->consumer = wp_native_stream(device, native));
}

static weir_status export_to(weir_tensor *tensor, const weir_export_options *options,
                             weir_dlpack *out_managed)
{
    const weir_status status = weir_tensor_export(tensor, options, out_managed);
    weir_stream_release(options->consumer);
    return status;
}

static bool export_tensor(const wp_tensor *tensor, weir_export_options *options,
                          weir_dlpack *out_managed)
{
    const bool for_host =
        !options->stream &&
        (options->device.type == WP_DL_CPU ||
         (wp_tensor_is_on_host(tensor) && options->device.type == tensor->info.device.type));
    const bool wants_copy = options->copy == WEIR_COPY_ALWAYS;
    if (tensor->exports_copies && options->copy == WEIR_COPY_IF_NEEDED)
        options->copy = WEIR_COPY_ALWAYS;
    /* The export's own wait would not hear Ctrl-C. */
    if (!wp_tensor_check(tensor) || (for_host && !wp_wait_to_read(tensor, "export to the host")) ||
        !find_consumer(tensor, options) ||
        !WP_EXCHANGE(export_to(tensor->handle, options, out_managed)))
        return false;
    struct DLManagedTensorVersioned *versioned = out_managed->versioned;
    if (versioned && tensor->read_only && !wants_copy &&
        (tensor->exports_copies || !(versioned->flags & WP_DL_COPIED)))
        versioned->flags |= WP_DL_READ_ONLY;
    return true;
}

/* Python's own parser would take as long as all the rest of an export. */
static bool read_keywords(PyObject *const *args, Py_ssize_t count, PyObject *names,
                          PyObject **out_values)
{
    static const char *const keywords[KEYWORDS] = {[STREAM] = "stream",
                                                   [MAX_VERSION] = "max_version",
                                                   [DEVICE] = "dl_device",
                                                   [COPY] = "copy"};
    if (count > 0)
        return wp_fail(PyExc_TypeError, "__dlpack__() takes no positional arguments");
    for (Py_ssize_t i = 0; names && i < PyTuple_Size(names); i++) {
        PyObject *name = PyTuple_GetItem(names, i);
        size_t known = 0;
        while (known < KEYWORDS && PyUnicode_CompareWithASCIIString(name, keywords[known]) != 0)
            known++;
        if (known == KEYWORDS)
            return wp_fail(PyExc_TypeError, "__dlpack__() takes no argument %R", name);
        out_values[known] = args[i];
    }
    return true;
}

PyObject *wp_tensor_export(PyObject *self, PyObject *const *args, Py_ssize_t count, PyObject *names)
{
    const wp_tensor *tensor = (wp_tensor *)self;
    weir_export_options options = {sizeof options, .device = tensor->info.device};
    PyObject *given[KEYWORDS] = {Py_None, Py_None, Py_None, Py_None};
    int32_t major = 0;
    int32_t minor = 0;
    int64_t number = 0;
    weir_dlpack managed = {0};
    if (!read_keywords(args, count, names, given) ||
        !read_pair(given[MAX_VERSION], "max_version", &major, &minor) ||
        !read_pair(given[DEVICE], "dl_device", &options.device.type, &options.device.id) ||
        !wp_to_copy_policy(given[COPY], &options.copy) ||
        (given[STREAM] != Py_None && !wp_to_integer(given[STREAM], &number)))
        return NULL;
    if (options.device.type == 0)
        return PyErr_Format(PyExc_BufferError, "%R is no dl_device", given[DEVICE]);
    options.max_version = (weir_dlpack_version){(uint32_t)major, (uint32_t)minor};
    options.stream = given[STREAM] == Py_None ? NULL : &number;
    return export_tensor(tensor, &options, &managed) ? enclose(managed) : NULL;
}
