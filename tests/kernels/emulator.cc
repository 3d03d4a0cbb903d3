#include "tests/kernels/emulator.h"
#include "tests/kernels/intrinsics.h"

#include "backends/gpu/kernels/kernels.cu"

#include <stdlib.h>
#include <string.h>
#include <ucontext.h>

#if defined(__SANITIZE_ADDRESS__)
#define WITH_ASAN
#elif defined(__has_feature)
#if __has_feature(address_sanitizer)
#define WITH_ASAN
#endif
#endif
#ifdef WITH_ASAN
#include <sanitizer/common_interface_defs.h>
#endif

enum {
    STACK_BYTES = 96 * 1024, /* AddressSanitizer keeps a copy of every kernel's arguments. */
    MAX_SHARED_BYTES = 48 * 1024,
    DOZE_NS = 1000
};

struct fiber {
    ucontext_t context;
    const void *stack;
    size_t stack_size;
    bool done;
};

static fiber scheduler;
static fiber fibers[WR_MAX_THREADS];
alignas(16) static unsigned char stacks[WR_MAX_THREADS][STACK_BYTES];

/* The launch that is running. */
static emulator *machine;
static const weir_backend_launch *running;
static unsigned char *shared;
static const char *fault;
static uint64_t clocks[WR_MAX_THREADS]; /* Threads doze side by side. */

/* Tells AddressSanitizer that a fiber is running again, and learns the scheduler's stack. */
static void arrive(const fiber &at, void *fake_stack)
{
#ifdef WITH_ASAN
    if (&at == &scheduler)
        __sanitizer_finish_switch_fiber(fake_stack, nullptr, nullptr);
    else
        __sanitizer_finish_switch_fiber(fake_stack, &scheduler.stack, &scheduler.stack_size);
#else
    (void)at;
    (void)fake_stack;
#endif
}

static void switch_fiber(fiber &from, const fiber &to)
{
    void *fake_stack = nullptr;
#ifdef WITH_ASAN
    __sanitizer_start_switch_fiber(&fake_stack, to.stack, to.stack_size);
#endif
    swapcontext(&from.context, &to.context);
    arrive(from, fake_stack);
}

static void __syncthreads()
{
    switch_fiber(fibers[threadIdx.x], scheduler);
}

static unsigned char *shared_memory()
{
    return shared;
}

static uint64_t read_clock()
{
    return clocks[threadIdx.x];
}

static void doze()
{
    clocks[threadIdx.x] += DOZE_NS;
}

static void check_access(uint64_t address, size_t size, size_t alignment)
{
    if (address % alignment != 0)
        fault = "a misaligned access";
    for (uint64_t at = address - (uintptr_t)machine->watched; size > 0; size--, at++)
        if (at < machine->size && !machine->allowed[at])
            fault = "an access outside the move";
}

template <typename T> static T argument(size_t index)
{
    T value = {};
    if (running->argument_sizes[index] == sizeof value)
        memcpy(&value, running->arguments[index], sizeof value);
    else
        fault = "an argument of the wrong size";
    return value;
}

/* A kernel's function is the name that the library asks for. */
static bool is_running(const char *name)
{
    return strcmp((const char *)running->function, name) == 0;
}

static void run_plane_kernel()
{
#define TEXT(name) #name
#define RUN_IF(name, type)                                                                         \
    if (is_running(TEXT(name)))                                                                    \
        return name(argument<type>(0));
#define RUN_PATCHES(...) RUN_IF(WR_PATCH_KERNEL(__VA_ARGS__), wr_patches)
#define RUN_TRANSPOSE(bits) RUN_IF(weir_transpose_##bits, wr_transpose)
    WR_PATCH_SHAPES(RUN_PATCHES)
    WR_TRANSPOSE_UNITS(RUN_TRANSPOSE)
    fault = "an unknown kernel";
}

