pkginclude_HEADERS += \
	include/weir/backend.h include/weir/buffer.h include/weir/device.h include/weir/event.h \
	include/weir/kernel.h include/weir/pool.h include/weir/stream.h

libinternal_la_SOURCES += \
	hal/core/buffer.c \
	hal/core/submit.h
