# WEIR_CXX17
# Sets the conditional WEIR_HAVE_CXX17. Only the tests that emulate the GPU kernels need it. They
# are linked by CC, whose C library may be another than that of CXX, and may lack getcontext().
AC_DEFUN([WEIR_CXX17], [
  AC_CACHE_CHECK([whether $CXX can run the kernels on the CPU], [weir_cv_cxx17], [
    AC_LANG_PUSH([C++])
    weir_saved_cxxflags=$CXXFLAGS
    CXXFLAGS="$CXXFLAGS -std=c++17"
    AC_COMPILE_IFELSE([AC_LANG_PROGRAM([[#include <ucontext.h>]], [[ucontext_t c; getcontext(&c);]])],
      [$CC $CFLAGS $LDFLAGS conftest.$OBJEXT -o conftest$EXEEXT >&AS_MESSAGE_LOG_FD 2>&1 &&
        weir_cv_cxx17=yes])
    : "${weir_cv_cxx17:=no}"
    rm -f conftest$EXEEXT
    CXXFLAGS=$weir_saved_cxxflags
    AC_LANG_POP([C++])
  ])
  AM_CONDITIONAL([WEIR_HAVE_CXX17], [test "$weir_cv_cxx17" = yes])
])
