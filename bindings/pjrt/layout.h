/* Shapes and layouts as PJRT states them. An array in the plugin is always dense and row-major. */
#ifndef WEIR_PJRT_LAYOUT_H
#define WEIR_PJRT_LAYOUT_H

#include "bindings/pjrt/plugin.h"

#include <weir/view.h>

/* An array in the caller's memory, where an element of under 8 bits has a byte to itself. */
typedef struct wr_pjrt_host_array {
    char *first; /* Element 0. */
    int64_t strides[WEIR_MAX_RANK];
    size_t before; /* Bytes of the array below `first`. */
    size_t size;   /* From its lowest byte to its highest. */
} wr_pjrt_host_array;

/* Checks a shape, and that `layout`, if given, is row-major. The calls below take the result. */
weir_status wr_pjrt_read_shape(int type, const int64_t *dimensions, size_t rank,
                               const wr_pjrt_layout *layout, weir_shape *out_shape);

int wr_pjrt_type_number(weir_type type);
size_t wr_pjrt_element_count(const weir_shape *shape);

/* Elements of under 8 bits share bytes in the plugin's memory, as XLA and DLPack expect. */
bool wr_pjrt_is_packed(const weir_shape *shape);
size_t wr_pjrt_stored_size(const weir_shape *shape);

/* Describes the caller's array. NULL for `layout` means row-major. */
weir_status wr_pjrt_read_host_array(const weir_shape *shape, const void *first,
                                    const wr_pjrt_layout *layout, wr_pjrt_host_array *out_array);

bool wr_pjrt_is_row_major(const weir_shape *shape, const int64_t *strides);

#endif
