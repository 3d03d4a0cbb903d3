# WEIR_CXX17
# Sets the conditional WEIR_HAVE_CXX17. Only the tests that emulate the GPU kernels need it.
AC_DEFUN([WEIR_CXX17], [
  AC_CACHE_CHECK([whether $CXX can run the kernels on the CPU], [weir_cv_cxx17], [
    AC_LANG_PUSH([C++])
    weir_saved_cxxflags=$CXXFLAGS
    CXXFLAGS="$CXXFLAGS -std=c++17"
    AC_LINK_IFELSE([AC_LANG_PROGRAM([[#include <ucontext.h>]], [[ucontext_t c; getcontext(&c);]])],
      [weir_cv_cxx17=yes], [weir_cv_cxx17=no])
    CXXFLAGS=$weir_saved_cxxflags
    AC_LANG_POP([C++])
  ])
  AM_CONDITIONAL([WEIR_HAVE_CXX17], [test "$weir_cv_cxx17" = yes])
])
