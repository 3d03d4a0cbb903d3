/*
 * Memory, copies and fills. A device address is the bytes' real address plus a bit that no process
 * has mapped, for pinned memory too. So the host faults on one, and the device refuses the other.
 */
#include "tests/drivers/stand_in/simulator.h"
#include <errno.h>
#include <search.h>
#include <stdlib.h>
#include <string.h>
#include <sys/uio.h>
#include <unistd.h>

#define DEVICE_BIT ((uintptr_t)1 << 54)
#define DEVICE_CAPACITY ((size_t)4 << 30)

enum {
    ALIGNMENT = 256,
    PORTABLE_MAPPED = 3,
    READ_ONLY = 8,
    GARBAGE = 0xd5
};

static void *tree;
static size_t allocated[STAND_IN_DEVICES];

static bool is_device_address(const void *address)
{
    return ((uintptr_t)address & DEVICE_BIT) || reserved_bytes(address);
}

static unsigned char *real(const void *address)
{
    unsigned char *mapped = reserved_bytes(address);
    return mapped ? mapped : (unsigned char *)((uintptr_t)address & ~DEVICE_BIT);
}

void *for_device(const void *address)
{
    void *mapped = reserved_address(real(address));
    return mapped ? mapped : (void *)((uintptr_t)address | DEVICE_BIT);
}

/* Ranges that overlap are equal. */
static int compare(const void *a, const void *b)
{
    const memory *left = a;
    const memory *right = b;
    if ((uintptr_t)left->bytes + left->size <= (uintptr_t)right->bytes)
        return -1;
    return (uintptr_t)right->bytes + right->size <= (uintptr_t)left->bytes;
}

static memory *overlapping(const void *address, size_t size)
{
    memory **node = tfind(&(memory){.bytes = real(address), .size = size}, &tree, compare);
    return node ? *node : NULL;
}

memory *find_memory(const void *address)
{
    return overlapping(address, 1);
}

/* The block after `block` that a range runs on into. Only mappings adjoin. */
static memory *next_in_range(const memory *block, const void *address, size_t size)
{
    const unsigned char *end = block->bytes + block->size;
    return block->origin == MAPPING && size > (size_t)(end - real(address)) ? find_memory(end)
                                                                            : NULL;
}

/* The first block of a range, if all of the range is there. */
static memory *containing(const void *address, size_t size)
{
    memory *first = find_memory(address);
    for (const memory *block = first; block; block = next_in_range(block, address, size))
        if (size <= (size_t)(block->bytes + block->size - real(address)))
            return first;
    return NULL;
}

/* Whether no mapping in a range withholds access from the device. */
static bool is_granted(int ordinal, const void *address, size_t size)
{
    for (const memory *block = find_memory(address); block;
         block = next_in_range(block, address, size))
        if (block->origin == MAPPING && !(block->access >> ordinal & 1))
            return false;
    return true;
}

static bool is_on_device(const memory *block)
{
    return block->origin == DEVICE_ALLOCATION || block->origin == MAPPING;
}

memory *use_memory(const void *address)
{
    memory *block = overlapping(address, 1);
    RULE(block, "a graph uses memory that has been freed");
    block->uses++;
    return block;
}

void stop_using(memory *used)
{
    if (used)
        used->uses--;
}

void *reach(int ordinal, uint64_t address, size_t size)
{
    const void *pointer = (void *)(uintptr_t)address;
    const memory *block = containing(pointer, size);
    if (is_device_address(pointer) && block && is_granted(ordinal, pointer, size) &&
        (block->origin != DEVICE_ALLOCATION || reaches(ordinal, block->ordinal)))
        return real(pointer);
    lose_locked(ordinal);
    return NULL;
}

void *device_bytes(const void *address, size_t size)
{
    lock();
    const memory *block = containing(address, size);
    RULE(block && is_on_device(block) && is_device_address(address), "this is no device memory");
    unlock();
    return real(address);
}

