/* The root buffer of a file: its descriptors, and the number that tells it from other files. */
#ifndef WEIR_FILE_OPEN_H
#define WEIR_FILE_OPEN_H

#include "hal/core/buffer.h"

#include <sys/types.h>

enum {
    WR_FILE_OFFSET_BITS = 46 /* Of a buffer's `file_position`. The file's number is above them. */
};

typedef struct wr_open_file {
    weir_buffer buffer;
    bool blocking; /* WEIR_FILE_BLOCKING. */
    int fd;
    int direct_fd; /* The same file with O_DIRECT, or -1 if all goes through the page cache. */
    /* The file from its start, mapped without access, only to ask what is cached. May be NULL. */
    char *mapping;
    size_t mapping_size;
    /* Direct writes share it, and cached ones take it alone: the kernel does not keep the two
     * coherent when they meet in one large page of its cache. */
    pthread_rwlock_t writing;

    dev_t file_system;
    ino_t inode;
    uint64_t number; /* The same for all buffers of one file. */
    struct wr_open_file *next;
} wr_open_file;

static inline wr_open_file *wr_file_of(const weir_buffer *buffer)
{
    return WR_CONTAINER(buffer->root, wr_open_file, buffer);
}

/* Where a buffer begins in its file. */
static inline int64_t wr_file_offset(const weir_buffer *buffer)
{
    return (int64_t)(buffer->file_position % (UINT64_C(1) << WR_FILE_OFFSET_BITS));
}

#endif
