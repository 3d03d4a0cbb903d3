/* Temporary files, and buffers with known bytes, for the tests of files. */
#ifndef WEIR_TESTS_FILE_RIG_H
#define WEIR_TESTS_FILE_RIG_H

#include "tests/support/devices.h"
#include "tests/support/random.h"

#include <weir/weir.h>

enum {
    KIB = 1 << 10,
    MIB = 1 << 20
};

/* A buffer of any memory, and what it should hold. */
typedef struct known {
    weir_buffer *buffer;
    char *expected;
    size_t size;
    int fd; /* Of a file, or -1. */
    size_t offset;
} known;

/* An empty file without a name, open for reading and writing. */
int new_file(void);

/* With random bytes. In a file they begin at a random offset, and `flags` are WEIR_FILE_*. */
known new_known(weir_device *device, weir_memory memory, size_t size, uint64_t flags, rng *random);

/* Has the system forget a file's cached pages, where it can. */
void evict(const known *file);

/* Checks the bytes, and those before them in a file. The work on them must be over. */
void check_and_free(known *memory);

#endif
