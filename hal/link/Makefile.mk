pkginclude_HEADERS += include/weir/link.h

libinternal_la_SOURCES += \
	hal/link/blocking.c \
	hal/link/header.c hal/link/header.h \
	hal/link/link.c hal/link/link.h \
	hal/link/nccl.c hal/link/nccl.h \
	hal/link/pack.c \
	hal/link/payload.c hal/link/payload.h \
	hal/link/streamed.c \
	hal/link/watchdog.c
