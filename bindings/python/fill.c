/* Stream.fill. */
#include "bindings/python/operation.h"

typedef struct fill_request {
    const weir_view *view;
    const char *element;
} fill_request;

static weir_status enqueue(weir_stream *stream, void *user)
{
    const fill_request *asked = user;
    return weir_stream_fill_view(stream, asked->view, asked->element);
}

/* Gives the bytes of one element of the tensor's view, which for packed elements is one byte. */
static PyObject *encode(const wp_tensor *tensor, PyObject *value)
{
    const weir_tensor_info *info = &tensor->info;
    const uint32_t bits = weir_type_bits(info->shape.type);
    const uint32_t in_a_byte = 8 % bits == 0 ? 8 / bits : 0;
    return PyObject_CallMethod(
        wp_dtypes, "element_bytes", "NIIIO", wp_from_type(info->shape.type, 1), bits,
        info->flags & WEIR_TENSOR_PACKED ? in_a_byte : info->lanes, info->view.element_size, value);
}

PyObject *wp_stream_fill(PyObject *self, PyObject *args)
{
    PyObject *object;
    PyObject *value;
    if (!PyArg_ParseTuple(args, "OO:fill", &object, &value))
        return NULL;
    wp_operation operation = {(wp_stream *)self};
    const wp_tensor *dst = wp_operation_borrow(&operation, object, true);
    PyObject *element = NULL;
    if (dst && wp_require_whole_bytes(dst))
        element = encode(dst, value);
    else
        wp_blame("dst");
    const bool enqueued =
        element &&
        wp_operation_perform(&operation, enqueue,
                             &(fill_request){&dst->info.view, PyBytes_AsString(element)});
    Py_XDECREF(element);
    wp_operation_free(&operation);
    return wp_none_if(enqueued);
}
