#include "hal/hlo/real.h"

#include "hal/base/arithmetic.h"
#include "hal/base/memory.h"

#include <float.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

enum {
    MAX_DIGITS = 1100, /* The exact decimal of any double has fewer. */
    MAX_EXPONENT = 100000,
    EXPONENT_ROOM = sizeof "e-2147483648"
};

/* What a format does with its spare codes. */
typedef enum specials {
    IEEE,              /* The top exponent is for infinities and NaNs. */
    NAN_ALL_ONES,      /* "fn" */
    NAN_NEGATIVE_ZERO, /* "fnuz" */
    ALL_FINITE,
    POWERS_OF_TWO /* "fnu": no sign and no zero; NaN is all ones. */
} specials;

typedef struct format {
    int exponent_bits;
    int mantissa_bits;
    int bias;
    specials specials;
} format;

static const format formats[] = {
    [WEIR_F64] = {11, 52, 1023, IEEE},
    [WEIR_F32] = {8, 23, 127, IEEE},
    [WEIR_BF16] = {8, 7, 127, IEEE},
    [WEIR_F16] = {5, 10, 15, IEEE},
    [WEIR_F8E5M2] = {5, 2, 15, IEEE},
    [WEIR_F8E4M3] = {4, 3, 7, IEEE},
    [WEIR_F8E3M4] = {3, 4, 3, IEEE},
    [WEIR_F8E4M3FN] = {4, 3, 7, NAN_ALL_ONES},
    [WEIR_F8E5M2FNUZ] = {5, 2, 16, NAN_NEGATIVE_ZERO},
    [WEIR_F8E4M3FNUZ] = {4, 3, 8, NAN_NEGATIVE_ZERO},
    [WEIR_F8E4M3B11FNUZ] = {4, 3, 11, NAN_NEGATIVE_ZERO},
    [WEIR_F8E8M0FNU] = {8, 0, 127, POWERS_OF_TWO},
    [WEIR_F6E3M2FN] = {3, 2, 3, ALL_FINITE},
    [WEIR_F6E2M3FN] = {2, 3, 1, ALL_FINITE},
    [WEIR_F4E2M1FN] = {2, 1, 1, ALL_FINITE},
};

static uint64_t sign_bit(const format *f)
{
    return UINT64_C(1) << (f->exponent_bits + f->mantissa_bits);
}

static uint64_t implicit_bit(const format *f)
{
    return UINT64_C(1) << f->mantissa_bits;
}

static uint64_t top_exponent(const format *f)
{
    return sign_bit(f) - implicit_bit(f);
}

static uint64_t largest_finite(const format *f)
{
    if (f->specials == IEEE)
        return top_exponent(f) - 1;
    return sign_bit(f) - (f->specials == NAN_ALL_ONES || f->specials == POWERS_OF_TWO ? 2 : 1);
}

/* Each encoder gives the bits without the sign, and yields whether the format has the value. */
static bool encode_finite(const format *f, double magnitude, uint64_t *out_bits)
{
    const bool has_zero = f->specials != POWERS_OF_TWO;
    if (magnitude == 0 || isinf(magnitude)) {
        *out_bits = 0;
        return magnitude == 0 && has_zero;
    }
    const int lowest = has_zero - f->bias;
    const int exponent = WR_MAX(ilogb(magnitude), lowest);
    /* The significand's leading bit, and a carry out of it, count into the exponent field. */
    const uint64_t significand = (uint64_t)nearbyint(ldexp(magnitude, f->mantissa_bits - exponent));
    *out_bits = ((uint64_t)(exponent - lowest) << f->mantissa_bits) + significand - !has_zero;
    return *out_bits <= largest_finite(f);
}

static bool encode_nan(const format *f, uint64_t payload, uint64_t *out_bits)
{
    if (f->specials == IEEE) {
        *out_bits = top_exponent(f) | (payload ? payload : implicit_bit(f) / 2);
        return payload < implicit_bit(f);
    }
    *out_bits = f->specials == NAN_NEGATIVE_ZERO ? sign_bit(f) : sign_bit(f) - 1;
    return payload == 0 && f->specials != ALL_FINITE;
}

static uint64_t with_sign(const format *f, bool negative, uint64_t bits)
{
    const bool has_sign =
        f->specials != POWERS_OF_TWO && (f->specials != NAN_NEGATIVE_ZERO || bits != 0);
    return negative && has_sign ? bits | sign_bit(f) : bits;
}

uint64_t wr_real_encode(weir_type type, double value)
{
    const format *f = &formats[type];
    const bool negative = signbit(value) != 0;
    uint64_t bits;
    if (isnan(value) || !encode_finite(f, fabs(value), &bits) ||
        (negative && f->specials == POWERS_OF_TWO)) {
        if (f->specials == IEEE && !isnan(value))
            bits = top_exponent(f);
        else
            encode_nan(f, 0, &bits); /* Where there is none, its code is the largest value. */
    }
    return with_sign(f, negative, bits);
}

