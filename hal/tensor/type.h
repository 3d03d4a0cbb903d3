/* What the library needs to know of element types and shapes, beyond <weir/view.h>. */
#ifndef WEIR_TENSOR_TYPE_H
#define WEIR_TENSOR_TYPE_H

#include <weir/view.h>

/* True for WEIR_PRED too. */
bool wr_type_is_integer(weir_type type);

/* True for the signed integers only. */
bool wr_type_is_signed(weir_type type);

/* As weir_type_from_name(), for a name that need not end in a NUL. */
weir_type wr_type_from_text(const char *name, size_t length);

/* A shape as XLA prints it, such as "f32[8,16]". */
typedef struct wr_shape_text {
    char text[16 + WEIR_MAX_RANK * 21];
} wr_shape_text;

/* For messages: `wr_shape_format(...).text`. An invalid type is left out. */
wr_shape_text wr_shape_format(weir_type type, uint32_t rank, const int64_t *shape);

#endif
