/* Index expressions as text. */
#ifndef WEIR_PLAN_INDEX_PRINT_H
#define WEIR_PLAN_INDEX_PRINT_H

#include "hal/base/text.h"
#include "hal/plan/index/expression.h"

/* Appends a short form for people, such as "(i0 + 3) % 1024". A long one is cut. */
void wr_index_print(const wr_indices *pool, wr_index index, wr_text *text);

#endif
