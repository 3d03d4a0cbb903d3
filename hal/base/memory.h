/*
 * The library's own allocations. Each records its failure, so a caller that gets NULL only has to
 * return WEIR_OUT_OF_MEMORY. All are freed with free().
 */
#ifndef WEIR_BASE_MEMORY_H
#define WEIR_BASE_MEMORY_H

#include <stdlib.h>
#include <weir/status.h>

/* Zeroed memory for `count` objects. A count of 0 is not a failure. */
void *wr_allocate(size_t count, size_t size) __attribute__((malloc));

/* A copy of `count` objects. */
void *wr_duplicate(const void *objects, size_t count, size_t size) __attribute__((malloc));

/* A growable array of `type`. Zero is an empty one; free(items) ends it. */
#define WR_ARRAY(type)                                                                             \
    struct {                                                                                       \
        type *items;                                                                               \
        size_t count;                                                                              \
        size_t capacity;                                                                           \
    }

/* Makes room for `extra` more items in a WR_ARRAY, and yields a status. */
#define WR_RESERVE(array, extra)                                                                   \
    ((array)->capacity - (array)->count >= (size_t)(extra)                                         \
         ? WEIR_OK                                                                                 \
         : wr_array_grow(&(array)->items, &(array)->capacity, (array)->count, (extra),             \
                         sizeof *(array)->items))

/* Appends a value to a WR_ARRAY, and yields a status. */
#define WR_APPEND(array, ...)                                                                      \
    (WR_RESERVE(array, 1) == WEIR_OK ? ((array)->items[(array)->count++] = (__VA_ARGS__), WEIR_OK) \
                                     : WEIR_OUT_OF_MEMORY)

/* `items` is the address of the array's pointer. */
weir_status wr_array_grow(void *items, size_t *capacity, size_t count, size_t extra, size_t size);

#endif
