# WEIR_PYTHON_LOADS
# Sets weir_python to no if Python cannot load an extension from CC, which has another C library.
# CFLAGS are left out, since a sanitizer's library may be preloaded later.
AC_DEFUN([WEIR_PYTHON_LOADS], [
  AC_MSG_CHECKING([whether $PYTHON loads what $CC links])
  printf '%s\n' '#include <stdlib.h>' 'void *PyInit_conftest(void) { exit(0); }' >conftest.c
  AS_IF([{ $CC -shared -fPIC conftest.c -o conftest.so && PYTHONPATH=. "$PYTHON" -c 'import conftest'
    } >&AS_MESSAGE_LOG_FD 2>&1], [], [weir_python=no weir_lack="$PYTHON cannot load what $CC links"])
  rm -f conftest.c conftest.so
  AC_MSG_RESULT([$weir_python])
])

# WEIR_PYTHON
# Handles --with-python. The extension needs only the headers of one Python from 3.11 on, and then
# loads in that release and in every later one. Sets weir_python_summary.
AC_DEFUN([WEIR_PYTHON], [
  AC_ARG_WITH([python],
    [AS_HELP_STRING([--with-python],
      [build the Python package @<:@default: if its headers are found@:>@])],
    [], [with_python=auto])
  AC_ARG_VAR([PYTHON], [the Python whose headers are used, and which runs the tests])
  : "${PYTHON:=python3}"
  weir_python=no
  weir_python_summary=no
  AS_IF([test "$with_python" != no], [
    AC_MSG_CHECKING([for the headers of Python 3.11 or later])
    weir_include=`"$PYTHON" -c 'import sysconfig; print(sysconfig.get_path("include"))' 2>&AS_MESSAGE_LOG_FD`
    PYTHON_CPPFLAGS="-DPy_LIMITED_API=0x030b0000 ${weir_include:+-isystem '$weir_include'}"
    weir_saved_cppflags=$CPPFLAGS
    CPPFLAGS="$CPPFLAGS -DPy_LIMITED_API=0x030b0000"
    weir_saved_cpath=$CPATH
    export CPATH="$weir_include${CPATH:+:$CPATH}" # The path may have spaces.
    AC_COMPILE_IFELSE([AC_LANG_SOURCE([[
#include <Python.h>
#if PY_VERSION_HEX < Py_LIMITED_API
#error too old
#endif
]])], [weir_python=yes])
    CPATH=$weir_saved_cpath
    CPPFLAGS=$weir_saved_cppflags
    AC_MSG_RESULT([$weir_python])
    weir_lack="$PYTHON has no headers of Python 3.11 or later with the stable ABI"
    AS_IF([test $weir_python:$cross_compiling = yes:no], [WEIR_PYTHON_LOADS])
    AS_CASE([$weir_python:$with_python],
      [yes:*], [weir_python_summary="yes, for $PYTHON"],
      [no:auto], [weir_python_summary="no ($weir_lack)"],
      [AC_MSG_ERROR([$weir_lack])])])
  AC_SUBST([PYTHON_CPPFLAGS])
  AM_CONDITIONAL([WEIR_WITH_PYTHON], [test $weir_python = yes])
])
