noinst_PROGRAMS += \
	examples/all_reduce \
	examples/demo \
	examples/find_race \
	examples/load_weights \
	examples/own_backend \
	examples/ring_buffer \
	examples/time_copy \
	examples/trace_overlap \
	examples/weight_streaming
TESTS += examples/check.sh
EXTRA_DIST += examples/check.sh examples/kv_offload.py examples/scattered_rows.hlo

examples_all_reduce_SOURCES = examples/all_reduce.c examples/example.h
examples_all_reduce_LDADD = libweir.la
examples_demo_SOURCES = examples/demo.c examples/example.h
examples_demo_LDADD = libweir.la
examples_find_race_SOURCES = examples/find_race.c examples/example.h
examples_find_race_LDADD = libweir.la
examples_load_weights_SOURCES = examples/load_weights.c examples/example.h
examples_load_weights_LDADD = libweir.la
examples_own_backend_SOURCES = examples/own_backend.c examples/example.h
examples_own_backend_LDADD = libweir.la
examples_ring_buffer_SOURCES = examples/ring_buffer.c examples/example.h
examples_ring_buffer_LDADD = libweir.la
examples_time_copy_SOURCES = examples/time_copy.c examples/example.h
examples_time_copy_LDADD = libweir.la
examples_trace_overlap_SOURCES = examples/trace_overlap.c examples/example.h
examples_trace_overlap_LDADD = libweir.la

examples_weight_streaming_SOURCES = \
	examples/example.h \
	examples/matmul.c examples/matmul.h \
	examples/weight_streaming.c
examples_weight_streaming_LDADD = libweir.la -lm
