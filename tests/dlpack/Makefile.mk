dlpack_tests = \
	tests/dlpack/abi.test tests/dlpack/export.test tests/dlpack/import.test tests/dlpack/ready.test
if WEIR_WITH_GPU
dlpack_tests += tests/dlpack/gpus.test
endif
check_PROGRAMS += $(dlpack_tests)
TESTS += $(dlpack_tests)

dlpack_producer = tests/dlpack/producer.c tests/dlpack/producer.h
tests_dlpack_abi_test_SOURCES = tests/dlpack/abi.c
tests_dlpack_export_test_SOURCES = tests/dlpack/export.c $(dlpack_producer)
tests_dlpack_import_test_SOURCES = tests/dlpack/import.c $(dlpack_producer)
tests_dlpack_ready_test_SOURCES = tests/dlpack/ready.c $(dlpack_producer)
tests_dlpack_gpus_test_SOURCES = tests/dlpack/gpus.c $(dlpack_producer)
tests_dlpack_gpus_test_LDADD = $(driver_test_libraries)
