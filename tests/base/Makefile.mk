base_tests = tests/base/base.test tests/base/threads.test tests/base/uncached.test
check_PROGRAMS += $(base_tests)
TESTS += $(base_tests)
tests_base_base_test_SOURCES = tests/base/base.c
tests_base_threads_test_SOURCES = tests/base/threads.c
tests_base_uncached_test_SOURCES = tests/base/uncached.c
