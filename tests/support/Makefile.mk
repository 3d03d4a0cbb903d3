# Programs named *.test and scripts named *.sh or *.py speak TAP.
TEST_EXTENSIONS = .test .sh .py
tap_driver = env AM_TAP_AWK='$(AWK)' $(SHELL) $(srcdir)/build-aux/tap-driver.sh
TEST_LOG_DRIVER = $(tap_driver)
SH_LOG_DRIVER = $(tap_driver)
SH_LOG_COMPILER = $(SHELL)
PY_LOG_DRIVER = $(tap_driver)
PY_LOG_COMPILER = $(SHELL) $(srcdir)/tests/support/run-python
AM_TESTS_ENVIRONMENT = \
	WEIR_SOURCE_DIR='$(abs_srcdir)' WEIR_BUILD_DIR='$(abs_builddir)' PYTHON='$(PYTHON)'; \
	export WEIR_SOURCE_DIR WEIR_BUILD_DIR PYTHON;

EXTRA_DIST += tests/support/run-python

check_LTLIBRARIES += tests/support/libsupport.la
tests_support_libsupport_la_SOURCES = \
	tests/support/devices.c tests/support/devices.h \
	tests/support/direct.c \
	tests/support/faults.c tests/support/faults.h \
	tests/support/graphs.c tests/support/graphs.h \
	tests/support/minimal.c tests/support/minimal.h \
	tests/support/random.h \
	tests/support/tap.c tests/support/tap.h

# What a test links unless it says otherwise.
LDADD = tests/support/libsupport.la libinternal.la

# The LDFLAGS of a test that uses tests/support/faults.h.
fault_ldflags = -Wl,--wrap=calloc -Wl,--wrap=realloc
