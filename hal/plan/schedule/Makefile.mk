libinternal_la_SOURCES += \
	hal/plan/schedule/assign.c \
	hal/plan/schedule/hazards.c \
	hal/plan/schedule/schedule.c hal/plan/schedule/schedule.h \
	hal/plan/schedule/scratch.c \
	hal/plan/schedule/waits.c
