/* Single elements of any type on the host, with XLA's rules for converting and computing. */
#ifndef WEIR_HLO_LOWER_NUMBER_H
#define WEIR_HLO_LOWER_NUMBER_H

#include "hal/hlo/opcode.h"

#include <weir/index.h>
#include <weir/view.h>

/* The type of a complex number's parts. Any other type is its own. */
weir_type wr_type_part(weir_type type);

/* These three take no complex type. A double is rounded or saturated to the type. */
double wr_number_get(const unsigned char *element, weir_type type);
void wr_number_put(unsigned char *element, weir_type type, double value);
void wr_number_put_bits(unsigned char *element, weir_type type, uint64_t bits);

void wr_number_convert(unsigned char *to, weir_type to_type, const unsigned char *from,
                       weir_type from_type);

/* Whether a conversion lost nothing. A NaN may come back as another: some types have only one. */
bool wr_number_converts_back(const unsigned char *converted, weir_type type,
                             const unsigned char *original, weir_type original_type);

/* `direction` counts only for a compare. A double is so precise that rounding the result again
 * gives a narrower type's own result. */
double wr_number_apply(wr_hlo_opcode opcode, weir_operator direction, double x, double y);

#endif
