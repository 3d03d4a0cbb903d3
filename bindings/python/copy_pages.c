/* Stream.copy_pages, and the same selection of pages for Stream.send and Stream.receive. */
#include "bindings/python/casting.h"
#include "bindings/python/integers.h"
#include "bindings/python/pages.h"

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
    size_t slot_count; /* The slots that the table lists or, without one, all that there are. */
    size_t first_layer;
    size_t layer_count;
} paged_side;

typedef struct page_request {
    weir_page_copy copy;
    weir_copy_options options;
} page_request;

/* The table is read in the order of the stream. */
static bool use_in_order(wp_operation *operation, wp_tensor *table, paged_side *side)
{
    const weir_tensor_info *info = &table->info;
    if (info->shape.rank != 1 || info->lanes != 1 ||
        (info->shape.type != WEIR_S32 && info->shape.type != WEIR_S64))
        return wp_fail(info->shape.type == WEIR_PRED ? PyExc_TypeError : PyExc_ValueError,
                       "a table is one axis of int32 or int64, not %R", table);
    side->table_stride = info->view.strides[0];
    side->table = (weir_page_table){.buffer = info->view.buffer,
                                    .offset = info->view.offset,
                                    .type = info->shape.type,
                                    .flags = side->table_stride == 0 ? WEIR_TABLE_BROADCAST : 0U};
    side->slot_count = (size_t)info->shape.dimensions[0];
    return wp_operation_add(operation, table, false);
}

/* The table is read during the call. */
static bool use_at_once(PyObject *table, paged_side *side)
{
    const bool read = wp_read_integers(table, &side->entries);
    side->table = (weir_page_table){.entries = side->entries.items, .type = WEIR_S64};
    side->slot_count = side->entries.count;
    return read;
}

static bool read_table(wp_operation *operation, PyObject *object, paged_side *side)
{
    if (PyList_CheckExact(object) || !wp_is_tensor_like(object))
        return use_at_once(object, side);
    wp_tensor *table = wp_borrow_for_work(object, operation->stream);
    const bool read = table && (table->is_plain && wp_tensor_is_on_host(table)
                                    ? use_at_once((PyObject *)table, side)
                                    : use_in_order(operation, table, side));
    Py_XDECREF((PyObject *)table);
    return read;
}

static bool read_side(wp_operation *operation, paged_side *side)
{
    const bool of_slots = side->slot_table != Py_None;
    if (of_slots && side->page_table != Py_None)
        return wp_fail(PyExc_TypeError, "a side takes a table of pages or of slots, not both");
    side->pages = wp_is(side->memory, &wp_pages_class)
                      ? (wp_pages *)Py_NewRef(side->memory)
                      : wp_pages_create(side->memory, 0, Py_None, operation->stream);
    if (!side->pages)
        return wp_blame(side->name);
    side->has_table = of_slots || side->page_table != Py_None;
    side->slot_count = side->pages->page_count;
    if (side->has_table &&
        !read_table(operation, of_slots ? side->slot_table : side->page_table, side))
        return wp_blame("%s_%s", side->name, of_slots ? "slots" : "pages");
    side->table.flags |= of_slots ? WEIR_TABLE_OF_SLOTS : 0;
    return of_slots ||
           !__builtin_mul_overflow(side->slot_count, side->pages->slots_per_page,
                                   &side->slot_count) ||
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

static bool select_layers(PyObject *key, paged_side *side)
{
    const Py_ssize_t count = (Py_ssize_t)wp_pages_layer_count(side->pages);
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
    side->layer_count = (size_t)PySlice_AdjustIndices(count, &start, &stop, step);
    side->first_layer = (size_t)start;
    return true;
}

/* `both` is the key that applies to both sides. */
static bool choose_layers(PyObject *both, paged_side *dst, paged_side *src)
{
    if (both != Py_None && (dst->layer_key != Py_None || src->layer_key != Py_None))
        return wp_fail(PyExc_TypeError, "give layers, or dst_layers and src_layers, but not both");
    if (both != Py_None && wp_pages_layer_count(dst->pages) != wp_pages_layer_count(src->pages))
        return wp_fail(PyExc_ValueError,
                       "layers applies to both sides, but dst has %zu and src has %zu; use "
                       "dst_layers and src_layers",
                       wp_pages_layer_count(dst->pages), wp_pages_layer_count(src->pages));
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
        if (!wp_casting_choose(casting, wp_pages_layer(dst->pages, dst->first_layer + i),
                               wp_pages_layer(src->pages, src->first_layer + i), out_conversion))
            return wp_blame("dst: layer %zu", dst->first_layer + i);
        if (i > 0 && wp_conversions_differ(&before, out_conversion))
            return wp_fail(
                PyExc_TypeError,
                "layer %zu has other types than the layer before; convert it in a call of its own",
                dst->first_layer + i);
    }
    return true;
}

static bool add_layers(wp_operation *operation, const paged_side *side, bool written)
{
    for (size_t i = side->first_layer; i < side->first_layer + side->layer_count; i++)
        if (!wp_operation_add(operation, wp_pages_layer(side->pages, i), written))
            return wp_blame("layer %zu", i);
    return true;
}

/* An empty selection of layers is not passed on, since to weir a count of 0 means all. */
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

static void free_side(paged_side *side)
{
    Py_XDECREF((PyObject *)side->pages);
    wp_integers_free(&side->entries);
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
    paged_side side = {written ? "dst" : "src", given->memory, given->pages, given->slots};
    bool read = read_side(operation, &side) && side.pages &&
                (select_layers(given->layers, &side) || wp_blame("layers")) &&
                choose_count(given->count, &side, &side, &payload->count) &&
                add_layers(operation, &side, written);
    payload->pages = side.pages ? weir_pages_retain(side.pages->handle) : NULL;
    payload->first_view = side.first_layer;
    payload->view_count = side.layer_count;
    payload->table = side.table;
    payload->table_stride = side.table_stride;
    if (side.entries.items && !(payload->table.entries = wp_integers_take(&side.entries)))
        read = false;
    wp_integers_free(&side.entries);
    Py_XDECREF((PyObject *)side.pages);
    return read;
}
