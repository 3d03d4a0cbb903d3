/* A layout change: a dense array whose axes are put in another order. */
#ifndef WEIR_BENCH_PERMUTATION_H
#define WEIR_BENCH_PERMUTATION_H

#include "tools/bench/measure.h"

enum {
    MAX_RANK = 6
};

typedef struct permutation {
    weir_type type;
    uint32_t rank;
    int64_t shape[MAX_RANK];  /* Of the source. */
    uint32_t order[MAX_RANK]; /* Axis i of the result is this axis of the source. */
} permutation;

/*
 * Plans the permutation in cuTENSOR, for the running case. `*out_peer` gets no `enqueue` if the
 * library is absent, which is said once on standard error, or if it lacks the type.
 */
weir_status cutensor_peer(bench *b, const permutation *p, const raw_copy *arrays,
                          const content *result, contender *out_peer);

#endif
