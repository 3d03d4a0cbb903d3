#include "bindings/python/integers.h"

#include "bindings/python/borrow.h"
#include "bindings/python/dlpack.h"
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
    case WEIR_U64:
        LOAD(int64_t);
    default:
        return false;
    }
}

static bool read_on_host(const wp_tensor *tensor, wp_integers *integers)
{
    const weir_view *view = &tensor->info.view;
    const weir_type type = tensor->info.shape.type;
    integers->count = (size_t)tensor->info.shape.dimensions[0];
    if (!(integers->items = wp_allocate(integers->count, sizeof *integers->items)) ||
        !wp_tensor_check(tensor) || !wp_wait_to_read(tensor, "reading a list of integers"))
        return false;
    const char *base = weir_buffer_host_address(view->buffer);
    for (size_t i = 0; i < integers->count; i++) {
        int64_t *item = &integers->items[i];
        if (!load(base + view->offset + (int64_t)i * view->strides[0], type, item))
            return wp_fail(PyExc_TypeError, "expected integers of 16 bits or more, not %R", tensor);
        if (type == WEIR_U64 && *item < 0) /* That would mean "skip". */
            return wp_fail(PyExc_IndexError, "entry %zu is %llu, which is too large", i,
                           (unsigned long long)*item);
    }
    return true;
}

static bool read_tensor(wp_tensor *tensor, wp_integers *integers)
{
    if (tensor->info.shape.rank != 1 || tensor->info.lanes != 1)
        return wp_fail(PyExc_ValueError, "expected one axis of integers, not %R", tensor);
    if (wp_tensor_is_on_host(tensor))
        return read_on_host(tensor, integers);
    const wp_device *host = wp_device_of_label((weir_dlpack_device){WP_DL_CPU, 0});
    wp_tensor *copy = host ? wp_tensor_copy_to(tensor, host) : NULL;
    const bool read = copy && read_on_host(copy, integers);
    Py_XDECREF((PyObject *)copy);
    return read;
}

static bool read_tuple(PyObject *tuple, wp_integers *integers)
{
    integers->count = (size_t)PyTuple_Size(tuple);
    bool read = (integers->items = wp_allocate(integers->count, sizeof *integers->items)) != NULL;
    for (size_t i = 0; read && i < integers->count; i++)
        read = wp_to_index(PyTuple_GetItem(tuple, (Py_ssize_t)i), &integers->items[i]) ||
               wp_blame("entry %zu", i);
    return read;
}

bool wp_read_integers(PyObject *object, wp_integers *out_integers)
{
    const bool is_tensor = wp_is_tensor_like(object);
    PyObject *source = is_tensor
                           ? (PyObject *)wp_borrow(object, NULL)
                           : PyObject_CallMethod(wp_frameworks, "list_integers", "(O)", object);
    const bool read = source && (is_tensor ? read_tensor((wp_tensor *)source, out_integers)
                                           : read_tuple(source, out_integers));
    Py_XDECREF(source);
    return read;
}
