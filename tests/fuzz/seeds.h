/* Inputs to start from, made of the other tests' data so that no corpus has to be kept. */
#ifndef WEIR_TESTS_FUZZ_SEEDS_H
#define WEIR_TESTS_FUZZ_SEEDS_H

#include <stddef.h>

typedef void (*seed_fn)(const void *bytes, size_t size);

/* Each shows `use` the seeds of its target. */
void dlpack_seeds(seed_fn use);
void hlo_seeds(seed_fn use);
void ipc_seeds(seed_fn use);
void link_seeds(seed_fn use);
void npy_seeds(seed_fn use);
void plan_seeds(seed_fn use);

#endif
