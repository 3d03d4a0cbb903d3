hlo_tests = \
	tests/hlo/literal.test \
	tests/hlo/malformed.test \
	tests/hlo/read.test \
	tests/hlo/streams.test
check_PROGRAMS += $(hlo_tests)
TESTS += $(hlo_tests)
tests_hlo_literal_test_SOURCES = tests/hlo/literal.c tests/hlo/modules.h
tests_hlo_malformed_test_SOURCES = tests/hlo/malformed.c tests/hlo/modules.h
tests_hlo_read_test_SOURCES = tests/hlo/read.c tests/hlo/modules.h
tests_hlo_streams_test_SOURCES = tests/hlo/streams.c tests/hlo/modules.h

EXTRA_DIST += tests/data
