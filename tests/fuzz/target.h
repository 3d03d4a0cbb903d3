/* A fuzz target takes any bytes. Of tap.h it may use FAIL, CHECK and CHECK_OK, for a finding. */
#ifndef WEIR_TESTS_FUZZ_TARGET_H
#define WEIR_TESTS_FUZZ_TARGET_H

#include "tests/support/random.h"
#include "tests/support/tap.h"

#include <weir/stream.h>

/* Changes an input within its structure, and returns its new size; 0 if it could not. */
typedef size_t (*mutate_fn)(rng *random, uint8_t *bytes, size_t size, size_t capacity);

typedef struct target {
    const char *name;
    bool (*run)(const uint8_t *bytes, size_t size); /* Returns whether weir took the input. */
    mutate_fn mutate;                               /* May be NULL. */
} target;

extern const target dlpack_target, hlo_target, ipc_target, link_target, npy_target, plan_target;

size_t mutate_hlo(rng *random, uint8_t *bytes, size_t size, size_t capacity);

/* A number near `old`, a small one, or one at the edge of a type. */
int64_t mutate_number(rng *random, int64_t old);

/* Returns whether a call succeeded. If it refused, that must be for a cause that it names. */
bool accepted(weir_status status);

/* A stream of the host, with the race checker on. It lasts until close_host(). */
weir_stream *host_stream(void);
void close_host(void);

#endif
