pkginclude_HEADERS += include/weir/hlo.h

libinternal_la_SOURCES += \
	hal/hlo/attribute.c hal/hlo/attribute.h \
	hal/hlo/literal.c hal/hlo/literal.h \
	hal/hlo/module.c hal/hlo/module.h \
	hal/hlo/opcode.c hal/hlo/opcode.h \
	hal/hlo/read/attributes.c \
	hal/hlo/read/calls.c \
	hal/hlo/read/computation.c \
	hal/hlo/read/entry.c \
	hal/hlo/read/infer.c \
	hal/hlo/read/instruction.c \
	hal/hlo/read/module.c \
	hal/hlo/read/reader.h \
	hal/hlo/read/shape.c \
	hal/hlo/read/source.c \
	hal/hlo/real.c hal/hlo/real.h \
	hal/hlo/scanner.c hal/hlo/scanner.h \
	hal/hlo/shape.c hal/hlo/shape.h \
	hal/hlo/streams.c
