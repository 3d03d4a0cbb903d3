/* Converting adjacent elements with the processor's vector instructions. */
#ifndef WEIR_BASE_CPU_CONVERT_ROW_H
#define WEIR_BASE_CPU_CONVERT_ROW_H

#include "hal/base/convert.h"

/* The elements may be at any alignment. */
typedef struct wr_convert_row {
    unsigned char *dst;
    const unsigned char *src;
    const float *factors; /* NULL for none. */
    bool one_factor;      /* The first is for all elements. */
    size_t count;
} wr_convert_row;

/* The floating-point environment must be the default one. */
void wr_row_convert(const weir_descriptor_conversion *conversion, const wr_converter *converter,
                    const wr_convert_row *row);

#endif
