wire_tests = \
	tests/wire/iterations.test tests/wire/protos.test tests/wire/runs.test tests/wire/saved.test
check_PROGRAMS += $(wire_tests) tests/wire/resave
TESTS += $(wire_tests) tests/wire/interop.py
EXTRA_DIST += tests/wire/interop.py tests/wire/version1.weir

wire_specimen = tests/wire/specimen.c tests/wire/specimen.h
tests_wire_iterations_test_SOURCES = tests/wire/iterations.c
tests_wire_iterations_test_LDADD = tests/prepare/libmodel.la $(LDADD)
$(tests_wire_iterations_test_OBJECTS): $(doc_blocks)
tests_wire_protos_test_SOURCES = tests/wire/protos.c
tests_wire_runs_test_SOURCES = tests/wire/runs.c $(wire_specimen)
tests_wire_runs_test_LDADD = tests/prepare/libmodel.la $(LDADD)
tests_wire_saved_test_SOURCES = tests/wire/saved.c $(wire_specimen)
tests_wire_resave_SOURCES = tests/wire/resave.c
