/* Size arithmetic that cannot wrap unnoticed. */
#ifndef WEIR_BASE_ARITHMETIC_H
#define WEIR_BASE_ARITHMETIC_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define WR_COUNT(array) (sizeof(array) / sizeof((array)[0]))
#define WR_MIN(a, b) ((a) < (b) ? (a) : (b))
#define WR_MAX(a, b) ((a) > (b) ? (a) : (b))

/* Each stores the result, for any integer types, and yields whether it is exact. */
#define wr_add(a, b, out) (!__builtin_add_overflow((a), (b), (out)))
#define wr_subtract(a, b, out) (!__builtin_sub_overflow((a), (b), (out)))
#define wr_multiply(a, b, out) (!__builtin_mul_overflow((a), (b), (out)))

/* Whether [offset, offset + size) lies within [0, limit). */
static inline bool wr_range_fits(size_t offset, size_t size, size_t limit)
{
    return offset <= limit && size <= limit - offset;
}

static inline uint64_t wr_divide_up(uint64_t value, uint64_t divisor)
{
    return value / divisor + (value % divisor != 0);
}

/* Rounds up to a multiple of `alignment`, and yields whether that fits. */
static inline bool wr_round_up(size_t value, size_t alignment, size_t *out)
{
    return wr_multiply(wr_divide_up(value, alignment), alignment, out);
}

static inline uint64_t wr_magnitude(int64_t value)
{
    return value < 0 ? 0 - (uint64_t)value : (uint64_t)value;
}

static inline uint64_t wr_gcd(uint64_t a, uint64_t b)
{
    while (b != 0) {
        const uint64_t rest = a % b;
        a = b;
        b = rest;
    }
    return a;
}

/* The bytes [first, end) that an array reaches. Both are 0 if it has no elements. */
typedef struct wr_span {
    int64_t first;
    int64_t end;
} wr_span;

/* Finds the span of a strided array. False for a negative size, or if the span overflows. */
static inline bool wr_strided_span(int64_t offset, int64_t element_size, uint32_t rank,
                                   const int64_t *shape, const int64_t *strides, wr_span *out)
{
    bool empty = element_size == 0;
    for (uint32_t axis = 0; axis < rank; axis++) {
        if (shape[axis] < 0)
            return false;
        empty |= shape[axis] == 0;
    }
    *out = (wr_span){0, 0};
    if (empty)
        return true;
    out->first = offset;
    if (!wr_add(offset, element_size, &out->end))
        return false;
    for (uint32_t axis = 0; axis < rank; axis++) {
        int64_t reach;
        if (!wr_multiply(shape[axis] - 1, strides[axis], &reach))
            return false;
        int64_t *edge = reach < 0 ? &out->first : &out->end;
        if (!wr_add(*edge, reach, edge))
            return false;
    }
    return true;
}

#endif
