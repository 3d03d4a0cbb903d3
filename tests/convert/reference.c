#include "tests/convert/reference.h"

#include "tests/support/tap.h"

#include <float.h>
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

enum {
    WIDE_SAMPLE = 1 << 14
};

const weir_type source_types[SOURCE_TYPES] = {WEIR_BF16,       WEIR_F32,        WEIR_F16,
                                              WEIR_F8E4M3FN,   WEIR_F8E5M2,     WEIR_F64,
                                              WEIR_F8E4M3FNUZ, WEIR_F8E5M2FNUZ, WEIR_F8E4M3B11FNUZ,
                                              WEIR_F8E4M3,     WEIR_F8E3M4,     WEIR_F8E8M0FNU,
                                              WEIR_PRED,       WEIR_S8,         WEIR_U8,
                                              WEIR_S16,        WEIR_U16,        WEIR_S32,
                                              WEIR_U32,        WEIR_S64,        WEIR_U64};

typedef enum spare_codes {
    INTEGER,
    IEEE,     /* The top exponent is for infinities and NaNs. */
    FINITE,   /* NaN has all ones. */
    ONE_ZERO, /* NaN is where negative zero would be. */
    POWERS    /* There is only an exponent, and NaN has all ones. */
} spare_codes;

typedef struct real_type {
    spare_codes spare;
    int exponent_bits;
    int mantissa_bits;
    int bias;
    double largest;
} real_type;

static const real_type reals[WEIR_F8E8M0FNU + 1] = {
    [WEIR_F64] = {IEEE, 11, 52, 1023, DBL_MAX},
    [WEIR_F32] = {IEEE, 8, 23, 127, FLT_MAX},
    [WEIR_BF16] = {IEEE, 8, 7, 127, 0x1.fep127},
    [WEIR_F16] = {IEEE, 5, 10, 15, 65504},
    [WEIR_F8E5M2] = {IEEE, 5, 2, 15, 57344},
    [WEIR_F8E4M3] = {IEEE, 4, 3, 7, 240},
    [WEIR_F8E3M4] = {IEEE, 3, 4, 3, 15.5},
    [WEIR_F8E4M3FN] = {FINITE, 4, 3, 7, 448},
    [WEIR_F8E5M2FNUZ] = {ONE_ZERO, 5, 2, 16, 57344},
    [WEIR_F8E4M3FNUZ] = {ONE_ZERO, 4, 3, 8, 240},
    [WEIR_F8E4M3B11FNUZ] = {ONE_ZERO, 4, 3, 11, 30},
    [WEIR_F8E8M0FNU] = {POWERS, 8, 0, 127, 0x1p127}};

static uint64_t ones(int count)
{
    return count < 64 ? (UINT64_C(1) << count) - 1 : UINT64_MAX;
}

static uint64_t code_at(weir_type type, const void *element)
{
    uint64_t code = 0;
    for (uint32_t at = weir_type_size(type); at-- > 0;)
        code = code << 8 | ((const unsigned char *)element)[at];
    return code;
}

static uint64_t nan_code(const real_type *real)
{
    return ones(real->exponent_bits + real->mantissa_bits) + (real->spare == ONE_ZERO);
}

static bool is_nan(const real_type *real, uint64_t code)
{
    const uint64_t magnitude = code & ones(real->exponent_bits + real->mantissa_bits);
    if (real->spare == IEEE)
        return magnitude > ones(real->exponent_bits) << real->mantissa_bits;
    return (real->spare == ONE_ZERO ? code : magnitude) == nan_code(real);
}

static long double integer_value(weir_type type, uint64_t code)
{
    if (type == WEIR_PRED)
        return code != 0;
    const uint32_t bits = weir_type_bits(type);
    const bool negative = weir_type_name(type)[0] == 's' && code >> (bits - 1);
    return (long double)code - (negative ? ldexpl(1, (int)bits) : 0);
}

static long double value_of(weir_type type, uint64_t code)
{
    const real_type *real = &reals[type];
    if (real->spare == INTEGER)
        return integer_value(type, code);
    if (is_nan(real, code))
        return NAN;
    const int field = (int)(code >> real->mantissa_bits & ones(real->exponent_bits));
    const bool subnormal = field == 0 && real->spare != POWERS;
    const uint64_t digits =
        (code & ones(real->mantissa_bits)) + (subnormal ? 0 : UINT64_C(1) << real->mantissa_bits);
    long double value = ldexpl(digits, field + subnormal - real->bias - real->mantissa_bits);
    if (value > real->largest)
        value = INFINITY;
    return code >> (real->exponent_bits + real->mantissa_bits) ? -value : value;
}

static uint64_t nearest_code(const real_type *real, long double value, bool saturate)
{
    if (isnan(value))
        return nan_code(real);
    const int lowest = (real->spare != POWERS) - real->bias;
    long double magnitude = fabsl(value);
    if (magnitude > real->largest && (saturate || real->spare != IEEE))
        magnitude = real->largest;
    if (real->spare == POWERS && magnitude < 0x1p-127)
        magnitude = 0x1p-127;
    const int exponent = magnitude == 0 ? lowest : LESSER(GREATER(ilogbl(magnitude), lowest), 2000);
    const long double digits = rintl(ldexpl(magnitude, real->mantissa_bits - exponent));
    uint64_t code = ones(real->exponent_bits) << real->mantissa_bits;
    if (ldexpl(digits, exponent - real->mantissa_bits) <= real->largest)
        code = ((uint64_t)(exponent - lowest) << real->mantissa_bits) + (uint64_t)digits;
    if (real->spare == POWERS)
        return code - 1;
    const bool negative = signbit(value) && (code != 0 || real->spare != ONE_ZERO);
    return code | (uint64_t)negative << (real->exponent_bits + real->mantissa_bits);
}

