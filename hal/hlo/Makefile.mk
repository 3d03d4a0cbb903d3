libinternal_la_SOURCES += \
	hal/hlo/attribute.h \
	hal/hlo/literal.h \
	hal/hlo/module.h \
	hal/hlo/opcode.h \
	hal/hlo/shape.h
