check_PROGRAMS += tests/debug/accesses.test tests/debug/races.test tests/debug/trace.test
TESTS += tests/debug/accesses.test tests/debug/races.test tests/debug/trace.test
tests_debug_races_test_SOURCES = tests/debug/races.c
tests_debug_trace_test_SOURCES = tests/debug/trace.c
tests_debug_accesses_test_SOURCES = tests/debug/accesses.c