double wr_real_decode(weir_type type, uint64_t bits)
{
    const format *f = &formats[type];
    const double sign = bits & sign_bit(f) ? -1 : 1;
    const uint64_t magnitude = bits & (sign_bit(f) - 1);
    if (f->specials == NAN_NEGATIVE_ZERO && bits == sign_bit(f))
        return NAN;
    if (magnitude > largest_finite(f))
        return copysign(f->specials == IEEE && magnitude == top_exponent(f) ? INFINITY : NAN, sign);
    const int field = (int)(magnitude >> f->mantissa_bits);
    const bool is_normal = field > 0 || f->specials == POWERS_OF_TWO;
    const uint64_t significand = magnitude % implicit_bit(f) + (is_normal ? implicit_bit(f) : 0);
    return sign * ldexp((double)significand, field + !is_normal - f->bias - f->mantissa_bits);
}

static weir_status scan_payload(wr_scanner *in, uint64_t *out_payload)
{
    *out_payload = 0;
    if (!wr_scan_accept_text(in, "(0x"))
        return WEIR_OK;
    for (; wr_hex_digit(wr_scan_here(in)) < 16 && *out_payload >> 60 == 0; in->at++)
        *out_payload = *out_payload << 4 | wr_hex_digit(*in->at);
    return *out_payload != 0 ? wr_scan_expect(in, ')') : wr_scan_fail(in, "a payload above zero");
}

/* The nearest double to `count` digits times a power of ten. They have room after them. */
static double decimal_value(char *digits, int count, int exponent)
{
    static const double powers[] = {1e0,  1e1,  1e2,  1e3,  1e4,  1e5,  1e6,  1e7,
                                    1e8,  1e9,  1e10, 1e11, 1e12, 1e13, 1e14, 1e15,
                                    1e16, 1e17, 1e18, 1e19, 1e20, 1e21, 1e22};
    const uint64_t places = wr_magnitude(exponent);
    if (count <= DBL_DIG && places < WR_COUNT(powers)) {
        int64_t whole = 0; /* It and the power are exact, so this rounds only once. */
        for (int i = 0; i < count; i++)
            whole = whole * 10 + (digits[i] - '0');
        return exponent < 0 ? (double)whole / powers[places] : (double)whole * powers[places];
    }
    /* strtod() is not given a point, which it would read by the locale. */
    snprintf(digits + count, EXPONENT_ROOM, "e%d", exponent);
    return strtod(digits, NULL);
}

static weir_status scan_decimal(wr_scanner *in, double *out_magnitude)
{
    char digits[MAX_DIGITS + EXPONENT_ROOM];
    int count = 0;
    int point = -1;
    for (;; in->at++) {
        const char c = wr_scan_here(in);
        if (c == '.' && point < 0)
            point = count;
        else if (!wr_is_digit(c))
            break;
        else if (count < MAX_DIGITS)
            digits[count++] = c;
        else
            return wr_fail(WEIR_LIMIT_EXCEEDED, "a number has more than %d digits", MAX_DIGITS);
    }
    if (count == 0)
        return wr_scan_fail(in, "a number");
    int64_t exponent = 0;
    if ((wr_scan_here(in) | ' ') == 'e') {
        in->at++;
        wr_scan_accept(in, '+');
        WR_TRY(wr_scan_integer(in, &exponent));
    }
    const int scale = (int)WR_MAX(WR_MIN(exponent, MAX_EXPONENT), -MAX_EXPONENT);
    *out_magnitude = decimal_value(digits, count, scale - (point < 0 ? 0 : count - point));
    return WEIR_OK;
}

weir_status wr_scan_real(wr_scanner *in, weir_type type, uint64_t *out_bits)
{
    const format *f = &formats[type];
    wr_scan_peek(in);
    const char *const first = in->at;
    const bool negative = wr_scan_accept(in, '-');
    uint64_t bits = top_exponent(f);
    bool fits = f->specials == IEEE;
    if (wr_scan_accept_word(in, "nan")) {
        uint64_t payload;
        WR_TRY(scan_payload(in, &payload));
        fits = encode_nan(f, payload, &bits);
    } else if (!wr_scan_accept_word(in, "inf")) {
        double magnitude;
        WR_TRY(scan_decimal(in, &magnitude));
        fits = encode_finite(f, magnitude, &bits) && !(negative && f->specials == POWERS_OF_TWO);
    }
    if (!fits) {
        const wr_word word = {first, (size_t)(in->at - first)};
        return wr_fail(WEIR_MALFORMED, "%s cannot hold %.*s", weir_type_name(type), WR_WORD(word));
    }
    *out_bits = with_sign(f, negative, bits);
    return WEIR_OK;
}
