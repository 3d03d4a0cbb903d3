pkginclude_HEADERS += include/weir/dlpack.h

libinternal_la_SOURCES += \
	hal/dlpack/abi.h \
	hal/dlpack/convert.c \
	hal/dlpack/convert.h \
	hal/dlpack/devices.c \
	hal/dlpack/devices.h \
	hal/dlpack/export.c \
	hal/dlpack/import.c \
	hal/dlpack/layout.c \
	hal/dlpack/ready.c \
	hal/dlpack/sharing.c \
	hal/dlpack/tensor.c \
	hal/dlpack/tensor.h \
	hal/dlpack/types.c
