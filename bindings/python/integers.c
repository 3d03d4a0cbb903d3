#include "bindings/python/integers.h"

#include "bindings/python/borrow.h"
#include "bindings/python/wait.h"

#define LOAD(type)                                                                                 \
    do {                                                                                           \
        type value;                                                                                \
        memcpy(&value, address, sizeof value);                                                     \
        *out_value = (int64_t)value;                                                               \
        return true;                                                                               \
    } while (0)

/* False, with no exception, for the types that are not those of indices. */
static bool load(const void *address, weir_type type, int64_t *out_value)
{
    switch (type) {
    case WEIR_S16:
        LOAD(int16_t);
    case WEIR_S32:
        LOAD(int32_t);
    case WEIR_U16:
        LOAD(uint16_t);
    case WEIR_U32:
        LOAD(uint32_t);
    case WEIR_S64:
        LOAD(int64_t);
    case WEIR_U64: /* What does not fit must not come out negative, which can mean "skip". */
        memcpy(out_value, address, sizeof *out_value);
        *out_value = *out_value < 0 ? INT64_MAX : *out_value;
        return true;
    default:
        return false;
    }
}

static bool read_tensor(wp_tensor *tensor, wp_integers *integers)
{
    const weir_view *view = &tensor->info.view;
    if (!wp_tensor_is_on_host(tensor) || tensor->info.shape.rank != 1 || tensor->info.lanes != 1)
        return wp_fail(PyExc_ValueError, "expected one axis of integers on the host, not %R",
                       tensor);
    integers->count = (size_t)tensor->info.shape.dimensions[0];
    if (!(integers->items = wp_allocate(integers->count, sizeof *integers->items)) ||
        (tensor->loan == WP_LOAN_NONE &&
         !wp_wait((wp_awaited){.tensor = tensor->handle}, WP_FOREVER)))
        return false;
    const char *base = weir_buffer_host_address(view->buffer);
    for (size_t i = 0; i < integers->count; i++)
        if (!load(base + view->offset + (int64_t)i * view->strides[0], tensor->info.shape.type,
                  &integers->items[i]))
            return wp_fail(PyExc_TypeError, "expected integers of 16 bits or more, not %R", tensor);
    return true;
}

static bool read_tuple(PyObject *tuple, wp_integers *integers)
{
    integers->count = (size_t)PyTuple_Size(tuple);
    bool read = (integers->items = wp_allocate(integers->count, sizeof *integers->items)) != NULL;
    for (size_t i = 0; read && i < integers->count; i++)
        read = wp_to_integer(PyTuple_GetItem(tuple, (Py_ssize_t)i), &integers->items[i]);
    return read;
}

bool wp_read_integers(PyObject *object, wp_integers *out_integers)
{
    const bool is_tensor = wp_is_tensor_like(object);
    PyObject *source = is_tensor ? (PyObject *)wp_borrow(object, NULL) : PySequence_Tuple(object);
    const bool read = source && (is_tensor ? read_tensor((wp_tensor *)source, out_integers)
                                           : read_tuple(source, out_integers));
    Py_XDECREF(source);
    return read;
}
