check_PROGRAMS += tests/base/base.test
TESTS += tests/base/base.test
tests_base_base_test_SOURCES = tests/base/base.c
