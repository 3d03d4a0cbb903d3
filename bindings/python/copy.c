/* Stream.copy and Stream.copy_batch. */
#include "bindings/python/casting.h"
#include "bindings/python/grid.h"

enum {
    IDLE_POLLS = 100,
    LONGEST_BY_POINTER = 256 << 20 /* Nothing interrupts such a copy, so it must be brief. */
};

typedef struct tensor_pair {
    const wp_tensor *dst;
    const wp_tensor *src;
} tensor_pair;

typedef struct copy_request {
    wp_operation *operation;
    const wp_tensor *dst;
    weir_view src;
    weir_copy_options options;
} copy_request;

/* A list of pieces, of pages or of pairs of views. */
typedef struct batch_request {
    wp_grid grid;
    weir_piece *pieces;
    weir_view *dsts;
    weir_view *srcs;
    weir_conversion *conversions; /* One for each pair, or one for all pieces. */
    size_t count;
    wp_casting casting;
    weir_copy_options options;
} batch_request;

/* The three arguments that describe pieces, in this order. */
enum {
    DST_OFFSETS,
    SRC_OFFSETS,
    SIZES,
    COLUMNS
};

/* A number for each piece, or one for all. */
typedef struct column {
    wp_integers list;
    int64_t constant;
} column;

static bool have_same_shape(const wp_tensor *dst, const wp_tensor *src)
{
    const weir_shape *to = &dst->info.shape;
    const weir_shape *from = &src->info.shape;
    return to->rank == from->rank &&
           memcmp(to->dimensions, from->dimensions, to->rank * sizeof *to->dimensions) == 0;
}

/* As NumPy's `dst[...] = src` does, it lines up the last axes, and repeats those of one entry. */
static bool broadcast(const weir_view *dst, const weir_view *src, weir_view *out_src)
{
    *out_src = (weir_view){src->buffer, src->offset, src->element_size, dst->rank};
    memcpy(out_src->shape, dst->shape, sizeof dst->shape);
    for (uint32_t back = 1; back <= src->rank; back++) {
        const int64_t count = src->shape[src->rank - back];
        if (count == 1)
            continue;
        if (back > dst->rank || count != dst->shape[dst->rank - back])
            return false;
        out_src->strides[dst->rank - back] = src->strides[src->rank - back];
    }
    return true;
}

static bool require_dense(const wp_tensor *tensor, const char *name)
{
    return wp_tensor_is_dense(tensor) ||
           wp_fail(PyExc_ValueError, "%s: %R is not contiguous, as offsets in bytes need", name,
                   tensor);
}

static bool borrow_pair(wp_operation *operation, PyObject *dst, PyObject *src, tensor_pair *pair)
{
    return ((pair->dst = wp_operation_borrow(operation, dst, true)) || wp_blame("dst")) &&
           ((pair->src = wp_operation_borrow(operation, src, false)) || wp_blame("src"));
}

/* Gives the source's view in the shape of the destination. */
static bool fit_source(const tensor_pair *pair, weir_view *out_src)
{
    const weir_tensor_info *src = &pair->src->info;
    if (have_same_shape(pair->dst, pair->src))
        *out_src = src->view;
    else if ((src->flags & WEIR_TENSOR_PACKED) ||
             !broadcast(&pair->dst->info.view, &src->view, out_src))
        return wp_fail(PyExc_ValueError, "cannot broadcast %R to the shape of %R", pair->src,
                       pair->dst);
    return wp_require_whole_bytes(pair->dst) && wp_require_whole_bytes(pair->src);
}

static weir_status enqueue_copy(weir_stream *stream, void *argument)
{
    const copy_request *copy = argument;
    return weir_stream_copy_view(stream, &copy->dst->info.view, &copy->src, &copy->options);
}

/* To weir, a library's ordinary memory is the host device's own. */
static bool is_plain_pageable(const wp_tensor *tensor)
{
    const weir_buffer *buffer = tensor->info.view.buffer;
    const weir_memory memory = weir_buffer_memory(buffer);
    return tensor->sharing == WEIR_SHARING_HOST && weir_buffer_host_address(buffer) &&
           (memory == WEIR_MEMORY_PAGEABLE || memory == WEIR_MEMORY_DEVICE);
}

static bool is_on_gpu(const wp_tensor *tensor)
{
    return !weir_buffer_host_address(tensor->info.view.buffer) &&
           weir_buffer_memory(tensor->info.view.buffer) == WEIR_MEMORY_DEVICE;
}

