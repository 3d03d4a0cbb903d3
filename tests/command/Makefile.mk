command_tests = \
	tests/command/arrays.sh \
	tests/command/corpus.sh \
	tests/command/files.sh \
	tests/command/usage.sh
TESTS += $(command_tests)
EXTRA_DIST += $(command_tests) tests/command/common.sh
