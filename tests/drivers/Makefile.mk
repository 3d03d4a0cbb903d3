EXTRA_DIST += tests/drivers/kernels.cu tests/drivers/leaks.supp tests/drivers/stand_ins.sh

driver_tests = \
	tests/drivers/capture.test \
	tests/drivers/events.test \
	tests/drivers/faults.test \
	tests/drivers/images.test \
	tests/drivers/launch.test \
	tests/drivers/signatures.test \
	tests/drivers/loading.test \
	tests/drivers/mappings.test \
	tests/drivers/native.test
if WEIR_WITH_GPU
check_LTLIBRARIES += tests/drivers/libcaller.la
check_PROGRAMS += $(driver_tests)
TESTS += $(driver_tests) tests/drivers/stand_ins.sh
endif
tests_drivers_libcaller_la_SOURCES = \
	tests/drivers/caller.c tests/drivers/caller.h \
	tests/drivers/isolated.c tests/drivers/isolated.h
driver_test_libraries = tests/drivers/libcaller.la $(LDADD)
tests_drivers_capture_test_SOURCES = tests/drivers/capture.c
tests_drivers_capture_test_LDADD = $(driver_test_libraries)
tests_drivers_events_test_SOURCES = tests/drivers/events.c
tests_drivers_events_test_LDADD = $(driver_test_libraries)
tests_drivers_faults_test_SOURCES = tests/drivers/faults.c
tests_drivers_faults_test_LDADD = $(driver_test_libraries)
tests_drivers_images_test_SOURCES = tests/drivers/images.c
tests_drivers_images_test_LDADD = $(driver_test_libraries)
tests_drivers_launch_test_SOURCES = tests/drivers/launch.c
tests_drivers_launch_test_LDADD = $(driver_test_libraries)
tests_drivers_signatures_test_SOURCES = tests/drivers/signatures.c
tests_drivers_signatures_test_LDADD = $(driver_test_libraries)
tests_drivers_loading_test_SOURCES = tests/drivers/loading.c
tests_drivers_loading_test_LDADD = $(driver_test_libraries)
tests_drivers_mappings_test_SOURCES = tests/drivers/mappings.c
tests_drivers_mappings_test_LDADD = $(driver_test_libraries)
tests_drivers_native_test_SOURCES = tests/drivers/native.c
tests_drivers_native_test_LDADD = $(driver_test_libraries)

# The drivers for tests are linked as programs are, since Libtool makes no shared library under
# --disable-shared. They are never installed.
driver_flags = $(AM_CFLAGS) -fPIC
as_driver = $(CFLAGS) $(LDFLAGS) -shared -Wl,-soname,$(@F) -o $@
hip_exports = tests/drivers/hip_exports.c tests/drivers/hip_exports.h
simulator = \
	tests/drivers/stand_in/controls.h \
	tests/drivers/stand_in/driver.c \
	tests/drivers/stand_in/event.c \
	tests/drivers/stand_in/graph.c \
	tests/drivers/stand_in/ipc.c \
	tests/drivers/stand_in/kernel.c \
	tests/drivers/stand_in/mapping.c \
	tests/drivers/stand_in/memory.c \
	tests/drivers/stand_in/simulator.h \
	tests/drivers/stand_in/stream.c

if WEIR_WITH_CUDA
check_PROGRAMS += tests/drivers/stand_in/libcuda.so.1
endif
tests_drivers_stand_in_libcuda_so_1_SOURCES = tests/drivers/stand_in/cuda.c $(simulator)
tests_drivers_stand_in_libcuda_so_1_CFLAGS = $(driver_flags) $(CUDA_CPPFLAGS)
tests_drivers_stand_in_libcuda_so_1_LINK = $(CC) $(as_driver)
tests_drivers_stand_in_libcuda_so_1_LDADD =

if WEIR_WITH_HIP
check_PROGRAMS += tests/drivers/stand_in/libamdhip64.so.7
endif
tests_drivers_stand_in_libamdhip64_so_7_SOURCES = \
	tests/drivers/stand_in/hip.c $(simulator) $(hip_exports)
