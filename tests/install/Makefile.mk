install_tests = tests/install/backends.sh tests/install/install.sh tests/install/release.sh
TESTS += $(install_tests)
EXTRA_DIST += $(install_tests) tests/install/user.c tests/install/waits.c

AM_TESTS_ENVIRONMENT += \
	WEIR_MAKE='$(MAKE)' WEIR_CC='$(CC) $(CFLAGS) $(LDFLAGS)' \
	WEIR_CXX='$(CXX) $(CXXFLAGS) $(LDFLAGS)' WEIR_BINDIR='$(bindir)' WEIR_LIBDIR='$(libdir)' \
	WEIR_INCLUDEDIR='$(includedir)' WEIR_VERSION='$(PACKAGE_VERSION)' \
	WEIR_DOCDIR='$(docdir)' WEIR_CONFORMANCEDIR='$(conformancedir)' \
	WEIR_TRANSFORM='$(transform)'; \
	export WEIR_MAKE WEIR_CC WEIR_CXX WEIR_BINDIR WEIR_LIBDIR WEIR_INCLUDEDIR WEIR_VERSION \
		WEIR_DOCDIR WEIR_CONFORMANCEDIR WEIR_TRANSFORM;

installcheck-local:
	$(AM_V_at)$(AM_TESTS_ENVIRONMENT) $(SHELL) $(srcdir)/tests/install/install.sh '$(DESTDIR)' | \
		$(AWK) '{ print } /^not ok/ { failed = 1 } END { exit failed || $$0 !~ /^1\.\./ }'
