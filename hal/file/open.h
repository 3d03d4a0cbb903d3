/* The root buffer of a range of a file. */
#ifndef WEIR_FILE_OPEN_H
#define WEIR_FILE_OPEN_H

#include "hal/core/buffer.h"
#include "hal/file/descriptors.h"

enum {
    WR_FILE_OFFSET_BITS = 46 /* Of a buffer's `file_position`. The file's number is above them. */
};

typedef struct wr_open_file {
    weir_buffer buffer;
    bool blocking; /* WEIR_FILE_BLOCKING. */
    bool direct;   /* It may bypass the page cache. */
    wr_file_descriptors *descriptors;
    /* The file from its start, mapped without access, only to ask what is cached. May be NULL. */
    char *mapping;
    size_t mapping_size;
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
