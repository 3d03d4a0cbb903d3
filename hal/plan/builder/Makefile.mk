pkginclude_HEADERS += include/weir/builder.h include/weir/index.h

libinternal_la_SOURCES += \
	hal/plan/builder/builder.c hal/plan/builder/builder.h \
	hal/plan/builder/calls.c \
	hal/plan/builder/control.c \
	hal/plan/builder/declare.c \
	hal/plan/builder/dynamic_memcpy.c \
	hal/plan/builder/indices.c \
	hal/plan/builder/moves.c \
	hal/plan/builder/slices.c
