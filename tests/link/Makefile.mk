check_PROGRAMS += tests/link/faults.test tests/link/transfers.test
TESTS += tests/link/faults.test tests/link/transfers.test

tests_link_faults_test_SOURCES = tests/link/faults.c
tests_link_transfers_test_SOURCES = \
	tests/copy/discrete.c tests/copy/discrete.h \
	tests/link/layouts.c tests/link/layouts.h \
	tests/link/transfers.c \
	tests/link/transports.c tests/link/transports.h \
	$(paired_tests)
# With flags of its own it has objects of its own, and discrete.c is in a library too.
tests_link_transfers_test_CPPFLAGS = $(AM_CPPFLAGS)

if WEIR_WITH_CUDA
check_PROGRAMS += tests/link/nccl_abi.test
TESTS += tests/link/nccl_abi.test
endif
tests_link_nccl_abi_test_SOURCES = tests/link/nccl_abi.c
tests_link_nccl_abi_test_CPPFLAGS = $(AM_CPPFLAGS) $(CUDA_CPPFLAGS)

# namespaces.py needs root, so only CI's stage "links" runs it, as it does the two examples.
TESTS += tests/link/with_torch.py
EXTRA_DIST += \
	tests/link/namespaces.py \
	tests/link/ranks.py \
	tests/link/with_torch.py \
	tools/bench/links.py
