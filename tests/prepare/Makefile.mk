# Random plans with their interpreter, which other folders' tests use too; and plans by hand.
check_LTLIBRARIES += tests/prepare/libmodel.la
tests_prepare_libmodel_la_SOURCES = \
	tests/prepare/build.c tests/prepare/generate.c tests/prepare/interpret.c tests/prepare/model.h \
	tests/prepare/rig.c tests/prepare/rig.h \
	tests/prepare/trial.c tests/prepare/trial.h

prepare_tests = \
	tests/prepare/costs.test \
	tests/prepare/fusion.test \
	tests/prepare/limits.test \
	tests/prepare/loads.test \
	tests/prepare/operands.test \
	tests/prepare/races.test \
	tests/prepare/random.test \
	tests/prepare/running.test \
	tests/prepare/schedule.test \
	tests/prepare/strides.test
check_PROGRAMS += $(prepare_tests)
TESTS += $(prepare_tests)

prepare_test_libraries = tests/prepare/libmodel.la $(LDADD)
tests_prepare_costs_test_SOURCES = tests/prepare/costs.c
tests_prepare_costs_test_LDADD = $(prepare_test_libraries)
tests_prepare_fusion_test_SOURCES = tests/prepare/fusion.c
tests_prepare_fusion_test_LDADD = $(prepare_test_libraries)
tests_prepare_limits_test_SOURCES = tests/prepare/limits.c
tests_prepare_limits_test_LDADD = $(prepare_test_libraries)
tests_prepare_loads_test_SOURCES = tests/prepare/loads.c
tests_prepare_loads_test_LDADD = $(prepare_test_libraries)
tests_prepare_loads_test_LDFLAGS = -Wl,--wrap=wr_stream_scratch
tests_prepare_operands_test_SOURCES = tests/prepare/operands.c
tests_prepare_operands_test_LDADD = $(prepare_test_libraries)
tests_prepare_races_test_SOURCES = tests/prepare/races.c
tests_prepare_races_test_LDADD = $(prepare_test_libraries)
tests_prepare_races_test_LDFLAGS = \
	-Wl,--wrap=weir_stream_wait_event,--wrap=weir_stream_wait_stream,--wrap=weir_event_create
tests_prepare_random_test_SOURCES = tests/prepare/random.c
tests_prepare_random_test_LDADD = $(prepare_test_libraries)
tests_prepare_running_test_SOURCES = tests/prepare/running.c
tests_prepare_running_test_LDADD = $(prepare_test_libraries)
tests_prepare_running_test_LDFLAGS = $(fault_ldflags)
tests_prepare_schedule_test_SOURCES = tests/prepare/schedule.c
tests_prepare_schedule_test_LDADD = $(prepare_test_libraries)
tests_prepare_strides_test_SOURCES = tests/prepare/strides.c
tests_prepare_strides_test_LDADD = $(prepare_test_libraries)
