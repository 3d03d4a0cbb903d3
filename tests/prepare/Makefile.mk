# Random plans, with their interpreter. Other folders' tests use them too.
check_LTLIBRARIES += tests/prepare/libmodel.la
tests_prepare_libmodel_la_SOURCES = \
	tests/prepare/build.c tests/prepare/generate.c tests/prepare/interpret.c tests/prepare/model.h \
	tests/prepare/trial.c tests/prepare/trial.h

check_PROGRAMS += tests/prepare/random.test
TESTS += tests/prepare/random.test
tests_prepare_random_test_SOURCES = tests/prepare/random.c
tests_prepare_random_test_LDADD = tests/prepare/libmodel.la $(LDADD)