memory *add_memory(origin source, const void *address, size_t size)
{
    memory *block = new_object(OBJECT_MEMORY, sizeof *block);
    *block = (memory){OBJECT_MEMORY, source, current_device(), real(address), size};
    RULE(tsearch(block, &tree, compare), "the simulator ran out of memory");
    return block;
}

static unsigned allocate_locked(origin source, void **out, size_t size)
{
    void *bytes;
    if (size == 0)
        return RESULT_INVALID_VALUE;
    /* Device memory has its pages to itself, so that it can be exported. */
    const size_t unit = source == DEVICE_ALLOCATION ? (size_t)getpagesize() : ALIGNMENT;
    if (size > DEVICE_CAPACITY - allocated[current_device()] ||
        posix_memalign(&bytes, unit, (size + unit - 1) / unit * unit) != 0)
        return RESULT_OUT_OF_MEMORY;
    memset(bytes, GARBAGE, size < ALIGNMENT ? size : ALIGNMENT);
    add_memory(source, bytes, size);
    allocated[current_device()] += source == DEVICE_ALLOCATION ? size : 0;
    *out = source == DEVICE_ALLOCATION ? for_device(bytes) : bytes;
    return RESULT_OK;
}

unsigned remove_memory(origin source, void *address)
{
    memory *block = overlapping(address, 1);
    RULE(block && block->bytes == real(address) && block->origin == source &&
             is_device_address(address) == is_on_device(block),
         "this is not the start of such memory");
    RULE(block->uses == 0 || is_lost(block->ordinal), "queued work still uses the memory");
    /* A real driver does, so whoever frees behind a held stream hangs here too. */
    await_device(current_device());
    tdelete(block, &tree, compare);
    allocated[block->ordinal] -= source == DEVICE_ALLOCATION && !block->imported ? block->size : 0;
    stop_sharing(block);
    if ((source == DEVICE_ALLOCATION && !block->imported) || source == HOST_ALLOCATION)
        free(block->bytes);
    end_object(block);
    free(block);
    return RESULT_OK;
}

unsigned memory_info(size_t *available, size_t *total)
{
    ENTER(0);
    *total = DEVICE_CAPACITY;
    *available = DEVICE_CAPACITY - allocated[current_device()];
    return leave(RESULT_OK);
}

unsigned device_allocate(void **out, size_t size)
{
    ENTER(UNSAFE_IN_CAPTURE);
    return leave(allocate_locked(DEVICE_ALLOCATION, out, size));
}

unsigned device_free(void *address)
{
    ENTER(GIVES_BACK | UNSAFE_IN_CAPTURE);
    return leave(remove_memory(DEVICE_ALLOCATION, address));
}

unsigned host_allocate(void **out, size_t size, unsigned flags)
{
    ENTER(UNSAFE_IN_CAPTURE);
    RULE(flags == PORTABLE_MAPPED, "only portable, mapped memory is simulated");
    return leave(allocate_locked(HOST_ALLOCATION, out, size));
}

unsigned host_free(void *address)
{
    ENTER(GIVES_BACK | UNSAFE_IN_CAPTURE);
    return leave(remove_memory(HOST_ALLOCATION, address));
}

/* Has the kernel write a byte over itself, so that a read-only page is an error and no fault. */
static bool is_writable(void *address)
{
    const struct iovec byte = {address, 1};
    return process_vm_readv(getpid(), &byte, 1, &byte, 1, 0) == 1 || errno != EFAULT;
}

unsigned host_register(void *address, size_t size, unsigned flags)
{
    ENTER(UNSAFE_IN_CAPTURE);
    const bool read_only = flags & READ_ONLY;
    RULE((flags & PORTABLE_MAPPED) == PORTABLE_MAPPED, "only portable, mapped memory is simulated");
    if (read_only && stand_in.no_read_only)
        return leave(RESULT_NOT_SUPPORTED);
    if (size == 0 || is_device_address(address) ||
        (read_only ? has_quirk(REJECTS_READ_ONLY_FLAG)
                   : !has_quirk(PINS_ANY_PAGE) && !is_writable(address)))
        return leave(RESULT_INVALID_VALUE);
    if (overlapping(address, size)) {
        if (!has_quirk(REGISTERS_TWICE))
            return leave(RESULT_ALREADY_REGISTERED);
        count_objects(1); /* The pages stay pinned for good. */
        return leave(RESULT_OK);
    }
    add_memory(REGISTRATION, address, size)->read_only = read_only;
    return leave(RESULT_OK);
}

