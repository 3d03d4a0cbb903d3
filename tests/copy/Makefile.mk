check_LTLIBRARIES += tests/copy/libworld.la
tests_copy_libworld_la_SOURCES = \
	tests/copy/discrete.c tests/copy/discrete.h \
	tests/copy/world.c tests/copy/world.h
copy_test_libraries = tests/copy/libworld.la $(LDADD)

copy_tests = \
	tests/copy/batches.test \
	tests/copy/conflict.test \
	tests/copy/faults.test \
	tests/copy/limits.test \
	tests/copy/long_tables.test \
	tests/copy/methods.test \
	tests/copy/observed.test \
	tests/copy/pages.test \
	tests/copy/raw.test \
	tests/copy/route.test \
	tests/copy/steady.test \
	tests/copy/move_lists.test \
	tests/copy/views.test \
	tests/copy/workers.test
check_PROGRAMS += $(copy_tests)
TESTS += $(copy_tests)

tests_copy_batches_test_SOURCES = tests/copy/batches.c
tests_copy_batches_test_LDADD = $(copy_test_libraries)
tests_copy_conflict_test_SOURCES = tests/copy/conflict.c
tests_copy_conflict_test_LDADD = $(copy_test_libraries)
tests_copy_faults_test_SOURCES = tests/copy/faults.c
tests_copy_faults_test_LDADD = $(copy_test_libraries)
tests_copy_faults_test_LDFLAGS = $(fault_ldflags)
tests_copy_limits_test_SOURCES = tests/copy/limits.c
tests_copy_limits_test_LDADD = $(copy_test_libraries)
tests_copy_long_tables_test_SOURCES = tests/copy/long_tables.c
tests_copy_long_tables_test_LDADD = $(copy_test_libraries)
tests_copy_methods_test_SOURCES = tests/copy/methods.c
tests_copy_methods_test_LDADD = $(copy_test_libraries)
tests_copy_observed_test_SOURCES = tests/copy/observed.c
tests_copy_observed_test_LDADD = $(copy_test_libraries)
tests_copy_pages_test_SOURCES = tests/copy/pages.c
tests_copy_pages_test_LDADD = $(copy_test_libraries)
tests_copy_raw_test_SOURCES = tests/copy/raw.c
tests_copy_raw_test_LDADD = $(copy_test_libraries)
tests_copy_route_test_SOURCES = tests/copy/route.c
tests_copy_steady_test_SOURCES = tests/copy/steady.c
tests_copy_steady_test_LDADD = tests/prepare/libmodel.la $(copy_test_libraries)
tests_copy_steady_test_LDFLAGS = -Wl,--wrap=wr_thread_start,--wrap=weir_stream_wrap
tests_copy_move_lists_test_SOURCES = tests/copy/move_lists.c
tests_copy_move_lists_test_LDADD = $(copy_test_libraries)
tests_copy_views_test_SOURCES = tests/copy/views.c
tests_copy_views_test_LDADD = $(copy_test_libraries)
tests_copy_workers_test_SOURCES = tests/copy/workers.c
