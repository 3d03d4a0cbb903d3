/* The text of a constant's value, which weir_hlo_literal() decodes when it is needed. */
#ifndef WEIR_HLO_LITERAL_H
#define WEIR_HLO_LITERAL_H

#include "hal/hlo/module.h"
#include "hal/hlo/scanner.h"

typedef struct wr_hlo_literal wr_hlo_literal;

/* Keeps the text of a value, whose shape may be unknown and NULL. Returns NULL without memory. */
const wr_hlo_literal *wr_hlo_literal_create(wr_arena *arena, const weir_hlo_shape *shape,
                                            wr_word text);

#endif
