pjrt_tests = \
	tests/pjrt/abi.test tests/pjrt/client.test tests/pjrt/consumer.test tests/pjrt/sharing.test \
	tests/pjrt/transfers.test
pjrt_scripts = tests/pjrt/with_jax.py tests/pjrt/with_torch.py
EXTRA_DIST += $(pjrt_scripts) tests/pjrt/harness.py

if WEIR_WITH_PJRT
check_PROGRAMS += $(pjrt_tests)
TESTS += $(pjrt_tests) $(pjrt_scripts)
check_LTLIBRARIES += tests/pjrt/libcaller.la
endif

tests_pjrt_libcaller_la_SOURCES = tests/pjrt/caller.c tests/pjrt/caller.h
tests_pjrt_libcaller_la_LIBADD = \
	bindings/pjrt/libplugin.la bindings/pjrt/libconsumer.la bindings/pjrt/libcommon.la
pjrt_ldadd = tests/pjrt/libcaller.la $(LDADD)

# Where XLA's headers are; see abi.c.
PJRT_INCLUDE = $(includedir)
tests_pjrt_abi_test_SOURCES = tests/pjrt/abi.c
tests_pjrt_abi_test_CPPFLAGS = $(AM_CPPFLAGS) -idirafter $(PJRT_INCLUDE)
tests_pjrt_abi_test_LDADD = $(pjrt_ldadd)
tests_pjrt_client_test_SOURCES = tests/pjrt/client.c
tests_pjrt_client_test_LDADD = $(pjrt_ldadd)
tests_pjrt_consumer_test_SOURCES = tests/pjrt/consumer.c
tests_pjrt_consumer_test_LDADD = $(pjrt_ldadd)
$(tests_pjrt_consumer_test_OBJECTS): $(doc_blocks)
tests_pjrt_sharing_test_SOURCES = tests/pjrt/sharing.c
tests_pjrt_sharing_test_LDADD = $(pjrt_ldadd)
tests_pjrt_transfers_test_SOURCES = tests/pjrt/transfers.c
tests_pjrt_transfers_test_LDADD = $(pjrt_ldadd)
tests_pjrt_transfers_test_LDFLAGS = $(fault_ldflags)
