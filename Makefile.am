# One make for the whole tree. Each folder adds to these lists in its own Makefile.mk.

ACLOCAL_AMFLAGS = -I m4
AM_CPPFLAGS = -D_GNU_SOURCE -I$(srcdir) -I$(srcdir)/include
AM_CFLAGS = $(WEIR_CFLAGS)

# Each of these goals starts a make of its own, which would write the same files as another goal.
# So this make takes its goals in turn, and the ones that it starts work in parallel.
recursive_goals = $(filter all check install,$(MAKECMDGOALS))
$(if $(and $(recursive_goals),$(word 2,$(MAKECMDGOALS))),.NOTPARALLEL):

bin_PROGRAMS =
noinst_PROGRAMS =
check_PROGRAMS =
check_LTLIBRARIES =
check_DATA =
pkginclude_HEADERS = include/weir/weir.h
BUILT_SOURCES =
CLEANFILES =
EXTRA_DIST = COPYING README.md bootstrap
TESTS =

# The tests link all of the library's objects, so that they can reach its hidden functions.
noinst_LTLIBRARIES = libinternal.la
libinternal_la_SOURCES =
nodist_libinternal_la_SOURCES =
libinternal_la_LIBADD = -lm

# The LDFLAGS of an installed library, which exports what its file in packaging/abi lists.
versioned_library = -no-undefined -version-info $(WEIR_LIBTOOL_VERSION) \
	-Wl,--version-script=$(srcdir)/packaging/abi/$(@F:.la=.map)

lib_LTLIBRARIES = libweir.la
libweir_la_SOURCES =
libweir_la_LIBADD = libinternal.la
libweir_la_LDFLAGS = $(versioned_library)
EXTRA_libweir_la_DEPENDENCIES = packaging/abi/libweir.map

pkgconfigdir = $(libdir)/pkgconfig
pkgconfig_DATA = weir.pc

# Links a library that takes symbols from the program that loads it, even if LDFLAGS has -z defs.
# Libtool would make none under --disable-shared.
link_module = $(CC) $(CFLAGS) $(LDFLAGS) -shared -Wl,--unresolved-symbols=ignore-all -o $@

include hal/base/Makefile.mk
include hal/base/cpu/Makefile.mk
include hal/core/Makefile.mk
include hal/tensor/Makefile.mk
include hal/file/Makefile.mk
include hal/copy/Makefile.mk
include hal/prefetch/Makefile.mk
include hal/ipc/Makefile.mk
include hal/link/Makefile.mk
include hal/plan/Makefile.mk
include hal/hlo/Makefile.mk
include hal/hlo/lower/Makefile.mk
include hal/dlpack/Makefile.mk
include hal/debug/Makefile.mk
include backends/host/Makefile.mk
include backends/gpu/Makefile.mk
include backends/gpu/kernels/Makefile.mk
include backends/cuda/Makefile.mk
include backends/hip/Makefile.mk
include tools/Makefile.mk
include tools/bench/Makefile.mk
if WEIR_WITH_PJRT
include bindings/pjrt/Makefile.mk
endif
include bindings/python/Makefile.mk
include examples/Makefile.mk
include docs/Makefile.mk
include packaging/Makefile.mk

include tests/support/Makefile.mk
include tests/base/Makefile.mk
include tests/tensor/Makefile.mk
include tests/core/Makefile.mk
include tests/drivers/Makefile.mk
include tests/copy/Makefile.mk
include tests/file/Makefile.mk
include tests/prefetch/Makefile.mk
include tests/ipc/Makefile.mk
include tests/link/Makefile.mk
include tests/kernels/Makefile.mk
include tests/convert/Makefile.mk
include tests/plan/Makefile.mk
include tests/prepare/Makefile.mk
include tests/wire/Makefile.mk
include tests/hlo/Makefile.mk
include tests/lower/Makefile.mk
include tests/debug/Makefile.mk
include tests/dlpack/Makefile.mk
include tests/python/Makefile.mk
include tests/checkpoint/Makefile.mk
include tests/models/Makefile.mk
include tests/jax/Makefile.mk
include tests/pjrt/Makefile.mk
include tests/command/Makefile.mk
include tests/bench/Makefile.mk
include tests/conformance/Makefile.mk
include tests/install/Makefile.mk
include tests/docs/Makefile.mk
include tests/fuzz/Makefile.mk
