pkginclude_HEADERS += include/weir/file.h

libinternal_la_SOURCES += \
	hal/file/descriptors.c \
	hal/file/descriptors.h \
	hal/file/io.c \
	hal/file/io.h \
	hal/file/open.c \
	hal/file/open.h \
	hal/file/transfer.c \
	hal/file/transfer.h
