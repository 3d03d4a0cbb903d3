/* Traces the bytes that one move reads back through an earlier move that wrote them. */
#ifndef WEIR_PLAN_FUSE_MAPPING_H
#define WEIR_PLAN_FUSE_MAPPING_H

#include "hal/plan/steps/step.h"

/* Gives the offset and strides of the reader's source within the writer's, or none if the writer
 * does not cover it. */
wr_index wr_map_reader(wr_indices *pool, const wr_symbolic_move *writer,
                       const wr_symbolic_move *reader, int64_t *out_strides);

/* Whether each element that the reader takes from a fill, at that offset, is the fill's pattern. */
bool wr_keeps_pattern(const wr_indices *pool, const wr_symbolic_move *fill,
                      const wr_symbolic_move *reader, wr_index offset);

#endif
