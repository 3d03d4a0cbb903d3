/* HLO shapes, with their layouts. Within a module, shapes that are equal are one object. */
#ifndef WEIR_HLO_SHAPE_H
#define WEIR_HLO_SHAPE_H

#include <weir/hlo.h>

enum {
    WR_HLO_MAX_RANK = 64,
    WR_HLO_MAX_TUPLE_DEPTH = 64
};

struct weir_hlo_shape {
    weir_hlo_shape_kind kind;
    uint32_t leaf_count; /* The shapes within it that are not tuples; 1 if it is no tuple. */

    uint32_t part_count;
    const weir_hlo_shape *const *parts;
    const uint32_t *first_leaves; /* For each part, the leaves before it. */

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

/* Fails with WEIR_MALFORMED unless the shape is a tuple that has this element. */
weir_status wr_hlo_shape_part(const weir_hlo_shape *shape, int64_t number,
                              const weir_hlo_shape **out_part);

/* Leaf `number`, which is below leaf_count. */
const weir_hlo_shape *wr_hlo_shape_leaf(const weir_hlo_shape *shape, uint32_t number);

typedef struct wr_hlo_shape_text {
    char text[200];
} wr_hlo_shape_text;

/* For messages: `wr_hlo_shape_format(shape).text`, without layouts, and cut short if it is long. */
wr_hlo_shape_text wr_hlo_shape_format(const weir_hlo_shape *shape);

#endif
