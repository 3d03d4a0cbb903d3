pkginclude_HEADERS += include/weir/prefetch.h

libinternal_la_SOURCES += \
	hal/prefetch/calls.c \
	hal/prefetch/order.c \
	hal/prefetch/order.h \
	hal/prefetch/prefetcher.c \
	hal/prefetch/prefetcher.h \
	hal/prefetch/residency.c
