pkginclude_HEADERS += include/weir/executable.h

libinternal_la_SOURCES += \
	hal/plan/prepare/batch.c hal/plan/prepare/batcher.h \
	hal/plan/prepare/compile.c hal/plan/prepare/compile.h \
	hal/plan/prepare/counts.c \
	hal/plan/prepare/executable.c \
	hal/plan/prepare/explain.c \
	hal/plan/prepare/print.c hal/plan/prepare/print.h \
	hal/plan/prepare/program.c \
	hal/plan/prepare/translate.c
