/* A buffer: its addresses and owner, how other devices reach it, and checks of ranges within it. */
#ifndef WEIR_CORE_BUFFER_H
#define WEIR_CORE_BUFFER_H

#include "hal/core/device.h"
#include "hal/core/name.h"
#include "hal/core/resource.h"

/* A registration larger than this is cut wherever the host address is a multiple of it. */
#define WR_REGISTRATION_CHUNK (UINT64_C(16) << 30)

enum {
    WR_BUFFER_ALIGNMENT = 256
};

struct weir_buffer {
    /* Fixed while the buffer has references. */
    weir_device *device;
    weir_buffer *root;  /* The buffer that it is a slice of, or itself. Never a slice. */
    size_t root_offset; /* Where it begins in `root`. */
    size_t size;
    char *host_address;   /* NULL if the host cannot reach it. */
    char *device_address; /* NULL if the kernels of `device` cannot reach it. */
    /* In a file: the offset there, plus a number for the file that is above any address. Else 0. */
    uint64_t file_position;
    weir_memory memory;
    bool read_only;
    bool borrowed; /* A root that is wrapped without a deleter. The memory may outlive it. */
    bool wrapped;  /* A root that the program allocated, perhaps from a pool or as a mapping. */
    bool chunked;  /* Registered in chunks; see wr_buffer_extent(). */

    /* The rest is core's own. */
    atomic_bool exported; /* Of a root; see wr_buffer_note_export(). */
    wr_name name;
    _Atomic uint64_t last_reach; /* Of a root: wr_buffer_reach()'s last answer and device. */
    wr_resource resource;        /* Usages are noted on the root's. */
};

typedef struct wr_label {
    char text[256];
} wr_label;

/* The buffer's name, else its root's, else such as "pinned buffer at 0x7f2a3c000000". */
wr_label wr_buffer_label(const weir_buffer *buffer);

/* That text as an argument of a message. It lasts until the end of the full expression. */
#define wr_buffer_name(buffer) (wr_buffer_label(buffer).text)

/* Says that another library is given the buffer's address, and may use it on any stream. Pooled
 * memory is then reused only after all the work that the device had queued at its release. */
static inline void wr_buffer_note_export(weir_buffer *buffer)
{
    atomic_store_explicit(&buffer->root->exported, true, memory_order_relaxed);
}

/* The host's address, else the device's, else `file_position`. */
static inline uint64_t wr_buffer_start(const weir_buffer *buffer)
{
    return buffer->host_address ? (uintptr_t)buffer->host_address
                                : (uintptr_t)buffer->device_address + buffer->file_position;
}

/* How `device` can get at a buffer in the device memory of another device of its backend. */
weir_reach wr_buffer_reach(const weir_buffer *buffer, const weir_device *device);

/* The address by which kernels on `device` reach the buffer, or NULL if they cannot. */
char *wr_buffer_address_for(const weir_buffer *buffer, const weir_device *device);

/* How many of `size` bytes at `offset` one driver call may take: it must stay within a chunk. */
static inline size_t wr_buffer_extent(const weir_buffer *buffer, size_t offset, size_t size)
{
    if (!buffer->chunked)
        return size;
    const uint64_t left =
        WR_REGISTRATION_CHUNK - (uintptr_t)(buffer->host_address + offset) % WR_REGISTRATION_CHUNK;
    return size < left ? size : (size_t)left;
}

/* Refuses NULL, a range that leaves the buffer, and writing to one that is read-only. `role` is
 * such as "the destination". */
weir_status wr_buffer_check(const weir_buffer *buffer, size_t offset, size_t size,
                            weir_access access, const char *role);

/* The same for a strided use. Its access may be 0. */
weir_status wr_use_check(const weir_use *use, const char *role);

/* The same for a caller's list, whose entries a failure names by their index. */
weir_status wr_uses_check(const weir_use *uses, size_t count);

/* The use of a plain range of bytes. */
weir_use wr_use_of_range(weir_buffer *buffer, size_t offset, size_t size, weir_access access);

/* The rest is core's own. */

/* Starts a zeroed buffer as its own root, with one reference. */
void wr_buffer_init(weir_buffer *buffer, weir_device *device, wr_disposal disposal,
                    void (*destroy)(wr_resource *));

/* The end of a `destroy`: frees the struct. */
void wr_buffer_free(weir_buffer *buffer);

/* Where something that the device's driver gave out is given back. */
wr_disposal wr_driver_disposal(const weir_device *device);

/* Makes `buffer` stand for `size` bytes at `offset` of the memory of `whole`. */
void wr_buffer_point_into(weir_buffer *buffer, const weir_buffer *whole, size_t offset,
                          size_t size);

/* A dedicated allocation that does not try to make room. */
weir_status wr_buffer_allocate(weir_device *device, weir_memory memory, size_t size,
                               weir_buffer **out_buffer);

#endif
