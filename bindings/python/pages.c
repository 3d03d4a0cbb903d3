/* weir.Pages: creating them, their attributes, and their pools on the host. */
#include "bindings/python/pages.h"

static void destroy(wp_pages *pages)
{
    WP_RELEASE(weir_pages_release(pages->handle));
    Py_XDECREF(pages->layers);
    wp_free(pages);
}

static wp_tensor *borrow_layer(PyObject *object, const wp_stream *stream)
{
    if (!wp_require_tensor_like(object))
        return NULL;
    wp_tensor *layer = stream ? wp_borrow_for_work(object, stream) : wp_borrow(object, NULL);
    if (layer && !stream && !wp_keep_plain(layer))
        Py_CLEAR(layer);
    return layer;
}

static PyObject *borrow_layers(PyObject *object, const wp_stream *stream)
{
    PyObject *given =
        wp_is_tensor_like(object) ? PyTuple_Pack(1, object) : PySequence_Tuple(object);
    PyObject *layers = given ? PyTuple_New(PyTuple_Size(given)) : NULL;
    for (Py_ssize_t i = 0; layers && i < PyTuple_Size(given); i++) {
        wp_tensor *layer = borrow_layer(PyTuple_GetItem(given, i), stream);
        if (layer ? PyTuple_SetItem(layers, i, (PyObject *)layer) != 0 : !wp_blame("layer %zd", i))
            Py_CLEAR(layers);
    }
    Py_XDECREF(given);
    return layers;
}

static bool describe(wp_pages *pages, int64_t page_axis, PyObject *slot_axis, weir_view *views)
{
    const size_t count = wp_pages_layer_count(pages);
    if (count == 0)
        return wp_fail(PyExc_ValueError, "pages need at least one tensor");
    for (size_t i = 0; i < count; i++) {
        const wp_tensor *layer = wp_pages_layer(pages, i);
        if (layer->info.flags & WEIR_TENSOR_PACKED)
            return wp_fail(PyExc_TypeError, "the elements of %R share bytes", layer);
        views[i] = layer->info.view;
    }
    int64_t slot_number;
    uint32_t axes[2] = {0, WEIR_NO_AXIS};
    if (!wp_to_axis(page_axis, views[0].rank, &axes[0]) ||
        (slot_axis != Py_None && !(wp_to_integer(slot_axis, &slot_number) &&
                                   wp_to_axis(slot_number, views[0].rank, &axes[1]))))
        return false;
    pages->page_axis = axes[0];
    pages->slot_axis = axes[1];
    pages->page_count = (size_t)views[0].shape[axes[0]];
    pages->slots_per_page = slot_axis == Py_None ? 1 : (size_t)views[0].shape[axes[1]];
    return WP_CALL(weir_pages_create(views, count, axes[0], axes[1], &pages->handle));
}

wp_pages *wp_pages_create(PyObject *layers, int64_t page_axis, PyObject *slot_axis,
                          const wp_stream *stream)
{
    wp_pages *pages = wp_new(wp_pages_class.type);
    if (!pages)
        return NULL;
    pages->layers = borrow_layers(layers, stream);
    weir_view *views =
        pages->layers ? wp_allocate(wp_pages_layer_count(pages), sizeof *views) : NULL;
    if (!views || !describe(pages, page_axis, slot_axis, views))
        Py_CLEAR(pages);
    free(views);
    return pages;
}

static PyObject *create(PyTypeObject *Py_UNUSED(type), PyObject *args, PyObject *kwargs)
{
    PyObject *layers;
    int64_t page_axis = 0;
    PyObject *slot_axis = Py_None;
    return wp_parse(args, kwargs, "O|O&O:Pages", WP_KEYWORDS("layers", "page_axis", "slot_axis"),
                    &layers, wp_to_integer, &page_axis, &slot_axis)
               ? (PyObject *)wp_pages_create(layers, page_axis, slot_axis, NULL)
               : NULL;
}

/* Python must not see a plain tensor, so it gets a Tensor of the same view. */
static PyObject *show_layer(wp_tensor *layer)
{
    weir_tensor *handle;
    if (!layer->is_plain)
        return Py_NewRef((PyObject *)layer);
    return wp_check(weir_tensor_alias(layer->handle, &layer->info.view, WEIR_TYPE_INVALID, &handle))
               ? (PyObject *)wp_tensor_from_alias(layer, handle)
               : NULL;
}

static PyObject *get_layers(PyObject *self, void *Py_UNUSED(closure))
{
    const wp_pages *pages = (wp_pages *)self;
    PyObject *layers = PyTuple_New((Py_ssize_t)wp_pages_layer_count(pages));
    for (size_t i = 0; layers && i < wp_pages_layer_count(pages); i++) {
        PyObject *layer = show_layer(wp_pages_layer(pages, i));
        if (!layer || PyTuple_SetItem(layers, (Py_ssize_t)i, layer) != 0)
            Py_CLEAR(layers);
    }
    return layers;
}

