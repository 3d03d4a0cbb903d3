#include "tools/arrays.h"

#include "tools/command.h"
#include "tools/input.h"
#include "tools/npy.h"

#include <stdlib.h>
#include <string.h>
#include <weir/copy.h>

enum {
    OPERAND_ALIGNMENT = 16 /* That a binder may count on. */
};

typedef struct array {
    weir_plan_buffer_info info;
    weir_buffer *buffer;
    char *file; /* An input's bytes, until they are uploaded. */
    npy_header header;
} array;

static bool is_input(const array *item)
{
    return item->info.role == WEIR_ROLE_INPUT || item->info.role == WEIR_ROLE_IN_OUT;
}

/* Puts "parameter 1 (x) expects f32[8], but " before the cause. */
static weir_status fail_parameter(const array *item, size_t number, weir_status status)
{
    return fail(status, "parameter %zu (%s) expects %s, but %s", number, item->info.name,
                format_shape(&item->info.shape, 0).text, weir_error_message());
}

static weir_status check_count(const arrays *a, size_t given)
{
    size_t expected = 0;
    const array *first_missing = NULL;
    for (size_t i = 0; i < a->count; i++)
        if (is_input(&a->items[i]) && expected++ == given)
            first_missing = &a->items[i];
    if (given == expected)
        return WEIR_OK;
    set_error("the program takes %zu input%s and got %zu: give one --input for each parameter",
              expected, expected == 1 ? "" : "s", given);
    if (first_missing)
        set_error("parameter %zu (%s), %s, has no input: %s", given, first_missing->info.name,
                  format_shape(&first_missing->info.shape, 0).text, weir_error_message());
    return WEIR_INVALID_ARGUMENT;
}

static weir_status fail_in_file(const input *in, weir_status status)
{
    return fail(status, "%s cannot be used: %s", in->name, weir_error_message());
}

static weir_status read_file(array *item, input *in)
{
    npy_header *header = &item->header;
    TRY(input_read(in, NPY_MAX_HEADER));
    weir_status status = npy_read_header(in->bytes, in->size, header);
    if (status != WEIR_OK)
        return fail_in_file(in, status);
    if (!npy_holds(header, &item->info.shape))
        return fail(WEIR_INVALID_ARGUMENT, "%s holds %s", in->name,
                    format_shape(&header->shape, header->element_size).text);
    TRY(input_read(in, header->data_offset + header->data_size + 1));
    status = npy_read_data(header, in->bytes, in->size);
    if (status != WEIR_OK)
        return fail_in_file(in, status);
    item->file = in->bytes;
    in->bytes = NULL;
    return WEIR_OK;
}

static weir_status read_input(array *item, size_t number, const char *path)
{
    input in;
    TRY(input_open(path, &in));
    const weir_status status = read_file(item, &in);
    input_close(&in);
    return status == WEIR_OK || status == WEIR_IO_ERROR || status == WEIR_OUT_OF_MEMORY
               ? status
               : fail_parameter(item, number, status);
}

weir_status arrays_read(arrays *a, const weir_plan *plan, const char *const *paths, size_t count)
{
    const size_t buffer_count = weir_plan_buffer_count(plan);
    *a = (arrays){.plan = plan,
                  .items = calloc(buffer_count + 1, sizeof(array)),
                  .bound = calloc(buffer_count + 1, sizeof(weir_buffer *))};
    if (!a->items || !a->bound)
        return fail(WEIR_OUT_OF_MEMORY, "no memory to list %zu buffers", buffer_count);
    a->count = buffer_count;
    for (size_t i = 0; i < a->count; i++) {
        a->items[i].info.struct_size = sizeof a->items[i].info;
        TRY(weir_plan_describe_buffer(plan, i, &a->items[i].info));
    }
    TRY(check_count(a, count));
    for (size_t i = 0, number = 0; i < a->count; i++) {
        if (!is_input(&a->items[i]))
            continue;
        TRY(read_input(&a->items[i], number, paths[number]));
        number++;
    }
    return WEIR_OK;
}

/* The array as the plan lays it out. */
static weir_view plan_view(const array *item)
{
    const weir_shape *shape = &item->info.shape;
    weir_view view = {item->buffer, .element_size = weir_type_size(shape->type),
                      .rank = shape->rank};
    memcpy(view.shape, shape->dimensions, sizeof view.shape);
    memcpy(view.strides, item->info.strides, sizeof view.strides);
    return view;
}

