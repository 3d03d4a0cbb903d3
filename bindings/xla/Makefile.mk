# The handler of XLA's custom calls. The Python extension and its test are built with it.
xla_sources = \
	bindings/xla/abi.h \
	bindings/xla/cache.c bindings/xla/cache.h \
	bindings/xla/handler.c bindings/xla/handler.h
