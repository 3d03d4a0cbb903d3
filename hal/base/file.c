#include "hal/base/file.h"

#include "hal/base/text.h"
#include "hal/base/thread.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

enum {
    READ_STEP = 1 << 16,
    ALL_MAY_READ_AND_WRITE = 0666 /* Less the umask. */
};

static weir_status fail_with_errno(const char *verb, const char *path)
{
    const int error = errno;
    return wr_fail_native(WEIR_IO_ERROR, error, "cannot %s %s: %s", verb, path, strerror(error));
}

static weir_status read_all(int file, const char *path, size_t limit, wr_text *text)
{
    while (text->bytes.count <= limit) {
        WR_TRY(WR_RESERVE(&text->bytes, READ_STEP));
        const ssize_t got = read(file, text->bytes.items + text->bytes.count, READ_STEP);
        if (got == 0)
            return WEIR_OK;
        if (got < 0 && errno != EINTR)
            return fail_with_errno("read", path);
        text->bytes.count += got > 0 ? (size_t)got : 0;
    }
    return wr_fail(WEIR_LIMIT_EXCEEDED, "%s is larger than the limit of %zu bytes", path, limit);
}

weir_status wr_file_read(const char *path, size_t limit, char **out_bytes, size_t *out_size)
{
    wr_text text = {0};
    const int file = open(path, O_RDONLY | O_CLOEXEC);
    if (file < 0)
        return fail_with_errno("open", path);
    const weir_status status = read_all(file, path, limit, &text);
    close(file);
    if (status == WEIR_OK)
        return wr_text_finish(&text, out_bytes, out_size);
    wr_text_free(&text);
    return status;
}

static bool write_all(int file, const char *bytes, size_t size)
{
    for (size_t done = 0; done < size;) {
        const ssize_t put = write(file, bytes + done, size - done);
        if (put < 0 && errno != EINTR)
            return false;
        done += put > 0 ? (size_t)put : 0;
    }
    return fsync(file) == 0 || errno == EINVAL || errno == EROFS; /* Not all files can be synced. */
}

static weir_status write_and_close(int file, const char *path, const void *bytes, size_t size)
{
    if (file < 0)
        return fail_with_errno("write", path);
    const weir_status status =
        write_all(file, bytes, size) ? WEIR_OK : fail_with_errno("write", path);
    return close(file) == 0 || status != WEIR_OK ? status : fail_with_errno("write", path);
}

/* Creates a new file in the folder of `target`, since only there is renaming atomic. */
static int create_beside(const char *target, char temporary[PATH_MAX])
{
    const char *slash = strrchr(target, '/');
    const int folder = slash ? (int)(slash + 1 - target) : 0;
    int file;
    do {
        errno = ENAMETOOLONG;
        if (snprintf(temporary, PATH_MAX, "%.*s.weir-%ld-%" PRIx64, folder, target, (long)getpid(),
                     wr_now()) >= PATH_MAX)
            return -1;
        file = open(temporary, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, ALL_MAY_READ_AND_WRITE);
    } while (file < 0 && errno == EEXIST);
    return file;
}

weir_status wr_file_replace(const char *path, const void *bytes, size_t size)
{
    char resolved[PATH_MAX];
    char temporary[PATH_MAX];
    struct stat old;
    const bool exists = stat(path, &old) == 0;
    if (exists && !S_ISREG(old.st_mode))
        return write_and_close(open(path, O_WRONLY | O_CLOEXEC), path, bytes, size);

    const char *target = realpath(path, resolved) ? resolved : path;
    const int file = create_beside(target, temporary);
    if (file >= 0 && exists)
        (void)fchmod(file, old.st_mode & (S_IRWXU | S_IRWXG | S_IRWXO));
    weir_status status = write_and_close(file, path, bytes, size);
    if (status == WEIR_OK && rename(temporary, target) != 0)
        status = fail_with_errno("replace", path);
    if (status != WEIR_OK && file >= 0)
        unlink(temporary);
    return status;
}
