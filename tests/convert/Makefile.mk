check_LTLIBRARIES += tests/convert/libreference.la
tests_convert_libreference_la_SOURCES = tests/convert/reference.c tests/convert/reference.h

convert_tests = tests/convert/copies.test tests/convert/pools.test tests/convert/values.test
check_PROGRAMS += $(convert_tests)
TESTS += $(convert_tests)
tests_convert_copies_test_SOURCES = tests/convert/copies.c
tests_convert_copies_test_LDADD = tests/convert/libreference.la $(copy_test_libraries)
tests_convert_pools_test_SOURCES = tests/convert/pools.c
tests_convert_pools_test_LDADD = $(copy_test_libraries)
tests_convert_values_test_SOURCES = tests/convert/values.c
tests_convert_values_test_LDADD = tests/convert/libreference.la $(copy_test_libraries)

if WEIR_HAVE_CXX17
check_PROGRAMS += tests/convert/kernels.test
TESTS += tests/convert/kernels.test
tests_convert_kernels_test_SOURCES = tests/convert/kernels.c
tests_convert_kernels_test_LDADD = \
	tests/convert/libreference.la tests/kernels/libemulator.la $(LDADD)
endif
