libinternal_la_SOURCES += \
	hal/plan/steps/access.c hal/plan/steps/access.h \
	hal/plan/steps/access_log.c hal/plan/steps/access_log.h \
	hal/plan/steps/accumulation.c hal/plan/steps/accumulation.h \
	hal/plan/steps/cover.c hal/plan/steps/cover.h \
	hal/plan/steps/dependence.c hal/plan/steps/dependence.h \
	hal/plan/steps/formula.c hal/plan/steps/formula.h \
	hal/plan/steps/heap.c hal/plan/steps/heap.h \
	hal/plan/steps/lifetime.c \
	hal/plan/steps/move.c \
	hal/plan/steps/step.c hal/plan/steps/step.h
