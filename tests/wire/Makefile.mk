check_PROGRAMS += tests/wire/protos.test tests/wire/saved.test tests/wire/resave
TESTS += tests/wire/protos.test tests/wire/saved.test tests/wire/interop.py
EXTRA_DIST += tests/wire/interop.py tests/wire/version1.weir

wire_specimen = tests/wire/specimen.c tests/wire/specimen.h
tests_wire_protos_test_SOURCES = tests/wire/protos.c
tests_wire_saved_test_SOURCES = tests/wire/saved.c $(wire_specimen)
tests_wire_resave_SOURCES = tests/wire/resave.c
