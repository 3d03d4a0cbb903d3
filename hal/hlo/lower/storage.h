/* The memory behind lazy arrays. Each storage is a buffer of the plan, unless a probe made it. */
#ifndef WEIR_HLO_LOWER_STORAGE_H
#define WEIR_HLO_LOWER_STORAGE_H

#include "hal/hlo/lower/lowering.h"

struct wr_storage {
    const char *name;
    weir_type type;
    weir_role role;
    weir_memory memory;
    int64_t size;
    bool declared; /* The builder has it. A constant waits until a thunk needs it. */
    uint32_t buffer;
    const wr_scope *owner;          /* The one scope that may write it now, if any. */
    struct wr_reader_link *readers; /* The values that have read it; see value.h. */
    bool is_merged; /* This scratch holds a result, and an output will replace it. */
    uint64_t stamp;

    bool probe_only;
    wr_storage *origin; /* If `probe_only`: the real storage that it would update, if any. */

    /* Of a constant. */
    const unsigned char *bytes;
    bool has_table; /* In the pool, once an index has needed its elements. */
    size_t table;
};

/* Where and how an array is kept. */
typedef struct wr_placement {
    weir_memory memory;
    const int64_t *minor_to_major; /* NULL for row-major. */
} wr_placement;

/* The placement that a shape asks for, but in pinned memory if `pinned`. */
wr_placement wr_placement_of(const weir_hlo_shape *shape, bool pinned);

/* The byte strides of a dense array. */
void wr_placement_strides(wr_placement placement, weir_type type, uint32_t rank,
                          const int64_t *dimensions, int64_t *out_strides);

/* Each returns a view of all of a new storage. Scratch belongs to the current scope. */
wr_lazy *wr_storage_create(wr_lowering *l, const char *name, weir_role role, weir_type type,
                           uint32_t rank, const int64_t *dimensions, wr_placement placement);
wr_lazy *wr_storage_scratch(wr_lowering *l, const wr_lazy *like, wr_placement placement);
wr_lazy *wr_storage_for(wr_lowering *l, const weir_hlo_shape *shape);

/* `bytes` are in row-major order, and last as long as the lowering. */
wr_lazy *wr_storage_constant(wr_lowering *l, weir_type type, uint32_t rank,
                             const int64_t *dimensions, const void *bytes);

/* A constant scalar whose bytes are 0. */
wr_lazy *wr_storage_zero(wr_lowering *l, weir_type type);

/* The number of its buffer. */
uint32_t wr_storage_buffer(wr_lowering *l, wr_storage *storage);

/* The real storage that a view covers or, in a probe, would cover after updates in place. */
wr_storage *wr_storage_behind(const wr_lazy *lazy);

#endif
