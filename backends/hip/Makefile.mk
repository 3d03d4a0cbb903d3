# A library of its own, so that nothing else sees the vendor's headers.
if WEIR_WITH_HIP
noinst_LTLIBRARIES += backends/hip/libhipbackend.la
libinternal_la_LIBADD += backends/hip/libhipbackend.la
endif
backends_hip_libhipbackend_la_CPPFLAGS = $(AM_CPPFLAGS) $(HIP_CPPFLAGS)
backends_hip_libhipbackend_la_SOURCES = \
	backends/hip/backend.c \
	backends/hip/event.c backends/hip/event.h \
	backends/hip/library.c backends/hip/library.h \
	backends/hip/memory.c backends/hip/memory.h

if WEIR_WITH_HIP_KERNELS
nodist_libinternal_la_SOURCES += backends/hip/embedded.c
endif

backends/hip/kernels.hsaco: $(kernel_source) config.h
	$(list_hip_headers) $(kernel_source)
	$(compile_hip) $(kernel_source)

backends/hip/embedded.c: backends/hip/kernels.hsaco backends/gpu/embed.sh
	$(embed) wr_hip_kernels backends/hip/kernels.hsaco >$@.new && mv $@.new $@

-include backends/hip/kernels.hsaco.d
CLEANFILES += backends/hip/embedded.c backends/hip/kernels.hsaco backends/hip/kernels.hsaco.d
