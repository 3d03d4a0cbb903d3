noinst_PROGRAMS += \
	examples/all_reduce \
	examples/demo \
	examples/find_race \
	examples/load_weights \
	examples/own_backend.so \
	examples/pipeline \
	examples/prefetch_layers \
	examples/ring_buffer \
	examples/time_copy \
	examples/trace_overlap \
	examples/weight_streaming
TESTS += examples/check.sh
EXTRA_DIST += examples/check.sh

examples_all_reduce_SOURCES = examples/all_reduce.c examples/example.h
examples_all_reduce_LDADD = libweir.la
examples_demo_SOURCES = examples/demo.c examples/example.h
examples_demo_LDADD = libweir.la
examples_find_race_SOURCES = examples/find_race.c examples/example.h
examples_find_race_LDADD = libweir.la
examples_load_weights_SOURCES = examples/load_weights.c examples/example.h
examples_load_weights_LDADD = libweir.la
examples_pipeline_SOURCES = examples/pipeline.c examples/example.h
examples_pipeline_LDADD = libweir.la
examples_prefetch_layers_SOURCES = examples/prefetch_layers.c examples/example.h
examples_prefetch_layers_LDADD = libweir.la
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

if WEIR_WITH_JANSSON
noinst_PROGRAMS += examples/load_safetensors
endif
examples_load_safetensors_SOURCES = examples/load_safetensors.c examples/example.h
examples_load_safetensors_LDADD = libweir.la -ljansson

examples_own_backend_so_SOURCES = examples/own_backend.c
examples_own_backend_so_CFLAGS = $(AM_CFLAGS) -fPIC
examples_own_backend_so_LINK = $(link_module)
examples_own_backend_so_LDADD =

example_kernel = $(srcdir)/examples/add_to_words.cu
if WEIR_WITH_CUDA_KERNELS
check_DATA += examples/add_to_words.fatbin
endif
if WEIR_WITH_HIP_KERNELS
check_DATA += examples/add_to_words.hsaco
endif
examples/add_to_words.fatbin: $(example_kernel) config.h
	$(compile_fatbin) $(example_kernel)
examples/add_to_words.hsaco: $(example_kernel) config.h
	$(compile_hip) $(example_kernel)
CLEANFILES += examples/add_to_words.fatbin examples/add_to_words.hsaco examples/add_to_words.*.d

# The manual links to these.
nobase_dist_doc_DATA = \
	examples/add_to_words.cu \
	examples/all_reduce.c \
	examples/demo.c \
	examples/example.h \
	examples/find_race.c \
	examples/kv_offload.py \
	examples/load_safetensors.c \
	examples/load_weights.c \
	examples/matmul.c \
	examples/matmul.h \
	examples/mpi_link.c \
	examples/own_backend.c \
	examples/pipeline.c \
	examples/prefetch_layers.c \
	examples/remote_prefill.py \
	examples/ring_buffer.c \
	examples/scattered_rows.hlo \
	examples/time_copy.c \
	examples/trace_overlap.c \
	examples/weight_streaming.c
