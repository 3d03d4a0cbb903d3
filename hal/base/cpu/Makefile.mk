libinternal_la_SOURCES += \
	hal/base/cpu/block.c hal/base/cpu/block.h \
	hal/base/cpu/execute.c hal/base/cpu/execute.h \
	hal/base/cpu/item.c hal/base/cpu/item.h \
	hal/base/cpu/transpose.c hal/base/cpu/transpose.h
