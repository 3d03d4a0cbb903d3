/** weir_view - element types, shapes and strided views
 *
 * Shapes and views are plain values that the caller owns. No call here blocks or touches a device,
 * and all work from any thread. A call that returns a status answers WEIR_INVALID_ARGUMENT or
 * WEIR_OUT_OF_RANGE for a wrong axis, index or shape, and then leaves the view as it was.
 *
 * Guide: copies.md.
 */
#ifndef WEIR_VIEW_H
#define WEIR_VIEW_H

#include <weir/buffer.h>

#ifdef __cplusplus
extern "C" {
#endif

/** An element type. The numbers are those of XLA's PrimitiveType. */
typedef enum weir_type {
    WEIR_TYPE_INVALID = 0,
    WEIR_PRED = 1,
    WEIR_S8 = 2,
    WEIR_S16 = 3,
    WEIR_S32 = 4,
    WEIR_S64 = 5,
    WEIR_U8 = 6,
    WEIR_U16 = 7,
    WEIR_U32 = 8,
    WEIR_U64 = 9,
    WEIR_F16 = 10,
    WEIR_F32 = 11,
    WEIR_F64 = 12,
    WEIR_C64 = 15,
    WEIR_BF16 = 16,
    WEIR_C128 = 18,
    WEIR_F8E5M2 = 19,
    WEIR_F8E4M3FN = 20,
    WEIR_S4 = 21,
    WEIR_U4 = 22,
    WEIR_F8E4M3B11FNUZ = 23,
    WEIR_F8E5M2FNUZ = 24,
    WEIR_F8E4M3FNUZ = 25,
    WEIR_S2 = 26,
    WEIR_U2 = 27,
    WEIR_F8E4M3 = 28,
    WEIR_F8E3M4 = 29,
    WEIR_S1 = 30,
    WEIR_U1 = 31,
    WEIR_F4E2M1FN = 32,
    WEIR_F8E8M0FNU = 33,
    WEIR_F6E3M2FN = 35,
    WEIR_F6E2M3FN = 36
} weir_type;

/** An array's element type and dimensions. */
typedef struct weir_shape {
    weir_type type;
    uint32_t rank;
    int64_t dimensions[WEIR_MAX_RANK];
} weir_shape;

/** Returns XLA's name for a type, such as "bf16", as a static string; NULL if it is no type. */
WEIR_API const char *weir_type_name(weir_type type);

/** Returns the type that XLA calls `name`, or WEIR_TYPE_INVALID. */
WEIR_API weir_type weir_type_from_name(const char *name);

/** Returns the bits in one element, 8 for WEIR_PRED; 0 if it is no type. */
WEIR_API uint32_t weir_type_bits(weir_type type);

/** Returns the bytes in one element, where a type of fewer than 8 bits takes a whole byte; 0 if it
 * is no type. */
WEIR_API uint32_t weir_type_size(weir_type type);

/** Checks a shape, and gives the size of a dense array of it, at weir_type_size() an element. */
WEIR_NODISCARD
WEIR_API weir_status weir_shape_size(const weir_shape *shape, size_t *out_bytes);

/** Describes a dense, row-major array that begins at `offset` of `buffer`. */
WEIR_NODISCARD
WEIR_API weir_status weir_view_dense(weir_buffer *buffer, size_t offset, uint32_t element_size,
                                     uint32_t rank, const int64_t *shape, weir_view *out_view);

/** Slices an axis: keeps the `count` indices `start`, `start + step` and so on. `step` may be
 * negative. */
WEIR_NODISCARD
WEIR_API weir_status weir_view_range(weir_view *view, uint32_t axis, int64_t start, int64_t count,
                                     int64_t step);

/** Indexes an axis: keeps only `index`, and drops the axis. */
WEIR_NODISCARD
WEIR_API weir_status weir_view_at(weir_view *view, uint32_t axis, int64_t index);

/** Reorders the axes: new axis i is old axis `order[i]`. */
WEIR_NODISCARD
WEIR_API weir_status weir_view_permute(weir_view *view, const uint32_t *order);

/** Inserts an axis before `axis` that repeats the view `count` times. */
WEIR_NODISCARD
WEIR_API weir_status weir_view_broadcast(weir_view *view, uint32_t axis, int64_t count);

/** Gives the same elements, in row-major order, another shape. Answers WEIR_UNSUPPORTED if no
 * strides can express that. */
WEIR_NODISCARD
WEIR_API weir_status weir_view_reshape(weir_view *view, uint32_t rank, const int64_t *shape);

#ifdef __cplusplus
}
#endif

#endif
