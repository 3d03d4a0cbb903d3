/*
 * weir's own descriptors of a file. All buffers that were made with the same file and the same
 * access share one set, so their number does not depend on how a program divides its files.
 */
#ifndef WEIR_FILE_DESCRIPTORS_H
#define WEIR_FILE_DESCRIPTORS_H

#include <limits.h>
#include <pthread.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/stat.h>

enum {
    WR_MAX_FILES = 1 << 15
};

typedef struct wr_file_descriptors {
    int fd;
    int direct_fd; /* The same file with O_DIRECT, or -1 if it cannot be had. */
    /* Direct writes share it, and cached ones take it alone: the kernel does not keep the two
     * coherent when they meet in one large page of its cache. */
    pthread_rwlock_t writing;
    /* The same for all sets of one file, and the lowest that no other file has. */
    uint32_t number;

    dev_t file_system;
    ino_t inode;
    int mode;
    size_t users;
    struct wr_file_descriptors *next;
} wr_file_descriptors;

/* The present path of an open file, or else its name in /proc. */
void wr_path_of_fd(int fd, char out_path[static PATH_MAX]);

/* `status` and `mode` are those of `fd`. Gives NULL, and sets errno, if it fails. May block. */
wr_file_descriptors *wr_file_descriptors_share(int fd, const struct stat *status, int mode);

/* May block. NULL is allowed. */
void wr_file_descriptors_release(wr_file_descriptors *set);

#endif
