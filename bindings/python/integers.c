#include "bindings/python/integers.h"

#include "bindings/python/borrow.h"
#include "bindings/python/wait.h"

#define WIDEN(type)                                                                                \
    do {                                                                                           \
        for (size_t i = 0; i < count; i++, first += stride) {                                      \
            type value;                                                                            \
            memcpy(&value, first, sizeof value);                                                   \
            out_items[i] = (int64_t)value;                                                         \
        }                                                                                          \
        return true;                                                                               \
    } while (0)

/* False, with no exception, for the types that are not those of indices. */
static bool widen(const char *first, int64_t stride, size_t count, weir_type type,
                  int64_t *out_items)
{
    switch (type) {
    case WEIR_S16:
        WIDEN(int16_t);
    case WEIR_S32:
        WIDEN(int32_t);
    case WEIR_U16:
        WIDEN(uint16_t);
    case WEIR_U32:
        WIDEN(uint32_t);
    case WEIR_S64:
    case WEIR_U64:
        WIDEN(int64_t);
    default:
        return false;
    }
}

static bool make_room(wp_integers *integers)
{
    integers->items = integers->own = wp_allocate(integers->count, sizeof *integers->own);
    return integers->own != NULL;
}

static bool read_on_host(wp_tensor *tensor, wp_integers *integers)
{
    const weir_view *view = &tensor->info.view;
    const weir_type type = tensor->info.shape.type;
    integers->count = (size_t)tensor->info.shape.dimensions[0];
    if (!wp_tensor_check(tensor) || !wp_wait_to_read(tensor, "reading a list of integers"))
        return false;
    if (integers->count == 0)
        return make_room(integers);
    const char *first = (const char *)weir_buffer_host_address(view->buffer) + view->offset;
    if (type == WEIR_S64 && view->strides[0] == sizeof(int64_t) &&
        (uintptr_t)first % sizeof(int64_t) == 0) {
        integers->items = (const void *)first;
        integers->holder = Py_NewRef((PyObject *)tensor);
        return true;
    }
    if (!make_room(integers))
        return false;
    if (!widen(first, view->strides[0], integers->count, type, integers->own))
        return wp_fail(PyExc_TypeError, "expected integers of 16 bits or more, not %R", tensor);
    for (size_t i = 0; type == WEIR_U64 && i < integers->count; i++)
        if (integers->items[i] < 0) /* That would mean "skip". */
            return wp_fail(PyExc_IndexError, "entry %zu is %llu, which is too large", i,
                           (unsigned long long)integers->items[i]);
    return true;
}

static bool read_tensor(wp_tensor *tensor, wp_integers *integers)
{
    if (tensor->info.shape.rank != 1 || tensor->info.lanes != 1)
        return wp_fail(PyExc_ValueError, "expected one axis of integers, not %R", tensor);
    if (wp_tensor_is_on_host(tensor))
        return read_on_host(tensor, integers);
    const wp_device *host = wp_host_device();
    wp_tensor *copy = host ? wp_tensor_copy_to(tensor, host) : NULL;
    const bool read = copy && read_on_host(copy, integers);
    Py_XDECREF((PyObject *)copy);
    return read;
}

static bool read_tuple(PyObject *tuple, wp_integers *integers)
{
    integers->count = (size_t)PyTuple_Size(tuple);
    bool read = make_room(integers);
    for (size_t i = 0; read && i < integers->count; i++)
        read = wp_to_index(PyTuple_GetItem(tuple, (Py_ssize_t)i), &integers->own[i]) ||
               wp_blame("entry %zu", i);
    return read;
}

bool wp_read_integers(PyObject *object, wp_integers *out_integers)
{
    const bool is_list = PyList_CheckExact(object) || PyTuple_CheckExact(object);
    const bool is_tensor = !is_list && wp_is_tensor_like(object);
    PyObject *source = is_list ? PySequence_Tuple(object)
                       : is_tensor
                           ? (PyObject *)wp_borrow(object, NULL)
                           : PyObject_CallMethod(wp_frameworks, "list_integers", "(O)", object);
    const bool read = source && (is_tensor ? read_tensor((wp_tensor *)source, out_integers)
                                           : read_tuple(source, out_integers));
    Py_XDECREF(source);
    return read;
}

int64_t *wp_integers_take(wp_integers *integers)
{
    int64_t *items = integers->own;
    integers->own = NULL;
    if (!items && (items = wp_allocate(integers->count, sizeof *items)))
        memcpy(items, integers->items, integers->count * sizeof *items);
    return items;
}

void wp_integers_free(wp_integers *integers)
{
    free(integers->own);
    Py_XDECREF(integers->holder);
}
