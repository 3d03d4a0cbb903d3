/* Making a borrowed tensor last beyond one call: for weir.from_dlpack, and for Pages. */
#include "bindings/python/operation.h"
#include "bindings/python/proxy.h"

typedef struct clone_request {
    weir_tensor *source;
    weir_device *device;
    weir_tensor *result;
} clone_request;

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

/* It is adopted first, since Pages.layers makes Tensors of it, and those need its first values. */
bool wp_keep_plain(wp_tensor *tensor)
{
    const weir_sharing sharing = tensor->sharing;
    if (!wp_adopt(tensor))
        return false;
    tensor->sharing = sharing;
    tensor->is_plain = tensor->is_kept = sharing != WEIR_SHARING_NONE;
    return true;
}

static weir_status enqueue_clone(weir_stream *stream, void *user)
{
    clone_request *asked = user;
    return weir_stream_clone_tensor(stream, asked->source, asked->device, &asked->result);
}

/* The copy runs on the GPU, if either side is one. */
static wp_stream *choose_stream(const wp_tensor *source, const wp_device *target)
{
    weir_device *device =
        target->is_host ? weir_buffer_device(source->info.view.buffer) : target->handle;
    weir_stream *handle;
    return WP_CALL(weir_device_external_stream(device, &handle)) ? wp_stream_from_handle(handle)
                                                                 : NULL;
}

wp_tensor *wp_tensor_copy_to(wp_tensor *source, const wp_device *target)
{
    clone_request asked = {source->handle, target->handle};
    wp_operation operation = {choose_stream(source, target)};
    const bool enqueued = operation.stream && wp_operation_add(&operation, source, false) &&
                          wp_operation_perform(&operation, enqueue_clone, &asked);
    if (!enqueued)
        WP_RELEASE(weir_tensor_release(asked.result));
    wp_operation_free(&operation);
    Py_XDECREF((PyObject *)operation.stream);
    return enqueued ? wp_tensor_from_handle(asked.result) : NULL;
}

static bool is_on(const wp_tensor *tensor, const wp_device *device)
{
    if (wp_tensor_is_on_host(tensor))
        return device->is_host;
    return weir_buffer_device(tensor->info.view.buffer) == device->handle;
}

static wp_tensor *deliver(wp_tensor *source, wp_device *target, weir_copy_policy policy)
{
    if (policy != WEIR_COPY_ALWAYS && (!target || is_on(source, target)))
        return wp_adopt(source) ? (wp_tensor *)Py_NewRef((PyObject *)source) : NULL;
    if (policy == WEIR_COPY_NEVER) {
        wp_raise(weir_error_set(WEIR_FAILED_PRECONDITION, 0,
                                "the tensor is on another device, and copy is False"),
                 "from_exchange");
        return NULL;
    }
    if (!target)
        target = wp_device_of_label(source->info.device);
    return target ? wp_tensor_copy_to(source, target) : NULL;
}

PyObject *wp_from_dlpack(PyObject *Py_UNUSED(module), PyObject *args, PyObject *kwargs)
{
    PyObject *object;
    PyObject *device = Py_None;
    weir_copy_policy policy = WEIR_COPY_IF_NEEDED;
    wp_device *target = NULL;
    if (!wp_parse(args, kwargs, "O|$OO&:from_dlpack", WP_KEYWORDS("", "device", "copy"), &object,
                  &device, wp_to_copy_policy, &policy) ||
        (device != Py_None && !wp_to_device(device, &target)))
        return NULL;
    const bool copies_from_a_gpu = policy == WEIR_COPY_ALWAYS || (target && target->is_host);
    wp_tensor *source =
        copies_from_a_gpu ? wp_borrow_for_work(object, NULL) : wp_borrow(object, NULL);
    wp_tensor *result = source ? deliver(source, target, policy) : NULL;
    Py_XDECREF((PyObject *)source);
    return (PyObject *)result;
}
