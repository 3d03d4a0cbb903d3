/*
 * Loads a file onto a device without reading it into the heap. The file is mapped, and weir moves
 * it through a little pinned memory on several threads.
 *
 *     load_weights FILE [DEVICE]
 */
#include "example.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

typedef struct mapping {
    char *bytes;
    size_t size;
} mapping;

static mapping map_file(const char *path)
{
    struct stat status;
    const int file = open(path, O_RDONLY);
    void *bytes = file < 0 || fstat(file, &status) != 0
                      ? MAP_FAILED
                      : mmap(NULL, (size_t)status.st_size, PROT_READ, MAP_PRIVATE, file, 0);
    if (bytes == MAP_FAILED) {
        perror(path);
        exit(EXIT_FAILURE);
    }
    close(file);
    return (mapping){bytes, (size_t)status.st_size};
}

int main(int argc, char **argv)
{
    if (argc < 2 || argc > 3) {
        fputs("usage: load_weights FILE [DEVICE]\n", stderr);
        return 2;
    }
    const mapping file = map_file(argv[1]);
    const char last = file.bytes[file.size - 1];
    weir_device *device;
    weir_stream *stream;
    weir_buffer *weights;
    check(weir_device_open(argc > 2 ? argv[2] : NULL, NULL, &device));
    check(weir_stream_create(device, NULL, &stream));
    check(weir_buffer_allocate(device, WEIR_MEMORY_DEVICE, file.size, &weights));

    /* For memory that is copied again and again, weir_buffer_register() pins it instead. */
    const double start = seconds_now();
    check(weir_stream_upload(stream, weights, 0, file.bytes, file.size));
    munmap(file.bytes, file.size); /* An upload has read its source when it returns. */

    char arrived;
    check(weir_stream_download(stream, &arrived, weights, file.size - 1, 1));
    if (arrived != last)
        fail("the last byte did not arrive");
    printf("%zu bytes on %s in %.3f s\n", file.size, weir_device_name(device),
           seconds_now() - start);

    weir_buffer_release(weights);
    weir_stream_release(stream);
    weir_device_release(device);
}
