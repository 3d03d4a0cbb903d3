/*
 * A plan with every kind of buffer, index and thunk, and what it computes. version1.weir is this
 * plan as release 0.1.0 saved it, so neither may change: add another specimen instead.
 */
#ifndef WEIR_TESTS_WIRE_SPECIMEN_H
#define WEIR_TESTS_WIRE_SPECIMEN_H

#include <weir/plan.h>

enum {
    SPECIMEN_ROWS = 8,
    SPECIMEN_COLUMNS = 4,
    SPECIMEN_PARTS = 6
};

/* Its inputs are `rows`, s32[8,4], and `order`, s32[8]; its output is s32[6,8,4]. */
weir_plan *specimen_build(void);

/*
 * `n` is its parameter, from 0 to 8. It calls "double", a kernel that doubles the row in its first
 * argument, and "mark" and "note", functions that do nothing.
 */
void specimen_expect(const int32_t *rows, const int32_t *order, int64_t n,
                     int32_t out[SPECIMEN_PARTS][SPECIMEN_ROWS][SPECIMEN_COLUMNS]);

#endif
