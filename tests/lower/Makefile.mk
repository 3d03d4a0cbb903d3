lower_tests = \
	tests/lower/accumulation.test \
	tests/lower/binding.test \
	tests/lower/cases.test \
	tests/lower/costs.test \
	tests/lower/errors.test \
	tests/lower/large.test \
	tests/lower/plans.test
check_PROGRAMS += $(lower_tests) tests/lower/binder.so
TESTS += $(lower_tests) tests/lower/against_jax.py
EXTRA_DIST += \
	tests/lower/against_jax.py \
	tests/lower/jax.cases \
	tests/lower/jax_gpu.cases \
	tests/lower/programs.py \
	tests/lower/random_programs.py \
	tests/lower/specification.cases

lower_harness = tests/lower/binder.c tests/lower/harness.c tests/lower/harness.h
tests_lower_accumulation_test_SOURCES = tests/lower/accumulation.c $(lower_harness)
tests_lower_binding_test_SOURCES = tests/lower/binding.c $(lower_harness)
tests_lower_cases_test_SOURCES = tests/lower/cases.c $(lower_harness)
tests_lower_costs_test_SOURCES = tests/lower/costs.c $(lower_harness)
tests_lower_errors_test_SOURCES = tests/lower/errors.c $(lower_harness)
tests_lower_errors_test_LDFLAGS = $(fault_ldflags)
tests_lower_large_test_SOURCES = tests/lower/large.c $(lower_harness)
tests_lower_plans_test_SOURCES = tests/lower/plans.c $(lower_harness)

# For `weir run --bind`.
tests_lower_binder_so_SOURCES = tests/lower/binder.c
tests_lower_binder_so_CFLAGS = $(AM_CFLAGS) -fPIC
tests_lower_binder_so_LINK = $(link_module)
tests_lower_binder_so_LDADD = -lm
