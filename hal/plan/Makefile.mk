pkginclude_HEADERS += \
	include/weir/builder.h include/weir/call.h include/weir/index.h include/weir/plan.h

libinternal_la_SOURCES += \
	hal/plan/build/builder.c \
	hal/plan/build/calls.c \
	hal/plan/build/control.c \
	hal/plan/build/declare.c \
	hal/plan/build/dynamic_memcpy.c \
	hal/plan/build/indices.c \
	hal/plan/build/moves.c \
	hal/plan/build/slices.c \
	hal/plan/builder.h \
	hal/plan/footprint.c \
	hal/plan/footprint.h \
	hal/plan/index/analysis.c \
	hal/plan/index/analysis.h \
	hal/plan/index/expression.c \
	hal/plan/index/expression.h \
	hal/plan/index/node.c \
	hal/plan/index/node.h \
	hal/plan/index/program.c \
	hal/plan/index/program.h \
	hal/plan/index/range.c \
	hal/plan/index/range.h \
	hal/plan/limits.c \
	hal/plan/limits.h \
	hal/plan/offsets.c \
	hal/plan/offsets.h \
	hal/plan/plan.c \
	hal/plan/plan.h \
	hal/plan/thunk.c

include hal/plan/prepare/Makefile.mk
include hal/plan/schedule/Makefile.mk
include hal/plan/fuse/Makefile.mk
include hal/plan/run/Makefile.mk
include hal/plan/wire/Makefile.mk
