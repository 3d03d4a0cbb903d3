/*
 * A lazy array says where each of its elements comes from, without storing them. Making one adds no
 * thunk, unless its expression grows so large that it is stored. It never changes, and is valid
 * until something writes the storage that it reads.
 */
#ifndef WEIR_HLO_LOWER_LAZY_H
#define WEIR_HLO_LOWER_LAZY_H

#include "hal/hlo/lower/number.h"
#include "hal/hlo/lower/storage.h"

/* A set of axes, a bit for each. */
typedef uint32_t wr_axes;

static inline bool wr_axes_have(wr_axes axes, uint32_t axis)
{
    return (axes >> axis & 1) != 0;
}

typedef enum wr_lazy_kind {
    WR_LAZY_UNDEFINED,  /* Any content will do, or there is none. */
    WR_LAZY_VIEW,       /* Strided storage. Its operands are the indices of its terms. */
    WR_LAZY_JOINED,     /* Its operands, one after another along `axis`. */
    WR_LAZY_SELECTED,   /* Its second operand where the first is true, else its third. */
    WR_LAZY_RESHAPED,   /* Its operand's elements, in row-major order. */
    WR_LAZY_SCALAR,     /* One index in every element. */
    WR_LAZY_IOTA,       /* The coordinate along `axis`. */
    WR_LAZY_OPERATED,   /* `opcode`, a weir_operator or WEIR_OPCODE_CONVERT, of its operands. */
    WR_LAZY_REARRANGED, /* Its first operand through `map`, whose indices are the others. */
} wr_lazy_kind;

/*
 * Moves each element by `clamp(index, 0, limit) * stride` bytes. Here and wherever an array of
 * indices steers another, it has the other's sizes, or any if it varies along no axis.
 */
typedef struct wr_lazy_term {
    wr_lazy *index;
    int64_t limit;
    int64_t stride;
} wr_lazy_term;

typedef struct wr_strided {
    wr_storage *storage;
    int64_t offset;
    const int64_t *strides;
    const wr_lazy_term *terms;
    uint32_t term_count;
} wr_strided;

/* An operand's coordinate: `start + step * coordinates[from] + clamp(index, 0, limit)`. */
typedef struct wr_axis_map {
    uint32_t from; /* Not used if `step` is 0. */
    int64_t start;
    int64_t step;
    wr_lazy *index; /* May be NULL. */
    int64_t limit;
} wr_axis_map;

struct wr_lazy {
    wr_lazy_kind kind;
    weir_type type;
    uint32_t rank;
    uint32_t operand_count;
    int64_t *dimensions;
    int64_t count;
    wr_lazy **operands;
    union {
        wr_strided view;
        struct {
            uint32_t axis;
            const int64_t *starts; /* Of the joined parts, and then their end. */
        };
        wr_index scalar;
        unsigned opcode;
        const wr_axis_map *map;
    };

    /* The rest follows from the above. */
    wr_axes varies; /* The axes along which elements may differ. */
    bool constant;
    bool probe_only;
    uint32_t cost;   /* Its size as a tree. */
    uint32_t depth;  /* About that of an element's expression. */
    uint32_t passes; /* Over the destination, when it is written. */
    uint32_t read_count;
    wr_storage **reads; /* All that it reads and that could ever be written. */

    wr_index *latest; /* The coordinates of the latest element worked out, and then that element. */
    wr_lazy *stored;  /* A copy, which holds while `stored_in` is open. */
    const wr_scope *stored_in;
};

/* lazy.c: making lazy arrays. Operands of one lazy array have equal sizes. */

/* Begins a lazy array, which the caller fills in and finishes. NULL after any failure. */
wr_lazy *wr_lazy_begin(wr_lowering *l, wr_lazy_kind kind, weir_type type, uint32_t rank,
                       const int64_t *dimensions, uint32_t operand_count);
wr_lazy *wr_lazy_finish(wr_lowering *l, wr_lazy *lazy, wr_axes varies);

wr_lazy *wr_lazy_undefined(wr_lowering *l, weir_type type, uint32_t rank,
                           const int64_t *dimensions);
wr_lazy *wr_lazy_view(wr_lowering *l, weir_type type, uint32_t rank, const int64_t *dimensions,
                      const wr_strided *view);
wr_lazy *wr_lazy_scalar(wr_lowering *l, wr_index index, uint32_t rank, const int64_t *dimensions);
wr_lazy *wr_lazy_iota(wr_lowering *l, weir_type type, uint32_t rank, const int64_t *dimensions,
                      uint32_t axis);
wr_lazy *wr_lazy_join(wr_lowering *l, wr_lazy *const *parts, uint32_t count, uint32_t axis);
wr_lazy *wr_lazy_select(wr_lowering *l, wr_lazy *condition, wr_lazy *if_true, wr_lazy *if_false);

/* `y` is NULL for a unary operator. An operand that does not vary may have any sizes. */
wr_lazy *wr_lazy_operate(wr_lowering *l, weir_operator op, wr_lazy *x, wr_lazy *y);
wr_lazy *wr_lazy_operate_with(wr_lowering *l, weir_operator op, wr_lazy *x, int64_t value);

/* Converts as weir_index_convert() does, taking other types than integers as their bits. */
wr_lazy *wr_lazy_cast(wr_lowering *l, wr_lazy *x, weir_type type);

/* Adds up an axis of an array of integers, and drops it. */
wr_lazy *wr_lazy_sum(wr_lowering *l, wr_lazy *lazy, uint32_t axis);

/* The same lazy array over stored copies of its operands. */
wr_lazy *wr_lazy_loosen(wr_lowering *l, wr_lazy *lazy);

/* properties.c */

bool wr_lazy_reads(const wr_lazy *lazy, const wr_storage *storage);

