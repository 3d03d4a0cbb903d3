libinternal_la_SOURCES += \
	hal/base/cpu/block.c hal/base/cpu/block.h \
	hal/base/cpu/convert.c hal/base/cpu/convert.h \
	hal/base/cpu/convert_row.c hal/base/cpu/convert_row.h \
	hal/base/cpu/execute.c hal/base/cpu/execute.h \
	hal/base/cpu/item.c hal/base/cpu/item.h \
	hal/base/cpu/list.c hal/base/cpu/list.h \
	hal/base/cpu/serial.c hal/base/cpu/serial.h \
	hal/base/cpu/series.c hal/base/cpu/series.h \
	hal/base/cpu/strip.c hal/base/cpu/strip.h \
	hal/base/cpu/transpose.c hal/base/cpu/transpose.h
