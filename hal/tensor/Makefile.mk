pkginclude_HEADERS += include/weir/view.h

libinternal_la_SOURCES += \
	hal/tensor/region.c hal/tensor/region.h \
	hal/tensor/type.c hal/tensor/type.h \
	hal/tensor/view.c hal/tensor/view.h
