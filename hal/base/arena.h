/* Many small allocations that end together. A NULL result has recorded WEIR_OUT_OF_MEMORY. */
#ifndef WEIR_BASE_ARENA_H
#define WEIR_BASE_ARENA_H

#include <stddef.h>

/* Zero is an empty arena. */
typedef struct wr_arena {
    struct wr_arena_block *blocks;
    size_t used; /* Bytes of the newest block. */
} wr_arena;

/* Zeroed memory for `count` objects, aligned for any type of that size. It never moves. */
void *wr_arena_allocate(wr_arena *arena, size_t count, size_t size);

void *wr_arena_duplicate(wr_arena *arena, const void *objects, size_t count, size_t size);

/* A copy of `length` characters, with a NUL after them. */
char *wr_arena_string(wr_arena *arena, const char *text, size_t length);

/* Frees everything, and leaves the arena empty. */
void wr_arena_free(wr_arena *arena);

#endif
