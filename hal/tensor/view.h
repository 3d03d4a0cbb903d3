/* Checks and stride arithmetic that views and a plan's slices share. */
#ifndef WEIR_TENSOR_VIEW_H
#define WEIR_TENSOR_VIEW_H

#include <weir/view.h>

/* Checks a view's fields, and that it lies within its buffer. `name` says which view it is. */
weir_status wr_view_check(const weir_view *view, const char *name);

/* Refuses a rank above WEIR_MAX_RANK, a negative size, and more than INT64_MAX bytes. */
weir_status wr_dimensions_check(uint32_t element_size, uint32_t rank, const int64_t *shape);

/* The number of elements of dimensions that were checked. */
int64_t wr_element_count(uint32_t rank, const int64_t *shape);

/* Fills in the strides of a dense array. A NULL `minor_to_major` means row-major. */
void wr_dense_strides(uint32_t element_size, uint32_t rank, const int64_t *shape,
                      const uint32_t *minor_to_major, int64_t *out_strides);

/* Whether the elements follow each other in row-major order. Axes of one entry do not count. */
bool wr_is_row_major(uint32_t element_size, uint32_t rank, const int64_t *shape,
                     const int64_t *strides);

/* Refuses an `order` that does not name each of `rank` axes once. */
weir_status wr_permutation_check(uint32_t rank, const uint32_t *order);

#endif
