/* Sharing device memory. An export moves an allocation's pages into a file that others can map. */
#include "tests/drivers/stand_in/simulator.h"
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

enum {
    LAZY_PEERS = 1,
    HIP_5_2 = 50200000
};

typedef struct handle_fields {
    int process, file, ordinal;
    size_t size;
} handle_fields;

static void map_over(memory *block, int flags, int file)
{
    RULE(mmap(block->bytes, block->size, PROT_READ | PROT_WRITE, flags | MAP_FIXED, file, 0) !=
             MAP_FAILED,
         "the simulator cannot map memory");
}

void stop_sharing(memory *block)
{
    if (block->imported)
        munmap(block->bytes, block->size);
    if (block->shared_file != 0) {
        map_over(block, MAP_PRIVATE | MAP_ANONYMOUS, -1);
        /* An importer that still uses the memory faults. */
        RULE(ftruncate(block->shared_file, 0) == 0, "the simulator cannot empty a file");
        close(block->shared_file);
    }
}

unsigned ipc_export(ipc_handle *out, void *address)
{
    ENTER(0);
    memory *block = find_memory(address);
    if (!block || block->origin != DEVICE_ALLOCATION || block->imported)
        return leave(RESULT_INVALID_VALUE);
    RULE(for_device(block->bytes) == address, "this is not the start of an allocation");
    if (block->shared_file == 0) {
        block->shared_file = memfd_create("stand-in", MFD_CLOEXEC);
        RULE(write(block->shared_file, block->bytes, block->size) == (ssize_t)block->size,
             "the simulator cannot fill a file");
        map_over(block, MAP_SHARED, block->shared_file);
    }
    const handle_fields fields = {getpid(), block->shared_file, block->ordinal, block->size};
    memcpy(out, &fields, sizeof fields);
    return leave(RESULT_OK);
}

unsigned ipc_open(void **out, ipc_handle handle, unsigned flags)
{
    int release;
    char path[64];
    handle_fields fields;
    version(&release);
    ENTER(UNSAFE_IN_CAPTURE);
    memcpy(&fields, &handle, sizeof fields);
    snprintf(path, sizeof path, "/proc/%d/fd/%d", fields.process, fields.file);
    if (flags != (release == HIP_5_2 ? 0 : LAZY_PEERS) || fields.process == getpid())
        return leave(RESULT_INVALID_VALUE);
    RULE(fields.ordinal == current_device(), "only the exporter's device is simulated");
    const int file = open(path, O_RDWR | O_CLOEXEC);
    if (file < 0)
        return leave(RESULT_INVALID_HANDLE);
    void *bytes = mmap(NULL, fields.size, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    close(file);
    RULE(bytes != MAP_FAILED, "the simulator cannot map memory");
    add_memory(DEVICE_ALLOCATION, bytes, fields.size)->imported = true;
    *out = for_device(bytes);
    return leave(RESULT_OK);
}

unsigned ipc_close(void *address)
{
    ENTER(GIVES_BACK | UNSAFE_IN_CAPTURE);
    const memory *block = find_memory(address);
    RULE(block && block->imported, "the memory was not imported");
    return leave(remove_memory(DEVICE_ALLOCATION, address));
}
