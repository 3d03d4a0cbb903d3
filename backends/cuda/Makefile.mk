# A library of its own, so that nothing else sees the vendor's headers.
if WEIR_WITH_CUDA
noinst_LTLIBRARIES += backends/cuda/libcudabackend.la
libinternal_la_LIBADD += backends/cuda/libcudabackend.la
endif
backends_cuda_libcudabackend_la_CPPFLAGS = $(AM_CPPFLAGS) $(CUDA_CPPFLAGS)
backends_cuda_libcudabackend_la_SOURCES = \
	backends/cuda/backend.c \
	backends/cuda/library.c backends/cuda/library.h

if WEIR_WITH_CUDA_KERNELS
nodist_libinternal_la_SOURCES += backends/cuda/embedded.c
endif

backends/cuda/kernels.fatbin: $(kernel_source) config.h
	$(compile_fatbin) $(kernel_source)

backends/cuda/embedded.c: backends/cuda/kernels.fatbin backends/gpu/embed.sh
	$(embed) wr_cuda_kernels backends/cuda/kernels.fatbin >$@.new && mv $@.new $@

-include backends/cuda/kernels.fatbin.d
CLEANFILES += backends/cuda/embedded.c backends/cuda/kernels.fatbin backends/cuda/kernels.fatbin.d
