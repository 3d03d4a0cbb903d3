#include "hal/hlo/lower/number.h"

#include "hal/base/evaluate.h"
#include "hal/hlo/real.h"
#include "hal/plan/plan.h"
#include "hal/tensor/type.h"

#include <math.h>
#include <string.h>

weir_type wr_type_part(weir_type type)
{
    if (type == WEIR_C64)
        return WEIR_F32;
    return type == WEIR_C128 ? WEIR_F64 : type;
}

void wr_number_put_bits(unsigned char *element, weir_type type, uint64_t bits)
{
    bits = (uint64_t)wr_wrap(bits, weir_type_bits(type), false);
    for (uint32_t i = 0; i < weir_type_size(type); i++)
        element[i] = (unsigned char)(bits >> 8 * i);
}

double wr_number_get(const unsigned char *element, weir_type type)
{
    const int64_t bits = wr_load_integer(element, weir_type_bits(type), wr_type_is_signed(type));
    if (!wr_type_is_integer(type))
        return wr_real_decode(type, (uint64_t)bits);
    return type == WEIR_U64 ? (double)(uint64_t)bits : (double)bits;
}

/* Rounds towards zero and saturates, and makes NaN 0. */
static uint64_t saturate(double value, weir_type type)
{
    const bool is_signed = wr_type_is_signed(type);
    const int magnitude_bits = (int)weir_type_bits(type) - is_signed;
    const uint64_t highest = magnitude_bits == 0 ? 0 : UINT64_MAX >> (64 - magnitude_bits);
    if (isnan(value))
        return 0;
    if (value >= ldexp(1, magnitude_bits))
        return highest;
    if (value >= 0)
        return (uint64_t)value;
    if (!is_signed)
        return 0;
    return value <= -ldexp(1, magnitude_bits) ? ~highest : (uint64_t)(int64_t)value;
}

void wr_number_put(unsigned char *element, weir_type type, double value)
{
    if (type == WEIR_PRED)
        *element = value != 0;
    else
        wr_number_put_bits(element, type,
                           wr_type_is_integer(type) ? saturate(value, type)
                                                    : wr_real_encode(type, value));
}

void wr_number_convert(unsigned char *to, weir_type to_type, const unsigned char *from,
                       weir_type from_type)
{
    const weir_type to_part = wr_type_part(to_type);
    const weir_type from_part = wr_type_part(from_type);
    double real = wr_number_get(from, from_part);
    if (to_part == WEIR_F32 && (from_type == WEIR_S64 || from_type == WEIR_U64)) {
        const int64_t bits = wr_load_integer(from, 64, true); /* A double would round it twice. */
        real = from_type == WEIR_S64 ? (float)bits : (float)(uint64_t)bits;
    }
    wr_number_put(to, to_part, real);
    if (to_part != to_type && from_part != from_type)
        wr_number_put(to + weir_type_size(to_part), to_part,
                      wr_number_get(from + weir_type_size(from_part), from_part));
}

bool wr_number_converts_back(const unsigned char *converted, weir_type type,
                             const unsigned char *original, weir_type original_type)
{
    unsigned char back[WR_MAX_ELEMENT_SIZE] = {0};
    wr_number_convert(back, original_type, converted, type);
    return memcmp(back, original, weir_type_size(original_type)) == 0 ||
           (wr_type_part(original_type) == original_type &&
            isnan(wr_number_get(back, original_type)) &&
            isnan(wr_number_get(original, original_type)));
}

static bool compare(weir_operator direction, double x, double y)
{
    switch (direction) {
    case WEIR_OP_EQ:
        return x == y;
    case WEIR_OP_NE:
        return x != y;
    case WEIR_OP_LT:
        return x < y;
    case WEIR_OP_LE:
        return x <= y;
    case WEIR_OP_GT:
        return x > y;
    default:
        return x >= y;
    }
}

/* Unlike fmax() and fmin(), it passes a NaN on, and puts -0 below +0. */
static double extreme(bool is_maximum, double x, double y)
{
    if (isnan(x) || isnan(y))
        return isnan(x) ? x : y;
    const bool is_below = x < y || (x == y && signbit(x));
    return is_below == is_maximum ? y : x;
}

double wr_number_apply(wr_hlo_opcode opcode, weir_operator direction, double x, double y)
{
    switch (opcode) {
    case WR_HLO_ABS:
        return fabs(x);
    case WR_HLO_ADD:
        return x + y;
    case WR_HLO_CEIL:
        return ceil(x);
    case WR_HLO_DIVIDE:
        return x / y;
    case WR_HLO_FLOOR:
        return floor(x);
    case WR_HLO_IS_FINITE:
        return isfinite(x) != 0;
    case WR_HLO_MAXIMUM:
    case WR_HLO_MINIMUM:
        return extreme(opcode == WR_HLO_MAXIMUM, x, y);
    case WR_HLO_MULTIPLY:
        return x * y;
    case WR_HLO_NEGATE:
        return -x;
    case WR_HLO_REMAINDER:
        return fmod(x, y);
    case WR_HLO_ROUND_NEAREST_AFZ:
        return round(x);
    case WR_HLO_ROUND_NEAREST_EVEN:
        return nearbyint(x);
    case WR_HLO_SIGN:
        return x == 0 || isnan(x) ? x : copysign(1, x);
    case WR_HLO_SQRT:
        return sqrt(x);
    case WR_HLO_SUBTRACT:
        return x - y;
    default:
        return compare(direction, x, y);
    }
}
