# WEIR_CUDA_KERNELS
# Finds nvcc. Sets CUDA_ARCH_FLAGS: code for each architecture, and PTX for the oldest, which the
# driver compiles for any other card.
AC_DEFUN([WEIR_CUDA_KERNELS], [
  weir_cuda_wanted=`for weir_arch in $weir_cuda_wanted; do echo "${weir_arch#sm_}"; done |
    sort -n | sed 's/^/sm_/'`
  AS_IF([test -z "$weir_cuda_wanted"], [weir_cuda_no_kernels="configured with --without-cuda-arch"],
    [test -z "$NVCC"], [weir_cuda_no_kernels="nvcc was not found"],
    [WEIR_GPU_TRY_KERNEL([$NVCC $NVCCFLAGS -fatbin])], [
      weir_known=`$NVCC --list-gpu-code`
      WEIR_GPU_CHOOSE_ARCHS([cuda], [nvcc], [echo "$weir_known" | grep -qx "${weir_arch%[[af]]}"])],
    [weir_cuda_no_kernels="nvcc does not work"])
  for weir_arch in $weir_cuda_archs; do
    weir_virtual=compute_${weir_arch#sm_}
    CUDA_ARCHS="$CUDA_ARCHS $weir_arch"
    : "${CUDA_OLDEST_ARCH:=$weir_arch}"
    : "${CUDA_ARCH_FLAGS:=-gencode arch=$weir_virtual,code=$weir_virtual}"
    CUDA_ARCH_FLAGS="$CUDA_ARCH_FLAGS -gencode arch=$weir_virtual,code=$weir_arch"
  done
])

# WEIR_CUDA
# Handles --with-cuda and --with-cuda-arch.
AC_DEFUN([WEIR_CUDA], [
  WEIR_GPU_SWITCHES([cuda], [75 80 90 100 120])
  AC_ARG_VAR([NVCC], [CUDA kernel compiler])
  AC_ARG_VAR([NVCCFLAGS], [flags for NVCC, such as -ccbin to choose its host compiler])
  CUDA_ARCHS=
  CUDA_ARCH_FLAGS=
  CUDA_OLDEST_ARCH=
  AS_IF([test "$with_cuda" != no], [
    weir_nvcc=`command -v "${NVCC:-nvcc}"`
    WEIR_GPU_FIND_HEADERS([cuda], [CUDA], [cudaTypedefs.h],
      [$CUDA_HOME $CUDA_PATH ${weir_nvcc%/bin/nvcc} /usr/local/cuda /opt/cuda], [], [[
#include <cudaTypedefs.h>
#if CUDA_VERSION < 12000
#error too old
#endif
]], [cuda.h of CUDA 12 or later])])
  AS_IF([test "$with_cuda" != no && test -z "$weir_cuda_missing"], [
    AC_PATH_PROG([NVCC], [nvcc], [], [${weir_cuda_dir:+$weir_cuda_dir/bin$PATH_SEPARATOR}$PATH])
    WEIR_CUDA_KERNELS
    weir_saved_cppflags=$CPPFLAGS
    CPPFLAGS="$CPPFLAGS $CUDA_CPPFLAGS"
    AC_CHECK_HEADERS([nvtx3/nvToolsExtCuda.h])
    CPPFLAGS=$weir_saved_cppflags])
  AC_SUBST([CUDA_ARCHS])
  AC_SUBST([CUDA_ARCH_FLAGS])
  AC_SUBST([CUDA_OLDEST_ARCH])
  WEIR_GPU_CONCLUDE([cuda], [CUDA], [NVCC])
])
