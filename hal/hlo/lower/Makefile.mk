pkginclude_HEADERS += include/weir/lower.h