static void run_kernel()
{
    if (is_running("weir_copy_rows"))
        weir_copy_rows(argument<wr_rows>(0));
    else if (is_running("weir_copy_over_bus"))
        weir_copy_over_bus(argument<wr_bus_arguments>(0));
    else if (is_running("weir_copy_elements"))
        weir_copy_elements(argument<wr_elements>(0));
    else if (is_running("weir_copy_simple"))
        weir_copy_simple(argument<wr_simple_arguments>(0));
    else if (is_running("weir_copy_general"))
        weir_copy_general(argument<wr_general_arguments>(0));
    else if (is_running("weir_copy_tiles"))
        weir_copy_tiles(argument<wr_tiles>(0));
    else if (is_running("weir_convert"))
        weir_convert(argument<wr_convert_arguments>(0));
    else if (is_running("weir_convert_patches"))
        weir_convert_patches(argument<wr_convert_arguments>(0));
    else if (is_running("weir_convert_tiles"))
        weir_convert_tiles(argument<wr_convert_arguments>(0));
    else if (is_running("weir_delay"))
        weir_delay(argument<uint64_t>(0), argument<uint64_t>(1));
    else
        run_plane_kernel();
}

/* A fiber serves the same thread of every block. */
static void fiber_main()
{
    fiber &self = fibers[threadIdx.x];
    arrive(self, nullptr);
    for (;;) {
        run_kernel();
        self.done = true;
        switch_fiber(self, scheduler);
    }
}

static void create_fiber(fiber &thread, unsigned char *stack)
{
    thread.stack = stack;
    thread.stack_size = STACK_BYTES;
    getcontext(&thread.context);
    thread.context.uc_stack.ss_sp = stack;
    thread.context.uc_stack.ss_size = STACK_BYTES;
    makecontext(&thread.context, fiber_main, 0);
    thread.context.uc_stack = {}; /* Or AddressSanitizer forgets the stack at every switch. */
}

static void run_block(bool backwards)
{
    const uint32_t threads = blockDim.x;
    for (uint32_t at = 0; at < threads; at++) {
        if (!fibers[at].stack)
            create_fiber(fibers[at], stacks[at]);
        fibers[at].done = false;
        clocks[at] = 1;
    }
    for (uint32_t done = 0; done < threads;) {
        if (done != 0)
            fault = "a barrier that only some threads reach";
        for (uint32_t at = 0; at < threads; at++) {
            threadIdx.x = backwards ? threads - 1 - at : at;
            fiber &thread = fibers[threadIdx.x];
            if (thread.done)
                continue;
            switch_fiber(scheduler, thread);
            done += thread.done;
        }
    }
    machine->longest_block = most(machine->longest_block, clocks[0] - 1);
}

static weir_status launch(void *device, void *, const weir_backend_launch *launch)
{
    static bool backwards;
    machine = (emulator *)device;
    running = launch;
    fault = nullptr;
    gridDim = {launch->grid[0], launch->grid[1], launch->grid[2]};
    const uint64_t blocks = (uint64_t)gridDim.x * gridDim.y * gridDim.z;
    blockDim.x = launch->block[0];
    if (blocks == 0 || most(gridDim.y, gridDim.z) > UINT16_MAX ||
        (uint64_t)gridDim.x * blockDim.x > UINT32_MAX || blockDim.x > WR_MAX_THREADS ||
        launch->shared_bytes > MAX_SHARED_BYTES)
        return weir_error_set(WEIR_INVALID_ARGUMENT, 0, "a launch beyond the limits");
    for (size_t kernel = 0; kernel < WR_KERNEL_COUNT; kernel++)
        machine->launches[kernel] += is_running(wr_kernel_name(kernel));
    machine->most_blocks = most(machine->most_blocks, gridDim.x);

    shared = (unsigned char *)malloc(most(launch->shared_bytes, 1U));
    if (!shared)
        abort();
    const uint64_t step = machine->ends_only ? most<uint64_t>(blocks - 1, 1) : 1;
    const bool last_first = backwards;
    for (uint64_t at = 0; at < blocks && !fault; at += step) {
        const uint64_t block = last_first ? blocks - 1 - at : at;
        blockIdx = {(uint32_t)(block % gridDim.x), (uint32_t)(block / gridDim.x % gridDim.y),
                    (uint32_t)(block / gridDim.x / gridDim.y)};
        memset(shared, 0xa5, launch->shared_bytes);
        backwards = !backwards;
        run_block(backwards);
    }
    free(shared);
    return fault ? weir_error_set(WEIR_INVALID_ARGUMENT, 0, fault) : WEIR_OK;
}

wr_kernels emulator_kernels(emulator *device, uint32_t multiprocessors)
{
    wr_kernels kernels = {{}, device, launch, multiprocessors, 1000000};
    for (size_t kernel = 0; kernel < WR_KERNEL_COUNT; kernel++)
        kernels.functions[kernel] = const_cast<char *>(wr_kernel_name(kernel));
    return kernels;
}
