/* Whole files. */
#ifndef WEIR_BASE_FILE_H
#define WEIR_BASE_FILE_H

#include <weir/status.h>

/* Reads a file of at most `limit` bytes. The caller frees them. */
weir_status wr_file_read(const char *path, size_t limit, char **out_bytes, size_t *out_size);

/*
 * Writes a file so that, whatever happens, it has either its old content or all of the new. A link
 * is followed, and a device or a pipe is written to in place.
 */
weir_status wr_file_replace(const char *path, const void *bytes, size_t size);

#endif
