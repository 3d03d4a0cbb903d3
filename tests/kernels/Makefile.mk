check_PROGRAMS += tests/kernels/devices.test
TESTS += tests/kernels/devices.test
tests_kernels_devices_test_SOURCES = tests/kernels/devices.c

if WEIR_HAVE_CXX17
check_LTLIBRARIES += tests/kernels/libemulator.la
tests_kernels_libemulator_la_SOURCES = \
	tests/kernels/blocks.c tests/kernels/blocks.h \
	tests/kernels/emulator.cc tests/kernels/emulator.h tests/kernels/intrinsics.h \
	tests/kernels/trial.c tests/kernels/trial.h
# Kernels read the same memory as bytes, words and vectors.
tests_kernels_libemulator_la_CXXFLAGS = -std=c++17 -fno-exceptions -fno-strict-aliasing

check_PROGRAMS += tests/kernels/items.test tests/kernels/strided.test
TESTS += tests/kernels/items.test tests/kernels/strided.test
tests_kernels_items_test_SOURCES = tests/kernels/items.c
tests_kernels_items_test_LDADD = tests/kernels/libemulator.la $(LDADD)
tests_kernels_strided_test_SOURCES = tests/kernels/strided.c
tests_kernels_strided_test_LDADD = tests/kernels/libemulator.la $(LDADD)
endif
