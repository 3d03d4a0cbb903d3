#include "bindings/python/operation.h"

#include "bindings/python/producer.h"
#include "bindings/python/proxy.h"
#include "bindings/python/wait.h"

static void free_arrays(const wp_operation *operation)
{
    if (operation->operands != operation->first_operands) {
        free(operation->operands);
        free(operation->shared);
    }
}

static bool make_room(wp_operation *operation)
{
    const size_t count = operation->count;
    if (count == 0) {
        operation->operands = operation->first_operands;
        operation->shared = operation->first_shared;
        operation->capacity = WP_COUNT(operation->first_operands);
    }
    if (count < operation->capacity)
        return true;
    wp_operand *operands = wp_allocate(4 * count, sizeof *operands);
    weir_shared_tensor *shared = operands ? wp_allocate(4 * count, sizeof *shared) : NULL;
    if (!shared) {
        free(operands);
        return false;
    }
    memcpy(operands, operation->operands, count * sizeof *operands);
    memcpy(shared, operation->shared, count * sizeof *shared);
    free_arrays(operation);
    operation->operands = operands;
    operation->shared = shared;
    operation->capacity = 4 * count;
    return true;
}

bool wp_operation_add(wp_operation *operation, wp_tensor *tensor, bool written)
{
    if (written && tensor->read_only)
        return wp_fail(PyExc_ValueError, "%R is read-only%s", tensor,
                       tensor->owner_flags & WP_OWNER_IMMUTABLE ? ": JAX arrays are immutable"
                                                                : "");
    const bool was_just_checked = tensor->is_plain && !tensor->is_kept;
    if ((!was_just_checked && !wp_tensor_check_again(tensor, &operation->storage)) ||
        !make_room(operation))
        return false;
    Py_INCREF((PyObject *)tensor);
    operation->operands[operation->count] = (wp_operand){tensor, written};
    weir_shared_tensor *shared = &operation->shared[operation->count++];
    *shared = (weir_shared_tensor){tensor->handle, NULL, tensor->sharing};
    return wp_find_producer(tensor, operation->stream, &shared->stream);
}

bool wp_operation_add_new(wp_operation *operation, wp_tensor *tensor)
{
    if (!wp_operation_add(operation, tensor, true))
        return false;
    operation->shared[operation->count - 1].sharing = WEIR_SHARING_NEW;
    return true;
}

wp_tensor *wp_operation_borrow(wp_operation *operation, PyObject *object, bool written)
{
    wp_tensor *tensor =
        wp_require_tensor_like(object) ? wp_borrow_for_work(object, operation->stream) : NULL;
    const bool added = tensor && wp_operation_add(operation, tensor, written);
    Py_XDECREF((PyObject *)tensor);
    return added ? tensor : NULL;
}

static bool is_immutable(const wp_tensor *tensor)
{
    return tensor->owner_flags & WP_OWNER_IMMUTABLE;
}

/* Gives a stream of PyTorch's that follows the work now on `stream`, or None. */
static PyObject *stream_to_record(wp_stream *stream)
{
    PyObject *theirs;
    int is_lasting;
    if (stream->recorded || stream->device->is_host)
        return Py_NewRef(stream->recorded ? stream->recorded : Py_None);
    PyObject *found = PyObject_CallMethod(wp_pytorch, "stream_to_record", "OON", stream,
                                          stream->owner ? stream->owner : Py_None,
                                          PyBool_FromLong(stream->is_created));
    if (!found || !PyArg_ParseTuple(found, "Op", &theirs, &is_lasting))
        theirs = NULL;
    else if (is_lasting && !stream->recorded)
        stream->recorded = Py_NewRef(theirs);
    Py_XINCREF(theirs);
    Py_XDECREF(found);
    return theirs;
}

/* Keeps PyTorch from freeing an import's bytes, by a resize, under the work just enqueued. Each
 * call does so again, since the storage may meanwhile have got a new allocation at the same
 * address. */
static bool guard_against_resizing(const wp_operation *operation)
{
    PyObject *stream = NULL;
    const PyObject *latest = NULL; /* The layers of a cache may share one storage. */
    bool guarded = true;
    for (size_t i = 0; guarded && i < operation->count; i++) {
        const wp_tensor *tensor = operation->operands[i].tensor;
        if (!tensor->may_be_resized || tensor->torch.storage == latest)
            continue;
        latest = tensor->torch.storage;
        if (wp_tensor_is_on_host(tensor))
            guarded =
                tensor->sharing == WEIR_SHARING_HOST || wp_torch_forbid_resizing(tensor->torch);
        else
            guarded = (stream || (stream = stream_to_record(operation->stream))) &&
                      (stream == Py_None || wp_torch_record_stream(tensor->torch, stream));
    }
    Py_XDECREF(stream);
    return guarded;
}

