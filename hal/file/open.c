#include "hal/file/open.h"

#include "hal/base/arithmetic.h"
#include "hal/base/memory.h"
#include "hal/base/options.h"
#include "hal/core/observer.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>
#include <weir/file.h>

static void close_file(wr_open_file *file)
{
    if (file->mapping)
        (void)munmap(file->mapping, file->mapping_size);
    wr_file_descriptors_release(file->descriptors);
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

/* Reserved space shows a full disk now, and lets the file system take many writes at once. */
static weir_status make_long_enough(const wr_open_file *file, int fd, off_t length, off_t end)
{
    if (length >= end)
        return WEIR_OK;
    if (file->buffer.read_only)
        return wr_fail(WEIR_OUT_OF_RANGE, "\"%s\" has %jd bytes, but the range ends at %jd",
                       wr_buffer_name(&file->buffer), (intmax_t)length, (intmax_t)end);
    const off_t first = WR_MIN(WR_MAX(length, wr_file_offset(&file->buffer)), end - 1);
    int result;
    do
        result = fallocate(fd, 0, first, end - first);
    while (result != 0 && errno == EINTR);
    /* Unlike ftruncate(), a write cannot cut off what another process has added meanwhile. */
    if (result != 0 && (errno != EOPNOTSUPP || pwrite(fd, "", 1, end - 1) != 1))
        return fail_with_errno(file, "make room in");
    return WEIR_OK;
}

static weir_status open_file(wr_open_file *file, int fd, uint64_t flags)
{
    char path[PATH_MAX];
    struct stat status;
    wr_path_of_fd(fd, path);
    WR_TRY(wr_name_set(&file->buffer.name, path));
    const int mode = fcntl(fd, F_GETFL);
    if (mode < 0 || fstat(fd, &status) != 0)
        return fail_with_errno(file, "use");
    if (!S_ISREG(status.st_mode) || (mode & (O_APPEND | O_DIRECT)))
        return wr_fail(WEIR_INVALID_ARGUMENT, "\"%s\" is %s", wr_buffer_name(&file->buffer),
                       S_ISREG(status.st_mode) ? "open with O_APPEND or O_DIRECT"
                                               : "not a regular file");
    file->buffer.read_only = (mode & O_ACCMODE) == O_RDONLY || (flags & WEIR_FILE_READ_ONLY);
    WR_TRY(make_long_enough(file, fd, status.st_size, (off_t)file->mapping_size));
    const wr_file_descriptors *ours = file->descriptors =
        wr_file_descriptors_share(fd, &status, mode);
    if (!ours)
        return fail_with_errno(file, "use");
    if (ours->number >= WR_MAX_FILES)
        return wr_fail(WEIR_LIMIT_EXCEEDED, "%d files have buffers already", WR_MAX_FILES);
    /* Counting from WR_MAX_FILES puts the file's bytes above every address. */
    file->buffer.file_position |= (uint64_t)(WR_MAX_FILES + ours->number) << WR_FILE_OFFSET_BITS;
    file->direct = ours->direct_fd >= 0 && !(flags & WEIR_FILE_CACHED);
    void *mapping = mmap(NULL, file->mapping_size, PROT_NONE, MAP_SHARED, ours->fd, 0);
    file->mapping = mapping != MAP_FAILED ? mapping : NULL;
    return WEIR_OK;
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
    file->mapping_size = offset + size;
    const weir_status status = open_file(file, fd, chosen.flags);
    if (status != WEIR_OK) {
        close_file(file);
        return status;
    }
    wr_buffer_init(&file->buffer, device, WR_DISPOSE_BY_USER, destroy); /* Closing can block. */
    *out_buffer = &file->buffer;
    return WEIR_OK;
}
