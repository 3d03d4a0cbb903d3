#include "bindings/python/call.h"

#include "bindings/python/borrow.h"

#include <weir/copy.h>

/* An empty slice has no buffer, but a type and at least one axis. */
static PyObject *describe_empty(const weir_call *call, const weir_call_operand *operand)
{
    weir_tensor_info layout = {sizeof layout, .shape = {operand->type, operand->view.rank},
                               .lanes = 1};
    memcpy(layout.shape.dimensions, operand->view.shape, sizeof operand->view.shape);
    const wp_device *device = wp_device_of(weir_stream_device(call->stream));
    return device ? (PyObject *)wp_tensor_allocate(device, WEIR_MEMORY_DEVICE, NULL, &layout)
                  : NULL;
}

static PyObject *describe_operand(const weir_call *call, const weir_call_operand *operand)
{
    if (!operand->view.buffer)
        return operand->view.rank > 0 ? describe_empty(call, operand)
                                      : PyLong_FromLongLong(operand->value);
    wp_tensor *tensor = wp_tensor_create(&operand->view, operand->type);
    if (!tensor)
        return NULL;
    tensor->exports_copies = tensor->read_only;
    const weir_shared_tensor shared = {tensor->handle, NULL, WEIR_SHARING_NEW};
    if (!WP_CALL(weir_stream_enqueue_shared(call->stream, &shared, 1, NULL, NULL, NULL)))
        Py_CLEAR(tensor);
    return (PyObject *)tensor;
}

static PyObject *describe_call(const weir_call *call)
{
    PyObject *arguments = PyTuple_New((Py_ssize_t)call->operand_count + 1);
    for (size_t i = 0; arguments && i <= call->operand_count; i++) {
        PyObject *item = i == 0
                             ? (PyObject *)wp_stream_from_handle(weir_stream_retain(call->stream))
                             : describe_operand(call, &call->operands[i - 1]);
        if (!item || PyTuple_SetItem(arguments, (Py_ssize_t)i, item) != 0)
            Py_CLEAR(arguments);
    }
    return arguments;
}

static bool shares_bytes_with_a_result(const weir_call *call, const weir_view *view)
{
    for (size_t i = 0; i < call->operand_count; i++) {
        const weir_view pair[] = {call->operands[i].view, *view};
        if (pair[0].buffer && !weir_buffer_is_read_only(pair[0].buffer) &&
            weir_views_check_disjoint(pair, WP_COUNT(pair)) == WEIR_INVALID_ARGUMENT)
            return true;
    }
    return false;
}

/* A function such as `torch.tanh(x, out=y)` returns the result that it has written. */
static bool require_result(const weir_call *call, PyObject *array)
{
    wp_tensor *tensor = wp_is_tensor_like(array) ? wp_borrow(array, NULL) : NULL;
    const bool is_result = tensor && (wp_tensor_size(tensor) == 0 ||
                                      shares_bytes_with_a_result(call, &tensor->info.view));
    Py_XDECREF((PyObject *)tensor);
    if (PyErr_Occurred() && !PyErr_ExceptionMatches(PyExc_Exception))
        return false;
    PyErr_Clear();
    return is_result ||
           wp_fail(PyExc_TypeError,
                   "the function for '%s' returned %R, which would be lost; it must write its "
                   "results to its last arguments, as with stream.copy(out, value)",
                   call->name, Py_TYPE(array));
}

static bool check_returned(const weir_call *call, PyObject *returned)
{
    if (returned == Py_None)
        return true;
    PyObject *arrays = PyObject_CallMethod(wp_frameworks, "returned_arrays", "(O)", returned);
    bool harmless = arrays != NULL;
    for (Py_ssize_t i = 0; harmless && i < PyList_Size(arrays); i++)
        harmless = require_result(call, PyList_GetItem(arrays, i));
    Py_XDECREF(arrays);
    return harmless;
}

weir_status wp_call_python(void *function, const weir_call *call)
{
    const PyGILState_STATE state = PyGILState_Ensure();
    PyObject *arguments = describe_call(call);
    PyObject *returned = arguments ? PyObject_CallObject(function, arguments) : NULL;
    const bool succeeded = returned && check_returned(call, returned);
    Py_XDECREF(returned);
    Py_XDECREF(arguments);
    PyGILState_Release(state);
    return succeeded ? WEIR_OK : weir_error_set(WEIR_CANCELLED, 0, "the function raised");
}