tests_drivers_stand_in_libamdhip64_so_7_CFLAGS = $(driver_flags) $(HIP_CPPFLAGS)
tests_drivers_stand_in_libamdhip64_so_7_LINK = $(CC) $(as_driver)
tests_drivers_stand_in_libamdhip64_so_7_LDADD =

# NCCL and RCCL are one source, over either stand-in driver.
if WEIR_WITH_CUDA
check_PROGRAMS += tests/drivers/stand_in/libnccl.so.2
endif
tests_drivers_stand_in_libnccl_so_2_SOURCES = tests/drivers/stand_in/nccl.c
tests_drivers_stand_in_libnccl_so_2_CFLAGS = $(driver_flags)
tests_drivers_stand_in_libnccl_so_2_LINK = $(CC) $(as_driver)
tests_drivers_stand_in_libnccl_so_2_LDADD =

if WEIR_WITH_HIP
check_PROGRAMS += tests/drivers/stand_in/librccl.so.1
endif
tests_drivers_stand_in_librccl_so_1_SOURCES = tests/drivers/stand_in/nccl.c
tests_drivers_stand_in_librccl_so_1_CFLAGS = $(driver_flags) -DDRIVER='"libamdhip64.so.7"'
tests_drivers_stand_in_librccl_so_1_LINK = $(CC) $(as_driver)
tests_drivers_stand_in_librccl_so_1_LDADD =

if WEIR_WITH_HIP_SHIM
check_PROGRAMS += tests/drivers/shim/libamdhip64.so.7
endif
tests_drivers_shim_libamdhip64_so_7_SOURCES = tests/drivers/shim/shim.c $(hip_exports)
nodist_tests_drivers_shim_libamdhip64_so_7_SOURCES = \
	backends/cuda/embedded.c tests/drivers/shim/embedded.c
tests_drivers_shim_libamdhip64_so_7_CFLAGS = $(driver_flags) $(HIP_SHIM_CPPFLAGS)
tests_drivers_shim_libamdhip64_so_7_LINK = $(CC) $(as_driver)
tests_drivers_shim_libamdhip64_so_7_LDADD = $(HIP_SHIM_LIBS)

# A user's kernels, in each format.
test_kernels = $(srcdir)/tests/drivers/kernels.cu
cuda_test_images = tests/drivers/kernels.cubin tests/drivers/kernels.fatbin tests/drivers/kernels.ptx
if WEIR_WITH_CUDA_KERNELS
check_DATA += $(cuda_test_images)
endif
if WEIR_WITH_HIP_KERNELS
check_DATA += tests/drivers/kernels.hsaco
endif

tests/drivers/kernels.ptx: $(test_kernels) config.h
	$(compile_cuda) -ptx -arch=$(CUDA_OLDEST_ARCH) $(test_kernels)

# A cubin runs on one generation of cards, so there is one for each beside it.
tests/drivers/kernels.cubin: $(test_kernels) config.h
	$(AM_V_at)$(MKDIR_P) $(@D) && for arch in $(CUDA_ARCHS); do \
		$(NVCC) $(NVCCFLAGS) -cubin -arch=$$arch -o $(@D)/kernels.$$arch.cubin $(test_kernels) || exit; \
	done
	$(compile_cuda) -cubin -arch=$(CUDA_OLDEST_ARCH) $(test_kernels)

tests/drivers/kernels.fatbin: $(test_kernels) config.h
	$(compile_fatbin) $(test_kernels)

tests/drivers/kernels.hsaco: $(test_kernels) config.h
	$(compile_hip) $(test_kernels)

tests/drivers/shim/embedded.c: tests/drivers/kernels.fatbin backends/gpu/embed.sh
	$(embed) test_kernels tests/drivers/kernels.fatbin >$@.new && mv $@.new $@

CLEANFILES += $(cuda_test_images) tests/drivers/kernels.hsaco tests/drivers/kernels.*.d \
	tests/drivers/kernels.*.cubin tests/drivers/shim/embedded.c
