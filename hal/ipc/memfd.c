#include "hal/ipc/memfd.h"

#include "hal/base/arithmetic.h"
#include "hal/base/error.h"
#include "hal/base/memory.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/random.h>
#include <sys/stat.h>
#include <unistd.h>

#define FILE_NAME "weir-%016" PRIx64

enum {
    SEALS = F_SEAL_SHRINK | F_SEAL_GROW, /* So no process can make another's mapping fault. */
    THREADS_FIELD = 17                   /* In /proc/PID/stat, counted from the state. */
};

typedef struct short_path {
    char text[64];
} short_path;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static wr_memfd *memfds;

static void take_lock(void)
{
    pthread_mutex_lock(&lock);
}

static void drop_lock(void)
{
    pthread_mutex_unlock(&lock);
}

/* The child has the same mappings and descriptors. */
static void adopt_after_fork(void)
{
    for (wr_memfd *memfd = memfds; memfd; memfd = memfd->next)
        memfd->name.process = getpid();
    drop_lock();
}

static void prepare_for_fork(void)
{
    (void)pthread_atfork(take_lock, drop_lock, adopt_after_fork);
}

static void lock_memfds(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, prepare_for_fork);
    take_lock();
}

static weir_status refuse(const char *action)
{
    const int code = errno;
    return wr_fail_native(code == ENOMEM ? WEIR_OUT_OF_MEMORY : WEIR_IO_ERROR, code,
                          "cannot %s shared memory: %s", action, strerror(code));
}

/* Takes the descriptor. Needs the lock. */
static weir_status map(int descriptor, uint64_t token, size_t size, wr_memfd **out_memfd)
{
    wr_memfd *memfd = wr_allocate(1, sizeof *memfd);
    void *bytes =
        memfd ? mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, descriptor, 0) : MAP_FAILED;
    if (bytes == MAP_FAILED) {
        const weir_status status = memfd ? refuse("map") : WEIR_OUT_OF_MEMORY;
        free(memfd);
        close(descriptor);
        return status;
    }
    *memfd = (wr_memfd){{token, getpid(), descriptor}, bytes, size, 1, memfds};
    *out_memfd = memfds = memfd;
    return WEIR_OK;
}

weir_status wr_memfd_create(size_t size, wr_memfd **out_memfd)
{
    uint64_t token;
    short_path name;
    size = WR_MAX(size, 1);
    /* The system would promise more than it has, and end the process when that is touched. */
    if (size / (size_t)getpagesize() > (size_t)sysconf(_SC_PHYS_PAGES))
        return wr_fail(WEIR_OUT_OF_MEMORY, "cannot allocate %zu bytes of shared memory", size);
    if (getentropy(&token, sizeof token) != 0)
        return refuse("name");
    (void)snprintf(name.text, sizeof name.text, FILE_NAME, token);
    const int descriptor = memfd_create(name.text, MFD_CLOEXEC | MFD_ALLOW_SEALING);
    if (descriptor < 0)
        return refuse("create");
    if (fchmod(descriptor, S_IRUSR | S_IWUSR) != 0 || ftruncate(descriptor, (off_t)size) != 0 ||
        fcntl(descriptor, F_ADD_SEALS, SEALS) != 0) {
        const weir_status status = refuse("size");
        close(descriptor);
        return status;
    }
    lock_memfds();
    const weir_status status = map(descriptor, token, size, out_memfd);
    drop_lock();
    return status;
}

static short_path path_of(int32_t process, int descriptor)
{
    short_path path;
    (void)snprintf(path.text, sizeof path.text, "/proc/%" PRId32 "/fd/%d", process, descriptor);
    return path;
}

/* Sets errno if it is not. */
static bool leads_to(const short_path *link, uint64_t token)
{
    short_path expected;
    short_path target = {""};
    const int length = snprintf(expected.text, sizeof expected.text, "/memfd:" FILE_NAME, token);
    if (readlink(link->text, target.text, sizeof target.text - 1) < 0)
        return false;
    errno = ENOENT;
    return strncmp(target.text, expected.text, (size_t)length) == 0;
}

