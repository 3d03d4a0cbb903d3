/*
 * The loops that work out a list of `count` values of an index program, written so that the
 * compiler vectorises them. Lists are padded to a multiple of WR_LIST_WIDTH, so that loops have no
 * remainder.
 */
#ifndef WEIR_BASE_CPU_LIST_H
#define WEIR_BASE_CPU_LIST_H

#include "hal/base/cpu/series.h"

enum {
    WR_LIST_WIDTH = 16,
    WR_VECTOR_BYTES = 32 /* A loop that reads or writes bytes takes this many. */
};

/* Each of the two, or three, operands is a list or a constant. `out` may be one of the lists. */
void wr_list_apply(weir_index_instruction step, const wr_series *in, int64_t *out, int64_t count);
void wr_list_select(const wr_series *in, int64_t *out, int64_t count);

/* Loads at offsets in rows of `columns`. If that is 1, `out` may be the list of offsets. */
void wr_list_load(weir_index_instruction step, const unsigned char *table, const wr_series_rows *at,
                  int64_t columns, int64_t *out, int64_t count);

/* Lists the values in rows of `columns`. It pads the last row, as well as the list. */
void wr_list_spread(const wr_series_rows *series, int64_t columns, int64_t *out, int64_t count);

/* Stores the low 1, 2 or 4 bytes of each value, densely. `count` is a multiple of WR_VECTOR_BYTES.
 */
void wr_list_narrow(unsigned char *dst, const int64_t *values, int64_t count, size_t size);

#endif
