/* weir.Pages and Stream.copy_pages. */
#include "bindings/python/borrow.h"
#include "bindings/python/casting.h"
#include "bindings/python/integers.h"
#include "bindings/python/link.h"

typedef struct wp_pages {
    PyObject base;
    weir_pages *handle;
    PyObject *layers; /* A tuple of Tensors and plain tensors. */
    size_t page_count;
    size_t slots_per_page;
    uint32_t page_axis;
    uint32_t slot_axis;
} wp_pages;

/* One side of a copy, as it was passed and as it was understood. */
typedef struct paged_side {
    const char *name;
    PyObject *memory;
    PyObject *page_table;
    PyObject *slot_table;
    PyObject *layer_key;
    wp_pages *pages;
    wp_integers entries;
    weir_page_table table;
    int64_t table_stride;
    bool has_table;
    size_t slot_count; /* That the table lists, or else that there are. */
    size_t first_layer;
    size_t layer_count;
} paged_side;

typedef struct page_request {
    weir_page_copy copy;
    weir_copy_options options;
} page_request;

static void destroy(wp_pages *pages)
{
    WP_RELEASE(weir_pages_release(pages->handle));
    Py_XDECREF(pages->layers);
    wp_free(pages);
}

static wp_tensor *layer_of(const wp_pages *pages, size_t index)
{
    return (wp_tensor *)PyTuple_GetItem(pages->layers, (Py_ssize_t)index);
}

static size_t count_layers(const wp_pages *pages)
{
    return (size_t)PyTuple_Size(pages->layers);
}