static PyObject *get_page_count(PyObject *self, void *Py_UNUSED(closure))
{
    return PyLong_FromSize_t(((wp_pages *)self)->page_count);
}

static PyObject *get_slots_per_page(PyObject *self, void *Py_UNUSED(closure))
{
    return PyLong_FromSize_t(((wp_pages *)self)->slots_per_page);
}

static PyObject *get_page_axis(PyObject *self, void *Py_UNUSED(closure))
{
    return PyLong_FromUnsignedLong(((wp_pages *)self)->page_axis);
}

static PyObject *get_slot_axis(PyObject *self, void *Py_UNUSED(closure))
{
    const uint32_t axis = ((wp_pages *)self)->slot_axis;
    return axis == WEIR_NO_AXIS ? Py_NewRef(Py_None) : PyLong_FromUnsignedLong(axis);
}

/* The layers are aliases of one tensor, as views of one allocation are. */
static PyObject *layers_of_pool(const weir_pages *pool, const wp_pages *cache,
                                const weir_tensor_info *type)
{
    weir_view view;
    (void)weir_pages_view(pool, 0, &view);
    wp_tensor *whole = wp_tensor_from_buffer(weir_buffer_retain(view.buffer));
    PyObject *layers = whole ? PyTuple_New((Py_ssize_t)wp_pages_layer_count(cache)) : NULL;
    for (size_t i = 0; layers && i < wp_pages_layer_count(cache); i++) {
        const weir_tensor_info *like = type->lanes != 0 ? type : &wp_pages_layer(cache, i)->info;
        (void)weir_pages_view(pool, i, &view);
        wp_tensor *layer = wp_tensor_reinterpret(whole, &view, like->shape.type, like->lanes);
        if (!layer || PyTuple_SetItem(layers, (Py_ssize_t)i, (PyObject *)layer) != 0)
            Py_CLEAR(layers);
    }
    Py_XDECREF((PyObject *)whole);
    return layers;
}

static PyObject *host_pool(PyObject *self, PyObject *args, PyObject *kwargs)
{
    const wp_pages *cache = (wp_pages *)self;
    size_t page_count;
    PyObject *dtype = Py_None;
    weir_tensor_info type = {0};
    if (!wp_parse(args, kwargs, "O&|O:host_pool", WP_KEYWORDS("page_count", "dtype"), wp_to_size,
                  &page_count, &dtype) ||
        (dtype != Py_None && !wp_to_type(dtype, &type)))
        return NULL;
    const uint32_t element_size = wp_element_size(&type);
    wp_pages *pool = wp_new(wp_pages_class.type);
    if (!pool)
        return NULL;
    pool->page_axis = cache->page_axis;
    pool->slot_axis = cache->slot_axis;
    pool->page_count = page_count;
    pool->slots_per_page = cache->slots_per_page;
    if (!WP_CALL(weir_pages_allocate_host_pool(cache->handle, page_count, element_size,
                                               &pool->handle)) ||
        !(pool->layers = layers_of_pool(pool->handle, cache, &type)))
        Py_CLEAR(pool);
    return (PyObject *)pool;
}

static PyMethodDef methods[] = {
    WP_METHOD("host_pool", host_pool,
              "host_pool($self, /, page_count, dtype=None)\n--\n\n"
              "Allocate pinned Pages like these, in the layout that swaps fastest.\n\n"
              "Their values are undefined. With another `dtype`, swaps take convert=True."),
    {NULL},
};

static PyGetSetDef properties[] = {
    {"layers", get_layers, NULL, "The layers, as Tensors."},
    {"page_axis", get_page_axis, NULL, "The axis that is cut into pages."},
    {"slot_axis", get_slot_axis, NULL, "The axis that cuts a page into slots, or None."},
    {"page_count", get_page_count, NULL, "The pages in each layer."},
    {"slots_per_page", get_slots_per_page, NULL, "1 if pages are not cut."},
    {NULL},
};

static const char documentation[] =
    "Pages(layers, page_axis=0, slot_axis=None)\n--\n\n"
    "One side of Stream.copy_pages(), such as a KV cache, described once.\n\n"
    "`layers` is a tensor or a list of them. They are cut into pages along `page_axis`, and those\n"
    "into slots, such as tokens, along `slot_axis`. Slots have the same shape on both sides of a\n"
    "copy; their number in a page and their layout may differ.\n\n"
    "Each copy gets the waits that it would get if the layers were passed to it directly. To let\n"
    "copies overlap a framework's work, import the layers with from_dlpack() first.";

static PyType_Slot slots[] = {
    {Py_tp_doc, (void *)documentation}, {Py_tp_new, create},        {Py_tp_dealloc, destroy},
    {Py_tp_methods, methods},           {Py_tp_getset, properties}, {0},
};

wp_class wp_pages_class = {{"weir.Pages", sizeof(wp_pages), 0, WP_TYPE_FLAGS, slots}};
