TESTS += tests/install/install.sh
EXTRA_DIST += tests/install/install.sh tests/install/user.c

AM_TESTS_ENVIRONMENT += \
	WEIR_MAKE='$(MAKE)' WEIR_CC='$(CC) $(CFLAGS) $(LDFLAGS)' \
	WEIR_CXX='$(CXX) $(CXXFLAGS) $(LDFLAGS)' WEIR_BINDIR='$(bindir)' WEIR_LIBDIR='$(libdir)' \
	WEIR_INCLUDEDIR='$(includedir)'; \
	export WEIR_MAKE WEIR_CC WEIR_CXX WEIR_BINDIR WEIR_LIBDIR WEIR_INCLUDEDIR;
