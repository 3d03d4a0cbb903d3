/* What is asked of every plan that a target obtains. */
#ifndef WEIR_TESTS_FUZZ_EXERCISE_H
#define WEIR_TESTS_FUZZ_EXERCISE_H

#include <weir/plan.h>

/*
 * The plan must save, load and prepare, whatever its size. If it is small and soon done, it must
 * give the same bytes in order, fused, and on numbered streams, without a race. Unless its result
 * is `defined`, what runs is a copy that clears its scratch first and makes no promises.
 */
void exercise(weir_plan *plan, bool defined);

#endif
