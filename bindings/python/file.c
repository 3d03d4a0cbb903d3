/* weir.from_file. */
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
    const wp_device *host = fd < 0 ? NULL : wp_host_device();
    const weir_file_options options = {sizeof options, (cached ? WEIR_FILE_CACHED : 0U) |
                                                           (blocking ? WEIR_FILE_BLOCKING : 0U)};
    weir_buffer *buffer;
    if (!host || !WP_CALL(weir_buffer_from_file(host->handle, fd, offset, size, &options, &buffer)))
        return NULL;
    return (PyObject *)wp_tensor_from_buffer(buffer);
}
