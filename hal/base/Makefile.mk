pkginclude_HEADERS += include/weir/status.h include/weir/index_program.h

libinternal_la_SOURCES += \
	hal/base/arena.c hal/base/arena.h \
	hal/base/arithmetic.h \
	hal/base/convert.c hal/base/convert.h \
	hal/base/error.c hal/base/error.h \
	hal/base/evaluate.h \
	hal/base/file.c hal/base/file.h \
	hal/base/map.c hal/base/map.h \
	hal/base/memory.c hal/base/memory.h \
	hal/base/options.c hal/base/options.h \
	hal/base/processors.c hal/base/processors.h \
	hal/base/text.c hal/base/text.h \
	hal/base/thread.c hal/base/thread.h \
	hal/base/version.c \
	hal/base/workers.c hal/base/workers.h
