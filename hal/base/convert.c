#include "hal/base/convert.h"

#include "hal/base/arithmetic.h"

/* The `shift` and `rebias` of a format with so many bits of mantissa, and that bias. */
#define SCALING(mantissa, bias) WR_FLOAT_MANTISSA - (mantissa), (127 - (bias)) << WR_FLOAT_MANTISSA

static const wr_number_format formats[] = {
    [WEIR_F64] = {WR_DOUBLE},
    [WEIR_F32] = {WR_FLOAT, SCALING(23, 127), 0x80000000, 0x7f7fffff, 0x7f800000, 0x7fffffff},
    [WEIR_BF16] = {WR_BFLOAT, SCALING(7, 127), 0x8000, 0x7f7f, 0x7f80, 0x7fff},
    [WEIR_F16] = {WR_HALF, SCALING(10, 15), 0x8000, 0x7bff, 0x7c00, 0x7fff},
    [WEIR_F8E5M2] = {WR_FP8, SCALING(2, 15), 0x80, 0x7b, 0x7c, 0x7f},
    [WEIR_F8E4M3] = {WR_FP8, SCALING(3, 7), 0x80, 0x77, 0x78, 0x7f},
    [WEIR_F8E3M4] = {WR_FP8, SCALING(4, 3), 0x80, 0x6f, 0x70, 0x7f},
    [WEIR_F8E4M3FN] = {WR_FP8, SCALING(3, 7), 0x80, 0x7e, 0, 0x7f},
    [WEIR_F8E5M2FNUZ] = {WR_FP8, SCALING(2, 16), 0x80, 0x7f, 0, 0x80},
    [WEIR_F8E4M3FNUZ] = {WR_FP8, SCALING(3, 8), 0x80, 0x7f, 0, 0x80},
    [WEIR_F8E4M3B11FNUZ] = {WR_FP8, SCALING(3, 11), 0x80, 0x7f, 0, 0x80},
    [WEIR_F8E8M0FNU] = {WR_EXPONENT, SCALING(0, 127), 0, 0xfe, 0, 0xff},
    [WEIR_PRED] = {WR_BOOL},
    [WEIR_S8] = {WR_INT8},
    [WEIR_U8] = {WR_UINT8},
    [WEIR_S16] = {WR_INT16},
    [WEIR_U16] = {WR_UINT16},
    [WEIR_S32] = {WR_INT32},
    [WEIR_U32] = {WR_UINT32},
    [WEIR_S64] = {WR_INT64},
    [WEIR_U64] = {WR_UINT64},
};

bool wr_converts_from(weir_type type)
{
    return (size_t)type < WR_COUNT(formats) && formats[type].kind != WR_NOT_A_KIND;
}

bool wr_converts_to(weir_type type)
{
    return wr_converts_from(type) && formats[type].kind <= WR_DOUBLE;
}

wr_converter wr_converter_of(const weir_descriptor_conversion *conversion)
{
    const wr_number_format *dst = &formats[conversion->dst_type];
    const wr_number_format *src = &formats[conversion->src_type];
    const bool wide = conversion->src_size >= sizeof(float) && src->kind != WR_FLOAT;
    const uint32_t top = conversion->saturates || !dst->infinity ? dst->largest : dst->infinity;
    return (wr_converter){
        .dst = *dst,
        .src = *src,
        .limit = (top << dst->shift) + dst->rebias,
        .saturates = conversion->saturates,
        .rounds_twice = !conversion->scales && conversion->dst_size < sizeof(float),
        .skips_float = !conversion->scales && dst->kind == WR_DOUBLE && wide,
    };
}
