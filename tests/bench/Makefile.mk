TESTS += tests/bench/bench.py
EXTRA_DIST += tests/bench/bench.py

# The command, over a library that spoils a byte of what it copies.
check_PROGRAMS += tests/bench/faulty_weir
tests_bench_faulty_weir_SOURCES = $(tools_weir_SOURCES) tests/bench/faults.c
tests_bench_faulty_weir_LDADD = libinternal.la $(WEIR_NO_LTO)
tests_bench_faulty_weir_LDFLAGS = \
	-Wl,--wrap=weir_stream_copy_batch,--wrap=weir_stream_copy_view,--wrap=weir_stream_copy_pages \
	-Wl,--wrap=weir_stream_upload,--wrap=weir_stream_run,--wrap=weir_plan_prepare
