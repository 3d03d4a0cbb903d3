pkginclude_HEADERS += include/weir/copy.h include/weir/descriptor.h

libinternal_la_SOURCES += hal/copy/transfer.h
