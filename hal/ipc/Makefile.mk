pkginclude_HEADERS += include/weir/ipc.h

libinternal_la_SOURCES += \
	hal/ipc/buffer.c \
	hal/ipc/event.c \
	hal/ipc/ledger.c hal/ipc/ledger.h \
	hal/ipc/records.c hal/ipc/records.h \
	hal/ipc/memfd.c hal/ipc/memfd.h
