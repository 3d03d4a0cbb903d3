# WEIR_GPU_BACKENDS
# Decides which GPU backends are built, and words that for the summary.
AC_DEFUN([WEIR_GPU_BACKENDS], [
  weir_cuda_summary=no
  weir_hip_summary=no
])
