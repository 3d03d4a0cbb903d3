# Programs named *.test and scripts named *.sh or *.py speak TAP.
TEST_EXTENSIONS = .test .sh .py
tap_driver = $(SHELL) $(srcdir)/tests/support/skip-once $(shown_skips) \
	env AM_TAP_AWK='$(AWK)' $(SHELL) $(srcdir)/build-aux/tap-driver.sh --comments
TEST_LOG_DRIVER = $(tap_driver)
SH_LOG_DRIVER = $(tap_driver)
SH_LOG_COMPILER = $(SHELL)
PY_LOG_DRIVER = $(tap_driver)
PY_LOG_COMPILER = $(SHELL) $(srcdir)/tests/support/run-python
AM_TESTS_ENVIRONMENT = \
	WEIR_SOURCE_DIR='$(abs_srcdir)' WEIR_BUILD_DIR='$(abs_builddir)' PYTHON='$(PYTHON)'; \
	export WEIR_SOURCE_DIR WEIR_BUILD_DIR PYTHON;

TESTS += tests/support/console.sh
EXTRA_DIST += \
	tests/support/console.sh \
	tests/support/run-python tests/support/run-test tests/support/skip-once tests/support/tap.sh

# Each run begins with this folder empty.
shown_skips = tests/support/skips
check_DATA += $(shown_skips)
.PHONY: $(shown_skips)
$(shown_skips):
	$(AM_V_at)rm -rf $@ && $(MKDIR_P) $@

mostlyclean-local:
	rm -rf $(shown_skips)

# prove is given the tests on its input, since it would look for its arguments in the build folder.
.PHONY: prove
prove:
	$(AM_V_at)$(MAKE) $(AM_MAKEFLAGS) check TESTS= >/dev/null
	$(AM_V_at)$(AM_TESTS_ENVIRONMENT) printf '%s\n' $(TESTS) | \
		prove $(PROVEFLAGS) --exec '$(SHELL) $(srcdir)/tests/support/run-test' -

check_LTLIBRARIES += tests/support/libsupport.la
tests_support_libsupport_la_SOURCES = \
	tests/support/devices.c tests/support/devices.h \
	tests/support/direct.c \
	tests/support/faults.c tests/support/faults.h \
	tests/support/graphs.c tests/support/graphs.h \
	tests/support/minimal.c tests/support/minimal.h \
	tests/support/random.h \
	tests/support/tap.c tests/support/tap.h

# What a test links unless it says otherwise. Link-time optimisation would compile the library again
# for each, and would bypass --wrap. The flag is here so that it comes after the user's LDFLAGS.
LDADD = tests/support/libsupport.la libinternal.la $(WEIR_NO_LTO)

# The LDFLAGS of a test that uses tests/support/faults.h.
fault_ldflags = -Wl,--wrap=calloc -Wl,--wrap=realloc
