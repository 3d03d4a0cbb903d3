EXTRA_DIST += backends/gpu/embed.sh

if WEIR_WITH_GPU
libinternal_la_SOURCES += \
	backends/gpu/capture.c \
	backends/gpu/device.c \
	backends/gpu/driver.c backends/gpu/driver.h \
	backends/gpu/gpu.h \
	backends/gpu/image.c backends/gpu/image.h \
	backends/gpu/ipc.c \
	backends/gpu/huge_pages.c backends/gpu/huge_pages.h \
	backends/gpu/memory.c \
	backends/gpu/module.c \
	backends/gpu/signature.c backends/gpu/signature.h \
	backends/gpu/stream.c
endif

# Kernels are compiled to images, which become arrays in C. So no vendor's compiler makes an object
# file or takes part in a link. A recipe names its source after one of these commands.
kernel_source = $(srcdir)/backends/gpu/kernels/kernels.cu
kernel_flags = -std=c++17 -O3 -I$(srcdir) -I$(srcdir)/include
dependency_flags = -MP -MF $@.d -MT $@
prepare_target = $(AM_V_GEN)$(MKDIR_P) $(@D) &&
compile_cuda = $(prepare_target) $(NVCC) $(kernel_flags) $(NVCCFLAGS) \
	-MD $(dependency_flags) -o $@
# Every driver of nvcc's major version reads its default compression. Other modes need 12.4.
compile_fatbin = $(compile_cuda) -fatbin -Xfatbin -compress-all $(CUDA_ARCH_FLAGS)
run_hipcc = $(prepare_target) HIP_PLATFORM=amd $(HIPCC) $(kernel_flags) $(HIPCCFLAGS) \
	$(HIP_ARCH_FLAGS)
# The default cuid is a hash of the source's path, which would make builds differ between folders.
# The bundle is not compressed, since HIP could not read that before 6.2.
compile_hip = $(run_hipcc) --genco -cuid=weir -o $@
# A recent clang lists no headers while it compiles only for the device.
list_hip_headers = $(run_hipcc) --cuda-host-only -M $(dependency_flags)
embed = $(prepare_target) $(SHELL) $(srcdir)/backends/gpu/embed.sh
