check_PROGRAMS += tests/fuzz/replay.test
TESTS += tests/fuzz/replay.test
EXTRA_DIST += tests/fuzz/hlo.dict tests/fuzz/npy.dict tests/fuzz/run

fuzz_targets = \
	tests/fuzz/dlpack.c \
	tests/fuzz/exercise.c tests/fuzz/exercise.h \
	tests/fuzz/hlo.c \
	tests/fuzz/hlo_mutator.c \
	tests/fuzz/ipc.c \
	tests/fuzz/link.c \
	tests/fuzz/messages.c tests/fuzz/messages.h \
	tests/fuzz/npy.c \
	tests/fuzz/plan.c \
	tests/fuzz/target.c tests/fuzz/target.h \
	tools/messages.c tools/npy.c
tests_fuzz_replay_test_SOURCES = \
	tests/fuzz/replay.c tests/fuzz/seeds.c tests/fuzz/seeds.h $(fuzz_targets)
tests_fuzz_replay_test_LDADD = tests/prepare/libmodel.la $(LDADD)

# It needs clang, so it is built only when asked for: see tests/fuzz/run.
EXTRA_PROGRAMS = tests/fuzz/fuzzer
CLEANFILES += tests/fuzz/fuzzer
tests_fuzz_fuzzer_SOURCES = tests/fuzz/fuzzer.c $(fuzz_targets)
tests_fuzz_fuzzer_LDADD = libinternal.la
tests_fuzz_fuzzer_LDFLAGS = -Wc,-fsanitize=fuzzer