/* Whether to use weir_stream_upload() or _download(), in which the calling thread does the host's
 * part. The call has to wait for a plain pageable tensor in any case. */
static bool goes_by_pointer(const tensor_pair *pair, const copy_request *copy)
{
    const weir_copy_options *options = &copy->options;
    return ((is_plain_pageable(pair->src) && is_on_gpu(pair->dst)) ||
            (is_plain_pageable(pair->dst) && is_on_gpu(pair->src))) &&
           !copy->operation->stream->device->is_host && !options->convert && options->flags == 0 &&
           options->max_bytes_per_second == 0 && options->max_multiprocessors == 0 &&
           have_same_shape(pair->dst, pair->src) && wp_tensor_is_dense(pair->dst) &&
           wp_tensor_is_dense(pair->src) && wp_tensor_size(pair->dst) <= LONGEST_BY_POINTER;
}

/* It needs an idle stream: behind other work, it would not hear Ctrl-C, and might read its source
 * too early. The polls allow for the wait that was just enqueued for the tensor's library. */
static weir_status enqueue_by_pointer(weir_stream *stream, void *argument)
{
    const copy_request *copy = argument;
    const weir_view *dst = &copy->dst->info.view;
    const weir_view *src = &copy->src;
    const size_t size = wp_tensor_size(copy->dst);
    weir_status idle = WEIR_NOT_READY;
    for (int polls = 0; polls < IDLE_POLLS && idle == WEIR_NOT_READY; polls++)
        idle = weir_stream_query(stream);
    if (idle != WEIR_OK || size == 0)
        return enqueue_copy(stream, argument);
    if (is_on_gpu(copy->dst))
        return weir_stream_upload(stream, dst->buffer, dst->offset,
                                  (char *)weir_buffer_host_address(src->buffer) + src->offset,
                                  size);
    copy->operation->is_over = true;
    return weir_stream_download(stream, (char *)weir_buffer_host_address(dst->buffer) + dst->offset,
                                src->buffer, src->offset, size);
}

static bool copy_pair(wp_operation *operation, const tensor_pair *pair, const wp_casting *casting,
                      const wp_limits *limits)
{
    weir_conversion conversion;
    copy_request copy;
    if (!wp_casting_choose(casting, pair->dst, pair->src, &conversion) ||
        !fit_source(pair, &copy.src))
        return false;
    copy.operation = operation;
    copy.dst = pair->dst;
    copy.options = wp_with_conversion(wp_copy_options(limits), &conversion);
    return wp_operation_perform(
        operation, goes_by_pointer(pair, &copy) ? enqueue_by_pointer : enqueue_copy, &copy);
}

PyObject *wp_stream_copy(PyObject *self, PyObject *args, PyObject *kwargs)
{
    PyObject *dst;
    PyObject *src;
    wp_limits limits = WP_NO_LIMITS;
    wp_casting casting = WP_NO_CASTING;
    if (!wp_parse(args, kwargs, "OO|$" WP_CASTING_FORMAT WP_LIMIT_FORMAT ":copy",
                  WP_KEYWORDS("", "", WP_CASTING_KEYWORDS, WP_LIMIT_KEYWORDS), &dst, &src,
                  WP_CASTING_OUTPUTS(casting), WP_LIMIT_OUTPUTS(limits)))
        return NULL;
    wp_operation operation = {(wp_stream *)self};
    tensor_pair pair;
    const bool enqueued = borrow_pair(&operation, dst, src, &pair) &&
                          wp_casting_read_scale(&casting, &operation) &&
                          copy_pair(&operation, &pair, &casting, &limits);
    wp_operation_free(&operation);
    return wp_none_if(enqueued);
}

/* A tensor may be part of its buffer, so weir's own check of the range is not enough. */
static bool require_within(const wp_tensor *tensor, size_t piece, int64_t offset, int64_t size)
{
    const int64_t limit = (int64_t)wp_tensor_size(tensor);
    return (offset >= 0 && size >= 0 && offset <= limit && size <= limit - offset) ||
           wp_fail(PyExc_IndexError, "piece %zu, %lld bytes at offset %lld, leaves the %lld of %R",
                   piece, (long long)size, (long long)offset, (long long)limit, tensor);
}