/* Whether it is a view with each byte of its storage once. */
bool wr_lazy_is_whole(const wr_lazy *lazy);

/* Whether it is a view with the strides of a dense array in that placement's layout. */
bool wr_lazy_is_dense(const wr_lazy *lazy, wr_placement placement);

/* Whether two views of equal sizes have the same strides, where those count. */
bool wr_lazy_same_strides(const wr_lazy *a, const wr_lazy *b);

/* Whether it is too large to be taken for indices, and is not known ahead. Work on such an array is
 * stored in stages, and not repeated in one expression. */
bool wr_lazy_is_data(const wr_lazy *lazy);

/* Whether it is best worked out element by element, rather than moved in pieces. */
bool wr_lazy_is_formula(const wr_lazy *lazy);

/* The axes along which a view's terms vary. */
wr_axes wr_lazy_term_axes(const wr_lazy *view);

/* The product of its sizes along some axes. */
int64_t wr_lazy_count_along(const wr_lazy *lazy, wr_axes axes);

/* rearrange.c: other arrangements of the same elements. Coordinates must stay in range. */

void wr_map_identity(uint32_t rank, wr_axis_map *out_map);

/* `map` has an entry for each axis of `lazy`. */
wr_lazy *wr_lazy_rearrange(wr_lowering *l, wr_lazy *lazy, uint32_t rank, const int64_t *dimensions,
                           const wr_axis_map *map);

/* The same for a view that will be written. The result is a view of the same storage, or empty. */
wr_lazy *wr_lazy_target(wr_lowering *l, wr_lazy *view, uint32_t rank, const int64_t *dimensions,
                        const wr_axis_map *map);

/* `count` entries of an axis: `start`, `start + step` and so on. */
wr_lazy *wr_lazy_range(wr_lowering *l, wr_lazy *lazy, uint32_t axis, int64_t start, int64_t count,
                       int64_t step);

/* New axis i is old axis `order[i]`. */
wr_lazy *wr_lazy_permute(wr_lowering *l, wr_lazy *lazy, const int64_t *order);

/* Repeats an array along its axes of one entry; or, if it does not vary, to any sizes. */
wr_lazy *wr_lazy_spread(wr_lowering *l, wr_lazy *lazy, uint32_t rank, const int64_t *dimensions);

/* Keeps one entry of each axis along which it does not vary. */
wr_lazy *wr_lazy_compact(wr_lowering *l, wr_lazy *lazy);

/* reshape.c */

/* Axes [first, end) of two shapes, which hold the same elements. */
typedef struct wr_reshape_group {
    uint32_t first[2];
    uint32_t end[2];
} wr_reshape_group;

/* Advances from a zeroed group to each next one of two arrays of one count, which is not 0. */
bool wr_reshape_group_next(wr_reshape_group *group, const wr_lazy *a, uint32_t rank,
                           const int64_t *dimensions);

wr_lazy *wr_lazy_reshape(wr_lowering *l, wr_lazy *lazy, uint32_t rank, const int64_t *dimensions);

/* Whether a reshape would keep the axes along which it varies apart from the others. */
bool wr_lazy_reshapes_cleanly(const wr_lazy *lazy, uint32_t rank, const int64_t *dimensions);

/* The same bits as another type. A last axis is added for a narrower one, and removed for a
 * wider. */
wr_lazy *wr_lazy_retype(wr_lowering *l, wr_lazy *lazy, weir_type type);

/* element.c: lazy arrays as index expressions. */

/* The type that holds an element in an index: its own, or its bits. Invalid if it is too wide. */
weir_type wr_element_type(weir_type type);

/* The element at some coordinates, each an s64. They may be NULL if it does not vary. */
wr_index wr_lazy_element(wr_lowering *l, wr_lazy *lazy, const wr_index *at);

/* The coordinates of `item`, counting along `axes` in row-major order; 0 along the others. */
void wr_lazy_coordinates(wr_lowering *l, const wr_lazy *lazy, wr_axes axes, wr_index item,
                         wr_index *out_at);

/* The slice of a view at the given coordinates of `axes`, which it then lacks. */
weir_slice wr_lazy_slice(wr_lowering *l, const wr_lazy *view, weir_type type, wr_axes axes,
                         const wr_index *at);

/* Whether the evaluator can work them out together, with registers to spare for preparing. */
bool wr_indices_fit(wr_lowering *l, const wr_index *roots, uint32_t count,
                    size_t most_instructions);

/* An s64 that stands for an unknown value within a range. It never reaches a thunk. */
wr_index wr_placeholder(wr_lowering *l, wr_range range);

/* write.c: lazy arrays as thunks. */

/*
 * Writes `source` to a view where `when`, which may be NULL, is true. Only `source` may read the
 * view's storage. Unless `unique`, the view may have an element twice, and the last wins.
 */
void wr_lazy_write_where(wr_lowering *l, wr_lazy *view, wr_lazy *source, wr_lazy *when,
                         bool unique);
void wr_lazy_write(wr_lowering *l, wr_lazy *view, wr_lazy *source);

/* A copy in new scratch. */
wr_lazy *wr_lazy_copy(wr_lowering *l, wr_lazy *lazy, wr_placement placement);

/* A row-major copy that is made once, and never written again. */
wr_lazy *wr_lazy_stored(wr_lowering *l, wr_lazy *lazy);

/* A view with the same elements that reads nothing that `lazy` does. Repeats are stored once. */
wr_lazy *wr_lazy_detach(wr_lowering *l, wr_lazy *lazy);

/* For an array that a loop reads: itself if its elements are cheap to work out, or else a copy. */
wr_lazy *wr_lazy_settle(wr_lowering *l, wr_lazy *lazy);

#endif
