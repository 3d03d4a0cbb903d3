#include "tools/output.h"

#include "tools/command.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

enum {
    CHUNK = 16 << 20 /* Bytes written between two looks for a signal. */
};

/* A directory that we created, or a file that waits to be moved to `target`. */
typedef struct output_entry {
    struct output_entry *older;
    char *target;
    char path[];
} output_entry;

static atomic_int caught_signal;

static void catch_signal(int number)
{
    caught_signal = number;
}

/* While there is something to remove, a signal that would end us is put off. */
static void swap_handlers(void (*old)(int), void (*new)(int))
{
    static const int signals[] = {SIGINT, SIGTERM, SIGHUP};
    for (size_t i = 0; i < COUNT(signals); i++) {
        struct sigaction action;
        if (sigaction(signals[i], NULL, &action) == 0 && action.sa_handler == old)
            sigaction(signals[i], &(struct sigaction){.sa_handler = new}, NULL);
    }
}

static weir_status fail_to_write(const char *path)
{
    return fail(WEIR_IO_ERROR, "cannot write %s: %s", path, strerror(errno));
}

/* Comes before the creation, so that nothing is ever created without its record. */
static output_entry *add_entry(output_set *set, const char *path, size_t length, const char *suffix)
{
    output_entry *added = calloc(1, sizeof *added + length + strlen(suffix) + 1);
    if (!added)
        return NULL;
    memcpy(mempcpy(added->path, path, length), suffix, strlen(suffix) + 1);
    if (!set->newest)
        swap_handlers(SIG_DFL, catch_signal);
    added->older = set->newest;
    set->newest = added;
    return added;
}

static void drop_newest(output_set *set)
{
    output_entry *dropped = set->newest;
    set->newest = dropped->older;
    free(dropped->target);
    free(dropped);
}

static bool make_directory(output_set *set, const char *path, size_t length)
{
    const output_entry *added = add_entry(set, path, length, "");
    if (!added)
        return false;
    if (mkdir(added->path, 0777) == 0)
        return true;
    const int error = errno;
    struct stat facts;
    const bool exists = stat(added->path, &facts) == 0;
    drop_newest(set);
    errno = exists ? ENOTDIR : error;
    return exists && S_ISDIR(facts.st_mode);
}

weir_status output_directory(output_set *set, const char *path)
{
    for (size_t length = 1; length <= strlen(path); length++)
        if ((path[length] == '/' || path[length] == '\0') && !make_directory(set, path, length))
            return fail(WEIR_IO_ERROR, "cannot create the directory %s: %s", path, strerror(errno));
    return WEIR_OK;
}

static bool write_piece(int fd, output_piece piece)
{
    for (size_t done = 0; done < piece.size;) {
        const size_t rest = piece.size - done;
        errno = EINTR;
        const ssize_t count = caught_signal ? -1
                                            : write(fd, (const char *)piece.bytes + done,
                                                    rest < CHUNK ? rest : CHUNK);
        if (count >= 0)
            done += (size_t)count;
        else if (errno != EINTR || caught_signal)
            return false;
    }
    return true;
}

static mode_t usual_mode(void)
{
    const mode_t mask = umask(0);
    umask(mask);
    return 0666 & ~mask;
}

/* Opens a new file beside `path` or, if that is a link, beside the file that it leads to. */
static int open_beside(output_set *set, const char *path, mode_t mode)
{
    char *target = realpath(path, NULL);
    if (!target)
        target = strdup(path);
    output_entry *added = target ? add_entry(set, target, strlen(target), ".XXXXXX") : NULL;
    if (!added) {
        free(target);
        return -1;
    }
    added->target = target;
    const int fd = mkostemp(added->path, O_CLOEXEC);
    const int error = errno;
    if (fd >= 0)
        fchmod(fd, mode); /* Some file systems have no modes. */
    else
        drop_newest(set);
    errno = error;
    return fd;
}

weir_status output_file(output_set *set, const char *path, const output_piece *pieces, size_t count)
{
    struct stat old;
    const bool exists = stat(path, &old) == 0;
    const bool is_direct = exists && !S_ISREG(old.st_mode);
    const int fd = is_direct ? open(path, O_WRONLY | O_CLOEXEC)
                             : open_beside(set, path, exists ? old.st_mode & 0777 : usual_mode());
    if (fd < 0)
        return fail_to_write(path);
    bool written = true;
    for (size_t i = 0; written && i < count; i++)
        written = write_piece(fd, pieces[i]);
    /* A full disk may show only when the bytes reach it. */
    weir_status status = written && (is_direct || fsync(fd) == 0) ? WEIR_OK : fail_to_write(path);
    if (close(fd) != 0 && status == WEIR_OK)
        status = fail_to_write(path);
    return status;
}

weir_status output_finish(output_set *set, weir_status status)
{
    if (caught_signal)
        status = fail(WEIR_CANCELLED, "interrupted");
    while (set->newest) {
        const output_entry *newest = set->newest;
        if (status == WEIR_OK && newest->target && rename(newest->path, newest->target) != 0)
            status = fail_to_write(newest->target);
        if (status != WEIR_OK)
            remove(newest->path);
        drop_newest(set);
    }
    swap_handlers(catch_signal, SIG_DFL);
    if (caught_signal)
        raise(caught_signal);
    return status;
}
