#include "hal/file/io.h"

#include "hal/base/arithmetic.h"

#include <errno.h>
#include <inttypes.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

enum {
    SAMPLED_PAGES = 8, /* Asking about every page would take a tenth as long as reading it. */
    END_OF_FILE = -1   /* In place of an errno. */
};

static int64_t round_down(int64_t offset)
{
    return offset - offset % WR_DISK_BLOCK;
}

static int64_t round_up(int64_t offset)
{
    return round_down(offset + WR_DISK_BLOCK - 1);
}

/* It samples the end, since whoever read the bytes before the range may have read ahead. */
bool wr_range_is_cached(wr_file_range range)
{
    unsigned char pages[SAMPLED_PAGES];
    const int64_t page = sysconf(_SC_PAGESIZE);
    const int64_t end = (range.end - 1) / page + 1;
    const int64_t count = WR_MIN(end - range.first / page, SAMPLED_PAGES);
    if (!range.file->mapping ||
        mincore(range.file->mapping + (end - count) * page, (size_t)(count * page), pages) != 0)
        return true;
    int64_t cached = 0;
    for (int64_t i = 0; i < count; i++)
        cached += pages[i] & 1;
    return 2 * cached > count;
}

/* Moves bytes until the range is empty, asking for all up to `limit`. Returns 0 or an errno. */
static int move(int fd, bool writes, wr_file_range *range, char *memory, int64_t limit)
{
    while (range->first < range->end) {
        const size_t size = (size_t)(limit - range->first);
        const ssize_t moved =
            writes ? pwrite(fd, memory, size, range->first) : pread(fd, memory, size, range->first);
        if (moved == 0)
            return writes ? EIO : END_OF_FILE;
        if (moved < 0 && errno != EINTR)
            return errno;
        range->first += WR_MAX(moved, 0);
        memory += WR_MAX(moved, 0);
    }
    return 0;
}

static weir_status outcome(wr_file_range rest, const char *verb, int code)
{
    struct stat status;
    if (code == 0)
        return WEIR_OK;
    if (code == END_OF_FILE && fstat(rest.file->descriptors->fd, &status) == 0)
        return wr_fail(WEIR_IO_ERROR,
                       "cannot read \"%s\" at offset %" PRId64 ": the file has only %jd bytes",
                       wr_buffer_name(&rest.file->buffer), rest.first, (intmax_t)status.st_size);
    code = code == END_OF_FILE ? errno : code;
    return wr_fail_native(WEIR_IO_ERROR, code, "cannot %s \"%s\" at offset %" PRId64 ": %s", verb,
                          wr_buffer_name(&rest.file->buffer), rest.first, strerror(code));
}

/* A file system may refuse direct I/O only now, or want larger blocks. If a direct read fails, an
 * ordinary one does the work or finds the cause. */
weir_status wr_range_read(wr_file_range range, char *memory, bool direct)
{
    const wr_file_descriptors *file = range.file->descriptors;
    wr_file_range blocks = {range.file, round_down(range.first), range.end};
    if (direct && move(file->direct_fd, false, &blocks, memory - range.first % WR_DISK_BLOCK,
                       round_up(range.end)) == 0)
        return WEIR_OK;
    const int code = move(file->fd, false, &range, memory, range.end);
    return outcome(range, "read", code);
}

static weir_status write_to_cache(wr_file_range range, char *memory)
{
    wr_file_descriptors *file = range.file->descriptors;
    if (range.first == range.end)
        return WEIR_OK;
    pthread_rwlock_wrlock(&file->writing);
    const int code = move(file->fd, true, &range, memory, range.end);
    pthread_rwlock_unlock(&file->writing);
    return outcome(range, "write", code);
}

/* Only whole blocks can be written directly. */
weir_status wr_range_write(wr_file_range range, char *memory, bool direct)
{
    wr_file_descriptors *file = range.file->descriptors;
    const int64_t first = round_up(range.first);
    wr_file_range blocks = {range.file, first, round_down(range.end)};
    if (!direct || blocks.first >= blocks.end)
        return write_to_cache(range, memory);
    pthread_rwlock_rdlock(&file->writing);
    const int code =
        move(file->direct_fd, true, &blocks, memory + (first - range.first), blocks.end);
    pthread_rwlock_unlock(&file->writing);
    WR_TRY(outcome(blocks, "write", code == EINVAL ? 0 : code));
    WR_TRY(write_to_cache((wr_file_range){range.file, range.first, first}, memory));
    return write_to_cache((wr_file_range){range.file, blocks.first, range.end},
                          memory + (blocks.first - range.first));
}
