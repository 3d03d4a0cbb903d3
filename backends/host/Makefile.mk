libinternal_la_SOURCES += \
	backends/host/backend.c \
	backends/host/event.c backends/host/event.h \
	backends/host/launch.c backends/host/launch.h \
	backends/host/memory.c backends/host/memory.h \
	backends/host/stream.c backends/host/stream.h
