python_tests = \
	tests/python/allocator.py \
	tests/python/conversion.py \
	tests/python/copies.py \
	tests/python/frameworks.py \
	tests/python/gpu.py \
	tests/python/ordering.py \
	tests/python/owners.py \
	tests/python/process.py \
	tests/python/programs.py \
	tests/python/protocol.py \
	tests/python/scripts.py \
	tests/python/stand_ins.sh

TESTS += $(python_tests) tests/python/abi.test
EXTRA_DIST += $(python_tests) tests/python/harness.py tests/python/producers.py

check_PROGRAMS += tests/python/abi.test
tests_python_abi_test_SOURCES = tests/python/abi.c
