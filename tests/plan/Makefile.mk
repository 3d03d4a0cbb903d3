plan_tests = tests/plan/builder.test tests/plan/indices.test tests/plan/strips.test
check_PROGRAMS += $(plan_tests)
TESTS += $(plan_tests)
tests_plan_builder_test_SOURCES = tests/plan/builder.c
tests_plan_indices_test_SOURCES = tests/plan/indices.c
tests_plan_strips_test_SOURCES = tests/plan/strips.c