static bool set_piece(batch_request *list, size_t index, const tensor_pair *pair,
                      const int64_t *numbers)
{
    const weir_view *dst = &pair->dst->info.view;
    const weir_view *src = &pair->src->info.view;
    list->pieces[index] =
        (weir_piece){dst->buffer, dst->offset + (size_t)numbers[DST_OFFSETS], src->buffer,
                     src->offset + (size_t)numbers[SRC_OFFSETS], (size_t)numbers[SIZES]};
    if (!require_within(pair->dst, index, numbers[DST_OFFSETS], numbers[SIZES]))
        return false;
    const int64_t src_size = list->casting.convert
                                 ? numbers[SIZES] / dst->element_size * src->element_size
                                 : numbers[SIZES];
    return require_within(pair->src, index, numbers[SRC_OFFSETS], src_size);
}

static bool list_pairs(wp_operation *operation, PyObject *dsts, PyObject *srcs, batch_request *list)
{
    const Py_ssize_t count = PyTuple_Size(dsts);
    if (PyTuple_Size(srcs) != count)
        return wp_fail(PyExc_ValueError, "there %s %zd destination%s for %zd source%s",
                       count == 1 ? "is" : "are", count, wp_plural(count), PyTuple_Size(srcs),
                       wp_plural(PyTuple_Size(srcs)));
    list->count = (size_t)count;
    if (!(list->dsts = wp_allocate(list->count, sizeof *list->dsts)) ||
        !(list->srcs = wp_allocate(list->count, sizeof *list->srcs)) ||
        !(list->conversions = wp_allocate(list->count, sizeof *list->conversions)))
        return false;
    for (Py_ssize_t i = 0; i < count; i++) {
        tensor_pair pair;
        if (!borrow_pair(operation, PyTuple_GetItem(dsts, i), PyTuple_GetItem(srcs, i), &pair) ||
            !wp_casting_choose(&list->casting, pair.dst, pair.src, &list->conversions[i]) ||
            !fit_source(&pair, &list->srcs[i]))
            return wp_blame("pair %zd", i);
        list->dsts[i] = pair.dst->info.view;
    }
    return true;
}

static bool read_pairs(wp_operation *operation, PyObject *dst, PyObject *src, batch_request *list)
{
    if (!(PyList_Check(dst) || PyTuple_Check(dst)) || !(PyList_Check(src) || PyTuple_Check(src)))
        return wp_fail(PyExc_TypeError,
                       "a batch is two lists of tensors, or has offsets and sizes");
    PyObject *dsts = PySequence_Tuple(dst);
    PyObject *srcs = dsts ? PySequence_Tuple(src) : NULL;
    const bool listed = srcs && list_pairs(operation, dsts, srcs, list);
    Py_XDECREF(dsts);
    Py_XDECREF(srcs);
    return listed;
}

static bool read_column(PyObject *object, column *out_column)
{
    PyObject *answer = PyObject_CallMethod(wp_frameworks, "is_one_integer", "(O)", object);
    const bool read = answer && (answer == Py_True ? wp_to_index(object, &out_column->constant)
                                                   : wp_read_integers(object, &out_column->list));
    Py_XDECREF(answer);
    return read;
}

/* Gives the number of pieces, which is 1 if no column is a list. */
static bool read_columns(PyObject *const *objects, column *columns, size_t *out_count)
{
    static const char *const names[COLUMNS] = {"dst_offsets", "src_offsets", "sizes"};
    const wp_integers *first = NULL;
    for (size_t i = 0; i < COLUMNS; i++) {
        if (objects[i] == Py_None)
            return wp_fail(PyExc_TypeError, "dst_offsets, src_offsets and sizes go together");
        if (!read_column(objects[i], &columns[i]))
            return wp_blame(names[i]);
        if (!columns[i].list.items)
            continue;
        first = first ? first : &columns[i].list;
        if (columns[i].list.count != first->count)
            return wp_fail(PyExc_ValueError, "the lists of a batch have %zu and %zu entries",
                           first->count, columns[i].list.count);
    }
    *out_count = first ? first->count : 1;
    return true;
}

/* Unless a keyword says otherwise, pieces are bytes, whatever the types of their tensors. */
static bool are_bytes(const wp_casting *casting)
{
    return !casting->convert && !casting->saturate && casting->scale == Py_None;
}

