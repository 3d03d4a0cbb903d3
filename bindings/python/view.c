/* Views of a Tensor. */
#include "bindings/python/objects.h"

/* Gives the view to start from, which has the tensor's own axes. */
static bool begin(PyObject *self, weir_view *out_view)
{
    const weir_tensor_info *info = &((wp_tensor *)self)->info;
    *out_view = info->view;
    return !(info->flags & WEIR_TENSOR_PACKED) ||
           wp_fail(PyExc_TypeError, "the elements of %R share bytes; take view('uint8')", self);
}

static PyObject *finish_as(PyObject *self, const weir_view *view, const weir_tensor_info *element)
{
    return (PyObject *)wp_tensor_reinterpret((wp_tensor *)self, view, element->shape.type,
                                             element->lanes);
}

static PyObject *finish(PyObject *self, const weir_view *view)
{
    return finish_as(self, view, &((wp_tensor *)self)->info);
}

static bool take_range(weir_view *view, uint32_t axis, PyObject *slice)
{
    Py_ssize_t start;
    Py_ssize_t stop;
    Py_ssize_t step;
    if (PySlice_Unpack(slice, &start, &stop, &step) != 0)
        return false;
    const Py_ssize_t count = PySlice_AdjustIndices(view->shape[axis], &start, &stop, step);
    return wp_check(
        weir_view_range(view, axis, count > 0 ? start : 0, count, count > 1 ? step : 1));
}

static bool take_entry(weir_view *view, uint32_t axis, PyObject *key)
{
    int64_t index;
    const int64_t extent = view->shape[axis];
    if (PyBool_Check(key) || !PyIndex_Check(key))
        return wp_fail(PyExc_TypeError, "an index is an integer, a slice, None or ..., not %R",
                       key);
    if (!wp_to_index(key, &index))
        return false;
    if (index < -extent || index >= extent)
        return wp_fail(PyExc_IndexError, "index %R leaves an axis of %lld", key, (long long)extent);
    return wp_check(weir_view_at(view, axis, index < 0 ? index + extent : index));
}

static bool apply_keys(weir_view *view, PyObject *keys)
{
    Py_ssize_t spare_axes = view->rank;
    Py_ssize_t ellipses = 0;
    for (Py_ssize_t i = 0; i < PyTuple_Size(keys); i++) {
        PyObject *key = PyTuple_GetItem(keys, i);
        ellipses += key == Py_Ellipsis;
        spare_axes -= key != Py_Ellipsis && key != Py_None;
    }
    if (spare_axes < 0 || ellipses > 1)
        return wp_fail(PyExc_IndexError, "%R are too many indices for %u axes", keys, view->rank);
    uint32_t axis = 0;
    bool applied = true;
    for (Py_ssize_t i = 0; applied && i < PyTuple_Size(keys); i++) {
        PyObject *key = PyTuple_GetItem(keys, i);
        if (key == Py_Ellipsis)
            axis += (uint32_t)spare_axes;
        else if (key == Py_None)
            applied = wp_check(weir_view_broadcast(view, axis++, 1));
        else if (PySlice_Check(key))
            applied = take_range(view, axis++, key);
        else
            applied = take_entry(view, axis, key);
    }
    return applied;
}

PyObject *wp_tensor_index(PyObject *self, PyObject *key)
{
    weir_view view;
    PyObject *keys = PyTuple_Check(key) ? Py_NewRef(key) : PyTuple_Pack(1, key);
    const bool indexed = keys && begin(self, &view) && apply_keys(&view, keys);
    Py_XDECREF(keys);
    return indexed ? finish(self, &view) : NULL;
}

/* Takes f(2, 3) and f((2, 3)) alike. */
static bool read_integers(PyObject *args, weir_shape *out_integers)
{
    return wp_to_extents(PyTuple_Size(args) == 1 ? PyTuple_GetItem(args, 0) : args, out_integers);
}

