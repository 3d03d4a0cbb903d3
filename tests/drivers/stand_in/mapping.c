/*
 * Virtual mappings, and the driver's pools. As with a real driver, their addresses are reserved in
 * the process with no access. The bytes lie at a fixed distance after those.
 */
#include "tests/drivers/stand_in/simulator.h"
#include <sys/mman.h>

enum {
    RESERVATIONS = 16,
    LARGEST_RESERVATION = 16 << 20,
    ARENA_SIZE = RESERVATIONS * LARGEST_RESERVATION,
    READ_WRITE = 3
};

static unsigned char *arena;
static size_t reserved[RESERVATIONS]; /* 0 where one is free. */

unsigned char *reserved_bytes(const void *address)
{
    const uintptr_t offset = (uintptr_t)address - (uintptr_t)arena;
    return arena && offset < ARENA_SIZE ? arena + ARENA_SIZE + offset : NULL;
}

void *reserved_address(const unsigned char *bytes)
{
    const uintptr_t offset = (uintptr_t)bytes - (uintptr_t)arena - ARENA_SIZE;
    return arena && offset < ARENA_SIZE ? arena + offset : NULL;
}

static size_t index_of(const void *address)
{
    RULE(reserved_bytes(address), "the address is not reserved");
    return (size_t)((const unsigned char *)address - arena) / LARGEST_RESERVATION;
}

size_t reservation_of(const void *address, void **out_base)
{
    *out_base = arena + index_of(address) * LARGEST_RESERVATION;
    return reserved[index_of(address)];
}

static void *reserve(size_t size)
{
    if (!arena) {
        arena = mmap(NULL, 2 * (size_t)ARENA_SIZE, PROT_NONE,
                     MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
        RULE(arena != MAP_FAILED &&
                 mprotect(arena + ARENA_SIZE, ARENA_SIZE, PROT_READ | PROT_WRITE) == 0,
             "the simulator ran out of memory");
    }
    size_t i = 0;
    while (i < RESERVATIONS && reserved[i] != 0)
        i++;
    RULE(i < RESERVATIONS && size < LARGEST_RESERVATION, "the simulator cannot reserve that much");
    reserved[i] = size;
    return arena + i * LARGEST_RESERVATION;
}

unsigned address_reserve(void **out, size_t size, size_t alignment, void *hint, uint64_t flags)
{
    ENTER(0);
    RULE(alignment == 0 && !hint && flags == 0, "only a plain reservation is simulated");
    *out = reserve(size);
    return leave(RESULT_OK);
}

unsigned address_free(void *address, size_t size)
{
    ENTER(GIVES_BACK);
    RULE(reserved[index_of(address)] == size, "that is not the reservation's size");
    reserved[index_of(address)] = 0;
    return leave(RESULT_OK);
}

/* A handle only says which device the memory is on. */
unsigned physical_create(uint64_t *out, size_t size, const mapping_properties *properties,
                         uint64_t flags)
{
    ENTER(0);
    *out = (uint64_t)properties->where.ordinal;
    return leave(size > 0 && flags == 0 ? RESULT_OK : RESULT_INVALID_VALUE);
}

unsigned physical_release(uint64_t handle)
{
    ENTER(GIVES_BACK);
    return leave(handle < STAND_IN_DEVICES ? RESULT_OK : RESULT_INVALID_VALUE);
}

unsigned mapping_create(void *address, size_t size, size_t offset, uint64_t handle, uint64_t flags)
{
    ENTER(0);
    RULE(reserved_bytes(address) && offset == 0 && flags == 0, "only a plain mapping is simulated");
    add_memory(MAPPING, address, size)->ordinal = (int)handle;
    return leave(RESULT_OK);
}

unsigned mapping_destroy(void *address, size_t size)
{
    ENTER(GIVES_BACK);
    RULE(find_memory(address)->size == size, "only one whole mapping at a time is simulated");
    return leave(remove_memory(MAPPING, address));
}

unsigned mapping_set_access(void *address, size_t size, const access_grant *grants, size_t count)
{
    ENTER(0);
    memory *block = find_memory(address);
    RULE(block->size == size && count == 1 && grants->flags == READ_WRITE,
         "only full access to one whole mapping is simulated");
    block->access |= 1U << grants->where.ordinal;
    return leave(RESULT_OK);
}

static void reveal(const work *item)
{
    item->used[0]->hidden = false;
}

/* No pool grants a peer access. */
unsigned pool_allocate(void **out, size_t size, void *stream_handle)
{
    ENTER(0);
    stream *queue = as_stream(stream_handle);
    *out = reserve(size);
    memory *block = add_memory(MAPPING, *out, size);
    block->access = 1U << queue->ordinal;
    block->hidden = queue->capture != NULL;
    return leave(submit(queue, (work){.run = reveal, .addresses = {*out}}));
}

unsigned pool_free(void *address, void *stream_handle)
{
    ENTER(GIVES_BACK);
    const unsigned result = await_stream(as_stream(stream_handle));
    if (result != RESULT_OK)
        return leave(result);
    remove_memory(MAPPING, address);
    reserved[index_of(address)] = 0;
    return leave(RESULT_OK);
}
