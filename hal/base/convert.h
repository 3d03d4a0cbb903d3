/*
 * The one definition of each conversion between element types. It is C and C++, and is compiled for
 * the host and into the GPU kernels, which define WR_CONVERTER as their function qualifiers.
 *
 * A value passes through f32, which holds every narrower type exactly. A wider source is rounded to
 * odd on the way if a second rounding follows, which makes the two together one correct rounding.
 * Callers pass the kind as a constant, so that each function comes down to a few instructions.
 */
#ifndef WEIR_BASE_CONVERT_H
#define WEIR_BASE_CONVERT_H

#include <weir/descriptor.h>

#ifndef WR_CONVERTER
#define WR_CONVERTER static inline __attribute__((always_inline))
#endif

/* Kinds of number, each with its size. Types of one kind differ only in their wr_number_format. */
#define WR_REAL_KINDS(X)                                                                           \
    X(WR_FP8, 1) X(WR_EXPONENT, 1) X(WR_HALF, 2) X(WR_BFLOAT, 2) X(WR_FLOAT, 4) X(WR_DOUBLE, 8)
#define WR_NUMBER_KINDS(X)                                                                         \
    WR_REAL_KINDS(X)                                                                               \
    X(WR_BOOL, 1)                                                                                  \
    X(WR_INT8, 1)                                                                                  \
    X(WR_UINT8, 1)                                                                                 \
    X(WR_INT16, 2)                                                                                 \
    X(WR_UINT16, 2) X(WR_INT32, 4) X(WR_UINT32, 4) X(WR_INT64, 8) X(WR_UINT64, 8)

#define WR_NAME_KIND(kind, size) kind,
typedef enum wr_number_kind {
    WR_NOT_A_KIND,
    WR_NUMBER_KINDS(WR_NAME_KIND)
} wr_number_kind;

enum {
    WR_FLOAT_MANTISSA = 23,
    WR_FLOAT_SMALLEST_NORMAL = 1 << WR_FLOAT_MANTISSA,
    WR_FLOAT_INFINITY = 0x7f800000,
    WR_FLOAT_NAN = 0x7fffffff /* It is also the mask of a magnitude. */
};

/* Codes are a type's own bit patterns. A normal one is the f32 `(code << shift) + rebias`. */
typedef struct wr_number_format {
    wr_number_kind kind;
    uint32_t shift;
    uint32_t rebias;
    uint32_t sign;     /* The bit. Where it is also `nan`, there is no negative zero. */
    uint32_t largest;  /* The code of the largest finite value. */
    uint32_t infinity; /* 0 if there is none. */
    uint32_t nan;
} wr_number_format;

typedef struct wr_converter {
    wr_number_format dst;
    wr_number_format src;
    uint32_t limit; /* The f32 magnitude at which values are capped before they are rounded. */
    bool saturates;
    bool rounds_twice; /* A wide source is rounded to f32, and then at once to a narrower type. */
    bool skips_float;  /* A wide source goes straight to f64, by wr_wide_to_double(). */
} wr_converter;

bool wr_converts_from(weir_type type);
bool wr_converts_to(weir_type type);

wr_converter wr_converter_of(const weir_descriptor_conversion *conversion);

#define WR_BIT_CAST(name, to, from)                                                                \
    WR_CONVERTER to name(from value)                                                               \
    {                                                                                              \
        to result;                                                                                 \
        __builtin_memcpy(&result, &value, sizeof result);                                          \
        return result;                                                                             \
    }
WR_BIT_CAST(wr_float_of, float, uint32_t)
WR_BIT_CAST(wr_float_bits, uint32_t, float)
WR_BIT_CAST(wr_double_of, double, uint64_t)
WR_BIT_CAST(wr_double_bits, uint64_t, double)

WR_CONVERTER float wr_decode_small(const wr_number_format *format, uint32_t code)
{
    const uint32_t magnitude = code & (format->sign - 1);
    const uint32_t shifted = magnitude << format->shift;
    /* A subnormal is given the leading one of the smallest normal, which is then subtracted. */
    const uint32_t smallest = format->rebias + WR_FLOAT_SMALLEST_NORMAL;
    const uint32_t subnormal =
        wr_float_bits(wr_float_of(smallest + shifted) - wr_float_of(smallest));
    uint32_t bits = shifted < WR_FLOAT_SMALLEST_NORMAL ? subnormal : shifted + format->rebias;
    const uint32_t special = magnitude == format->infinity ? WR_FLOAT_INFINITY : WR_FLOAT_NAN;
    bits = magnitude > format->largest ? special : bits;
    bits = code == format->nan ? (uint32_t)WR_FLOAT_NAN : bits;
    return wr_float_of(bits | (code != magnitude ? UINT32_C(1) << 31 : 0));
}

WR_CONVERTER float wr_decode_exponent(uint32_t code)
{
    const uint32_t bits = code == 0 ? WR_FLOAT_SMALLEST_NORMAL / 2 : code << WR_FLOAT_MANTISSA;
    return wr_float_of(code == UINT8_MAX ? (uint32_t)WR_FLOAT_NAN : bits);
}

