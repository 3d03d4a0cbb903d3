/** weir_file - a range of a file as a buffer
 *
 * Such a buffer is a source or a destination for every copy in <weir/copy.h>: plain, batched,
 * strided, paged or converting. It can hold the items of a prefetcher, too. The file is read and
 * written in the order of the stream, by weir's threads, through a bounded amount of pinned memory.
 * It has no address, so a kernel cannot take it as an argument.
 *
 * Neighbouring pieces are read together, and blocks of the disk that hold no wanted byte are not
 * read. What is in the page cache is read from there. The rest, and long writes, bypass the cache,
 * with many requests in flight.
 *
 * A file that has become too short, a full disk or an I/O error fails the stream with
 * WEIR_IO_ERROR. The message names the file, the offset and the cause, and the native code is the
 * errno, if there is one. The destination of that copy is then undefined. Written bytes are durable
 * only after the copy is done and the caller has called fsync().
 *
 * Guide: checkpoints.md. Examples: load_safetensors.c.
 */
#ifndef WEIR_FILE_H
#define WEIR_FILE_H

#include <weir/buffer.h>

#ifdef __cplusplus
extern "C" {
#endif

/** Flags of weir_file_options. */
enum {
    /** Refuse the buffer as a destination, as if the file were open only for reading. */
    WEIR_FILE_READ_ONLY = 1 << 0,
    /** Never bypass the page cache. It suits a file that fits in memory and is read many times. */
    WEIR_FILE_CACHED = 1 << 1,
    /** A call that copies from or to the file may wait for the stream's earlier work, read or
     * write the file before it returns, and return a failure of that in place of failing the
     * stream. This is faster, so set it where the caller would wait anyway, as in loading or saving
     * a model. The copy is still done only when the stream is. */
    WEIR_FILE_BLOCKING = 1 << 2
};

/** How to treat a file. */
typedef struct weir_file_options {
    size_t struct_size;
    uint64_t flags; /**< WEIR_FILE_* flags. */
} weir_file_options;

/** Makes a buffer of `size` bytes at `offset` of a regular file, for the streams of any device. Its
 * memory is WEIR_MEMORY_FILE, and its name is the file's path.
 *
 * `fd` may be closed at once. weir opens up to two descriptors of its own, which the buffers of one
 * file share. Closing those would end the program's fcntl() locks on the file, so while it is
 * locked they stay open, until some file's buffer is released later. They are closed in the
 * background, which can end a lock that is taken at that very moment. So take such a lock before
 * the release, or use flock() or F_OFD_SETLK, whose locks no other descriptor ends.
 *
 * If the range reaches past the end of the file, a writable file grows and the disk space is
 * reserved; for a read-only one the result is WEIR_OUT_OF_RANGE. A pipe, a device, or a descriptor
 * with O_APPEND or O_DIRECT is WEIR_INVALID_ARGUMENT. A range must end within 64 TiB, and at most
 * 32,768 files can have buffers at once; beyond that it is WEIR_LIMIT_EXCEEDED. May block. */
WEIR_NODISCARD
WEIR_API weir_status weir_buffer_from_file(weir_device *device, int fd, uint64_t offset,
                                           size_t size, const weir_file_options *options,
                                           weir_buffer **out_buffer);

#ifdef __cplusplus
}
#endif

#endif
