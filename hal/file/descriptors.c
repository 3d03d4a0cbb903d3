#include "hal/file/descriptors.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static wr_file_descriptors *sets; /* In rising order of their numbers. */
static size_t unused_sets;

static void forget_after_fork(void)
{
    pthread_mutex_init(&mutex, NULL);
    sets = NULL;
    unused_sets = 0;
}

static void watch_forks(void)
{
    (void)pthread_atfork(NULL, NULL, forget_after_fork);
}

/* It leads to the open file, even if that has been renamed or removed. */
typedef struct proc_link {
    char text[sizeof "/proc/self/fd/-2147483648"];
} proc_link;

static proc_link link_to(int fd)
{
    proc_link link;
    (void)snprintf(link.text, sizeof link.text, "/proc/self/fd/%d", fd);
    return link;
}

void wr_path_of_fd(int fd, char out_path[static PATH_MAX])
{
    const proc_link link = link_to(fd);
    const ssize_t length = readlink(link.text, out_path, PATH_MAX - 1);
    if (length > 0)
        out_path[length] = '\0';
    else
        memcpy(out_path, link.text, sizeof link.text);
}

/* On a network file system, two files can have one inode number. */
static bool have_same_path(int fd, int other_fd)
{
    char path[PATH_MAX];
    char other_path[PATH_MAX];
    wr_path_of_fd(fd, path);
    wr_path_of_fd(other_fd, other_path);
    return strcmp(path, other_path) == 0;
}

static bool is_same_file(const wr_file_descriptors *a, const wr_file_descriptors *b)
{
    return a->inode == b->inode && a->file_system == b->file_system;
}

static void enlist(wr_file_descriptors *set)
{
    wr_file_descriptors **link = &sets;
    while (*link && !is_same_file(*link, set))
        link = &(*link)->next;
    if (*link)
        set->number = (*link)->number;
    else
        for (link = &sets; *link && (*link)->number <= set->number; link = &(*link)->next)
            set->number = (*link)->number + 1;
    set->next = *link;
    *link = set;
}

static bool descriptors_are_scarce(int newest)
{
    struct rlimit limit;
    return getrlimit(RLIMIT_NOFILE, &limit) == 0 && (rlim_t)newest >= limit.rlim_cur / 2;
}

/* A duplicate of `fd` is the second choice, since it would prolong the caller's flock(). */
static wr_file_descriptors *open_set(int fd, const wr_file_descriptors *wanted)
{
    const proc_link link = link_to(fd);
    wr_file_descriptors *set = malloc(sizeof *set);
    if (!set)
        return NULL;
    *set = *wanted;
    if ((set->fd = open(link.text, set->mode | O_CLOEXEC)) < 0 &&
        (set->fd = fcntl(fd, F_DUPFD_CLOEXEC, 0)) < 0) {
        free(set);
        return NULL;
    }
    set->direct_fd =
        descriptors_are_scarce(set->fd) ? -1 : open(link.text, set->mode | O_DIRECT | O_CLOEXEC);
    pthread_rwlock_init(&set->writing, NULL);
    enlist(set);
    return set;
}

wr_file_descriptors *wr_file_descriptors_share(int fd, const struct stat *status, int mode)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    const wr_file_descriptors wanted = {.file_system = status->st_dev,
                                        .inode = status->st_ino,
                                        .mode = mode & (O_ACCMODE | O_SYNC),
                                        .users = 1};
    pthread_once(&once, watch_forks);
    pthread_mutex_lock(&mutex);
    wr_file_descriptors *set = sets;
    while (set &&
           !(is_same_file(set, &wanted) && set->mode == wanted.mode && have_same_path(fd, set->fd)))
        set = set->next;
    if (!set)
        set = open_set(fd, &wanted);
    else if (set->users++ == 0)
        unused_sets--;
    pthread_mutex_unlock(&mutex);
    return set;
}

/* Closing any descriptor of a file ends all of the process's fcntl() locks on it. The system names
 * only one lock, which can hide ours, so any counts. */
static bool is_locked(const wr_file_descriptors *set)
{
    struct flock lock = {.l_type = F_WRLCK};
    return fcntl(set->fd, F_OFD_GETLK, &lock) == 0 && lock.l_type != F_UNLCK;
}

/* Takes the sets that can be closed out of the list, and gives them as a list of their own. */
static wr_file_descriptors *take_unused(void)
{
    wr_file_descriptors *taken = NULL;
    for (wr_file_descriptors **link = &sets, *set; unused_sets > 0 && (set = *link);) {
        if (set->users > 0 || is_locked(set)) {
            link = &set->next;
            continue;
        }
        *link = set->next;
        set->next = taken;
        taken = set;
        unused_sets--;
    }
    return taken;
}

void wr_file_descriptors_release(wr_file_descriptors *set)
{
    if (!set)
        return;
    pthread_mutex_lock(&mutex);
    unused_sets += --set->users == 0;
    wr_file_descriptors *next = take_unused();
    pthread_mutex_unlock(&mutex);
    while ((set = next)) {
        next = set->next;
        if (set->direct_fd >= 0)
            (void)close(set->direct_fd);
        (void)close(set->fd);
        pthread_rwlock_destroy(&set->writing);
        free(set);
    }
}
