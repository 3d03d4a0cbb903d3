/*
 * Loads a safetensors file onto a device. Jansson parses the header; the file is then a buffer, and
 * all of its tensors are one batch of copies. Given a rank, it loads only that rank's share of the
 * columns of each matrix, as a tensor-parallel engine would.
 *
 *     load_safetensors FILE [DEVICE [RANK RANKS]]
 */
#include "example.h"

#include <fcntl.h>
#include <jansson.h>
#include <sys/stat.h>
#include <unistd.h>

enum {
    HEADER_LIMIT = 100000000
};

/* The header follows its length, which has 8 bytes, the lowest first. */
static json_t *read_header(int fd, size_t *out_data_offset)
{
    unsigned char prefix[8];
    uint64_t length = 0;
    json_error_t error;
    if (read(fd, prefix, sizeof prefix) != sizeof prefix)
        fail("the file is too short");
    for (size_t i = sizeof prefix; i-- > 0;)
        length = length << 8 | prefix[i];
    char *text = length <= HEADER_LIMIT ? malloc(length + 1) : NULL;
    if (!text || read(fd, text, length) != (ssize_t)length)
        fail("it is not a safetensors file, or has been cut short");
    json_t *header = json_loadb(text, length, JSON_REJECT_DUPLICATES, &error);
    if (!json_is_object(header))
        fail(header ? "the header is not an object" : error.text);
    free(text);
    (void)json_object_del(header, "__metadata__");
    *out_data_offset = sizeof prefix + length;
    return header;
}

/* Only the size of an element matters here. weir checks that the view stays within the file. */
static weir_view view_of(json_t *entry, weir_buffer *file, size_t data_offset)
{
    json_t *extents;
    json_int_t first, end;
    json_error_t error;
    weir_shape shape = {WEIR_U8};
    size_t count;
    weir_view view;
    if (json_unpack_ex(entry, &error, 0, "{s:o, s:[II]}", "shape", &extents, "data_offsets", &first,
                       &end) != 0)
        fail(error.text);
    if (json_array_size(extents) > WEIR_MAX_RANK || first < 0 || end < first)
        fail("a tensor has too many axes, or wrong offsets");
    for (; shape.rank < json_array_size(extents); shape.rank++)
        shape.dimensions[shape.rank] = json_integer_value(json_array_get(extents, shape.rank));
    check(weir_shape_size(&shape, &count));
    const size_t size = (size_t)(end - first);
    if (count == 0 || size % count != 0 || size / count > sizeof(double)) {
        shape = (weir_shape){WEIR_U8, 1, {(int64_t)size}}; /* Such as 4-bit numbers: as bytes. */
        count = size;
    }
    check(weir_view_dense(file, data_offset + (size_t)first, size ? (uint32_t)(size / count) : 1,
                          shape.rank, shape.dimensions, &view));
    return view;
}

static size_t size_of(const weir_view *view)
{
    size_t size = view->element_size;
    for (uint32_t axis = 0; axis < view->rank; axis++)
        size *= (size_t)view->shape[axis];
    return size;
}

static int by_offset(const void *a, const void *b)
{
    const size_t x = ((const weir_view *)a)->offset, y = ((const weir_view *)b)->offset;
    return (x > y) - (x < y);
}

/* Lists a rank's part of each tensor, in the order of the file. Slicing reads nothing. */
static weir_view *list_tensors(json_t *header, weir_buffer *file, size_t data_offset, long rank,
                               long ranks)
{
    weir_view *views = calloc(json_object_size(header) + 1, sizeof *views);
    size_t count = 0;
    if (!views)
        fail("out of memory");
    for (void *at = json_object_iter(header); at; at = json_object_iter_next(header, at)) {
        weir_view *view = &views[count++];
        *view = view_of(json_object_iter_value(at), file, data_offset);
        if (view->rank == 2 && view->shape[1] % ranks == 0)
            check(
                weir_view_range(view, 1, view->shape[1] / ranks * rank, view->shape[1] / ranks, 1));
    }
    qsort(views, count, sizeof *views, by_offset);
    return views;
}

/* Stands for an engine's own tensors: dense ones, in one allocation. */
static weir_view *allocate_like(weir_device *device, const weir_view *sources, size_t count,
                                weir_buffer **out_memory)
{
    weir_view *views = calloc(count + 1, sizeof *views);
    size_t size = 0;
    if (!views)
        fail("out of memory");
    for (size_t i = 0; i < count; i++) {
        views[i].offset = size;
        size += (size_of(&sources[i]) + 255) / 256 * 256;
    }
    check(weir_buffer_allocate(device, WEIR_MEMORY_DEVICE, size, out_memory));
    for (size_t i = 0; i < count; i++)
        check(weir_view_dense(*out_memory, views[i].offset, sources[i].element_size,
                              sources[i].rank, sources[i].shape, &views[i]));
    return views;
}

static void check_last_byte(weir_stream *stream, int fd, const weir_view *dst, const weir_view *src)
{
    char arrived, expected;
    off_t last = (off_t)(src->offset + src->element_size - 1);
    if (size_of(src) == 0)
        return;
    for (uint32_t axis = 0; axis < src->rank; axis++)
        last += (src->shape[axis] - 1) * src->strides[axis];
    check(weir_stream_download(stream, &arrived, dst->buffer, dst->offset + size_of(dst) - 1, 1));
    if (pread(fd, &expected, 1, last) != 1 || arrived != expected)
        fail("the last byte of a tensor did not arrive");
}

int main(int argc, char **argv)
{
    const long rank = argc == 5 ? strtol(argv[3], NULL, 10) : 0;
    const long ranks = argc == 5 ? strtol(argv[4], NULL, 10) : 1;
    if (argc < 2 || argc == 4 || argc > 5 || rank < 0 || rank >= ranks) {
        fputs("usage: load_safetensors FILE [DEVICE [RANK RANKS]]\n", stderr);
        return 2;
    }
    struct stat status;
    const int fd = open(argv[1], O_RDONLY);
    if (fd < 0 || fstat(fd, &status) != 0) {
        perror(argv[1]);
        return EXIT_FAILURE;
    }
    weir_device *device;
    weir_stream *stream;
    weir_buffer *file, *memory;
    const weir_file_options options = {sizeof options, WEIR_FILE_BLOCKING};
    check(weir_device_open(argc > 2 ? argv[2] : NULL, NULL, &device));
    check(weir_stream_create(device, NULL, &stream));
    check(weir_buffer_from_file(device, fd, 0, (size_t)status.st_size, &options, &file));

    size_t data_offset, total = 0;
    json_t *header = read_header(fd, &data_offset);
    const size_t count = json_object_size(header);
    weir_view *sources = list_tensors(header, file, data_offset, rank, ranks);
    weir_view *tensors = allocate_like(device, sources, count, &memory);

    const double start = seconds_now();
    check(weir_stream_copy_views(stream, tensors, sources, count, NULL));
    check(weir_stream_synchronize(stream));
    const double seconds = seconds_now() - start;

    for (size_t i = 0; i < count; i++) {
        check_last_byte(stream, fd, &tensors[i], &sources[i]);
        total += size_of(&tensors[i]);
    }
    printf("%zu tensors, %zu bytes, on %s in %.3f s: %.1f GB/s\n", count, total,
           weir_device_name(device), seconds, (double)total / seconds * 1e-9);

    free(tensors);
    free(sources);
    json_decref(header);
    close(fd);
    weir_buffer_release(memory);
    weir_buffer_release(file);
    weir_stream_release(stream);
    weir_device_release(device);
}
