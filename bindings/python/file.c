/* weir.from_file. */
#include "bindings/python/dlpack.h"
#include "bindings/python/objects.h"

#include <weir/file.h>

PyObject *wp_from_file(PyObject *Py_UNUSED(module), PyObject *args, PyObject *kwargs)
{
    PyObject *file;
    size_t size;
    size_t offset = 0;
    int cached = false;
    int blocking = false;
    if (!wp_parse(args, kwargs, "OO&|$O&pp:from_file",
                  WP_KEYWORDS("", "size", "offset", "cached", "blocking"), &file, wp_to_size, &size,
                  wp_to_size, &offset, &cached, &blocking))
        return NULL;
    const int fd = PyObject_AsFileDescriptor(file);
    const wp_device *host = fd < 0 ? NULL : wp_device_of_label((weir_dlpack_device){WP_DL_CPU, 0});
    const weir_file_options options = {sizeof options, (cached ? WEIR_FILE_CACHED : 0U) |
                                                           (blocking ? WEIR_FILE_BLOCKING : 0U)};
    weir_view view = {.element_size = 1, .rank = 1, .shape = {(int64_t)size}, .strides = {1}};
    if (!host ||
        !WP_CALL(weir_buffer_from_file(host->handle, fd, offset, size, &options, &view.buffer)))
        return NULL;
    wp_tensor *tensor = wp_tensor_create(&view, WEIR_U8);
    WP_RELEASE(weir_buffer_release(view.buffer));
    return (PyObject *)tensor;
}
