#include "hal/file/open.h"

#include "hal/base/arithmetic.h"
#include "hal/base/memory.h"
#include "hal/base/options.h"
#include "hal/core/observer.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>
#include <weir/file.h>

enum {
    NUMBERS = 1 << 15 /* Files are numbered from this on, which puts them above every address. */
};

/* In rising order of their numbers. Under the core lock. */
static wr_open_file *open_files;

/* Gives a file the number of its other buffers, or else the lowest that is free. */
static bool enlist(wr_open_file *file)
{
    wr_open_file **link = &open_files;
    while (*link && ((*link)->inode != file->inode || (*link)->file_system != file->file_system))
        link = &(*link)->next;
    if (*link) {
        file->number = (*link)->number;
    } else {
        file->number = NUMBERS;
        for (link = &open_files; *link && (*link)->number <= file->number; link = &(*link)->next)
            file->number = (*link)->number + 1;
    }
    file->next = *link;
    *link = file;
    return file->number - NUMBERS < NUMBERS;
}

static void close_file(wr_open_file *file)
{
    wr_lock();
    wr_open_file **link = &open_files;
    while (*link && *link != file)
        link = &(*link)->next;
    if (*link)
        *link = file->next;
    wr_unlock();
    if (file->mapping)
        (void)munmap(file->mapping, file->mapping_size);
    if (file->direct_fd >= 0)
        (void)close(file->direct_fd);
    if (file->fd >= 0)
        (void)close(file->fd);
    pthread_rwlock_destroy(&file->writing);
    wr_buffer_free(&file->buffer);
}

static void destroy(wr_resource *resource)
{
    wr_open_file *file = WR_CONTAINER(resource, wr_open_file, buffer.resource);
    WR_NOTIFY(resource->device, WR_NOTICE_MEMORY_ENDED, .buffer = &file->buffer);
    close_file(file);
}

static weir_status fail_with_errno(const wr_open_file *file, const char *verb)
{
    const int code = errno;
    return wr_fail_native(WEIR_IO_ERROR, code, "cannot %s \"%s\": %s", verb,
                          wr_buffer_name(&file->buffer), strerror(code));
}

static weir_status name_after_path(wr_open_file *file, const char *link)
{
    char path[PATH_MAX];
    const ssize_t length = readlink(link, path, sizeof path - 1);
    path[WR_MAX(length, 0)] = '\0';
    return wr_name_set(&file->buffer.name, length > 0 ? path : link);
}

/* Reserved space shows a full disk now, and lets the file system take many writes at once. */
static weir_status make_long_enough(const wr_open_file *file, off_t length, off_t end)
{
    if (length >= end)
        return WEIR_OK;
    if (file->buffer.read_only)
        return wr_fail(WEIR_OUT_OF_RANGE, "\"%s\" has %jd bytes, but the range ends at %jd",
                       wr_buffer_name(&file->buffer), (intmax_t)length, (intmax_t)end);
    const off_t first = WR_MIN(WR_MAX(length, wr_file_offset(&file->buffer)), end - 1);
    int result;
    do
        result = fallocate(file->fd, 0, first, end - first);
    while (result != 0 && errno == EINTR);
    /* Unlike ftruncate(), a write cannot cut off what another process has added meanwhile. */
    if (result != 0 && (errno != EOPNOTSUPP || pwrite(file->fd, "", 1, end - 1) != 1))
        return fail_with_errno(file, "make room in");
    return WEIR_OK;
}

/* Both are optional. Without either, reads go through the page cache. */
static void open_shortcuts(wr_open_file *file, const char *link, int mode, uint64_t flags)
{
    if (!(flags & WEIR_FILE_CACHED))
        file->direct_fd = open(link, (mode & (O_ACCMODE | O_SYNC)) | O_DIRECT | O_CLOEXEC);
    void *mapping = mmap(NULL, file->mapping_size, PROT_NONE, MAP_SHARED, file->fd, 0);
    file->mapping = mapping != MAP_FAILED ? mapping : NULL;
}

static weir_status open_file(wr_open_file *file, int fd, uint64_t flags)
{
    char link[sizeof "/proc/self/fd/-2147483648"];
    struct stat status;
    (void)snprintf(link, sizeof link, "/proc/self/fd/%d", fd);
    WR_TRY(name_after_path(file, link));
    const int mode = fcntl(fd, F_GETFL);
    if (mode < 0 || fstat(fd, &status) != 0 || (file->fd = fcntl(fd, F_DUPFD_CLOEXEC, 0)) < 0)
        return fail_with_errno(file, "use");
    if (!S_ISREG(status.st_mode) || (mode & (O_APPEND | O_DIRECT)))
        return wr_fail(WEIR_INVALID_ARGUMENT, "\"%s\" is %s", wr_buffer_name(&file->buffer),
                       S_ISREG(status.st_mode) ? "open with O_APPEND or O_DIRECT"
                                               : "not a regular file");
    file->buffer.read_only = (mode & O_ACCMODE) == O_RDONLY || (flags & WEIR_FILE_READ_ONLY);
    WR_TRY(make_long_enough(file, status.st_size, (off_t)file->mapping_size));
    open_shortcuts(file, link, mode, flags);
    file->file_system = status.st_dev;
    file->inode = status.st_ino;
    wr_lock();
    const bool numbered = enlist(file);
    wr_unlock();
    file->buffer.file_position |= file->number << WR_FILE_OFFSET_BITS;
    return numbered ? WEIR_OK
                    : wr_fail(WEIR_LIMIT_EXCEEDED, "%d files have buffers already", NUMBERS);
}

weir_status weir_buffer_from_file(weir_device *device, int fd, uint64_t offset, size_t size,
                                  const weir_file_options *options, weir_buffer **out_buffer)
{
    weir_file_options chosen;
    WR_REQUIRE(device);
    WR_REQUIRE(out_buffer);
    WR_TRY(wr_device_check(device));
    WR_TRY(WR_READ_STRUCT(&chosen, options));
    WR_TRY(wr_check_flags(chosen.flags, WEIR_FILE_READ_ONLY | WEIR_FILE_CACHED | WEIR_FILE_BLOCKING,
                          "options->flags"));
    if (!wr_range_fits(offset, size, (UINT64_C(1) << WR_FILE_OFFSET_BITS) - 1))
        return wr_fail(WEIR_LIMIT_EXCEEDED, "%zu bytes at offset %" PRIu64 " end beyond 64 TiB",
                       size, offset);
    wr_open_file *file = wr_allocate(1, sizeof *file);
    if (!file)
        return WEIR_OUT_OF_MEMORY;
    file->buffer.root = &file->buffer;
    file->buffer.memory = WEIR_MEMORY_FILE;
    file->buffer.size = size;
    file->buffer.file_position = offset;
    file->blocking = (chosen.flags & WEIR_FILE_BLOCKING) != 0;
    file->fd = file->direct_fd = -1;
    file->mapping_size = offset + size;
    pthread_rwlock_init(&file->writing, NULL);
    const weir_status status = open_file(file, fd, chosen.flags);
    if (status != WEIR_OK) {
        close_file(file);
        return status;
    }
    wr_buffer_init(&file->buffer, device, WR_DISPOSE_BY_USER, destroy); /* Closing can block. */
    *out_buffer = &file->buffer;
    return WEIR_OK;
}
