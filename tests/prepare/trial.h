/* Runs plans that were built from a model, and checks their bytes against its interpreter. */
#ifndef WEIR_TESTS_PREPARE_TRIAL_H
#define WEIR_TESTS_PREPARE_TRIAL_H

#include "tests/prepare/model.h"

/* Random inputs for one model, in bindings of any kind and alignment with guard bytes around. */
typedef struct model_trial model_trial;

/* The features of models that a device can run. */
unsigned trial_features(weir_device *device);

/* NULL if the model's result is undefined for the inputs of this seed. */
model_trial *trial_begin(weir_stream *stream, const model *plan, uint64_t seed);

/* Prepares with these WEIR_PREPARE_* flags and scratch copies. The caller releases the result. */
weir_executable *trial_prepare(model_trial *test, weir_plan *plan, uint64_t flags, uint64_t copies);

/* Runs on the inputs, and waits. Returns the first failure. */
weir_status trial_run(model_trial *test, weir_executable *executable);

/* Runs, and fails the running test, with an explanation, unless every byte is right. */
void trial_check(model_trial *test, weir_executable *executable);

void trial_end(model_trial *test);

#endif
