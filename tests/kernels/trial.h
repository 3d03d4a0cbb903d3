/* Random memory in which moves are run by the emulated kernels, and checked against a naive copy.
 */
#ifndef WEIR_TESTS_KERNELS_TRIAL_H
#define WEIR_TESTS_KERNELS_TRIAL_H

#include "tests/kernels/emulator.h"
#include "tests/support/random.h"

typedef struct trial {
    rng random;
    emulator machine;
    weir_descriptor descriptor;
    size_t used; /* Of the memory, which all trials share. */
    uint32_t fault_word;
} trial;

void trial_begin(trial *test, uint64_t seed);

/* Random bytes between guards, at a multiple of `alignment` and at times of nothing larger. */
uint64_t trial_memory(trial *test, int64_t size, uint32_t alignment);

/* Runs the moves both ways, with the limits in `test->descriptor`, and compares all memory. */
void trial_check(trial *test, const weir_descriptor_move *moves, uint32_t count);

#endif