static bool list_pieces(const tensor_pair *pair, const column *columns, batch_request *list)
{
    if (are_bytes(&list->casting))
        wp_grid_find(&list->grid, pair->dst, &columns[DST_OFFSETS].list, pair->src,
                     &columns[SRC_OFFSETS].list, columns[SIZES].constant);
    if (list->grid.count > 0)
        return true;
    bool listed = (list->pieces = wp_allocate(list->count, sizeof *list->pieces)) &&
                  (list->conversions = wp_allocate(1, sizeof *list->conversions)) &&
                  (are_bytes(&list->casting) ||
                   wp_casting_choose(&list->casting, pair->dst, pair->src, list->conversions));
    for (size_t piece = 0; listed && piece < list->count; piece++) {
        int64_t numbers[COLUMNS];
        for (size_t i = 0; i < COLUMNS; i++)
            numbers[i] = columns[i].list.items ? columns[i].list.items[piece] : columns[i].constant;
        listed = set_piece(list, piece, pair, numbers);
    }
    return listed;
}

static bool read_pieces(wp_operation *operation, PyObject *dst, PyObject *src,
                        PyObject *const *objects, batch_request *list)
{
    column columns[COLUMNS] = {0};
    tensor_pair pair;
    const bool listed = borrow_pair(operation, dst, src, &pair) && require_dense(pair.dst, "dst") &&
                        require_dense(pair.src, "src") &&
                        read_columns(objects, columns, &list->count) &&
                        list_pieces(&pair, columns, list);
    for (size_t i = 0; i < COLUMNS; i++)
        wp_integers_free(&columns[i].list);
    return listed;
}

/* Pairs in a row that have the same types go in one call. If `checking`, the calls are made with no
 * pairs, so that a conversion that weir lacks is refused before anything is enqueued. */
static weir_status enqueue_pairs(weir_stream *stream, const batch_request *list, bool checking)
{
    weir_status status = WEIR_OK;
    size_t first = 0;
    do {
        const weir_conversion *conversion = &list->conversions[first];
        size_t end = first;
        while (end < list->count && !wp_conversions_differ(conversion, &list->conversions[end]))
            end++;
        const weir_copy_options options =
            end > first ? wp_with_conversion(list->options, conversion) : list->options;
        if (!checking || first > 0)
            status = weir_stream_copy_views(stream, list->dsts + first, list->srcs + first,
                                            checking ? 0 : end - first, &options);
        first = end;
    } while (status == WEIR_OK && first < list->count);
    return status;
}

static weir_status enqueue_batch(weir_stream *stream, void *argument)
{
    const batch_request *list = argument;
    if (list->grid.count > 0)
        return wp_grid_copy(stream, &list->grid, &list->options);
    if (list->pieces) {
        const weir_copy_options options = wp_with_conversion(list->options, list->conversions);
        return weir_stream_copy_batch(stream, list->pieces, list->count, &options);
    }
    const weir_status status = enqueue_pairs(stream, list, true);
    return status == WEIR_OK ? enqueue_pairs(stream, list, false) : status;
}

PyObject *wp_stream_copy_batch(PyObject *self, PyObject *args, PyObject *kwargs)
{
    PyObject *dst;
    PyObject *src;
    PyObject *objects[COLUMNS] = {Py_None, Py_None, Py_None};
    wp_limits limits = WP_NO_LIMITS;
    wp_casting casting = WP_NO_CASTING;
    if (!wp_parse(args, kwargs, "OO|OOO$p" WP_CASTING_FORMAT WP_LIMIT_FORMAT ":copy_batch",
                  WP_KEYWORDS("", "", "dst_offsets", "src_offsets", "sizes", "unique",
                              WP_CASTING_KEYWORDS, WP_LIMIT_KEYWORDS),
                  &dst, &src, &objects[DST_OFFSETS], &objects[SRC_OFFSETS], &objects[SIZES],
                  &limits.unique, WP_CASTING_OUTPUTS(casting), WP_LIMIT_OUTPUTS(limits)))
        return NULL;
    wp_operation operation = {(wp_stream *)self};
    batch_request list = {.casting = casting, .options = wp_copy_options(&limits)};
    const bool pairs = objects[DST_OFFSETS] == Py_None && objects[SRC_OFFSETS] == Py_None &&
                       objects[SIZES] == Py_None;
    const bool enqueued = wp_casting_read_scale(&list.casting, &operation) &&
                          (pairs ? read_pairs(&operation, dst, src, &list)
                                 : read_pieces(&operation, dst, src, objects, &list)) &&
                          wp_operation_perform(&operation, enqueue_batch, &list);
    wp_grid_free(&list.grid);
    free(list.pieces);
    free(list.dsts);
    free(list.srcs);
    free(list.conversions);
    wp_operation_free(&operation);
    return wp_none_if(enqueued);
}
