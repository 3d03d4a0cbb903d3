/* HLO shapes, with their layouts. Within a module, shapes that are equal are one object. */
#ifndef WEIR_HLO_SHAPE_H
#define WEIR_HLO_SHAPE_H

#include <weir/tensor.h>

enum {
    WR_HLO_MAX_RANK = 64,
    WR_HLO_MAX_TUPLE_DEPTH = 64
};

/* The extent of a dimension written `?`. */
#define WR_HLO_UNBOUNDED (-1)

typedef enum weir_hlo_shape_kind {
    WEIR_HLO_ARRAY = 0,
    WEIR_HLO_TUPLE = 1,
    WEIR_HLO_TOKEN = 2,
    WEIR_HLO_OPAQUE = 3
} weir_hlo_shape_kind;

typedef struct weir_hlo_shape weir_hlo_shape;

struct weir_hlo_shape {
    weir_hlo_shape_kind kind;
    uint32_t leaf_count; /* The shapes within it that are not tuples; 1 if it is no tuple. */

    uint32_t part_count;
    const weir_hlo_shape *const *parts;

    weir_type type;
    uint32_t rank;
    const int64_t *dimensions;
    uint64_t dynamic;      /* Bit d: dimension d is `<=N` or `?`. */
    int64_t element_count; /* Times the element's size, it fits. Unbounded dimensions count as 1. */

    const int64_t *minor_to_major; /* Row-major if no layout was written. */
    uint32_t element_bits;         /* E(n), or 0. */
    uint32_t memory_space;         /* S(n), or 0. */
    const char *tiling; /* The rest of the layout, such as "T(8,128)"; NULL if it is plain. */
};

/* Whether two shapes are equal but for layouts and which dimensions are dynamic. */
bool wr_hlo_shape_compatible(const weir_hlo_shape *a, const weir_hlo_shape *b);

/* Leaf number `index`, which is below leaf_count. */
const weir_hlo_shape *wr_hlo_shape_leaf(const weir_hlo_shape *shape, uint32_t index);

typedef struct wr_hlo_shape_text {
    char text[200];
} wr_hlo_shape_text;

/* For messages: `wr_hlo_shape_format(shape).text`, without layouts, and cut short if it is long. */
wr_hlo_shape_text wr_hlo_shape_format(const weir_hlo_shape *shape);

#endif
