#include "tests/drivers/caller.h"
#include "hal/core/device.h"
#include <elf.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

enum {
    BLOCK_THREADS = 32,
    NAP_MICROSECONDS = 100,
    MAX_NAPS = 100000
};

wr_gpu *gpu_of(weir_device *device)
{
    if (device->backend->device_query != wr_gpu_device_query)
        tap_skip("not a GPU");
    return device->native;
}

bool is_cuda(weir_device *device)
{
    return strcmp(gpu_of(device)->driver->name, "cuda") == 0;
}

bool is_stand_in(weir_device *device)
{
    return strstr(gpu_of(device)->product, "stand-in") != NULL;
}

weir_device *open_second(weir_device *device)
{
    const char *backend = gpu_of(device)->driver->name;
    int count;
    CHECK_OK(weir_backend_count_devices(backend, &count));
    if (count < 2)
        tap_skip("there is one device");
    char name[32];
    snprintf(name, sizeof name, "%s:%d", backend, (device->ordinal + 1) % count);
    return open_device(name);
}

wr_gpu_image read_image(const char *suffix)
{
    char name[64];
    snprintf(name, sizeof name, "tests/drivers/kernels.%s", suffix);
    FILE *file = fopen(tap_build_path(name), "rb");
    if (!file)
        return (wr_gpu_image){0};
    struct stat about;
    CHECK(fstat(fileno(file), &about) == 0);
    const size_t size = (size_t)about.st_size;
    unsigned char *bytes = malloc(size);
    CHECK(bytes && fread(bytes, 1, size, file) == size);
    fclose(file);
    return (wr_gpu_image){bytes, size};
}

weir_status load_test_kernels(weir_device *device, weir_module **out_module)
{
    if (is_stand_in(device)) {
        const Elf64_Ehdr empty = {
            .e_ident = {ELFMAG0, ELFMAG1, ELFMAG2, ELFMAG3, ELFCLASS64},
            .e_machine = is_cuda(device) ? EM_CUDA : EM_AMDGPU,
        };
        return weir_module_load(device, &empty, sizeof empty, out_module);
    }
    const wr_gpu_image image = read_image(is_cuda(device) ? "fatbin" : "hsaco");
    if (!image.bytes)
        tap_skip("there is no kernel compiler");
    const weir_status status = weir_module_load(device, image.bytes, image.size, out_module);
    free((void *)image.bytes);
    return status;
}

weir_kernel *new_kernel(weir_device *device, const char *name)
{
    weir_module *module;
    weir_kernel *kernel;
    CHECK_OK(load_test_kernels(device, &module));
    CHECK_OK(weir_module_find_kernel(module, name, &kernel));
    weir_module_release(module);
    return kernel;
}

weir_status add_to_words(weir_stream *stream, weir_kernel *kernel, weir_buffer *buffer,
                         uint32_t addend)
{
    const weir_argument arguments[] = {{.buffer = buffer},
                                       {.value = &addend, .size = sizeof addend}};
    const weir_launch launch = {
        .struct_size = sizeof launch,
        .grid = {(uint32_t)(weir_buffer_size(buffer) / sizeof addend / BLOCK_THREADS)},
        .block = {BLOCK_THREADS},
        .arguments = arguments,
        .argument_count = 2,
    };
    return weir_stream_launch(stream, kernel, &launch);
}

static uint32_t *new_sequence(size_t count, uint32_t first, int32_t step)
{
    uint32_t *words = malloc(count * sizeof *words);
    CHECK(words);
    for (size_t i = 0; i < count; i++)
        words[i] = first + (uint32_t)step * (uint32_t)i;
    return words;
}

weir_buffer *new_counting_buffer(weir_device *device, size_t words)
{
    weir_buffer *buffer = new_buffer(device, WEIR_MEMORY_DEVICE, words * sizeof(uint32_t));
    uint32_t *sequence = new_sequence(words, 0, 1);
    write_buffer(buffer, 0, sequence, words * sizeof *sequence);
    free(sequence);
    return buffer;
}

void check_words(weir_buffer *buffer, uint32_t first, int32_t step)
{
    const size_t size = weir_buffer_size(buffer);
    uint32_t *expected = new_sequence(size / sizeof first, first, step);
    uint32_t *actual = new_sequence(size / sizeof first, ~first, 0);
    read_buffer(buffer, 0, actual, size);
    CHECK_BYTES(actual, expected, size);
    free(actual);
    free(expected);
}

void count_call(void *counter)
{
    atomic_fetch_add((atomic_int *)counter, 1);
}

bool nap(unsigned *naps)
{
    usleep(NAP_MICROSECONDS);
    return ++*naps < MAX_NAPS;
}

void await_count(weir_device *device, const atomic_int *counter, int expected)
{
    for (unsigned naps = 0; *counter < expected && nap(&naps);)
        CHECK_OK(weir_device_drain(device));
    CHECK_EQUAL(*counter, expected);
}