/* Makes an integer fit a double, with one bit that tells whether any of those dropped was set. */
WR_CONVERTER double wr_sticky_double(uint64_t value)
{
    const uint64_t dropped = 0x7ff;
    return (double)(value >> 53 ? (value | ((value & dropped) + dropped)) & ~dropped : value);
}

WR_CONVERTER float wr_narrow_double(const wr_converter *converter, double value)
{
    const float nearest = (float)value;
    const uint64_t exact = wr_double_bits(value) << 1;
    const uint64_t rounded = wr_double_bits((double)nearest) << 1;
    const uint32_t odd = (wr_float_bits(nearest) - (rounded > exact)) | (rounded != exact);
    return converter->rounds_twice ? wr_float_of(odd) : nearest;
}

/* `code` is an element of the source, extended with zeros. */
WR_CONVERTER float wr_to_float(const wr_converter *converter, wr_number_kind kind, uint64_t code)
{
    switch (kind) {
    case WR_FP8:
    case WR_HALF:
        return wr_decode_small(&converter->src, (uint32_t)code);
    case WR_EXPONENT:
        return wr_decode_exponent((uint32_t)code);
    case WR_BFLOAT:
        return wr_float_of((uint32_t)code << 16);
    case WR_FLOAT:
        return wr_float_of((uint32_t)code);
    case WR_DOUBLE:
        return wr_narrow_double(converter, wr_double_of(code));
    case WR_BOOL:
        return (uint32_t)code != 0 ? 1.0F : 0.0F;
    case WR_INT8:
        return (float)(int8_t)code;
    case WR_INT16:
        return (float)(int16_t)code;
    case WR_INT32:
        return wr_narrow_double(converter, (double)(int32_t)code);
    case WR_UINT32:
        return wr_narrow_double(converter, (double)(uint32_t)code);
    case WR_INT64:
        return wr_narrow_double(converter, (int64_t)code < 0 ? -wr_sticky_double(0 - code)
                                                             : wr_sticky_double(code));
    case WR_UINT64:
        return wr_narrow_double(converter, wr_sticky_double(code));
    default:
        return (float)(int32_t)code;
    }
}

WR_CONVERTER uint64_t wr_encode_double(const wr_converter *converter, double value)
{
    const uint64_t bits = wr_double_bits(value);
    return bits - (converter->saturates && bits << 1 == UINT64_C(0x7ff) << 53);
}

/* Drops `shift` bits, to nearest even. A carry out of the mantissa counts into the exponent. */
WR_CONVERTER uint32_t wr_round_off(uint32_t bits, uint32_t shift)
{
    return (bits + (UINT32_C(1) << (shift - 1)) - 1 + (bits >> shift & 1)) >> shift;
}

WR_CONVERTER uint32_t wr_encode_small(const wr_number_format *format, uint32_t magnitude,
                                      bool negative)
{
    /* The last bit of this power of two is the smallest subnormal, so adding it rounds. */
    const uint32_t smallest = format->rebias + WR_FLOAT_SMALLEST_NORMAL;
    const uint32_t power = smallest + (format->shift << WR_FLOAT_MANTISSA);
    const uint32_t subnormal = wr_float_bits(wr_float_of(magnitude) + wr_float_of(power)) - power;
    const uint32_t code =
        magnitude < smallest ? subnormal : wr_round_off(magnitude - format->rebias, format->shift);
    const uint32_t with_sign = code | (negative ? format->sign : 0);
    return with_sign == format->nan ? code : with_sign;
}

/* Halfway between two powers of two, the larger counts as even. There is no sign and no zero. */
WR_CONVERTER uint32_t wr_encode_exponent(uint32_t magnitude)
{
    const uint32_t half = WR_FLOAT_SMALLEST_NORMAL / 2;
    return magnitude < half + half / 2 ? 0 : (magnitude + half) >> WR_FLOAT_MANTISSA;
}

/* Gives an element of the destination, whose kind is a real one. */
WR_CONVERTER uint64_t wr_from_float(const wr_converter *converter, wr_number_kind kind, float value)
{
    if (kind == WR_DOUBLE)
        return wr_encode_double(converter, (double)value);
    const uint32_t magnitude = wr_float_bits(value) & WR_FLOAT_NAN;
    const uint32_t sign = wr_float_bits(value) ^ magnitude;
    const uint32_t capped = magnitude < converter->limit ? magnitude : converter->limit;
    const uint32_t code = kind == WR_FLOAT    ? capped | sign
                          : kind == WR_BFLOAT ? wr_round_off(capped | sign, 16)
                          : kind == WR_EXPONENT
                              ? wr_encode_exponent(capped)
                              : wr_encode_small(&converter->dst, capped, sign != 0);
    return magnitude > WR_FLOAT_INFINITY ? converter->dst.nan : code;
}

/* Converts an element of a type that f32 cannot hold to one of f64. */
WR_CONVERTER uint64_t wr_wide_to_double(const wr_converter *converter, uint64_t code)
{
    const wr_number_kind kind = converter->src.kind;
    const int64_t extended = kind == WR_INT32 ? (int32_t)code : (int64_t)code;
    return wr_encode_double(converter, kind == WR_DOUBLE   ? wr_double_of(code)
                                       : kind == WR_UINT64 ? (double)code
                                                           : (double)extended);
}

#endif
