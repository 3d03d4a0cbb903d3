pkginclude_HEADERS += include/weir/debug.h

libinternal_la_SOURCES += \
	hal/debug/accesses.c \
	hal/debug/accesses.h \
	hal/debug/checker.c \
	hal/debug/clocks.c \
	hal/debug/clocks.h \
	hal/debug/report.c \
	hal/debug/report.h \
	hal/debug/trace.c \
	hal/debug/trace.h \
	hal/debug/trace_json.c
