pkginclude_HEADERS += include/weir/lower.h

libinternal_la_SOURCES += \
	hal/hlo/lower/arithmetic.c \
	hal/hlo/lower/assembly.c \
	hal/hlo/lower/bind.c \
	hal/hlo/lower/branch.c \
	hal/hlo/lower/calls.c \
	hal/hlo/lower/check.c hal/hlo/lower/check.h \
	hal/hlo/lower/dot.c \
	hal/hlo/lower/element.c \
	hal/hlo/lower/fold.c hal/hlo/lower/fold.h \
	hal/hlo/lower/history.c hal/hlo/lower/history.h \
	hal/hlo/lower/indexing.c \
	hal/hlo/lower/lazy.c hal/hlo/lower/lazy.h \
	hal/hlo/lower/loop.c \
	hal/hlo/lower/lower.c \
	hal/hlo/lower/lowering.c hal/hlo/lower/lowering.h \
	hal/hlo/lower/movement.c \
	hal/hlo/lower/number.c hal/hlo/lower/number.h \
	hal/hlo/lower/opcodes.c hal/hlo/lower/opcodes.h \
	hal/hlo/lower/order.c \
	hal/hlo/lower/properties.c \
	hal/hlo/lower/rearrange.c \
	hal/hlo/lower/recurrence.c hal/hlo/lower/recurrence.h \
	hal/hlo/lower/reduction.c \
	hal/hlo/lower/refusal.c \
	hal/hlo/lower/reshape.c \
	hal/hlo/lower/scan.c \
	hal/hlo/lower/simulation.c \
	hal/hlo/lower/sort.c \
	hal/hlo/lower/storage.c hal/hlo/lower/storage.h \
	hal/hlo/lower/survey.c \
	hal/hlo/lower/value.c hal/hlo/lower/value.h \
	hal/hlo/lower/walk.c hal/hlo/lower/walk.h \
	hal/hlo/lower/write.c
