/*
 * Segments of shared memory. Each is a memfd, which has no name in any folder and ends with its
 * last user. Another process opens it as /proc/PID/fd/N, which the kernel allows only to the same
 * user. A process maps a segment once, however often it opens it.
 */
#ifndef WEIR_IPC_SEGMENT_H
#define WEIR_IPC_SEGMENT_H

#include <weir/status.h>

/* Where a segment is found. Process ids and descriptors are reused, so it has a random number. */
typedef struct wr_segment_name {
    uint64_t token;
    int32_t process;
    int32_t descriptor;
} wr_segment_name;

typedef struct wr_segment {
    wr_segment_name name; /* In this process. */
    char *bytes;
    size_t size;

    size_t references; /* This and `next` are segment.c's own. */
    struct wr_segment *next;
} wr_segment;

/* Its bytes are zero. */
weir_status wr_segment_create(size_t size, wr_segment **out_segment);

/* `name` may be anything: only a segment is ever opened. */
weir_status wr_segment_open(const wr_segment_name *name, wr_segment **out_segment);

/* Gives a reference to the segment that holds a range, or NULL. */
wr_segment *wr_segment_find(const void *address, size_t size);

wr_segment *wr_segment_retain(wr_segment *segment);

/* A weir_release_fn. NULL is ignored. */
void wr_segment_release(void *segment);

/* Whether a name's process no longer has the segment, also if another has taken over its id. */
bool wr_segment_is_gone(const wr_segment_name *name);

/* Whether a process has ended, even if its parent has not yet waited for it. */
bool wr_process_has_ended(int32_t process);

#endif