static uint64_t expected_code(const weir_conversion *types, const float *factor, uint64_t code)
{
    long double value = value_of(types->src_type, code);
    if (factor) {
        const float product = (float)value * *factor;
        value = product;
    }
    return nearest_code(&reals[types->dst_type], value, types->flags & WEIR_CONVERT_SATURATE);
}

void reference_convert(const weir_conversion *types, const float *factor, const void *src,
                       void *dst)
{
    const uint64_t code = expected_code(types, factor, code_at(types->src_type, src));
    memcpy(dst, &code, weir_type_size(types->dst_type));
}

void unify_nans(weir_type type, void *elements, size_t count)
{
    const size_t size = weir_type_size(type);
    const uint64_t nan = nan_code(&reals[type]);
    for (unsigned char *element = elements; count-- > 0; element += size)
        if (is_nan(&reals[type], code_at(type, element)))
            memcpy(element, &nan, size);
}

void check_converted(const weir_conversion *types, const unsigned char *src,
                     const unsigned char *dst, size_t count)
{
    const real_type *real = &reals[types->dst_type];
    const size_t src_size = weir_type_size(types->src_type);
    const size_t dst_size = weir_type_size(types->dst_type);
    for (size_t i = 0; i < count; i++) {
        const uint64_t input = code_at(types->src_type, src + i * src_size);
        const uint64_t actual = code_at(types->dst_type, dst + i * dst_size);
        const uint64_t expected = expected_code(types, types->factor, input);
        if (actual != expected && !(is_nan(real, actual) && is_nan(real, expected)))
            FAIL("%s %#" PRIx64 " (flags %" PRIu64 ", factor %a) is %s %#" PRIx64 ", not %#" PRIx64,
                 weir_type_name(types->src_type), input, types->flags,
                 types->factor ? *types->factor : 1.0, weir_type_name(types->dst_type), actual,
                 expected);
    }
}

/* A few leading bits, and then at most one more or less far below them: a tie, or nearly one. */
static uint64_t near_a_tie(rng *random, int bits)
{
    static const int kept[] = {1, 2, 3, 4, 5, 8, 11, 24, 53};
    const int leading = kept[rng_below(random, COUNT_OF(kept))];
    const int dropped = GREATER(bits - leading, 0);
    const uint64_t nudge = UINT64_C(1) << rng_below(random, 1 + (uint64_t)dropped / 2);
    return ((rng_next(random) >> dropped << dropped) + rng_below(random, 3) * nudge - nudge) &
           ones(bits);
}

static uint64_t wide_input(rng *random, weir_type type)
{
    const real_type *real = &reals[type];
    if (rng_chance(random, 10))
        return rng_next(random);
    if (real->spare == INTEGER) {
        const int bits = (int)rng_below(random, weir_type_bits(type));
        const uint64_t magnitude = UINT64_C(1) << bits | near_a_tie(random, bits);
        return rng_chance(random, 30) ? 0 - magnitude : magnitude;
    }
    static const int centres[] = {0, 0, 0, 0, 0, 0, 0, -135, 120, -2000, 2000};
    const int64_t field =
        real->bias + centres[rng_below(random, COUNT_OF(centres))] + rng_between(random, -26, 17);
    const uint64_t top = rng_next(random) << real->exponent_bits |
                         LESSER((uint64_t)GREATER(field, 0), ones(real->exponent_bits));
    return top << real->mantissa_bits | near_a_tie(random, real->mantissa_bits);
}

unsigned char *make_inputs(weir_type type, size_t *out_count)
{
    const size_t size = weir_type_size(type);
    const size_t count = size <= 2 ? (size_t)1 << 8 * size : WIDE_SAMPLE;
    unsigned char *inputs = malloc(count * size);
    rng random = {type};
    CHECK(inputs);
    for (size_t i = 0; i < count; i++)
        memcpy(inputs + i * size, &(uint64_t){size <= 2 ? i : wide_input(&random, type)}, size);
    *out_count = count;
    return inputs;
}

void for_each_conversion(void (*check)(void *context, const weir_conversion *types,
                                       const unsigned char *inputs, size_t count),
                         void *context)
{
    static const float factors[] = {0.3F, -1.0F / 448, 37.5F, 0x1.8p-20F, 1};
    for (size_t from = 0; from < SOURCE_TYPES; from++) {
        size_t count;
        unsigned char *inputs = make_inputs(source_types[from], &count);
        for (size_t to = 0; to < REAL_TYPES; to++) {
            weir_conversion types = {sizeof types, 0, source_types[to], source_types[from]};
            check(context, &types, inputs, count);
            types.flags = WEIR_CONVERT_SATURATE;
            check(context, &types, inputs, count);
            types.flags = (from + to) % 3 == 0 ? WEIR_CONVERT_SATURATE : 0;
            types.factor = &factors[(from + to) % COUNT_OF(factors)];
            check(context, &types, inputs, count);
        }
        free(inputs);
    }
}

weir_conversion random_conversion(rng *random)
{
    const bool usual = rng_chance(random, 60);
    weir_conversion types = {sizeof types, rng_chance(random, 20) ? WEIR_CONVERT_SATURATE : 0};
    types.dst_type = source_types[rng_below(random, usual ? 5 : REAL_TYPES)];
    types.src_type = source_types[rng_below(random, usual ? 5 : SOURCE_TYPES)];
    return types;
}

void random_factors(rng *random, void *bytes, size_t count)
{
    for (size_t i = 0; i < count; i++)
        memcpy((char *)bytes + i * sizeof(float),
               &(float){(float)rng_between(random, -3000, 3000) / 1000}, sizeof(float));
}
