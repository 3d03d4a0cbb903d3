/* Decodes the value of a constant, when it is needed. */
#ifndef WEIR_HLO_LITERAL_H
#define WEIR_HLO_LITERAL_H

#include "hal/hlo/module.h"
#include "hal/hlo/scanner.h"

typedef struct wr_hlo_literal wr_hlo_literal;

/* Keeps the text of a value, whose shape may be unknown and NULL. Returns NULL without memory. */
const wr_hlo_literal *wr_hlo_literal_create(wr_arena *arena, const weir_hlo_shape *shape,
                                            wr_word text);

/*
 * Gives the elements of one array of a constant: leaf 0, unless it is a tuple. They are in
 * row-major order whatever the layout, little-endian, weir_type_size() bytes each; one narrower
 * than a byte is in the low bits, with zeros above, as NumPy keeps it. The caller frees the bytes.
 * They are allocated only if the text is long enough to hold the elements. A value that the dump
 * left out fails with advice on printing it. Failures name the file, line and instruction.
 */
weir_status wr_hlo_literal_decode(const weir_hlo_instruction *constant, uint32_t leaf,
                                  void **out_bytes);

#endif
