#include "bindings/python/operation.h"

#include "bindings/python/borrow.h"
#include "bindings/python/wait.h"

bool wp_operation_add(wp_operation *operation, wp_tensor *tensor, bool written)
{
    if (operation->count == operation->capacity) {
        const size_t capacity = 2 * operation->capacity + 4;
        wp_operand *grown = reallocarray(operation->operands, capacity, sizeof *grown);
        if (!grown)
            return PyErr_NoMemory() != NULL;
        operation->operands = grown;
        operation->capacity = capacity;
    }
    Py_INCREF((PyObject *)tensor);
    operation->operands[operation->count++] = (wp_operand){tensor, written};
    return true;
}

wp_tensor *wp_operation_borrow(wp_operation *operation, PyObject *object, bool written)
{
    wp_tensor *tensor =
        wp_require_tensor_like(object) ? wp_borrow(object, operation->stream) : NULL;
    const bool added = tensor && wp_operation_add(operation, tensor, written);
    Py_XDECREF((PyObject *)tensor);
    return added ? tensor : NULL;
}

static weir_status follow_producers(const wp_operation *operation)
{
    weir_stream *stream = operation->stream->handle;
    const weir_stream *followed = NULL;
    for (size_t i = 0; i < operation->count; i++) {
        const wp_tensor *tensor = operation->operands[i].tensor;
        if (tensor->arrival)
            WP_TRY(weir_stream_wait_tensor(stream, tensor->arrival));
        if (tensor->producer && tensor->producer != followed) {
            WP_TRY(weir_stream_wait_stream(stream, tensor->producer));
            followed = tensor->producer;
        }
    }
    return WEIR_OK;
}

static weir_status lead_consumers(wp_operation *operation)
{
    weir_stream *stream = operation->stream->handle;
    const weir_stream *led = NULL;
    WP_TRY(weir_event_create(weir_stream_device(stream), 0, &operation->end));
    WP_TRY(weir_stream_record_event(stream, operation->end));
    for (size_t i = 0; i < operation->count; i++) {
        const wp_tensor *tensor = operation->operands[i].tensor;
        if (tensor->loan == WP_LOAN_NONE) {
            WP_TRY(weir_tensor_add_event(tensor->handle, operation->end));
        } else if (tensor->loan == WP_LOAN_STREAM && tensor->producer != stream &&
                   tensor->producer != led) {
            WP_TRY(weir_stream_wait_event(tensor->producer, operation->end));
            led = tensor->producer;
        }
    }
    return WEIR_OK;
}

/* Work that fails may be enqueued in part, and may have drawn the stream into a capture. */
static weir_status enqueue(wp_operation *operation, wp_work_fn work, void *argument)
{
    weir_status status = follow_producers(operation);
    if (status == WEIR_OK)
        status = work(operation->stream->handle, argument);
    if (status == WEIR_OK)
        return lead_consumers(operation);
    const int64_t native_code = weir_error_native_code();
    char *message = strdup(weir_error_message());
    (void)lead_consumers(operation);
    (void)weir_error_set(status, native_code, message ? message : weir_status_name(status));
    free(message);
    return status;
}

static bool host_must_wait(const wp_operation *operation)
{
    for (size_t i = 0; i < operation->count; i++) {
        const wp_operand *operand = &operation->operands[i];
        if (operand->tensor->loan == WP_LOAN_HOST ||
            (operand->tensor->loan == WP_LOAN_IMMUTABLE && operand->written))
            return true;
    }
    return false;
}

bool wp_operation_perform(wp_operation *operation, wp_work_fn work, void *argument)
{
    operation->stream->has_worked = true;
    return WP_CALL(enqueue(operation, work, argument)) &&
           (!host_must_wait(operation) ||
            wp_wait((wp_awaited){.event = operation->end}, WP_FOREVER));
}

void wp_operation_free(wp_operation *operation)
{
    for (size_t i = 0; i < operation->count; i++)
        Py_DECREF((PyObject *)operation->operands[i].tensor);
    free(operation->operands);
    if (operation->end)
        WP_RELEASE(weir_event_release(operation->end));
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
