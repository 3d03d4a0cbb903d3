#include "bindings/pjrt/layout.h"

#include <inttypes.h>

/* By PJRT's numbers, which are not those of XLA's PrimitiveType. The gap is the token. */
static const weir_type types[] = {
    WEIR_TYPE_INVALID, WEIR_PRED,   WEIR_S8,       WEIR_S16,           WEIR_S32,
    WEIR_S64,          WEIR_U8,     WEIR_U16,      WEIR_U32,           WEIR_U64,
    WEIR_F16,          WEIR_F32,    WEIR_F64,      WEIR_BF16,          WEIR_C64,
    WEIR_C128,         WEIR_F8E5M2, WEIR_F8E4M3FN, WEIR_F8E4M3B11FNUZ, WEIR_F8E5M2FNUZ,
    WEIR_F8E4M3FNUZ,   WEIR_S4,     WEIR_U4,       WEIR_TYPE_INVALID,  WEIR_S2,
    WEIR_U2,           WEIR_F8E4M3, WEIR_F8E3M4,   WEIR_F8E8M0FNU,     WEIR_F4E2M1FN,
    WEIR_S1,           WEIR_U1,     WEIR_F6E2M3FN, WEIR_F6E3M2FN};

enum {
    TYPE_COUNT = sizeof types / sizeof *types
};

int wr_pjrt_type_number(weir_type type)
{
    int number = TYPE_COUNT - 1;
    while (number > 0 && types[number] != type)
        number--;
    return number;
}

size_t wr_pjrt_element_count(const weir_shape *shape)
{
    size_t count = 1;
    for (uint32_t axis = 0; axis < shape->rank; axis++)
        count *= (size_t)shape->dimensions[axis];
    return count;
}

bool wr_pjrt_is_packed(const weir_shape *shape)
{
    return weir_type_bits(shape->type) < 8;
}

size_t wr_pjrt_stored_size(const weir_shape *shape)
{
    const size_t count = wr_pjrt_element_count(shape);
    const size_t bits = weir_type_bits(shape->type);
    return count / 8 * bits + (count % 8 * bits + 7) / 8;
}

/* The stride of an axis of one entry, or of an empty array, means nothing. */
bool wr_pjrt_is_row_major(const weir_shape *shape, const int64_t *strides)
{
    int64_t expected = weir_type_size(shape->type);
    if (wr_pjrt_element_count(shape) == 0)
        return true;
    for (uint32_t axis = shape->rank; axis-- > 0; expected *= shape->dimensions[axis])
        if (shape->dimensions[axis] > 1 && strides[axis] != expected)
            return false;
    return true;
}

/* `order` lists the axes from the fastest, and is NULL for row-major. */
static weir_status strides_of_order(const weir_shape *shape, const int64_t *order, int64_t *strides)
{
    int64_t stride = wr_pjrt_element_count(shape) > 0 ? weir_type_size(shape->type) : 0;
    uint32_t seen = 0;
    for (uint32_t i = 0; i < shape->rank; i++) {
        const int64_t axis = order ? order[i] : shape->rank - 1 - i;
        if (axis < 0 || axis >= shape->rank || seen >> axis & 1)
            return wr_pjrt_fail(WEIR_INVALID_ARGUMENT,
                                "the layout's axis %" PRId64 " is out of range or repeated", axis);
        seen |= 1U << axis;
        strides[axis] = stride;
        stride *= shape->dimensions[axis];
    }
    return WEIR_OK;
}

static weir_status read_strides(const weir_shape *shape, const wr_pjrt_layout *layout,
                                int64_t *strides)
{
    if (!layout)
        return strides_of_order(shape, NULL, strides);
    if (layout->kind != WR_PJRT_ORDERED && layout->kind != WR_PJRT_STRIDED)
        return wr_pjrt_fail(WEIR_INVALID_ARGUMENT, "%d is not a kind of layout", layout->kind);
    const size_t count = layout->numbers ? layout->count : 0;
    if (count != shape->rank)
        return wr_pjrt_fail(WEIR_INVALID_ARGUMENT,
                            "the layout has %zu axes, and the array has %" PRIu32, count,
                            shape->rank);
    if (layout->kind == WR_PJRT_STRIDED) {
        for (size_t axis = 0; axis < count; axis++)
            strides[axis] = layout->numbers[axis];
        return WEIR_OK;
    }
    if (layout->tile_count > 0)
        return wr_pjrt_fail(WEIR_UNSUPPORTED, "weir's plugin has no tiled layouts");
    return strides_of_order(shape, layout->numbers, strides);
}

weir_status wr_pjrt_read_shape(int type, const int64_t *dimensions, size_t rank,
                               const wr_pjrt_layout *layout, weir_shape *out_shape)
{
    int64_t strides[WEIR_MAX_RANK] = {0};
    size_t size;
    if (type < 0 || type >= TYPE_COUNT || types[type] == WEIR_TYPE_INVALID)
        return wr_pjrt_fail(WEIR_UNSUPPORTED, "weir has no arrays of PJRT's type %d", type);
    if (rank > WEIR_MAX_RANK)
        return wr_pjrt_fail(WEIR_LIMIT_EXCEEDED, "the array has %zu axes, and the limit is %d",
                            rank, WEIR_MAX_RANK);
    if (rank > 0 && !dimensions)
        return wr_pjrt_fail(WEIR_INVALID_ARGUMENT, "the array has %zu axes but no sizes", rank);
    *out_shape = (weir_shape){types[type], (uint32_t)rank};
    for (size_t axis = 0; axis < rank; axis++)
        out_shape->dimensions[axis] = dimensions[axis];
    WR_PJRT_TRY(weir_shape_size(out_shape, &size));
    WR_PJRT_TRY(read_strides(out_shape, layout, strides));
    /* Clients take a plugin's buffers for row-major unless it has the layouts extension. */
    if (!wr_pjrt_is_row_major(out_shape, strides))
        return wr_pjrt_fail(WEIR_UNSUPPORTED,
                            "weir's plugin keeps only row-major arrays: make this one contiguous");
    return WEIR_OK;
}

/* Gives how far the array reaches from its first byte, down and up. False if that overflows. */
static bool measure(const weir_shape *shape, const int64_t *strides, ptrdiff_t *low,
                    ptrdiff_t *high)
{
    *low = 0;
    *high = weir_type_size(shape->type);
    for (uint32_t axis = 0; axis < shape->rank; axis++) {
        ptrdiff_t *end = strides[axis] < 0 ? low : high;
        ptrdiff_t reach;
        if (__builtin_mul_overflow(shape->dimensions[axis] - 1, strides[axis], &reach) ||
            __builtin_add_overflow(*end, reach, end))
            return false;
    }
    return true;
}

weir_status wr_pjrt_read_host_array(const weir_shape *shape, const void *first,
                                    const wr_pjrt_layout *layout, wr_pjrt_host_array *out_array)
{
    ptrdiff_t low;
    ptrdiff_t high;
    ptrdiff_t size;
    *out_array = (wr_pjrt_host_array){(char *)first};
    WR_PJRT_TRY(read_strides(shape, layout, out_array->strides));
    if (wr_pjrt_element_count(shape) == 0)
        return WEIR_OK;
    if (!measure(shape, out_array->strides, &low, &high) ||
        __builtin_sub_overflow(high, low, &size))
        return wr_pjrt_fail(WEIR_INVALID_ARGUMENT, "the strides leave the address space");
    out_array->before = (size_t)-low;
    out_array->size = (size_t)size;
    return WEIR_OK;
}
