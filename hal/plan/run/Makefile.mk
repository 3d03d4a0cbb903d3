libinternal_la_SOURCES += \
	hal/plan/run/batch.c \
	hal/plan/run/bindings.c \
	hal/plan/run/call.c \
	hal/plan/run/check.c \
	hal/plan/run/run.c \
	hal/plan/run/runner.h \
	hal/plan/run/streams.c
