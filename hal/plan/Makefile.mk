pkginclude_HEADERS += include/weir/call.h include/weir/plan.h

libinternal_la_SOURCES += \
	hal/plan/footprint.c hal/plan/footprint.h \
	hal/plan/limits.c hal/plan/limits.h \
	hal/plan/offsets.c hal/plan/offsets.h \
	hal/plan/plan.c hal/plan/plan.h \
	hal/plan/thunk.c

include hal/plan/index/Makefile.mk
include hal/plan/builder/Makefile.mk
include hal/plan/wire/Makefile.mk
include hal/plan/steps/Makefile.mk
include hal/plan/fuse/Makefile.mk
include hal/plan/schedule/Makefile.mk
include hal/plan/prepare/Makefile.mk
include hal/plan/run/Makefile.mk
