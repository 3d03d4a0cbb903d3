/*
 * Finds a file that a subcommand would write over one that it reads or also writes. Files are
 * compared by device and inode, so links and other spellings of a path make no difference.
 */
#ifndef WEIR_TOOLS_CLASH_H
#define WEIR_TOOLS_CLASH_H

#include <weir/status.h>

/* A file that the command uses. */
typedef struct file_use {
    const char *role; /* For messages, such as "the input". */
    const char *path; /* "-" is standard input or output. NULL is skipped. */
    bool is_written;
} file_use;

/* Fails if a file that is written is used twice. Devices and pipes may be. A file whose directory
 * does not exist yet cannot be identified, and is skipped. */
weir_status refuse_clashes(const file_use *uses, size_t count);

#endif
