pkginclude_HEADERS += include/weir/copy.h

libinternal_la_SOURCES += hal/copy/transfer.h