/* The array as a file lays it out. */
static weir_view file_view(const array *item, weir_buffer *buffer, size_t offset, bool is_fortran)
{
    weir_view view = plan_view(item);
    view.buffer = buffer;
    view.offset = offset;
    int64_t stride = view.element_size;
    for (uint32_t i = 0; i < view.rank; i++) {
        const uint32_t axis = is_fortran ? i : view.rank - 1 - i;
        view.strides[axis] = stride;
        stride *= view.shape[axis];
    }
    return view;
}

static bool has_layout(const array *item, const weir_view *view)
{
    for (uint32_t axis = 0; axis < view->rank; axis++)
        if (view->shape[axis] > 1 && view->strides[axis] != item->info.strides[axis])
            return false;
    return true;
}

static weir_status allocate(array *item, weir_device *device)
{
    const weir_plan_buffer_info *info = &item->info;
    const weir_status status =
        weir_buffer_allocate(device, info->memory, info->size, &item->buffer);
    return status == WEIR_OK ? WEIR_OK
                             : fail(status, "%s, %s: %s", info->name,
                                    format_shape(&info->shape, 0).text, weir_error_message());
}

/* The host runs on the file's own bytes if it can. */
static weir_status fill_from(array *item, weir_stream *stream, const weir_view *file)
{
    int64_t is_host;
    TRY(weir_device_query(weir_stream_device(stream), WEIR_DEVICE_HAS_HOST_MEMORY, &is_host));
    if (is_host && has_layout(item, file) && file->offset % OPERAND_ALIGNMENT == 0)
        return weir_buffer_slice(file->buffer, file->offset, item->info.size, &item->buffer);
    TRY(allocate(item, weir_stream_device(stream)));
    const weir_view dst = plan_view(item);
    return weir_stream_copy_view(stream, &dst, file, NULL);
}

static weir_status upload(array *item, weir_stream *stream)
{
    const npy_header *header = &item->header;
    const weir_wrap_options options = {sizeof options, .deleter = free, .user = item->file};
    weir_buffer *file;
    TRY(weir_buffer_wrap(weir_stream_device(stream), item->file,
                         header->data_offset + header->data_size, &options, &file));
    item->file = NULL;
    const weir_view src = file_view(item, file, header->data_offset, header->fortran_order);
    const weir_status status = fill_from(item, stream, &src);
    weir_buffer_release(file);
    return status;
}

weir_status arrays_upload(arrays *a, weir_stream *stream)
{
    for (array *item = a->items; item < a->items + a->count; item++) {
        if (!is_input(item) && item->info.role != WEIR_ROLE_OUTPUT)
            continue;
        TRY(is_input(item) ? upload(item, stream) : allocate(item, weir_stream_device(stream)));
        a->bound[a->bound_count++] = item->buffer;
        TRY(weir_buffer_set_name(item->buffer, item->info.name));
    }
    return WEIR_OK;
}

/* `buffer` is in host memory, and has the elements in C order. */
static weir_status write_array(const array *item, weir_buffer *buffer, const char *path,
                               output_set *set)
{
    char header[NPY_MAX_WRITTEN_HEADER];
    const output_piece pieces[] = {
        {header, npy_write_header(&item->info.shape, header)},
        {weir_buffer_host_address(buffer), weir_buffer_size(buffer)},
    };
    return output_file(set, path, pieces, COUNT(pieces));
}

static weir_status write_result(const array *item, weir_stream *stream, const char *path,
                                output_set *set)
{
    const weir_view src = plan_view(item);
    weir_view dst = file_view(item, NULL, 0, false);
    size_t size;
    TRY(weir_shape_size(&item->info.shape, &size));
    if (weir_buffer_host_address(item->buffer) && has_layout(item, &dst) && size == item->info.size)
        return write_array(item, item->buffer, path, set);
    TRY(weir_buffer_allocate(weir_stream_device(stream), WEIR_MEMORY_PAGEABLE, size, &dst.buffer));
    weir_status status = weir_stream_copy_view(stream, &dst, &src, NULL);
    if (status == WEIR_OK)
        status = weir_stream_synchronize(stream);
    if (status == WEIR_OK)
        status = write_array(item, dst.buffer, path, set);
    weir_buffer_release(dst.buffer);
    return status;
}

weir_status arrays_write(const arrays *a, weir_stream *stream, char *const *paths, output_set *set)
{
    size_t count;
    const size_t *results = weir_plan_results(a->plan, &count);
    for (size_t i = 0; i < count; i++)
        TRY(write_result(&a->items[results[i]], stream, paths[i], set));
    return WEIR_OK;
}

void arrays_free(arrays *a)
{
    for (size_t i = 0; i < a->count; i++) {
        weir_buffer_release(a->items[i].buffer);
        free(a->items[i].file);
    }
    free(a->items);
    free(a->bound);
}
