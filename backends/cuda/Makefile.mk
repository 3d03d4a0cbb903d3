if WEIR_WITH_CUDA_KERNELS
nodist_libinternal_la_SOURCES += backends/cuda/embedded.c
endif

backends/cuda/kernels.fatbin: $(kernel_source) config.h
	$(compile_fatbin) $(kernel_source)

backends/cuda/embedded.c: backends/cuda/kernels.fatbin backends/gpu/embed.sh
	$(embed) wr_cuda_kernels backends/cuda/kernels.fatbin >$@.new && mv $@.new $@

-include backends/cuda/kernels.fatbin.d
CLEANFILES += backends/cuda/embedded.c backends/cuda/kernels.fatbin backends/cuda/kernels.fatbin.d
