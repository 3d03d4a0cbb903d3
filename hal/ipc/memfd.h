/*
 * Shared memory. A memfd has no name in any folder and ends with its
 * last user. Another process opens it as /proc/PID/fd/N, which the kernel allows only to the same
 * user. A process maps a memfd once, however often it opens it.
 */
#ifndef WEIR_IPC_MEMFD_H
#define WEIR_IPC_MEMFD_H

#include <weir/status.h>

/* Where a memfd is found. Process ids and descriptors are reused, so it has a random number. */
typedef struct wr_memfd_name {
    uint64_t token;
    int32_t process;
    int32_t descriptor;
} wr_memfd_name;

typedef struct wr_memfd {
    wr_memfd_name name; /* In this process. */
    char *bytes;
    size_t size;

    size_t references; /* This and `next` are memfd.c's own. */
    struct wr_memfd *next;
} wr_memfd;

/* Its bytes are zero. */
weir_status wr_memfd_create(size_t size, wr_memfd **out_memfd);

/* `name` may be anything: only a memfd is ever opened. */
weir_status wr_memfd_open(const wr_memfd_name *name, wr_memfd **out_memfd);

/* Gives a reference to the memfd that holds a range, or NULL. */
wr_memfd *wr_memfd_find(const void *address, size_t size);

wr_memfd *wr_memfd_retain(wr_memfd *memfd);

/* A weir_release_fn. NULL is ignored. */
void wr_memfd_release(void *memfd);

/* Whether a name's process no longer has the memfd, also if another has taken over its id. */
bool wr_memfd_is_gone(const wr_memfd_name *name);

/* Whether a process has ended, even if its parent has not yet waited for it. */
bool wr_process_has_ended(int32_t process);

#endif
