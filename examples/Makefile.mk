noinst_PROGRAMS += examples/demo examples/weight_streaming
TESTS += examples/check.sh
EXTRA_DIST += examples/check.sh examples/scattered_rows.hlo

examples_demo_SOURCES = examples/demo.c examples/example.h
examples_demo_LDADD = libweir.la

examples_weight_streaming_SOURCES = \
	examples/example.h \
	examples/matmul.c examples/matmul.h \
	examples/weight_streaming.c
examples_weight_streaming_LDADD = libweir.la -lm