/* Opening a device or a pipe has effects, so the name is checked first. It is checked again after,
 * in case the descriptor was reused between the two. Needs the lock. */
static weir_status open_elsewhere(const wr_memfd_name *name, wr_memfd **out_memfd)
{
    const short_path theirs = path_of(name->process, name->descriptor);
    const int descriptor = leads_to(&theirs, name->token)
                               ? open(theirs.text, O_RDWR | O_CLOEXEC | O_NOCTTY | O_NONBLOCK)
                               : -1;
    if (descriptor < 0 && errno != ENOENT && errno != ESRCH)
        return wr_fail_in(refuse("open"), "process %" PRId32 " must be of this user",
                          name->process);
    const short_path ours = path_of(getpid(), descriptor);
    struct stat file;
    if (descriptor >= 0 && leads_to(&ours, name->token) && fstat(descriptor, &file) == 0 &&
        fcntl(descriptor, F_GET_SEALS) >= 0 && (fcntl(descriptor, F_GET_SEALS) & SEALS) == SEALS)
        return map(descriptor, name->token, (size_t)file.st_size, out_memfd);
    if (descriptor >= 0)
        close(descriptor);
    return wr_fail(WEIR_NOT_FOUND,
                   "the exporter, process %" PRId32
                   ", has ended, or is on another machine or in another PID namespace",
                   name->process);
}

weir_status wr_memfd_open(const wr_memfd_name *name, wr_memfd **out_memfd)
{
    weir_status status = WEIR_OK;
    lock_memfds();
    wr_memfd *memfd = memfds;
    while (memfd && memfd->name.token != name->token)
        memfd = memfd->next;
    if (memfd) {
        memfd->references++;
        *out_memfd = memfd;
    } else {
        status = open_elsewhere(name, out_memfd);
    }
    drop_lock();
    return status;
}

wr_memfd *wr_memfd_find(const void *address, size_t size)
{
    lock_memfds();
    wr_memfd *memfd = memfds;
    while (memfd && !wr_range_fits((uintptr_t)address - (uintptr_t)memfd->bytes, size, memfd->size))
        memfd = memfd->next;
    if (memfd)
        memfd->references++;
    drop_lock();
    return memfd;
}

wr_memfd *wr_memfd_retain(wr_memfd *memfd)
{
    lock_memfds();
    memfd->references++;
    drop_lock();
    return memfd;
}

void wr_memfd_release(void *memfd)
{
    wr_memfd *self = memfd;
    if (!self)
        return;
    lock_memfds();
    const bool last = --self->references == 0;
    wr_memfd **link = &memfds;
    while (last && *link != self)
        link = &(*link)->next;
    if (last)
        *link = self->next;
    drop_lock();
    if (last) {
        munmap(self->bytes, self->size);
        close(self->name.descriptor);
        free(self);
    }
}

bool wr_memfd_is_gone(const wr_memfd_name *name)
{
    const short_path theirs = path_of(name->process, name->descriptor);
    return !leads_to(&theirs, name->token) &&
           (errno == ENOENT || wr_process_has_ended(name->process));
}

/* A process whose first thread has ended shows as a zombie too, but has others. */
bool wr_process_has_ended(int32_t process)
{
    short_path path;
    char line[512] = "";
    if (process <= 0 || (kill(process, 0) != 0 && errno == ESRCH))
        return true;
    (void)snprintf(path.text, sizeof path.text, "/proc/%" PRId32 "/stat", process);
    const int descriptor = open(path.text, O_RDONLY | O_CLOEXEC);
    if (descriptor < 0)
        return false;
    const char *field = read(descriptor, line, sizeof line - 1) > 0 ? strrchr(line, ')') : NULL;
    close(descriptor);
    if (!field || strncmp(field, ") Z", 3) != 0)
        return false;
    for (int i = 0; field && i <= THREADS_FIELD; i++)
        field = strchr(field + 1, ' ');
    return field && strtol(field, NULL, 10) <= 1;
}
