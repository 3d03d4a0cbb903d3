# What the GPU backends' switches have in common. NAME is cuda or hip, and PREFIX is CUDA or HIP.
#
# A backend needs only its vendor's headers. Without a kernel compiler it is built with no kernels,
# and gives the reason at run time. No vendor's library is linked.

# WEIR_GPU_SWITCHES(NAME, DEFAULT-ARCHITECTURES)
# Sets weir_NAME_dir, which may be empty, and weir_NAME_wanted, the architectures to try.
AC_DEFUN([WEIR_GPU_SWITCHES], [
  AC_ARG_WITH([$1],
    [AS_HELP_STRING([--with-$1@<:@=DIR@:>@],
      [build the $1 backend, with the toolkit in DIR @<:@default: if its headers are found@:>@])],
    [], [with_$1=auto])
  AC_ARG_WITH([$1-arch],
    [AS_HELP_STRING([--with-$1-arch=LIST],
      [compile the $1 kernels for these architectures, or for none with --without-$1-arch
       @<:@default: those of "$2" that the compiler knows@:>@])],
    [], [with_$1_arch=auto])
  AS_CASE([$with_$1], [auto|yes|no], [weir_$1_dir=], [weir_$1_dir=$with_$1])
  AS_CASE([$with_$1_arch],
    [auto|yes], [weir_$1_wanted="$2"],
    [no], [weir_$1_wanted=],
    [weir_$1_wanted=`echo "$with_$1_arch" | tr ',;' '  '`])
  # To name architectures is to ask for the backend.
  AS_CASE([$with_$1:$with_$1_arch], [auto:auto|auto:no], [], [auto:*], [with_$1=yes])
  weir_$1_missing=
  weir_$1_no_kernels=
  weir_$1_archs=
])

