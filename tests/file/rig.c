#include "tests/file/rig.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

int new_file(void)
{
    char path[4096];
    const char *folder = getenv("TMPDIR");
    (void)snprintf(path, sizeof path, "%s/weir-test-XXXXXX", folder ? folder : "/tmp");
    const int fd = mkstemp(path);
    CHECK(fd >= 0 && unlink(path) == 0);
    return fd;
}

known new_known(weir_device *device, weir_memory memory, size_t size, uint64_t flags, rng *random)
{
    known made = {NULL, malloc(size), size, -1};
    CHECK(made.expected);
    rng_fill(random, made.expected, size);
    if (memory != WEIR_MEMORY_FILE) {
        made.buffer = new_buffer(device, memory, size);
        write_buffer(made.buffer, 0, made.expected, size);
        return made;
    }
    made.fd = new_file();
    made.offset = rng_chance(random, 30) ? 0 : rng_below(random, 9000);
    CHECK_EQUAL(pwrite(made.fd, made.expected, size, (off_t)made.offset), size);
    CHECK_OK(weir_buffer_from_file(device, made.fd, made.offset, size,
                                   &(weir_file_options){sizeof(weir_file_options), flags},
                                   &made.buffer));
    return made;
}

void evict(const known *file)
{
    if (file->fd >= 0 && fdatasync(file->fd) == 0)
        (void)posix_fadvise(file->fd, 0, 0, POSIX_FADV_DONTNEED);
}

void check_and_free(known *memory)
{
    const size_t size = memory->offset + memory->size;
    char *actual = malloc(size + 1);
    CHECK(actual);
    if (memory->fd < 0) {
        read_buffer(memory->buffer, 0, actual, size);
    } else {
        CHECK_EQUAL(pread(memory->fd, actual, size + 1, 0), size);
        (void)close(memory->fd);
    }
    for (size_t i = 0; i < memory->offset; i++)
        CHECK_EQUAL(actual[i], 0);
    CHECK_BYTES(actual + memory->offset, memory->expected, memory->size);
    free(actual);
    free(memory->expected);
    weir_buffer_release(memory->buffer);
}
