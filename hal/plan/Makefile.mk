pkginclude_HEADERS += \
	include/weir/builder.h include/weir/call.h include/weir/index.h include/weir/plan.h
