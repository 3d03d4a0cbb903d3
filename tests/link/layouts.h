/* Random ways to hold one array of [layers, tokens, heads, width], as views or as pages. */
#ifndef WEIR_TESTS_LINK_LAYOUTS_H
#define WEIR_TESTS_LINK_LAYOUTS_H

#include "tests/support/devices.h"
#include "tests/support/random.h"

#include <weir/link.h>

enum {
    MOST_LAYERS = 5,
    MOST_TOKENS = 70
};

typedef struct array_shape {
    int64_t layers, tokens, heads, width;
    weir_type type;
} array_shape;

typedef struct held_array {
    array_shape shape;
    weir_payload payload;
    weir_view whole; /* [layers, pages, slots, heads, width] */
    weir_view views[MOST_LAYERS];
    int64_t entries[2 * MOST_TOKENS];
    int64_t slots[MOST_TOKENS]; /* Of each token, or -1. */
    unsigned char *bytes;       /* What the buffer should hold. */
} held_array;

array_shape random_shape(rng *random);

/* The buffer holds noise. With `holes`, some entries of a table are negative. */
void hold_array(held_array *array, rng *random, weir_device *device, array_shape shape, bool holes);

/* Puts the elements that `seed` stands for in `bytes`, and in the buffer if `written`. */
void set_elements(held_array *array, uint64_t seed, bool written);

/* Compares all of the idle buffer with `bytes`. */
void check_array(const held_array *array);

void free_array(held_array *array);

#endif
