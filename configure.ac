AC_PREREQ([2.69])
AC_INIT([weir], [0.2.0])
AC_CONFIG_SRCDIR([include/weir/weir.h])
AC_CONFIG_AUX_DIR([build-aux])
AC_CONFIG_MACRO_DIRS([m4])
AC_REQUIRE_AUX_FILE([tap-driver.sh])
AM_INIT_AUTOMAKE([1.14 foreign subdir-objects tar-ustar -Wall -Wno-portability -Werror])
AM_SILENT_RULES([yes])

# Libtool's CURRENT:REVISION:AGE, which follows the interface and not the release's number.
# docs/packaging.md says when each part changes.
AC_SUBST([WEIR_LIBTOOL_VERSION], [1:0:1])

AC_PROG_CC
WEIR_PLATFORM
AC_PROG_CXX
AC_PROG_AWK
AC_SYS_LARGEFILE
AM_PROG_AR
LT_INIT([pic-only])
AM_CONDITIONAL([STATIC_ONLY], [test "$enable_shared" = no])
AM_CONDITIONAL([WEIR_WITH_STATIC], [test "$enable_static" = yes])
AC_SUBST([enable_shared])
WEIR_LOADER_PATH

WEIR_COMPILER_FLAGS
WEIR_NO_LTO_FLAG
WEIR_CXX17
AC_CHECK_FUNCS([mallinfo2])
AC_SEARCH_LIBS([pthread_create], [pthread], [], [AC_MSG_ERROR([weir needs POSIX threads])])
AC_SEARCH_LIBS([dlopen], [dl], [], [AC_MSG_ERROR([weir needs dlopen])])

WEIR_GPU_BACKENDS
WEIR_PYTHON

AC_ARG_ENABLE([pjrt],
  [AS_HELP_STRING([--disable-pjrt], [leave out libweir-pjrt and the PJRT plugin])],
  [], [enable_pjrt=yes])
AC_SUBST([enable_pjrt])
AM_CONDITIONAL([WEIR_WITH_PJRT], [test "$enable_pjrt" = yes])

# Only examples/load_safetensors.c needs it.
AC_CHECK_HEADER([jansson.h], [AC_CHECK_LIB([jansson], [json_loadb], [weir_jansson=yes])])
AM_CONDITIONAL([WEIR_WITH_JANSSON], [test "$weir_jansson" = yes])

AC_CONFIG_HEADERS([config.h])
AC_CONFIG_FILES([Makefile weir.pc bindings/pjrt/weir-pjrt.pc
  packaging/cmake/weir-config.cmake packaging/cmake/weir-config-version.cmake])
AC_OUTPUT

AC_MSG_NOTICE([

  weir $PACKAGE_VERSION
    prefix     $prefix
    compiler   $CC $CFLAGS
    libraries  shared: $enable_shared, static: $enable_static
    host       yes
    cuda       $weir_cuda_summary
    hip        $weir_hip_summary
    python     $weir_python_summary
    pjrt       $enable_pjrt
])