/* It is for one call on `stream`, or without one for any number of calls. */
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
    const size_t count = count_layers(pages);
    if (count == 0)
        return wp_fail(PyExc_ValueError, "pages need at least one tensor");
    for (size_t i = 0; i < count; i++) {
        const wp_tensor *layer = layer_of(pages, i);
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

static wp_pages *create_pages(PyObject *object, int64_t page_axis, PyObject *slot_axis,
                              const wp_stream *stream)
{
    wp_pages *pages = wp_new(wp_pages_class.type);
    if (!pages)
        return NULL;
    pages->layers = borrow_layers(object, stream);
    weir_view *views = pages->layers ? wp_allocate(count_layers(pages), sizeof *views) : NULL;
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
               ? (PyObject *)create_pages(layers, page_axis, slot_axis, NULL)
               : NULL;
}

static bool use_in_order(wp_operation *operation, wp_tensor *table, paged_side *end)
{
    const weir_tensor_info *info = &table->info;
    if (info->shape.rank != 1 || info->lanes != 1 ||
        (info->shape.type != WEIR_S32 && info->shape.type != WEIR_S64))
        return wp_fail(info->shape.type == WEIR_PRED ? PyExc_TypeError : PyExc_ValueError,
                       "a table is one axis of int32 or int64, not %R", table);
    end->table_stride = info->view.strides[0];
    end->table = (weir_page_table){.buffer = info->view.buffer,
                                   .offset = info->view.offset,
                                   .type = info->shape.type,
                                   .flags = end->table_stride == 0 ? WEIR_TABLE_BROADCAST : 0U};
    end->slot_count = (size_t)info->shape.dimensions[0];
    return wp_operation_add(operation, table, false);
}

static bool use_at_once(PyObject *table, paged_side *end)
{
    const bool read = wp_read_integers(table, &end->entries);
    end->table = (weir_page_table){.entries = end->entries.items, .type = WEIR_S64};
    end->slot_count = end->entries.count;
    return read;
}

static bool read_table(wp_operation *operation, PyObject *object, paged_side *end)
{
    if (PyList_CheckExact(object) || !wp_is_tensor_like(object))
        return use_at_once(object, end);
    wp_tensor *table = wp_borrow_for_work(object, operation->stream);
    const bool read = table && (table->is_plain && wp_tensor_is_on_host(table)
                                    ? use_at_once((PyObject *)table, end)
                                    : use_in_order(operation, table, end));
    Py_XDECREF((PyObject *)table);
    return read;
}

static bool read_side(wp_operation *operation, paged_side *end)
{
    const bool of_slots = end->slot_table != Py_None;
    if (of_slots && end->page_table != Py_None)
        return wp_fail(PyExc_TypeError, "a side takes a table of pages or of slots, not both");
    end->pages = wp_is(end->memory, &wp_pages_class)
                     ? (wp_pages *)Py_NewRef(end->memory)
                     : create_pages(end->memory, 0, Py_None, operation->stream);
    if (!end->pages)
        return wp_blame(end->name);
    end->has_table = of_slots || end->page_table != Py_None;
    end->slot_count = end->pages->page_count;
    if (end->has_table && !read_table(operation, of_slots ? end->slot_table : end->page_table, end))
        return wp_blame("%s_%s", end->name, of_slots ? "slots" : "pages");
    end->table.flags |= of_slots ? WEIR_TABLE_OF_SLOTS : 0;
    return of_slots ||
           !__builtin_mul_overflow(end->slot_count, end->pages->slots_per_page, &end->slot_count) ||
           wp_fail(PyExc_OverflowError, "the table lists too many slots");
}

/* weir is not told a table's length, so this is what keeps it within one. */
static bool choose_count(PyObject *given, const paged_side *dst, const paged_side *src,
                         size_t *out_count)
{
    *out_count = dst->has_table ? dst->slot_count : src->slot_count;
    if (given != Py_None && !wp_to_size(given, out_count))
        return wp_blame("count");
    if (given == Py_None && dst->has_table == src->has_table && dst->slot_count != src->slot_count)
        return wp_fail(PyExc_ValueError, "%zu slots cannot go to %zu without a count",
                       src->slot_count, dst->slot_count);
    return (*out_count <= dst->slot_count && *out_count <= src->slot_count) ||
           wp_fail(PyExc_IndexError, "cannot move %zu slots from %zu to %zu", *out_count,
                   src->slot_count, dst->slot_count);
}

static bool select_layers(PyObject *key, paged_side *end)
{
    const Py_ssize_t count = (Py_ssize_t)count_layers(end->pages);
    Py_ssize_t start = 0;
    Py_ssize_t stop = count;
    Py_ssize_t step = 1;
    int64_t index;
    if (PySlice_Check(key)) {
        if (PySlice_Unpack(key, &start, &stop, &step) != 0)
            return false;
        if (step != 1)
            return wp_fail(PyExc_ValueError, "the layers %R are not consecutive", key);
    } else if (key != Py_None) {
        if (!PyIndex_Check(key))
            return wp_fail(PyExc_TypeError, "expected an index or a slice, not %R", key);
        if (!wp_to_index(key, &index))
            return false;
        if (index < -count || index >= count)
            return wp_fail(PyExc_IndexError, "there is no layer %R among %zd", key, count);
        start = (Py_ssize_t)index;
        stop = start == -1 ? count : start + 1;
    }
    end->layer_count = (size_t)PySlice_AdjustIndices(count, &start, &stop, step);
    end->first_layer = (size_t)start;
    return true;
}

/* `both` is the key that applies to both sides. */
static bool choose_layers(PyObject *both, paged_side *dst, paged_side *src)
{
    if (both != Py_None && (dst->layer_key != Py_None || src->layer_key != Py_None))
        return wp_fail(PyExc_TypeError, "give layers, or dst_layers and src_layers, but not both");
    if (both != Py_None && count_layers(dst->pages) != count_layers(src->pages))
        return wp_fail(PyExc_ValueError,
                       "layers applies to both sides, but dst has %zu and src has %zu; use "
                       "dst_layers and src_layers",
                       count_layers(dst->pages), count_layers(src->pages));
    if (both != Py_None)
        return (select_layers(both, dst) && select_layers(both, src)) || wp_blame("layers");
    return (select_layers(dst->layer_key, dst) || wp_blame("dst_layers")) &&
           (select_layers(src->layer_key, src) || wp_blame("src_layers")) &&
           (dst->layer_count == src->layer_count ||
            wp_fail(PyExc_ValueError, "%zu layer%s cannot go to %zu", src->layer_count,
                    wp_plural((Py_ssize_t)src->layer_count), dst->layer_count));
}

/* One call makes one conversion, or none. */
static bool choose_conversion(const wp_casting *casting, const paged_side *dst,
                              const paged_side *src, weir_conversion *out_conversion)
{
    *out_conversion = (weir_conversion){0};
    for (size_t i = 0; i < dst->layer_count; i++) {
        const weir_conversion before = *out_conversion;
        if (!wp_casting_choose(casting, layer_of(dst->pages, dst->first_layer + i),
                               layer_of(src->pages, src->first_layer + i), out_conversion))
            return wp_blame("dst: layer %zu", dst->first_layer + i);
        if (i > 0 && wp_conversions_differ(&before, out_conversion))
            return wp_fail(
                PyExc_TypeError,
                "layer %zu has other types than the layer before; convert it in a call of its own",
                dst->first_layer + i);
    }
    return true;
}

static bool add_layers(wp_operation *operation, const paged_side *end, bool written)
{
    for (size_t i = end->first_layer; i < end->first_layer + end->layer_count; i++)
        if (!wp_operation_add(operation, layer_of(end->pages, i), written))
            return wp_blame("layer %zu", i);
    return true;
}

/* To weir, no views would mean all of them. */
static weir_status enqueue(weir_stream *stream, void *argument)
{
    const page_request *asked = argument;
    return asked->copy.view_count > 0
               ? weir_stream_copy_pages(stream, &asked->copy, &asked->options)
               : WEIR_OK;
}

static bool copy_pages(wp_operation *operation, paged_side *dst, paged_side *src, PyObject *count,
                       PyObject *layers, wp_casting *casting, const wp_limits *limits)
{
    weir_conversion conversion;
    if (!read_side(operation, dst) || !read_side(operation, src) ||
        !choose_layers(layers, dst, src) || !wp_casting_read_scale(casting, operation) ||
        !choose_conversion(casting, dst, src, &conversion))
        return false;
    page_request asked = {
        {sizeof asked.copy, dst->pages->handle, src->pages->handle, dst->table, src->table,
         .first_view = dst->first_layer, .view_count = dst->layer_count,
         .src_view_shift = (int64_t)src->first_layer - (int64_t)dst->first_layer,
         .dst_table_stride = dst->table_stride, .src_table_stride = src->table_stride},
        wp_with_conversion(wp_copy_options(limits), &conversion)};
    return choose_count(count, dst, src, &asked.copy.count) &&
           (add_layers(operation, dst, true) || wp_blame("dst")) &&
           (add_layers(operation, src, false) || wp_blame("src")) &&
           wp_operation_perform(operation, enqueue, &asked);
}

static void free_side(paged_side *end)
{
    Py_XDECREF((PyObject *)end->pages);
    wp_integers_free(&end->entries);
}

PyObject *wp_stream_copy_pages(PyObject *self, PyObject *args, PyObject *kwargs)
{
    paged_side dst = {"dst", NULL, Py_None, Py_None, Py_None};
    paged_side src = {"src", NULL, Py_None, Py_None, Py_None};
    PyObject *count = Py_None;
    PyObject *layers = Py_None;
    wp_casting casting = WP_NO_CASTING;
    wp_limits limits = WP_NO_LIMITS;
    wp_operation operation = {(wp_stream *)self};
    const bool enqueued =
        wp_parse(args, kwargs, "OO|OO$OOOOOOp" WP_CASTING_FORMAT WP_LIMIT_FORMAT ":copy_pages",
                 WP_KEYWORDS("", "", "dst_pages", "src_pages", "dst_slots", "src_slots", "count",
                             "layers", "dst_layers", "src_layers", "unique", WP_CASTING_KEYWORDS,
                             WP_LIMIT_KEYWORDS),
                 &dst.memory, &src.memory, &dst.page_table, &src.page_table, &dst.slot_table,
                 &src.slot_table, &count, &layers, &dst.layer_key, &src.layer_key, &limits.unique,
                 WP_CASTING_OUTPUTS(casting), WP_LIMIT_OUTPUTS(limits)) &&
        copy_pages(&operation, &dst, &src, count, layers, &casting, &limits);
    free_side(&dst);
    free_side(&src);
    wp_operation_free(&operation);
    return wp_none_if(enqueued);
}

bool wp_select_pages(wp_operation *operation, const wp_selection *given, bool written,
                     weir_payload *payload)
{
    paged_side end = {written ? "dst" : "src", given->memory, given->pages, given->slots};
    bool read = read_side(operation, &end) && end.pages &&
                (select_layers(given->layers, &end) || wp_blame("layers")) &&
                choose_count(given->count, &end, &end, &payload->count) &&
                add_layers(operation, &end, written);
    payload->pages = end.pages ? weir_pages_retain(end.pages->handle) : NULL;
    payload->first_view = end.first_layer;
    payload->view_count = end.layer_count;
    payload->table = end.table;
    payload->table_stride = end.table_stride;
    if (end.entries.items && !(payload->table.entries = wp_integers_take(&end.entries)))
        read = false;
    wp_integers_free(&end.entries);
    Py_XDECREF((PyObject *)end.pages);
    return read;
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
    PyObject *layers = PyTuple_New((Py_ssize_t)count_layers(pages));
    for (size_t i = 0; layers && i < count_layers(pages); i++) {
        PyObject *layer = show_layer(layer_of(pages, i));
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
    view = (weir_view){view.buffer, 0, 1, 1, {(int64_t)weir_buffer_size(view.buffer)}, {1}};
    wp_tensor *whole = wp_tensor_create(&view, WEIR_U8);
    PyObject *layers = whole ? PyTuple_New((Py_ssize_t)count_layers(cache)) : NULL;
    for (size_t i = 0; layers && i < count_layers(cache); i++) {
        const weir_tensor_info *like = type->lanes != 0 ? type : &layer_of(cache, i)->info;
        weir_tensor *handle;
        (void)weir_pages_view(pool, i, &view);
        wp_tensor *layer = wp_check(weir_tensor_reinterpret(whole->handle, &view, like->shape.type,
                                                            like->lanes, &handle))
                               ? wp_tensor_from_alias(whole, handle)
                               : NULL;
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
    const uint32_t element_size = (weir_type_bits(type.shape.type) * type.lanes + 7) / 8;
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
