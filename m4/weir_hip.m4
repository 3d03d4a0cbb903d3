# WEIR_HIP_KERNELS
# Finds hipcc. Sets HIP_ARCH_FLAGS: a code object for each architecture.
AC_DEFUN([WEIR_HIP_KERNELS], [
  weir_hipcc="env HIP_PLATFORM=amd $HIPCC $HIPCCFLAGS --genco"
  AS_IF([test -z "$weir_hip_wanted"], [weir_hip_no_kernels="configured with --without-hip-arch"],
    [test -z "$HIPCC"], [weir_hip_no_kernels="hipcc was not found"],
    [WEIR_GPU_CHOOSE_ARCHS([hip], [hipcc],
      [WEIR_GPU_TRY_KERNEL([$weir_hipcc --offload-arch=$weir_arch], [#include <hip/hip_runtime.h>])])])
  for weir_arch in $weir_hip_archs; do
    HIP_ARCH_FLAGS="$HIP_ARCH_FLAGS --offload-arch=$weir_arch"
  done
])

# WEIR_HIP
# Handles --with-hip and --with-hip-arch.
AC_DEFUN([WEIR_HIP], [
  WEIR_GPU_SWITCHES([hip], [gfx90a gfx942 gfx950 gfx1030 gfx1100 gfx1201])
  AC_ARG_VAR([HIPCC], [HIP kernel compiler])
  AC_ARG_VAR([HIPCCFLAGS], [flags for HIPCC])
  HIP_ARCH_FLAGS=
  AS_IF([test "$with_hip" != no], [
    weir_hipcc=`command -v "${HIPCC:-hipcc}"`
    WEIR_GPU_FIND_HEADERS([hip], [HIP], [hip/hip_runtime_api.h],
      [$ROCM_PATH $HIP_PATH ${weir_hipcc%/bin/hipcc} /opt/rocm], [-D__HIP_PLATFORM_AMD__], [[
#include <hip/hip_runtime_api.h>
#if HIP_VERSION < 50200000
#error too old
#endif
]], [hip_runtime_api.h of HIP 5.2 or later])])
  AS_IF([test "$with_hip" != no && test -z "$weir_hip_missing"], [
    AC_PATH_PROG([HIPCC], [hipcc], [], [${weir_hip_dir:+$weir_hip_dir/bin$PATH_SEPARATOR}$PATH])
    WEIR_HIP_KERNELS])
  AC_SUBST([HIP_ARCH_FLAGS])
  WEIR_GPU_CONCLUDE([hip], [HIP], [HIPCC])
])

# WEIR_HIP_SHIM
# Handles --with-hip-shim, for the library in tests/drivers/shim.
AC_DEFUN([WEIR_HIP_SHIM], [
  AC_ARG_WITH([hip-shim],
    [AS_HELP_STRING([--with-hip-shim=DIR],
      [for tests, build a HIP runtime for NVIDIA cards from the CUDA 12 toolkit in DIR])],
    [], [with_hip_shim=no])
  AS_IF([test "$with_hip_shim" != no], [
    AS_IF([test $weir_cuda_kernels:$weir_hip_kernels != yes:yes],
      [AC_MSG_ERROR([the HIP shim needs both backends, with their kernels])])
    weir_shim_dir=$with_hip_shim
    weir_shim_missing=
    weir_hip_includes=${HIP_CPPFLAGS#-D__HIP_PLATFORM_AMD__}
    WEIR_GPU_FIND_HEADERS([shim], [HIP_SHIM], [cuda_runtime_api.h], [],
      [-D__HIP_PLATFORM_NVIDIA__ $weir_hip_includes], [[
#include <hip/hip_runtime_api.h>
#if HIP_VERSION_MAJOR != 5 || HIP_VERSION_MINOR != 2
#error another release
#endif
]], [a CUDA runtime that the headers of HIP 5.2 compile against])
    AS_IF([test -n "$weir_shim_missing"], [AC_MSG_ERROR([$weir_shim_missing])])
    weir_lib=${weir_include%/include}/lib
    test -d "${weir_lib}64" && weir_lib=${weir_lib}64
    HIP_SHIM_LIBS="-L$weir_lib -L$weir_lib/stubs -lcudart_static -lcuda -lrt"])
  AC_SUBST([HIP_SHIM_LIBS])
  AM_CONDITIONAL([WEIR_WITH_HIP_SHIM], [test "$with_hip_shim" != no])
])
