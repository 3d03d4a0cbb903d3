/*
 * Writes a set of files, all or none. Each is written under a temporary name, and renamed only when
 * all are whole, so a failure or Ctrl-C leaves no new file and damages no old one.
 */
#ifndef WEIR_TOOLS_OUTPUT_H
#define WEIR_TOOLS_OUTPUT_H

#include <weir/status.h>

/* Zero is an empty set. */
typedef struct output_set {
    struct output_entry *newest;
} output_set;

typedef struct output_piece {
    const void *bytes;
    size_t size;
} output_piece;

/* Creates a directory, and those above it, unless they exist. */
weir_status output_directory(output_set *set, const char *path);

/* Writes the pieces as one file. A path that names a device or a pipe is written directly. */
weir_status output_file(output_set *set, const char *path, const output_piece *pieces,
                        size_t count);

/* Renames the files if `status` is WEIR_OK, and otherwise removes all that was created. */
weir_status output_finish(output_set *set, weir_status status);

#endif
