# WEIR_PLATFORM
# Stops at a target that weir would build for, and then fail on.
AC_DEFUN([WEIR_PLATFORM], [
  AC_MSG_CHECKING([whether the target is 64-bit and little-endian])
  AC_COMPILE_IFELSE([AC_LANG_SOURCE([[
#if __SIZEOF_POINTER__ != 8 || __BYTE_ORDER__ != __ORDER_LITTLE_ENDIAN__
#error another target
#endif
int supported;
]])], [AC_MSG_RESULT([yes])],
    [AC_MSG_RESULT([no])
     AC_MSG_ERROR([weir needs a 64-bit, little-endian target, and $CC $CFLAGS compiles for another])])
])

# WEIR_LOADER_PATH
# Decides how a program finds the installed library. If libdir is one of the loader's folders, it is
# through the loader's cache. Otherwise weir.pc gives the program WEIR_RPATH. Follows LT_INIT.
AC_DEFUN([WEIR_LOADER_PATH], [
  weir_libdir=`test "$prefix" = NONE && prefix=$ac_default_prefix
    test "$exec_prefix" = NONE && exec_prefix=$prefix
    eval "weir_dir=\"$libdir\"" && eval "echo \"$weir_dir\"" | sed 's|//*|/|g; s|/$||'`
  AS_CASE([" $sys_lib_dlsearch_path_spec /lib64 /usr/lib64 "],
    [*" $weir_libdir "*], [WEIR_RPATH=], [WEIR_RPATH='-Wl,-rpath,${libdir}'])
  AC_SUBST([WEIR_RPATH])
  AM_CONDITIONAL([WEIR_ON_LOADER_PATH], [test -z "$WEIR_RPATH"])
])