# WEIR_GPU_FIND_HEADERS(NAME, PREFIX, HEADER, USUAL-DIRS, CPPFLAGS, TEST-PROGRAM, WHAT)
# Looks in the folder that was asked for, or else in USUAL-DIRS and on the compiler's own path.
# Sets PREFIX_CPPFLAGS and weir_NAME_dir, or says in weir_NAME_missing that WHAT was not found.
AC_DEFUN([WEIR_GPU_FIND_HEADERS], [
  AC_MSG_CHECKING([for $7])
  weir_saved_cppflags=$CPPFLAGS
  weir_found=no
  AS_IF([test -n "$weir_$1_dir"], [set x "$weir_$1_dir"], [set x $4 default])
  shift
  for weir_dir
  do
    $2_CPPFLAGS="$5"
    AS_IF([test "$weir_dir" != default], [
      # Conda keeps CUDA's headers under targets/.
      for weir_include in "$weir_dir/include" "$weir_dir"/targets/*/include ''; do
        test -f "$weir_include/$3" && break
      done
      test -n "$weir_include" || continue
      # Naming a standard folder would reorder the compiler's search.
      test "$weir_include" = /usr/include || $2_CPPFLAGS="$5 -isystem $weir_include"])
    CPPFLAGS="$weir_saved_cppflags $$2_CPPFLAGS"
    AC_COMPILE_IFELSE([AC_LANG_SOURCE([$6])], [weir_found=$weir_dir; break])
  done
  CPPFLAGS=$weir_saved_cppflags
  AC_MSG_RESULT([$weir_found])
  AS_CASE([$weir_found],
    [no], [weir_$1_missing="$7 not found${weir_$1_dir:+ in $weir_$1_dir}"; $2_CPPFLAGS=],
    [default], [],
    [weir_$1_dir=$weir_found])
  AC_SUBST([$2_CPPFLAGS])
])

# WEIR_GPU_TRY_KERNEL(COMMAND, [FIRST-LINE])
# A shell condition: whether COMMAND compiles a kernel.
AC_DEFUN([WEIR_GPU_TRY_KERNEL], [{
  printf '%s\n' '$2' '__attribute__((global)) void kernel() {}' >conftest.cu
  echo "$as_me:$LINENO: $1 conftest.cu -o conftest.image" >&AS_MESSAGE_LOG_FD
  rm -f conftest.image
  $1 conftest.cu -o conftest.image >&AS_MESSAGE_LOG_FD 2>&1 && test -s conftest.image
}])

# WEIR_GPU_CHOOSE_ARCHS(NAME, COMPILER, CONDITION)
# Keeps in weir_NAME_archs each wanted $weir_arch for which the shell CONDITION holds.
AC_DEFUN([WEIR_GPU_CHOOSE_ARCHS], [
  AC_MSG_CHECKING([which architectures $2 compiles for])
  weir_refused=
  for weir_arch in $weir_$1_wanted; do
    AS_IF([$3],
      [weir_$1_archs="${weir_$1_archs:+$weir_$1_archs }$weir_arch"],
      [weir_refused="$weir_refused $weir_arch"])
  done
  AC_MSG_RESULT([${weir_$1_archs:-none}])
  AS_CASE([$with_$1_arch], [auto|yes], [test -z "$weir_$1_archs" || weir_refused=])
  AS_IF([test -n "$weir_refused"],
    [weir_$1_no_kernels="the kernel compiler cannot compile for$weir_refused"])
])

# WEIR_GPU_CONCLUDE(NAME, PREFIX, COMPILER-VARIABLE)
# Stops at a request that cannot be met. Otherwise defines the results and weir_NAME_summary.
AC_DEFUN([WEIR_GPU_CONCLUDE], [
  weir_$1=no
  weir_$1_kernels=no
  AS_IF([test "$with_$1" = no], [weir_$1_summary=no],
    [test -n "$weir_$1_missing"], [
      AS_IF([test "$with_$1" != auto],
        [AC_MSG_ERROR([the $1 backend was asked for, but: $weir_$1_missing])])
      weir_$1_summary="no ($weir_$1_missing)"],
    [test -n "$weir_$1_no_kernels"], [
      # A compiler that is there and fails is a fault, if the backend was asked for.
      AS_CASE([$with_$1_arch:$with_$1:$$3], [no:*], [],
        [auto:auto:*|auto:*:],
        [AC_MSG_WARN([the $1 backend will have no kernels, and be slow: $weir_$1_no_kernels])],
        [AC_MSG_ERROR([cannot build the $1 kernels: $weir_$1_no_kernels. See config.log, or do
without them: --without-$1-arch])])
      weir_$1=yes
      weir_$1_summary="yes, without kernels ($weir_$1_no_kernels)"
      AC_DEFINE_UNQUOTED([WEIR_$2_NO_KERNELS], ["$weir_$1_no_kernels"],
        [Why the $1 backend has no kernels, if it has none.])],
    [weir_$1=yes
     weir_$1_kernels=yes
     weir_$1_summary="yes, with kernels for $weir_$1_archs"
     AC_DEFINE_UNQUOTED([WEIR_$2_ARCHITECTURES], ["$weir_$1_archs"],
       [What the $1 kernels are compiled for, if there are any.])])
  AS_IF([test $weir_$1 = yes], [AC_DEFINE([WEIR_WITH_$2], [1], [Whether the $1 backend is built.])])
  AM_CONDITIONAL([WEIR_WITH_$2], [test $weir_$1 = yes])
  AM_CONDITIONAL([WEIR_WITH_$2_KERNELS], [test $weir_$1_kernels = yes])
])

# WEIR_GPU_BACKENDS
# Decides which GPU backends are built, and words that for the summary.
AC_DEFUN([WEIR_GPU_BACKENDS], [
  WEIR_CUDA
  WEIR_HIP
  WEIR_HIP_SHIM
  AM_CONDITIONAL([WEIR_WITH_GPU], [test $weir_cuda = yes || test $weir_hip = yes])
])