static PyObject *written_by_torch(const wp_operand *operand)
{
    return operand->written ? operand->tensor->torch.tensor : NULL;
}

static bool note_writes(const wp_operation *operation)
{
    Py_ssize_t count = 0;
    for (size_t i = 0; i < operation->count; i++)
        count += written_by_torch(&operation->operands[i]) != NULL;
    if (count == 0)
        return true;
    PyObject *tensors = PyTuple_New(count);
    for (size_t i = 0; tensors && i < operation->count; i++) {
        PyObject *tensor = written_by_torch(&operation->operands[i]);
        if (tensor)
            (void)PyTuple_SetItem(tensors, --count, Py_NewRef(tensor));
    }
    const bool noted = tensors && wp_torch_note_writes(tensors);
    Py_XDECREF(tensors);
    return noted;
}

/* Part of the work may have been enqueued. This keeps the exception that is set. */
static void note_writes_of_failure(const wp_operation *operation)
{
    PyObject *type;
    PyObject *value;
    PyObject *traceback;
    PyErr_Fetch(&type, &value, &traceback);
    (void)note_writes(operation);
    PyErr_Restore(type, value, traceback);
}

/* What PyTorch has to be told comes after `enqueue`, so that the device works meanwhile. */
bool wp_operation_perform(wp_operation *operation, weir_enqueue_fn enqueue, void *user)
{
    bool host_waits = false;
    bool has_immutables = false;
    for (size_t i = 0; i < operation->count; i++) {
        host_waits |= operation->shared[i].sharing == WEIR_SHARING_HOST;
        has_immutables |= is_immutable(operation->operands[i].tensor);
    }
    weir_event *end = NULL; /* We wait for it ourselves, so as to hear Ctrl-C. */
    operation->stream->has_worked = true;
    if (!WP_CALL(weir_stream_enqueue_shared(operation->stream->handle, operation->shared,
                                            operation->count, enqueue, user,
                                            host_waits || has_immutables ? &end : NULL))) {
        note_writes_of_failure(operation);
        return false;
    }
    for (size_t i = 0; has_immutables && end && i < operation->count; i++) {
        const wp_tensor *tensor = operation->operands[i].tensor;
        if (is_immutable(tensor))
            wp_proxy_note_use(tensor->proxy, end, tensor->is_plain);
    }
    /* JAX gets its array back only once `end` is complete, even if the work before it is over. */
    const bool must_wait = host_waits && (!operation->is_over || has_immutables);
    const bool done = note_writes(operation) && guard_against_resizing(operation) &&
                      (!must_wait || wp_wait((wp_awaited){.event = end}, WP_FOREVER));
    operation->is_over = host_waits && end && done;
    if (end)
        WP_RELEASE(weir_event_release(end));
    return done;
}

void wp_operation_free(wp_operation *operation)
{
    for (size_t i = 0; i < operation->count; i++) {
        weir_stream_release(operation->shared[i].stream);
        Py_DECREF((PyObject *)operation->operands[i].tensor);
    }
    if (operation->is_over)
        wp_proxies_delete_ended();
    free_arrays(operation);
}

int wp_to_multiprocessors(PyObject *object, void *out_size)
{
    return wp_to_size(object, out_size) || wp_blame("max_multiprocessors");
}

int wp_to_rate(PyObject *object, void *out_size)
{
    return wp_to_size(object, out_size) || wp_blame("max_bytes_per_second");
}

weir_copy_options wp_copy_options(const wp_limits *limits)
{
    return (weir_copy_options){
        .struct_size = sizeof(weir_copy_options),
        .flags = (limits->unique ? WEIR_COPY_UNIQUE : 0U) |
                 (limits->kernels ? 0U : WEIR_COPY_NO_KERNELS),
        .max_bytes_per_second = limits->rate,
        .max_multiprocessors =
            limits->multiprocessors < UINT32_MAX ? (uint32_t)limits->multiprocessors : UINT32_MAX,
    };
}
