core_tests = \
	tests/core/cache.test \
	tests/core/capture.test \
	tests/core/devices.test \
	tests/core/exit.test \
	tests/core/faults.test \
	tests/core/foreign.test \
	tests/core/hangs.test \
	tests/core/kernels.test \
	tests/core/memory.test \
	tests/core/pinning.test \
	tests/core/streams.test \
	tests/core/stress.test
check_PROGRAMS += $(core_tests)
TESTS += $(core_tests)
EXTRA_DIST += tests/core/common.h

tests_core_cache_test_SOURCES = tests/core/cache.c
tests_core_capture_test_SOURCES = tests/core/capture.c
tests_core_devices_test_SOURCES = tests/core/devices.c
tests_core_exit_test_SOURCES = tests/core/exit.c
tests_core_faults_test_SOURCES = tests/core/faults.c
tests_core_faults_test_LDFLAGS = $(fault_ldflags)
tests_core_foreign_test_SOURCES = tests/core/foreign.c
tests_core_hangs_test_SOURCES = tests/core/hangs.c
tests_core_kernels_test_SOURCES = tests/core/kernels.c
tests_core_memory_test_SOURCES = tests/core/memory.c
tests_core_pinning_test_SOURCES = tests/core/pinning.c
tests_core_streams_test_SOURCES = tests/core/streams.c
tests_core_stress_test_SOURCES = tests/core/stress.c
