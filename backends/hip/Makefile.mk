if WEIR_WITH_HIP_KERNELS
nodist_libinternal_la_SOURCES += backends/hip/embedded.c
endif

backends/hip/kernels.hsaco: $(kernel_source) config.h
	$(compile_hip) $(kernel_source)

backends/hip/embedded.c: backends/hip/kernels.hsaco backends/gpu/embed.sh
	$(embed) wr_hip_kernels backends/hip/kernels.hsaco >$@.new && mv $@.new $@

-include backends/hip/kernels.hsaco.d
CLEANFILES += backends/hip/embedded.c backends/hip/kernels.hsaco backends/hip/kernels.hsaco.d
