#include "hal/base/memory.h"

#include "hal/base/arithmetic.h"
#include "hal/base/error.h"

#include <string.h>

enum {
    SMALLEST_ARRAY = 8
};

static void report_exhaustion(size_t count, size_t size)
{
    wr_error_format(0, "out of host memory for %zu objects of %zu bytes", count, size);
}

void *wr_allocate(size_t count, size_t size)
{
    size_t bytes;
    void *memory = NULL;
    if (wr_multiply(count, size, &bytes) && bytes <= PTRDIFF_MAX)
        memory = calloc(1, WR_MAX(bytes, 1));
    if (!memory)
        report_exhaustion(count, size);
    return memory;
}

void *wr_duplicate(const void *objects, size_t count, size_t size)
{
    void *copy = wr_allocate(count, size);
    if (copy && count > 0)
        memcpy(copy, objects, count * size);
    return copy;
}

weir_status wr_array_grow(void *items, size_t *capacity, size_t count, size_t extra, size_t size)
{
    void *memory;
    void *grown = NULL;
    size_t wanted;
    size_t bytes;
    memcpy(&memory, items, sizeof memory);
    if (wr_add(count, extra, &wanted)) {
        wanted = WR_MAX(WR_MAX(wanted, SMALLEST_ARRAY), *capacity + *capacity / 2);
        if (wr_multiply(wanted, size, &bytes) && bytes <= PTRDIFF_MAX)
            grown = realloc(memory, bytes);
    }
    if (!grown) {
        report_exhaustion(wanted, size);
        return WEIR_OUT_OF_MEMORY;
    }
    memcpy(items, &grown, sizeof grown);
    *capacity = wanted;
    return WEIR_OK;
}

void weir_free(void *memory)
{
    free(memory);
}
