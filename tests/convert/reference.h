/* Conversion as the manual words it, in long double arithmetic. It shares nothing with the library.
 */
#ifndef WEIR_TESTS_CONVERT_REFERENCE_H
#define WEIR_TESTS_CONVERT_REFERENCE_H

#include "tests/support/random.h"

#include <weir/copy.h>

enum {
    REAL_TYPES = 12,
    SOURCE_TYPES = 21
};

/* All that a copy converts from. Those that it converts to come first. */
extern const weir_type source_types[SOURCE_TYPES];

/* The inputs that stand for a type: all of them up to 16 bits, and else a sample that is rich in
 * ties and in their neighbours. The count is a multiple of 256. The caller frees them. */
unsigned char *make_inputs(weir_type type, size_t *out_count);

/* Writes one element. `factor` may be NULL. */
void reference_convert(const weir_conversion *types, const float *factor, const void *src,
                       void *dst);

/* Gives all NaNs among the elements the bits that reference_convert() gives them. */
void unify_nans(weir_type type, void *elements, size_t count);

/* Compares dense elements with what those of `src` should become, with the conversion's `factor`.
 */
void check_converted(const weir_conversion *types, const unsigned char *src,
                     const unsigned char *dst, size_t count);

/* Calls `check` for each pair of types: as it is, saturating, and with a factor. */
void for_each_conversion(void (*check)(void *context, const weir_conversion *types,
                                       const unsigned char *inputs, size_t count),
                         void *context);

/* Types at random, the usual ones most often, without factors. */
weir_conversion random_conversion(rng *random);

/* Fills memory with factors of either sign, around 1. */
void random_factors(rng *random, void *bytes, size_t count);

#endif
