#include "backends/host/launch.h"

#include "backends/host/stream.h"
#include "hal/base/arithmetic.h"
#include "hal/base/error.h"
#include "hal/base/memory.h"
#include "hal/base/workers.h"

#include <fenv.h>
#include <stdatomic.h>
#include <string.h>

enum {
    ARGUMENT_ALIGNMENT = _Alignof(max_align_t),
    SHARED_ALIGNMENT = 128 /* Keeps the threads' shared memory on different cache lines. */
};

/* One allocation: this, the arguments' addresses, their values, each thread's shared memory. */
typedef struct grid_payload {
    weir_host_kernel_fn function;
    weir_block block; /* With the first thread's shared memory. */
    size_t block_count;
    size_t shared_stride;
    unsigned threads;
    fenv_t modes;       /* The floating-point environment of the thread that enqueued it. */
    atomic_bool failed; /* The blocks that have not begun are then skipped. */
    void *arguments[];
} grid_payload;

static void run_block(void *context, size_t index, unsigned worker)
{
    grid_payload *work = context;
    if (atomic_load_explicit(&work->failed, memory_order_relaxed))
        return;
    weir_block block = work->block;
    for (int axis = 0; axis < 3; axis++) {
        block.index[axis] = (uint32_t)(index % block.grid[axis]);
        index /= block.grid[axis];
    }
    if (block.shared)
        block.shared = (char *)block.shared + worker * work->shared_stride;
    if (work->function(&block, work->arguments) != WEIR_OK)
        work->failed = true;
}

static void run_grid(void *payload)
{
    grid_payload *work = payload;
    fenv_t own;
    (void)fegetenv(&own);
    (void)fesetenv(&work->modes);
    wr_parallel_for(work->block_count, work->threads, run_block, work);
    (void)fesetenv(&own);
}

static char *align(char *address, size_t alignment)
{
    return address + (0 - (uintptr_t)address) % alignment;
}

static bool measure(const weir_backend_launch *launch, size_t shared_size, size_t *out_size)
{
    *out_size = sizeof(grid_payload) + SHARED_ALIGNMENT + shared_size;
    for (size_t i = 0; i < launch->argument_count; i++)
        if (!wr_add(*out_size, launch->argument_sizes[i], out_size) ||
            !wr_add(*out_size, sizeof(void *) + ARGUMENT_ALIGNMENT, out_size))
            return false;
    return true;
}

weir_status wr_host_launch(void *device, void *stream, const weir_backend_launch *launch)
{
    (void)device;
    size_t block_count;
    if (!wr_multiply((uint64_t)launch->grid[0] * launch->grid[1], launch->grid[2], &block_count))
        return wr_fail(WEIR_LIMIT_EXCEEDED, "the grid has more blocks than can be counted");
    const unsigned threads = block_count == 1 ? 1 : wr_worker_count(0);
    const size_t stride = wr_divide_up(launch->shared_bytes, SHARED_ALIGNMENT) * SHARED_ALIGNMENT;
    size_t size;
    if (!measure(launch, threads * stride, &size))
        return wr_fail(WEIR_LIMIT_EXCEEDED, "the arguments are larger than an address space");
    grid_payload *work = wr_allocate(1, size);
    if (!work)
        return WEIR_OUT_OF_MEMORY;
    work->function = launch->host_function;
    work->block.struct_size = sizeof work->block;
    memcpy(work->block.grid, launch->grid, sizeof launch->grid);
    memcpy(work->block.size, launch->block, sizeof launch->block);
    work->block_count = block_count;
    work->shared_stride = stride;
    work->threads = threads;
    (void)fegetenv(&work->modes);
    char *free_space = (char *)&work->arguments[launch->argument_count];
    for (size_t i = 0; i < launch->argument_count; i++) {
        free_space = align(free_space, ARGUMENT_ALIGNMENT);
        work->arguments[i] = memcpy(free_space, launch->arguments[i], launch->argument_sizes[i]);
        free_space += launch->argument_sizes[i];
    }
    work->block.shared = stride > 0 ? align(free_space, SHARED_ALIGNMENT) : NULL;
    wr_host_enqueue_owned(stream, run_grid, work);
    return WEIR_OK;
}
