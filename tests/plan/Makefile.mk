check_PROGRAMS += tests/plan/indices.test tests/plan/builder.test
TESTS += tests/plan/indices.test tests/plan/builder.test
tests_plan_indices_test_SOURCES = tests/plan/indices.c
tests_plan_builder_test_SOURCES = tests/plan/builder.c
