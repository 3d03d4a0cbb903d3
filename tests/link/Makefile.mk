check_PROGRAMS += tests/link/transfers.test
TESTS += tests/link/transfers.test

tests_link_transfers_test_SOURCES = \
	tests/link/layouts.c tests/link/layouts.h \
	tests/link/transfers.c \
	tests/link/transports.c tests/link/transports.h \
	$(paired_tests)

if WEIR_WITH_CUDA
check_PROGRAMS += tests/link/nccl_abi.test
TESTS += tests/link/nccl_abi.test
endif
tests_link_nccl_abi_test_SOURCES = tests/link/nccl_abi.c
tests_link_nccl_abi_test_CPPFLAGS = $(AM_CPPFLAGS) $(CUDA_CPPFLAGS)
