prefetch_tests = \
	tests/prefetch/calls.test \
	tests/prefetch/policy.test \
	tests/prefetch/random.test

check_PROGRAMS += $(prefetch_tests)
TESTS += $(prefetch_tests)

prefetch_rig = tests/prefetch/rig.c tests/prefetch/rig.h
tests_prefetch_calls_test_SOURCES = tests/prefetch/calls.c $(prefetch_rig)
tests_prefetch_calls_test_LDFLAGS = $(fault_ldflags)
tests_prefetch_policy_test_SOURCES = tests/prefetch/policy.c $(prefetch_rig)
tests_prefetch_random_test_SOURCES = tests/prefetch/random.c $(prefetch_rig)
