/* Modules and launches. No device code runs: the kernels of ../kernels.cu are written again in C.
 */
#include "tests/drivers/stand_in/simulator.h"
#include <stdlib.h>
#include <string.h>

typedef struct simulated_kernel {
    const char *name;
    void (*run)(const work *);
    size_t argument_sizes[MAX_ARGUMENTS];
    uint32_t launch_bounds; /* 0 for none. */
} simulated_kernel;

static uint32_t *words_of(const work *item, size_t count)
{
    return reach(item->ordinal, item->kernel_arguments[0], count * sizeof(uint32_t));
}

static void add_to_words(const work *item)
{
    const size_t count = (size_t)item->blocks * item->threads;
    uint32_t *words = words_of(item, count);
    for (size_t i = 0; words && i < count; i++)
        words[i] += (uint32_t)item->kernel_arguments[1];
}

static void reverse_words(const work *item)
{
    const size_t count = (size_t)item->kernel_arguments[1];
    uint32_t *words = words_of(item, count);
    if (count * sizeof *words > item->size)
        lose_locked(item->ordinal);
    for (size_t i = 0; words && i < count / 2; i++) {
        const uint32_t word = words[i];
        words[i] = words[count - 1 - i];
        words[count - 1 - i] = word;
    }
}

static void store_cluster_size(const work *item)
{
    uint32_t *words = words_of(item, item->blocks);
    for (size_t i = 0; words && i < item->blocks; i++)
        words[i] = item->cluster;
}

static const simulated_kernel kernels[] = {
    {"add_to_words", add_to_words, {sizeof(void *), sizeof(uint32_t)}},
    {"reverse_words", reverse_words, {sizeof(void *), sizeof(uint32_t)}},
    {"store_cluster_size", store_cluster_size, {sizeof(void *)}, 64},
    {NULL}, /* Any other. */
};

enum {
    KERNEL_COUNT = sizeof kernels / sizeof kernels[0]
};

struct module {
    object_kind kind;
    int ordinal;
    long launches; /* That are queued. */
    function functions[KERNEL_COUNT];
};

void use_module(module *used, int change)
{
    if (used)
        ((module *)as_object(OBJECT_MODULE, used))->launches += change;
}

unsigned module_load(void **out, const void *image)
{
    ENTER(UNSAFE_IN_CAPTURE);
    RULE(image && (uintptr_t)image % sizeof(uint64_t) == 0, "the image is not aligned");
    module *loaded = new_object(OBJECT_MODULE, sizeof *loaded);
    loaded->ordinal = current_device();
    for (size_t i = 0; i < KERNEL_COUNT; i++)
        loaded->functions[i] = (function){loaded, &kernels[i], vendor.plain_shared_bytes};
    *out = loaded;
    return leave(RESULT_OK);
}

unsigned module_unload(void *handle)
{
    ENTER(GIVES_BACK | UNSAFE_IN_CAPTURE);
    module *loaded = as_object(OBJECT_MODULE, handle);
    RULE(loaded->launches == 0 || is_lost(loaded->ordinal), "a launch from it is still queued");
    await_device(loaded->ordinal);
    end_object(loaded);
    free(loaded);
    return leave(RESULT_OK);
}

unsigned module_function(void **out, void *handle, const char *name)
{
    ENTER(0);
    module *loaded = as_object(OBJECT_MODULE, handle);
    size_t i = 0;
    while (kernels[i].name && strcmp(kernels[i].name, name) != 0)
        i++;
    if (!kernels[i].name && !stand_in.finds_any_kernel)
        return leave(RESULT_NOT_FOUND);
    *out = &loaded->functions[i];
    return leave(RESULT_OK);
}

unsigned parameter_info(void *handle, size_t index, size_t *out_offset, size_t *out_size)
{
    ENTER(0);
    const simulated_kernel *kernel = ((const function *)handle)->kernel;
    if (!kernel->name)
        return leave(RESULT_NOT_SUPPORTED);
    if (index >= MAX_ARGUMENTS || kernel->argument_sizes[index] == 0)
        return leave(RESULT_INVALID_VALUE);
    *out_offset = index * sizeof(void *);
    *out_size = kernel->argument_sizes[index];
    return leave(RESULT_OK);
}

unsigned launch_clusters(void *handle, uint64_t blocks, uint64_t threads, unsigned cluster,
                         unsigned shared_bytes, void *stream_handle, void **arguments)
{
    ENTER(0);
    const function *launched = handle;
    const module *owner = as_object(OBJECT_MODULE, launched->module);
    if (owner->ordinal != current_device())
        return leave(RESULT_INVALID_HANDLE);
    if (blocks == 0 || threads == 0 || threads > MAX_BLOCK_THREADS || blocks % cluster != 0 ||
        shared_bytes > (unsigned)launched->max_shared_bytes)
        return leave(RESULT_INVALID_VALUE);
    if (launched->kernel->launch_bounds != 0 && threads > launched->kernel->launch_bounds)
        return leave(has_quirk(BOUNDS_FAIL_LAUNCH) ? RESULT_LAUNCH_FAILED : RESULT_INVALID_VALUE);

    work item = {
        .run = launched->kernel->run,
        .module = launched->module,
        .size = shared_bytes,
        .blocks = (uint32_t)blocks,
        .threads = (uint32_t)threads,
        .cluster = cluster,
    };
    const size_t *sizes = launched->kernel->argument_sizes;
    for (size_t i = 0; i < MAX_ARGUMENTS && sizes[i] != 0; i++)
        memcpy(&item.kernel_arguments[i], arguments[i], sizes[i]);
    return leave(submit(as_stream(stream_handle), item));
}

unsigned launch(void *handle, unsigned grid_x, unsigned grid_y, unsigned grid_z, unsigned block_x,
                unsigned block_y, unsigned block_z, unsigned shared_bytes, void *stream_handle,
                void **arguments, void **extra)
{
    RULE(!extra, "packed arguments are not simulated");
    return launch_clusters(handle, (uint64_t)grid_x * grid_y * grid_z,
                           (uint64_t)block_x * block_y * block_z, 1, shared_bytes, stream_handle,
                           arguments);
}