unsigned host_unregister(void *address)
{
    ENTER(GIVES_BACK | UNSAFE_IN_CAPTURE);
    if (has_quirk(REGISTERS_TWICE) && !find_memory(address))
        return leave(RESULT_NOT_REGISTERED);
    return leave(remove_memory(REGISTRATION, address));
}

unsigned host_device_address(void **out, void *address, unsigned flags)
{
    ENTER(0);
    if (flags != 0 || is_device_address(address) || !overlapping(address, 1))
        return leave(RESULT_INVALID_VALUE);
    *out = for_device(address);
    return leave(RESULT_OK);
}

unsigned describe_pointer(pointer_facts *out, const void *address)
{
    ENTER(0);
    const memory *block = overlapping(address, 1);
    *out = (pointer_facts){0};
    if (block && !block->hidden) {
        const bool on_device = is_on_device(block);
        *out = (pointer_facts){
            .known = true,
            .on_device = on_device,
            .ordinal = block->ordinal,
            .host_address = on_device ? NULL : real(address),
            .device_address = for_device(address),
            .base = is_device_address(address) ? for_device(block->bytes) : block->bytes,
            .size = block->size,
            .registered = block->origin == REGISTRATION,
            .mapped = block->origin == MAPPING,
            .access = block->access,
        };
        for (int i = 0; !out->mapped && i < STAND_IN_DEVICES; i++)
            out->access |= (unsigned)(!on_device || reaches(i, block->ordinal)) << i;
    }
    return leave(RESULT_OK);
}

/* Of a mapping it gives only that one's range, in both drivers. */
unsigned address_range(void **out_base, size_t *out_size, void *address)
{
    pointer_facts facts = {0};
    const unsigned result = describe_pointer(&facts, address);
    if (result != RESULT_OK || !facts.known)
        return last_error = result != RESULT_OK ? result : RESULT_NOT_FOUND;
    *out_base = facts.registered && has_quirk(REGISTRATION_HAS_NO_BASE) ? NULL : facts.base;
    *out_size = facts.size;
    return RESULT_OK;
}

static void run_copy(const work *item)
{
    memcpy(real(item->addresses[0]), real(item->addresses[1]), item->size);
}

/* Whether one end of a copy is pageable memory. */
static bool check_end(copy_side side, const void *address, size_t size, bool written)
{
    RULE(is_device_address(address) == (side == ON_DEVICE), "an address is the other side's");
    const memory *block = containing(address, size);
    if (!block && side == ON_HOST && !overlapping(address, size))
        return true;
    RULE(block, "a range leaves its allocation, or is only partly pinned");
    RULE(side == ON_DEVICE || !is_on_device(block), "device memory is the host's end");
    RULE(!written || !block->read_only, "the memory was pinned for reading alone");
    return false;
}

static unsigned submit_and_wait_if(bool waits, stream *queue, work item)
{
    const unsigned result = submit(queue, item);
    return result == RESULT_OK && waits && !queue->capture ? await_stream(queue) : result;
}

