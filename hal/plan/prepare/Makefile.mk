pkginclude_HEADERS += include/weir/executable.h

libinternal_la_SOURCES += \
	hal/plan/prepare/access.c hal/plan/prepare/access.h \
	hal/plan/prepare/batch.c \
	hal/plan/prepare/census.c \
	hal/plan/prepare/compile.c hal/plan/prepare/compile.h \
	hal/plan/prepare/cover.c hal/plan/prepare/cover.h \
	hal/plan/prepare/dependence.c hal/plan/prepare/dependence.h \
	hal/plan/prepare/executable.c \
	hal/plan/prepare/explain.c \
	hal/plan/prepare/formula.c hal/plan/prepare/formula.h \
	hal/plan/prepare/heap.c \
	hal/plan/prepare/history.c hal/plan/prepare/history.h \
	hal/plan/prepare/lifetime.c \
	hal/plan/prepare/passes.h \
	hal/plan/prepare/step.c hal/plan/prepare/step.h \
	hal/plan/prepare/translate.c
