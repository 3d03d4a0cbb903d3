file_tests = \
	tests/file/copies.test \
	tests/file/descriptors.test \
	tests/file/loads.test \
	tests/file/requests.test

check_PROGRAMS += $(file_tests)
TESTS += $(file_tests)

file_rig = tests/file/rig.c tests/file/rig.h
tests_file_copies_test_SOURCES = tests/file/copies.c $(file_rig)
tests_file_descriptors_test_SOURCES = tests/file/descriptors.c $(file_rig)
tests_file_loads_test_SOURCES = tests/file/loads.c $(file_rig)
tests_file_loads_test_LDFLAGS = $(fault_ldflags) -Wl,--wrap=wr_processor_count
tests_file_requests_test_SOURCES = tests/file/requests.c $(file_rig)
tests_file_requests_test_LDFLAGS = -Wl,--wrap=pread,--wrap=pwrite,--wrap=mincore