PyObject *wp_tensor_permute(PyObject *self, PyObject *args)
{
    weir_view view;
    weir_shape axes;
    uint32_t order[WEIR_MAX_RANK];
    if (!begin(self, &view) || !read_integers(args, &axes))
        return NULL;
    if (axes.rank != view.rank)
        return PyErr_Format(PyExc_ValueError, "%u axes cannot reorder %R", axes.rank, self);
    for (uint32_t i = 0; i < axes.rank; i++)
        if (!wp_to_axis(axes.dimensions[i], view.rank, &order[i]))
            return NULL;
    return wp_check(weir_view_permute(&view, order)) ? finish(self, &view) : NULL;
}

PyObject *wp_tensor_transpose(PyObject *self, PyObject *args)
{
    weir_view view;
    int64_t given[2];
    uint32_t axes[2];
    uint32_t order[WEIR_MAX_RANK];
    if (!PyArg_ParseTuple(args, "O&O&:transpose", wp_to_index, &given[0], wp_to_index, &given[1]) ||
        !begin(self, &view) || !wp_to_axis(given[0], view.rank, &axes[0]) ||
        !wp_to_axis(given[1], view.rank, &axes[1]))
        return NULL;
    for (uint32_t i = 0; i < view.rank; i++)
        order[i] = i == axes[0] ? axes[1] : i == axes[1] ? axes[0] : i;
    return wp_check(weir_view_permute(&view, order)) ? finish(self, &view) : NULL;
}

PyObject *wp_tensor_reverse_axes(PyObject *self, void *Py_UNUSED(closure))
{
    weir_view view;
    uint32_t order[WEIR_MAX_RANK];
    if (!begin(self, &view))
        return NULL;
    for (uint32_t i = 0; i < view.rank; i++)
        order[i] = view.rank - 1 - i;
    return wp_check(weir_view_permute(&view, order)) ? finish(self, &view) : NULL;
}

/* Replaces an extent of -1. If none would fit, weir refuses what this leaves. */
static void infer_extent(weir_shape *shape, size_t count)
{
    int64_t *unknown = NULL;
    for (uint32_t axis = 0; axis < shape->rank; axis++) {
        if (shape->dimensions[axis] > 0)
            count /= (size_t)shape->dimensions[axis];
        else if (shape->dimensions[axis] == -1)
            unknown = &shape->dimensions[axis];
    }
    if (unknown)
        *unknown = (int64_t)count;
}

PyObject *wp_tensor_reshape(PyObject *self, PyObject *args)
{
    weir_view view;
    weir_shape shape;
    if (!begin(self, &view) || !read_integers(args, &shape))
        return NULL;
    infer_extent(&shape, wp_tensor_size((wp_tensor *)self) / view.element_size);
    const weir_status status = weir_view_reshape(&view, shape.rank, shape.dimensions);
    return wp_check(status == WEIR_UNSUPPORTED ? WEIR_INVALID_ARGUMENT : status)
               ? finish(self, &view)
               : NULL;
}

static bool rescale_last_axis(weir_view *view, uint32_t element_size)
{
    if (view->rank == 0)
        return false;
    const uint32_t last = view->rank - 1;
    const int64_t bytes = view->shape[last] * view->element_size;
    if ((view->shape[last] > 1 && view->strides[last] != view->element_size) ||
        bytes % element_size != 0)
        return false;
    view->shape[last] = bytes / element_size;
    view->strides[last] = element_size;
    view->element_size = element_size;
    return true;
}

PyObject *wp_tensor_view(PyObject *self, PyObject *dtype)
{
    weir_view view = ((wp_tensor *)self)->info.view;
    weir_tensor_info element;
    if (!wp_to_type(dtype, &element))
        return NULL;
    const uint32_t size = wp_element_size(&element);
    if (size != view.element_size && !rescale_last_axis(&view, size))
        return PyErr_Format(PyExc_ValueError,
                            "the last axis of %R is not contiguous, or does not divide into %R",
                            self, dtype);
    return finish_as(self, &view, &element);
}
