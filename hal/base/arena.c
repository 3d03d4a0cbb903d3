#include "hal/base/arena.h"

#include "hal/base/arithmetic.h"
#include "hal/base/memory.h"

#include <stdalign.h>
#include <string.h>

enum {
    FIRST_BLOCK_BYTES = 4096,
    LARGEST_BLOCK_BYTES = 1 << 20
};

typedef struct wr_arena_block {
    struct wr_arena_block *older;
    size_t size;
    alignas(max_align_t) unsigned char bytes[];
} block;

static block *add_block(wr_arena *arena, size_t needed)
{
    const size_t usual = arena->blocks ? WR_MIN(arena->blocks->size, LARGEST_BLOCK_BYTES / 2) * 2
                                       : FIRST_BLOCK_BYTES;
    const size_t size = WR_MAX(usual, needed);
    size_t total;
    block *added = wr_allocate(1, wr_add(size, sizeof *added, &total) ? total : SIZE_MAX);
    if (!added)
        return NULL;
    added->older = arena->blocks;
    added->size = size;
    arena->blocks = added;
    return added;
}

void *wr_arena_allocate(wr_arena *arena, size_t count, size_t size)
{
    size_t bytes;
    if (!wr_multiply(count, size, &bytes))
        bytes = SIZE_MAX;
    /* A type's alignment divides its size. */
    const size_t bits = size | alignof(max_align_t);
    const size_t alignment = bits & (0 - bits);
    size_t start = (arena->used + alignment - 1) & ~(alignment - 1);
    if (!arena->blocks || !wr_range_fits(start, bytes, arena->blocks->size)) {
        if (!add_block(arena, bytes))
            return NULL;
        start = 0;
    }
    arena->used = start + bytes;
    return arena->blocks->bytes + start;
}

void *wr_arena_duplicate(wr_arena *arena, const void *objects, size_t count, size_t size)
{
    void *copy = wr_arena_allocate(arena, count, size);
    if (copy && count > 0)
        memcpy(copy, objects, count * size);
    return copy;
}

char *wr_arena_string(wr_arena *arena, const char *text, size_t length)
{
    char *copy = wr_arena_allocate(arena, length + 1, 1);
    if (copy && length > 0)
        memcpy(copy, text, length);
    return copy;
}

void wr_arena_free(wr_arena *arena)
{
    while (arena->blocks) {
        block *newest = arena->blocks;
        arena->blocks = newest->older;
        free(newest);
    }
    arena->used = 0;
}
