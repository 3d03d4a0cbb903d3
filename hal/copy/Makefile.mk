pkginclude_HEADERS += include/weir/copy.h include/weir/descriptor.h

libinternal_la_SOURCES += \
	hal/copy/batch.c \
	hal/copy/conflict.c hal/copy/conflict.h \
	hal/copy/convert.c hal/copy/convert.h \
	hal/copy/convert_batch.c hal/copy/convert_batch.h \
	hal/copy/convert_list.c hal/copy/convert_list.h \
	hal/copy/copier.c hal/copy/copier.h \
	hal/copy/cut.c hal/copy/cut.h \
	hal/copy/describe.c hal/copy/describe.h \
	hal/copy/dispatch.c hal/copy/dispatch.h \
	hal/copy/driver.c hal/copy/driver.h \
	hal/copy/file.c hal/copy/file.h \
	hal/copy/file_relay.c hal/copy/file_relay.h \
	hal/copy/fill.c \
	hal/copy/host_pool.c \
	hal/copy/in_place.c hal/copy/in_place.h \
	hal/copy/move_list.c hal/copy/move_list.h \
	hal/copy/overlap.c hal/copy/overlap.h \
	hal/copy/page_copy.c \
	hal/copy/page_table.c hal/copy/page_table.h \
	hal/copy/pages.c hal/copy/pages.h \
	hal/copy/piece.h \
	hal/copy/place.h \
	hal/copy/raw.c \
	hal/copy/relay.c hal/copy/relay.h \
	hal/copy/route.c hal/copy/route.h \
	hal/copy/stage.c hal/copy/stage.h \
	hal/copy/task.c hal/copy/task.h \
	hal/copy/touch.c hal/copy/touch.h \
	hal/copy/tuning.h \
	hal/copy/view.c hal/copy/view.h
