command_tests = \
	tests/command/arrays.sh \
	tests/command/corpus.sh \
	tests/command/debug.sh \
	tests/command/files.sh \
	tests/command/usage.sh
TESTS += $(command_tests)
EXTRA_DIST += $(command_tests) tests/command/common.sh

check_PROGRAMS += tests/command/careless.so
tests_command_careless_so_SOURCES = tests/command/careless.c
tests_command_careless_so_CFLAGS = $(AM_CFLAGS) -fPIC
tests_command_careless_so_LINK = $(link_module)
tests_command_careless_so_LDADD =