static unsigned copy_locked(stream *queue, copy_side to, void *dst, copy_side from, const void *src,
                            size_t size)
{
    if (size == 0)
        return RESULT_OK;
    const work item = {.run = run_copy, .addresses = {dst, src}, .size = size};
    const bool to_pageable = check_end(to, dst, size, true);
    const bool from_pageable = check_end(from, src, size, false);
    RULE(compare(&(memory){.bytes = real(dst), .size = size},
                 &(memory){.bytes = real(src), .size = size}) != 0,
         "the ends of a copy overlap");
    if (has_quirk(COPY_NEEDS_ACCESS) &&
        !(is_granted(queue->ordinal, dst, size) && is_granted(queue->ordinal, src, size)))
        return RESULT_UNKNOWN;
    if (!to_pageable && !from_pageable) {
        const bool on_host = !is_on_device(find_memory(dst)) && !is_on_device(find_memory(src));
        return submit_and_wait_if(on_host && has_quirk(PINNED_TO_PINNED_BLOCKS), queue, item);
    }
    const unsigned result = await_stream(queue);
    if (result == RESULT_OK)
        run_copy(&item);
    return result;
}

unsigned copy(void *handle, copy_side to, void *dst, copy_side from, const void *src, size_t size)
{
    ENTER(0);
    return leave(copy_locked(as_stream(handle), to, dst, from, src, size));
}

unsigned copy_peer(void *dst, int to, const void *src, int from, size_t size, void *handle)
{
    ENTER(0);
    stream *queue = as_stream(handle);
    const memory *target = containing(dst, size);
    const memory *source = containing(src, size);
    RULE(target && target->ordinal == to && source && source->ordinal == from,
         "the memory is not on the device that is named");
    if (queue->capture)
        return leave(break_capture(queue->capture, RESULT_CAPTURE_UNSUPPORTED));
    return leave(copy_locked(queue, ON_DEVICE, dst, ON_DEVICE, src, size));
}

unsigned copy_batch(void *const *dsts, const void *const *srcs, const size_t *sizes, size_t count,
                    void *handle)
{
    ENTER(0);
    stream *queue = as_stream(handle);
    if (queue->is_legacy || count == 0)
        return leave(RESULT_INVALID_VALUE);
    if (queue->capture)
        return leave(break_capture(queue->capture, RESULT_CAPTURE_UNSUPPORTED));
    /* A batch has no order, so going backwards shows up whoever relies on one. */
    unsigned result = RESULT_OK;
    for (size_t i = count; i-- > 0 && result == RESULT_OK;)
        result = copy_locked(queue, is_device_address(dsts[i]) ? ON_DEVICE : ON_HOST, dsts[i],
                             is_device_address(srcs[i]) ? ON_DEVICE : ON_HOST, srcs[i], sizes[i]);
    return leave(result);
}

static void run_fill(const work *item)
{
    unsigned char *bytes = real(item->addresses[0]);
    memcpy(bytes, &item->value, item->width);
    for (size_t done = item->width; done < item->size; done *= 2)
        memcpy(bytes + done, bytes, done < item->size - done ? done : item->size - done);
}

static unsigned fill(void *dst, uint32_t value, uint32_t width, size_t count, void *handle)
{
    ENTER(0);
    if (count == 0 || (uintptr_t)dst % width != 0)
        return leave(count == 0 ? RESULT_OK : RESULT_INVALID_VALUE);
    check_end(ON_DEVICE, dst, count * width, true);
    const memory *block = find_memory(dst);
    if (!is_granted(current_device(), dst, count * width) ||
        (has_quirk(FILLS_ONE_MAPPING) && next_in_range(block, dst, count * width)))
        return leave(RESULT_INVALID_VALUE);
    const work item = {
        .run = run_fill, .addresses = {dst}, .size = count * width, .value = value, .width = width};
    const bool waits = has_quirk(PINNED_FILL_BLOCKS) && !is_on_device(block);
    return leave(submit_and_wait_if(waits, as_stream(handle), item));
}

unsigned fill8(void *dst, unsigned char value, size_t count, void *handle)
{
    return fill(dst, value, sizeof value, count, handle);
}

unsigned fill16(void *dst, unsigned short value, size_t count, void *handle)
{
    return fill(dst, value, sizeof value, count, handle);
}

unsigned fill32(void *dst, uint32_t value, size_t count, void *handle)
{
    return fill(dst, value, sizeof value, count, handle);
}
