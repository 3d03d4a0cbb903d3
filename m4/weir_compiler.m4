# WEIR_TRY_CFLAG(FLAG)
# Adds FLAG to WEIR_CFLAGS if the compiler takes it without a warning.
AC_DEFUN([WEIR_TRY_CFLAG], [
  AC_MSG_CHECKING([whether $CC accepts $1])
  weir_saved_cflags=$CFLAGS
  CFLAGS="$CFLAGS -Werror $1"
  AC_COMPILE_IFELSE([AC_LANG_SOURCE([[int main(void) { return 0; }]])],
    [WEIR_CFLAGS="$WEIR_CFLAGS $1"; AC_MSG_RESULT([yes])],
    [AC_MSG_RESULT([no])])
  CFLAGS=$weir_saved_cflags
])

# WEIR_COMPILER_FLAGS
# Sets WEIR_CFLAGS. The user's CFLAGS are left alone, and come after ours.
AC_DEFUN([WEIR_COMPILER_FLAGS], [
  AC_ARG_ENABLE([werror],
    [AS_HELP_STRING([--enable-werror], [treat compiler warnings as errors])])
  WEIR_CFLAGS=
  for weir_flag in -std=c11 -fvisibility=hidden -Wall -Wextra -Wpedantic -Wconversion -Wshadow \
      -Wformat=2 -Wstrict-prototypes -Wmissing-prototypes -Wundef -Wvla -Wwrite-strings \
      -Wno-missing-field-initializers; do
    WEIR_TRY_CFLAG([$weir_flag])
  done
  AS_IF([test "$enable_werror" = yes], [WEIR_CFLAGS="$WEIR_CFLAGS -Werror"])
  AC_SUBST([WEIR_CFLAGS])
])

# WEIR_NO_LTO_FLAG
# Sets WEIR_NO_LTO to the flag that links without link-time optimisation, if CFLAGS allows that.
AC_DEFUN([WEIR_NO_LTO_FLAG], [
  AC_MSG_CHECKING([whether objects link with -fno-lto])
  WEIR_NO_LTO=
  AC_COMPILE_IFELSE([AC_LANG_PROGRAM()], [
    $CC $CFLAGS $LDFLAGS conftest.$OBJEXT -fno-lto -o conftest$EXEEXT >&AS_MESSAGE_LOG_FD 2>&1 &&
      WEIR_NO_LTO=-fno-lto])
  rm -f conftest$EXEEXT
  AS_IF([test -n "$WEIR_NO_LTO"], [AC_MSG_RESULT([yes])], [AC_MSG_RESULT([no])])
  AC_SUBST([WEIR_NO_LTO])
])
